"""Screening of supports by listing the ways to trim, where those are few.

Rows with equal features share one prediction, so only their extreme targets can be trimmed. A log
with one start state has only as many such groups as actions at its first step.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from itertools import combinations_with_replacement

import numpy as np

from pessopt.arrays import Array, Mask
from pessopt.solvers.srle2.design import Design
from pessopt.solvers.srle2.lanes import Lanes, Mapper

_PATTERN_WORK = 5e4


class Patterns:
    """Runs `screen`, for a problem with nothing to trim, on each set of kept rows in turn."""

    def __init__(self, design: Design, screen: Callable[[Design], Lanes]) -> None:
        self._design, self._screen = design, screen
        groups = defaultdict(list)
        for row in np.argsort(design.columns[-1], kind="stable"):
            groups[design.columns[:-2, row].tobytes()].append(row)
        self._group = np.empty(design.columns.shape[1], np.int64)
        for label, rows in enumerate(groups.values()):
            self._group[rows] = label
        self._ends = [*groups.values(), *(rows[::-1] for rows in groups.values() if rows[1:])]
        self.count = math.comb(len(self._ends) + design.trim - 1, design.trim)
        self._left, self._patterns = self.count, self._kept_rows()
        self._lanes: Lanes | None = None
        self.work, self.nodes = 0.0, 0

    @property
    def open(self) -> bool:
        return self._left > 0 or self._lanes is not None

    @property
    def share(self) -> float:
        return (self._left + (self._lanes.share if self._lanes else 0)) / self.count

    def advance(self, cutoff: float, quota: float, mapper: Mapper) -> Array:
        design, limit = self._design, self.work + quota
        while self._lanes is None:
            if self._left == 0 or self.work > limit:
                return np.empty((0, design.sparsity))
            kept = next(self._patterns)
            self._left, self.work = self._left - 1, self.work + _PATTERN_WORK
            if np.count_nonzero(~kept) == design.trim and self._scatter(kept) < cutoff:
                columns = np.ascontiguousarray(design.columns[:, kept])
                self._lanes = self._screen(design._replace(columns=columns, trim=0))
                self.work += 4 * _PATTERN_WORK + len(columns) ** 2 * (2 + len(kept) / 40)
        lanes = self._lanes
        work, nodes = lanes.work, lanes.nodes
        supports = lanes.advance(cutoff, quota, mapper)
        self.work, self.nodes = self.work + lanes.work - work, self.nodes + lanes.nodes - nodes
        self._lanes = lanes if lanes.open else None
        return supports

    def _kept_rows(self) -> Iterator[Mask]:
        for ends in combinations_with_replacement(range(len(self._ends)), self._design.trim):
            kept = np.ones(len(self._group), bool)
            for end, count in Counter(ends).items():
                kept[self._ends[end][:count]] = False
            yield kept

    def _scatter(self, kept: Mask) -> float:
        """The cost within the groups, which no fit can remove."""
        group, y = self._group[kept], self._design.columns[-1, kept]
        deviation = y - np.bincount(group, y)[group] / np.bincount(group)[group]
        return float(deviation @ deviation)
