"""Rows that every good point trims, because a ridge or an ℓ1 ball keeps the fit away from them."""

import math

import numpy as np

from pessopt.arrays import Array, Mask
from pessopt.problems.regression import RegressionProblem
from pessopt.solvers.regression.search.rows import middles

_SAFETY = 1 + 1e-6  # far above the rounding of these few sums
_MAX_SPECTRAL_COLUMNS = 128


def certain_outliers(problem: RegressionProblem, cutoff: float) -> Mask:
    """Rows that no point with an objective below `cutoff` keeps.

    With C = N·cutoff and λ = N·ridge, a kept row has (y − b − x·w)² + λ‖w‖² < C. So y is within
    √(C(1 + ‖x‖²/λ)) of the intercept b, where ‖x‖ counts only as many entries as w can use. Each
    kept row thus confines b, and a row that is too far from every b left is trimmed.
    """
    n, scale = len(problem.y), problem.row_scale
    if problem.ridge == 0 and problem.l1 == math.inf:
        return np.zeros(n, bool)
    cost, ridge, X = n * cutoff * _SAFETY, n * problem.ridge, problem.X.dense()
    y = problem.y - np.median(problem.y) if problem.intercept else problem.y
    X = (X - middles(X.T) if problem.intercept else X) * scale[:, None]
    squares = X**2
    used = int(np.sort(np.bincount(problem.group_of))[::-1][: problem.sparsity].sum())
    reach = np.full(n, math.inf)
    if problem.l1 < math.inf:
        reach = math.sqrt(cost) + problem.l1 * _SAFETY * np.sqrt(squares.max(axis=1, initial=0))
    if ridge > 0:
        reach = np.minimum(reach, np.sqrt(cost * (1 + _largest_sum(squares, used) / ridge)))
    with np.errstate(divide="ignore"):  # a row without weight is near to everything
        low = high = 0.0
        if problem.intercept:
            low, high = _covered(y, reach / scale, n - problem.trim)
        if problem.intercept and ridge > 0:
            # The same holds for all kept rows together, so most of them are much nearer to b.
            stretch = float(_largest_sum(squares.sum(axis=0), used))
            if X.shape[1] <= _MAX_SPECTRAL_COLUMNS:
                stretch = min(stretch, np.linalg.eigvalsh(X.T @ X).max(initial=0) * _SAFETY)
            rank = max(1, (n - 2 * problem.trim) // 2)  # of a kept row, from the farthest
            nearer = math.sqrt(cost * (1 + stretch / ridge) / rank) / scale
            inner = _covered(y, nearer, n - problem.trim - rank + 1)
            low, high = max(low, inner[0]), min(high, inner[1])
        gone: Mask = np.maximum(y - high, low - y) > reach / scale
    return gone if gone.sum() <= problem.trim else np.zeros(n, bool)


def _largest_sum(values: Array, count: int) -> Array:
    """Along the last axis."""
    others = values.shape[-1] - count
    largest = np.partition(values, others - 1)[..., others:] if others else values
    return np.asarray(largest.sum(axis=-1))


def _covered(centres: Array, radii: Array, count: int) -> tuple[float, float]:
    """An interval around the points that lie in at least `count` of the given intervals."""
    return float(np.sort(centres - radii)[count - 1]), float(np.sort(centres + radii)[-count])
