"""On the trolley: the four nodes on a camera, or on `source:=topic:NAME`."""

from launch import LaunchDescription

from weed_perception.ros.launching import launch_description


def generate_launch_description() -> LaunchDescription:
    """Return the nodes."""
    return launch_description()
