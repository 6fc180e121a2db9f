"""Writing tables in which users' text stays text."""

import csv
import re
from collections.abc import Collection
from pathlib import Path

import numpy as np
import pandas as pd

from pessopt.errors import InputError, require
from pessopt.files import FilePath, replacing, require_writable
from pessopt.logs.tables import Table

_SEPARATORS = {".csv": ",", ".tsv": "\t"}
# Text that a spreadsheet would run. A signed number is only a number.
_FORMULA = re.compile(r"(?![-+][\d.,]*([eE][-+]?\d+)?\Z)[-+=@\t\r]")


def require_table_path(path: FilePath) -> None:
    require_writable(path)
    known = Path(path).suffix.lower() in (*_SEPARATORS, ".parquet")
    require(known, f"cannot tell the format of {path}; end it in .csv, .tsv or .parquet")


def with_numbers(table: Table, measured: Collection[str]) -> Table:
    """A text file's columns as numbers, if they are `measured` or if that changes no cell."""
    changed: dict[str, object] = {}
    found = set(map(table.find, measured))
    for name in table.unparsed if table.unit == "line" else ():
        if name in found and table.kind(name) == "numbers":
            changed[name] = table.numbers(name)
            continue
        codes, labels = table.distinct(name)
        if labels and not isinstance(labels[0], str):
            whole = all(isinstance(label, int) for label in labels)
            numbers = pd.array([*labels, None]) if whole else np.array([*labels, np.nan])
            changed[name] = numbers[codes]
    return table.replacing(changed)


def _inert(value: object) -> object:
    """A leading apostrophe stops a spreadsheet from running the cell as a formula."""
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def write_table(frame: pd.DataFrame, path: FilePath) -> None:
    require_table_path(path)
    texts = [name for name, column in frame.items() if column.dtype.kind in "OU"]
    frame = frame.copy(deep=False)
    separator = _SEPARATORS.get(Path(path).suffix.lower())
    with replacing(path) as scratch:
        if separator is None:
            # Parquet has no column for a mix of numbers and text.
            mixed = [name for name in texts if "mixed" in pd.api.types.infer_dtype(frame[name])]
            try:
                frame.astype(dict.fromkeys(mixed, "string")).to_parquet(scratch, index=False)
            except (TypeError, ValueError, OverflowError, NotImplementedError) as error:
                raise InputError(f"Parquet cannot hold a column ({error}); write .csv") from error
        else:
            for name in texts:
                frame[name] = pd.Series(map(_inert, frame[name].tolist()), frame.index, object)
            frame.columns = frame.columns.map(_inert)
            frame.to_csv(scratch, sep=separator, index=False, quoting=csv.QUOTE_NONNUMERIC)
