"""Starting the nodes without launch, which the `ros` extra lacks, and keeping them alive."""

import ctypes
import os
import signal
import subprocess
import sys
import time
from collections.abc import Sequence

from weed_perception.errors import BAD_INPUT_EXIT_CODE, InputError
from weed_perception.ros.stack import RESPAWN_DELAY_S, for_node

_PR_SET_PDEATHSIG = 1
_GRACE_S = 4.0


class Supervisor:
    """One process a node. They end with this one, however it ends."""

    def __init__(self, names: Sequence[str], ros_arguments: Sequence[str]) -> None:
        self._arguments = ["--ros-args", *ros_arguments]
        self._prctl = ctypes.CDLL(None).prctl
        self._died_s: dict[str, float] = {}
        self._processes = {name: self._start(name) for name in names}

    def _start(self, name: str) -> "subprocess.Popen[bytes]":
        return subprocess.Popen(
            [sys.executable, "-m", f"weed_perception.ros.{name}", *self._arguments],
            env=for_node(name, os.environ),
            stdin=subprocess.DEVNULL,
            preexec_fn=lambda: self._prctl(_PR_SET_PDEATHSIG, int(signal.SIGTERM)),  # noqa: PLW1509
        )

    def revive(self) -> None:
        """Start again any node that has died, unless its input is to blame."""
        for name, process in self._processes.items():
            if process.poll() == BAD_INPUT_EXIT_CODE:
                raise InputError(
                    f"The {name.replace('_', ' ')} cannot start; its message is above."
                )
            if process.returncode is None:
                continue
            if (
                time.monotonic() - self._died_s.setdefault(name, time.monotonic())
                >= RESPAWN_DELAY_S
            ):
                print(
                    f"{name} ended with status {process.returncode}; restarting it.",
                    file=sys.stderr,
                )
                del self._died_s[name]
                self._processes[name] = self._start(name)

    def stop(self) -> None:
        """End every node, and wait for it."""
        for process in self._processes.values():
            process.terminate()
        deadline_s = time.monotonic() + _GRACE_S
        for process in self._processes.values():
            try:
                process.wait(max(deadline_s - time.monotonic(), 0))
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()
