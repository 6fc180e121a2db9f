"""Comma, semicolon and tab files, with the line that each row came from."""

import csv
import io
import re
import statistics
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
from clevercsv import Detector

from pessopt.arrays import Index, Mask
from pessopt.errors import InputError, require
from pessopt.logs.cells import AMBIGUOUS, looks_numeric
from pessopt.logs.columns import Named, blanks, from_arrow

_SNIFFED_CHARACTERS = 8_000
_HEAD_ROWS = 200
_HEAD_CELLS = 100_000
_HEAD_CHARACTERS = 8_000_000
_FRACTION = re.compile(r"[-+]?[\d. \u00a0\u202f]*?([.,])\d+(e[-+]?\d+)?", re.IGNORECASE)
_TOO_LONG_FOR_INT64 = re.compile(r"\d{19,}")
_TEXT = pa.dictionary(pa.int32(), pa.string())


@dataclass(frozen=True)
class _Layout:
    delimiter: str
    decimal: str
    names: list[str]
    header_line: int
    identifiers: list[int]  # columns of whole numbers that a float would round


def read_delimited(data: bytes, path: str) -> tuple[Named, Index, str]:
    """The columns, each row's line number, and the decimal mark."""
    layout = _layout(_head(data, path), path)
    arrow, lines = _parse(data, layout, path)
    columns = _columns(arrow, layout)
    if (empty := _empty_rows(columns)).any():
        # Dropped in Arrow, so that integers do not pass through floats.
        columns, lines = _columns(arrow.filter(~empty), layout), lines[~empty]
    return columns, lines, layout.decimal


def _head(data: bytes, path: str) -> str:
    try:
        return data.decode("utf-8-sig")[:_HEAD_CHARACTERS].replace("\0", "")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"{path}, line {line} is not UTF-8 text; save the table as CSV UTF-8 or Parquet"
        ) from error


def _layout(head: str, path: str) -> _Layout:
    dialect = Detector().detect(head[:_SNIFFED_CHARACTERS], delimiters=[",", ";", "\t"])
    delimiter = (dialect and dialect.delimiter) or ","
    reader = csv.reader(io.StringIO(head, newline=""), delimiter=delimiter, skipinitialspace=True)
    rows: list[list[str]] = []
    last_lines = []
    try:
        for row in reader:
            if any(cells := [cell.strip() for cell in row]):
                rows.append(cells)
                last_lines.append(reader.line_num)
            if len(rows) >= min(_HEAD_ROWS, 8 + _HEAD_CELLS // (1 + len(row))):
                break
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}; close the quote") from error
    require(rows, f"{path} is empty; give a table with a header and rows")
    header = _header(rows, last_lines)
    names, body = rows[header], rows[header + 1 :]
    require(body, f"{path} has a header but no rows; give at least one")
    width = statistics.mode(map(len, body))
    if not any(any(row[len(names) :]) for row in body) and not any(names[width:]):
        # Only the header, or only the rows, may end in a separator.
        names = (names + [""] * width)[:width]
    long = {j for row in body for j, cell in enumerate(row) if _TOO_LONG_FOR_INT64.fullmatch(cell)}
    return _Layout(delimiter, _decimal(body, delimiter), names, last_lines[header], sorted(long))


def _header(rows: list[list[str]], last_lines: list[int]) -> int:
    """Titles and export details fill other numbers of cells than the table does, or stand apart."""
    width = statistics.mode(map(len, reversed(rows)))
    filled = [count if (count := sum(map(bool, row))) <= width else 0 for row in rows]
    fullest = max(filled)
    first = filled.index(fullest)

    def has_numbers(i: int) -> bool:
        return any(map(looks_numeric, rows[i]))

    # A header that lacks a name is less full than the data below it.
    while first and has_numbers(first) and sum(map(bool, rows[first - 1])) > max(1, fullest // 3):
        first -= 1
    apart = first + 2 < len(rows) and last_lines[first + 1] > last_lines[first] + 1
    return first + (apart and not has_numbers(first + 1) and has_numbers(first + 2))


def _decimal(rows: list[list[str]], delimiter: str) -> str:
    if delimiter == ",":
        return "."
    # In a tab file, 1,234 is no evidence of a decimal comma.
    cells = (c for row in rows for c in row if delimiter == ";" or not AMBIGUOUS.fullmatch(c))
    marks = [found[1] for found in map(_FRACTION.fullmatch, cells) if found]
    if not marks:
        return "," if delimiter == ";" else "."
    return "," if marks.count(",") >= marks.count(".") else "."


def _parse(data: bytes, layout: _Layout, path: str) -> tuple[Any, Index]:
    irregular = []

    def on_irregular(row: Any) -> str:
        irregular.append(row)
        return "error" if row.text.strip(f' "{layout.delimiter}\t') else "skip"

    width = len(layout.names)
    try:
        arrow = pyarrow.csv.read_csv(
            pa.py_buffer(data),
            pyarrow.csv.ReadOptions(
                use_threads=False,  # one thread knows its row numbers
                block_size=min(1 << 30, max(1 << 22, width << 13)),
                skip_rows=layout.header_line,
                column_names=list(map(str, range(width))),
            ),
            pyarrow.csv.ParseOptions(
                delimiter=layout.delimiter,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=on_irregular,
            ),
            pyarrow.csv.ConvertOptions(
                column_types={str(j): _TEXT for j in layout.identifiers},
                null_values=[""],
                true_values=[],
                false_values=[],
                decimal_point=layout.decimal,
                auto_dict_encode=True,
                auto_dict_max_cardinality=2**31 - 1,
            ),
        )
    except pa.ArrowInvalid as error:
        require(irregular, f"cannot read {path} ({error}); check its quotes")
        row = irregular[-1]
        raise InputError(
            f"{path}, line {row.number} has {row.actual_columns} fields, but the header on line "
            f"{layout.header_line} has {width}: {row.text[:40]!r}; complete or remove the line"
        ) from error
    pa.default_memory_pool().release_unused()  # the parser's blocks outweigh the table
    first = layout.header_line + 1
    lines = np.arange(first, first + len(arrow) + len(irregular))
    lines = np.delete(lines, [row.number - first for row in irregular])
    if b'"' in data:
        breaks = _line_breaks(arrow)
        lines[1:] += np.cumsum(breaks)[:-1]
        swallowed = breaks[-1] and data.count(b'"') % 2
        require(not swallowed, f"{path}, line {lines[-1]} opens a quote that never ends; close it")
    return arrow, lines


def _line_breaks(arrow: Any) -> Index:
    """How many each row holds inside quotes."""
    breaks = np.zeros(len(arrow), np.int64)
    for column in arrow.columns:
        if column.type == _TEXT:
            text = column.combine_chunks()
            counts = np.array([cell.count("\n") for cell in text.dictionary.to_pylist()], np.int64)
            breaks += counts[np.from_dlpack(text.indices).astype(np.int64)]
    return breaks


def _columns(arrow: Any, layout: _Layout) -> Named:
    pairs = zip(layout.names, arrow.columns, strict=True)
    return [column for name, chunks in pairs for column in from_arrow(name, chunks)]


def _empty_rows(columns: Named) -> Mask:
    empty = np.ones(len(columns[0][1]), bool)
    for _, column in columns:
        empty &= blanks(column)
        if not empty.any():
            break
    return empty
