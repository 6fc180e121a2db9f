"""A quick local search for the screening problem. It proves nothing."""

import math
from collections.abc import Iterable

import numpy as np

from pessopt.arrays import Array, Mask
from pessopt.clock import Clock
from pessopt.problems.matrix import Matrix
from pessopt.problems.regression import Fit
from pessopt.problems.screening import ScreeningProblem, without_largest

_ROUNDS = 4  # from each start; the kept set has nearly always settled by the third
_ROUNDING = 1e-10  # of a sum of squares: less than this share of it is taken for zero


def feature_price(n_features: int) -> float:
    """What the best of this many idle features gains, in units of the noise's variance."""
    return 2 * math.log(n_features + 1) + 2


def forward_fit(X: Matrix, y: Array, kept: Mask, sparsity: int) -> Fit:
    """Least squares with an intercept on the kept rows, adding features that beat chance."""
    n, d = int(kept.sum()), X.shape[1]
    if n == 0:
        return Fit(np.zeros(d))
    left = np.where(kept, y - y[kept].mean(), 0.0)
    basis, support = [kept / math.sqrt(n)], []
    norms, total = X.squared_norms(kept * 1.0), float(left @ left)
    unexplained, pull = norms.copy(), X.correlate(left)
    overlap = X.correlate(basis[0])
    while len(support) < sparsity and (rest := float(left @ left)) > _ROUNDING * total:
        unexplained -= overlap**2
        gains = pull**2 / np.where(unexplained > _ROUNDING * norms, unexplained, np.inf)
        j = int(gains.argmax())
        if gains[j] * (n - len(basis) - 1) <= feature_price(d) * max(rest - gains[j], 1e-300):
            break
        column, earlier = X.columns(np.array([j]))[:, 0] * kept, np.array(basis)
        column -= (earlier @ column) @ earlier
        column /= np.linalg.norm(column)
        overlap, along = X.correlate(column), column @ left
        left, pull = left - along * column, pull - along * overlap
        basis.append(column)
        support.append(j)
    columns, weights = X.columns(np.array(support, np.int64))[kept], np.zeros(d)
    centre = columns.mean(axis=0)
    size = np.sqrt(norms[support])
    weights[support] = (
        np.linalg.lstsq((columns - centre) / size, y[kept] - y[kept].mean())[0] / size
    )
    return Fit(weights, float(y[kept].mean() - centre @ weights[support]))


def fit_steps(problem: ScreeningProblem, kept: Mask) -> list[Fit]:
    return [forward_fit(s.X, s.y, kept[s.episode], problem.sparsity) for s in problem.steps]


def concentrate(problem: ScreeningProblem, suspicions: Iterable[Array], clock: Clock) -> list[Fit]:
    """Alternate between fitting the kept episodes and keeping the best fitted.

    Each suspicion ranks the episodes, and gives a start that leaves out its highest. Once the clock
    has run out, the best fits so far are returned; the first fit is always made.
    """
    best: list[Fit] = []
    least, tried = math.inf, set()
    for scores in suspicions:
        for _ in range(_ROUNDS):
            kept = without_largest(scores, problem.trim)
            if best and (clock.expired or kept.tobytes() in tried):
                break
            tried.add(kept.tobytes())
            fits = fit_steps(problem, kept)
            scores = problem.misfits(fits)
            if (cost := problem.objective(fits)) < least or not best:
                best, least = fits, cost
    return best
