"""OR-Tools: the one bridge from a model to MathOpt, whose GSCIP takes quadratics."""

from datetime import timedelta
from typing import Any

import numpy as np
from ortools.math_opt.python import mathopt

from pessopt.arrays import Array
from pessopt.progress import logger
from pessopt.solvers.mip.program import Program
from pessopt.solvers.mip.run import Answer, Run, ending
from pessopt.solvers.mip.scip import ctrl_c_notice_on_stderr, prepare

_Reason = mathopt.TerminationReason


def solve(program: Program, start: Array | None, run: Run) -> Answer:
    flat, known, settings = prepare(program, start, run)
    model, x = _load(flat)
    limit = 0.0 if run.over else run.clock.remaining
    params = mathopt.SolveParameters(time_limit=timedelta(seconds=limit) if limit < 1e9 else None)
    gscip = params.gscip
    kinds = {bool: gscip.bool_params, int: gscip.int_params, float: gscip.real_params}
    for name, value in settings.items():
        kinds[type(value)][name] = value
    hints = [mathopt.SolutionHint({x[j]: value for j, value in known.items()})] if known else []
    try:
        with ctrl_c_notice_on_stderr():
            result = mathopt.solve(
                model,
                mathopt.SolverType.GSCIP,
                params=params,
                model_params=mathopt.ModelSolveParameters(solution_hints=hints),
            )
    except (RuntimeError, AttributeError) as error:  # MathOpt mangles GSCIP's errors into these
        logger.warning("ortools gave up: %s", error.__context__ or error)
        return Answer("unknown")
    run.interrupted |= result.termination.limit == mathopt.Limit.INTERRUPTED
    reason, nodes = result.termination.reason, result.solve_stats.node_count
    if reason in (_Reason.INFEASIBLE, _Reason.UNBOUNDED):
        return Answer("infeasible" if reason == _Reason.INFEASIBLE else "unbounded", nodes=nodes)
    point = None
    if result.has_primal_feasible_solution():
        point = np.array(result.variable_values(x[: len(program.lower)]))
    bound = result.termination.objective_bounds.dual_bound
    return Answer(ending(reason == _Reason.OPTIMAL, point), point, bound, nodes)


def _load(program: Program) -> tuple[Any, list[Any]]:
    model = mathopt.Model()
    x = [
        model.add_variable(lb=low, ub=high, is_integer=bool(whole))
        for low, high, whole in zip(program.lower, program.upper, program.integer, strict=True)
    ]
    for terms, low, high in zip(program.rows(x), program.row_lower, program.row_upper, strict=True):
        model.add_linear_constraint(lb=low, ub=high, expr=mathopt.fast_sum(terms))
    for quadratic in program.quadratics:
        model.add_quadratic_constraint(ub=0, expr=mathopt.fast_sum(quadratic.terms(x)))
    for binary, j in program.indicators:
        _hold_at_zero(model, x[binary], x[j])
    for members in program.sos1:  # MathOpt has no SOS1 in Python: all but one are held at zero
        held = [model.add_binary_variable() for _ in members]
        model.add_linear_constraint(mathopt.fast_sum(held) == len(members) - 1)
        for binary, j in zip(held, members, strict=True):
            _hold_at_zero(model, binary, x[j])
    model.minimize(mathopt.fast_sum(program.objective.terms(x)))
    return model, x


def _hold_at_zero(model: Any, binary: Any, variable: Any) -> None:
    model.add_indicator_constraint(indicator=binary, implied_constraint=variable <= 0)
    model.add_indicator_constraint(indicator=binary, implied_constraint=variable >= 0)
