"""A DataFrame that knows where its rows came from, so that messages can cite them."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from pessopt.arrays import Array, Index, Mask
from pessopt.errors import InputError, require
from pessopt.logs import columns
from pessopt.logs.cells import Label, as_numbers, distinct_names, folded, natural_key, truth
from pessopt.progress import logger

if TYPE_CHECKING:
    from pandas import DataFrame

MAX_CELLS = 500_000_000
DROP_INCOMPLETE = "fill it in, or leave such rows out with `drop_incomplete=True`"


@dataclass(frozen=True, eq=False)
class Table:
    """Methods take a column's exact name, which `column` and `find` give."""

    data: DataFrame  # its index holds each row's line in its file, or else its position
    source: str = "the table"
    unit: str = "row"  # what the index counts
    decimal: str = "."
    row_names: str | None = None  # a first column with no name, which only labels the rows

    def __len__(self) -> int:
        return len(self.data)

    @cached_property
    def names(self) -> list[str]:
        return self.data.columns.tolist()

    @property
    def places(self) -> Index:
        return self.data.index.to_numpy()

    def where(self, row: int) -> str:
        return f"{self.unit} {self.places[row]}"

    def refuse(self, faulty: Mask, name: str, fault: str) -> None:
        """Name the first faulty cell. `{cell}` in the message stands for what it holds."""
        if faulty.any():
            row = int(faulty.argmax())
            if "{cell}" in fault:
                fault = fault.replace("{cell}", repr(str(self.data[name].iloc[row]).strip()))
            raise InputError(f"{self.source}, {self.where(row)}, column {name!r} {fault}")

    @cached_property
    def _name_set(self) -> set[str]:
        return set(self.names)

    @cached_property
    def _by_key(self) -> dict[str, list[str]]:
        groups: dict[str, list[str]] = {}
        for name in self.names:
            groups.setdefault(name_key(name), []).append(name)
        return groups

    def find(self, wanted: str) -> str | None:
        """The column of this name, whatever its case and padding, and with a space for `_`."""
        if wanted in self._name_set:
            return wanted
        matches = self._by_key.get(name_key(wanted), [])
        require(
            len(matches) < 2, f"{self.source}: {wanted!r} could be any of {matches}; rename one"
        )
        return matches[0] if matches else None

    def find_any(self, names: Iterable[str]) -> str | None:
        return next(filter(None, map(self.find, names)), None)

    def column(self, wanted: str, keyword: str | None = None) -> str:
        """As `find`, for a column that must exist. `keyword` is how a user names another."""
        if (name := self.find(wanted)) is None:
            shown = ", ".join(self.names[:12]) + (", ..." if len(self.names) > 12 else "")
            remedy = f"name one of them with {keyword}" if keyword else "add it"
            raise InputError(f"{self.source} has no column {wanted!r}, only {shown}; {remedy}")
        return name

    def role(self, wanted: str, keyword: str) -> str:
        """As `column`, where a second column of the same name would leave the choice open."""
        name = self.column(wanted, keyword)
        require(
            f"{name}.2" not in self.data.columns,
            f"{self.source} has the columns {name!r} and {name + '.2'!r}, as when a name is "
            f"repeated; rename one, or leave the second out with `drop` {name}.2",
        )
        return name

    def listed(self, wanted: str | Iterable[str], keyword: str) -> list[str]:
        """The columns that a keyword names."""
        return [self.column(name, keyword) for name in as_list(wanted)]

    def take(self, rows: Index | Mask) -> Table:
        return replace(self, data=self.data.iloc[rows])

    def without(self, names: Iterable[str | None]) -> Table:
        gone = [name for name in set(names) if name in self.data.columns]
        return replace(self, data=self.data.drop(columns=gone)) if gone else self

    def only(self, names: Iterable[str]) -> Table:
        return replace(self, data=self.data[list(names)])

    def replacing(self, changed: Mapping[str, Any]) -> Table:
        data = self.data.copy(deep=False)
        for name, column in changed.items():
            data[name] = column
        return replace(self, data=data)

    @cached_property
    def unparsed(self) -> Collection[str]:
        """The columns that are not numbers by their type."""
        kinds = (dtype.kind for dtype in self.data.dtypes.tolist())
        pairs = zip(self.names, kinds, strict=True)
        return dict.fromkeys(name for name, kind in pairs if kind not in "biuf")

    def spread(self, whole: Collection[str | None] = ()) -> Table:
        """With each column of vectors, unless in `whole`, as `name[0]`, `name[1]` and so on."""
        others = [name for name in self.unparsed if name not in whole]
        if not (vectors := [name for name in others if columns.holds_vectors(self.data[name])]):
            return self
        import pandas as pd

        parts = [columns.spread(c) if name in vectors else c for name, c in self.data.items()]
        data = pd.concat(parts, axis=1)
        return replace(self, data=data.set_axis(distinct_names(data.columns), axis=1))

    def prepared(self, drop: str | Iterable[str], whole: Collection[str] = ()) -> Table:
        """The table to learn from: vectors spread, and without row names and dropped columns."""
        if self.row_names is not None:
            logger.warning("left out the first column, which has no name and labels the rows")
        found = {name: self.find(name) for name in as_list(drop)}
        table = self.without([self.row_names, *found.values()]).spread([*map(self.find, whole)])
        return table.without(table.listed([n for n in found if found[n] is None], "`drop`"))

    def kind(self, name: str) -> columns.Kind:
        return (
            columns.kind_of(self.data[name], self.decimal) if name in self.unparsed else "numbers"
        )

    def is_text(self, name: str) -> bool:
        return self.kind(name) == "labels"

    def blank(self, name: str) -> Mask:
        return columns.blanks(self.data[name])

    def numbers(self, name: str, remedy: str = "correct it") -> Array:
        """The column as floats, with NaN for a blank. A date is its number of days since 1970."""
        column = self.data[name]
        if name not in self.unparsed:
            return columns.floats(column)
        if self.kind(name) == "dates":
            (values, *others), unread = columns.parse_dates(column)
            self.refuse(unread, name, f"is {{cell}}, not a date like the others; {remedy}")
            fault = "is {cell}, whose day and month could be swapped; write dates as 2024-01-31"
            for other in others:
                self.refuse(np.abs(values - other) > 0, name, fault)
            return values
        values, unread = columns.parse_numbers(column, self.decimal)
        fault = f"is {{cell}}, not a plain number such as -1234{self.decimal}5; {remedy}"
        self.refuse(unread, name, fault)
        return values

    def finite(self, name: str, remedy: str = "fill it in") -> Array:
        values = self.numbers(name)
        self.refuse(~np.isfinite(values), name, f"is blank or not finite; {remedy}")
        return values

    def truths(self, name: str) -> Index:
        """1 for true, 0 for false or blank, and -1 for anything else."""
        codes, labels = self.distinct(name)
        meant = [0 if folded(str(x)) in columns.BLANKS else truth(x) for x in labels]
        return np.array([*meant, 0], np.int64)[codes]

    def flags(self, name: str) -> Mask:
        """The column as true or false. A blank is false."""
        values = self.truths(name)
        self.refuse(values < 0, name, "is neither true nor false; write 1 or 0")
        return values > 0

    def distinct(self, name: str) -> tuple[Index, Sequence[Label]]:
        """Codes into the column's labels, in no particular order, or -1 for a blank."""
        codes, labels = columns.distinct_labels(self.data[name])
        is_typed_text = self.unit == "line" and self.data[name].dtype == "string"
        return codes, as_numbers(labels, self.decimal) if is_typed_text else labels

    def labels(self, *names: str, remedy: str = "fill it in") -> tuple[list[Index], list[Label]]:
        """Each column's codes into the labels that they hold between them, sorted naturally."""
        parts = [self.distinct(name) for name in names]
        for name, (codes, _) in zip(names, parts, strict=True):
            self.refuse(codes < 0, name, f"is blank; {remedy}")
        # By spelling, so that 7 in one column is "7" in another.
        found = {str(label): label for _, labels in reversed(parts) for label in labels}
        ordered = sorted(found.values(), key=natural_key)
        rank = {str(label): i for i, label in enumerate(ordered)}
        ranks = [
            np.array([rank[str(x)] for x in labels], np.int64)[codes] for codes, labels in parts
        ]
        return ranks, ordered

    def frame(self) -> DataFrame:
        """As users' own functions receive it: rows counted from 0, and labels as plain values."""
        labelled = [name for name in self.unparsed if self.data[name].dtype == "category"]
        return self.data.astype(dict.fromkeys(labelled, object)).reset_index(drop=True)


def name_key(name: str) -> str:
    return folded(str(name)).replace(" ", "_")


def as_list(names: str | Iterable[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def is_path(source: object) -> bool:
    return isinstance(source, str | os.PathLike)


def unreadable(path: object, error: OSError) -> InputError:
    reason = os.strerror(error.errno) if error.errno else error
    return InputError(f"cannot read {path}: {reason}; check the path")


def read_table(source: Any, as_typed: Iterable[str] | None = None) -> Table:
    """A file's path, a DataFrame, a mapping of arrays, or whatever `pandas.DataFrame` takes.

    A text file keeps every cell as it was typed. It is read faster if `as_typed` names the only
    columns whose spelling can matter.
    """
    if isinstance(source, Table):
        return source
    from pessopt.logs.formats import read_file, read_frame

    table = read_file(source, as_typed) if is_path(source) else read_frame(source)
    require(len(table), f"{table.source} has no rows; give at least one")
    return table


def require_size(rows: int, columns: int, what: str, remedy: str) -> None:
    require(
        rows * columns <= MAX_CELLS,
        f"{what} would take {rows:,} by {columns:,} numbers, over the limit of {MAX_CELLS:,}; "
        f"{remedy}",
    )


class Places(Sequence[str]):
    """Each row as people cite it, such as line 7, written only when asked for."""

    def __init__(self, unit: str, places: Index) -> None:
        self._unit, self._places = unit, places

    def __len__(self) -> int:
        return len(self._places)

    def __getitem__(self, rows: Any) -> Any:
        if isinstance(rows, slice | np.ndarray):
            return Places(self._unit, self._places[rows])
        return f"{self._unit} {self._places[rows]}"
