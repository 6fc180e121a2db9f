"""Polytopes around the centres that the later steps can produce, and the bounds that use them.

Every cut holds at every feasible point, so all nodes of a search share them.
"""

import math
from collections.abc import Callable

import numpy as np

from pessopt.arrays import Array, Index
from pessopt.solvers.critic.anchored.dual_bound import TERMINAL, VALUE, WORK, Prefix
from pessopt.solvers.critic.anchored.geometry import Geometry
from pessopt.solvers.critic.anchored.program import Cuts
from pessopt.solvers.critic.anchored.scan import FOUND, Scan, advance, families
from pessopt.solvers.critic.budget import NoProof
from pessopt.solvers.critic.rounding import collinear

_MAX_DROPPABLE = 16  # a step has two to this power of families
_SLICE = 2e6  # work between two pauses
_CALL = 3e4  # work charged for the Python around a kernel


class Polytopes:
    def __init__(self, geometry: Geometry, start: Array, pause: Callable[[], None]) -> None:
        if max(map(sum, geometry.droppable.tolist())) > _MAX_DROPPABLE:
            raise NoProof(
                f"over {_MAX_DROPPABLE} of a centre's features could be dropped; "
                "lower `sparsity` or `alpha`"
            )
        self.geometry, self._pause, self._until = geometry, pause, 0.0
        self.start = np.ascontiguousarray(start[geometry.order[0]], float)
        self._size = max(map(abs, start.tolist())) or 1.0
        self.horizon, self.sparsity = geometry.offset.shape
        self._cuts = Cuts.none(self.horizon, self.sparsity)
        self._prefix = Prefix.empty(self.horizon, self.sparsity)
        self._arrays = tuple(geometry), tuple(self._cuts), tuple(self._prefix)
        self._scan_room = Scan.room(self.sparsity, len(start))
        self._leaders = [families(geometry, h) for h in range(self.horizon)]
        # Each step's support in its latest cut, and at first its centre's own.
        self.likely = np.array([leaders[0] for leaders in self._leaders])

    @property
    def work(self) -> float:
        """A count that grows with the time taken, and is the same on every run."""
        return float(self._prefix.facts[WORK])

    def bound(self, supports: Index, cutoff: float) -> float:
        """A bound on the value, given the supports of the first steps."""
        prefix, last = self._prefix, len(supports) - 1
        self._pause_if_due()
        prefix.supports[: last + 1] = supports
        prefix.facts[WORK] += _CALL
        scan, none = self._scan_room.begin(1, cutoff, 0.0), self._leaders[0][:0]
        advance(*self._arrays, tuple(scan), none, 0, last, self.start, 0.0)
        bound = float(scan.bounds[0])
        if bound == -math.inf:
            raise NoProof(collinear(last))
        return bound

    def tangent(self, supports: Index, cutoff: float) -> tuple[float, float, Array, Array]:
        """A prefix's bound, and a constant, slope and q such that its value ≥ constant + q·w_next.

        The slope is that of the same tangent in the prefix's last centre.
        """
        if not len(supports):
            return -math.inf, 0.0, np.zeros(0), self.start
        bound, h = self.bound(supports, cutoff), len(supports) - 1
        slope = self._prefix.tangents[h].copy()
        constant = bound - self._prefix.facts[TERMINAL] + slope @ self.geometry.offset[h]
        return bound, constant, slope, slope.dot(self.geometry.slope[h])

    @property
    def value(self) -> float:
        """At the weights of the full prefix just bounded."""
        return float(self._prefix.facts[VALUE])

    def weights(self) -> tuple[Array, Index]:
        """Those weights, unchecked, and their features, with −1 for a place that is left empty."""
        weights, used = np.zeros(self.geometry.order.shape), []
        for h, support in enumerate(self._prefix.supports.tolist()):
            chosen = [self.geometry.order.item(h, j) for j in support if j >= 0]
            weights[h].put(chosen, self._prefix.weights[h])
            used.append(chosen + [-1] * (self.sparsity - len(chosen)))
        return weights, np.array(used)

    def cut(self, h: int, slope: Array, q: Array, gap: float) -> float:
        """Bound q·w_h, and cut the polytope of the step before, where q is that `slope`."""
        scan = self._scan(h, h, q, 1, math.inf, gap / (4 * self.horizon))
        self.likely[h] = scan.supports[0]
        if any(normal := slope.tolist()):
            self._cuts.add(h - 1, [*normal, scan.least + slope.dot(self.geometry.offset[h - 1])])
        return scan.least

    def cut_along(self, since: int, gap: float) -> None:
        """Cut at each step from `since` on, by the tangents of the full prefix just bounded."""
        slopes = self._prefix.tangents.copy()
        for h in reversed(range(since, self.horizon)):
            # An infeasible prefix's tangents are huge, which would make the slack too small.
            size = max(self._size, max(map(abs, slopes[h - 1].tolist())) / 4)
            slope = slopes[h - 1] * (self._size / size)
            self.cut(h, slope, slope.dot(self.geometry.slope[h - 1]), gap)

    def best_supports(
        self, prefix: Index, count: int, ceiling: float, slack: float
    ) -> tuple[Array, Index, float]:
        """The least `count` bounds under the ceiling, their supports, and a bound on the rest."""
        self._prefix.supports[: len(prefix)] = prefix
        scan = self._scan(0, len(prefix), self.start, count, ceiling, slack)
        found = scan.cursor[FOUND]
        return scan.bounds[:found], np.sort(scan.supports[:found]), scan.least

    def _scan(self, first: int, h: int, q: Array, count: int, ceiling: float, slack: float) -> Scan:
        scan = self._scan_room.begin(count, ceiling, slack)
        self._prefix.facts[WORK] += _CALL
        given = *self._arrays, tuple(scan), self._leaders[h]
        while not advance(*given, first, h, q, self._until):
            self._pause_if_due()
        if scan.least == -math.inf:
            raise NoProof(collinear(h))
        return scan

    def _pause_if_due(self) -> None:
        if self.work >= self._until:
            self._until = self.work + _SLICE
            self._pause()
