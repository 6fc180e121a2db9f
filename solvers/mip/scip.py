"""SCIP, through PySCIPOpt.

Pyomo's own interface has no indicators, passes on only a start's integers, and hangs once SCIP's
log fills its pipe.
"""

import math
from typing import Any

import numpy as np
import pyscipopt
from pyomo.common.tee import redirect_fd

from pessopt.arrays import Array
from pessopt.progress import logger
from pessopt.solvers.mip.program import Program
from pessopt.solvers.mip.run import FEASIBILITY, GAP, OBJECTIVE_SIZE, Answer, Run, ending

_EVENTS = [pyscipopt.SCIP_EVENTTYPE.NODESOLVED]
LONGEST = 1e20


def parameters(feasibility: float) -> dict[str, Any]:
    return {
        "limits/gap": GAP,
        "limits/absgap": GAP * OBJECTIVE_SIZE,
        "numerics/feastol": feasibility,
        "separating/maxroundsroot": 10,  # further rounds of tangents stall at the root
        # Aggregation writes a small cone in its large variables, where its cuts look too weak.
        "presolving/donotaggr": True,
        "presolving/donotmultaggr": True,
        "constraints/nonlinear/tightenlpfeastol": feasibility < FEASIBILITY,
        "display/verblevel": 0,
        "misc/catchctrlc": True,
    }


def prepare(
    program: Program, start: Array | None, run: Run
) -> tuple[Program, dict[int, float], dict[str, Any]]:
    """The program as SCIP likes it, the start's known columns, and the parameters."""
    # In one long sum the squares' tolerances add up, and SCIP then branches on them for ever.
    flat, values = program.by_square(
        np.full(len(program.lower), math.nan) if start is None else start
    )
    known = {j: value for j, value in enumerate(values.tolist()) if not math.isnan(value)}
    return flat, known, parameters(run.feasibility)


def ctrl_c_notice_on_stderr() -> Any:
    """SCIP announces Ctrl-C on standard output, where it would spoil a command's JSON."""
    return redirect_fd(1, output=2, synchronize=False)


def solve(program: Program, start: Array | None, run: Run) -> Answer:
    flat, known, settings = prepare(program, start, run)
    scip, x = _load(flat)
    scip.setParams(settings | {"limits/time": min(run.clock.remaining, LONGEST)})
    if known:
        solution = scip.createOrigSol() if len(known) == len(x) else scip.createPartialSol()
        for j, value in known.items():
            scip.setSolVal(solution, x[j], value)
        scip.setParam("heuristics/completesol/maxunknownrate", 1.0)
        scip.addSol(solution)

    def watch(scip: pyscipopt.Model, _: object) -> None:
        run.show(scip.getPrimalbound(), scip.getDualbound())
        if run.interrupted:  # while the model was loading
            scip.interruptSolve()

    scip.attachEventHandlerCallback(watch, _EVENTS)
    try:
        with ctrl_c_notice_on_stderr():
            scip.optimize()
    except Exception as error:  # PySCIPOpt's only type, here for numerical trouble in an LP
        logger.warning("scip gave up: %s", error)
        return Answer("unknown")
    status, nodes = scip.getStatus(), scip.getNTotalNodes()
    run.interrupted |= status == "userinterrupt"
    if status in ("infeasible", "unbounded"):
        return Answer(status, nodes=nodes)
    best = scip.getBestSol() if scip.getNSols() else None
    point = None if best is None else np.array([best[v] for v in x[: len(program.lower)]])
    bound = scip.getDualbound() if abs(scip.getDualbound()) < LONGEST else -math.inf
    return Answer(ending(status in ("optimal", "gaplimit"), point), point, bound, nodes)


def _load(program: Program) -> tuple[pyscipopt.Model, list[Any]]:
    scip = pyscipopt.Model()
    scip.hideOutput()
    x = [
        scip.addVar(
            lb=low, ub=high, vtype="C" if not whole else "B" if low >= 0 and high <= 1 else "I"
        )
        for low, high, whole in zip(program.lower, program.upper, program.integer, strict=True)
    ]
    for terms, low, high in zip(program.rows(x), program.row_lower, program.row_upper, strict=True):
        scip.addCons(pyscipopt.ExprCons(pyscipopt.quicksum(terms), float(low), float(high)))
    for quadratic in program.quadratics:
        scip.addCons(pyscipopt.quicksum(quadratic.terms(x)) <= 0)
    for members in program.sos1:
        scip.addConsSOS1([x[j] for j in members])
    for binary, j in program.indicators:
        scip.addConsIndicator(x[j] <= 0, x[binary])
        scip.addConsIndicator(-x[j] <= 0, x[binary])
    scip.setObjective(pyscipopt.quicksum(program.objective.terms(x)))
    return scip, x
