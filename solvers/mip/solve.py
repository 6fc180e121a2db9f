"""Solve any Pyomo model on any back end."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyomo.environ as pyo

from pessopt.arrays import Array
from pessopt.clock import Clock, interrupted, stoppable
from pessopt.files import FilePath
from pessopt.models.scaling import unit_of
from pessopt.progress import progress
from pessopt.solvers.mip.back_ends import back_end, require_feature, require_takes
from pessopt.solvers.mip.compiling import compile_model
from pessopt.solvers.mip.polish import fill_duals, polished
from pessopt.solvers.mip.program import Program
from pessopt.solvers.mip.ranges import INFINITE, require_in_range, require_truly_unbounded
from pessopt.solvers.mip.run import (
    FEASIBILITY,
    OBJECTIVE_SIZE,
    Answer,
    BackEnd,
    Ending,
    Run,
    allowed_gap,
    ending,
)

MOST_VIOLATION = 1e-5  # ten times solvers' usual tolerance; a point past this is not accepted
_GAPS_ALLOWED = 5  # of those asked of the solver, which measures its objective to a tolerance


@dataclass(frozen=True)
class Outcome:
    """What the solver says, in the model's own units. Its point is in the model's variables."""

    status: Ending
    objective: float | None = None  # None without a point
    bound: float | None = None  # from below when minimising, from above when maximising
    nodes: int | None = None
    interrupted: bool = False
    root_bound: float | None = None  # the bound after the root node
    message: str = ""  # the limit or failure that stopped the solver, in its own words
    largest_coefficient: float = 1.0  # of a continuous variable in a linear row, after scaling


def require_solver(solver: str | BackEnd) -> None:
    """Refuse, before anything is built, a solver that cannot take a mixed-integer model."""
    require_feature(back_end(solver), "integers", "the binaries of this model")


@stoppable()
def solve_model(
    model: pyo.Block,
    solver: str | BackEnd,
    *,
    time_limit: float | None = None,
    warm_start: bool = False,
    threads: int | None = None,
    unit: float | None = None,
    relax: bool = False,
    feasibility: float = FEASIBILITY,
    solver_options: Mapping[str, Any] | None = None,
    solver_log: FilePath | None = None,
) -> Outcome:
    """Solve the model and load the best point into it, also after a time limit or Ctrl-C.

    If the solve is continuous and the model imports a `dual` suffix, that is filled too.

    Args:
        model: Any Pyomo model with one active objective.
        solver: scip, highs, ortools, clarabel (continuous models), or a Pyomo solver's name.
        time_limit: Seconds before the best point so far is returned.
        warm_start: Start from the model's values. Its integers are enough.
        threads: For a solver called by name. The built-in back ends search on one thread.
        unit: The objective's typical size. The gap closes to 2e-7 of this, or of the objective.
            The default is the unit that the model declares, or else 1 or its largest cost if less.
        relax: Drop integrality, SOS constraints and indicators.
        feasibility: The solver's tolerance on constraints and integrality.
        solver_options: The solver's own parameters, by its own names. They override ours.
        solver_log: A file to which the solver's log is added.
    """
    clock, chosen = Clock(time_limit), back_end(solver)
    program = scaled_program(model, unit, relax=relax)
    require_takes(chosen, program)
    require_in_range(chosen, program)
    log = None if solver_log is None else Path(solver_log)
    with progress(chosen.name) as task:
        run = Run(clock, task, feasibility, threads, solver_options or {}, log)
        run.record("")  # an unwritable log is found before the work
        answer = _solve(chosen, program, _start(program) if warm_start else None, run)
    if answer.status == "unbounded":
        require_truly_unbounded(chosen, program)
    if answer.x is not None:
        program.load(answer.x)
        if answer.status == "optimal" and not program.discrete:
            fill_duals(model, program, answer.x)
    objective = None if answer.x is None else float(pyo.value(program.objective.source))
    bound, root_bound = (
        float(value / program.factor) if abs(value) < INFINITE else None
        for value in (answer.bound, answer.root_bound)
    )
    largest = np.abs(program.A.data[~program.integer[program.A.indices]]).max(initial=1.0)
    return Outcome(
        answer.status,
        objective,
        bound,
        answer.nodes,
        interrupted(),
        root_bound,
        answer.reason,
        float(largest),
    )


def scaled_program(model: pyo.Block, unit: float | None = None, *, relax: bool = False) -> Program:
    """The model as the back ends get it: of order one, with an objective of `OBJECTIVE_SIZE`."""
    program = compile_model(model)
    costs = [*program.objective.linear.values(), *program.objective.products.values()]
    if unit is None:
        unit = unit_of(program.objective.source, min(1.0, max(map(abs, costs), default=1.0)))
    program = replace(program, objective=program.objective.scaled(OBJECTIVE_SIZE / pyo.value(unit)))
    return (program.relaxed() if relax else program).centred()


def polish(model: pyo.Block, unit: float | None = None) -> bool:
    """Round the model's integers and re-solve the rest precisely. False leaves it as it was."""
    program = scaled_program(model, unit)
    if (x := polished(program, program.values())) is None:
        return False
    program.load(x)
    fill_duals(model, program, x)
    return True


def _solve(solver: BackEnd, program: Program, start: Array | None, run: Run) -> Answer:
    if (program.lower > program.upper).any():
        return Answer("infeasible")
    if (program.lower == program.upper).all():  # nothing to choose, which not every solver takes
        if program.violation(program.lower) > run.feasibility:
            return Answer("infeasible")
        value = program.objective(program.lower)
        return Answer("optimal", program.lower, value, 0, value)
    try:
        answer = solver.solve(program, start, run)
    except MemoryError:
        answer = Answer("unknown", reason="out of memory")
    return _checked(program, answer, start)


def _checked(program: Program, answer: Answer, start: Array | None) -> Answer:
    """Take a solver's word only for a point that meets the model, and for a gap that is closed."""
    x = answer.x
    if x is not None:
        x = np.where(program.integer, x.round(), x)
        if program.violation(x) > MOST_VIOLATION:  # as when a large big-M leaks
            x = polished(program, x)
    if start is not None and not np.isnan(start).any() and answer.status != "unbounded":
        first = program.objective(start)
        x = start if x is None or program.objective(x) > first + allowed_gap(first) else x
    if x is None:
        return answer if answer.x is None else replace(answer, status="unknown", x=None)
    value = program.objective(x)
    allowed = _GAPS_ALLOWED * allowed_gap(value)
    if answer.status == "infeasible" or answer.bound > value + allowed:
        return Answer("feasible", x, nodes=answer.nodes)
    closed = answer.status == "optimal" and value - answer.bound <= allowed
    return replace(answer, status=ending(closed, x), x=x, reason="" if closed else answer.reason)


def _start(program: Program) -> Array | None:
    """A whole feasible point from the model's values, or failing that their integers alone."""
    values = program.values()
    for x in polished(program, values), values:
        if x is not None and not np.isnan(x).any() and program.violation(x) <= FEASIBILITY:
            return x
    integers = np.where(program.integer, values, math.nan)
    return None if np.isnan(integers).all() else integers
