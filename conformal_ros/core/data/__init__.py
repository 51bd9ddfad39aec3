"""What passes between the stages, and in and out of the engine."""
