"""Progress bars, on standard error so that standard output stays clean."""

from collections.abc import Iterator, Sequence
from typing import TypeVar

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

Item = TypeVar("Item")


def progress_bar(hidden: bool = False) -> Progress:
    return Progress(
        *Progress.get_default_columns(),
        MofNCompleteColumn(),
        console=Console(stderr=True, quiet=hidden),
        transient=True,
        redirect_stdout=False,
    )


def tracked(items: Sequence[Item], description: str) -> Iterator[Item]:
    with progress_bar(hidden=len(items) < 2 or not Console(stderr=True).is_terminal) as bar:
        yield from bar.track(items, description=description)
