"""The error that users can mend."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError

BAD_INPUT_EXIT_CODE = 2


class InputError(ValueError):
    """A file, frame or setting cannot be used. The message names it and gives the remedy."""


def describe(error: "ValidationError") -> str:
    """Put the first of pydantic's findings in one line: where, what was there, what was wanted."""
    first = error.errors()[0]
    place = ".".join(map(str, first["loc"]))
    if first["type"] == "missing":
        return f"{place} is missing."
    return f"{place} is {first['input']!r:.60}. {first['msg']}."
