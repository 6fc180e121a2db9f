"""HiGHS, which has no mixed-integer quadratics, by outer approximation.

HiGHS solves the linear master and proves the bound. Clarabel finishes each set of integers that it
proposes, which gives a point and the tangents that stop the master from underrating it again.
"""

import math
from collections.abc import Sequence
from typing import Any

import highspy
import numpy as np
from scipy import sparse

from pessopt.arrays import Array, Index
from pessopt.solvers.mip.outer import Outer
from pessopt.solvers.mip.program import Program
from pessopt.solvers.mip.run import GAP, OBJECTIVE_SIZE, Answer, Run, allowed_gap, ending

_Status = highspy.HighsModelStatus
FIRST_RATIOS = np.array([0.1, 0.3, 0.7, 1.5, 4.0])
ROUNDS_PER_NODE = 3
MOST_IDLE_ROUNDS = 50  # of cuts that lead to no new choices


class Master:
    """The polyhedron in HiGHS, with the best true point so far."""

    def __init__(self, program: Program, start: Array | None, run: Run) -> None:
        self.program, self.run, self.outer = program, run, Outer(program)
        self.best: Array | None = None
        self.value = math.inf
        self._tried: set[bytes] = set()
        self._idle_rounds = 0
        outer, flat = self.outer, self.outer.flat
        self.highs = highs = highspy.Highs()
        highs.silent()
        tolerance = max(1e-10, run.feasibility / 10) if outer.terms else run.feasibility
        highs.setOptionValue("primal_feasibility_tolerance", tolerance)
        highs.setOptionValue("mip_feasibility_tolerance", tolerance)
        highs.setOptionValue("mip_rel_gap", GAP / 2)
        highs.setOptionValue("mip_abs_gap", GAP * OBJECTIVE_SIZE / 2)
        highs.setOptionValue("mip_improving_solution_save", True)
        highs.setOptionValue("small_matrix_value", 1e-12)
        highs.addVars(len(outer.lower), outer.lower, outer.upper)
        for j, cost in flat.objective.linear.items():
            highs.changeColCost(j, cost)
        highs.changeObjectiveOffset(flat.objective.constant)
        self._add(flat.A, flat.row_lower, flat.row_upper)
        if outer.terms:
            self.cut([outer.budgets, *outer.grid(FIRST_RATIOS)])
            self.cut(outer.supporting(outer.conic.relaxation(run)))
        if start is not None and not np.isnan(start).any():
            self.best, self.value = start, program.objective(start)
            self.try_choices(start)
        self.permanent_rows = highs.getNumRow()

    def _add(self, A: sparse.csr_array, lower: Array, upper: Array) -> None:
        self.highs.addRows(len(lower), lower, upper, A.nnz, A.indptr[:-1], A.indices, A.data)

    def cut(self, blocks: Sequence[sparse.csr_array]) -> int:
        for rows in blocks:
            upper = -rows[:, -1].toarray()
            self._add(rows[:, :-1], np.full(len(upper), -math.inf), upper)
        return sum(rows.shape[0] for rows in blocks)

    def separate(self, point: Array) -> int:
        return self.cut([self.outer.separating(point, self.run.feasibility / 5)])

    def refine(self, point: Array, others: Sequence[Array] = ()) -> bool:
        """Learn from a point whose choices are whole. False when only rounding is left."""
        finished = sum(self.try_choices(x) for x in [point, *others])
        self._idle_rounds += 1
        x = point[: len(self.program.lower)]
        if not finished and self.program.violation(x) <= self.run.feasibility:
            self.offer(x)
        return self.separate(point) + finished > 0 and self._idle_rounds < MOST_IDLE_ROUNDS

    def try_choices(self, point: Array) -> int:
        """Finish the point's discrete choices, if they are new. Gives the number of new cuts."""
        program = self.program
        x = point[: len(program.lower)]
        largest = [np.abs(x[members]).argmax() for members in program.exclusive]
        key = np.append(x[program.integer].round(), largest).astype(np.int64).tobytes()
        if key in self._tried:
            return 0
        self._tried.add(key)
        self._idle_rounds = 0
        answer = self.outer.conic.complete(x, self.run)
        if answer.x is not None:
            self.offer(answer.x)
        return self.cut(self.outer.supporting(answer))

    def offer(self, x: Array) -> None:
        if (value := self.program.objective(x)) < self.value:
            self.best, self.value = x, value

    def closes(self, bound: float) -> bool:
        return self.best is not None and self.value - bound <= allowed_gap(self.value)

    def answer(self, bound: float, nodes: int) -> Answer:
        if self.best is None and bound == math.inf:
            return Answer("infeasible", nodes=nodes)
        return Answer(
            ending(self.closes(bound), self.best), self.best, min(bound, self.value), nodes
        )

    def point(self) -> Array:
        return np.array(self.highs.getSolution().col_value)


def solve(program: Program, start: Array | None, run: Run) -> Answer:
    master = Master(program, start, run)
    return _branch(master) if program.exclusive else _rounds(master)


def _rounds(master: Master) -> Answer:
    """Solve the master afresh after each batch of cuts. A linear model needs one round."""
    highs, program, run = master.highs, master.program, master.run
    integers = np.flatnonzero(program.integer)
    highs.changeColsIntegrality(len(integers), integers, np.ones(len(integers), np.uint8))

    def watch(event: Any) -> None:
        if len(integers):
            run.show(master.value, max(bound, event.data_out.mip_dual_bound))
        event.interrupt(run.over)

    (highs.cbMipInterrupt if len(integers) else highs.cbSimplexInterrupt).subscribe(watch)
    bound, nodes = -math.inf, 0
    while not (run.over or master.closes(bound)):
        if master.best is not None and len(integers):
            point = master.outer.lifted(master.best)
            highs.setSolution(len(point), np.arange(len(point)), point)
        # An LP's limit counts the earlier solves too; a MIP's does not.
        highs.setOptionValue(
            "time_limit", run.clock.remaining + (not len(integers)) * highs.getRunTime()
        )
        highs.run()
        status, info = highs.getModelStatus(), highs.getInfo()
        nodes += max(0, info.mip_node_count)
        if status == _Status.kInfeasible and master.best is None:
            return Answer("infeasible", nodes=nodes)
        if status in (_Status.kUnbounded, _Status.kUnboundedOrInfeasible):
            proved = status == _Status.kUnbounded and not master.outer.terms
            return Answer("unbounded" if proved else "unknown", nodes=nodes)
        if len(integers) and status in (_Status.kOptimal, _Status.kTimeLimit, _Status.kInterrupt):
            bound = max(bound, info.mip_dual_bound)
        elif status == _Status.kOptimal:
            bound = info.objective_function_value
        if info.primal_solution_status != highspy.kSolutionStatusFeasible:
            break
        point = master.point()
        if not master.outer.terms:
            master.offer(point)
            break
        found = [np.array(saved.col_value) for saved in highs.getSavedMipSolutions()]
        if not master.refine(point, found[::-1]):
            break
    return master.answer(bound, nodes)


def _branch(master: Master) -> Answer:
    """HiGHS has no SOS1 or indicators either, so branch on them here, depth first, over its LPs."""
    run = master.run
    stack = [(-math.inf, master.outer.lower, master.outer.upper)]
    least_closed, nodes = math.inf, 0
    while stack and not run.over:
        bound, lower, upper = stack.pop()
        children: list[tuple[Array, Array]] = []
        if not master.closes(bound):
            nodes += 1
            bound, children = _explore(master, bound, lower, upper)
        stack += [(bound, *child) for child in children]
        if not children:
            least_closed = min(least_closed, bound)
        run.show(master.value, min([least_closed, *(node[0] for node in stack[:1])]))
    return master.answer(min([least_closed, *(node[0] for node in stack)]), nodes)


def _explore(
    master: Master, bound: float, lower: Array, upper: Array
) -> tuple[float, list[tuple[Array, Array]]]:
    """A node's bound, and its children unless the bound settles it."""
    highs = master.highs
    _drop_slack_cuts(master)
    highs.changeColsBounds(len(lower), np.arange(len(lower)), lower, upper)
    rounds = 0
    while not master.run.over:
        highs.run()
        if highs.getModelStatus() not in (_Status.kOptimal, _Status.kInfeasible):
            highs.clearSolver()  # a stale basis is the usual cause
            highs.run()
        if highs.getModelStatus() == _Status.kInfeasible:
            return math.inf, []
        if highs.getModelStatus() != _Status.kOptimal:
            break
        bound, point = max(bound, highs.getObjectiveValue()), master.point()
        if master.closes(bound):
            break
        children = _children(master, point, lower, upper)
        rounds += 1
        if children and (not master.separate(point) or rounds >= ROUNDS_PER_NODE):
            return bound, children
        if not children and not master.refine(point):
            break
    return bound, []


def _children(
    master: Master, point: Array, lower: Array, upper: Array
) -> list[tuple[Array, Array]]:
    """Split on the largest broken SOS1 set, or else a fractional integer. The last goes first."""
    program, size, tolerance = master.program, np.abs(point), master.run.feasibility

    def within(columns: Index, low: float, high: float) -> tuple[Array, Array]:
        child = lower.copy(), upper.copy()
        child[0][columns] = np.maximum(lower[columns], low)
        child[1][columns] = np.minimum(upper[columns], high)
        return child

    nonzero = (size > tolerance) & (lower < upper) | (lower > 0) | (upper < 0)
    broken = [members for members in program.exclusive if nonzero[members].sum() > 1]
    if broken:
        members = max(broken, key=lambda members: size[members].max())
        members = members[np.argsort(-size[members])]
        children = [within(members[:1], 0, 0), within(members[1:], 0, 0)]
        return [child for child in children if (child[0] <= child[1]).all()] or children[:1]
    fraction = np.abs(point - point.round())[: len(program.integer)] * program.integer
    if fraction.max(initial=0.0) <= tolerance:
        return []
    j = np.array([fraction.argmax()])
    whole = math.floor(point[j[0]])
    return [within(j, -math.inf, whole), within(j, whole + 1, math.inf)]


def _drop_slack_cuts(master: Master) -> None:
    highs, first = master.highs, master.permanent_rows
    if highs.getNumRow() > first + 100 + 4 * master.outer.terms and highs.getBasis().valid:
        basic = [s == highspy.HighsBasisStatus.kBasic for s in highs.getBasis().row_status[first:]]
        slack = first + np.flatnonzero(basic)
        highs.deleteRows(len(slack), slack)
