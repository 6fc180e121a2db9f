"""What a column means: numbers, dates, labels or vectors.

pandas is imported only where it is called, so that array logs never wait for it.
"""

from __future__ import annotations

from datetime import datetime
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from pessopt.arrays import Array, Index, Mask
from pessopt.errors import InputError
from pessopt.logs.cells import Label, as_label

if TYPE_CHECKING:
    from pandas import DataFrame, Series

Kind = Literal["numbers", "dates", "labels"]

BLANKS = ("", "na", "n/a", "#n/a", "nan", "<na>", "null", "none", "?", "-", ".")  # among numbers
AMBIGUOUS = r"[-+]?[1-9]\d{0,2}[.,]\d{3}"  # a thousand and more, or a little over one?
# Also amounts that are refused as numbers, such as $12, 5% and (3.5), so that none becomes a label.
NUMBER_LIKE = r"[-+(]?[$€£]? ?\d[\d.,' ]*[-)%$€£]?"
_NUMBER = r"[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity)"
_GROUPED = {
    ".": r"[-+]?\d{1,3}((,\d{3})+\.\d+|( \d{3})+(\.\d+)?)",
    ",": r"[-+]?\d{1,3}((\.\d{3})+,\d+|( \d{3})+(,\d+)?)",
}
_MANY_CELLS = 10_000  # too many to go through one by one; a sample of them finds a 52% majority
_UNTIDY = r"(?s:| .*|.* |.*[^ -~].*)"  # what `as_label` might change
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = (
    r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d"
    rf"|\d\d?[ -]{_MONTH}[ -]\d{{4}}|{_MONTH} \d\d?,? \d{{4}})([ t]\d\d?:.*)?"
)
# Beside ISO 8601. pandas's own guess fails on 9:00 PM, and hides that 01/02 has two readings.
_DAYS = (
    *(order.replace("/", mark) for order in ("%d/%m/%Y", "%m/%d/%Y") for mark in "/.-"),
    *("%d/%m/%y", "%m/%d/%y", "%Y/%m/%d", "%Y.%m.%d", "%d-%b-%Y", "%d %b %Y", "%d %B %Y"),
    *("%b %d, %Y", "%B %d, %Y", "%b %d %Y", "%B %d %Y"),
)
_TIMES = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p")


def floats(column: Series[Any]) -> Array:
    """A column that is numbers by its type, with NaN for a blank."""
    if isinstance(column.dtype, np.dtype):  # NumPy's own types convert several times faster
        return np.asarray(column.values, np.float64)
    return np.asarray(column.to_numpy(np.float64, na_value=np.nan), np.float64)


def _texts(column: Series[Any]) -> tuple[Index, Series[str]]:
    """Codes into the distinct cells, without their case and padding."""
    import pandas as pd

    try:
        codes, cells = column.astype("string[pyarrow]").fillna("").factorize()
    except UnicodeError as error:
        raise _not_cells(column) from error
    texts = pd.Series(cells).str.normalize("NFKC").astype("string[pyarrow]")
    return codes, texts.str.strip().str.lower().str.replace("−", "-")


def _matches(texts: Series[str], pattern: str) -> Mask:
    return texts.str.fullmatch(f"(?:{pattern})").to_numpy(bool)


def kind_of(column: Series[Any], decimal: str) -> Kind:
    """What most cells hold, so that a typo among numbers is noticed and not made a label."""
    if column.dtype == "category" or str(column.dtype).startswith("dictionary"):
        return "labels"
    if column.dtype.kind in "biufmM":
        return "dates" if column.dtype.kind == "M" else "numbers"
    if len(column) > _MANY_CELLS and column.dtype != object and column.nunique() > _MANY_CELLS:
        column = column.dropna().sample(_MANY_CELLS, random_state=0)
    codes, texts = _texts(column)
    counts = np.bincount(codes, minlength=len(texts)) * ~texts.isin(BLANKS).to_numpy(bool)
    if 2 * counts[_matches(texts, _DATE)].sum() > counts.sum():
        return "dates"
    numeric = _matches(texts.str.replace(decimal, "."), f"{_NUMBER}|{NUMBER_LIKE}|true|false")
    return "numbers" if 2 * counts[numeric].sum() >= counts.sum() else "labels"


def parse_numbers(column: Series[Any], decimal: str) -> tuple[Array, Mask]:
    """The values, with NaN for a blank, and the cells that are no number or could be two."""
    if column.dtype.kind == "m":
        days = column.astype("timedelta64[us]") / np.timedelta64(1, "D")
        return floats(days), np.zeros(len(column), bool)
    codes, texts = _texts(column)
    blank, grouped = texts.isin(BLANKS).to_numpy(bool), _matches(texts, _GROUPED[decimal])
    ambiguous = _matches(texts, AMBIGUOUS) & ~_matches(texts, f".*[{decimal}].*")
    texts[grouped] = texts[grouped].str.replace(f"[^-+0-9{decimal}]", "", regex=True)
    texts = texts.str.replace(decimal, ".").replace({"true": "1", "false": "0"})
    read = _matches(texts, _NUMBER) & ~ambiguous
    values = floats(texts.where(read).astype("float64[pyarrow]"))
    return values[codes], ~(read | blank)[codes]


def parse_dates(column: Series[Any]) -> tuple[list[Array], Mask]:
    """Days since 1970 in UTC, once for each format that fits best, and the cells that none fits."""
    import pandas as pd

    def days(dates: Series[Any], form: str | None = None) -> Array:
        moments = pd.to_datetime(dates, format=form, errors="coerce", utc=True)
        since = moments.astype("datetime64[us, UTC]") - pd.Timestamp(0, unit="s", tz="UTC")
        return floats(since / pd.Timedelta(days=1))

    if column.dtype.kind == "M":
        return [days(column)], np.zeros(len(column), bool)
    codes, texts = _texts(column)
    first = texts[_matches(texts, _DATE)].iloc[0]
    formats = [day + time for day in _DAYS for time in _TIMES if _has_format(first, day + time)]
    readings = [days(texts.str.upper(), form) for form in formats or ["ISO8601"]]
    failures = [np.isnan(reading).sum() for reading in readings]
    best = [each[codes] for each, n in zip(readings, failures, strict=True) if n == min(failures)]
    return best, np.isnan(best[0]) & ~texts.isin(BLANKS).to_numpy(bool)[codes]


def _has_format(text: str, form: str) -> bool:
    try:
        datetime.strptime(text, form)
    except ValueError:
        return False
    return True


def distinct_labels(column: Series[Any]) -> tuple[Index, list[Label]]:
    """Codes into the labels, or -1 for a blank. Cells that differ only in padding are one label."""
    if holds_vectors(column):
        column = column.astype(object).map(_as_tuple, na_action="ignore")
    try:
        codes, cells = column.factorize()
    except TypeError as error:
        raise _not_cells(column) from error
    tidy = (
        len(cells) > _MANY_CELLS
        and column.dtype == "string"
        and not _matches(column.dropna(), _UNTIDY).any()
    )
    if tidy or cells.dtype.kind in "iu":
        return codes, np.asarray(cells).tolist()
    positions: dict[Label, int] = {}
    merged = [
        -1 if label is None else positions.setdefault(label, len(positions))
        for label in map(as_label, cells.tolist())
    ]
    return np.array([*merged, -1])[codes], list(positions)


def _as_tuple(vector: Any) -> tuple[Any, ...]:
    return vector if isinstance(vector, tuple) else tuple(np.ravel(vector).tolist())


def blanks(column: Series[Any]) -> Mask:
    if column.dtype.kind in "biufmM":
        return column.isna().to_numpy()
    return distinct_labels(column)[0] < 0


def holds_vectors(column: Series[Any]) -> bool:
    if column.dtype != object and "list<" not in str(column.dtype):
        return False
    filled = column.dropna()
    return len(filled) > 0 and isinstance(filled.iloc[0], list | tuple | np.ndarray)


def spread(column: Series[Any]) -> DataFrame:
    """Equally long vectors, as the columns `name[0]`, `name[1]`, and so on."""
    import pandas as pd

    filled = column.notna().to_numpy()
    vectors = column[filled].tolist()
    try:
        values = np.array(vectors).reshape(len(vectors), -1)
        if values.dtype.kind not in "biuf":  # text beside numbers
            values = np.array(vectors, object).reshape(len(vectors), -1)
    except (TypeError, ValueError) as error:
        raise _not_cells(column) from error
    parts = pd.DataFrame(values, np.flatnonzero(filled)).infer_objects().reindex(range(len(column)))
    return parts.rename(columns=lambda j: f"{column.name}[{j}]").set_axis(column.index)


def _not_cells(column: Series[Any]) -> InputError:
    return InputError(
        f"column {column.name!r} holds neither numbers, text nor equally long vectors; "
        "leave it out with `drop`"
    )
