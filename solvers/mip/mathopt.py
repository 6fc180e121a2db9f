"""OR-Tools: the one bridge from a model to MathOpt, whose GSCIP takes quadratics."""

import math
import re
import signal
import tempfile
import threading
from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from typing import Any

import numpy as np
import pyomo.environ as pyo
from ortools.math_opt.python import mathopt

from pessopt.arrays import Array
from pessopt.solvers.mip.back_ends import require_takes
from pessopt.solvers.mip.compiling import compile_model
from pessopt.solvers.mip.program import Program
from pessopt.solvers.mip.run import Answer, BackEnd, Run, ending
from pessopt.solvers.mip.scip import configured, parameters, prepare

_Reason = mathopt.TerminationReason
_WITH_BOUND = _Reason.OPTIMAL, _Reason.FEASIBLE, _Reason.NO_SOLUTION_FOUND  # the others failed
_LONGEST = 1e9  # seconds; a timedelta holds no infinity


def convert(model: pyo.Block) -> mathopt.Model:
    """The same model in MathOpt, with the same names, units and sense."""
    program = compile_model(model, in_units=False)
    require_takes(BACK_END, program)
    names = ["" if v is None else v.name for v in program.variables]
    converted, x = _load(program, names, [row.name for row, _ in program.row_sources])
    objective = mathopt.fast_sum(program.objective.scaled(program.factor).terms(x))
    converted.set_objective(objective, is_maximize=program.factor < 0)
    return converted


def solve(program: Program, start: Array | None, run: Run) -> Answer:
    flat, known = prepare(program, start)
    model, x = _load(flat, [""] * len(flat.lower), [""] * flat.A.shape[0])
    model.minimize(mathopt.fast_sum(flat.objective.terms(x)))
    hints = [mathopt.SolutionHint({x[j]: value for j, value in known.items()})] if known else []
    params = _parameters(run)
    try:
        result = mathopt.solve(
            model,
            mathopt.SolverType.GSCIP,
            params=params,
            model_params=mathopt.ModelSolveParameters(solution_hints=hints),
            msg_cb=None if run.log is None else lambda lines: run.record("\n".join([*lines, ""])),
        )
    except (RuntimeError, AttributeError, ValueError) as error:  # MathOpt mangles GSCIP's errors
        return Answer("unknown", reason=str(error.__context__ or error))
    end, nodes = result.termination, result.solve_stats.node_count
    if end.limit == mathopt.Limit.INTERRUPTED:
        signal.raise_signal(signal.SIGINT)  # pass on the key press that GSCIP took
    if end.reason in (_Reason.INFEASIBLE, _Reason.UNBOUNDED):
        return Answer(
            "infeasible" if end.reason == _Reason.INFEASIBLE else "unbounded", nodes=nodes
        )
    point = None
    if result.has_primal_feasible_solution():
        point = np.array(result.variable_values(x[: len(program.lower)]))
    bound = end.objective_bounds.dual_bound if end.reason in _WITH_BOUND else -math.inf
    root_bound = bound
    if nodes > 1 and result.gscip_specific_output is not None:
        root_bound = min(bound, result.gscip_specific_output.stats.root_node_bound)
    finished = end.reason == _Reason.OPTIMAL
    reason = "" if finished else (end.limit or end.reason).name.lower().replace("_", " ")
    return Answer(ending(finished, point), point, bound, nodes, root_bound, reason)


def _parameters(run: Run) -> mathopt.SolveParameters:
    # MathOpt's callbacks and its interrupter make GSCIP print errors, so SCIP takes Ctrl-C itself.
    catch = threading.current_thread() is threading.main_thread()
    limit = run.clock.remaining
    params = mathopt.SolveParameters(
        time_limit=timedelta(seconds=limit) if limit < _LONGEST else None
    )
    gscip = params.gscip
    kinds = {bool: gscip.bool_params, int: gscip.int_params, float: gscip.real_params}
    for name, value in (parameters(replace(run, options={})) | {"misc/catchctrlc": catch}).items():
        kinds[type(value)][name] = value
    if not run.options:
        return params
    # GSCIP must be told each parameter's type, which only SCIP's settings file states.
    scip = configured(run)
    with tempfile.TemporaryDirectory() as folder:
        scip.writeParams(f"{folder}/scip.set", onlychanged=False, verbose=False)
        text = Path(folder, "scip.set").read_text(encoding="utf-8")
    for kind, name in re.findall(r"\[type: (\w+).*\n(\S+) =", text):
        if name in run.options:
            getattr(gscip, f"{kind.replace('longint', 'long')}_params")[name] = scip.getParam(name)
    return params


def _load(
    program: Program, names: Sequence[str], row_names: Sequence[str]
) -> tuple[mathopt.Model, list[Any]]:
    model = mathopt.Model()
    x = [
        model.add_variable(lb=low, ub=high, is_integer=bool(whole), name=name)
        for low, high, whole, name in zip(
            program.lower, program.upper, program.integer, names, strict=True
        )
    ]
    for (row, low, high), name in zip(program.rows(), row_names, strict=True):
        constraint = model.add_linear_constraint(lb=low, ub=high, name=name)
        for j, a in row.items():
            constraint.set_coefficient(x[j], a)
    for quadratic in program.quadratics:
        model.add_quadratic_constraint(ub=0, expr=mathopt.fast_sum(quadratic.terms(x)))
    for binary, j in program.indicators:
        _hold_at_zero(model, x[binary], x[j])
    for members in program.sos1:  # MathOpt has no SOS1 in Python: all but one are held at zero
        held = [model.add_binary_variable() for _ in members]
        model.add_linear_constraint(mathopt.fast_sum(held) == len(members) - 1)
        for binary, j in zip(held, members, strict=True):
            _hold_at_zero(model, binary, x[j])
    return model, x


def _hold_at_zero(model: Any, binary: Any, variable: Any) -> None:
    model.add_indicator_constraint(indicator=binary, implied_constraint=variable <= 0)
    model.add_indicator_constraint(indicator=binary, implied_constraint=variable >= 0)


BACK_END = BackEnd(
    "ortools", frozenset({"integers", "sos1", "indicators", "convex", "nonconvex"}), solve
)
