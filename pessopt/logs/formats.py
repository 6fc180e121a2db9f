"""Each format that holds a table, read by its library into a DataFrame."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from pessopt.errors import InputError, require
from pessopt.files import FilePath
from pessopt.logs.cells import distinct_names, folded
from pessopt.logs.columns import blanks
from pessopt.logs.delimited import header_row, read_delimited
from pessopt.logs.tables import Table, require_size, unreadable
from pessopt.progress import logger

_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_TOTALS = ("total", "totals", "grand total")


def read_file(source: FilePath, as_typed: Iterable[str] | None) -> Table:
    path = Path(source)
    try:
        if path.suffix.lower() in (".parquet", ".pq"):
            return replace(read_frame(_read_parquet(path)), source=str(path))
        if path.suffix.lower() in _WORKBOOKS:
            table = _named(Table(_read_workbook(path), str(path)))
        else:
            table = _named(read_delimited(path, as_typed))
    except OSError as error:
        raise unreadable(path, error) from error
    _refuse_totals(table)
    return table


def _read_parquet(path: Path) -> pd.DataFrame:
    import pyarrow.parquet

    try:
        with pyarrow.parquet.ParquetFile(path) as file:
            require_size(file.metadata.num_rows, file.metadata.num_columns, str(path), "sample it")
            arrow = file.read()
        frame: pd.DataFrame = arrow.to_pandas(integer_object_nulls=True)  # floats round long IDs
    except pa.ArrowException as error:
        raise InputError(f"{path} is not a Parquet file ({error}); export it again") from error
    # Arrow restores only categories of text.
    written = (arrow.schema.pandas_metadata or {}).get("columns", [])
    labelled = {column["name"] for column in written if column["pandas_type"] == "categorical"}
    frame = _with_named_index(frame)
    return frame.astype({name: "category" for name in frame.columns if name in labelled})


def _read_workbook(path: Path) -> pd.DataFrame:
    """The first sheet that has a table, indexed by the sheet's own row numbers."""
    from python_calamine import CalamineError

    try:
        with pd.ExcelFile(path, "calamine") as book:
            sheets = {}
            for name in book.sheet_names:
                cells = pd.read_excel(book, name, header=None, dtype=object, na_filter=False)
                sheets[name] = cells.mask(cells == "").dropna(how="all").dropna(how="all", axis=1)
                if min(sheets[name].shape) > 1:  # not just a cover with a few notes
                    break
    except CalamineError as error:
        raise InputError(f"{path} is not a workbook ({error}); save it again") from error
    name, cells = max(sheets.items(), key=lambda sheet: (min(sheet[1].shape), len(sheet[1])))
    require(len(cells) > 1, f"{path} has no rows; give a table with a header and rows")
    if len(book.sheet_names) > 1:
        logger.warning("read sheet %r of %s; move another to the front to read it", name, path)
    cells.index += 1
    head = cells.head(200).map(lambda cell: "" if pd.isna(cell) else str(cell)).to_numpy().tolist()
    header = header_row(head, cells.index.tolist())
    return cells.iloc[header + 1 :].infer_objects().set_axis(head[header], axis=1)


def read_frame(source: Any) -> Table:
    try:
        if isinstance(source, Mapping):
            source = dict(part for item in source.items() for part in _split(*item))
        frame = source.to_pandas() if hasattr(source, "to_pandas") else pd.DataFrame(source)
    except (TypeError, ValueError) as error:
        raise InputError(f"not a table ({error}); give a DataFrame or a file's path") from error
    return _named(Table(_with_named_index(frame).reset_index(drop=True)))


def _split(name: Any, values: Any) -> list[tuple[Any, Any]]:
    """An array with a vector for each row, as D4RL keeps observations, gives several columns."""
    if getattr(values, "ndim", 1) < 2:
        return [(name, values)]
    parts = np.reshape(values, (len(values), -1)).T
    return [(name if len(parts) == 1 else f"{name}[{j}]", part) for j, part in enumerate(parts)]


def _with_named_index(frame: pd.DataFrame) -> pd.DataFrame:
    named = [name for name in frame.index.names if name is not None and name not in frame.columns]
    return frame.reset_index(named) if named else frame


def _named(table: Table) -> Table:
    """Give every column a distinct name, leaving out the empty ones that have none."""
    data = table.data
    written = [" ".join(str(name).split()) for name in data.columns.tolist()]
    kept = [j for j, name in enumerate(written) if name or not blanks(data.iloc[:, j]).all()]
    names = distinct_names(written[j] or f"column {j + 1}" for j in kept)
    if names != data.columns.tolist():
        data = data.iloc[:, kept].set_axis(names, axis=1)
    if kept[:1] == [0] and written[0] in ("", "Unnamed: 0") and _names_rows(data.iloc[:, 0]):
        return replace(table, data=data, row_names=names[0])
    return replace(table, data=data)


def _names_rows(column: "pd.Series[Any]") -> bool:
    return column.dtype.kind != "f" and column.is_unique


def _refuse_totals(table: Table) -> None:
    if len(table) > 1:
        first = table.data.iloc[:, 0]
        is_total = folded(str(first.iloc[-1])).rstrip(":") in _TOTALS
        require(
            not is_total or (first == first.iloc[-1]).sum() > 1,
            f"{table.source}, {table.where(-1)} looks like a row of totals; remove or relabel it",
        )
