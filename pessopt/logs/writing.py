"""Writing tables in which users' text stays text."""

import csv
from pathlib import Path

import pandas as pd

from pessopt.errors import require
from pessopt.files import FilePath, replacing, require_writable

_SEPARATORS = {".csv": ",", ".tsv": "\t"}
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def require_table_path(path: FilePath) -> None:
    require_writable(path)
    known = Path(path).suffix.lower() in (*_SEPARATORS, ".parquet")
    require(known, f"cannot tell the format of {path}; end it in .csv, .tsv or .parquet")


def _inert(value: object) -> object:
    """A leading apostrophe stops a spreadsheet from running the cell as a formula."""
    return f"'{value}" if isinstance(value, str) and value.startswith(_FORMULA_STARTS) else value


def write_table(frame: pd.DataFrame, path: FilePath) -> None:
    require_table_path(path)
    texts = [name for name, column in frame.items() if column.dtype.kind == "O"]
    frame = frame.copy(deep=False)
    separator = _SEPARATORS.get(Path(path).suffix.lower())
    with replacing(path) as scratch:
        if separator is None:
            # Parquet has no column for a mix of numbers and text.
            mixed = [name for name in texts if "mixed" in pd.api.types.infer_dtype(frame[name])]
            frame.astype(dict.fromkeys(mixed, "string")).to_parquet(scratch, index=False)
        else:
            for name in texts:
                frame[name] = frame[name].map(_inert)
            frame.columns = frame.columns.map(_inert)
            frame.to_csv(scratch, sep=separator, index=False, quoting=csv.QUOTE_NONNUMERIC)
