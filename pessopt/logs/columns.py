"""One column of a table, from Arrow or pandas: numbers, or codes into its distinct labels."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pessopt.arrays import Mask
from pessopt.errors import InputError
from pessopt.logs.cells import Label, as_label


@dataclass(frozen=True, eq=False)
class Text:
    codes: NDArray[np.int32]  # into `labels`; -1 for a blank
    labels: list[Label]
    categorical: bool = False  # by the user's own type, even where the labels are numbers

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Any) -> "Text":
        return Text(self.codes[rows], self.labels, self.categorical)


Column = NDArray[Any] | Text  # an array holds integers, or floats with NaN for a blank
Named = list[tuple[str, Column]]


def blanks(column: Column) -> Mask:
    blank: Mask = column.codes < 0 if isinstance(column, Text) else np.isnan(column)
    return blank


def _text(codes: NDArray[Any], values: Iterable[object], categorical: bool = False) -> Text:
    """Values that differ only in padding become one label."""
    positions: dict[Label, int] = {}
    merged = [
        -1 if label is None else positions.setdefault(label, len(positions))
        for label in map(as_label, values)
    ]
    return Text(np.array([*merged, -1], np.int32)[codes], list(positions), categorical)


def as_text(column: Column, categorical: bool = False) -> Text:
    if isinstance(column, Text):
        return Text(column.codes, column.labels, categorical or column.categorical)
    import pandas as pd

    codes, values = pd.factorize(column)
    return _text(codes, values.tolist(), categorical)


def spread(name: str, vectors: Any) -> Named:
    """A column of equally long vectors, as the columns `name[0]`, `name[1]`, and so on."""
    try:
        values = np.array(list(vectors), np.float64).reshape(len(vectors), -1)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"column {name!r} holds neither numbers, text nor equally long vectors; remove it"
        ) from error
    return [(f"{name}[{j}]", column) for j, column in enumerate(values.T)]


def from_pandas(name: str, series: Any) -> Named:
    import pandas as pd

    if series.dtype.kind in "biuf":
        if series.dtype.kind == "f" or series.hasnans:
            return [(name, series.to_numpy(np.float64, na_value=np.nan))]
        return [(name, series.to_numpy(np.uint64 if series.dtype.kind == "u" else np.int64))]
    try:
        codes, values = pd.factorize(series)
    except TypeError:
        return spread(name, series)
    return [(name, _text(codes, values.tolist(), isinstance(series.dtype, pd.CategoricalDtype)))]


def from_arrow(name: str, chunks: Any) -> Named:
    import pyarrow as pa

    array = chunks.combine_chunks()
    if pa.types.is_null(array.type):
        return [(name, np.full(len(array), np.nan))]
    # DLPack hands the buffer over without loading pandas, which would slow every small run.
    if array.type in (pa.int64(), pa.float64()) and not array.null_count:
        return [(name, np.from_dlpack(array))]
    if pa.types.is_dictionary(array.type) and not array.null_count:
        return [(name, _text(np.from_dlpack(array.indices), array.dictionary.to_pylist()))]
    return from_pandas(name, array.to_pandas())
