"""SRLE2 by listing every support, set of rows and face of the ℓ1 ball: the tests' reference."""

from fractions import Fraction
from itertools import combinations, product

import numpy as np

from pessopt.problems.regression import Fit


def supports(problem):
    """The columns of every choice of `sparsity` groups that holds the included columns."""
    grouped = {j for group in problem.groups for j in group}
    groups = [*problem.groups, *((j,) for j in range(problem.X.shape[1]) if j not in grouped)]
    for chosen in combinations(groups, problem.sparsity):
        columns = sorted(j for group in chosen for j in group)
        if set(problem.include) <= set(columns):
            yield columns


def ranked_fits(problem):
    """The optimal `Fit` on each support, best first."""
    X, n = problem.X.dense(), len(problem.y)
    kept = [list(rows) for rows in combinations(range(n), n - problem.trim)]
    fits = (
        min((f for rows in kept for f in _candidates(problem, X, S, rows)), key=problem.objective)
        for S in supports(problem)
    )
    return sorted(fits, key=problem.objective)


def enumerate_regression(problem):
    """The optimal `Fit` of a tiny problem; `problem.objective(fit)` is the optimum."""
    return ranked_fits(problem)[0]


def rational_optimum(problem):
    """The optimum with no rounding at all, for a problem with no ridge, ball or row weights."""
    X, n = problem.X.dense(), len(problem.y)
    table = np.vectorize(Fraction)(np.c_[X, np.ones(n), problem.y])
    costs = []
    for rows in combinations(range(n), n - problem.trim):
        products = table[list(rows)].T @ table[list(rows)]
        for support in supports(problem):
            columns = [*support, *[-2] * problem.intercept, -1]
            gram = products[np.ix_(columns, columns)]
            while len(gram) > 1:
                gram = gram[1:, 1:] - np.outer(gram[0, 1:], gram[0, 1:]) / (gram[0, 0] or 1)
            costs.append(gram[0, 0])
    return float(min(costs) / n)


def _candidates(problem, X, support, rows):
    """Feasible points, among them the best one for this support and these rows."""
    A, y = X[np.ix_(rows, support)], problem.y[rows]
    v = np.ones(len(rows)) if problem.row_weights is None else problem.row_weights[rows]
    share = problem.intercept * v / (v.sum() or 1)
    means, mean, root = share @ A, share @ y, np.sqrt(v)
    A = np.vstack(
        [(A - means) * root[:, None], np.sqrt(len(X) * problem.ridge) * np.eye(len(support))]
    )
    y = np.concatenate([(y - mean) * root, np.zeros(len(support))])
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
    scale[scale < 1e-14] = np.inf  # a constant column, once centred
    return np.linalg.lstsq(A / scale, y, rcond=1e-13)[0] / scale


def _on_face(A, y, signs, radius):
    """Least squares with signs·w = radius, and w zero wherever the sign is."""
    corners = radius * np.diag(signs)[signs != 0]
    if len(corners) == 0:
        return np.zeros(len(signs))
    edges = (corners[1:] - corners[0]).T
    return corners[0] + edges @ _least_squares(A @ edges, y - A @ corners[0])
