"""The best points that a critic's search has found, one for each choice of supports."""

import math
from dataclasses import replace

from pessopt.arrays import Index
from pessopt.clock import interrupted
from pessopt.problems.critic import CriticPoint, CriticProblem
from pessopt.solvers.certify import Claim


class Incumbents:
    """Keeps the `count` best. A support counts as exactly `sparsity` features, zeros included."""

    def __init__(self, problem: CriticProblem, count: int = 1) -> None:
        self._problem, self.count = problem, count
        self._best: dict[object, tuple[float, CriticPoint]] = {}
        self.value = math.inf
        self.cutoff = math.inf  # what a point on new supports must beat

    @property
    def points(self) -> tuple[CriticPoint, ...]:
        """Best first."""
        return tuple(point for _, point in self._best.values())

    def claim(self, bound: float | None, nodes: int | None, message: str) -> Claim[CriticPoint]:
        points, stopped = self.points, interrupted()
        first, listed = points[0] if points else None, points if self.count > 1 else ()
        facts = Claim("search", first, bound, nodes=nodes, interrupted=stopped, message=message)
        return replace(facts, alternatives=listed)

    def cutoff_on(self, supports: Index) -> float:
        """What a point on these (H, s) supports must beat."""
        known = self._best.get(_key(supports))
        return self.cutoff if known is None else known[0]

    def offer(self, point: CriticPoint, supports: Index | None = None) -> None:
        """The point must have passed its check. By default its supports are its own nonzeros."""
        if supports is None:
            unused = point.weights == 0
            supports = unused.argsort(kind="stable")[:, : self._problem.sparsity]
        value = self._problem.objective(point)
        if value < self.cutoff_on(supports):
            self._best[_key(supports)] = value, point
            ranked = sorted(self._best.items(), key=lambda item: item[1][0])[: self.count]
            self._best, self.value = dict(ranked), ranked[0][1][0]
            self.cutoff = ranked[-1][1][0] if len(ranked) == self.count else math.inf


def _key(supports: Index) -> object:
    return tuple(map(frozenset, supports.tolist()))
