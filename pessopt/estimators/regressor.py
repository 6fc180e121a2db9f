"""SRLE1, SRLE2 and SRLE3 behind scikit-learn's interface."""

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from pessopt.arrays import Array
from pessopt.errors import require
from pessopt.problems.labels import Labels
from pessopt.problems.matrix import DenseMatrix, SparseMatrix
from pessopt.problems.naming import Column, FeatureFinder
from pessopt.problems.regression import Fit, RegressionProblem, row_weights_of, trim_count
from pessopt.problems.result import Result
from pessopt.solvers.options import Options
from pessopt.solvers.regression.outliers import reweighted
from pessopt.solvers.regression.solve import solve_regression

_PROOF_SECONDS = 1.0


def rows_to_trim(corruption: float, n: int) -> int:
    require(0 <= corruption < 1, f"corruption is {corruption}; give a share, from 0 to below 1")
    return trim_count(corruption, n)


def matrix_of(X: Any) -> DenseMatrix | SparseMatrix:
    return DenseMatrix(X) if isinstance(X, np.ndarray) else SparseMatrix(X)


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
    found = solve_regression(problem, replace(options, solver="heuristic", best=1))
    if found.interrupted:
        return found
    proof = solve_regression(problem, replace(options, time_limit=_PROOF_SECONDS), found.point)
    return replace(proof, seconds=found.seconds + proof.seconds)


class LinearRegressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """What the plain and the cross-validated regressor share."""

    ridge: float
    l1: float | None
    fit_intercept: bool
    include: Iterable[Column]
    groups: Iterable[Iterable[Column]]
    best: int
    method: str
    solver: str
    time_limit: float | None
    random_state: int | None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _problem(self, X: Any, y: Any, sample_weight: Any) -> RegressionProblem:
        """The validated problem, with every feature allowed and no row trimmed."""
        X, y = validate_data(
            self, X, y, accept_sparse="csc", dtype=np.float64, order="C", y_numeric=True
        )
        named = hasattr(self, "feature_names_in_")
        names = list(self.feature_names_in_) if named else [f"x{j}" for j in range(X.shape[1])]
        finder = FeatureFinder(names, names, is_array=not named)
        return RegressionProblem(
            matrix_of(X),
            np.ascontiguousarray(y, np.float64),
            X.shape[1],
            0,
            self.ridge,
            math.inf if self.l1 is None else self.l1,
            self.fit_intercept,
            Labels(names),
            finder.features(self.include, "include"),
            finder.groups(self.groups),
            None if sample_weight is None else row_weights_of(sample_weight, len(y)),
        ).checked_range()

    def _options(self) -> Options:
        seed = self.random_state or 0
        return Options(
            self.solver, time_limit=self.time_limit, seed=seed, oracle=self.method, best=self.best
        )

    def _solve(self, problem: RegressionProblem) -> Self:
        self.certificate_ = _solve_briefly(problem, self._options())
        fit = point_of(self.certificate_)
        self.coef_, self.intercept_ = fit.weights, float(fit.intercept)
        self.support_, self.inlier_mask_ = fit.weights != 0, problem.kept(fit)
        self.residuals_ = problem.residuals(fit)
        self.scale_, self.outliers_ = reweighted(problem, fit)
        self.alternatives_ = list(self.certificate_.alternatives)
        if self.certificate_.interrupted:
            raise KeyboardInterrupt  # the best fit stays, and a grid search around it stops
        return self

    def predict(self, X: Any) -> Array:
        check_is_fitted(self)
        X = validate_data(self, X, accept_sparse=("csr", "csc"), dtype=np.float64, reset=False)
        predicted: Array = X @ self.coef_ + self.intercept_
        return predicted


class SparseRobustRegressor(LinearRegressor):
    """Linear regression on a few features that ignores its worst rows.

    The parameters mean what the flags of `pessopt regress` mean.

    Args:
        sparsity: The most nonzero coefficients, or the most groups.
        corruption: The share of rows to trim, rounded down.
        trim: A count of rows to trim, which overrides `corruption`.
        ridge: The penalty on the squared coefficients.
        l1: The largest sum of absolute coefficients.
        fit_intercept: Fit an intercept, which is neither penalised nor counted.
        include: Features, by name or position, that are always in the support and count in it.
        groups: Lists of features that enter together and count as one.
        best: How many of the best distinct supports to list in `alternatives_`.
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
        residuals_: Target minus prediction, for each training row.
        scale_: The robust standard deviation of the residuals, after reweighting.
        outliers_: True for each training row that R's ltsReg would flag.
        alternatives_: With `best`, pairs of an objective and a `Fit`, best first.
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
        include: Iterable[Column] = (),
        groups: Iterable[Iterable[Column]] = (),
        best: int = 1,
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
        self.include = include
        self.groups = groups
        self.best = best
        self.method = method
        self.solver = solver
        self.time_limit = time_limit
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """`sample_weight` multiplies each row's squared residual, before any are trimmed."""
        problem = self._problem(X, y, sample_weight)
        trim = rows_to_trim(self.corruption, len(problem.y)) if self.trim is None else self.trim
        return self._solve(replace(problem, sparsity=self.sparsity, trim=trim))
