"""SCIP, through PySCIPOpt.

Pyomo's own interface has no indicators, passes on only a start's integers, and hangs once SCIP's
log fills its pipe.
"""

import math
from dataclasses import replace
from typing import Any, get_args

import numpy as np
import pyscipopt

from pessopt.arrays import Array
from pessopt.errors import InputError
from pessopt.solvers.mip.program import Program
from pessopt.solvers.mip.ranges import INFINITE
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

_Event = pyscipopt.SCIP_EVENTTYPE
_EVENTS = [_Event.PRESOLVEROUND, _Event.LPSOLVED, _Event.NODESOLVED]  # when Ctrl-C is looked for
_WITH_RESULTS = pyscipopt.SCIP_STAGE.TRANSFORMED, pyscipopt.SCIP_STAGE.SOLVED


def parameters(run: Run) -> dict[str, Any]:
    """Ours, then the user's."""
    return {
        "limits/gap": GAP,
        "limits/absgap": GAP * OBJECTIVE_SIZE,
        "numerics/feastol": run.feasibility,
        "separating/maxroundsroot": 10,  # further rounds of tangents stall at the root
        # Aggregation writes a small cone in its large variables, where its cuts look too weak.
        "presolving/donotaggr": True,
        "presolving/donotmultaggr": True,
        "constraints/nonlinear/tightenlpfeastol": run.feasibility < FEASIBILITY,
        "heuristics/completesol/maxunknownrate": 1.0,
        "display/verblevel": 0 if run.log is None else 4,
        "misc/catchctrlc": False,  # SCIP's own handler would write to standard output
        **run.options,
    }


def prepare(program: Program, start: Array | None) -> tuple[Program, dict[int, float]]:
    """The program as SCIP likes it, and the start's known columns."""
    # In one long sum the squares' tolerances add up, and SCIP then branches on them for ever.
    flat, values = program.by_square(
        np.full(len(program.lower), math.nan) if start is None else start
    )
    return flat, {j: value for j, value in enumerate(values.tolist()) if not math.isnan(value)}


def configured(run: Run) -> pyscipopt.Model:
    scip = pyscipopt.Model()
    scip.hideOutput()
    for name, value in parameters(run).items():
        try:
            scip.setParam(name, value)
        except (KeyError, ValueError, TypeError) as error:
            raise InputError(
                f"SCIP has no parameter {name} that takes {value!r}; correct `solver_options`"
            ) from error
    return scip


def solve(program: Program, start: Array | None, run: Run) -> Answer:
    (flat, known), scip = prepare(program, start), configured(run)
    x = _load(scip, flat)
    scip.setParam("limits/time", min(run.clock.remaining, scip.getParam("limits/time")))
    if run.log is not None:
        scip.setLogfile(str(run.log))
    if known:
        solution = scip.createOrigSol() if len(known) == len(x) else scip.createPartialSol()
        for j, value in known.items():
            scip.setSolVal(solution, x[j], value)
        scip.addSol(solution)

    root_bound, branched = -math.inf, False  # SCIP's own figure starts anew with each restart

    def watch(scip: pyscipopt.Model, _: object) -> None:
        nonlocal root_bound, branched
        branched |= scip.getStage() == pyscipopt.SCIP_STAGE.SOLVING and scip.getDepth() > 0
        if not branched:
            root_bound = scip.getDualbound()
        run.show(scip.getPrimalbound(), scip.getDualbound())
        if run.clock.expired:
            scip.interruptSolve()

    scip.attachEventHandlerCallback(watch, _EVENTS)
    try:
        scip.optimize()
        status = scip.getStatus()
    except MemoryError:
        status = "out of memory"
    except Exception as error:  # PySCIPOpt's only type, here for numerical trouble in an LP
        status = str(error)
    finally:
        scip.setLogfile(None)
    answer = _answer(scip, status, x[: len(program.lower)])
    return replace(answer, root_bound=min(root_bound, answer.bound) if branched else answer.bound)


def _answer(scip: pyscipopt.Model, status: str, x: list[Any]) -> Answer:
    """Every other status is a limit or a failure, after which the best point and bound hold."""
    if not _WITH_RESULTS[0] <= scip.getStage() <= _WITH_RESULTS[1]:
        return Answer("unknown", reason=status)
    nodes = scip.getNTotalNodes()
    if status in ("infeasible", "unbounded"):
        return Answer("infeasible" if status == "infeasible" else "unbounded", nodes=nodes)
    if status == "inforunbd":
        return Answer("unknown", nodes=nodes, reason="infeasible or unbounded")
    best = scip.getBestSol() if scip.getNSols() else None
    point = None if best is None else np.array([best[v] for v in x])
    bound = scip.getDualbound() if abs(scip.getDualbound()) < INFINITE else -math.inf
    finished = status in ("optimal", "gaplimit")
    return Answer(ending(finished, point), point, bound, nodes, reason="" if finished else status)


def _load(scip: pyscipopt.Model, program: Program) -> list[Any]:
    x = [
        scip.addVar(
            lb=low, ub=high, vtype="C" if not whole else "B" if low >= 0 and high <= 1 else "I"
        )
        for low, high, whole in zip(program.lower, program.upper, program.integer, strict=True)
    ]
    terms = [pyscipopt.scip.Term(variable) for variable in x]
    for row, low, high in program.rows():
        body = pyscipopt.Expr({terms[j]: a for j, a in row.items()})
        scip.addCons(pyscipopt.ExprCons(body, low, high))
    for quadratic in program.quadratics:
        scip.addCons(pyscipopt.quicksum(quadratic.terms(x)) <= 0)
    for equation in program.equations(x, pyscipopt):
        scip.addCons(equation == 0)
    for members in program.sos1:
        scip.addConsSOS1([x[j] for j in members])
    for members in program.sos2:
        scip.addConsSOS2([x[j] for j in members])
    for binary, j in program.indicators:
        scip.addConsIndicator(x[j] <= 0, x[binary])
        scip.addConsIndicator(-x[j] <= 0, x[binary])
    scip.setObjective(pyscipopt.quicksum(program.objective.terms(x)))
    return x


BACK_END = BackEnd("scip", frozenset(get_args(Feature)), solve)
