"""The anchored critic on a MIP back end, in any formulation."""

from dataclasses import replace

import pyomo.environ as pyo

from pessopt.clock import Clock, stoppable
from pessopt.models.built import Built
from pessopt.models.critic.bounds import no_bounds
from pessopt.models.critic.build import build_anchored
from pessopt.models.critic.discounted import with_moving_centre
from pessopt.models.formulations import Formulation, formulation_for
from pessopt.models.limits import require_buildable
from pessopt.problems.critic import AnchoredCritic, CriticPoint
from pessopt.solvers.certify import Claim
from pessopt.solvers.critic.anchored.freeze import plain_point
from pessopt.solvers.critic.anchored.native import search
from pessopt.solvers.critic.anchored.refit import refit
from pessopt.solvers.critic.budget import Budget
from pessopt.solvers.critic.discounted import as_one_step
from pessopt.solvers.mip.proof import presolve_clock, prove, require_mip
from pessopt.solvers.options import Options
from pessopt.solvers.relaxations.semidefinite import with_best_cuts

_DEFAULTS = Options()
_PRESOLVE_WORK = 2e8  # a fifth of a second or so


def formulate(
    anchored: AnchoredCritic,
    formulation: str | Formulation | None = None,
    options: Options = _DEFAULTS,
    start: CriticPoint | None = None,
    *,
    keep_all: bool = False,
) -> Built[CriticPoint]:
    """The model, whose binaries hold a feasible point.

    With `keep_all` the model may be given more constraints, so it keeps every weight.
    """
    chosen, start = formulation_for(formulation, "anchored"), start or plain_point(anchored)
    presolved, discounted = chosen.presolve and not keep_all, anchored.critic.discounted
    plain = as_one_step(anchored) if discounted else anchored  # it has the same feasible weights
    boxes = [step.weights for step in no_bounds(plain)]
    if presolved:
        budget = Budget(presolve_clock(options), _PRESOLVE_WORK)
        claim, tree = search(plain, budget, start=plain.point(start.weights))
        start = anchored.point((claim.point or start).weights)
        if tree is not None:
            boxes = [ours & theirs for ours, theirs in zip(boxes, tree.boxes(), strict=True)]
    require_buildable(sum(len(box.live) ** 2 // 2 for box in boxes))
    bounds = chosen.bounds.critic(plain, boxes)
    if discounted:
        bounds = [with_moving_centre(anchored, bounds[0])]
    if keep_all:
        bounds = [replace(step, weights=step.weights.unscreened()) for step in bounds]
    built = build_anchored(anchored, chosen, bounds, start, presolved=presolved)
    return with_best_cuts(built, Clock(options.time_limit))


@stoppable()
def solve(
    anchored: AnchoredCritic, options: Options, start: CriticPoint | None = None
) -> Claim[CriticPoint]:
    """By default only a presolved model hands the solver a first point."""
    clock = Clock(options.time_limit)
    require_mip(options)
    built = formulate(anchored, options.formulation, options, start)

    def read(solved: pyo.ConcreteModel) -> CriticPoint:
        point = built.read(solved)
        return refit(anchored, point) or point

    return prove(built, anchored, options, clock, read)
