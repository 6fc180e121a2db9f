"""Good points without proof: descents on a working set of columns, priced against all the rest."""

from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np

from pessopt.arrays import Array, Mask
from pessopt.clock import Clock
from pessopt.problems.regression import Fit, RegressionProblem
from pessopt.solvers.regression.descent import Point, WorkingSet, smallest
from pessopt.solvers.regression.refit import best_fit
from pessopt.solvers.regression.search.quadratic import DEPENDENT
from pessopt.solvers.regression.search.rows import middles
from pessopt.solvers.regression.swaps import PROGRESS, best_gains
from pessopt.solvers.regression.thresholding import largest

_PRICINGS = 12
_SPARE_GROUPS = 24  # candidates in the working set, beyond one for each place in the support
_BLOCK_ENTRIES = 1 << 16
_SAMPLED_ROWS = 62
_RESTARTS = 200
_RESTART_WORK = 3_000_000
_FINALISTS = 4
_SPLITS = 12
_SPLIT_WORK = 8_000_000


class Heuristic:
    """Improves `fit` in place, so that a run that is cut short still has its best point."""

    def __init__(self, problem: RegressionProblem, clock: Clock) -> None:
        self._problem, self._clock = problem, clock
        self._size = 2 * problem.sparsity + _SPARE_GROUPS
        live = problem.y[problem.row_scale > 0]
        centre = np.partition(live, len(live) // 2)[len(live) // 2] if problem.intercept else 0
        empty = Fit(np.zeros(problem.X.shape[1]), float(centre))
        kept, cost = smallest((problem.y - centre) * problem.row_scale, problem.trim)
        self._empty = self._best = Point(float(cost), empty, kept)

    @property
    def fit(self) -> Fit:
        return self._best.fit

    def resume(self, start: Fit | None, enough: Callable[[Fit], bool] | None = None) -> None:
        """One descent, from `start` or else from no features, that ends early on `enough`."""
        problem, point = self._problem, self._empty
        if start is not None:
            sizes = problem.by_group(np.abs(start.weights))
            sizes[problem.forced_groups] = np.inf
            groups = np.flatnonzero(sizes)
            groups = np.sort(groups[largest(sizes[groups], problem.sparsity)])
            point = WorkingSet(problem, groups).descend(self._scored(start).kept, start)
        elif problem.include:
            point = WorkingSet(problem, problem.forced_groups).descend(point.kept, None, 1)
        self._improve(point, enough)
        self._complete()

    def explore(self, seed: int) -> None:
        """Descents from starts that different kinds of outlier cannot all spoil."""
        if self._problem.trim == 0:
            return
        for kept, target in self._starts():
            if self._clock.expired:
                return
            columns = self._working_set(Point(np.inf, self._empty.fit, kept), target)
            first = self._scored(columns.descend(kept, None, 1, target).fit)
            self._improve(columns.descend(first.kept, first.fit))
        self._split()
        self._restart(np.random.default_rng(seed))
        self._complete()

    @cached_property
    def _whole(self) -> WorkingSet | None:
        count = self._problem.group_count
        return WorkingSet(self._problem, np.arange(count)) if count <= 2 * self._size else None

    def _scored(self, fit: Fit) -> Point:
        problem = self._problem
        kept, cost = smallest(problem.weighted_residuals(fit), problem.trim)
        return Point(
            float(cost) + len(kept) * problem.ridge * float(fit.weights @ fit.weights), fit, kept
        )

    def _starts(self) -> Iterator[tuple[Mask, Array]]:
        """Rows to fit first, and the target to fit on them."""
        problem, central, clipped = self._problem, self._empty.kept, self._clipped()
        yield (
            np.ones_like(central),
            clipped,
        )  # large targets may be all that a rare feature explains
        ordinary = smallest(_outlyingness(problem) * (problem.row_scale > 0), problem.trim)[0]
        yield ordinary, clipped
        if np.count_nonzero(ordinary & central) > problem.sparsity:
            yield ordinary & central, problem.y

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
        shares = problem.X.squared_norms(energy) / (problem.column_norms + 1e-300)
        likely = largest(shares, self._size)
        groups = np.union1d(problem.group_of[likely], problem.used_groups(self.fit))
        columns = self._whole or WorkingSet(problem, groups)
        x = columns.data[1 + (columns.columns == likely[:count, None]).argmax(axis=1)]
        fitted = x / (np.linalg.norm(x, axis=1, keepdims=True) + 1e-300) * np.sqrt(energy.sum()) / 2
        kept = smallest(columns.data[-1] - np.vstack([fitted, -fitted]), problem.trim)[0]
        for trial in columns.best_descents(kept, None, 4, _FINALISTS):
            if not np.array_equal(trial.fit.support, self.fit.support):
                self._improve(trial)
            self._offer(trial)

    def _clipped(self) -> Array:
        y, centre = self._problem.y, self._empty.fit.intercept
        reach = np.abs(y - centre)[self._empty.kept & (self._problem.row_scale > 0)].max(initial=0)
        return np.clip(y, centre - reach, centre + reach)

    def _restart(self, rng: np.random.Generator) -> None:
        """Exact fits through random rows on the best support; the most promising go further."""
        problem, best, n = self._problem, self.fit, len(self._problem.y)
        columns, rows = (
            WorkingSet(problem, problem.used_groups(best)),
            problem.row_scale.nonzero()[0],
        )
        size = min(len(rows), len(columns.columns) + 1)
        count = min(_RESTARTS, n, _RESTART_WORK // (n * (size + 8)))
        if count == 0 or self._clock.expired:
            return
        each, kept = len(rows) // size, np.zeros((count, n), bool)  # sets from one shuffle
        shuffles = rng.permuted(np.tile(rows, (count // each + 1, 1)), axis=1)[:, : each * size]
        np.put_along_axis(kept, shuffles.reshape(-1, size)[:count], True, axis=1)
        for trial in columns.best_descents(kept, best, 3, _FINALISTS):
            if not np.array_equal(trial.kept, self._best.kept):
                trial = (self._whole or columns).descend(trial.kept, trial.fit)
            if trial.cost < self._best.cost * (1 - PROGRESS):
                self._improve(trial)

    def _improve(self, point: Point, enough: Callable[[Fit], bool] | None = None) -> None:
        for _ in range(_PRICINGS):
            self._offer(point)
            before = point
            point = self._working_set(point, self._problem.y).descend(point.kept, point.fit)
            settled = np.array_equal(point.fit.weights != 0, before.fit.weights != 0)
            if self._whole or settled or self._clock.expired or (enough and enough(point.fit)):
                break
        self._offer(point)

    def _complete(self) -> None:
        """Fill the places that were left empty for gains too faint for a Gram matrix.

        With every column allowed, the answer is least squares even if the gain is below rounding.
        """
        problem, used = self._problem, self._problem.used_groups(self.fit)
        if problem.sparsity == len(used) and self.fit.weights[problem.columns_of(used)].all():
            return
        spare = np.setdiff1d(np.arange(problem.sparsity), used)[: problem.sparsity - len(used)]
        while not self._clock.expired:
            point = self._scored(best_fit(problem, np.append(used, spare), self._best.kept)[0])
            objective = self._best.cost / len(problem.y)
            gain, doubt = objective - point.cost / len(problem.y), problem.tolerance(objective)
            every = problem.sparsity == problem.group_count and objective > doubt
            if gain > doubt or (every and gain > -PROGRESS * objective):
                self._best = point
            if not gain > doubt:
                return

    def _offer(self, point: Point) -> None:
        if point.cost < self._best.cost * (1 - PROGRESS):
            self._best = point

    def _working_set(self, point: Point, target: Array) -> WorkingSet:
        """The groups in use, and those that would gain most by joining them on the kept rows."""
        if self._whole:
            return self._whole
        problem = self._problem
        gains = problem.by_group(_gains(problem, point, target))
        gains[problem.used_groups(point.fit)] = np.inf
        edge = np.partition(gains, -self._size)[-self._size]
        chosen = np.concatenate([np.flatnonzero(gains > edge), np.flatnonzero(gains == edge)])
        return WorkingSet(problem, np.sort(chosen[: self._size]))


def _gains(problem: RegressionProblem, point: Point, target: Array) -> Array:
    """What each column would gain by its best move, from one product with the whole matrix."""
    support, scale = point.fit.support, point.kept * problem.row_scale
    k, w, ridge = len(support), point.fit.weights[support], problem.ridge * len(target)
    mass = scale**2
    norms, total = (
        problem.X.squared_norms(mass) if problem.trim else problem.column_norms,
        mass.sum(),
    )
    vectors = np.ones((k + 1 + problem.intercept, len(target)))
    vectors[:k] = problem.X.columns(support).T
    vectors[k] = target - w @ vectors[:k]
    if problem.intercept:
        vectors[:-1] -= (vectors[:-1] @ mass / (total or 1.0))[:, None]
    vectors *= scale
    cross = np.ascontiguousarray(problem.X.correlate((vectors * scale).T).T)
    gram, pull = vectors[:k] @ vectors[:k].T + ridge * np.eye(k), cross[k]
    inverse = np.linalg.inv(gram + np.diag(DEPENDENT * gram.diagonal() + 1e-300))
    along = inverse @ cross[:k]
    left = norms - np.einsum("ij,ij->j", along, cross[:k])
    if problem.intercept:
        left -= cross[-1] ** 2 / (total or 1.0)
    left = np.maximum(left, 1e-14 * norms) + (ridge + 1e-300)
    binds = k > 0 and np.abs(w).sum() >= problem.l1 * (1 - PROGRESS)
    mu = float(np.abs(pull[support] - ridge * w).mean()) if binds else 0.0
    own = np.zeros(1)  # a free place is like a member that costs nothing to replace
    if len(problem.used_groups(point.fit)) < problem.sparsity or problem.groups:
        along, w = cross[:1], own
    else:
        leaving = ~np.equal.outer(support, problem.forced_groups).any(axis=1)
        along, w, own = along[leaving], w[leaving], 1 / inverse.diagonal()[leaving]
    gains = np.full(len(pull), -1e300)
    best_gains(pull, left, along, w, own, mu, gains)
    return gains


def _outlyingness(problem: RegressionProblem) -> Array:
    """Each row's sum of fourth powers, in units of each column's typical nonzero deviation."""
    n, d = problem.X.shape
    score, width = np.zeros(n), max(1, _BLOCK_ENTRIES // n)
    for first in range(0, d, width):
        block = problem.X.columns(np.arange(first, min(first + width, d))).T
        block = np.abs(block - middles(block)[:, None] if problem.intercept else block)
        sizes, counts = _median_nonzero(block[:, :: max(1, n // _SAMPLED_ROWS)])
        if (rare := counts < _SAMPLED_ROWS // 4).any():
            sizes[rare] = _median_nonzero(block[rare])[0]
        block /= np.where(sizes > 0, sizes, np.inf)[:, None]
        np.square(np.minimum(block, 1e20, out=block), out=block)
        score += np.einsum("ji,ji->i", block, block)
    return score


def _median_nonzero(sizes: Array) -> tuple[Array, Array]:
    """For each row: the lower median of its nonzero entries, or 0, and their number."""
    counts = np.count_nonzero(sizes, axis=1)
    return np.sort(sizes, axis=1)[np.arange(len(sizes)), -1 - counts // 2], counts
