"""SRLE1 and SRLE3: mirror descent on winsorised gradients, for problem (20).

The method is from Merad and Gaïffas, "Robust Methods for High-Dimensional Linear Learning". SRLE1
runs in stages, each restarting from the largest weights of the last; SRLE3 is one stage from zero.
`trim = 0` switches winsorising off, and a sparsity of d switches thresholding off.
"""

import math
from collections.abc import Callable, Iterator

import numpy as np
from scipy.linalg import eigh

from pessopt.arrays import Array, Index, Mask
from pessopt.clock import Clock, interrupted, stoppable
from pessopt.errors import require
from pessopt.problems.matrix import MAX_DENSE_ENTRIES
from pessopt.problems.regression import Fit, RegressionProblem
from pessopt.progress import progress
from pessopt.solvers.certify import Claim
from pessopt.solvers.options import Options
from pessopt.solvers.regression import mirror_descent_kernels as kernels
from pessopt.solvers.regression.thresholding import largest

_MARGIN = 2  # clipping only K would leave poison as heavy as the most extreme honest row
_STEPS = 20  # mirror steps between two looks at every column
_DAMPING = 1e-6  # keeps dependent columns from being whitened into noise
_MAX_WHITENED = 200
_ROUNDS = 15
_CONVEX_ROUNDS = 2000
_ENTRANTS = 20  # columns that may join at each look, beyond twice the sparsity
_BLOCK = 256  # columns fetched at a time


def srle1(problem: RegressionProblem, options: Options, start: Fit | None = None) -> Claim[Fit]:
    return _descend("srle1", _Descent.stages, problem, options, start)


def srle3(problem: RegressionProblem, options: Options, start: Fit | None = None) -> Claim[Fit]:
    return _descend("srle3", _Descent.one_stage, problem, options, start)


@stoppable()
def _descend(
    name: str,
    iterates: "Callable[[_Descent, Array], Iterator[Array]]",
    problem: RegressionProblem,
    options: Options,
    start: Fit | None,
) -> Claim[Fit]:
    """The best sparse iterate by the problem's own objective. There is no bound to prove it by."""
    descent = _Descent(problem, Clock(options.time_limit))
    w = np.zeros(problem.X.shape[1])
    best = descent.fit(w)
    if start is not None and problem.violation(start) is None:
        w = start.weights * descent.scales
    least = problem.objective(best)
    with progress(name.upper()) as task:
        for iterate in iterates(descent, w) if problem.sparsity and problem.l1 else ():
            fit = descent.fit(iterate)
            if (objective := problem.objective(fit)) <= least:
                best, least = fit, objective
            task.update(note=f"objective {least:.6g}")
    return Claim(name, best, interrupted=interrupted())


def _eliminate(w: Array, curvature: Array, count: int) -> tuple[Array, Mask]:
    """Drop the weights that the others replace best, until `count` are left.

    On uncorrelated columns these are the smallest. Copies of a column do not both stay.
    """
    inverse, left = np.linalg.inv(curvature), np.ones(len(w), bool)
    for _ in range(len(w) - count):
        j = np.flatnonzero(left)[np.argmin(w[left] ** 2 / np.diag(inverse)[left])]
        transfer = inverse[j] / inverse[j, j]
        w, inverse = w - w[j] * transfer, inverse - np.outer(transfer, inverse[j])
        left[j] = False
    return w * left, left


class _Descent:
    """The problem on standardised columns. Weights here are the problem's own times `scales`."""

    def __init__(self, problem: RegressionProblem, clock: Clock) -> None:
        n, d = problem.X.shape
        require(
            n * d <= MAX_DENSE_ENTRIES,
            f"{n} rows by {d} features is over mirror descent's limit of {MAX_DENSE_ENTRIES:,} "
            "entries; use srle2",
        )
        self.problem, self.clock = problem, clock
        self.y = np.array(problem.y, dtype=np.float64)
        self.k = int(min(max(problem.trim, min(_MARGIN * problem.trim, n // 3)), (n - 1) // 2))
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
        """SRLE1. Stages keep twice the sparsity, so that a better feature can overtake."""
        for _ in range(self.rounds):
            before = w
            w, _ = self._round(w, np.zeros_like(w), w, self._working_set(w))
            w = self._cut(w, 2 * self.problem.sparsity)
            yield self._cut(w, self.problem.sparsity)
            if self.clock.expired or self._settled(before, w):
                return

    def one_stage(self, start: Array) -> Iterator[Array]:
        """SRLE3. The ball is its only regulariser, so without one SRLE1 estimates ‖w*‖₁."""
        as_published = self.radius < math.inf and self.problem.sparsity == len(start)
        if self.radius == math.inf:
            *_, pilot = self.stages(start)
            self.costs, self.radius = np.ones_like(start), float(np.abs(pilot).sum())
        w = dual = centre = np.zeros_like(start)
        for _ in range(self.rounds if self.radius else 0):
            before = w
            w, dual = self._round(w, dual, centre, self._working_set(w))
            yield w if as_published else self._cut(w, self.problem.sparsity)
            if self.clock.expired or self._settled(before, w):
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
        entrants = largest(pull, count)
        if self.costs @ np.abs(w) >= 0.999 * self.radius:  # in a full ball, pull per cost decides
            entrants = largest(pull / self.costs, count)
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

    def _cut(self, dense: Array, count: int) -> Array:
        """Threshold to `count` weights, and descend on them alone to make up for the others."""
        if self.convex or not dense.any():
            return dense
        w = np.zeros_like(dense)
        size = min(2 * count, int(np.count_nonzero(dense)))
        on = largest(dense, size if size <= _MAX_WHITENED else min(count, size))
        w[on] = dense[on]
        if size > _MAX_WHITENED:
            return w
        kept = np.delete(self.columns[on], self.problem.trimmed(self.fit(w)), axis=1)
        curvature = kept @ kept.T / len(self.y) + np.diag(self.ridges[on])
        curvature += _DAMPING * (1 + np.trace(curvature)) * np.eye(size)
        w[on], left = _eliminate(w[on], curvature, count)
        return self._on_support(w, on[left], curvature[np.ix_(left, left)])

    def _on_support(self, w: Array, on: Index, curvature: Array) -> Array:
        """Whitening makes correlated columns quick to fit. It cannot keep to the ball, so a result
        outside it gives way to a plain round."""
        ridges, basis = eigh(np.diag(self.ridges[on]), curvature)  # diagonalises both
        u = np.linalg.solve(basis, w[on]).astype(np.float64)
        u, _ = kernels.descend(
            basis.T @ self.columns[on],
            self.y,
            w=u,
            dual=np.zeros_like(u),
            centre=u,
            ridges=ridges,
            costs=np.ones_like(u),
            radius=math.inf,
            q=2.0,
            k=self.k,
            intercept=self.intercept,
            steps=_STEPS,
        )
        settled = np.zeros_like(w)
        settled[on] = basis @ u
        if self.costs @ np.abs(settled) <= self.radius:
            return settled
        if (length := self.costs @ np.abs(w)) > self.radius:
            w = w * (self.radius / length)
        return self._round(w, np.zeros_like(w), w, on)[0]

    def _settled(self, before: Array, after: Array) -> bool:
        """The fitted values moved by less than their standard error. Without winsorising or
        thresholding there is one optimum to reach, so the test is numerical."""
        move = after - before
        if np.abs(move).max() <= 1e-9 * np.abs(after).max():
            return True
        if self.convex:
            return False
        on, n = np.flatnonzero(move), len(self.y)
        change = np.sort((move[on] @ self.columns[on]) ** 2)[: n - self.problem.trim].sum()
        return bool(change <= self.problem.objective(self.fit(after)))
