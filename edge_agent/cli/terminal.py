"""What several commands show on the terminal."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.console import Console

_LOGGED_EVERY_S = 15


def tell(note: str) -> None:
    """On standard error, since results may be going to standard output."""
    print(note, file=sys.stderr)


def wide_console(width: int) -> "Console":
    """In a file or a pipe, tables get this width."""
    from rich.console import Console

    return Console(width=None if Console().is_terminal else width)


@contextmanager
def progress_bar() -> Iterator[Callable[[str, float], None]]:
    """Call it with the step and the share that is done. In a log, long work writes a line now and then."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    console = Console(stderr=True, soft_wrap=True)
    columns = TextColumn("{task.description:<28}"), BarColumn(), TimeElapsedColumn()
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("", total=1)
        began = told = time.monotonic()

        def show(step: str, done: float) -> None:
            nonlocal told
            bar.update(task, description=step, completed=done)
            if not console.is_terminal and time.monotonic() - told >= _LOGGED_EVERY_S:
                told = time.monotonic()
                tell(f"{timedelta(seconds=round(told - began))} {step}")

        yield show
