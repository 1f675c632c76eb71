"""The simulated field, with the example follower steering and the operator's page."""

from launch import LaunchDescription

from weed_perception.ros.launching import launch_description


def generate_launch_description() -> LaunchDescription:
    """Return the nodes."""
    return launch_description(source="sim:steered", page="true")
