"""Concentration steps on a few dense columns: fit some rows, keep those that fit best, repeat."""

from typing import Any, NamedTuple

import numpy as np

from pessopt.arrays import Array, Index, Mask
from pessopt.problems.regression import Fit, RegressionProblem
from pessopt.solvers.regression.orthogonal import weighted_vectors
from pessopt.solvers.regression.search.quadratic import DEPENDENT
from pessopt.solvers.regression.swaps import PROGRESS, choose_features

_STEPS = 50


class Point(NamedTuple):
    cost: float  # N times the objective
    fit: Fit
    kept: Mask


def smallest(residuals: Array, trim: int) -> tuple[Mask, Any]:
    """Along the last axis: all but the `trim` of largest size, and the sum of their squares."""
    kept, sizes = np.empty(residuals.shape, bool), np.abs(residuals)
    kept.fill(True)
    if trim:
        worst = sizes.argpartition(-trim)[..., -trim:]
        at = (np.arange(len(sizes))[:, None], worst) if sizes.ndim > 1 else worst
        kept[at] = sizes[at] = False
    return kept, np.vecdot(sizes, sizes)


class WorkingSet:
    """The weighted columns of some groups, between the intercept's column and the target."""

    def __init__(self, problem: RegressionProblem, groups: Index) -> None:
        self.problem, self.columns = problem, problem.columns_of(groups)
        self.data, self._origin = weighted_vectors(problem, self.columns)
        self._ridge, forced = problem.ridge * len(problem.y), np.zeros(len(groups))
        forced[groups.searchsorted(problem.forced_groups)] = 1
        self._choices = (
            groups.searchsorted(problem.group_of[self.columns]),
            problem.starts_of(groups) if len(self.columns) > len(groups) else None,
            forced,
            problem.sparsity,
            float(problem.l1) if problem.l1 < np.inf else None,
        )

    def descend(
        self, kept: Mask, start: Fit | None, steps: int = _STEPS, target: Array | None = None
    ) -> Point:
        return self.best_descents(kept[None], start, steps, 1, target)[0]

    def best_descents(
        self, kept: Mask, start: Fit | None, steps: int, count: int, target: Array | None = None
    ) -> list[Point]:
        """Descend from every row of `kept` at once, adding and swapping features at each step."""
        problem, data, m = self.problem, self.data, len(self.columns)
        if target is not None:
            data = np.vstack([data[:-1], (target - self._origin[-1]) * problem.row_scale])
        w, work = np.zeros((len(kept), m + 1)), np.empty((m + 4, m + 1))
        if start is not None:
            w[:, :-1] = start.weights[self.columns]
        total, w[:, -1] = np.inf, -1
        for step in range(steps):
            grams = _grams(data, kept)
            sums = grams[:, :1, 1:]
            means = sums[:, 0] / (grams[:, 0, :1] + 1e-300)
            centred = grams[:, 1:, 1:] - means[:, :, None] * sums
            lengths = centred.reshape(len(w), -1)[:, : -1 : m + 2]
            raw = grams.diagonal(0, 1, 2)[:, 1:-1]
            # A column that is constant on these rows is given a length, so that it gains nothing.
            lengths += np.where(lengths > DEPENDENT * raw, self._ridge, raw + 1)
            choose_features(centred, *self._choices, w, work)
            errors, shift = w @ data[1:], np.vecdot(w, means)
            if problem.intercept:
                errors -= shift[:, None] * data[0]
            counted, before = kept, total
            kept, costs = smallest(errors, problem.trim)
            if self._ridge:
                costs += self._ridge * np.vecdot(w[:, :-1], w[:, :-1])
            total = sum(costs.tolist())
            if step + 1 == steps or not total < before * (1 - PROGRESS) or (kept == counted).all():
                break
            if step > 0 and len(w) > 2 * count:  # the worse half seldom overtakes
                left = costs.argsort()[: len(w) // 2]
                w, kept = w[left], kept[left]
        points = []
        for r in np.unique(costs, return_index=True)[1][:count] if len(w) > 1 else [0]:
            weights = np.zeros(problem.X.shape[1])
            weights[self.columns] = w[r, :-1]
            intercept = float(-shift[r] - w[r] @ self._origin[1:]) + 0.0
            points.append(Point(float(costs[r]), Fit(weights, intercept), kept[r]))
        return points


def _grams(data: Array, kept: Mask) -> Array:
    """Every row of `kept` marks equally many rows of the problem."""
    if len(kept) == 1:
        rows = (data if kept.all() else data * kept)[None]
    else:
        firsts = np.arange(0, kept.size, kept.shape[1])
        rows = data.take(kept.ravel().nonzero()[0].reshape(len(kept), -1) - firsts[:, None], 1)
        rows = rows.swapaxes(0, 1)
    return rows @ rows.swapaxes(1, 2)
