"""The parameters: their declarations, their files and their reference page."""
