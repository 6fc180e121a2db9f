"""The flags that define a regression."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Required, TypedDict

from pessopt.errors import require
from pessopt.files import FilePath

if TYPE_CHECKING:
    from numpy.typing import ArrayLike
    from pandas import DataFrame

    from pessopt.problems.regression import RegressionProblem


class RegressionKeywords(TypedDict, total=False):
    """The keywords of `regression_problem`."""

    target: str | None
    sparsity: Required[int]
    trim: int | None
    corruption: float | None
    ridge: float
    l1: float | None
    intercept: bool
    drop: Sequence[str]
    drop_incomplete: bool
    categories: Sequence[str]


def regression_problem(
    X: FilePath | DataFrame | ArrayLike,
    y: ArrayLike | None = None,
    *,
    target: str | None = None,
    sparsity: int,
    trim: int | None = None,
    corruption: float | None = None,
    ridge: float = 0.0,
    l1: float | None = None,
    intercept: bool = True,
    drop: Sequence[str] = (),
    drop_incomplete: bool = False,
    categories: Sequence[str] = (),
) -> RegressionProblem:
    """The SRLE2 problem on a table, or on arrays X and y.

    Args:
        X: A table (CSV, TSV or Parquet) with a row for each observation.
        target: The column to predict. Rows where it is blank are left out.
        sparsity: The most nonzero weights.
        trim: How many rows the fit may leave out (default: none).
        corruption: The same as a share of the rows, rounded down.
        ridge: The penalty on the squared weights (default: 0).
        l1: The largest sum of absolute weights (default: no limit).
        intercept: Fit an intercept, neither penalised nor counted (the default).
        drop: Columns to leave out.
        drop_incomplete: Leave out rows with a blank or infinite feature.
        categories: Columns whose values are labels, even if they look like numbers.
    """
    from pessopt.logs.regressors import read_regression
    from pessopt.problems.matrix import DenseMatrix
    from pessopt.problems.regression import RegressionProblem, trim_count

    require(trim is None or corruption is None, "give either `trim` or `corruption`, not both")
    require(
        corruption is None or 0 <= corruption < 1,
        f"`corruption` is {corruption}; give a share of the rows, at least 0 and below 1",
    )
    values, targets, labels = read_regression(X, y, target, drop, drop_incomplete, categories)
    if trim is None:
        trim = trim_count(corruption or 0.0, len(targets))
    radius = math.inf if l1 is None else l1
    return RegressionProblem(
        DenseMatrix(values), targets, sparsity, trim, ridge, radius, intercept, labels
    )
