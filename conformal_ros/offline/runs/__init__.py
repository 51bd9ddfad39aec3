"""Playing recordings through the pipeline."""
