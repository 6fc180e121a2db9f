"""The exact fit on a chosen support and rows."""

import numpy as np

from pessopt.problems.regression import Fit, RegressionProblem
from pessopt.solvers.regression.search.quadratic import follow_lasso_path
from pessopt.solvers.regression.search.rows import keep_smallest


def refit(problem: RegressionProblem, fit: Fit) -> Fit:
    """The best point on the support of `fit` and on the rows that it keeps."""
    support, n = fit.support, len(problem.y)
    p = len(support)
    data = np.empty((n, p + 1))
    data[:, :p], data[:, p] = problem.X.columns(support), problem.y
    kept = np.empty(n)
    residual = problem.y - fit.intercept - data[:, :p] @ fit.weights[support]
    keep_smallest(residual, n - int(problem.trim), kept)
    data, origin = data[kept > 0], np.zeros(p + 1)
    if problem.intercept:
        origin = data[0] + (data - data[0]).mean(axis=0)  # exact for a constant column
        data -= origin
    if problem.ridge > 0:
        data = np.vstack([data, np.sqrt(n * problem.ridge) * np.eye(p, p + 1)])
    scale = np.abs(data[:, :p]).max(axis=0, initial=0)
    scale[scale == 0] = np.inf
    w = np.linalg.lstsq(data[:, :p] / scale, data[:, p], rcond=1e-14)[0] / scale
    if np.abs(w).sum() > problem.l1:
        vectors = np.ascontiguousarray(np.transpose(np.linalg.qr(data, mode="r")))
        follow_lasso_path(vectors @ vectors.T, vectors, float(problem.l1), w)
    weights = np.zeros(len(fit.weights))
    weights[support] = w
    return Fit(weights, float(origin[p] - origin[:p] @ w) if problem.intercept else 0.0)
