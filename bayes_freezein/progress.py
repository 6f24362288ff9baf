"""Progress bars on standard error. They show only in a terminal or a notebook, and vanish when done."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from threading import Lock
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress

_lock = Lock()


@cache
def _display() -> "Progress":
    from rich.console import Console
    from rich.progress import Progress

    return Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)


@contextmanager
def progress(label: str, total: float | None = None) -> Iterator[Callable[[float], None]]:
    """Show a bar for the block, and yield the function that advances it. Bars nest, also across threads."""
    if not (sys.stderr.isatty() or "ipykernel" in sys.modules):
        yield lambda amount: None
        return
    from rich.markup import escape

    with _lock:
        display = _display()
        task = display.add_task(escape(label), total=total)
        display.start()
    try:
        yield lambda amount: display.advance(task, amount)
    finally:
        with _lock:
            display.remove_task(task)
            if not display.tasks:
                display.stop()
