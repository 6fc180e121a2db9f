"""The best points that a search has met, and what every exact search offers."""

import math
from typing import NamedTuple, Protocol

from pessopt.arrays import Mask
from pessopt.problems.regression import RELATIVE_GAP, Fit, RegressionProblem

SLACK = 0.4 * RELATIVE_GAP  # a better point must win by this share; the rest is for rounding


class Incumbent(NamedTuple):
    objective: float
    fit: Fit
    kept: Mask | None  # the rows that it was fitted to, if the search said


class Pool(Protocol):
    """Where a search sends its points, and learns which are still of interest."""

    @property
    def fit(self) -> Fit:
        """The best point so far."""

    @property
    def cutoff(self) -> float:
        """The objective that a point must beat. It never rises, and may be infinite."""

    def offer(self, fit: Fit, kept: Mask | None = None) -> None: ...


class Search(Protocol):
    """Offers its pool the best fit on every support that can beat the cutoff."""

    @property
    def open(self) -> bool: ...

    @property
    def nodes(self) -> int: ...

    @property
    def work(self) -> float:
        """Rough nanoseconds, counted and never read from a clock, so that runs repeat."""

    @property
    def done(self) -> float:
        """A rough share of the whole."""

    def advance(self) -> None:
        """One slice of work, of some tens of milliseconds at most."""


class ExactSearch(Search, Protocol):
    @property
    def bound(self) -> float:
        """At any moment, no point that has yet to be offered has a lower objective."""


class BestSupports:
    """The best point on each of the `count` best supports."""

    def __init__(self, problem: RegressionProblem, fit: Fit, count: int = 1) -> None:
        self._problem, self._count = problem, count
        self.ranked: list[Incumbent] = []
        self.cutoff = math.inf
        self.offer(fit)

    @property
    def fit(self) -> Fit:
        return self.ranked[0].fit

    @property
    def objective(self) -> float:
        return self.ranked[0].objective

    def offer(self, fit: Fit, kept: Mask | None = None) -> None:
        problem = self._problem
        offered = Incumbent(problem.objective(fit), fit, kept)
        if self.ranked and not math.isfinite(offered.objective):
            return
        ranked = sorted([*self.ranked, offered], key=lambda point: point.objective)
        if self._count > 1:
            supports: dict[bytes, Incumbent] = {}
            for point in ranked:
                supports.setdefault(problem.used_groups(point.fit).tobytes(), point)
            ranked = list(supports.values())
        self.ranked = ranked[: self._count]
        if len(self.ranked) == self._count:
            last = self.ranked[-1].objective
            self.cutoff = 0.0 if last <= problem.tolerance(last) else last * (1 - SLACK)


class NearOptimal:
    """Every point offered whose objective is at most `margin` times the best one's."""

    def __init__(self, problem: RegressionProblem, fit: Fit, margin: float) -> None:
        self._problem, self._margin = problem, margin
        self.fit, self.objective = fit, problem.objective(fit)
        self.points: list[Incumbent] = []

    @property
    def cutoff(self) -> float:
        return self._margin * self.objective

    def offer(self, fit: Fit, kept: Mask | None = None) -> None:
        objective = self._problem.objective(fit)
        self.points.append(Incumbent(objective, fit, kept))
        if objective < self.objective:
            self.fit, self.objective = fit, objective
            self.points = [point for point in self.points if point.objective <= self.cutoff]
