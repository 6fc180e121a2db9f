"""The one table reader: delimited text, Parquet and DataFrames."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from pessopt.arrays import Array, Index, Mask
from pessopt.errors import InputError, require
from pessopt.logs.cells import (
    Label,
    distinct_names,
    folded,
    looks_numeric,
    natural_key,
    parse_number,
    truth,
)
from pessopt.logs.columns import Column, Named, Text, as_text, blanks, from_arrow, from_pandas
from pessopt.progress import logger

if TYPE_CHECKING:
    import pandas as pd

MAX_TEXT_BYTES = 2 << 30
MAX_CELLS = 500_000_000
DROP_INCOMPLETE = "fill it in, or leave such rows out with `drop_incomplete=True`"
_TOTALS = ("total", "totals", "grand total")


@dataclass(frozen=True, eq=False)
class Table:
    """Named columns. Methods take a column's exact name, which `column` and `find` give."""

    columns: Mapping[str, Column]
    places: Index  # each row's line in its file, or its position where there are no lines
    source: str = "the table"
    unit: str = "row"  # what `places` counts
    decimal: str = "."

    def __len__(self) -> int:
        return len(self.places)

    @property
    def names(self) -> list[str]:
        return list(self.columns)

    def where(self, row: int) -> str:
        return f"{self.unit} {self.places[row]}"

    def cell_error(self, row: int, name: str, fault: str) -> InputError:
        return InputError(f"{self.source}, {self.where(row)}, column {name!r} {fault}")

    @cached_property
    def _by_folded_name(self) -> dict[str, list[str]]:
        groups: dict[str, list[str]] = {}
        for name in self.columns:
            groups.setdefault(_name_key(name), []).append(name)
        return groups

    def find(self, wanted: str) -> str | None:
        """The column of this name, whatever its case and padding, and with a space for `_`."""
        if wanted in self.columns:
            return wanted
        matches = self._by_folded_name.get(_name_key(str(wanted)), [])
        require(
            len(matches) < 2, f"{self.source}: {wanted!r} could be any of {matches}; rename one"
        )
        return matches[0] if matches else None

    def column(self, wanted: str, flag: str | None = None) -> str:
        """As `find`, for a column that must exist. `flag` is how a user names another."""
        if (name := self.find(wanted)) is None:
            shown = ", ".join(self.names[:12]) + (", ..." if len(self.columns) > 12 else "")
            remedy = f"name one of them with {flag}" if flag else "add it"
            raise InputError(f"{self.source} has no column {wanted!r}, only {shown}; {remedy}")
        return name

    def role(self, wanted: str, flag: str) -> str:
        """As `column`, where a second column of the same name would leave the choice open."""
        name = self.column(wanted, flag)
        require(
            f"{name}.2" not in self.columns,
            f"{self.source} has the columns {name!r} and {name + '.2'!r}, as when a name is "
            f"repeated; rename one, or leave the second out with `drop` {name}.2",
        )
        return name

    def listed(self, wanted: str | Iterable[str], flag: str) -> list[str]:
        """The columns that a flag names."""
        return [self.column(w, flag) for w in ([wanted] if isinstance(wanted, str) else wanted)]

    def take(self, rows: Index | Mask) -> "Table":
        columns = {name: column[rows] for name, column in self.columns.items()}
        return replace(self, columns=columns, places=self.places[rows])

    def without(self, names: Iterable[str | None]) -> "Table":
        gone = set(names)
        return replace(self, columns={k: v for k, v in self.columns.items() if k not in gone})

    def only(self, names: Iterable[str]) -> "Table":
        return replace(self, columns={name: self.columns[name] for name in names})

    def blank(self, name: str) -> Mask:
        return blanks(self.columns[name])

    def is_text(self, name: str) -> bool:
        """Whether the column holds labels. One of mostly numbers does not, so typos get noticed."""
        column = self.columns[name]
        if not isinstance(column, Text) or column.categorical:
            return isinstance(column, Text)
        counts = np.bincount(column.codes + 1, minlength=len(column.labels) + 1)[1:]
        balance = 0
        for label, count in zip(column.labels, counts.tolist(), strict=True):
            number = parse_number(label, self.decimal)
            if number is None or not np.isnan(number):
                balance += count if number is None and not looks_numeric(label) else -count
        return balance > 0

    def numbers(self, name: str, remedy: str = "correct it") -> Array:
        """The column as floats, with NaN for a blank."""
        column = self.columns[name]
        if not isinstance(column, Text):
            return column.astype(np.float64, copy=False)
        parsed = [parse_number(label, self.decimal) for label in column.labels]
        unread = np.array([number is None for number in parsed] + [False])[column.codes]
        if unread.any():
            row = int(unread.argmax())
            raise self.cell_error(
                row,
                name,
                f"is {column.labels[column.codes[row]]!r}, not a plain number such as "
                f"-1234{self.decimal}5; {remedy}",
            )
        return np.array([*parsed, np.nan], np.float64)[column.codes]

    def finite(self, name: str, remedy: str = "fill it in") -> Array:
        values = self.numbers(name)
        self.refuse(~np.isfinite(values), name, f"is blank or not finite; {remedy}")
        return values

    def flags(self, name: str) -> Mask:
        """The column as true or false. A blank is false."""
        values = self.truths(name)
        self.refuse(values < 0, name, "is neither true nor false; write 1 or 0")
        return values > 0

    def truths(self, name: str) -> Index:
        """1 for true, 0 for false or blank, and -1 for anything else."""
        text = as_text(self.columns[name])
        return np.array([*map(truth, text.labels), 0], np.int64)[text.codes]

    def refuse(self, faulty: Mask, name: str, fault: str) -> None:
        if faulty.any():
            raise self.cell_error(int(faulty.argmax()), name, fault)

    def labels(self, *names: str, remedy: str = "fill it in") -> tuple[list[Index], list[Label]]:
        """Each column's codes into the labels that they hold between them, sorted naturally."""
        texts = [as_text(self.columns[name]) for name in names]
        found: dict[str, Label] = {}  # by spelling, so that 7 in one column is "7" in another
        for name, text in zip(names, texts, strict=True):
            self.refuse(text.codes < 0, name, f"is blank; {remedy}")
            for code in np.flatnonzero(np.bincount(text.codes)).tolist():
                found.setdefault(str(text.labels[code]), text.labels[code])
        labels = sorted(found.values(), key=natural_key)
        rank = {str(label): i for i, label in enumerate(labels)}
        ranks = [np.array([rank.get(str(x), -1) for x in text.labels], np.int64) for text in texts]
        return [ranked[text.codes] for ranked, text in zip(ranks, texts, strict=True)], labels

    def frame(self) -> "pd.DataFrame":
        import pandas as pd

        columns = {
            name: np.array([*c.labels, None], object)[c.codes] if isinstance(c, Text) else c
            for name, c in self.columns.items()
        }
        return pd.DataFrame(columns, index=pd.RangeIndex(len(self)))


def _name_key(name: str) -> str:
    return folded(name).replace(" ", "_")


def is_path(source: object) -> bool:
    return isinstance(source, str | os.PathLike)


def unreadable(path: object, error: OSError) -> InputError:
    reason = os.strerror(error.errno) if error.errno else error
    return InputError(f"cannot read {path}: {reason}; check the path")


def read_table(source: Any) -> Table:
    """A path to delimited text or Parquet, a DataFrame, or whatever `pandas.DataFrame` takes."""
    if isinstance(source, Table):
        return source
    table = _read_file(Path(source)) if is_path(source) else _read_frame(source)
    require(len(table), f"{table.source} has no rows; give at least one")
    return table


def _read_file(path: Path) -> Table:
    try:
        if path.suffix.lower() in (".parquet", ".pq"):
            return _read_parquet(path)
        require(
            path.stat().st_size <= MAX_TEXT_BYTES,
            f"{path} is over the limit of {MAX_TEXT_BYTES >> 30} GiB for text; use Parquet or NPZ",
        )
        data = path.read_bytes()
    except OSError as error:
        raise unreadable(path, error) from error
    import pyarrow as pa

    from pessopt.logs.delimited import read_delimited

    columns, lines, decimal = read_delimited(data, str(path))
    pa.default_memory_pool().release_unused()
    table = Table(_named(columns), lines, str(path), "line", decimal)
    if len(table) > 1 and isinstance(first := columns[0][1], Text) and first.codes[-1] >= 0:
        sums = folded(str(first.labels[first.codes[-1]])).rstrip(":") in _TOTALS
        require(
            not sums or first.codes[-1] in first.codes[:-1],
            f"{path}, line {lines[-1]} looks like a row of totals; remove it, or relabel it",
        )
    return table


def _read_parquet(path: Path) -> Table:
    import pyarrow as pa
    import pyarrow.parquet

    try:
        with pyarrow.parquet.ParquetFile(path) as file:
            require_size(file.metadata.num_rows, file.metadata.num_columns, str(path), "sample it")
            arrow = file.read()
    except pa.ArrowException as error:
        raise InputError(f"{path} is not a Parquet file ({error}); export it again") from error
    pairs = zip(arrow.column_names, arrow.columns, strict=True)
    # pandas stores an index that has no name as a column.
    kept = [(name, chunks) for name, chunks in pairs if not name.startswith("__index_level_")]
    columns = [column for name, chunks in kept for column in from_arrow(name, chunks)]
    return Table(_named(columns), np.arange(len(arrow)), str(path))


def _read_frame(source: Any) -> Table:
    import pandas as pd

    try:
        frame = pd.DataFrame(source)
    except (TypeError, ValueError) as error:
        raise InputError(f"not a table ({error}); give a DataFrame or a file's path") from error
    columns = [
        column for name, series in frame.items() for column in from_pandas(str(name), series)
    ]
    return Table(_named(columns), np.arange(len(frame)))


def _named(columns: Named) -> dict[str, Column]:
    """Give every column a distinct name, leaving out what only a writer's habits put there."""
    kept = []
    for j, (written, column) in enumerate(columns):
        name = " ".join(written.split())
        if j == 0 and name in ("", "Unnamed: 0") and _numbers_the_rows(column):
            logger.warning("left out the first column, which has no name and labels the rows")
        elif name or not blanks(column).all():
            kept.append((name or f"column {j + 1}", column))
    names = distinct_names(name for name, _ in kept)
    return {name: column for name, (_, column) in zip(names, kept, strict=True)}


def _numbers_the_rows(column: Column) -> bool:
    values = column.codes if isinstance(column, Text) else column
    return values.dtype.kind == "i" and len(np.unique(values)) == len(values)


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
        if isinstance(rows, slice):
            return Places(self._unit, self._places[rows])
        return f"{self._unit} {self._places[rows]}"
