"""Good points without proof: descents on a working set of columns, priced against all the rest."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from pessopt.arrays import Array, Index
from pessopt.clock import Clock
from pessopt.problems.regression import Fit, RegressionProblem
from pessopt.solvers.jit import vector_kernel
from pessopt.solvers.regression.descent import PROGRESS, best_moves, descend
from pessopt.solvers.regression.search.rows import keep_smallest, middles, typical_size

_STEPS = 50
_PRICINGS = 12
_SPARE_COLUMNS = 24  # candidates in the working set, beyond one for each place in the support
_BLOCK_ENTRIES = 1 << 19
_RESTARTS = 200
_RESTART_WORK = 3_000_000
_FINALISTS = 4
_SPLITS = 12
_SPLIT_WORK = 8_000_000


@dataclass(frozen=True, eq=False)
class _Point:
    cost: float  # N times the objective
    support: Index
    weights: Array  # on the support
    intercept: float
    kept: Array


class _WorkingSet:
    """Dense columns in the layout of `descend`, moved to the origin if the intercept allows."""

    def __init__(self, problem: RegressionProblem, columns: Index) -> None:
        self.problem, self.columns = problem, columns
        self.data = np.empty((len(columns) + 2, len(problem.y)))
        self.data[:-2], self.data[-2], self.data[-1] = problem.X.columns(columns).T, 0, problem.y
        self.origin = np.zeros(len(self.data))
        if problem.intercept:
            self.origin = middles(self.data)
            self.data -= self.origin[:, None]
            self.data[-2] = 1

    def descend(
        self, kept: Array, start: _Point | None, steps: int = _STEPS, target: Array | None = None
    ) -> _Point:
        problem, data = self.problem, self.data
        if target is not None:
            data = np.vstack([data[:-1], target - self.origin[-1]])
        w, kept = np.zeros(len(data) - 1), kept.copy()
        if start is not None:
            w[np.searchsorted(self.columns, start.support)] = start.weights
        ridge = float(problem.ridge * len(kept))
        cost = descend(
            data, kept, w, problem.sparsity, int(problem.trim), ridge, float(problem.l1), steps
        )
        used = np.flatnonzero(w[:-1])
        intercept = float(w[-1] + self.origin[-1] - w @ self.origin[:-1])
        return _Point(cost, self.columns[used], w[used], intercept, kept)


class Heuristic:
    """Improves `fit` in place, so that an interrupted run still has its best point."""

    def __init__(self, problem: RegressionProblem, clock: Clock) -> None:
        self._problem, self._clock = problem, clock
        n, d = problem.X.shape
        self._size = 2 * problem.sparsity + _SPARE_COLUMNS
        self._whole = _WorkingSet(problem, np.arange(d)) if d <= 2 * self._size else None
        self._centre = float(np.median(problem.y)) if problem.intercept else 0.0
        self._central = np.empty(n)
        cost = keep_smallest(problem.y - self._centre, n - int(problem.trim), self._central)
        self._empty = _Point(cost, np.arange(0), np.zeros(0), self._centre, self._central)
        self._best = self._empty

    @property
    def fit(self) -> Fit:
        weights = np.zeros(self._problem.X.shape[1])
        weights[self._best.support] = self._best.weights
        return Fit(weights, self._best.intercept)

    def resume(self, start: Fit | None) -> None:
        """One descent, from `start` or else from no features."""
        problem, point = self._problem, self._empty
        if start is not None:
            support = start.support
            largest = np.argsort(-np.abs(start.weights[support]))[: problem.sparsity]
            support, kept = np.sort(support[largest]), np.empty(len(problem.y))
            keep_smallest(problem.residuals(start), len(kept) - int(problem.trim), kept)
            point = _Point(np.inf, support, start.weights[support], start.intercept, kept)
            if self._whole is None:
                point = _WorkingSet(problem, support).descend(kept, point)
        self._improve(point)

    def explore(self, seed: int) -> None:
        """Descents from starts that different kinds of outlier cannot all spoil."""
        if self._problem.trim == 0:
            return
        for kept, target in self._starts():
            if self._clock.expired:
                return
            first = _Point(np.inf, np.arange(0), np.zeros(0), self._centre, kept)
            columns = self._working_set(first, target)
            first = columns.descend(kept, None, 1, target)
            residual = columns.data[-1] + columns.origin[-1] - first.intercept
            residual -= self._problem.X.columns(first.support) @ first.weights
            keep_smallest(residual, len(kept) - int(self._problem.trim), first.kept)
            self._improve(columns.descend(first.kept, first))
        self._split()
        self._restart(np.random.default_rng(seed))

    def _starts(self) -> Iterator[tuple[Array, Array]]:
        """Rows to fit first, and the target to fit on them."""
        problem = self._problem
        n, d = problem.X.shape
        clipped = self._clipped()
        yield np.ones(n), clipped  # large targets may be all that a rare feature explains
        score, ordinary = np.zeros(n), np.empty(n)
        width = max(1, _BLOCK_ENTRIES // n)
        for first in range(0, d, width):
            block = np.ascontiguousarray(
                problem.X.columns(np.arange(first, min(first + width, d))).T
            )
            _add_outlyingness(block, middles(block) * problem.intercept, score)
        keep_smallest(score, n - int(problem.trim), ordinary)
        yield ordinary, clipped
        if ordinary @ self._central > problem.sparsity:
            yield ordinary * self._central, problem.y

    def _split(self) -> None:
        """Start from single features, with either sign.

        Poison that reverses the signal hides it from correlations, but a live feature is still
        large where the target is.
        """
        problem, n = self._problem, len(self._problem.y)
        count = min(_SPLITS, _SPLIT_WORK // (n * self._size**2))
        energy = (self._clipped() - self._centre) ** 2
        if count == 0 or not energy.any() or self._clock.expired:
            return
        norms = problem.X.squared_norms(np.ones(n)) + 1e-300
        likely = np.argsort(-problem.X.squared_norms(energy) / norms)[: self._size]
        columns = self._whole or _WorkingSet(problem, np.union1d(likely, self._best.support))
        trials, kept = [], np.empty(n)
        for j in likely[:count]:
            x = columns.data[np.searchsorted(columns.columns, j)]
            direction = x / (np.linalg.norm(x) or 1.0)
            for sign in (-1, 1):
                fitted = sign * np.sqrt(energy.sum()) / 2 * direction
                keep_smallest(columns.data[-1] - fitted, n - int(problem.trim), kept)
                trials.append(columns.descend(kept, None, 4))
        for trial in sorted(trials, key=lambda point: point.cost)[:_FINALISTS]:
            if not np.array_equal(trial.support, self._best.support):
                self._improve(trial)
            self._offer(trial)

    def _clipped(self) -> Array:
        y = self._problem.y
        reach = np.abs(y - self._centre)[self._central > 0].max()
        return np.clip(y, self._centre - reach, self._centre + reach)

    def _restart(self, rng: np.random.Generator) -> None:
        """Exact fits through random rows on the best support; the most promising go further."""
        best, n = self._best, len(self._problem.y)
        columns = _WorkingSet(self._problem, best.support)
        size = min(n, len(best.support) + 1)
        trials = []
        for _ in range(min(_RESTARTS, n, _RESTART_WORK // (n * (size + 8)))):
            kept = np.zeros(n)
            kept[rng.choice(n, size, replace=False)] = 1
            trials.append(columns.descend(kept, best, 3))
        for trial in sorted(trials, key=lambda point: point.cost)[:_FINALISTS]:
            trial = (self._whole or columns).descend(trial.kept, trial)
            if trial.cost < self._best.cost * (1 - PROGRESS):
                self._improve(trial)

    def _improve(self, point: _Point) -> None:
        for _ in range(_PRICINGS):
            self._offer(point)
            before = point
            point = self._working_set(point, self._problem.y).descend(point.kept, point)
            settled = np.array_equal(point.support, before.support)
            if self._whole or settled or self._clock.expired:
                break
        self._offer(point)

    def _offer(self, point: _Point) -> None:
        if point.cost < self._best.cost * (1 - PROGRESS):
            self._best = point

    def _working_set(self, point: _Point, target: Array) -> _WorkingSet:
        """The support, and the columns that would gain most by joining it on the kept rows."""
        if self._whole:
            return self._whole
        problem, kept, k = self._problem, point.kept, len(point.support)
        ridge = problem.ridge * len(kept)
        vectors = np.vstack([problem.X.columns(point.support).T, target]) * kept
        norms = problem.X.squared_norms(kept)
        if problem.intercept:
            vectors -= np.outer(vectors.sum(axis=1) / kept.sum(), kept)
            cross = problem.X.correlate(np.vstack([vectors, kept]).T).T
            norms = np.maximum(norms - cross[-1] ** 2 / kept.sum(), 1e-14 * norms)
        else:
            cross = problem.X.correlate(vectors.T).T
        gram = vectors @ vectors.T + ridge * np.eye(k + 1)
        mu = float(np.abs(gram[:k, k] - gram[:k, :k] @ point.weights).mean()) if k else 0.0
        binds = np.abs(point.weights).sum() >= problem.l1 * (1 - PROGRESS)
        cross, full = np.ascontiguousarray(cross[: k + 1]), k >= problem.sparsity
        gain, _ = best_moves(gram, cross, norms + ridge, point.weights, mu * binds, full)
        gain[point.support] = np.inf
        edge = np.partition(np.nan_to_num(gain, copy=False), -self._size)[-self._size]
        chosen = np.concatenate([np.flatnonzero(gain > edge), np.flatnonzero(gain == edge)])
        return _WorkingSet(problem, np.sort(chosen[: self._size]))


@vector_kernel
def _add_outlyingness(block: Array, middle: Array, score: Array) -> None:
    """Add each entry's fourth power, in units of its column's typical nonzero deviation."""
    n = len(score)
    sample = np.empty(n)
    for j in range(len(block)):
        centre = middle[j]
        size = typical_size(block[j], centre, sample)
        for i in range(n if size > 0 else 0):
            score[i] += min(abs(block[j, i] - centre) / size, 1e20) ** 4
