"""Rows that every good point trims, because its fit cannot come near them."""

import math

import numpy as np

from pessopt.arrays import Array, Mask
from pessopt.problems.regression import Fit, RegressionProblem
from pessopt.solvers.regression.search.rows import middles

_SAFETY = 1 + 1e-6  # far above the rounding of these few sums
_MAX_FACTORED_COLUMNS = 128
_CELLS = 32  # of the intercept's interval; each end is then too wide by at most one


def certain_outliers(problem: RegressionProblem, fit: Fit, cutoff: float) -> Mask:
    """Rows that no point with an objective below `cutoff` keeps. `fit` should be a good point."""
    n, d = problem.X.shape
    cost, X, y = n * cutoff * _SAFETY, problem.X.dense(), problem.y
    if problem.intercept:
        X, y = X - middles(X.T), y - np.median(y)
    X, trusted = X * problem.row_scale[:, None], problem.kept(fit)
    gone, most = np.zeros(n, bool), problem.trim
    if problem.ridge > 0 or problem.l1 < math.inf:
        gone, most = _out_of_reach(problem, X, y, trusted, cost)
    if gone.sum() < problem.trim and d <= min(_MAX_FACTORED_COLUMNS, n - problem.trim - 2):
        X = np.column_stack([X, problem.row_scale]) if problem.intercept else X
        gone = _far_from_the_fit(problem, X, y * problem.row_scale, trusted, cost, gone, most)
    return gone if gone.sum() <= problem.trim else np.zeros(n, bool)


def _out_of_reach(
    problem: RegressionProblem, X: Array, y: Array, trusted: Mask, cost: float
) -> tuple[Mask, int]:
    """The rows that small weights cannot fit, and the most untrusted rows that can be kept.

    A kept row has (y − b − x·w)² + λ‖w‖² < cost. So y is within √(cost·(1 + ‖x‖²/λ)) of the
    intercept b, where ‖x‖ counts only as many entries as w can use. The same holds for any set of
    kept rows together. Each kept row thus confines b, and rows too far from every b left must go.
    """
    n, scale, ridge, squares = len(y), problem.row_scale, len(y) * problem.ridge, X**2
    used = int(np.sort(problem.group_sizes)[::-1][: problem.sparsity].sum())
    bonus = cost * _largest_sum(squares, used) / ridge if ridge > 0 else np.full(n, math.inf)
    reach, low, high = np.sqrt(cost + bonus), 0.0, 0.0
    if problem.l1 < math.inf:
        in_ball = problem.l1 * _SAFETY * np.sqrt(squares.max(axis=1, initial=0))
        reach = np.minimum(reach, math.sqrt(cost) + in_ball)
    with np.errstate(divide="ignore"):  # a row without weight is near to everything
        if problem.intercept:
            low, high = _covered(y, reach / scale, n - problem.trim)
    if problem.intercept and ridge > 0 and math.isfinite(high - low):
        stretch = float(_largest_sum(squares.sum(axis=0), used))
        if X.shape[1] <= _MAX_FACTORED_COLUMNS:
            stretch = min(stretch, np.linalg.eigvalsh(X.T @ X).max(initial=0) * _SAFETY)
        low, high = _within_scatter(problem, y, low, high, cost * (1 + stretch / ridge))
    distance = _distance(y, low, high) * scale
    gone = distance > reach
    together = np.cumsum(np.sort((distance**2 - bonus)[~(gone | trusted)]))
    return gone, int(np.count_nonzero(together <= cost))


def _far_from_the_fit(
    problem: RegressionProblem,
    X: Array,
    y: Array,
    trusted: Mask,
    cost: float,
    gone: Mask,
    most: int,
) -> Mask:
    """Add the rows that are too far from the fit of every column to the trusted rows.

    A move δ in whitened weights raises that fit's cost by ‖δ‖². Keeping k other rows frees k
    trusted ones, which saves at most (√E + √H·‖δ‖)², where E and H are the sums of their k largest
    squared residuals and leverages. If H < 1, that confines δ, and each row that goes lowers k.
    """
    penalty = math.sqrt(len(y) * problem.ridge) * np.eye(problem.X.shape[1], X.shape[1])
    stacked = np.vstack([X[trusted], penalty])
    lengths = np.linalg.norm(stacked, axis=0)
    if len(lengths) == 0 or not lengths.all():
        return gone
    left, values, right = np.linalg.svd(stacked / lengths, full_matrices=False)
    if values[-1] * math.sqrt(cost) <= 1e-8 * values[0] * np.linalg.norm(y[trusted]):
        return gone  # rounding could move the residuals by more than the safety margin
    whiten = right.T / values / lengths[:, None]
    w = whiten @ (y[trusted] @ left[: trusted.sum()])
    with np.errstate(over="ignore", invalid="ignore"):  # huge features decide nothing
        residual, leverage = np.abs(y - X @ w), np.sum((X @ whiten) ** 2, axis=1) * _SAFETY
        room = cost - residual[trusted] @ residual[trusted] - np.sum((penalty @ w) ** 2)
        sums = [np.append(0, np.sort(v[trusted])[::-1].cumsum()) for v in (residual**2, leverage)]
        while True:
            k = min(most, int(np.sum(~(gone | trusted))), int(trusted.sum()))
            saved, freed = sums[0][k] * _SAFETY, sums[1][k]
            if freed >= 1:
                return gone
            spare = max(0.0, room + saved / (1 - freed))
            move = math.sqrt(saved * freed) / (1 - freed) + math.sqrt(spare / (1 - freed))
            far = residual - np.sqrt(leverage) * move * _SAFETY > math.sqrt(spare)
            if not (far := far & ~(gone | trusted)).any():
                return gone
            gone = gone | far


def _largest_sum(values: Array, count: int) -> Array:
    """Along the last axis."""
    others = values.shape[-1] - count
    largest = np.partition(values, others - 1)[..., others:] if others else values
    return np.asarray(largest.sum(axis=-1))


def _distance(y: Array, low: Array | float, high: Array | float) -> Array:
    """From each target to an interval."""
    return np.asarray(np.maximum(0, np.maximum(y - high, low - y)))


def _within_scatter(
    problem: RegressionProblem, y: Array, low: float, high: float, scatter: float
) -> tuple[float, float]:
    """Narrow an interval to the points from which kept targets can have so small a scatter."""
    edges, kept = np.linspace(low, high, _CELLS + 1)[:, None], len(y) - problem.trim
    distance = _distance(y, edges[:-1], edges[1:]) * problem.row_scale
    least = np.partition(distance**2, kept - 1)[:, :kept].sum(axis=1)
    cells = np.flatnonzero(least <= scatter)
    return (edges[cells[0], 0], edges[cells[-1] + 1, 0]) if len(cells) else (low, high)


def _covered(centres: Array, radii: Array, count: int) -> tuple[float, float]:
    """An interval around the points that lie in at least `count` of the given intervals."""
    return float(np.sort(centres - radii)[count - 1]), float(np.sort(centres + radii)[-count])
