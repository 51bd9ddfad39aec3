"""Everything that works on recordings. None of it needs ROS."""
