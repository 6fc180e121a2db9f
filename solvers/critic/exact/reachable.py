"""What the native search tells a Pyomo model of the exact critic."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pessopt.arrays import Array
from pessopt.clock import Clock
from pessopt.errors import InputError
from pessopt.models.critic.patterns import Pattern
from pessopt.problems.critic import CriticPoint, CriticProblem
from pessopt.solvers.critic.budget import Budget, NoProof
from pessopt.solvers.critic.exact.check import ExactCritic
from pessopt.solvers.critic.exact.forms import Slices, embedding
from pessopt.solvers.critic.exact.regions import pattern_of
from pessopt.solvers.critic.exact.solve import QUICK_WORK, first_pass, require_listable, search
from pessopt.solvers.critic.exact.steps import ListedStep, list_steps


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
    try:
        return [_reachable(step) for step in _listed(problem, Budget(clock))]
    except NoProof as stop:
        if clock.expired:
            return None
        raise InputError(str(stop)) from None


def has_few_patterns(problem: CriticProblem, most: int) -> bool:
    """Whether a quick listing leaves at most so many patterns."""
    try:
        steps = _listed(problem, Budget(Clock(), QUICK_WORK, foresees=True))
    except (InputError, NoProof):
        return False
    return sum(len(_reachable(step).patterns) for step in steps) <= most


def good_point(problem: CriticProblem, clock: Clock) -> CriticPoint | None:
    """A checked point from a brief search, for a solver to start from."""
    require_listable(problem)
    return search(ExactCritic(problem), Budget(clock, QUICK_WORK)).point


def best_on_supports(problem: CriticProblem, weights: Array, clock: Clock) -> CriticPoint | None:
    """The best checked point whose supports hold the nonzeros of these (H, d) weights.

    So few supports take little work, which is granted even when the clock has run out.
    """
    require_listable(problem)
    budget = Budget(Clock(), QUICK_WORK) if clock.expired else Budget(clock)
    return search(ExactCritic(problem), budget, needed=list(map(np.flatnonzero, weights))).point


def _listed(problem: CriticProblem, budget: Budget) -> list[ListedStep]:
    require_listable(problem)
    *_, listed = list_steps(first_pass(ExactCritic(problem))[0], budget)
    return listed


def _reachable(step: ListedStep) -> Reachable:
    d, homes, regions = step.problem.shape[1], defaultdict(list), step.regions
    for r, (k, box) in enumerate(zip(regions.owners, regions.boxes, strict=True)):
        homes[pattern_of(regions, r)].append(_box(step.following, k, d, box))
    weights, following = (
        np.array([_box(slices, k, d, box) for k, box in enumerate(slices.boxes)])
        for slices in (step.slices, step.following)
    )
    return Reachable(weights, following, list(homes), [np.array(c) for c in homes.values()])


def _box(slices: Slices, k: int, d: int, box: Array) -> Array:
    unit_box = np.diag(np.append((box[1] - box[0]) / 2, 1.0))
    unit_box[:-1, -1] = box.mean(axis=0)
    return embedding(slices, k, d) @ unit_box
