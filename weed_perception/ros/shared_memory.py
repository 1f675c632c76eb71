"""Clearing up Fast DDS's shared memory after processes of ours that died.

Each process leaves a note of its ports and its segment, which only a clean exit removes. A dead
process's segment would hold 35 MB until the next boot, unless a peer outlived it. And if it died
while reading a message, its peers can go on writing to its port's old memory, so a successor with
the same port number would never hear them.
"""

import fcntl
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any

_FOLDER = Path("/dev/shm")
_NOTE_PREFIX, _LOCK_SUFFIX = "weed_perception_", "_el"
_MAX_PORTS = 80  # Fast DDS tries only 100 port numbers.


def _notes() -> list[Path]:
    """Return the notes, less those of the oldest ports, which it removes."""
    dated = []
    for note in _FOLDER.glob(f"{_NOTE_PREFIX}fast*{_LOCK_SUFFIX}"):
        with suppress(OSError):
            dated.append((note.stat().st_mtime, note))
    notes = [note for _, note in sorted(dated, reverse=True)]
    oldest = [note for note in notes if "_port" in note.name][_MAX_PORTS:]
    _remove(oldest)
    return [note for note in notes if note not in oldest]


def _remove(files: Iterable[Path]) -> None:
    for file in files:
        with suppress(OSError):
            file.unlink()


def _note_own_locks() -> list[Path]:
    notes = []
    for descriptor in Path("/proc/self/fd").iterdir():
        with suppress(OSError):
            lock = descriptor.readlink()
            if lock.match(f"{_FOLDER}/fast*{_LOCK_SUFFIX}"):
                notes.append(lock.with_name(_NOTE_PREFIX + lock.name))
                notes[-1].touch()
    return notes


def join_cleanly(make: Callable[[], Any]) -> tuple[Any, Callable[[], None]]:
    """Make the process's node. Return it, and what to call once it has been destroyed."""
    with ExitStack() as held:
        for note in _notes():
            with suppress(OSError):  # Its owner is alive.
                lock = _FOLDER / note.name.removeprefix(_NOTE_PREFIX)
                # Fast DDS locks them so too, and passes over a port that is locked.
                fcntl.flock(held.enter_context(lock.open("ab")), fcntl.LOCK_SH | fcntl.LOCK_NB)
                if "_port" not in lock.name:
                    _remove([lock.with_name(lock.name.removesuffix(_LOCK_SUFFIX)), lock, note])
        node = make()
    return node, partial(_remove, _note_own_locks())
