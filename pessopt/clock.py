"""Wall time that stands still while kernels compile."""

import math
import time

_compile_seconds = 0.0


def discount(seconds: float) -> None:
    global _compile_seconds
    _compile_seconds += seconds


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
        return max(0.0, self.limit - self.elapsed)

    @property
    def expired(self) -> bool:
        return self.elapsed >= self.limit
