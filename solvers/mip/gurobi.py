"""Gurobi, through gurobipy, if that is installed."""

import math
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

import gurobipy
import numpy as np
from gurobipy import GRB

from pessopt.arrays import Array
from pessopt.errors import InputError
from pessopt.solvers.mip.program import Program
from pessopt.solvers.mip.run import GAP, OBJECTIVE_SIZE, Answer, BackEnd, Run, ending

_STATUS_NAMES = {getattr(GRB.Status, name): name for name in dir(GRB.Status) if name.isupper()}
_WITHOUT_BOUND = GRB.NUMERIC, GRB.SUBOPTIMAL, GRB.CUTOFF, GRB.LOADED
_SECONDS_ASLEEP = 0.1


def solve(program: Program, start: Array | None, run: Run) -> Answer:
    try:
        with gurobipy.Env(params={"OutputFlag": 0}) as env, gurobipy.Model(env=env) as model:
            _configure(model, run)
            x = _load(model, program)
            if start is not None:
                model.setAttr("Start", x, np.nan_to_num(start, nan=GRB.UNDEFINED).tolist())
            return _optimise(model, x, run)
    except gurobipy.GurobiError as error:  # a licence, a parameter or the model
        raise InputError(f"gurobi failed: {error.message}; use `solver='scip'`") from error


def _configure(model: Any, run: Run) -> None:
    settings = {
        "MIPGap": GAP,
        "MIPGapAbs": GAP * OBJECTIVE_SIZE,
        "FeasibilityTol": run.feasibility,
        "IntFeasTol": run.feasibility,
        "Threads": run.threads or 0,
        "LogToConsole": 0,
    }
    for name, value in (settings | dict(run.options)).items():
        try:
            setattr(model.Params, name, value)
        except (gurobipy.GurobiError, AttributeError, TypeError, ValueError) as error:
            raise InputError(
                f"gurobi has no parameter {name} that takes {value!r}; correct `solver_options`"
            ) from error
    if run.log is not None:
        model.Params.OutputFlag, model.Params.LogFile = 1, str(run.log)


def _optimise(model: Any, x: list[Any], run: Run) -> Answer:
    root_bound, stopped = -math.inf, ""

    def watch(model: Any, where: int) -> None:
        nonlocal root_bound
        if where == GRB.Callback.MIP:
            bound = model.cbGet(GRB.Callback.MIP_OBJBND)
            root_bound = bound if model.cbGet(GRB.Callback.MIP_NODCNT) == 0 else root_bound
            run.show(model.cbGet(GRB.Callback.MIP_OBJBST), bound)
        if run.clock.expired:
            model.terminate()

    model.Params.TimeLimit = min(run.clock.remaining, model.Params.TimeLimit)
    try:
        # In the main thread gurobipy takes over Ctrl-C, and announces it on standard output.
        with ThreadPoolExecutor(1) as worker:
            solving = worker.submit(model.optimize, watch)
            while wait([solving], _SECONDS_ASLEEP).not_done:
                pass  # Python handles a signal only while this thread is awake
            solving.result()
    except gurobipy.GurobiError as error:
        if error.errno != GRB.Error.OUT_OF_MEMORY:
            raise
        stopped = "out of memory"
    status, nodes = model.Status, int(getattr(model, "NodeCount", 0))
    if status in (GRB.INFEASIBLE, GRB.UNBOUNDED):
        return Answer("infeasible" if status == GRB.INFEASIBLE else "unbounded", nodes=nodes)
    if status == GRB.INF_OR_UNBD:
        return Answer("unknown", nodes=nodes, reason="infeasible or unbounded")
    point = np.array(model.getAttr("X", x)) if model.SolCount else None
    finished = status == GRB.OPTIMAL
    bound = model.ObjVal if finished else -math.inf
    if model.IsMIP and status not in _WITHOUT_BOUND:
        bound = getattr(model, "ObjBound", -math.inf)
    reason = "" if finished else stopped or _STATUS_NAMES[status].lower().replace("_", " ")
    root_bound = min(root_bound, bound) if nodes > 1 else bound
    return Answer(ending(finished, point), point, bound, nodes, root_bound, reason)


def _load(model: Any, program: Program) -> list[Any]:
    binary = program.integer & (program.lower >= 0) & (program.upper <= 1)
    kinds = np.where(binary, GRB.BINARY, np.where(program.integer, GRB.INTEGER, GRB.CONTINUOUS))
    columns = model.addMVar(len(kinds), program.lower, program.upper, vtype=kinds)
    low, high = program.row_lower, program.row_upper
    for rows, sense, side in (
        (low == high, "=", low),
        ((low < high) & np.isfinite(low), ">", low),
        ((low < high) & np.isfinite(high), "<", high),
    ):
        if rows.any():
            model.addMConstr(program.A[rows], columns, sense, side[rows])
    x: list[Any] = columns.tolist()
    for quadratic in program.quadratics:
        model.addQConstr(gurobipy.quicksum(quadratic.terms(x)) <= 0)
    for kind, sets in (GRB.SOS_TYPE1, program.sos1), (GRB.SOS_TYPE2, program.sos2):
        for members in sets:
            model.addSOS(kind, [x[j] for j in members])
    for switch, j in program.indicators:
        model.addGenConstrIndicator(x[switch], True, x[j] == 0)
    model.setObjective(gurobipy.quicksum(program.objective.terms(x)))
    return x


BACK_END = BackEnd(
    "gurobi",
    frozenset({"integers", "sos1", "sos2", "indicators", "convex", "nonconvex"}),
    solve,
    smallest=1e-13,
)
