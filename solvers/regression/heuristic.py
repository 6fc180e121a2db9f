"""Good points without proof: descents on a working set of columns, priced against all the rest."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pessopt.arrays import Array, Index
from pessopt.clock import Clock
from pessopt.problems.regression import Fit, RegressionProblem
from pessopt.solvers.jit import vector_kernel
from pessopt.solvers.regression.descent import PROGRESS, best_gains, descend
from pessopt.solvers.regression.refit import best_fit
from pessopt.solvers.regression.search.quadratic import DEPENDENT
from pessopt.solvers.regression.search.rows import keep_smallest, middles, typical_size
from pessopt.solvers.regression.thresholding import largest

_STEPS = 50
_PRICINGS = 12
_SPARE_GROUPS = 24  # candidates in the working set, beyond one for each place in the support
_BLOCK_ENTRIES = 1 << 19
_RESTARTS = 200
_RESTART_WORK = 3_000_000
_FINALISTS = 4
_SPLITS = 12
_SPLIT_WORK = 8_000_000


class _Point(NamedTuple):
    cost: float  # N times the objective
    fit: Fit
    kept: Array  # 1 for each row to fit, and 0 for the others


class _WorkingSet:
    """Some groups in the layout of `descend`, moved to the origin if the intercept allows."""

    def __init__(self, problem: RegressionProblem, groups: Index) -> None:
        self.problem, self.groups, self.columns = problem, groups, problem.columns_of(groups)
        self._starts = problem.starts_of(groups) if len(self.columns) > len(groups) else None
        self._forced = np.zeros(len(groups), bool)
        self._forced[np.searchsorted(groups, problem.forced_groups)] = True
        self.data = np.empty((len(self.columns) + 2, len(problem.y)))
        self.data[:-2] = problem.X.columns(self.columns).T
        self.data[-2], self.data[-1] = 0, problem.y
        self.origin = np.zeros(len(self.data))
        if problem.intercept:
            self.origin = middles(self.data)
            self.data -= self.origin[:, None]
            self.data[-2] = 1
        if problem.row_weights is not None:
            self.data *= problem.row_scale

    def descend(
        self, kept: Array, start: Fit | None, steps: int = _STEPS, target: Array | None = None
    ) -> _Point:
        problem, data = self.problem, self.data
        if target is not None:
            data = np.vstack([data[:-1], (target - self.origin[-1]) * problem.row_scale])
        w, kept = np.zeros(len(data) - 1), kept.copy()
        if start is not None:
            w[:-1] = start.weights[self.columns]
        cost = descend(
            data,
            kept,
            w,
            self._starts,
            self._forced,
            problem.sparsity,
            int(problem.trim),
            float(problem.ridge * len(kept)),
            float(problem.l1) if problem.l1 < np.inf else None,
            steps,
        )
        weights = np.zeros(problem.X.shape[1])
        weights[self.columns] = w[:-1]
        intercept = float(w[-1] + self.origin[-1] - w @ self.origin[:-1])
        return _Point(cost, Fit(weights, intercept), kept)


class Heuristic:
    """Improves `fit` in place, so that a run that is cut short still has its best point."""

    def __init__(self, problem: RegressionProblem, clock: Clock) -> None:
        self._problem, self._clock = problem, clock
        self._size = 2 * problem.sparsity + _SPARE_GROUPS
        centre = float(np.median(problem.y)) if problem.intercept else 0.0
        self._empty = self._best = self._scored(Fit(np.zeros(problem.X.shape[1]), centre))

    @property
    def fit(self) -> Fit:
        return self._best.fit

    def resume(self, start: Fit | None) -> None:
        """One descent, from `start` or else from no features."""
        problem, point = self._problem, self._empty
        if start is not None:
            sizes = problem.by_group(np.abs(start.weights))
            sizes[problem.forced_groups] = np.inf
            groups = np.flatnonzero(sizes)
            groups = np.sort(groups[largest(sizes[groups], problem.sparsity)])
            point = _WorkingSet(problem, groups).descend(self._scored(start).kept, start)
        elif problem.include:
            point = _WorkingSet(problem, problem.forced_groups).descend(point.kept, None, 1)
        self._improve(point)
        self._complete()

    def explore(self, seed: int) -> None:
        """Descents from starts that different kinds of outlier cannot all spoil."""
        if self._problem.trim == 0:
            return
        for kept, target in self._starts():
            if self._clock.expired:
                return
            columns = self._working_set(_Point(np.inf, self._empty.fit, kept), target)
            first = self._scored(columns.descend(kept, None, 1, target).fit)
            self._improve(columns.descend(first.kept, first.fit))
        self._split()
        self._restart(np.random.default_rng(seed))
        self._complete()

    @cached_property
    def _whole(self) -> _WorkingSet | None:
        count = self._problem.group_count
        return _WorkingSet(self._problem, np.arange(count)) if count <= 2 * self._size else None

    def _scored(self, fit: Fit) -> _Point:
        problem, kept = self._problem, np.empty(len(self._problem.y))
        cost = keep_smallest(problem.weighted_residuals(fit), len(kept) - int(problem.trim), kept)
        return _Point(
            cost + len(kept) * problem.ridge * float(fit.weights @ fit.weights), fit, kept
        )

    def _starts(self) -> Iterator[tuple[Array, Array]]:
        """Rows to fit first, and the target to fit on them."""
        problem, central = self._problem, self._empty.kept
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
        keep_smallest(score * (problem.row_scale > 0), n - int(problem.trim), ordinary)
        yield ordinary, clipped
        if ordinary @ central > problem.sparsity:
            yield ordinary * central, problem.y

    def _split(self) -> None:
        """Start from single features, with either sign.

        Poison that reverses the signal hides it from correlations, but a live feature is still
        large where the target is.
        """
        problem, n = self._problem, len(self._problem.y)
        count = min(_SPLITS, _SPLIT_WORK // (n * self._size**2))
        energy = ((self._clipped() - self._empty.fit.intercept) * problem.row_scale) ** 2
        if count == 0 or not energy.any() or self._clock.expired:
            return
        likely = largest(
            problem.X.squared_norms(energy) / (problem.column_norms + 1e-300), self._size
        )
        groups = np.union1d(problem.group_of[likely], problem.used_groups(self.fit))
        columns = self._whole or _WorkingSet(problem, groups)
        trials, kept = [], np.empty(n)
        for j in likely[:count]:
            x = columns.data[np.argmax(columns.columns == j)]
            direction = x / (np.linalg.norm(x) or 1.0)
            for sign in (-1, 1):
                fitted = sign * np.sqrt(energy.sum()) / 2 * direction
                keep_smallest(columns.data[-1] - fitted, n - int(problem.trim), kept)
                trials.append(columns.descend(kept, None, 4))
        for trial in sorted(trials, key=lambda point: point.cost)[:_FINALISTS]:
            if not np.array_equal(trial.fit.support, self.fit.support):
                self._improve(trial)
            self._offer(trial)

    def _clipped(self) -> Array:
        y, centre = self._problem.y, self._empty.fit.intercept
        reach = np.abs(y - centre)[self._empty.kept * self._problem.row_scale > 0].max(initial=0)
        return np.clip(y, centre - reach, centre + reach)

    def _restart(self, rng: np.random.Generator) -> None:
        """Exact fits through random rows on the best support; the most promising go further."""
        problem, best, n = self._problem, self.fit, len(self._problem.y)
        columns = _WorkingSet(problem, problem.used_groups(best))
        rows = np.flatnonzero(problem.row_scale)
        size = min(len(rows), len(columns.columns) + 1)
        trials = []
        for _ in range(min(_RESTARTS, n, _RESTART_WORK // (n * (size + 8)))):
            kept = np.zeros(n)
            kept[rows[rng.choice(len(rows), size, replace=False)]] = 1
            trials.append(columns.descend(kept, best, 3))
        for trial in sorted(trials, key=lambda point: point.cost)[:_FINALISTS]:
            trial = (self._whole or columns).descend(trial.kept, trial.fit)
            if trial.cost < self._best.cost * (1 - PROGRESS):
                self._improve(trial)

    def _improve(self, point: _Point) -> None:
        for _ in range(_PRICINGS):
            self._offer(point)
            before = point
            point = self._working_set(point, self._problem.y).descend(point.kept, point.fit)
            settled = np.array_equal(point.fit.weights != 0, before.fit.weights != 0)
            if self._whole or settled or self._clock.expired:
                break
        self._offer(point)

    def _complete(self) -> None:
        """Fill places that were left empty because a Gram matrix cannot tell columns apart."""
        problem, used = self._problem, self._problem.used_groups(self.fit)
        unused = len(problem.columns_of(used)) - len(self.fit.support)
        if problem.sparsity == len(used) and unused == 0:
            return
        spare = np.setdiff1d(np.arange(problem.sparsity), used)[: problem.sparsity - len(used)]
        while not self._clock.expired:
            point = self._scored(best_fit(problem, np.append(used, spare), self._best.kept > 0)[0])
            objective = self._best.cost / len(problem.y)
            if not point.cost / len(problem.y) < objective - problem.tolerance(objective):
                return
            self._best = point

    def _offer(self, point: _Point) -> None:
        if point.cost < self._best.cost * (1 - PROGRESS):
            self._best = point

    def _working_set(self, point: _Point, target: Array) -> _WorkingSet:
        """The groups in use, and those that would gain most by joining them on the kept rows."""
        if self._whole:
            return self._whole
        problem, support = self._problem, point.fit.support
        k, w, ridge = len(support), point.fit.weights[support], problem.ridge * len(target)
        scale = point.kept * problem.row_scale
        mass = scale**2
        norms = problem.X.squared_norms(mass) if problem.trim else problem.column_norms
        vectors = np.ones((k + 1 + problem.intercept, len(target)))
        vectors[:k], vectors[k] = problem.X.columns(support).T, target
        total = mass.sum() or 1.0
        if problem.intercept:
            vectors[:-1] -= (vectors[:-1] @ mass / total)[:, None]
        vectors *= scale
        cross = np.ascontiguousarray(problem.X.correlate((vectors * scale).T).T)
        if problem.intercept:
            norms = np.maximum(norms - cross[-1] ** 2 / total, 1e-14 * norms)
        gram = vectors[:k] @ vectors[: k + 1].T + ridge * np.eye(k, k + 1)
        binds = k > 0 and np.abs(w).sum() >= problem.l1 * (1 - PROGRESS)
        mu = float(np.abs(gram[:, k] - gram[:, :k] @ w).mean()) if binds else 0.0
        inverse = np.linalg.inv(gram[:, :k] + np.diag(DEPENDENT * gram.diagonal() + 1e-300))
        used, own = problem.used_groups(point.fit), np.zeros(k)
        if len(used) == problem.sparsity and not problem.groups:
            own = 1 / inverse.diagonal()
            own[np.equal.outer(support, problem.forced_groups).any(axis=1)] = -1
        gains = best_gains(cross, inverse @ cross[:k], norms + ridge, w, own, mu)
        gains = problem.by_group(np.fmax(gains, -1e300))
        gains[used] = np.inf
        edge = np.partition(gains, -self._size)[-self._size]
        chosen = np.concatenate([np.flatnonzero(gains > edge), np.flatnonzero(gains == edge)])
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
