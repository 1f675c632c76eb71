"""Starting and stopping a node's process."""

import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable
from typing import Any

import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.signals import SignalHandlerOptions

from weed_perception.errors import BAD_INPUT_EXIT_CODE, InputError
from weed_perception.ros.shared_memory import join_cleanly


def _end_process(failure: threading.ExceptHookArgs) -> None:
    """A node whose thread has failed would look alive, and so never be started again."""
    traceback.print_exception(failure.exc_value)
    os._exit(1)


def run_node(make: Callable[[], Any]) -> None:
    """Spin a node until Ctrl-C or SIGTERM. A setting that cannot work ends it with a message."""
    threading.excepthook = _end_process
    stopping: list[int] = []
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda received, _: stopping.append(received))
    # rclpy's own handlers end the context at once, before a node can publish its last word.
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    try:
        node, leave = join_cleanly(make)
        executor = SingleThreadedExecutor()
        executor.add_node(node)
        while not stopping:
            executor.spin_once(timeout_sec=0.2)
        executor.shutdown()
        node.destroy_node()
        leave()
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(BAD_INPUT_EXIT_CODE)
    finally:
        rclpy.try_shutdown()
