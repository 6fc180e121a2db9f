"""SRLE2 by listing every support, set of rows and face of the ℓ1 ball: the tests' reference."""

from itertools import combinations, product

import numpy as np

from pessopt.problems.regression import Fit


def enumerate_regression(problem):
    """The optimal `Fit` of a tiny problem; `problem.objective(fit)` is the optimum."""
    X = problem.X.dense()
    n, d = X.shape
    fits = (
        fit
        for support in combinations(range(d), problem.sparsity)
        for rows in combinations(range(n), n - problem.trim)
        for fit in _candidates(problem, X, list(support), list(rows))
    )
    return min(fits, key=problem.objective)


def _candidates(problem, X, support, rows):
    """Feasible points, among them the best one for this support and these rows."""
    A, y = X[np.ix_(rows, support)], problem.y[rows]
    means, mean = (A.mean(axis=0), y.mean()) if problem.intercept else (np.zeros(len(support)), 0.0)
    A = np.vstack([A - means, np.sqrt(len(X) * problem.ridge) * np.eye(len(support))])
    y = np.concatenate([y - mean, np.zeros(len(support))])
    points = [_least_squares(A, y)]
    if np.abs(points[0]).sum() > problem.l1:
        points = [
            _on_face(A, y, np.array(s), problem.l1)
            for s in product((-1, 0, 1), repeat=len(support))
        ]
    for w in points:
        if np.abs(w).sum() <= problem.l1 * (1 + 1e-10):
            weights = np.zeros(X.shape[1])
            weights[support] = w
            yield Fit(weights, float(mean - means @ w))


def _least_squares(A, y):
    scale = np.linalg.norm(A, axis=0)
    scale[scale == 0] = 1
    return np.linalg.lstsq(A / scale, y, rcond=1e-13)[0] / scale


def _on_face(A, y, signs, radius):
    """Least squares with signs·w = radius, and w zero wherever the sign is."""
    corners = radius * np.diag(signs)[signs != 0]
    if len(corners) == 0:
        return np.zeros(len(signs))
    edges = (corners[1:] - corners[0]).T
    return corners[0] + edges @ _least_squares(A @ edges, y - A @ corners[0])
