"""Concentration steps on a few dense columns: fit some rows, keep those that fit best, repeat."""

from typing import NamedTuple

import numpy as np

from pessopt.arrays import Array, Index, Mask
from pessopt.problems.regression import Fit, RegressionProblem
from pessopt.solvers.regression.orthogonal import weighted_vectors
from pessopt.solvers.regression.search.quadratic import DEPENDENT
from pessopt.solvers.regression.swaps import PROGRESS, choose_features

_STEPS = 50
_ELEMENTAL_STEPS = 3


class Point(NamedTuple):
    cost: float  # N times the objective
    fit: Fit
    kept: Mask


def smallest(residuals: Array, trim: int) -> tuple[Mask, float]:
    """All rows but the `trim` of largest size, and the sum of their squares."""
    kept = np.ones(len(residuals), bool)
    if trim:
        kept[np.abs(residuals).argpartition(-trim)[-trim:]] = False
        residuals = residuals[kept]
    return kept, float(residuals @ residuals)


class WorkingSet:
    """The weighted columns of some groups, between the intercept's column and the target."""

    def __init__(self, problem: RegressionProblem, groups: Index) -> None:
        self.problem, self.columns = problem, problem.columns_of(groups)
        self.data, self._origin = weighted_vectors(problem, self.columns)
        self._starts = problem.starts_of(groups) if len(self.columns) > len(groups) else None
        self._group = np.searchsorted(groups, problem.group_of[self.columns])
        self._forced = np.zeros(len(groups))
        self._forced[np.searchsorted(groups, problem.forced_groups)] = 1
        self._ridge = problem.ridge * len(problem.y)
        self._radius = float(problem.l1) if problem.l1 < np.inf else None

    def descend(
        self, kept: Mask, start: Fit | None, steps: int = _STEPS, target: Array | None = None
    ) -> Point:
        """Every step also adds and swaps features."""
        problem, data, m = self.problem, self.data, len(self.columns)
        if target is not None:
            data = np.vstack([data[:-1], (target - self._origin[-1]) * problem.row_scale])
        w, work = np.zeros(m + 1), np.empty((m + 4, m + 1))
        if start is not None:
            w[1:] = start.weights[self.columns]
        gram, cost = _gram(data, kept), np.inf
        for step in range(steps):
            means = gram[0, 1:] / (gram[0, 0] or 1.0)
            centred = gram[1:, 1:] - means[:, None] * gram[0, 1:]
            diagonal, raw = centred.ravel()[: -1 : m + 2], gram.diagonal()[1:-1]
            # A column that is constant on these rows is given a length, so that it gains nothing.
            diagonal += np.where(diagonal > DEPENDENT * raw, self._ridge, raw + 1)
            choose_features(
                centred,
                self._group,
                self._starts,
                self._forced,
                problem.sparsity,
                self._radius,
                w[1:],
                work,
            )
            w[0] = means[-1] - means[:-1] @ w[1:]
            counted, before = kept, cost
            kept, cost = smallest(data[-1] - w @ data[:-1], problem.trim)
            cost += self._ridge * float(w[1:] @ w[1:])
            changed = (kept != counted).nonzero()[0]
            if step + 1 == steps or len(changed) == 0 or not cost < before * (1 - PROGRESS):
                break
            gram = _updated(gram, data, kept, changed)
        weights = np.zeros(problem.X.shape[1])
        weights[self.columns] = w[1:]
        intercept = float(w[0] + self._origin[-1] - w[1:] @ self._origin[1:-1])
        return Point(cost, Fit(weights, intercept), kept)

    def from_elemental_sets(self, rows: Index, finalists: int) -> list[Mask]:
        """Fit every column to each of these sets of rows, and take a few steps, all at once.

        The ℓ1 ball is ignored. Returns the kept rows of the fits that cost least.
        """
        data, h = self.data, len(self.problem.y) - self.problem.trim
        kept = np.zeros((len(rows), data.shape[1]), bool)
        np.put_along_axis(kept, rows, True, axis=1)
        ridge, at = np.append(0, np.full(len(self.columns), self._ridge)), np.arange(len(data) - 1)
        for _ in range(_ELEMENTAL_STEPS):
            weights = kept.astype(float)
            grams = np.stack([weights @ (data * column).T for column in data[:-1]], axis=1)
            grams[:, at, at] += DEPENDENT * grams[:, at, at] + ridge + (grams[:, at, at] == 0)
            w = np.linalg.solve(grams[:, :, :-1], grams[:, :, -1:])[:, :, 0]
            sizes = np.abs(data[-1] - w @ data[:-1])
            least = np.sort(sizes, axis=1)[:, :h]
            kept = sizes <= least[:, -1:]
        costs = np.einsum("ri,ri->r", least, least) + np.einsum("rj,rj,j->r", w, w, ridge)
        return list(kept[np.unique(costs, return_index=True)[1][:finalists]])


def _gram(data: Array, kept: Mask) -> Array:
    rows = data if kept.all() else data * kept
    return rows @ rows.T


def _updated(gram: Array, data: Array, kept: Mask, changed: Index) -> Array:
    """The Gram matrix after the rows `changed` have entered or left."""
    if 4 * len(changed) < len(kept):
        rows = data[:, changed]
        moved: Array = gram + (rows * (2.0 * kept[changed] - 1)) @ rows.T
        if (moved.diagonal() >= 1e-3 * gram.diagonal()).all():  # or an outlier left its rounding
            return moved
    return _gram(data, kept)
