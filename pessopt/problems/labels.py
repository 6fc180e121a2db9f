"""The user's own names for a problem's features and rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, SupportsIndex

from pessopt.arrays import Array


@dataclass(frozen=True)
class Labels:
    """An empty field stands for plain numbering."""

    features: Sequence[str] = ()
    rows: Sequence[str] = ()  # for people: "line 7", "episode a12"
    positions: Sequence[int] = ()  # of each row in the input, which may have held unusable rows
    omitted: Sequence[int] = ()  # the positions of those unusable rows
    omitted_rows: Sequence[str] = ()  # the same, for people
    encode: Callable[[Any], Array] | None = None  # from new rows, as given, to their features

    def feature(self, j: int) -> str:
        return self.features[j] if len(self.features) else f"x{j}"

    def row(self, i: SupportsIndex) -> str:
        return self.rows[int(i)] if len(self.rows) else f"row {i}"

    def position(self, i: SupportsIndex) -> int:
        return int(self.positions[int(i)] if len(self.positions) else i)
