"""Any other installed Pyomo solver, by its name."""

import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import pyomo.environ as pyo
from pyomo.common.log import LoggingIntercept
from pyomo.contrib.solver.common.factory import SolverFactory

from pessopt.errors import InputError, require
from pessopt.solvers.mip.program import objective_of
from pessopt.solvers.mip.run import GAP, OBJECTIVE_SIZE, Ending, Run
from pessopt.solvers.mip.scip import parameters

# Pyomo's plain `gurobi` prefers an executable, and its `gurobi_direct` is linear only.
_ALIASES = {"gurobi": "gurobi_persistent", "gurobi_direct": "gurobi_persistent"}
_PROVED: dict[str, Ending] = {
    "convergenceCriteriaSatisfied": "optimal",
    "optimal": "optimal",
    "provenInfeasible": "infeasible",
    "infeasible": "infeasible",
    "unbounded": "unbounded",
}


@cache
def installed(name: str) -> bool:
    with LoggingIntercept(level=logging.WARNING):
        if _ALIASES.get(name, name) in SolverFactory:
            return bool(SolverFactory(_ALIASES.get(name, name)).available())
        return bool(pyo.SolverFactory(name).available(exception_flag=False))


def solve(
    model: pyo.Block, name: str, scale: float, warm: bool, threads: int | None, run: Run
) -> tuple[Ending, float | None, int | None]:
    """Load the best point into the model; give the status, the scaled bound and the nodes."""
    require(
        installed(name),
        f"`solver={name!r}` is not an installed solver; choose from scip, highs, ortools",
    )
    limit = None if run.clock.limit == math.inf else run.clock.remaining
    with _scaled(model, scale):
        try:
            if _ALIASES.get(name, name) in SolverFactory:
                return _current(model, _ALIASES.get(name, name), warm, threads, limit, run)
            return _legacy(model, name, warm, limit)
        except Exception as error:  # each solver has its own types, for licences and for models
            cause = str(error).strip().partition("\n")[0]
            raise InputError(f"{name} failed: {cause}; use `solver='scip'`") from error


@contextmanager
def _scaled(model: pyo.Block, scale: float) -> Iterator[None]:
    objective = objective_of(model)
    original = objective.expr
    objective.expr = scale * original
    try:
        yield
    finally:
        objective.expr = original


def _current(
    model: pyo.Block, name: str, warm: bool, threads: int | None, limit: float | None, run: Run
) -> tuple[Ending, float | None, int | None]:
    solver = SolverFactory(name)
    wanted = {"rel_gap": GAP, "abs_gap": GAP * OBJECTIVE_SIZE, "warmstart_discrete_vars": warm}
    options: dict[str, Any] = {}
    if name.startswith("scip"):
        options = parameters(run.feasibility)
    elif name.startswith("gurobi"):
        options = {"FeasibilityTol": run.feasibility, "IntFeasTol": run.feasibility}
    results = solver.solve(
        model,
        time_limit=limit,
        threads=threads,
        load_solutions=False,
        raise_exception_on_nonoptimal_result=False,
        solver_options=options,
        **{key: value for key, value in wanted.items() if key in solver.config},
    )
    condition = results.termination_condition.name
    run.interrupted |= condition == "interrupted"
    found = results.solution_status.name in ("optimal", "feasible")
    if found:
        results.solution_loader.load_vars()
    facts = results.extra_info.value()
    nodes = facts.get("NodeCount", facts.get("NNodes"))
    status = _PROVED.get(condition, "feasible" if found else "unknown")
    return status, results.objective_bound, None if nodes is None else int(nodes)


def _legacy(
    model: pyo.Block, name: str, warm: bool, limit: float | None
) -> tuple[Ending, float | None, int | None]:
    solver = pyo.SolverFactory(name)
    start = {"warmstart": True} if warm and solver.warm_start_capable() else {}
    seconds = None if limit is None else math.ceil(limit)
    results = solver.solve(model, timelimit=seconds, load_solutions=False, **start)
    status = _PROVED.get(str(results.solver.termination_condition), "feasible")
    if status in ("optimal", "feasible"):
        if not len(results.solution):
            return "unknown", None, None
        model.solutions.load_from(results)
    minimising = objective_of(model).sense == pyo.minimize
    return status, results.problem.lower_bound if minimising else results.problem.upper_bound, None
