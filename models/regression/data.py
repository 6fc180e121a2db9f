"""The numbers that SRLE2's model is written from, and the rewrites that make them smaller.

Each rewrite keeps the optimum, and keeps the weights as they are. Only centring moves the
intercept, and `Data.intercept` maps that back.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pessopt.arrays import Array, Index
from pessopt.models.box import Box
from pessopt.models.regression.bounds import Bounds
from pessopt.models.sparsity import dot
from pessopt.problems.regression import Fit, RegressionProblem

MOST_UNPOOLED = 50  # rows, beyond one for each feature
FAR = 100.0  # an offset of fewer typical sizes costs a solver under two digits, so it may stay


@dataclass(frozen=True, eq=False)
class Data:
    """Row `rows[k]` says ones[k]·b + Z[k]·w ≈ y[k]. The columns of Z are `weights.live`."""

    problem: RegressionProblem
    near: Fit  # a good fit
    rows: Index  # ascending; a number from N up is a pooled row
    Z: Array
    ones: Array
    y: Array
    trim: int  # how many of these rows may be trimmed
    weights: Box  # over all features
    shifts: Box  # over all N rows; [0, 0] for a row that is never trimmed
    largest_residual: float
    origin: tuple[Array, float]  # what centring took from each row of Z, and from y

    def row(self, i: int) -> tuple[Array, float, float]:
        k = np.searchsorted(self.rows, i)
        return self.Z[k], float(self.ones[k]), float(self.y[k])

    def intercept(self, b: Any, w: Any) -> Any:
        """The problem's intercept, from the model's b and its weights."""
        return self.origin[1] + b - dot(self.origin[0], w)


def data_of(problem: RegressionProblem, bounds: Bounds, near: Fit) -> Data:
    """All rows, each times the root of its weight, on the features that the bounds allow."""
    n, live, ones = len(problem.y), bounds.weights.live, problem.row_scale
    # A trimmed row's shift is its residual.
    lower, upper = np.minimum(bounds.residuals.lower, 0), np.maximum(bounds.residuals.upper, 0)
    return Data(
        problem,
        near,
        np.arange(n),
        problem.X.columns(live) * ones[:, None],
        ones * problem.intercept,
        problem.y * ones,
        problem.trim,
        bounds.weights,
        Box(lower, upper) if problem.trim else Box(np.zeros(n), np.zeros(n)),
        math.sqrt(n * bounds.ceiling),
        (np.zeros(len(live)), 0.0),
    )


def centred(data: Data) -> Data:
    """Move large offsets into a free intercept, so that b is small near a good fit."""
    problem, fit, live = data.problem, data.near, data.weights.live
    if not problem.intercept:
        return data
    X, ones = problem.X.columns(live), problem.row_scale
    middle = np.median(X, axis=0)
    middle *= np.abs(middle) > FAR * spread(X - middle)
    level = fit.intercept + float(middle @ fit.weights[live])
    level *= abs(level) > FAR * math.sqrt(problem.objective(fit))
    Z, y = (X - middle) * ones[:, None], (problem.y - level) * ones
    return replace(data, Z=Z, y=y, origin=(middle, level))


def screened(data: Data, residuals: Box) -> Data:
    """Settle the rows whose fate the bounds on their residuals decide."""
    if not data.trim:
        return data
    least = np.maximum(0.0, np.maximum(residuals.lower, -residuals.upper))
    gone = least > data.largest_residual  # keeping this row alone would cost too much
    outranked = residuals.reach < np.sort(least)[-data.trim]  # K others are sure to be larger
    return replace(
        data,
        rows=data.rows[~gone],
        Z=data.Z[~gone],
        ones=data.ones[~gone],
        y=data.y[~gone],
        trim=data.trim - int(gone.sum()),
        shifts=data.shifts.only(~gone & ~outranked),
    )


def pooled(data: Data) -> Data:
    """Rows that cannot be trimmed matter only through their sum of squares, which QR shortens."""
    kept = ~np.isin(data.rows, data.shifts.live)
    if kept.sum() <= data.Z.shape[1] + MOST_UNPOOLED:
        return data
    table = np.column_stack([data.Z, data.ones, data.y])
    used = np.flatnonzero(table[kept].any(axis=0))
    R = np.zeros((len(used), table.shape[1]))
    R[:, used] = np.linalg.qr(table[np.ix_(kept, used)], mode="r")
    table = np.vstack([table[~kept], R])
    rows = np.append(data.rows[~kept], len(data.problem.y) + np.arange(len(R)))
    return replace(data, rows=rows, Z=table[:, :-2], ones=table[:, -2], y=table[:, -1])


def spread(X: Array) -> Array:
    """Each column's median nonzero size."""
    return np.array([np.median(x[x > 0]) if x.any() else 1.0 for x in np.abs(X).T])
