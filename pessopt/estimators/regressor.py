"""SRLE1, SRLE2 and SRLE3 behind scikit-learn's interface."""

import math
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from pessopt.arrays import Array
from pessopt.errors import require
from pessopt.problems.matrix import DenseMatrix
from pessopt.problems.regression import Fit, RegressionProblem, trim_count
from pessopt.problems.result import Result
from pessopt.solvers.options import Options
from pessopt.solvers.regression.solve import solve_regression

_PROOF_SECONDS = 1.0


def rows_to_trim(corruption: float, n: int) -> int:
    require(0 <= corruption < 1, f"corruption is {corruption}; give a share, from 0 to below 1")
    return trim_count(corruption, n)


def point_of(result: Result[Fit]) -> Fit:
    if result.point is None:
        raise RuntimeError(
            f"{result.solver} stopped with no fit; raise time_limit. {result.message}"
        )
    return result.point


def _solve_briefly(problem: RegressionProblem, options: Options) -> Result[Fit]:
    """Grid searches fit many times, so by default the proof after the heuristic is kept short."""
    if (options.solver, options.oracle, options.time_limit) != ("auto", "srle2", None):
        return solve_regression(problem, options)
    found = solve_regression(problem, replace(options, solver="heuristic"))
    if found.interrupted:
        return found
    proof = solve_regression(problem, replace(options, time_limit=_PROOF_SECONDS), found.point)
    return replace(proof, seconds=found.seconds + proof.seconds)


class LinearRegressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """What the plain and the cross-validated regressor share."""

    ridge: float
    l1: float | None
    fit_intercept: bool
    method: str
    solver: str
    time_limit: float | None
    random_state: int | None

    def _validated(self, X: Any, y: Any) -> tuple[Array, Array]:
        X, y = validate_data(self, X, y, dtype=np.float64, order="C", y_numeric=True)
        return X, np.ascontiguousarray(y, np.float64)

    def _problem(self, X: Array, y: Array, sparsity: int, trim: int) -> RegressionProblem:
        l1 = math.inf if self.l1 is None else self.l1
        return RegressionProblem(
            DenseMatrix(X), y, sparsity, trim, self.ridge, l1, self.fit_intercept
        )

    def _options(self) -> Options:
        seed = self.random_state or 0
        return Options(self.solver, time_limit=self.time_limit, seed=seed, oracle=self.method)

    def _solve(self, problem: RegressionProblem) -> Self:
        self.certificate_ = _solve_briefly(problem, self._options())
        fit = point_of(self.certificate_)
        self.coef_, self.intercept_ = fit.weights, float(fit.intercept)
        self.support_ = fit.weights != 0
        self.inlier_mask_ = ~np.isin(np.arange(len(problem.y)), problem.trimmed(fit))
        if self.certificate_.interrupted:
            raise KeyboardInterrupt  # the best fit stays, and a grid search around it stops
        return self

    def predict(self, X: Any) -> Array:
        check_is_fitted(self)
        predicted: Array = validate_data(self, X, dtype=np.float64, reset=False) @ self.coef_
        return predicted + self.intercept_


class SparseRobustRegressor(LinearRegressor):
    """Linear regression on a few features that ignores its worst rows.

    The parameters mean what the flags of `pessopt regress` mean.

    Args:
        sparsity: The most nonzero coefficients.
        corruption: The share of rows to trim, rounded down.
        trim: A count of rows to trim, which overrides `corruption`.
        ridge: The penalty on the squared coefficients.
        l1: The largest sum of absolute coefficients.
        fit_intercept: Fit an intercept, which is neither penalised nor counted.
        method: "srle2", "srle1" or "srle3".
        solver: "auto" (the heuristic, then a second for a proof), "search", "heuristic" or a MIP
            back end.
        time_limit: Seconds before the best fit so far is kept.
        random_state: A whole number. None counts as 0, so fits always repeat.

    Attributes:
        coef_: One for each feature.
        intercept_: 0.0 without `fit_intercept`.
        support_: True for each feature with a nonzero coefficient.
        inlier_mask_: False for each training row that the fit trims.
        certificate_: The solve's `status`, `objective`, proved `bound`, `gap` and `seconds`.
    """

    def __init__(
        self,
        sparsity: int = 5,
        *,
        corruption: float = 0.1,
        trim: int | None = None,
        ridge: float = 0.0,
        l1: float | None = None,
        fit_intercept: bool = True,
        method: str = "srle2",
        solver: str = "auto",
        time_limit: float | None = None,
        random_state: int | None = None,
    ) -> None:
        self.sparsity = sparsity
        self.corruption = corruption
        self.trim = trim
        self.ridge = ridge
        self.l1 = l1
        self.fit_intercept = fit_intercept
        self.method = method
        self.solver = solver
        self.time_limit = time_limit
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        X, y = self._validated(X, y)
        trim = rows_to_trim(self.corruption, len(y)) if self.trim is None else self.trim
        return self._solve(self._problem(X, y, self.sparsity, trim))
