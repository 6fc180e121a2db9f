"""The exact critic as a problem: a point counts only if the oracle agrees with its centres."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pessopt.arrays import Array, Index
from pessopt.models.critic.patterns import Pattern, pattern_forms
from pessopt.problems.critic import CriticPoint, CriticProblem
from pessopt.problems.regression import Fit
from pessopt.solvers.critic.huge_targets import with_targets_shrunk
from pessopt.solvers.options import Options
from pessopt.solvers.regression.solve import solve_regression

TIE = 1e-9  # a centre ties with the oracle's if it costs at most this share more,
ROUNDING = 1e-12  # plus this share of what the zero centre costs

_DUST = 1e-10  # a weight this small beside the largest is what rounding leaves of a zero
_PROOF = Options("search", threads=1)


@dataclass(frozen=True, eq=False)
class ExactCritic:
    """Problem (14) as written. The oracle that checks it shares no code with the search."""

    critic: CriticProblem

    def objective(self, point: CriticPoint) -> float:
        return self.critic.objective(point)

    def tolerance(self, objective: float) -> float:
        return self.critic.tolerance(objective)

    def violation(self, point: CriticPoint) -> str | None:
        if broken := self.critic.violation(point):
            return broken
        for h, w_next in enumerate([*point.weights[1:], None]):
            regression, centre = self.critic.regression(h, w_next), Fit(point.centres[h])
            if broken := regression.violation(centre):
                return f"in the centre of step {h + 1}, {broken}"
            oracle = solve_regression(regression, _PROOF, centre)
            if oracle.interrupted:
                raise KeyboardInterrupt
            cost, least = regression.objective(centre), oracle.objective or 0.0
            size = regression.objective(Fit(np.zeros_like(centre.weights)))
            if cost > least * (1 + TIE) + ROUNDING * size:
                return f"at step {h + 1} the centre costs {cost:.9g}, but the oracle's {least:.9g}"
        return None


def backward_pass(problem: CriticProblem) -> CriticPoint | None:
    """A feasible point, if the oracle proves each centre quickly.

    Each step leaves its centre, on the same support, to lower the mean target of the step before.
    """
    n, d = problem.shape
    weights, centres = np.zeros((problem.horizon + 1, d)), np.zeros((problem.horizon, d))
    trimmed = []
    for h in reversed(range(problem.horizon)):
        step, regression = problem.steps[h], problem.regression(h, weights[h + 1])
        oracle = solve_regression(regression, Options("auto", threads=1))
        if oracle.interrupted:
            raise KeyboardInterrupt
        if oracle.status != "optimal" or oracle.point is None:
            return None
        fit = oracle.point
        if (milder := with_targets_shrunk(regression, fit)) is not None:
            fit = solve_regression(milder, Options("heuristic")).point or fit
        weights[h] = centres[h] = fit.weights
        trimmed.append(regression.trimmed(fit))
        support, earlier = fit.support, problem.steps[h - 1].Psi if h else None
        slope = (problem.start if earlier is None else earlier.correlate(np.ones(n)))[support]
        uphill = np.linalg.solve(problem.covariance(h, support), slope)
        moved = centres[h, support] - step.alpha * uphill / (math.sqrt(slope @ uphill) or 1.0)
        if np.abs(moved).sum() <= step.l1:
            weights[h, support] = moved
    return CriticPoint(weights[:-1], centres, tuple(reversed(trimmed)))


def point_of(
    problem: CriticProblem, patterns: Sequence[Pattern], supports: Sequence[Index], values: Array
) -> CriticPoint:
    """Recompute the centres from the data, and draw weights that graze an ellipsoid inside it."""
    weights = np.zeros((problem.horizon + 1, problem.shape[1]))
    centres = np.zeros_like(weights[1:])
    for h in reversed(range(problem.horizon)):
        forms, support = pattern_forms(problem, h, patterns[h]), supports[h]
        centres[h, list(patterns[h].support)] = forms.centre @ np.append(weights[h + 1], 1.0)
        sizes = np.abs(values[h]) * np.sqrt(problem.covariance(h, support).diagonal())
        weights[h, support] = np.where(sizes > _DUST * sizes.max(), values[h], 0.0)
        weights[h] = _inside(problem, h, weights[h], centres[h], support)
    trimmed = tuple(np.array(pattern.trimmed, np.int64) for pattern in patterns)
    return CriticPoint(weights[:-1], centres, trimmed)


def _inside(problem: CriticProblem, h: int, w: Array, centre: Array, support: Index) -> Array:
    step = problem.steps[h]
    if problem.distance(h, w, centre) <= step.alpha:
        return w
    pull = step.Z.correlate(step.Z.times(centre)) / problem.shape[0] + problem.regulariser * centre
    nearest = np.zeros_like(w)
    nearest[support] = np.linalg.solve(problem.covariance(h, support), pull[support])
    room = math.sqrt(max(0.0, step.alpha**2 - problem.distance(h, nearest, centre) ** 2))
    return nearest + (w - nearest) * room / max(problem.distance(h, w, nearest), room, 1e-300)
