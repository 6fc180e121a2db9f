"""Least squares on as many features as beat chance, by forward selection on the Gram matrix."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.linalg import cho_solve

from pessopt.arrays import Array, Index, Mask
from pessopt.problems.matrix import Matrix
from pessopt.problems.regression import Fit

_COLLINEAR = 1e-6  # of a feature's squared norm: what must be left once the support is taken out
_EXACT = 1e-12  # of the targets' squared norm: what rounding leaves of a perfect fit


@dataclass(frozen=True, eq=False)
class SparseFit:
    support: Index
    weights: Array  # on the support
    factor: Array  # lower triangular: factor·factorᵀ is the support's Gram matrix
    noise: float  # the residuals' standard deviation

    def solve(self, vector: Array) -> Array:
        """The Gram matrix's inverse, times a vector on the support."""
        return np.asarray(cho_solve((self.factor, True), vector)) if len(vector) else vector


def feature_price(n_features: int) -> float:
    """What the best of this many idle features gains, in units of the noise's variance."""
    return 2 * math.log(max(n_features, 1) + 1)


def forward_selection(
    gram_column: Callable[[int], Array],
    norms: Array,
    pull: Array,
    squares: float | None = None,
    freedom: float = math.inf,
    most: int | None = None,
    kinds: Index | None = None,
) -> SparseFit:
    """Add the feature that gains most, while it gains more than the best idle one would.

    This is the risk inflation criterion. `norms` is the diagonal of XᵀX, `pull` is Xᵀy and
    `squares` is yᵀy. The noise's variance is estimated from the residuals, or else is 1.

    With `kinds`, a feature competes only with its own kind, so a few plain features need not outbid
    a crowd. Its price also falls as more of that kind come in, as under a false discovery rate.
    """
    prices = np.full(len(norms), feature_price(int(np.count_nonzero(norms))))
    if kinds is not None:
        rivals = np.bincount(kinds) * len(np.unique(kinds))
        prices = np.array(list(map(feature_price, rivals)))[kinds]
    left, rest, residual = pull.copy(), norms.copy(), squares or 0.0
    support: list[int] = []
    rows = np.empty((16, len(pull)))
    while len(support) < min(len(pull) if most is None else most, freedom - 1):
        usable = (rest > _COLLINEAR * norms) & (norms > 0)
        gains = np.divide(left**2, rest, out=np.zeros(len(left)), where=usable)
        j, size = int((gains / prices).argmax()), len(support)
        variance = 1.0 if squares is None else (residual - gains[j]) / (freedom - size - 1)
        if gains[j] <= max(prices[j] * variance, _EXACT * (squares or 0.0)):
            break
        if size == len(rows):
            rows = np.vstack([rows, np.empty_like(rows)])
        root = math.sqrt(rest[j])
        rows[size] = (gram_column(j) - rows[:size, j] @ rows[:size]) / root
        left -= rows[size] * left[j] / root
        rest -= rows[size] ** 2
        residual -= gains[j]
        support.append(j)
        if kinds is not None:
            entered = np.count_nonzero(kinds[support] == kinds[j])
            prices[kinds == kinds[j]] = feature_price(rivals[kinds[j]] // (entered + 1))
    chosen = np.array(support, np.int64)
    noise = math.sqrt(max(residual, 0) / max(freedom - len(chosen), 1))
    fit = SparseFit(chosen, pull[chosen], np.tril(rows[: len(chosen), chosen].T), noise)
    return SparseFit(chosen, fit.solve(pull[chosen]), fit.factor, noise)


def forward_fit(
    X: Matrix, y: Array, kept: Mask, most: int | None = None, index: Index | None = None
) -> Fit:
    """The same on the kept targets, beside an intercept. Target i belongs to row index[i] of X."""
    (n_rows, d), n = X.shape, int(kept.sum())
    if n == 0:
        return Fit(np.zeros(d))
    rows, level = np.flatnonzero(kept) if index is None else index[kept], float(y[kept].mean())
    counts, centred = np.bincount(rows, minlength=n_rows).astype(np.float64), y[kept] - level
    means, squares = X.correlate(counts) / n, X.squared_norms(counts)
    norms = squares - n * means**2
    norms[norms <= _EXACT * squares] = 0

    def gram_column(j: int) -> Array:
        return X.correlate(counts * (X.columns(np.array([j]))[:, 0] - means[j]))

    pull = X.correlate(np.bincount(rows, centred, n_rows).astype(np.float64))
    fit = forward_selection(gram_column, norms, pull, float(centred @ centred), n - 1, most)
    w = np.zeros(d)
    w[fit.support] = fit.weights
    return Fit(w, level - float(means @ w))
