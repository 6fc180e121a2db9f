"""The flags that define a regression."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Required, TypedDict

from pessopt.errors import require
from pessopt.files import FilePath

if TYPE_CHECKING:
    from numpy.typing import ArrayLike
    from pandas import DataFrame

    from pessopt.arrays import Array
    from pessopt.logs.regressors import RegressionData
    from pessopt.problems.naming import FeatureFinder
    from pessopt.problems.regression import RegressionProblem

Columns = Sequence[str] | Iterable[str | int]
Groups = Sequence[str] | Iterable[Iterable[str | int]]


class RegressionKeywords(TypedDict, total=False):
    """The keywords of `regression_problem`."""

    target: str | None
    sparsity: Required[int]
    trim: int | None
    corruption: float | None
    ridge: float
    l1: float | None
    intercept: bool
    include: Columns
    groups: Groups
    group_text: bool
    sample_weight: str | ArrayLike | None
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
    include: Columns = (),
    groups: Groups = (),
    group_text: bool = False,
    sample_weight: str | ArrayLike | None = None,
    drop: Sequence[str] = (),
    drop_incomplete: bool = False,
    categories: Sequence[str] = (),
) -> RegressionProblem:
    """The SRLE2 problem on a table, or on arrays X and y.

    Args:
        X: A table (CSV, TSV, Parquet or a workbook) with a row for each observation.
        target: The column to predict. Rows where it is blank are left out.
        sparsity: The most nonzero weights, or the most groups.
        trim: How many rows the fit may leave out (default: none).
        corruption: The same as a share of the rows, rounded down.
        ridge: The penalty on the squared weights (default: 0).
        l1: The largest sum of absolute weights (default: no limit).
        intercept: Fit an intercept, neither penalised nor counted (the default).
        include: Columns that are always in the support. They count towards `sparsity`.
        groups: Columns that enter together and count as one, such as a+b,c+d+e, or a list of
            lists. Every other column stands alone.
        group_text: Make each text column's indicators a group.
        sample_weight: The column that holds a weight on each row's squared residual, or an array
            in the order of the rows. The index of a Series is ignored.
        drop: Columns to leave out.
        drop_incomplete: Leave out rows with a blank or infinite feature.
        categories: Columns whose values are labels, even if they look like numbers.
    """
    from pessopt.logs.regressors import read_regression_data
    from pessopt.problems.matrix import DenseMatrix
    from pessopt.problems.regression import RegressionProblem, trim_count

    require(trim is None or corruption is None, "give either `trim` or `corruption`, not both")
    require(
        corruption is None or 0 <= corruption < 1,
        f"`corruption` is {corruption}; give a share of the rows, at least 0 and below 1",
    )
    data = read_regression_data(X, y, target, drop, drop_incomplete, categories)
    weights = None
    if sample_weight is not None:
        data, weights = _with_weights(data, sample_weight)
    if trim is None:
        trim = trim_count(corruption or 0.0, len(data.targets))
    finder = _finder(data)
    together = finder.groups(groups)
    if group_text:
        grouped = {j for group in together for j in group}
        loose = (tuple(j for j in js if j not in grouped) for js in finder.by_source.values())
        together += tuple(group for group in loose if len(group) > 1)
    return RegressionProblem(
        DenseMatrix(data.values),
        data.targets,
        sparsity,
        trim,
        ridge,
        math.inf if l1 is None else l1,
        intercept,
        replace(data.labels, encode=data.encoder.encode),
        finder.features(include, "include"),
        together,
        weights,
    ).checked_range()


def _finder(data: RegressionData) -> FeatureFinder:
    from pessopt.problems.naming import FeatureFinder

    return FeatureFinder(data.labels.features, data.encoder.sources, data.encoder.array_width > 0)


def _with_weights(data: RegressionData, given: str | ArrayLike) -> tuple[RegressionData, Array]:
    """The weights of the rows that are fitted. A column of weights is no feature."""
    import numpy as np

    from pessopt.problems.regression import row_weights_of

    labels, encoder = data.labels, data.encoder
    if not isinstance(given, str):
        weights = row_weights_of(given, len(labels.positions) + len(labels.omitted))
        return data, weights[np.asarray(labels.positions)]
    j = _finder(data).features(given, "sample_weight")[0]
    name = encoder.sources[j]
    require(name in encoder.columns, f"`sample_weight` names {name!r}, a text column; give numbers")
    require(len(encoder.sources) > 1, "there is no column beside the weights; give a feature")
    encoder = replace(encoder, columns=[column for column in encoder.columns if column != name])
    labels, values = replace(labels, features=encoder.names), np.delete(data.values, j, axis=1)
    return replace(data, values=values, labels=labels, encoder=encoder), data.values[:, j].copy()
