"""Text tables. CleverCSV finds the separator and Arrow parses; each row keeps its line number."""

import bz2
import csv
import gzip
import io
import lzma
import re
import statistics
import zlib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from pessopt.arrays import Index
from pessopt.errors import InputError, require
from pessopt.logs.columns import AMBIGUOUS, NUMBER_LIKE
from pessopt.logs.tables import Table, name_key

MAX_TEXT_BYTES = 2 << 30
_OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_SNIFFED_CHARACTERS = 8_000
_HEAD_ROWS = 200
_HEAD_CELLS = 100_000
_HEAD_CHARACTERS = 8_000_000
_FRACTION = re.compile(r"[-+]?[\d. \u00a0\u202f]*?([.,])\d+(e[-+]?\d+)?", re.IGNORECASE)
_ALIGNING_SPACES = re.compile(rb'("[^"]*")|^ +| +(?=[ \r\n]|\Z)', re.MULTILINE)


def read_delimited(path: Path, as_typed: Iterable[str] | None) -> Table:
    from clevercsv import Detector

    data = _contents(path)
    head = _head(data, path)
    dialect = Detector().detect(head[:_SNIFFED_CHARACTERS], delimiters=[",", ";", "\t"])
    separator = (dialect and dialect.delimiter) or " "
    rows, last_lines = _first_rows(head, separator, path)
    if separator == " " and not _is_spaced(rows):
        rows, last_lines = _first_rows(head, separator := ",", path)
    header = header_row(rows, last_lines)
    body = rows[header + 1 :]
    require(body, f"{path} has a header but no rows; give at least one")
    names, decimal = _names(rows[header], body), _decimal(body, separator)

    if separator == " ":
        data = _ALIGNING_SPACES.sub(rb"\1", data)
    arrow, lines = _parse(data, separator, len(names), last_lines[header], path)
    del data
    typed = None if as_typed is None else set(map(name_key, as_typed))
    columns = {
        j: _converted(cells, typed is None or name_key(name) in typed, decimal)
        for j, (name, cells) in enumerate(zip(names, arrow.columns, strict=True))
    }
    frame = pd.DataFrame(columns, index=lines).set_axis(names, axis=1)
    del arrow, columns
    pa.default_memory_pool().release_unused()
    return Table(frame, str(path), "line", decimal)


def _contents(path: Path) -> bytes:
    too_large = f"{path} is over the limit of {MAX_TEXT_BYTES >> 30} GiB for text; use Parquet"
    require(path.stat().st_size <= MAX_TEXT_BYTES, too_large)
    try:
        with _OPENERS.get(path.suffix.lower(), open)(path, "rb") as file:
            blocks = iter(partial(file.read, 1 << 24), b"")
            data = b"".join(islice(blocks, (MAX_TEXT_BYTES >> 24) + 1))
    except (EOFError, zlib.error, lzma.LZMAError) as error:
        raise InputError(f"{path} is damaged ({error}); compress it again") from error
    require(len(data) <= MAX_TEXT_BYTES, too_large)
    return data


def _head(data: bytes, path: Path) -> str:
    try:
        return data.decode("utf-8-sig")[:_HEAD_CHARACTERS].replace("\0", "")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"{path}, line {line} is not UTF-8 text; save the table as CSV UTF-8 or Parquet"
        ) from error


def _first_rows(head: str, separator: str, path: Path) -> tuple[list[list[str]], list[int]]:
    """The first rows that are not empty, and the line on which each ends."""
    lines = (line.rstrip(" \r\n") + "\n" for line in io.StringIO(head, newline=""))
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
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
    return rows, last_lines


def _has_numbers(row: Sequence[str]) -> bool:
    return any(re.fullmatch(NUMBER_LIKE, cell) for cell in row)


def _is_spaced(rows: list[list[str]]) -> bool:
    """Whether spaces separate columns, and not merely the words of a single column."""
    return len(rows[0]) > 1 and len(set(map(len, rows[len(rows) // 2 :]))) == 1 < len(rows[-1])


def header_row(rows: Sequence[Sequence[str]], last_lines: Sequence[int]) -> int:
    """Titles and export details fill other numbers of cells than the table does, or stand apart."""
    width = statistics.mode(map(len, reversed(rows)))
    filled = [count if (count := sum(map(bool, row))) <= width else 0 for row in rows]
    first = filled.index(fullest := max(filled))
    # A header that lacks a name is less full than the data below it.
    while first and _has_numbers(rows[first]) and sum(map(bool, rows[first - 1])) > fullest // 3:
        first -= 1
    apart = first + 2 < len(rows) and last_lines[first + 1] > last_lines[first] + 1
    return first + (apart and not _has_numbers(rows[first + 1]) and _has_numbers(rows[first + 2]))


def _names(header: list[str], body: list[list[str]]) -> list[str]:
    width = statistics.mode(map(len, body))
    if not any(any(row[len(header) :]) for row in body) and not any(header[width:]):
        return (header + [""] * width)[:width]  # one of the two ends in a separator
    if width == len(header) + 1 and len({row[0] for row in body}) == len(body):
        return ["", *header]  # R writes no name above the row names
    return header


def _decimal(rows: list[list[str]], separator: str) -> str:
    if separator == ",":
        return "."
    # Without semicolons, 1,234 is no evidence of a decimal comma.
    cells = (c for row in rows for c in row if separator == ";" or not re.fullmatch(AMBIGUOUS, c))
    marks = [found[1] for found in map(_FRACTION.fullmatch, cells) if found]
    if not marks:
        return "," if separator == ";" else "."
    return "," if marks.count(",") >= marks.count(".") else "."


def _parse(data: bytes, separator: str, width: int, skipped: int, path: Path) -> tuple[Any, Index]:
    """Every cell as text, without the empty rows, and the line on which each row starts."""
    irregular = []

    def on_irregular(row: Any) -> str:
        irregular.append(row)
        return "error" if row.text.strip(f' "{separator}\t') else "skip"

    names = list(map(str, range(width)))
    try:
        arrow = pyarrow.csv.read_csv(
            pa.py_buffer(data),
            pyarrow.csv.ReadOptions(
                use_threads=False,  # one thread knows its row numbers
                block_size=min(1 << 30, max(1 << 22, width << 13)),
                skip_rows=skipped,
                column_names=names,
            ),
            pyarrow.csv.ParseOptions(
                delimiter=separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=on_irregular,
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
            ),
        )
    except pa.ArrowInvalid as error:
        require(irregular, f"cannot read {path} ({error}); check its quotes")
        row = irregular[-1]
        raise InputError(
            f"{path}, line {row.number} has {row.actual_columns} fields, but the header on line "
            f"{skipped} has {width}: {row.text[:40]!r}; complete or remove the line"
        ) from error
    lines = np.arange(skipped + 1, skipped + 1 + len(arrow) + len(irregular))
    lines = np.delete(lines, [row.number - skipped - 1 for row in irregular])
    if b'"' in data:
        breaks = sum(pc.count_substring(c, "\n").fill_null(0).to_numpy() for c in arrow.columns)
        lines[1:] += np.cumsum(breaks)[:-1]
        swallowed = np.ravel(breaks)[-1] and data.count(b'"') % 2
        require(not swallowed, f"{path}, line {lines[-1]} opens a quote that never ends; close it")
    filled = np.zeros(len(arrow), bool)
    for cells in arrow.columns:
        filled |= pc.utf8_length(pc.utf8_trim_whitespace(cells)).fill_null(0).to_numpy() > 0
        if filled.all():
            return arrow, lines
    return arrow.filter(filled), lines[filled]


def _converted(cells: Any, as_typed: bool, decimal: str) -> Any:
    """Plain numbers, which Arrow converts far faster than the general rules do, or else text."""
    if not cells.null_count and cells[0].as_py().lstrip("-").isdigit():
        with suppress(pa.ArrowInvalid):
            integers = cells.cast(pa.int64())
            if not as_typed or integers.cast(pa.string()).equals(cells):
                return integers.to_numpy()
    if not as_typed:
        text = cells
        if decimal == ",":  # a point may then mark thousands, so it must fail here
            text = pc.replace_substring(pc.replace_substring(cells, ".", "?"), ",", ".")
        with suppress(pa.ArrowInvalid):
            return text.cast(pa.float64()).to_numpy()
        with suppress(pa.ArrowInvalid):
            text = pc.ascii_trim_whitespace(text)
            return pc.if_else(pc.equal(text, "NA"), None, text).cast(pa.float64()).to_numpy()
    return pd.arrays.ArrowStringArray(cells)
