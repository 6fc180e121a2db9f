"""A regression's X and y, from arrays or a table."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np

from pessopt.arrays import Array, Mask
from pessopt.errors import InputError, require
from pessopt.logs.cells import distinct_names
from pessopt.logs.features import (
    Indicators,
    gaps,
    indicators,
    refuse_cells,
    spread_for,
    typed,
    without_ids,
)
from pessopt.logs.tables import DROP_INCOMPLETE, Places, Table, as_list, read_table, require_size
from pessopt.problems.labels import Labels


@dataclass(frozen=True)
class RegressionEncoder:
    """Numbers as they are, dates as days since 1970, and an indicator for every label."""

    columns: Sequence[str | Indicators]
    array_width: int  # of an array that stands for the table, dropped columns included

    @cached_property
    def sources(self) -> list[str]:
        """The table's column behind each feature."""
        parts = ([c] if isinstance(c, str) else [c.column] * len(c.levels) for c in self.columns)
        return [name for part in parts for name in part]

    @property
    def names(self) -> list[str]:
        return distinct_names(
            x for c in self.columns for x in ([c] if isinstance(c, str) else c.names)
        )

    def encode(self, X: Any) -> Array:
        """(rows, features) for new rows: a table with these columns, or an array in their order."""
        if not _is_array(X):
            labelled = [c.column for c in self.columns if isinstance(c, Indicators)]
            return self.values(spread_for(read_table(X, labelled), self.sources))
        values = _as_array(X)
        names = list(dict.fromkeys(self.sources))
        if values.shape[1] != len(names):
            require(
                values.shape[1] == self.array_width,
                f"X has {values.shape[1]} columns; give the {len(names)} that were fitted",
            )
            return self.values(_array_table(values))
        if len(names) == len(self.sources) and _is_plain(values):
            return np.ascontiguousarray(values, np.float64)
        return self.values(_array_table(values, names))

    def values(self, table: Table) -> Array:
        require_size(len(table), len(self.sources), "the features", "`drop` columns of many labels")
        values = np.zeros((len(table), len(self.sources)))
        widths = [1 if isinstance(c, str) else len(c.levels) for c in self.columns]
        plain: dict[str, int] = {}  # copied together, as there may be 10⁵ of them
        for column, j in zip(self.columns, accumulate(widths, initial=0), strict=False):
            if isinstance(column, Indicators):
                column.fill(table, values[:, j : j + len(column.levels)])
            elif (name := table.column(column)) in table.unparsed:
                values[:, j] = table.finite(name)
            else:
                plain[name] = j
        numbers = table.only(plain)
        refuse_cells(numbers, np.logical_or(*gaps(numbers)), "is blank or not finite; fill it in")
        values[:, list(plain.values())] = numbers.data.to_numpy(np.float64)
        return values


@dataclass(frozen=True, eq=False)
class RegressionData:
    values: Array
    targets: Array
    labels: Labels
    encoder: RegressionEncoder


def read_regression_data(
    X: Any,
    y: Any,
    target: str | None,
    drop: Sequence[str] = (),
    drop_incomplete: bool = False,
    categories: Sequence[str] = (),
) -> RegressionData:
    if isinstance(y, str) and target is None:
        y, target = None, y
    require((y is None) != (target is None), "name the target column with `target`, or give y")
    array_width = 0
    if _is_array(X):
        X = _as_array(X)
        n, array_width = X.shape
        if target is None and not (len(drop) or len(categories)) and _is_plain(X):
            targets = _targets(y, n)
            if np.isfinite(targets).all():  # nothing to interpret, so nothing is copied
                names = [f"x{j}" for j in range(array_width)]
                labels = _labels(Places("row", np.arange(n)), names, np.ones(n, bool))
                encoder = RegressionEncoder(names, array_width)
                return RegressionData(np.ascontiguousarray(X, np.float64), targets, labels, encoder)
        X = _array_table(X)
    elif hasattr(X, "rename_axis") and target not in X.index.names:
        X = X.rename_axis(index=[None] * X.index.nlevels)  # as scikit-learn, take no index for X
    table = read_table(X, as_list(categories)).prepared(drop, as_list(categories))
    categories = table.listed(categories, "`categories`")
    if target is not None:
        target = table.role(target, "`target`")
        targets, table = table.numbers(target), table.without([target])
    else:
        targets = _targets(y, len(table))
    fault = "is infinite; give a number, or a blank to leave the row out"
    table.refuse(np.isinf(targets), target or "y", fault)
    table = typed(without_ids(table, np.arange(len(table)), categories, dates=False), categories)
    require(table.names, f"{table.source} has no column beside the target; give a feature")

    kept = _complete(table, ~np.isnan(targets), drop_incomplete)
    used = table if kept.all() else table.take(kept)
    labelled = {name: indicators(used, name) for name in used.unparsed if used.is_text(name)}
    encoder = RegressionEncoder([labelled.get(name, name) for name in used.names], array_width)
    labels = _labels(Places(table.unit, table.places), encoder.names, kept)
    return RegressionData(encoder.values(used), targets[kept], labels, encoder)


def _is_array(X: Any) -> bool:
    return isinstance(X, np.ndarray | list | tuple) or hasattr(X, "toarray")


def _is_plain(X: Any) -> bool:
    with np.errstate(invalid="ignore", over="ignore"):
        return X.dtype.kind in "biuf" and bool(np.isfinite(X.sum()))


def _as_array(X: Any) -> Any:
    if hasattr(X, "toarray"):
        require_size(X.shape[0], X.shape[-1], "the sparse matrix", "give fewer rows or columns")
        X = X.toarray()
    try:
        values = np.asarray(X)
    except ValueError as error:
        raise InputError("the rows of X differ in length; give (rows, features)") from error
    require(values.ndim == 2 and values.size, f"X has shape {values.shape}; give (rows, features)")
    return values


def _array_table(values: Any, names: Sequence[str] = ()) -> Table:
    import pandas as pd

    names = list(names) or [f"x{j}" for j in range(values.shape[1])]
    return Table(pd.DataFrame(values, columns=names).infer_objects(), "X")


def _targets(y: Any, n: int) -> Array:
    try:
        targets = np.asarray(y, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"y must hold numbers ({error}); convert it") from error
    require(targets.shape in ((n,), (n, 1)), f"y has shape {targets.shape}; give one a row, {n}")
    return targets.ravel()


def _complete(table: Table, wanted: Mask, drop_incomplete: bool) -> Mask:
    """Those of the wanted rows that hold no blank or infinite feature."""
    faulty = np.logical_or(*gaps(table))
    for j in np.flatnonzero(faulty.all(axis=0)):
        raise InputError(
            f"{table.source}: column {table.names[j]!r} has no values; leave it out with `drop`"
        )
    if not drop_incomplete:
        refuse_cells(table, faulty & wanted[:, None], f"is blank or not finite; {DROP_INCOMPLETE}")
    kept: Mask = wanted & ~faulty.any(axis=1)
    require(kept.any(), f"{table.source} has no complete row with a target; fill some in")
    return kept


def _labels(places: Places, names: Sequence[str], kept: Mask) -> Labels:
    positions, omitted = np.flatnonzero(kept).tolist(), np.flatnonzero(~kept).tolist()
    return Labels(names, places[kept], positions, omitted, places[~kept])
