"""Polytopes around the centres that the later steps can produce, and the bounds that use them.

Every cut holds at every feasible point, so all nodes of a search share them.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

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


@dataclass(frozen=True, slots=True)
class Tangent:
    """At every feasible point, a prefix's value is at least constant + direction·w_next."""

    bound: float
    constant: float
    slope: Array  # the same tangent, in the prefix's last centre
    direction: Array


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
        self.own_supports = np.array([leaders[0] for leaders in self._leaders])  # the centres'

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

    def tangent(self, supports: Index, cutoff: float) -> Tangent:
        if not len(supports):
            return Tangent(-math.inf, 0.0, np.zeros(0), self.start)
        bound, h = self.bound(supports, cutoff), len(supports) - 1
        slope = self._prefix.tangents[h].copy()
        constant = bound - self._prefix.facts[TERMINAL] + slope @ self.geometry.offset[h]
        return Tangent(bound, constant, slope, slope.dot(self.geometry.slope[h]))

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

    def cut(self, h: int, slope: Array, least: float) -> None:
        """Record that the direction which `slope` gives to w_{h+1} is worth at least `least`."""
        if any(normal := slope.tolist()):
            self._cuts.add(h, [*normal, least + slope.dot(self.geometry.offset[h])])

    def best_supports(
        self, prefix: Index, count: int, ceiling: float, slack: float
    ) -> tuple[Array, Index, float]:
        """The least `count` bounds under the ceiling, their supports, and a bound on the rest."""
        self._prefix.supports[: len(prefix)] = prefix
        scan = self._scan(0, len(prefix), self.start, count, ceiling, slack)
        found = scan.cursor[FOUND]
        return scan.bounds[:found], np.sort(scan.supports[:found]), scan.least

    def best(self, h: int, q: Array, gap: float) -> Scan:
        """A bound on q·w_h, and the support that gives it."""
        return self._scan(h, h, q, 1, math.inf, gap / (4 * self.horizon))

    def pass_down(self, first: int, scan: Scan, gap: float) -> list[Index]:
        """Pass the best support's tangent down the steps, with a cut for each; the supports met."""
        scans = [scan]
        for h in range(first, self.horizon - 1):
            scans.append(self._cut_by(h, scans[-1].tangent, gap))
        return [scan.supports for scan in scans]

    def cut_along(self, since: int, gap: float) -> list[Index]:
        """Cut each polytope from step `since` on by the tangents of the full prefix just bounded.

        A bound that rests on a single cut has that cut's normal as its tangent, and so cannot ask
        for a new one. A prefix's tangents touch centres that the later steps do produce. Entry h
        of the result is the support of step h + 1 that gave the cut.
        """
        slopes, supports = self._prefix.tangents.copy(), [self._leaders[0]] * (self.horizon - 1)
        for h in reversed(range(since, self.horizon - 1)):
            # An infeasible prefix's tangents are huge, which would make the slack too small.
            shrink = self._size / max(self._size, max(map(abs, slopes[h].tolist())) / 4)
            supports[h] = self._cut_by(h, slopes[h] * shrink, gap).supports
        return supports

    def _cut_by(self, h: int, slope: Array, gap: float) -> Scan:
        scan = self.best(h + 1, slope.dot(self.geometry.slope[h]), gap)
        self.cut(h, slope, scan.least)
        return scan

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
