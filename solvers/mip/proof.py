"""From a solver's run on one of our models to a claim about its problem."""

import math
from collections.abc import Callable
from dataclasses import replace

import pyomo.environ as pyo

from pessopt.clock import Clock
from pessopt.problems.result import Point, Problem
from pessopt.solvers.certify import Claim, certify
from pessopt.solvers.mip.run import FEASIBILITY
from pessopt.solvers.mip.solve import polish, solve_model
from pessopt.solvers.options import Options

STRICT_FEASIBILITY = 1e-9


def presolve_seconds(options: Options) -> float | None:
    return None if options.time_limit is None else options.time_limit / 2


def prove(
    model: pyo.ConcreteModel,
    problem: Problem[Point],
    read: Callable[[pyo.ConcreteModel], Point],
    options: Options,
    clock: Clock,
    *,
    warm_start: bool,
    known: Point | None = None,
    floor: float = -math.inf,
) -> Claim[Point]:
    """Solve, and if the solver's tolerances left the proof short, solve again more strictly.

    `read` takes a refitted point from the model. `known` is returned if nothing better is found.
    `floor` is a bound that needs no solver.
    """
    claim, unit = Claim(options.solver, known, floor, nodes=0), model.unit
    for feasibility in FEASIBILITY, STRICT_FEASIBILITY:
        outcome = solve_model(
            model,
            options.solver,
            time_limit=None if options.time_limit is None else clock.remaining,
            warm_start=warm_start,
            threads=options.threads,
            unit=unit,
            feasibility=feasibility,
        )
        points = [] if claim.point is None else [claim.point]
        if outcome.objective is not None:
            points.insert(0, read(model))
        points.sort(key=lambda p: (problem.violation(p) is not None, problem.objective(p)))
        claim = Claim(
            options.solver,
            points[0] if points else None,
            claim.bound if outcome.bound is None else max(floor, outcome.bound),
            infeasible=outcome.status == "infeasible" and not points,
            nodes=None if outcome.nodes is None else (claim.nodes or 0) + outcome.nodes,
            interrupted=outcome.interrupted,
        )
        result = certify(problem, claim, clock)
        if result.status in ("optimal", "infeasible"):
            return claim
        if outcome.interrupted or clock.expired:
            cause = "Ctrl-C" if outcome.interrupted else "the time limit"
            return replace(claim, message=f"{options.solver} was stopped by {cause}")
        warm_start = outcome.objective is not None and polish(model, unit)
        if result.objective is not None:
            unit = 1e6 * problem.tolerance(result.objective) or unit
    message = f"{options.solver}'s tolerances leave the proof short; use `solver='search'`"
    return replace(claim, message=message)
