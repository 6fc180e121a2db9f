"""What the native search tells a Pyomo model of the exact critic."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pessopt.arrays import Array
from pessopt.clock import Clock
from pessopt.models.critic.patterns import Pattern
from pessopt.problems.critic import CriticPoint, CriticProblem
from pessopt.solvers.critic.exact.atlas import Stage, chart
from pessopt.solvers.critic.exact.check import ExactCritic
from pessopt.solvers.critic.exact.native import require_listable, search
from pessopt.solvers.critic.exact.regions import Slice
from pessopt.solvers.critic.exact.search import Search


@dataclass(frozen=True, eq=False)
class Reachable:
    """Boxes that hold every feasible point of one step, and the patterns that can win there.

    An array of boxes is (count, d + 1, s + 1): box k holds (w, 1) = boxes[k]·(t, 1), |t| ≤ 1.
    """

    weights: Array  # boxes around this step's weights
    following: Array  # boxes around the next step's
    patterns: Sequence[Pattern]
    homes: Sequence[Array]  # for each pattern, the boxes of `following` where it can be optimal


def reachable(problem: CriticProblem, clock: Clock) -> list[Reachable] | None:
    """One entry for each step, or None if the clock runs out first. No objective is used."""
    require_listable(problem)
    stages: list[Stage] = []
    for _ in chart(problem, stages):
        if clock.expired:
            return None
    return [_reachable(stage) for stage in stages]


def good_point(problem: CriticProblem, clock: Clock) -> CriticPoint | None:
    """A checked point from a brief search, for a solver to start from."""
    return search(ExactCritic(problem), [], clock, 500).point


def best_on_supports(problem: CriticProblem, weights: Array, clock: Clock) -> CriticPoint | None:
    """The best checked point whose supports hold the nonzeros of these (H, d) weights."""
    stages: list[Stage] = []
    list(chart(problem, stages))
    tree = Search(ExactCritic(problem), stages, None, [set(np.flatnonzero(w)) for w in weights])
    for _ in tree.steps():
        if clock.expired and (tree.point is not None or tree.nodes > 500):
            break
    return tree.point


def _reachable(stage: Stage) -> Reachable:
    d, homes = stage.problem.shape[1], defaultdict(list)
    for r, (lower, upper) in enumerate(stage.regions.hulls):
        box = _box(stage.following[stage.owner[r]], d, lower, upper)
        homes[stage.regions.pattern(r)].append(box)
    weights, following = (
        np.array([_box(s, d, s.domain.lower, s.domain.upper) for s in slices])
        for slices in (stage.slices, stage.following)
    )
    return Reachable(weights, following, list(homes), [np.array(c) for c in homes.values()])


def _box(slice_: Slice, d: int, lower: Array, upper: Array) -> Array:
    unit_box = np.diag(np.append((upper - lower) / 2, 1.0))
    unit_box[:-1, -1] = (upper + lower) / 2
    return slice_.embedding(d) @ unit_box
