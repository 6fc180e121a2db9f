"""The exact critic on a MIP back end, in any formulation."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyomo.environ as pyo

from pessopt.arrays import Array
from pessopt.clock import Clock, interrupted, stoppable
from pessopt.errors import require
from pessopt.models.built import Built
from pessopt.models.critic.build import build_exact
from pessopt.models.critic.enumeration import all_candidates, around_centres
from pessopt.models.critic.patterns import Pattern
from pessopt.models.formulations import Formulation, formulation_for
from pessopt.problems.critic import CriticPoint, CriticProblem
from pessopt.solvers.certify import Claim
from pessopt.solvers.critic.exact.check import ExactCritic, point_of
from pessopt.solvers.critic.exact.reachable import (
    OutOfTime,
    best_on_supports,
    candidates,
    good_point,
)
from pessopt.solvers.mip.back_ends import back_end, require_feature
from pessopt.solvers.mip.proof import prove, require_mip
from pessopt.solvers.mip.solve import polish
from pessopt.solvers.options import Options
from pessopt.solvers.relaxations.semidefinite import with_best_cuts

_DEFAULTS = Options()


def formulate(
    problem: CriticProblem,
    formulation: str | Formulation | None = None,
    options: Options = _DEFAULTS,
    start: CriticPoint | None = None,
    *,
    keep_all: bool = False,
) -> Built[CriticPoint]:
    """The model with all its cuts. It keeps every feasible point, and with `keep_all` every weight.

    Unless the formulation lists all patterns, the native search lists those that can win.
    """
    chosen, clock = formulation_for(formulation, "exact"), Clock(options.time_limit)
    require(not problem.discounted, "a discounted critic is always anchored; drop `coupling`")
    require(problem.sparsity > 0, "`sparsity=0` leaves nothing to model; give 1 or more")
    require(problem.steps[0].l1 > 0, "`l1=0` leaves nothing to model; give a larger radius")
    if chosen.presolve and start is None:
        start = good_point(problem, clock)
    steps = all_candidates(problem) if chosen.all_patterns else candidates(problem, clock)
    if keep_all:
        boxes = (around_centres(problem, h, step).unscreened() for h, step in enumerate(steps))
        steps = [replace(step, weights=box) for step, box in zip(steps, boxes, strict=True)]
    built = build_exact(
        problem,
        chosen,
        steps,
        start,
        partial(_point_on, problem),
        presolved=not chosen.all_patterns,
    )
    return with_best_cuts(built, clock)


@stoppable()
def solve(exact: ExactCritic, options: Options, clock: Clock) -> Claim[CriticPoint]:
    problem, chosen = exact.critic, formulation_for(options.formulation, "exact")
    require_mip(options)
    if problem.horizon > 1:
        require_feature(back_end(options.solver), "nonconvex", "the exact critic's cuts")
    start = good_point(problem, clock) if chosen.presolve or options.warm_start else None
    try:
        built = formulate(problem, chosen, replace(options, time_limit=clock.remaining), start)
    except OutOfTime as error:
        return Claim("search", start, interrupted=interrupted(), message=str(error))

    def read(solved: pyo.ConcreteModel) -> CriticPoint:
        polish(solved)
        point = built.read(solved)
        if built.presolved and exact.violation(point) is not None:
            return best_on_supports(problem, point.weights, clock) or point
        return point

    return prove(built, exact, options, clock, read)


def _point_on(problem: CriticProblem, patterns: Sequence[Pattern], weights: Array) -> CriticPoint:
    """The supports may differ in size: a weight that the model holds at zero must stay so."""
    supports: Any = [np.flatnonzero(w) if w.any() else np.arange(1) for w in weights]
    values: Any = [w[support] for w, support in zip(weights, supports, strict=True)]
    return point_of(problem, patterns, supports, values)
