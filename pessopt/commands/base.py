"""What the commands share: their output, and keywords that they pass on."""

from __future__ import annotations

import dataclasses
import inspect
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from pessopt.arrays import Array

Command = TypeVar("Command", bound=Callable[..., Any])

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


def forwards(*targets: Callable[..., Any]) -> Callable[[Command], Command]:
    """Show the keywords and `Args:` of `targets` on a command that passes its `**keywords` on.

    The command line, `help()` and `inspect.signature` then see them, though they are written once.
    """

    def decorate(command: Command) -> Command:
        own = inspect.signature(command)
        merged = {p.name: p for p in own.parameters.values() if p.kind is not p.VAR_KEYWORD}
        doc = inspect.cleandoc(command.__doc__ or "")
        doc += "" if "\nArgs:" in doc else "\n\nArgs:"
        for target in targets:
            for name, parameter in inspect.signature(target).parameters.items():
                if parameter.kind is parameter.KEYWORD_ONLY:
                    merged.setdefault(name, parameter)
            doc += inspect.cleandoc(target.__doc__ or "").partition("\nArgs:")[2]
        command.__signature__ = own.replace(parameters=list(merged.values()))  # type: ignore[attr-defined]
        command.__doc__ = doc
        return command

    return decorate


def keywords_of(target: Callable[..., Any], keywords: dict[str, Any]) -> dict[str, Any]:
    """Remove from `keywords`, and return, those that `target` takes."""
    taken = inspect.signature(target).parameters
    return {name: keywords.pop(name) for name in list(keywords) if name in taken}
