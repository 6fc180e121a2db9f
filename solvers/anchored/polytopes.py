"""Polytopes around the centres that the later steps can produce, and the bounds that use them.

Every cut holds at every feasible point, so all nodes of a search share them.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pessopt.arrays import Array, Index
from pessopt.solvers.anchored.chain import TERMINAL, VALUE, WORK, Chain, Cuts, bound_chain
from pessopt.solvers.anchored.geometry import Geometry, OutOfReach, collinear
from pessopt.solvers.anchored.scan import CEILING, FOUND, Scan, advance, families

_MAX_DROPPABLE = 16  # a step has two to this power of families
_SLICE = 2e7  # work between two pauses
_CALL = 3e4  # work charged for the Python around a kernel
_STIFFNESS = 1e4


@dataclass(frozen=True, slots=True)
class Tangent:
    """At every feasible point, a chain's value is at least constant + direction·w_next."""

    bound: float
    constant: float
    slope: Array  # the same tangent, in the chain's last centre
    direction: Array


class Polytopes:
    def __init__(self, geometry: Geometry, pause: Callable[[], None]) -> None:
        if geometry.droppable.sum(axis=1).max() > _MAX_DROPPABLE:
            raise OutOfReach(
                f"over {_MAX_DROPPABLE} of a centre's features could be dropped; "
                "lower --sparsity or --alpha"
            )
        self.geometry, self._pause = geometry, pause
        self.horizon, self.sparsity = geometry.offset.shape
        self._cuts = Cuts.none(self.horizon, self.sparsity)
        self._chain = Chain.empty(self.horizon, self.sparsity)
        self._leaders = [families(geometry, h) for h in range(self.horizon)]

    @property
    def work(self) -> float:
        """A count that grows with the time taken, and is the same on every run."""
        return float(self._chain.facts[WORK])

    def bound(self, first: int, q: Array, supports: Index, cutoff: float) -> float:
        """A bound on q·w_first, given the supports of the steps from `first` on."""
        chain, last = self._chain, first + len(supports) - 1
        self._pause()
        chain.supports[first : last + 1] = supports
        chain.facts[WORK] += _CALL
        bound = bound_chain(
            self.geometry, self._cuts, chain, first, last, q, cutoff, 0.0, _STIFFNESS
        )
        if bound == -math.inf:
            raise OutOfReach(collinear(last))
        return bound

    def tangent(self, first: int, q: Array, supports: Index, cutoff: float) -> Tangent:
        bound, h = self.bound(first, q, supports, cutoff), first + len(supports) - 1
        slope = self._chain.tangents[h].copy()
        constant = bound - self._chain.facts[TERMINAL] + slope @ self.geometry.offset[h]
        return Tangent(bound, constant, slope, slope @ self.geometry.slope[h])

    def weights_under(self, value: float) -> Array | None:
        """The weights of the full chain just bounded, unchecked, if they beat the value."""
        if not self._chain.facts[VALUE] < value:
            return None
        weights = np.zeros(self.geometry.order.shape)
        for h, support in enumerate(self._chain.supports):
            chosen = self.geometry.order[h, support[support >= 0]]
            weights[h, chosen] = self._chain.weights[h, : len(chosen)]
        return weights

    def cut(self, h: int, slope: Array, least: float) -> None:
        """Record that the direction which `slope` gives to w_{h+1} is worth at least `least`."""
        if slope.any():
            self._cuts.add(h, slope, least + slope @ self.geometry.offset[h])

    def best_supports(
        self, h: int, q: Array, count: int, ceiling: float, slack: float
    ) -> tuple[Array, Index, float]:
        """Up to `count` bounds on q·w_h under the ceiling, their supports, and a bound on the rest."""
        scan = self._scan(h, q, count, ceiling, slack)
        found = scan.cursor[FOUND]
        return scan.bounds[:found], np.sort(scan.supports[:found]), scan.levels[CEILING] - slack

    def sweep(self, first: int, q: Array, enough: float, gap: float) -> tuple[float, float, Index]:
        """Pass the best support's tangent down the steps, and add a cut for each on the way back.

        Returns bounds on q·w_first before and after, and the supports met. The sweep stops at
        once if the first bound is `enough`.
        """
        slack, path = gap / (4 * self.horizon), []
        for h in range(first, self.horizon):
            scan = self._scan(h, q, 1, math.inf, slack)
            least = scan.levels[CEILING] - slack
            path.append((h, q, scan, least))
            if h == first and least >= enough:
                break
            q = scan.tangent[:-1] @ self.geometry.slope[h]
        for h, q, scan, old in reversed(path[:-1]):
            slope, assumed = scan.tangent[:-1], scan.tangent[-1]
            if least + slope @ self.geometry.offset[h] > assumed + 2 * slack:
                self.cut(h, slope, least)
                old = max(old, self._scan(h, q, 1, math.inf, slack).levels[CEILING] - slack)
            least = old
        return path[0][3], least, np.concatenate([scan.supports for _, _, scan, _ in path])

    def _scan(self, h: int, q: Array, count: int, ceiling: float, slack: float) -> Scan:
        scan = Scan.begin(count, self.sparsity, len(q), ceiling, slack)
        self._chain.facts[WORK] += _CALL
        done = False
        while not done:
            self._pause()
            leaders, until = self._leaders[h], self.work + _SLICE
            done = advance(self.geometry, self._cuts, self._chain, scan, leaders, h, q, until)
        if scan.levels[CEILING] == -math.inf:
            raise OutOfReach(collinear(h))
        return scan
