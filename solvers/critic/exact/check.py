"""The exact critic as a problem: a point counts only if the oracle agrees with its centres."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from weakref import WeakSet

import numpy as np

from pessopt.arrays import Array, Index
from pessopt.clock import Clock, interrupted
from pessopt.models.critic.patterns import Pattern, pattern_forms
from pessopt.problems.critic import CriticPoint, CriticProblem
from pessopt.problems.regression import RELATIVE_GAP, Fit
from pessopt.solvers.backward import backward_pass, point_from
from pessopt.solvers.critic.small_oracle import solve_centre
from pessopt.solvers.options import Options

# A centre ties with the oracle's if it costs at most this share more, beside rounding. That is far
# inside the regression's own gap, since a cost that is off by x leaves its centre off by √x.
TIE = 1e-9

_DUST = 1e-10  # a weight this small beside the largest is what rounding leaves of a zero
_GRAZING = 1e-5  # of the radius and the centre: ten times a MIP solver's tolerance
_PROOF = Options("search", threads=1)


@dataclass(frozen=True, eq=False)
class ExactCritic:
    """Problem (14) as written. The oracle that checks it shares no code with the search."""

    critic: CriticProblem
    # After Ctrl-C the oracle proves nothing more, so the points that passed are remembered.
    passed: WeakSet[CriticPoint] = field(default_factory=WeakSet)

    def objective(self, point: CriticPoint) -> float:
        return self.critic.objective(point)

    def tolerance(self, objective: float) -> float:
        return self.critic.tolerance(objective)

    def violation(self, point: CriticPoint) -> str | None:
        if (broken := self.critic.violation(point)) or point in self.passed:
            return broken
        for h, w_next in enumerate(self.critic.following(point.weights)):
            regression, centre = self.critic.regression(h, w_next), Fit(point.centres[h])
            if broken := regression.violation(centre):
                return f"in the centre of step {h + 1}, {broken}"
            oracle = solve_centre(regression, _PROOF, Clock(), centre)
            cost, least = regression.objective(centre), oracle.objective or 0.0
            if cost > least + regression.tolerance(least) - (RELATIVE_GAP - TIE) * least:
                return f"at step {h + 1} the centre costs {cost:.9g}, but the oracle's {least:.9g}"
            if oracle.status != "optimal" and interrupted():
                return "Ctrl-C came before its centres were checked"
        self.passed.add(point)
        return None

    def recentred(self, point: CriticPoint, supports: Index) -> CriticPoint:
        """The nearest weights on these supports around the oracle's own centres, unchecked."""
        backups = backward_pass(
            self.critic.horizon,
            self.critic.regression,
            lambda h, regression: solve_centre(regression, _PROOF, Clock(), Fit(point.centres[h])),
            lambda h, fit: _inside(self.critic, h, point.weights[h], fit.weights, supports[h]),
        )
        return point_from(backups)


def point_of(
    problem: CriticProblem, patterns: Sequence[Pattern], supports: Index, values: Array
) -> CriticPoint:
    """Recompute the centres from the data, and draw weights that graze an ellipsoid inside it."""
    weights = np.zeros((problem.horizon + 1, problem.shape[1]))
    centres = np.zeros_like(weights[1:])
    for h in reversed(range(problem.horizon)):
        forms, support = pattern_forms(problem, h, patterns[h]), supports[h]
        centres[h, list(patterns[h].support)] = forms.centre @ np.append(weights[h + 1], 1.0)
        sizes = np.abs(values[h]) * np.sqrt(problem.covariance(h, support).diagonal())
        weights[h, support] = np.where(sizes > _DUST * sizes.max(), values[h], 0.0)
        alpha, size = problem.steps[h].alpha, problem.distance(h, centres[h], 0 * centres[h])
        if problem.distance(h, weights[h], centres[h]) <= alpha + _GRAZING * (alpha + size):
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
