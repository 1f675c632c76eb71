"""Progress bars and tables. Users' text is never read as markup."""

import logging
from collections.abc import Iterable
from typing import TypeVar

from rich.console import Console
from rich.progress import track
from rich.table import Table
from rich.text import Text

_Item = TypeVar("_Item")

output = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
aside = Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=True)


class AsideHandler(logging.Handler):
    """Prints the library's warnings above any progress bar."""

    def emit(self, record: logging.LogRecord) -> None:
        """Print one."""
        aside.print(record.getMessage(), style="yellow")


def with_progress(items: Iterable[_Item], total: int | None, description: str) -> Iterable[_Item]:
    """Show a bar while the items are taken."""
    return track(
        items, description, total, console=aside, transient=True, disable=not aside.is_terminal
    )


def print_scores(columns: dict[str, dict[str, float]]) -> None:
    """Print scores side by side. Those with no unit in their name are percentages."""
    table = Table("score", box=None)
    for title in columns:
        table.add_column(Text(title), justify="right", overflow="fold")
    for name in dict.fromkeys(name for scores in columns.values() for name in scores):
        scale = 1 if name.endswith(")") else 100
        table.add_row(
            name, *(f"{one[name] * scale:.2f}" if name in one else "" for one in columns.values())
        )
    output.print(table, soft_wrap=False)
