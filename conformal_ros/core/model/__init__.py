"""Where regions lie, and their relative size: centres, modes and sigma."""
