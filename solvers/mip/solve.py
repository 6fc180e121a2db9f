"""Solve any Pyomo model on any back end."""

import math
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module

import numpy as np
import pyomo.environ as pyo
from pyomo.gdp import Disjunct

from pessopt.arrays import Array
from pessopt.clock import Clock
from pessopt.errors import require
from pessopt.solvers.mip import named
from pessopt.solvers.mip.cones import Nonconvex
from pessopt.solvers.mip.conic import Conic
from pessopt.solvers.mip.program import Program, Unsupported, active, compile_model, objective_of
from pessopt.solvers.mip.run import FEASIBILITY, OBJECTIVE_SIZE, Answer, Ending, Run, running

BACK_ENDS = {"scip": "scip", "highs": "highs", "ortools": "mathopt"}


@dataclass(frozen=True)
class Outcome:
    """What the solver says, in the model's own units. Its point is in the model's variables."""

    status: Ending
    objective: float | None = None  # None without a point
    bound: float | None = None  # from below when minimising, from above when maximising
    nodes: int | None = None
    interrupted: bool = False


def require_solver(solver: str, formulation: str | None = None) -> None:
    """Refuse, before anything is built, a solver that cannot take a mixed-integer model."""
    if solver in BACK_ENDS:
        return
    require(solver != "clarabel", "clarabel takes no integer variables; use `solver='scip'`")
    require(
        named.installed(solver),
        f"`solver={solver!r}` is not an installed solver; choose from auto, search, heuristic, "
        f"{', '.join(BACK_ENDS)}",
    )
    require(
        formulation != "indicator",
        f"Pyomo passes no indicator constraints to {solver}; use `formulation='sos1'`",
    )


def solve_model(
    model: pyo.Block,
    solver: str,
    *,
    time_limit: float | None = None,
    warm_start: bool = False,
    threads: int | None = None,
    unit: float = 1.0,
    relax: bool = False,
    feasibility: float = FEASIBILITY,
) -> Outcome:
    """Solve the model and load the best point into it, also after a time limit or Ctrl-C.

    Args:
        solver: scip, highs, ortools, clarabel (continuous models), or a Pyomo solver's name.
        warm_start: Start from the model's values. Its integers are enough.
        threads: For a solver called by name. The built-in back ends search on one thread.
        unit: The objective's typical size. The gap closes to 2e-7 of this, or of the objective.
        relax: Drop integrality, SOS1 and indicators, on a built-in back end.
        feasibility: The solver's tolerance on constraints and integrality.
    """
    scale, clock = OBJECTIVE_SIZE / unit, Clock(time_limit)
    program = None
    if solver in BACK_ENDS or solver == "clarabel":
        try:
            program = compile_model(model, scale)
        except Unsupported:
            if solver != "scip":
                raise
            solver = "scip_direct"  # Pyomo's interface, which takes any expression
    if program is None:
        require(not relax, f"{solver} cannot relax a model; use the solver clarabel")
        require_solver(solver, "indicator" if active(model, Disjunct) else None)
    with running(solver, clock, feasibility) as run:
        if program is None:
            warm = warm_start and (polish(model, unit) or _integers_given(model))
            status, bound, nodes = named.solve(model, solver, scale, warm, threads, run)
            bound = None if bound is None else bound / scale
        else:
            answer = _solve(program.relaxed() if relax else program, solver, warm_start, run)
            status, bound, nodes = answer.status, float(answer.bound / program.factor), answer.nodes
            if answer.x is not None:
                program.load(answer.x)
    objective = None
    if status in ("optimal", "feasible"):
        objective = float(pyo.value(objective_of(model)))
    known = bound is not None and math.isfinite(bound) and status not in ("infeasible", "unbounded")
    return Outcome(status, objective, bound if known else None, nodes, run.interrupted)


def polish(model: pyo.Block, unit: float = 1.0) -> bool:
    """Round the model's integers and re-solve the rest precisely. False leaves it as it was."""
    with suppress(Unsupported, Nonconvex):
        program = compile_model(model, OBJECTIVE_SIZE / unit)
        if (x := Conic(program).complete(program.values()).x) is not None:
            program.load(x)
            return True
    return False


def _integers_given(model: pyo.Block) -> bool:
    return all(v.value is not None for v in active(model, pyo.Var) if v.is_integer())


def _solve(program: Program, solver: str, warm_start: bool, run: Run) -> Answer:
    if (program.lower > program.upper).any():
        return Answer("infeasible")
    if (program.lower == program.upper).all():  # nothing to choose, which not every solver takes
        x = program.lower
        feasible = program.violation(x) <= run.feasibility
        return Answer("optimal", x, program.objective(x), 0) if feasible else Answer("infeasible")
    if solver == "clarabel":
        require(not program.discrete, "clarabel takes no integer variables; use `solver='scip'`")
        return Conic(program).relaxation(run)
    start = _start(program) if warm_start else None
    back_end = import_module(f"pessopt.solvers.mip.{BACK_ENDS[solver]}")
    answer: Answer = back_end.solve(program, start, run)
    return answer


def _start(program: Program) -> Array | None:
    """A whole feasible point from the model's values, or failing that their integers alone."""
    values = program.values()
    with suppress(Nonconvex):
        if (x := Conic(program).complete(values).x) is not None:
            return x
    if not np.isnan(values).any() and program.violation(values) <= FEASIBILITY:
        return values
    integers = np.where(program.integer, values, math.nan)
    return None if np.isnan(integers).all() else integers
