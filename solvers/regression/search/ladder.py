"""A bound for a depth-first search, which by itself proves nothing until it ends."""

from collections.abc import Callable
from typing import Protocol

from pessopt.solvers.regression.search.incumbents import Search

_FIRST_PATIENCE = 5e6  # work


class Rung(Search, Protocol):
    ceiling: float  # on its cutoff, which may be lowered as it runs


class Ladder:
    """Runs easier searches under rising ceilings. Each one that ends proves its ceiling.

    Each rung is aimed at twice the work of the last, and is lowered if it turns out far harder.
    """

    def __init__(self, start: Callable[[float], Rung]) -> None:
        self._start, self._step = start, 1 / 16
        self._rung: Rung | None = None
        self.bound, self.work, self.nodes = 0.0, 0.0, 0
        self._last_work = 0.0  # that of the rung which proved the bound
        self._patience = _FIRST_PATIENCE

    def advance(self, cutoff: float) -> None:
        ceiling = self.bound + self._step * (cutoff - self.bound)
        self._rung = rung = self._rung or self._start(ceiling)
        rung.ceiling, work, nodes = min(rung.ceiling, ceiling), rung.work, rung.nodes
        rung.advance()
        self.work, self.nodes = self.work + rung.work - work + 1e5, self.nodes + rung.nodes - nodes
        if not rung.open:
            easy = rung.work < 1.5 * self._last_work + _FIRST_PATIENCE / 50
            self._step = min(0.5, max(2 * self._step, 1 / 16)) if easy else self._step
            self.bound, self._last_work, self._rung = max(self.bound, rung.ceiling), rung.work, None
            self._patience = max(self._patience, 4 * rung.work)
        elif rung.work > self._patience:
            self._step, self._patience = self._step / 2, 3 * self._patience
