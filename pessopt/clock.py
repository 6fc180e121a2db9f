"""When to stop: wall time that stands still while kernels compile, and runs out on Ctrl-C."""

import math
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

_compile_seconds = 0.0
_stop = threading.Event()
_listening = False  # for Ctrl-C, in the outermost `stoppable` block


def discount(seconds: float) -> None:
    global _compile_seconds
    _compile_seconds += seconds


def interrupted() -> bool:
    """Whether Ctrl-C was pressed in the `stoppable` block that is running."""
    return _stop.is_set()


def _on_interrupt(*_: object) -> None:
    if _stop.is_set():
        raise KeyboardInterrupt
    _stop.set()


@contextmanager
def stoppable() -> Iterator[None]:
    """In this block, or decorated function, Ctrl-C makes every clock run out. A second one raises.

    So code that keeps to its time limit needs nothing more to return its best point on Ctrl-C.
    Blocks nest, and the outermost forgets the key press as it ends.
    """
    global _listening
    if _listening or threading.current_thread() is not threading.main_thread():
        yield
        return
    previous, _listening = signal.signal(signal.SIGINT, _on_interrupt), True
    try:
        yield
    finally:
        _listening = False
        signal.signal(signal.SIGINT, previous)
        _stop.clear()


class Clock:
    """Counts from its creation towards an optional limit."""

    def __init__(self, limit: float | None = None) -> None:
        self.limit = math.inf if limit is None else limit
        self._started = time.perf_counter() - _compile_seconds

    @property
    def elapsed(self) -> float:
        return max(0.0, time.perf_counter() - _compile_seconds - self._started)

    @property
    def remaining(self) -> float:
        return 0.0 if interrupted() else max(0.0, self.limit - self.elapsed)

    @property
    def expired(self) -> bool:
        return self.remaining == 0
