"""The exact fit on chosen columns and rows."""

import numpy as np

from pessopt.arrays import Array, Index, Mask
from pessopt.problems.regression import Fit, RegressionProblem
from pessopt.solvers.regression.orthogonal import orthonormalise, weighted_vectors
from pessopt.solvers.regression.search.quadratic import follow_lasso_path


def refit(problem: RegressionProblem, fit: Fit) -> Fit:
    """The best point on the groups that `fit` uses and on the rows that it keeps."""
    return best_fit(problem, problem.used_groups(fit), problem.kept(fit))[0]


def best_fit(
    problem: RegressionProblem, groups: Index, kept: Mask | None = None
) -> tuple[Fit, float]:
    """The best point on these groups and rows, and a lower bound on its objective there.

    The bound falls short where no weights in double precision reach the true minimum.
    """
    columns, scale = problem.columns_of(groups), problem.row_scale
    rows = scale > 0 if kept is None else kept & (scale > 0)
    weights, total = np.zeros(problem.X.shape[1]), len(problem.y)
    if not rows.any():
        return Fit(weights), 0.0
    p, n, root_ridge = len(columns), np.count_nonzero(rows), np.sqrt(total * problem.ridge)
    vectors, origin, noise = weighted_vectors(problem, columns, rows, spare=2 * p + 1)
    np.fill_diagonal(vectors[1:-1, n:], root_ridge)  # the ridge is p more rows
    data = vectors[:, : n + p].copy() if problem.l1 < np.inf else vectors[:, : n + p]
    orthonormalise(vectors[:-1], noise, n + p)
    basis, inverse = vectors[:-1, : n + p], vectors[:-1, n + p :]

    def moved(fit: Fit, step: Array) -> Fit:
        weights = fit.weights.copy()
        weights[columns] += step[1:]
        return Fit(weights, float(fit.intercept + step[0] - origin[1:-1] @ step[1:]))

    def residual(fit: Fit) -> Array:
        return np.append(problem.weighted_residuals(fit)[rows], -root_ridge * fit.weights[columns])

    empty, target = Fit(weights, float(origin[-1])), basis @ data[-1]
    step = target @ inverse
    if np.abs(step[1:]).sum() <= problem.l1:
        fit = moved(empty, step)
        left = residual(fit)  # one round of iterative refinement, on the data as given
        along = basis @ left
        left -= along @ basis
        return moved(fit, along @ inverse), float(left @ left) / total
    factor = data[1:] @ basis.T
    lower = np.ascontiguousarray(factor[:, 1:])  # with the intercept projected out
    mu = follow_lasso_path(lower @ lower.T, lower, float(problem.l1), step[1:])
    step[0] = (target[0] - step[1:] @ factor[:-1, 0]) * inverse[0, 0]
    fit = moved(empty, step)
    # In the ball, adding 2(g·w − μ·l1) with |g| ≤ μ only lowers the cost. Minimise that freely.
    left = residual(fit)
    pull, w = data[:-1] @ left, step[1:]
    tilt = np.where(w == 0, pull[1:].clip(-mu, mu), mu * np.sign(w))
    pull[1:] -= tilt
    gain = inverse[basis.any(axis=1)] @ pull
    return fit, float(left @ left + 2 * (tilt @ w - mu * problem.l1) - gain @ gain) / total
