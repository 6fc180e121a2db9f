"""What the native search tells a Pyomo model of the exact critic."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from pessopt.arrays import Array
from pessopt.clock import Clock
from pessopt.errors import InputError
from pessopt.models.critic.exact_bounds import Candidates, Cells
from pessopt.models.critic.patterns import Pattern, pattern_forms
from pessopt.models.limits import require_few_patterns
from pessopt.problems.critic import CriticPoint, CriticProblem
from pessopt.solvers.critic.budget import Budget, NoProof
from pessopt.solvers.critic.exact.check import ExactCritic
from pessopt.solvers.critic.exact.forms import Slices, embedding
from pessopt.solvers.critic.exact.regions import pattern_of
from pessopt.solvers.critic.exact.solve import QUICK_WORK, first_pass, require_listable, search
from pessopt.solvers.critic.exact.steps import ListedStep, list_steps


class OutOfTime(InputError):
    """The time ran out before the model could be built."""


def candidates(problem: CriticProblem, clock: Clock) -> list[Candidates]:
    """Boxes that hold each step's feasible points, and the patterns that can win there."""
    try:
        steps = _listed(problem, Budget(clock))
    except NoProof as stop:
        late = OutOfTime("the time ran out while listing the patterns; raise `time_limit`")
        raise late if clock.expired else InputError(str(stop)) from None
    homes, d = [_homes(step) for step in steps], problem.shape[1]
    require_few_patterns(sum(map(len, homes)))
    return [
        Candidates(
            _cells(step.slices, d, enumerate(step.slices.boxes)).box,
            _cells(step.following, d, enumerate(step.following.boxes)),
            list(home),
            [pattern_forms(problem, step.h, pattern) for pattern in home],
            [_cells(step.following, d, boxes) for boxes in home.values()],
        )
        for step, home in zip(steps, homes, strict=True)
    ]


def has_few_patterns(problem: CriticProblem, most: int) -> bool:
    """Whether a quick listing leaves at most so many patterns."""
    try:
        steps = _listed(problem, Budget(Clock(), QUICK_WORK, foresees=True))
    except (InputError, NoProof):
        return False
    return sum(len(_homes(step)) for step in steps) <= most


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
    *_, (listed, _) = list_steps(first_pass(ExactCritic(problem))[0], budget)
    return listed


def _homes(step: ListedStep) -> dict[Pattern, list[tuple[int, Array]]]:
    """For each pattern, the slices and boxes where it can win."""
    homes, regions = defaultdict(list), step.regions
    for r, home in enumerate(zip(regions.owners, regions.boxes, strict=True)):
        homes[pattern_of(regions, r)].append(home)
    return homes


def _cells(slices: Slices, d: int, boxes: Iterable[tuple[int, Array]]) -> Cells:
    maps = []
    for k, box in boxes:
        unit_box = np.diag(np.append((box[1] - box[0]) / 2, 1.0))
        unit_box[:-1, -1] = box.mean(axis=0)
        maps.append(embedding(slices, k, d) @ unit_box)
    return Cells(np.array(maps))
