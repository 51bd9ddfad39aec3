"""What the terminal's tables and all pictures share."""
