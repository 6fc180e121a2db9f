"""Outer approximation, by which a linear solver takes convex quadratics, SOS1 and indicators.

The solver proves the bound, on a linear master problem. Clarabel finishes each set of integers that
it proposes, which gives a point and the tangents that stop the master from underrating it again.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Protocol

import numpy as np
from scipy import sparse

from pessopt.arrays import Array, Index
from pessopt.solvers.mip.outer import Outer
from pessopt.solvers.mip.program import Program
from pessopt.solvers.mip.run import Answer, BackEnd, Feature, Run, allowed_gap, ending

FIRST_RATIOS = np.array([0.1, 0.3, 0.7, 1.5, 4.0])
ROUNDS_PER_NODE = 3
MOST_IDLE_ROUNDS = 50  # of cuts that lead to no new choices


class LinearSolver(Protocol):
    """A linear program that grows by cuts. Its columns are all continuous until `solve` is told."""

    def add_cuts(self, A: sparse.csr_array, upper: Array) -> None: ...

    def forget_slack_cuts(self, kept: int, allowed: int) -> None:
        """If more than `allowed` cuts follow the first `kept`, it may drop those that are slack."""

    def solve(self, lower: Array, upper: Array, integers: Index, start: Array | None) -> Answer: ...


def by_outer_approximation(
    name: str, load: Callable[[Program, Run], LinearSolver], smallest: float
) -> BackEnd:
    takes = frozenset[Feature]({"integers", "sos1", "indicators", "convex"})
    return BackEnd(name, takes, partial(_solve, load), smallest)


def _solve(
    load: Callable[[Program, Run], LinearSolver], program: Program, start: Array | None, run: Run
) -> Answer:
    master = Master(load, program, start, run)
    return _branch(master) if program.exclusive else _rounds(master)


class Master:
    """The polyhedron in the linear solver, with the best true point so far."""

    def __init__(
        self,
        load: Callable[[Program, Run], LinearSolver],
        program: Program,
        start: Array | None,
        run: Run,
    ) -> None:
        self.program, self.run, self.outer = program, run, Outer(program)
        self.best: Array | None = None
        self.value, self.reason, self.cuts = math.inf, "", 0
        self._tried: set[bytes] = set()
        self._idle_rounds = 0
        outer = self.outer
        tolerance = max(1e-10, run.feasibility / 10) if outer.terms else run.feasibility
        self.solver = load(outer.linear, replace(run, feasibility=tolerance))
        if outer.terms:
            self.cut([outer.budgets, *outer.grid(FIRST_RATIOS)])
            self.cut(outer.supporting(outer.conic.relaxation(run)))
        if start is not None and not np.isnan(start).any():
            self.offer(start)
            self.try_choices(start)
        self.first_cuts = self.cuts

    def cut(self, blocks: Sequence[sparse.csr_array]) -> int:
        for rows in blocks:
            self.solver.add_cuts(rows[:, :-1], -rows[:, [-1]].toarray().ravel())
        count = sum(rows.shape[0] for rows in blocks)
        self.cuts += count
        return count

    def solve(self, lower: Array, upper: Array, integers: Index) -> Answer:
        start = None if self.best is None or not len(integers) else self.outer.lifted(self.best)
        try:
            answer = self.solver.solve(lower, upper, integers, start)
        except MemoryError:
            answer = Answer("unknown", reason="out of memory")
        self.reason = answer.reason
        return answer

    def separate(self, point: Array) -> int:
        return self.cut([self.outer.separating(point, self.run.feasibility / 5)])

    def refine(self, point: Array) -> bool:
        """Learn from a point whose choices are whole. False when only rounding is left."""
        finished = self.try_choices(point)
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

    def answer(self, bound: float, nodes: int, root_bound: float) -> Answer:
        if self.best is None and bound == math.inf:
            return Answer("infeasible", nodes=nodes)
        status, bound = ending(self.closes(bound), self.best), min(bound, self.value)
        return Answer(status, self.best, bound, nodes, min(root_bound, bound), self.reason)


def _rounds(master: Master) -> Answer:
    """Solve the master afresh after each batch of cuts. A linear model needs one round."""
    linear, integers = master.outer.linear, np.flatnonzero(master.program.integer)
    bound, nodes, root_bound = -math.inf, 0, None
    while not (master.run.clock.expired or master.closes(bound)):
        answer = master.solve(linear.lower, linear.upper, integers)
        nodes += answer.nodes or 0
        root_bound = answer.root_bound if root_bound is None else root_bound
        if answer.status == "infeasible" and master.best is None:
            return Answer("infeasible", nodes=nodes)
        if answer.status == "unbounded" and not master.outer.terms:
            return Answer("unbounded", nodes=nodes)
        bound = max(bound, answer.bound)
        if answer.x is None:
            break
        if not master.outer.terms:
            master.offer(answer.x)
            break
        if not master.refine(answer.x) or answer.status != "optimal":
            break
        master.run.show(master.value, bound)
    return master.answer(bound, nodes, -math.inf if root_bound is None else root_bound)


def _branch(master: Master) -> Answer:
    """Branch on the SOS1 sets and indicators here, depth first, over the solver's LPs."""
    run = master.run
    stack = [(-math.inf, master.outer.linear.lower, master.outer.linear.upper)]
    least_closed, nodes, root_bound = math.inf, 0, -math.inf
    while stack and not run.clock.expired:
        bound, lower, upper = stack.pop()
        children: list[tuple[Array, Array]] = []
        if not master.closes(bound):
            nodes += 1
            bound, children = _explore(master, bound, lower, upper)
            root_bound = bound if nodes == 1 else root_bound
        stack += [(bound, *child) for child in children]
        if not children:
            least_closed = min(least_closed, bound)
        run.show(master.value, min([least_closed, *(node[0] for node in stack[:1])]))
    return master.answer(min([least_closed, *(node[0] for node in stack)]), nodes, root_bound)


def _explore(
    master: Master, bound: float, lower: Array, upper: Array
) -> tuple[float, list[tuple[Array, Array]]]:
    """A node's bound, and its children unless the bound settles it."""
    master.solver.forget_slack_cuts(master.first_cuts, 100 + 4 * master.outer.terms)
    rounds = 0
    while not master.run.clock.expired:
        answer = master.solve(lower, upper, np.arange(0))
        if answer.status == "infeasible":
            return math.inf, []
        if answer.status != "optimal" or answer.x is None:
            break
        bound = max(bound, answer.bound)
        if master.closes(bound):
            break
        children = _children(master, answer.x, lower, upper)
        rounds += 1
        if children and (not master.separate(answer.x) or rounds >= ROUNDS_PER_NODE):
            return bound, children
        if not children and not master.refine(answer.x):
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
