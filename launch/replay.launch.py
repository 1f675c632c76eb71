"""Replay `source:=` a bag, a video or an image folder through the four nodes."""

from launch import LaunchDescription

from weed_perception.ros.launching import launch_description


def generate_launch_description() -> LaunchDescription:
    """Return the nodes."""
    return launch_description(source=None)
