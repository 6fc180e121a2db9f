"""The robust scale of a fit's residuals, and the rows that it flags, as robustbase's ltsReg does.

The method is Rousseeuw and Leroy's reweighting. The small-sample factors are those of Pison,
Van Aelst and Willems, "Small sample corrections for LTS and MCD".
"""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from pessopt.arrays import Mask
from pessopt.problems.regression import Fit, RegressionProblem
from pessopt.solvers.regression.refit import best_fit

_NORMAL = NormalDist()
_CUTOFF = _NORMAL.inv_cdf(0.9875)
# A scale's simulated mean is 1 − a/xᵇ. Keys are (reweighted, intercept), and each holds (a, b) for
# α = 0.5 and then α = 0.875. With one feature x is N. With p features it is p, at N = 3p² and 5p².
_ONE_FEATURE = {
    (False, True): ((1.879243, 0.650789), (1.759563, 1.030442)),
    (False, False): ((0.981986, 0.697630), (0.733357, 1.062416)),
    (True, True): ((4.884645, 1.463402), (1.479426, 1.031675)),
    (True, False): ((1.883224, 1.403619), (0.526112, 0.926325)),
}
_MORE_FEATURES = {
    (False, True): (
        ((0.746946, 0.562649), (0.535478, 0.543323)),
        ((0.458580, 1.122361), (0.267178, 1.102248)),
    ),
    (False, False): (
        ((0.487338, 0.405511), (0.340762, 0.379724)),
        ((0.251779, 0.883967), (0.146660, 0.862929)),
    ),
    (True, True): (
        ((0.773366, 2.020140), (0.337572, 2.020375)),
        ((0.474175, 1.396817), (0.276640, 1.425432)),
    ),
    (True, False): (
        ((0.417575, 1.839589), (0.175754, 1.831381)),
        ((0.267523, 1.175600), (0.161201, 1.216750)),
    ),
}


class Reweighted(NamedTuple):
    scale: float  # infinite if the rows are too few for the columns to give one
    outliers: Mask


def reweighted(problem: RegressionProblem, fit: Fit) -> Reweighted:
    """Flag rows by the fit's own scale, fit its features to the others, and flag by that fit."""
    live, groups = problem.row_scale > 0, problem.used_groups(fit)
    n, p = int(live.sum()), len(fit.support) + problem.intercept
    h, sizes = n - problem.trim, np.abs(problem.weighted_residuals(fit))
    if h <= p:
        return Reweighted(math.inf, np.zeros(len(live), bool))
    squares = float(np.sum(np.sort(sizes[live])[:h] ** 2))
    if squares / len(live) <= problem.tolerance(0.0):  # an exact fit
        rounding = 1e-12 * np.abs(problem.y * problem.row_scale)
        return Reweighted(0.0, sizes > np.maximum(rounding, 10 * math.sqrt(squares)))
    if h == n:
        scale = math.sqrt(squares / (n - p))
    else:
        scale = math.sqrt(squares / h) * _consistency(h / n) * _correction(problem, n, p, False)
    inliers = sizes <= _CUTOFF * scale
    count = np.count_nonzero(inliers & live)
    if scale == math.inf:
        return Reweighted(scale, ~inliers)
    if problem.trim:  # ltsReg keeps the residuals of plain least squares
        sizes = np.abs(problem.weighted_residuals(best_fit(problem, groups, inliers)[0]))
    scale = math.sqrt(sizes[inliers] @ sizes[inliers] / max(count - 1, 1))
    if count < n:
        scale *= _consistency(count / n) * _correction(problem, n, p, True)
    return Reweighted(scale, sizes > _CUTOFF * scale)


def _consistency(share: float) -> float:
    """A normal variable's deviation, over that of its central `share`."""
    edge = _NORMAL.inv_cdf((1 + share) / 2)
    return 1 / math.sqrt(1 - 2 * edge * _NORMAL.pdf(edge) / share)


def _correction(problem: RegressionProblem, n: int, p: int, is_reweighted: bool) -> float:
    """α runs from 0.5, where (N + p + 1)/2 rows are kept, to 1, where all are."""
    key, features = (is_reweighted, bool(problem.intercept)), p - problem.intercept
    if features <= 1:
        biases = [a / n**b for a, b in _ONE_FEATURE[key]]
    else:
        along = math.log(n / (3 * features**2)) / math.log(5 / 3)
        biases = [
            (a / features**b) ** (1 - along) * (c / features**d) ** along
            for (a, b), (c, d) in _MORE_FEATURES[key]
        ]
    alpha = 1 - problem.trim / (2 * max(n - (n + p + 1) // 2, 1))
    mean = 1 - float(np.interp(alpha, (0.5, 0.875, 1.0), (*biases, 0.0)))
    return 1 / mean if mean > 0 else math.inf
