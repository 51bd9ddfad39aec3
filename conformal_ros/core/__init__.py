"""The method itself, on numpy and numba alone: no ROS, no files, no clock."""
