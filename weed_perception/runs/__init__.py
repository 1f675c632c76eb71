"""`run` and `compare`: recordings through the pipeline, with no ROS."""
