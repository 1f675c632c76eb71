"""`live` and `demo`: run the stack, and show its guidance in the terminal."""

import importlib.util
import math
import os
import signal
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any

from weed_perception.errors import InputError
from weed_perception.ros import stack
from weed_perception.ros.shared_memory import join_cleanly
from weed_perception.ros.supervisor import Supervisor
from weed_perception.settings import Settings

_SHOW_PERIOD_S = 0.2


def _watch(
    supervisor: Supervisor,
    arguments: list[str],
    show: Callable[[dict[str, Any]], None],
    end_s: float,
    stopping: list[int],
) -> None:
    # These load DDS, which reads the environment, and the nodes should not wait for them.
    import rclpy  # noqa: PLC0415
    from rclpy.executors import SingleThreadedExecutor  # noqa: PLC0415
    from rclpy.signals import SignalHandlerOptions  # noqa: PLC0415

    from weed_perception.ros.status import Status  # noqa: PLC0415

    try:
        rclpy.init(
            args=["live", "--ros-args", *arguments], signal_handler_options=SignalHandlerOptions.NO
        )
        node, leave = join_cleanly(
            lambda: rclpy.create_node(
                "monitor", start_parameter_services=False, enable_rosout=False
            )
        )
    except Exception as error:  # rclpy's errors share no other base class.
        raise InputError(
            f"ROS cannot start. Check --namespace and the ROS arguments: {error}"
        ) from None
    status, executor = Status(node), SingleThreadedExecutor()
    executor.add_node(node)
    while not stopping and time.monotonic() < end_s and not status.figure("camera", "ended"):
        # Reading only the newest messages costs a fraction of the CPU.
        for _ in range(2):
            time.sleep(_SHOW_PERIOD_S / 2)
            supervisor.revive()
        for _ in range(12):
            executor.spin_once(timeout_sec=0)
        show(status.snapshot())
    executor.shutdown()
    node.destroy_node()
    leave()
    rclpy.shutdown()


def run_live(
    settings: Settings,
    show: Callable[[dict[str, Any]], None],
    page: bool = False,
    seconds: float | None = None,
    sim_time: bool = False,
    ros_arguments: Sequence[str] = (),
) -> None:
    """Run until Ctrl-C, SIGTERM, the recording's end, or that many seconds."""
    if importlib.util.find_spec("rclpy") is None:
        raise InputError('This needs ROS 2. Source its setup file, or run `pip install ".[ros]"`.')
    stack.check_inputs(settings)
    os.environ.update(stack.environment(settings))
    stopping: list[int] = []
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda received, _: stopping.append(received))
    with ExitStack() as cleanup:
        folder = tempfile.TemporaryDirectory(prefix="weed-perception-")
        cleanup.callback(folder.cleanup)
        parameters = ["--params-file", stack.write_parameters(settings, folder, sim_time)]
        supervisor = Supervisor(stack.node_names(settings, page), [*parameters, *ros_arguments])
        cleanup.callback(supervisor.stop)
        _watch(
            supervisor,
            list(ros_arguments),
            show,
            time.monotonic() + (seconds or math.inf),
            stopping,
        )
