"""One module for each command. Its `run` returns the exit code."""
