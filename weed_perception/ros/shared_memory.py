"""Keeping a node that starts again off the shared-memory ports of those that died.

If a process dies while it reads a message, Fast DDS does not notice, and its peers can go on
writing to that port's old memory, so a successor with the same number would never hear them. Each
node leaves a note of its ports, which only a clean exit removes.
"""

import fcntl
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

_FOLDER = Path("/dev/shm")
_NOTE_PREFIX = "weed_perception_"
_MAX_NOTES = 80  # Fast DDS tries only 100 port numbers.


def _notes() -> list[Path]:
    """Return the newest notes, and remove the rest."""
    dated = []
    for note in _FOLDER.glob(f"{_NOTE_PREFIX}fast*_el"):
        with suppress(OSError):
            dated.append((note.stat().st_mtime, note))
    notes = [note for _, note in sorted(dated, reverse=True)]
    remove_notes(notes[_MAX_NOTES:])
    return notes[:_MAX_NOTES]


@contextmanager
def noted_ports_held() -> Iterator[None]:
    """Lock the noted ports as Fast DDS does, so that a participant made now passes over them."""
    with ExitStack() as held:
        for note in _notes():
            with suppress(OSError):  # The port's owner is alive.
                lock = _FOLDER / note.name.removeprefix(_NOTE_PREFIX)
                fcntl.flock(held.enter_context(lock.open("ab")), fcntl.LOCK_SH | fcntl.LOCK_NB)
        yield


def note_own_ports() -> list[Path]:
    """Leave a note for each port whose lock file this process has open."""
    notes = []
    for descriptor in Path("/proc/self/fd").iterdir():
        with suppress(OSError):
            lock = descriptor.readlink()
            if lock.match(f"{_FOLDER}/fast*_port*_el"):
                notes.append(lock.with_name(_NOTE_PREFIX + lock.name))
                notes[-1].touch()
    return notes


def remove_notes(notes: list[Path]) -> None:
    """Let those ports be used again."""
    for note in notes:
        with suppress(OSError):
            note.unlink()
