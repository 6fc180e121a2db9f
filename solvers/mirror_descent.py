"""SRLE1 and SRLE3: mirror descent on winsorised gradients, for problem (20).

The method is from Merad and Gaïffas, "Robust Methods for High-Dimensional Linear Learning". SRLE1
runs in stages, each restarting from the largest weights of the last; SRLE3 is one stage from zero.
`trim = 0` switches winsorising off, and a sparsity of d switches thresholding off.
"""

import math
from collections.abc import Iterator

import numpy as np

from pessopt.arrays import Array, Index
from pessopt.clock import Clock
from pessopt.errors import require
from pessopt.problems.matrix import MAX_DENSE_ENTRIES
from pessopt.problems.regression import Fit, RegressionProblem
from pessopt.progress import progress
from pessopt.solvers import mirror_descent_kernels as kernels
from pessopt.solvers.certify import Claim
from pessopt.solvers.options import Options

_STEPS = 20  # mirror steps between two looks at every column
_ROUNDS = 15
_CONVEX_ROUNDS = 2000
_ENTRANTS = 20  # columns that may join at each look, beyond twice the sparsity
_BLOCK = 256  # columns fetched at a time


def solve(problem: RegressionProblem, options: Options, start: Fit | None = None) -> Claim[Fit]:
    """The best sparse iterate by the problem's own objective. There is no bound to prove it by."""
    clock = Clock(options.time_limit)
    descent = _Descent(problem)
    w = np.zeros(problem.X.shape[1])
    best = descent.fit(w)
    if start is not None and problem.violation(start) is None:
        w = start.weights * descent.scales
    iterates = descent.one_stage(w) if options.oracle == "srle3" else descent.stages(w)
    least, interrupted = problem.objective(best), False
    try:
        with progress(options.oracle.upper()) as task:
            while problem.sparsity and problem.l1 and not clock.expired:
                if (iterate := next(iterates, None)) is None:
                    break
                fit = descent.fit(iterate)
                if (objective := problem.objective(fit)) <= least:
                    best, least = fit, objective
                task.update(note=f"objective {least:.6g}")
    except KeyboardInterrupt:
        interrupted = True
    return Claim(options.oracle, best, interrupted=interrupted)


def _largest(values: Array, count: int) -> Index:
    """By position, not by value, so that ties cannot exceed the count."""
    return np.argsort(-np.abs(values), kind="stable")[:count]


def _thresholded(w: Array, count: int) -> Array:
    kept = np.zeros_like(w)
    index = _largest(w, count)
    kept[index] = w[index]
    return kept


class _Descent:
    """The problem on standardised columns. Weights here are the problem's own times `scales`."""

    def __init__(self, problem: RegressionProblem) -> None:
        n, d = problem.X.shape
        require(
            n * d <= MAX_DENSE_ENTRIES,
            f"{n} rows by {d} features is over mirror descent's limit of {MAX_DENSE_ENTRIES:,} "
            "entries; use srle2",
        )
        self.problem = problem
        self.y = np.array(problem.y, dtype=np.float64)
        self.k = min(int(problem.trim), (n - 1) // 2)
        self.q = 1 + math.log(max(d, math.e))  # p = 1 + 1/ln d, held to 2 when d is tiny
        self.intercept = bool(problem.intercept)
        self.columns = np.empty((d, n))
        for first in range(0, d, _BLOCK):
            block = np.arange(first, min(first + _BLOCK, d))
            self.columns[block] = problem.X.columns(block).T
        self.shifts, self.scales = kernels.standardise(
            self.columns, self.k, self.intercept, float(problem.ridge)
        )
        self.ridges = problem.ridge / self.scales**2
        self.costs, self.radius = 1 / self.scales, float(problem.l1)
        self.convex = problem.trim == 0 and problem.sparsity == d
        self.rounds = _CONVEX_ROUNDS if self.convex else _ROUNDS

    def stages(self, w: Array) -> Iterator[Array]:
        """SRLE1. Stages keep twice the sparsity, which lets a better feature overtake a chosen one;
        what is reported is a copy cut to the sparsity and descended again on its support."""
        sparsity = self.problem.sparsity
        for _ in range(self.rounds):
            before = w
            w, _ = self._round(w, np.zeros_like(w), w, self._working_set(w))
            sparse = _thresholded(w, sparsity)
            if np.any(sparse != w):
                sparse, _ = self._round(sparse, np.zeros_like(w), sparse, np.flatnonzero(sparse))
            w = _thresholded(w, 2 * sparsity)
            yield sparse
            if self._settled(before, w):
                return

    def one_stage(self, start: Array) -> Iterator[Array]:
        """SRLE3. The ball is its only regulariser, so without one SRLE1 estimates ‖w*‖₁."""
        if self.radius == math.inf:
            pilot = start
            for pilot in self.stages(start):  # noqa: B007
                yield np.zeros_like(start)  # lets the caller watch the clock
            self.costs, self.radius = np.ones_like(start), float(np.abs(pilot).sum())
        w = dual = centre = np.zeros_like(start)
        for _ in range(self.rounds if self.radius else 0):
            before = w
            w, dual = self._round(w, dual, centre, self._working_set(w))
            yield _thresholded(w, self.problem.sparsity)
            if self._settled(before, w):
                return

    def fit(self, w: Array) -> Fit:
        on = np.flatnonzero(w)
        _, offset = kernels.gradient(
            self.columns[on], self.y, w[on], self.ridges[on], self.k, self.intercept
        )
        weights = w / self.scales
        return Fit(weights, offset - float(self.shifts @ weights))

    def _working_set(self, w: Array) -> Index:
        """A weight grows as its summed gradient to the power ln d, so for one round only the
        support and the steepest other columns matter."""
        g, _ = kernels.gradient(self.columns, self.y, w, self.ridges, self.k, self.intercept)
        pull = g * (w == 0)
        count = 2 * self.problem.sparsity + _ENTRANTS
        entrants = _largest(pull, count)
        if self.costs @ np.abs(w) >= 0.999 * self.radius:  # in a full ball, pull per cost decides
            entrants = _largest(pull / self.costs, count)
        return np.union1d(np.flatnonzero(w), entrants)

    def _round(self, w: Array, dual: Array, centre: Array, on: Index) -> tuple[Array, Array]:
        new_w, new_dual = np.zeros_like(w), np.zeros_like(w)
        new_w[on], new_dual[on] = kernels.descend(
            self.columns[on],
            self.y,
            w[on],
            dual[on],
            centre[on],
            self.ridges[on],
            self.costs[on],
            self.radius,
            self.q,
            self.k,
            self.intercept,
            _STEPS,
        )
        return new_w, new_dual

    def _settled(self, before: Array, after: Array) -> bool:
        """No weight moved by a standard error. Without winsorising or thresholding there is one
        optimum to reach, so the test is numerical."""
        noise = math.sqrt(self.problem.objective(self.fit(after)) / len(self.y))
        tolerance = 1e-9 * np.abs(after).max() + (0.0 if self.convex else noise)
        return bool(np.abs(after - before).max() <= tolerance)
