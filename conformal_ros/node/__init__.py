"""The rclpy node: a thin driver around the pipeline."""
