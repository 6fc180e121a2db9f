"""The exact fit on chosen columns and rows."""

import numpy as np

from pessopt.arrays import Array, Index, Mask
from pessopt.problems.regression import Fit, RegressionProblem
from pessopt.solvers.regression.orthogonal import noise_of, orthonormalise, weighted_vectors
from pessopt.solvers.regression.search.quadratic import follow_lasso_path


class Factored:
    """The QR factors of the intercept's column and `columns`, with a row for each ridge penalty."""

    def __init__(self, problem: RegressionProblem, columns: Index, kept: Mask | None) -> None:
        self._problem, self._columns = problem, columns
        self._rows = problem.row_scale > 0 if kept is None else kept & (problem.row_scale > 0)
        self._root_ridge, p = np.sqrt(len(problem.y) * problem.ridge), len(columns)
        vectors, self.origin = weighted_vectors(problem, columns, self._rows, 2 * p + 1)
        n, noise = vectors.shape[1] - p - 1, noise_of(vectors, self.origin)
        np.fill_diagonal(vectors[1:-1, n - p :], self._root_ridge)
        self.target = vectors[-1, :n]
        self.data = vectors[:, :n].copy() if problem.l1 < np.inf else None  # the target last
        self.independent = orthonormalise(vectors[:-1], noise, n) > 0
        self.basis, self.inverse = vectors[:-1, :n], vectors[:-1, n:]

    def moved(self, fit: Fit, step: Array) -> Fit:
        weights = fit.weights.copy()
        weights[self._columns] += step[1:]
        return Fit(weights, float(fit.intercept + (step[0] - self.origin[1:-1] @ step[1:])))

    def residual(self, fit: Fit) -> Array:
        kept = self._problem.weighted_residuals(fit)[self._rows]
        return np.append(kept, -self._root_ridge * fit.weights[self._columns])


def refit(problem: RegressionProblem, fit: Fit) -> Fit:
    """The best point on the groups that `fit` uses and on the rows that it keeps."""
    return best_fit(problem, problem.used_groups(fit), problem.kept(fit))[0]


def best_fit(
    problem: RegressionProblem, groups: Index, kept: Mask | None = None
) -> tuple[Fit, float]:
    """The best point on these groups and rows, and a lower bound on its objective there.

    The bound falls short where no weights in double precision reach the true minimum.
    """
    weights, n = np.zeros(problem.X.shape[1]), len(problem.y)
    if kept is not None and not problem.row_scale[kept].any():
        return Fit(weights), 0.0
    factored = Factored(problem, problem.columns_of(groups), kept)
    basis, inverse, data = factored.basis, factored.inverse, factored.data
    empty, target = Fit(weights, float(factored.origin[-1])), basis @ factored.target
    step = target @ inverse
    if data is None or np.abs(step[1:]).sum() <= problem.l1:
        fit = factored.moved(empty, step)
        left = factored.residual(fit)  # one round of iterative refinement, on the data as given
        along = basis @ left
        left -= along @ basis
        return factored.moved(fit, along @ inverse), float(left @ left) / n
    factor = data[1:] @ basis.T
    lower = np.ascontiguousarray(factor[:, 1:])  # with the intercept projected out
    mu = follow_lasso_path(lower @ lower.T, lower, float(problem.l1), step[1:])
    step[0] = (target[0] - step[1:] @ factor[:-1, 0]) * inverse[0, 0]
    fit = factored.moved(empty, step)
    # In the ball, adding 2(g·w − μ·l1) with |g| ≤ μ only lowers the cost. Minimise that freely.
    left = factored.residual(fit)
    pull, w = data[:-1] @ left, step[1:]
    tilt = np.where(w == 0, pull[1:].clip(-mu, mu), mu * np.sign(w))
    pull[1:] -= tilt
    gain = inverse[factored.independent] @ pull
    return fit, float(left @ left + 2 * (tilt @ w - mu * problem.l1) - gain @ gain) / n
