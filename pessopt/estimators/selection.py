"""Cross-validation that poisoned validation rows cannot steer."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import numpy as np
from joblib import Parallel, delayed
from sklearn.metrics import make_scorer
from sklearn.model_selection import KFold, check_cv

from pessopt.arrays import Array, Index
from pessopt.errors import require
from pessopt.estimators.path import default_sparsities, solve_grid
from pessopt.estimators.regressor import LinearRegressor, matrix_of, point_of, rows_to_trim
from pessopt.problems.matrix import DenseMatrix, SparseMatrix
from pessopt.problems.naming import Column
from pessopt.problems.regression import RegressionProblem

_EXACT = 100  # times the targets' rounding: held-out errors this small are all equally exact


def trimmed_squared_error(y_true: Any, y_pred: Any, *, corruption: float) -> float:
    """The mean squared residual, without the largest `corruption` share."""
    sizes = np.sort(np.abs(np.ravel(y_true) - np.ravel(y_pred)))
    return float(np.mean(sizes[: len(sizes) - rows_to_trim(corruption, len(sizes))] ** 2))


def trimmed_scorer(corruption: float = 0.25) -> Any:
    """A `scoring` for grid searches. Give a share that the poison in no validation fold exceeds."""
    return make_scorer(trimmed_squared_error, greater_is_better=False, corruption=corruption)


class SparseRobustRegressorCV(LinearRegressor):
    """`SparseRobustRegressor` with its sparsity and corruption chosen by cross-validation.

    Each candidate's held-out residuals are pooled over the folds and trimmed by the largest of
    `corruptions`. The least sparsity within one standard error of the best is then fitted to all
    rows by `solver`. The folds use the heuristic.

    Args:
        sparsities: Candidates (default: 1 to 30, as far as the data's size allows).
        corruptions: Candidate shares of rows to trim. The largest must cover the poison.
        cv: A number of shuffled folds, or any scikit-learn splitter.
        n_jobs: Folds fitted at once.

    Attributes:
        sparsity_: The chosen sparsity, one of `sparsities_`.
        corruption_: The chosen share, one of `corruptions_`.
        cv_errors_: The trimmed held-out error, by sparsity and corruption.

    The other parameters and attributes are those of `SparseRobustRegressor`.
    """

    def __init__(
        self,
        sparsities: Sequence[int] | None = None,
        *,
        corruptions: Sequence[float] = (0.0, 0.05, 0.15, 0.25),
        cv: Any = 5,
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
        n_jobs: int | None = None,
    ) -> None:
        self.sparsities = sparsities
        self.corruptions = corruptions
        self.cv = cv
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
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, groups: Any = None, sample_weight: Any = None) -> Self:
        """Here `groups` labels the rows, for a splitter that keeps them together."""
        whole = self._problem(X, y, sample_weight)
        y = whole.y
        sizes = default_sparsities(whole) if self.sparsities is None else self.sparsities
        self.sparsities_, self.corruptions_ = sorted(set(sizes)), sorted(set(self.corruptions))
        require(self.sparsities_ and self.corruptions_, "give at least one sparsity and corruption")
        trims = [rows_to_trim(share, len(y)) for share in self.corruptions_]
        splitter = check_cv(self.cv)
        if isinstance(self.cv, Integral):  # poison often comes in one run of rows
            splitter = KFold(self.cv, shuffle=True, random_state=self._options().seed)
        folds = Parallel(self.n_jobs)(
            delayed(self._held_out)(whole, train, test, trims)
            for train, test in splitter.split(y[:, None], y, groups)
        )
        residuals = np.sort(np.abs(np.concatenate(folds)), axis=0)
        kept = len(residuals) - rows_to_trim(self.corruptions_[-1], len(residuals))
        losses = np.minimum(residuals, residuals[kept - 1]) ** 2
        self.cv_errors_ = losses[:kept].mean(axis=0)

        best = np.unravel_index(self.cv_errors_.argmin(), self.cv_errors_.shape)
        # A trimmed mean's standard error comes from the winsorised sample.
        error = losses[:, best[0], best[1]].std() * np.sqrt(len(losses)) / kept
        rounding = (_EXACT * replace(whole, trim=trims[-1]).rounding) ** 2
        good = self.cv_errors_ <= self.cv_errors_[best] + error + rounding
        i = int(good.any(axis=1).argmax())
        k = int(self.cv_errors_[i].argmin())
        self.sparsity_, self.corruption_ = self.sparsities_[i], self.corruptions_[k]
        return self._solve(replace(whole, sparsity=self.sparsity_, trim=trims[k]))

    def _held_out(
        self, whole: RegressionProblem, train: Index, test: Index, trims: list[int]
    ) -> Array:
        """Weighted residuals, as (test rows, sparsities, corruptions)."""
        # All the poison may fall in the training rows, so they trim as many as the whole would.
        trims = [min(trim, len(train) // 2) for trim in trims]
        assert isinstance(whole.X, DenseMatrix | SparseMatrix)
        X, y, v = whole.X.values, whole.y, whole.row_weights
        problem = replace(
            whole, X=matrix_of(X[train]), y=y[train], row_weights=None if v is None else v[train]
        )
        options = replace(self._options(), solver="heuristic", best=1)
        fits = [
            point_of(result) for _, result in solve_grid(problem, self.sparsities_, trims, options)
        ]
        weights = np.column_stack([fit.weights for fit in fits])
        residuals: Array = y[test, None] - X[test] @ weights - [fit.intercept for fit in fits]
        residuals *= whole.row_scale[test, None]
        shape = (-1, len(self.sparsities_), len(trims))
        return residuals[whole.row_scale[test] > 0].reshape(shape)
