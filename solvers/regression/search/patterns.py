"""Screening of supports by listing the ways to trim, where those are few.

Rows with equal features share one prediction, so only their extreme targets can be trimmed. A log
with one start state has only as many such groups as actions at its first step.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from pessopt.arrays import Array, Index, Mask
from pessopt.solvers.regression.search.design import Design
from pessopt.solvers.regression.search.lanes import Lanes, Mapper

_PATTERN_WORK = 5e4
_LARGE_GROUP = 6  # times the number of trimmed rows


class _Summary(NamedTuple):
    """The kept rows of each group."""

    sizes: Index
    means: Array
    scatter: float  # the cost within the groups, which no fit can remove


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
        # Trimming barely moves large groups, so one screen with a higher cutoff serves for all.
        self._together = np.bincount(self._group).min() >= _LARGE_GROUP * design.trim
        self._reference, self._widened = design.trust == 1, 0.0
        self.work, self.nodes = 0.0, 0

    @property
    def open(self) -> bool:
        return self._left > 0 or self._lanes is not None

    @property
    def share(self) -> float:
        running = self._lanes.share if self._lanes else 0.0
        if self._together:
            return 1.0 if self._left else running
        return (self._left + running) / self.count

    def advance(self, cutoff: float, quota: float, mapper: Mapper) -> Array:
        design, limit = self._design, self.work + quota
        while self._lanes is None:
            if self._left == 0 or self.work > limit:
                return np.empty((0, design.sparsity))
            kept = next(self._patterns)
            self._left, self.work = self._left - 1, self.work + _PATTERN_WORK
            summary = self._summary(kept) if np.count_nonzero(~kept) == design.trim else None
            if summary is not None and summary.scatter < cutoff:
                if self._together:
                    self._widened = max(self._widened, self._covering(summary, cutoff))
                else:
                    self._start(kept)
            if self._left == 0 and self._widened > 0:
                self._start(self._reference)
        lanes = self._lanes
        work, nodes = lanes.work, lanes.nodes
        supports = lanes.advance(self._widened or cutoff, quota, mapper)
        self.work, self.nodes = self.work + lanes.work - work, self.nodes + lanes.nodes - nodes
        self._lanes = lanes if lanes.open else None
        return supports

    def _kept_rows(self) -> Iterator[Mask]:
        for ends in combinations_with_replacement(range(len(self._ends)), self._design.trim):
            kept = np.ones(len(self._group), bool)
            for end, count in Counter(ends).items():
                kept[self._ends[end][:count]] = False
            yield kept

    def _summary(self, kept: Mask) -> _Summary:
        group, y = self._group[kept], self._design.columns[-1, kept]
        sizes = np.bincount(group)
        means = np.bincount(group, y) / np.maximum(sizes, 1)
        return _Summary(sizes, means, float(np.sum((y - means[group]) ** 2)))

    def _start(self, kept: Mask) -> None:
        columns = np.ascontiguousarray(self._design.columns[:, kept])
        self._lanes = self._screen(self._design._replace(columns=columns, trim=0))
        self.work += 4 * _PATTERN_WORK + len(columns) ** 2 * (2 + len(kept) / 40)

    def _covering(self, summary: _Summary, cutoff: float) -> float:
        """A cutoff for the reference rows that every support below `cutoff` on these rows meets.

        Beyond the scatter, a cost is a squared norm of the means' residuals and the weights.
        Other sizes scale that norm by at most `stretch`, and other means move it by `shift`.
        """
        reference = self._summary(self._reference)
        stretch = max(1.0, (reference.sizes / summary.sizes).max())
        shift = math.sqrt(reference.sizes @ (summary.means - reference.means) ** 2)
        return reference.scatter + (math.sqrt(stretch * (cutoff - summary.scatter)) + shift) ** 2
