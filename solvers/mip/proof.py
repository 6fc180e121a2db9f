"""From a solver's run on one of our models to a claim about its problem."""

import math
from collections.abc import Callable
from dataclasses import replace

import pyomo.environ as pyo

from pessopt.clock import Clock
from pessopt.errors import require
from pessopt.models.built import Built
from pessopt.models.scaling import unit_of
from pessopt.problems.result import Point, Problem
from pessopt.solvers.certify import Claim, certify
from pessopt.solvers.mip.program import objective_of
from pessopt.solvers.mip.run import FEASIBILITY, OBJECTIVE_SIZE
from pessopt.solvers.mip.solve import Outcome, polish, require_solver, solve_model
from pessopt.solvers.options import Options

STRICT_FEASIBILITY = 1e-9
# Of the objective's unit. A solver prunes what is this close to its best point, and then reports
# that point's objective as its bound.
RESOLUTION = 10 * FEASIBILITY / OBJECTIVE_SIZE
FINEST_UNIT = (
    1e-4  # of the declared one; on a finer scale the objective outruns the rows' precision
)


def require_mip(options: Options) -> None:
    """Refuse, before anything is built, what no MIP back end does."""
    require_solver(options.solver)
    require(options.best == 1, "`best` needs the native search; use `solver='search'`")


def presolve_clock(options: Options) -> Clock:
    return Clock(None if options.time_limit is None else options.time_limit / 2)


def prove(
    built: Built[Point],
    problem: Problem[Point],
    options: Options,
    clock: Clock,
    read: Callable[[pyo.ConcreteModel], Point] | None = None,
) -> Claim[Point]:
    """Solve, and if the solver's tolerances left the proof short, solve again more strictly.

    `read` takes a refitted point from the model. The model's incumbent is returned if nothing
    better is found, unless `options.warm_start` is False. Objectives are signed to be minimised.
    """
    model, goal = built.model, objective_of(built.model)
    warm = built.presolved if options.warm_start is None else options.warm_start
    known = None if options.warm_start is False else built.incumbent
    claim = Claim(
        options.solver,
        known,
        built.lowest,
        formulation=built.formulation,
        presolved=built.presolved,
    )
    unit = unit_of(goal)
    for feasibility in FEASIBILITY, STRICT_FEASIBILITY:
        try:
            outcome = run_model(model, options, clock, warm, unit, feasibility)
        except MemoryError:
            outcome = Outcome("unknown", message="out of memory")
        points = [] if claim.point is None else [claim.point]
        if outcome.objective is not None:
            points.insert(0, (read or built.read)(model))
        points.sort(key=lambda p: (problem.violation(p) is not None, problem.objective(p)))
        bound, root_bound = (
            None if value is None else max(built.lowest, goal.sense * value - RESOLUTION * unit)
            for value in (outcome.bound, outcome.root_bound)
        )
        claim = replace(
            claim,
            point=points[0] if points else None,
            bound=claim.bound if bound is None else bound,
            infeasible=outcome.status == "infeasible" and not points,
            nodes=claim.nodes if outcome.nodes is None else (claim.nodes or 0) + outcome.nodes,
            interrupted=outcome.interrupted,
            root_bound=root_bound if claim.root_bound is None else claim.root_bound,
        )
        result = certify(problem, claim, clock)
        if result.status in ("optimal", "infeasible"):
            return claim
        if outcome.interrupted or clock.expired:
            cause = "Ctrl-C" if outcome.interrupted else "the time limit"
            return replace(claim, message=f"{options.solver} was stopped by {cause}")
        if outcome.status == "unbounded":
            return replace(claim, bound=None, message="the model's objective is unbounded")
        if outcome.message:
            return replace(claim, message=f"{options.solver} stopped: {outcome.message}")
        warm = outcome.objective is not None and polish(model, unit)
        if result.objective is not None:
            unit = max(1e6 * problem.tolerance(result.objective), FINEST_UNIT * unit)
    message = f"{options.solver}'s tolerances leave the proof short; use `solver='search'`"
    return replace(claim, message=message)


def run_model(
    model: pyo.Block,
    options: Options,
    clock: Clock,
    warm_start: bool = False,
    unit: float | None = None,
    feasibility: float = FEASIBILITY,
) -> Outcome:
    """`solve_model` with the user's options, in the time that is left."""
    return solve_model(
        model,
        options.solver,
        time_limit=None if clock.limit == math.inf else clock.remaining,
        warm_start=warm_start,
        threads=options.threads,
        unit=unit,
        feasibility=feasibility,
        solver_options=options.solver_options,
        solver_log=options.solver_log,
    )
