"""What the commands' results share: their JSON, and their text."""

from __future__ import annotations

import dataclasses
import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pessopt.arrays import Array

PYTHON_ONLY = {"json": False}  # field metadata: leave this attribute out of the JSON


class Output(ABC):
    """A command's result: a frozen dataclass whose fields are the JSON keys."""

    @abstractmethod
    def summary(self) -> str:
        """Plain text for people."""

    def as_json(self) -> dict[str, Any]:
        return json_fields(self)

    @property
    def answered(self) -> bool:
        return getattr(self, "status", None) not in ("infeasible", "unknown")

    def __str__(self) -> str:
        return self.summary()


def json_fields(record: Any) -> dict[str, Any]:
    shown = [f.name for f in dataclasses.fields(record) if f.metadata.get("json", True)]
    return {name: plain(getattr(record, name)) for name in shown}


def plain(value: Any) -> Any:
    """The value in JSON's own types; a number that is not finite becomes null."""
    if hasattr(value, "as_json"):
        return value.as_json()
    if dataclasses.is_dataclass(value):
        return json_fields(value)
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, Sequence) and not isinstance(value, str):
        return [plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def named_nonzeros(weights: Array, names: Sequence[str]) -> dict[str, float]:
    return {names[j]: float(weights[j]) for j in weights.nonzero()[0].tolist()}


def cell(value: object) -> str:
    if value is None:
        return "-"
    return f"{value:.7g}" if isinstance(value, float) else str(value)


def text_table(rows: Sequence[Sequence[object]]) -> str:
    cells = [[cell(value) for value in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def listing(items: Sequence[object], most: int = 12) -> str:
    more = f" and {len(items) - most} more" if len(items) > most else ""
    return ", ".join(map(str, items[:most])) + more if len(items) else "none"
