"""HiGHS, which has no mixed-integer quadratics, as the linear solver of an outer approximation."""

import math
from typing import Any

import highspy
import numpy as np
from scipy import sparse

from pessopt.arrays import Array, Index
from pessopt.errors import require
from pessopt.solvers.mip.approximation import by_outer_approximation
from pessopt.solvers.mip.program import Program
from pessopt.solvers.mip.run import GAP, OBJECTIVE_SIZE, Answer, Run, ending

SMALLEST = 1e-12  # the least that HiGHS allows for small_matrix_value

_Status = highspy.HighsModelStatus
# After these the search's bound holds. Any status not named in this file is a failure.
_STOPPED = (
    _Status.kOptimal,
    _Status.kTimeLimit,
    _Status.kIterationLimit,
    _Status.kSolutionLimit,
    _Status.kMemoryLimit,
    _Status.kObjectiveTarget,
    _Status.kInterrupt,
    _Status.kHighsInterrupt,
)


class Highs:
    def __init__(self, program: Program, run: Run) -> None:
        self._highs = highs = highspy.Highs()
        self._run, self._rows, self._root_bound = run, program.A.shape[0], -math.inf
        settings = {
            "output_flag": run.log is not None,
            "log_to_console": False,
            "threads": 1,  # a pool of threads would not survive a fork
            "primal_feasibility_tolerance": run.feasibility,
            "mip_feasibility_tolerance": run.feasibility,
            "mip_rel_gap": GAP / 2,
            "mip_abs_gap": GAP * OBJECTIVE_SIZE / 2,
            "small_matrix_value": SMALLEST,
        }
        for name, value in (settings | dict(run.options)).items():
            require(
                highs.setOptionValue(name, value) == highspy.HighsStatus.kOk,
                f"highs has no option {name} that takes {value!r}; correct `solver_options`",
            )
        if run.log is not None:
            highs.cbLogging.subscribe(lambda event: run.record(event.message))
        highs.cbMipInterrupt.subscribe(self._watch)
        _accepted(highs.addVars(len(program.lower), program.lower, program.upper))
        for j, cost in program.objective.linear.items():
            _accepted(highs.changeColCost(j, cost))
        _accepted(highs.changeObjectiveOffset(program.objective.constant))
        self._add(program.A, program.row_lower, program.row_upper)

    def add_cuts(self, A: sparse.csr_array, upper: Array) -> None:
        self._add(A, np.full(len(upper), -math.inf), upper)

    def forget_slack_cuts(self, kept: int, allowed: int) -> None:
        highs, first = self._highs, self._rows + kept
        if highs.getNumRow() > first + allowed and highs.getBasis().valid:
            basic = [
                s == highspy.HighsBasisStatus.kBasic for s in highs.getBasis().row_status[first:]
            ]
            slack = first + np.flatnonzero(basic)
            _accepted(highs.deleteRows(len(slack), slack))

    def solve(self, lower: Array, upper: Array, integers: Index, start: Array | None) -> Answer:
        highs, whole = self._highs, len(integers) > 0
        _accepted(highs.changeColsBounds(len(lower), np.arange(len(lower)), lower, upper))
        if whole:
            highs.changeColsIntegrality(len(integers), integers, np.ones(len(integers), np.uint8))
        if start is not None:
            highs.setSolution(len(start), np.arange(len(start)), start)
        status = self._optimise(whole)
        if not whole and status not in (*_STOPPED, _Status.kInfeasible, _Status.kUnbounded):
            highs.clearSolver()  # a stale basis is the usual cause
            status = self._optimise(whole)
        info = highs.getInfo()
        nodes, finished = max(0, info.mip_node_count), status == _Status.kOptimal
        if status in (_Status.kInfeasible, _Status.kUnbounded):
            return Answer(
                "infeasible" if status == _Status.kInfeasible else "unbounded", nodes=nodes
            )
        bound = info.objective_function_value if finished else -math.inf
        if whole and status in _STOPPED:
            bound = info.mip_dual_bound
        found = info.primal_solution_status == highspy.kSolutionStatusFeasible
        x = np.array(highs.getSolution().col_value) if found else None
        reason = "" if finished else highs.modelStatusToString(status)
        root_bound = self._root_bound if nodes > 1 else bound
        return Answer(ending(finished, x), x, bound, nodes, root_bound, reason)

    def _add(self, A: sparse.csr_array, lower: Array, upper: Array) -> None:
        _accepted(
            self._highs.addRows(len(lower), lower, upper, A.nnz, A.indptr[:-1], A.indices, A.data)
        )

    def _optimise(self, whole: bool) -> Any:
        highs = self._highs
        # An LP's limit counts the earlier solves too; a MIP's does not.
        limit = self._run.clock.remaining + (0.0 if whole else highs.getRunTime())
        highs.setOptionValue("time_limit", min(limit, self._run.options.get("time_limit", limit)))
        # Each thread has one pool for all its solves, and the size of a live one cannot change.
        highs.resetGlobalScheduler(True)
        try:
            highs.run()
        finally:
            highs.resetGlobalScheduler(True)
        return highs.getModelStatus()

    def _watch(self, event: Any) -> None:
        state = event.data_out
        if state.mip_node_count == 0:
            self._root_bound = state.mip_dual_bound
        self._run.show(state.mip_primal_bound, state.mip_dual_bound)
        event.interrupt(self._run.clock.expired)


def _accepted(status: Any) -> None:
    require(
        status != highspy.HighsStatus.kError,
        "highs rejected a number in the model as out of its range; rescale the model",
    )


BACK_END = by_outer_approximation("highs", Highs, SMALLEST)
