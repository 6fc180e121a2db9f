"""Progress on standard error: a bar on a terminal, an occasional log line elsewhere."""

import logging
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING

from pessopt.clock import Clock

if TYPE_CHECKING:
    from rich.progress import Progress

logger = logging.getLogger("pessopt")

_SECONDS_BEFORE_BAR = 0.5
_SECONDS_BETWEEN_LINES = 3.0
_nested = ContextVar("nested", default=False)


class Task:
    def __init__(self, title: str, total: float | None, stack: ExitStack | None) -> None:
        self._title, self._total, self._stack = title, total, stack
        self._clock = Clock()
        self._bar: Progress | None = None

    def update(self, done: float = 0.0, note: str = "") -> None:
        if self._stack is None:
            return
        if sys.stderr.isatty():
            if self._bar is None and self._clock.elapsed > _SECONDS_BEFORE_BAR:
                self._bar = self._stack.enter_context(_new_bar(self._total))
            if self._bar is not None:
                label = f"{self._title} {note}"
                self._bar.update(self._bar.task_ids[0], completed=done, description=label)
        elif self._clock.elapsed > _SECONDS_BETWEEN_LINES:
            self._clock = Clock()
            share = f"{done / self._total:.0%} " if self._total else ""
            logger.info("%s: %s%s", self._title, share, note)


def _new_bar(total: float | None) -> "Progress":
    from rich.console import Console
    from rich.progress import Progress

    bar = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
    bar.add_task("", total=total)
    return bar


@contextmanager
def progress(title: str, total: float | None = None) -> Iterator[Task]:
    """Track long work. Only the outermost task shows, and only once it has taken a while."""
    with ExitStack() as stack:
        task = Task(title, total, None if _nested.get() else stack)
        stack.callback(_nested.reset, _nested.set(True))
        yield task
