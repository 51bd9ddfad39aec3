"""What planners do with regions: ask for clearance, grow boxes, or draw a keepout mask."""
