"""A regression's X and y, from arrays or a table."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pessopt.arrays import Array, Mask
from pessopt.errors import InputError, require
from pessopt.logs.cells import distinct_names
from pessopt.logs.features import identifies_rows, incomplete, indicators, typed
from pessopt.logs.tables import Places, Table, read_table, require_size
from pessopt.problems.labels import Labels
from pessopt.progress import logger


def read_regression(
    X: Any,
    y: Any,
    target: str | None,
    drop: Sequence[str],
    drop_incomplete: bool,
    categories: Sequence[str],
) -> tuple[Array, Array, Labels]:
    if isinstance(y, str) and target is None:
        y, target = None, y
    require((y is None) != (target is None), "name the target column with `target`, or give y")
    is_plain = isinstance(X, np.ndarray) and X.dtype.kind in "biuf" and X.ndim == 2
    table = _array_table(X) if isinstance(X, np.ndarray | list | tuple) else read_table(X)
    table = table.without(table.listed(drop, "`drop`"))
    if target is not None:
        target = table.role(target, "`target`")
        targets, table = table.numbers(target), table.without([target])
    else:
        targets = _targets(y, len(table))
    fault = "is infinite; give a number, or a blank to leave the row out"
    table.refuse(np.isinf(targets), target or "y", fault)
    require(table.names, f"{table.source} has no column beside the target; give a feature")

    table = typed(table, table.listed(categories, "`categories`"))
    kept = ~np.isnan(targets)
    if is_plain and kept.all() and not (len(drop) or len(categories)) and np.isfinite(X.sum()):
        values, names = np.ascontiguousarray(X, np.float64), table.names
    else:
        kept &= ~incomplete(table, None if drop_incomplete else kept)
        require(kept.any(), f"{table.source} has no complete row with a target; fill some in")
        values, names = _features(table if kept.all() else table.take(kept))
    return values, targets[kept], _labels(table, names, kept)


def _array_table(X: Any) -> Table:
    try:
        values = np.asarray(X)
    except ValueError as error:
        raise InputError("the rows of X differ in length; give (rows, features)") from error
    require(values.ndim == 2 and values.size, f"X has shape {values.shape}; give (rows, features)")
    columns = {f"x{j}": column for j, column in enumerate(values.T)}
    if values.dtype.kind in "biuf":
        return Table(columns, np.arange(len(values)), "X")
    return read_table(columns)


def _targets(y: Any, n: int) -> Array:
    try:
        targets = np.asarray(y, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"y must hold numbers ({error}); convert it") from error
    require(targets.shape in ((n,), (n, 1)), f"y has shape {targets.shape}; give one a row, {n}")
    return targets.ravel()


def _features(table: Table) -> tuple[Array, list[str]]:
    """Numbers as they are, and an indicator for every label."""
    levels = {name: indicators(table, name) for name in table.names if table.is_text(name)}
    names = [x for name in table.names for x in (levels[name].names if name in levels else [name])]
    require_size(len(table), len(names), "the features", "`drop` columns with many labels")
    values = np.zeros((len(names), len(table))).T
    j = 0
    for name in table.names:
        if name in levels:
            if identifies_rows(width := len(levels[name].levels), len(table)):
                logger.warning("the labels of column %r hardly ever repeat; consider `drop`", name)
            levels[name].fill(table, values[:, j : j + width])
        else:
            values[:, j], width = table.numbers(name), 1
        j += width
    return np.ascontiguousarray(values), distinct_names(names)


def _labels(table: Table, names: Sequence[str], kept: Mask) -> Labels:
    return Labels(
        names,
        Places(table.unit, table.places[kept]),
        np.flatnonzero(kept).tolist(),
        np.flatnonzero(~kept).tolist(),
        Places(table.unit, table.places[~kept]),
    )
