"""Any other installed Pyomo solver, by its name.

It is asked what it takes. One that takes no quadratics gets them by outer approximation.
"""

import io
import math
import shutil
import subprocess
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.common.tempfiles import TempfileManager
from pyomo.contrib.solver.common.factory import SolverFactory
from pyomo.opt.solver import SystemCallSolver
from scipy import sparse

from pessopt.arrays import Array, Index
from pessopt.errors import InputError, require
from pessopt.solvers.mip.approximation import by_outer_approximation
from pessopt.solvers.mip.cones import nonconvex_parts
from pessopt.solvers.mip.program import Program
from pessopt.solvers.mip.run import (
    FEASIBILITY,
    GAP,
    OBJECTIVE_SIZE,
    Answer,
    BackEnd,
    Feature,
    Run,
    ending,
)

_CAPABILITIES: dict[Feature, str] = {  # in Pyomo's words
    "integers": "integer",
    "sos1": "sos1",
    "indicators": "sos1",  # they are written as such
    "sos2": "sos2",
    "convex": "quadratic_constraint",
    "nonconvex": "quadratic_constraint",
    "nonlinear": "quadratic_constraint",  # Pyomo does not say; a solver that lacks them will
}
_OPTIMAL = "convergenceCriteriaSatisfied", "optimal"
_INFEASIBLE = "provenInfeasible", "infeasible"
_WITHOUT_POINT = *_INFEASIBLE, "unbounded", "intermediateNonInteger", "infeasibleOrUnbounded"
_LOGGED_ROUNDING = 1e-7  # an unfinished search's bound is read from a log, which has eight digits
_one_at_a_time = threading.Lock()  # Pyomo's interfaces share one stack of temporary files


@dataclass(frozen=True)
class _Dialect:
    """A solver's own names for what Pyomo's older interfaces do not pass on."""

    settings: Callable[[Run], dict[str, Any]] = lambda _: {}
    time_limit: str | None = None
    takes_start: bool = True
    endings: Mapping[str, str] = field(default_factory=dict)  # phrases of its log that Pyomo misses


_DIALECTS = {  # by the start of the solver's name
    "cbc": _Dialect(
        lambda run: {
            "primalTolerance": run.feasibility,
            "integerTolerance": run.feasibility,
            "increment": FEASIBILITY,
        },
        endings={"within gap tolerance": "gap limit"},
        takes_start=False,  # CBC 2.10 aborts if its preprocessing adds a column to a started model
    ),
    "glpk": _Dialect(
        endings={
            "NO PRIMAL FEASIBLE SOLUTION": "infeasible",
            "NO DUAL FEASIBLE SOLUTION": "infeasibleOrUnbounded",
            "UNBOUNDED PRIMAL SOLUTION": "infeasibleOrUnbounded",
            "GAP TOLERANCE REACHED": "gap limit",
        }
    ),
    "cplex": _Dialect(
        lambda run: {
            "mip_tolerances_mipgap": GAP,
            "mip_tolerances_absmipgap": GAP * OBJECTIVE_SIZE,
            "mip_tolerances_integrality": run.feasibility,
            "simplex_tolerances_feasibility": run.feasibility,
            "threads": run.threads or 0,
        },
        "timelimit",
    ),
    "mosek": _Dialect(lambda _: {"dparam.mio_tol_rel_gap": GAP}, "dparam.optimizer_max_time"),
}


@cache
def named(name: str) -> BackEnd:
    require(
        _installed(name),
        f"`solver={name!r}` is not an installed solver; choose from scip, highs, ortools",
    )
    # Pyomo's newer interfaces do not say what they take, so they get the benefit of the doubt.
    has = getattr(pyo.SolverFactory(name), "has_capability", lambda _: True)
    takes = frozenset(feature for feature, word in _CAPABILITIES.items() if has(word))
    if "integers" in takes and "convex" not in takes:
        return by_outer_approximation(name, partial(_Linear, name), BackEnd.smallest)
    return BackEnd(name, takes, partial(_solve, name))


def _installed(name: str) -> bool:
    if name in SolverFactory:
        return bool(SolverFactory(name).available())
    known = name in pyo.SolverFactory or shutil.which(name) is not None  # any AMPL solver
    return known and bool(pyo.SolverFactory(name).available(exception_flag=False))


class _Linear:
    """The master problem of an outer approximation, written out anew for each solve."""

    def __init__(self, name: str, program: Program, run: Run) -> None:
        self._name, self._program, self._run = name, program, run

    def add_cuts(self, A: sparse.csr_array, upper: Array) -> None:
        self._program = self._program.with_rows(A, -math.inf, upper)

    def forget_slack_cuts(self, kept: int, allowed: int) -> None:
        """With no basis to say which are slack, all stay."""

    def solve(self, lower: Array, upper: Array, integers: Index, start: Array | None) -> Answer:
        integer = np.isin(np.arange(len(lower)), integers)
        program = replace(self._program, lower=lower, upper=upper, integer=integer)
        return _solve(self._name, program, start, self._run)


def _solve(name: str, program: Program, start: Array | None, run: Run) -> Answer:
    m = _as_pyomo(program)
    if start is not None:
        m.x.set_values({j: a for j, a in enumerate(start.tolist()) if not math.isnan(a)}, True)
    call = _through_current_interface if name in SolverFactory else _through_older_interface
    try:
        with _one_at_a_time:
            condition, found, bound, nodes = call(m, name, start is not None, run)
    except subprocess.TimeoutExpired:
        return Answer("unknown", reason="it overran the time limit")
    except (InputError, MemoryError):
        raise
    except Exception as error:  # each solver has its own types, for licences and for models
        if run.clock.expired:  # Ctrl-C reaches a solver's own process too
            return Answer("unknown")
        cause = str(error).strip().partition("\n")[0]
        raise InputError(f"{name} failed: {cause}; use `solver='scip'`") from error
    convex = not (program.nonlinear or nonconvex_parts(program))
    if condition == "unbounded" or (condition in _INFEASIBLE and convex):
        return Answer("unbounded" if condition == "unbounded" else "infeasible", nodes=nodes)
    x = None
    if found:  # a solver is not told of a variable that nothing uses
        values = np.array([v.value or 0.0 for v in m.x.values()])
        x = values.clip(program.lower, program.upper)
    bound = -math.inf if bound is None or math.isnan(bound) else bound
    finished = condition in _OPTIMAL
    if finished and x is not None and convex and not program.discrete:
        bound = program.objective(x)  # a local optimum is then the optimum
    return Answer(ending(finished, x), x, bound, nodes, reason="" if finished else condition)


def _as_pyomo(program: Program) -> pyo.ConcreteModel:
    m = pyo.ConcreteModel()
    m.x = pyo.Var(
        range(len(program.lower)),
        domain=lambda _, j: pyo.Integers if program.integer[j] else pyo.Reals,
        bounds=lambda _, j: (float(program.lower[j]), float(program.upper[j])),
    )
    x = list(m.x.values())
    m.rows = pyo.ConstraintList()
    for row, low, high in program.rows():
        # Pyomo writes no row without a variable, but such a row may be broken.
        m.rows.add((low, pyo.quicksum(a * x[j] for j, a in (row or {0: 0.0}).items()), high))
    for quadratic in program.quadratics:
        m.rows.add(pyo.quicksum(quadratic.terms(x)) <= 0)
    for equation in program.equations(x, pyo):
        m.rows.add(equation == 0)
    for level, sets in (1, program.exclusive), (2, program.sos2):
        if sets:
            members = {k: [x[j] for j in columns] for k, columns in enumerate(sets)}
            rule = partial(lambda members, _, k: members[k], members)
            m.add_component(f"sos{level}", pyo.SOSConstraint(list(members), rule=rule, sos=level))
    m.objective = pyo.Objective(expr=pyo.quicksum(program.objective.terms(x)))
    return m


_Report = tuple[str, bool, float | None, int | None]  # condition, point loaded, bound, nodes


def _through_current_interface(m: pyo.ConcreteModel, name: str, warm: bool, run: Run) -> _Report:
    solver, log = SolverFactory(name), io.StringIO()
    wanted = {"rel_gap": GAP, "abs_gap": GAP * OBJECTIVE_SIZE, "warmstart_discrete_vars": warm}
    results = solver.solve(
        m,
        time_limit=None if run.clock.limit == math.inf else max(run.clock.remaining, 1e-3),
        threads=run.threads,
        tee=[log],
        load_solutions=False,
        raise_exception_on_nonoptimal_result=False,
        solver_options=dict(run.options),
        **{key: value for key, value in wanted.items() if key in solver.config},
    )
    run.record(log.getvalue())
    if found := results.solution_status.name in ("optimal", "feasible"):
        results.solution_loader.load_vars()
    nodes = results.extra_info.value().get("NodeCount")
    return results.termination_condition.name, found, results.objective_bound, nodes and int(nodes)


def _through_older_interface(m: pyo.ConcreteModel, name: str, warm: bool, run: Run) -> _Report:
    solver = pyo.SolverFactory(name)
    dialect = next((d for start, d in _DIALECTS.items() if name.startswith(start)), _Dialect())
    options, keywords = dialect.settings(run), dict[str, Any]()
    if run.clock.limit < math.inf:
        if isinstance(solver, SystemCallSolver) or name.startswith("appsi"):
            keywords["timelimit"] = max(1, math.ceil(run.clock.remaining))
        else:
            require(dialect.time_limit, f"Pyomo passes no `time_limit` to {name}; drop it")
            options[str(dialect.time_limit)] = run.clock.remaining
    if warm and dialect.takes_start and solver.warm_start_capable():
        keywords["warmstart"] = True
    with TempfileManager.new_context() as files:
        keywords["logfile"] = log = files.create_tempfile(".log")
        results = solver.solve(
            m, options=options | dict(run.options), load_solutions=False, **keywords
        )
        text = Path(log).read_text(encoding="utf-8", errors="replace")
    run.record(text)
    said = [ending for phrase, ending in dialect.endings.items() if phrase in text]
    condition = said[0] if said else str(results.solver.termination_condition)
    found = len(results.solution) > 0 and condition not in _WITHOUT_POINT
    if found:
        results.solver.status = pyo.SolverStatus.ok  # else Pyomo warns of the limit that stopped it
        m.solutions.load_from(results)
    nodes = results.solver.statistics.branch_and_bound.number_of_created_subproblems
    bound = None if said else results.problem.lower_bound
    if bound is not None and condition not in _OPTIMAL:
        bound -= _LOGGED_ROUNDING * max(1.0, abs(bound))
    return condition, found, bound, int(nodes) if isinstance(nodes, int | str) else None
