"""From a solver's run on one of our models to a claim about its problem."""

import math
from collections.abc import Callable
from dataclasses import replace

import pyomo.environ as pyo

from pessopt.clock import Clock
from pessopt.errors import require
from pessopt.models.built import Built
from pessopt.models.formulations import FORMULATIONS
from pessopt.models.scaling import unit_of
from pessopt.problems.result import Point, Problem
from pessopt.solvers.certify import Claim, certify
from pessopt.solvers.mip.compiling import objective_of
from pessopt.solvers.mip.run import FEASIBILITY, OBJECTIVE_SIZE
from pessopt.solvers.mip.solve import Outcome, polish, require_solver, solve_model
from pessopt.solvers.options import Options

STRICT_FEASIBILITY = 1e-9
# Of the objective's unit. A solver prunes what is this close to its best point, and then reports
# that point's objective as its bound.
RESOLUTION = 10 * FEASIBILITY / OBJECTIVE_SIZE
FINEST_UNIT = 1e-4  # of the declared one; any finer, the objective outruns the rows' precision
# A solver takes 1e-9 for zero. Times this, that is a thousandth of a residual, and so a millionth
# of a cost. Past it, solvers were seen to cut off the optimum.
LARGEST_TRUSTED = 1e6
_CLEAR_MISS = 1e3  # times the allowed gap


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
        found = None if outcome.objective is None else (read or built.read)(model)
        claim = _with_outcome(claim, built, problem, outcome, found, unit)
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
        # The objective whose allowed gap, a millionth, is the problem's tolerance.
        finer = unit if result.objective is None else 1e6 * problem.tolerance(result.objective)
        if finer < FINEST_UNIT * unit or outcome.largest_coefficient > LARGEST_TRUSTED:
            break
        warm, unit = found is not None and polish(model, unit), finer
    message = f"{options.solver}'s tolerances leave the proof short; use `solver='search'`"
    if built.formulation not in FORMULATIONS:
        message = _fault(built, problem, outcome, found) or message
    return replace(claim, message=message)


def _fault(
    built: Built[Point], problem: Problem[Point], outcome: Outcome, found: Point | None
) -> str | None:
    """What is wrong with a user's formulation, if the miss is too large for tolerances."""
    if built.incumbent is None:
        return None
    known, name = problem.objective(built.incumbent), f"the formulation {built.formulation}"
    miss = _CLEAR_MISS * problem.tolerance(known)
    if outcome.status == "infeasible" or (
        outcome.bound is not None and outcome.bound > known + miss
    ):
        return f"{name} cuts off a known point, whose objective is {known:.7g}"
    if found is None or outcome.objective is None:
        return None
    if problem.violation(found) or outcome.objective < problem.objective(found) - miss:
        return f"{name} allows a point that the problem does not; check its link"
    return None


def _with_outcome(
    claim: Claim[Point],
    built: Built[Point],
    problem: Problem[Point],
    outcome: Outcome,
    found: Point | None,
    unit: float,
) -> Claim[Point]:
    """Add what a run found, and of what it proved, as much as can be believed."""
    points = [point for point in (found, claim.point) if point is not None]
    points.sort(key=lambda p: (problem.violation(p) is not None, problem.objective(p)))
    sense = objective_of(built.model).sense
    bound, root_bound = (
        None if value is None else max(built.lowest, sense * value - RESOLUTION * unit)
        for value in (outcome.bound, outcome.root_bound)
    )
    infeasible = outcome.status == "infeasible" and not points and built.incumbent is None
    if outcome.largest_coefficient > LARGEST_TRUSTED:
        bound, root_bound, infeasible = None, None, False
    if bound is not None and built.incumbent is not None:
        known = problem.objective(built.incumbent)
        if bound > known + problem.tolerance(known):
            bound = root_bound = None
    return replace(
        claim,
        point=points[0] if points else None,
        bound=claim.bound if bound is None else bound,
        infeasible=infeasible,
        nodes=claim.nodes if outcome.nodes is None else (claim.nodes or 0) + outcome.nodes,
        interrupted=outcome.interrupted,
        root_bound=root_bound if claim.root_bound is None else claim.root_bound,
    )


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
