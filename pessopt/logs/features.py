"""From a table's columns to numbers: scaled values and indicators."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress

import numpy as np

from pessopt.arrays import Array, Mask
from pessopt.errors import require
from pessopt.logs.cells import Label, folded, parse_number
from pessopt.logs.columns import as_text
from pessopt.logs.tables import DROP_INCOMPLETE, Table
from pessopt.progress import logger

_NOT_A_NUMBER = "correct it, or name the column in `categories` or `drop`"
_FENCE = 6.0  # times the deviation that three rows in four stay within: 6.9σ for a Gaussian


@dataclass(frozen=True)
class Scaled:
    """(x − centre)/scale, clipped to [−1, 1]."""

    column: str
    centre: float
    scale: float

    @property
    def names(self) -> list[str]:
        return [self.column]

    def fill(self, table: Table, out: Array) -> None:
        values = table.finite(table.column(self.column))
        out[:, 0] = np.clip(values - self.centre, -self.scale, self.scale) / self.scale


@dataclass(frozen=True)
class Indicators:
    """One for each level after the first `skipped`. A label never seen sets none of them."""

    column: str
    levels: Sequence[Label]
    skipped: int = 0
    complete: bool = True  # false once labels that the log held have been forgotten
    as_typed: bool = False  # some labels differ only in spelling, such as 01 and 1

    @property
    def names(self) -> list[str]:
        return [f"{self.column}={level}" for level in self.levels[self.skipped :]]

    @cached_property
    def _warnings(self) -> list[Label]:
        """The unseen label already reported: a rollout would repeat the warning at every step."""
        return []

    def keeping(self, used: Mask) -> "Indicators":
        levels = list(compress(self.levels[self.skipped :], used))
        complete = self.complete and len(levels) == len(self.levels)
        return replace(self, levels=levels, skipped=0, complete=complete)

    def unseen(self, table: Table) -> Mask:
        (codes,), labels = table.labels(table.column(self.column))
        unseen: Mask = np.array(match_labels(labels, self.levels))[codes] < 0
        return unseen

    def fill(self, table: Table, out: Array) -> None:
        (codes,), labels = table.labels(table.column(self.column))
        positions = match_labels(labels, self.levels, self.as_typed)
        if -1 in positions and self.complete and not self._warnings:
            self._warnings.append(labels[positions.index(-1)])
            logger.warning(
                "column %r has labels that the log did not, such as %r; they set no indicator",
                *(self.column, *self._warnings),
            )
        chosen = np.array(positions)[codes] - self.skipped
        rows = np.flatnonzero(chosen >= 0)
        out[rows, chosen[rows]] = 1.0


Transform = Scaled | Indicators


def meaning(label: Label) -> object:
    number = parse_number(label)
    return folded(str(label)) if number is None or np.isnan(number) else number


def match_labels(
    labels: Sequence[Label], known: Sequence[Label], as_typed: bool = False
) -> list[int]:
    """Each label's position among the known ones, or -1: by spelling, or else by meaning."""
    spelled = {str(label): j for j, label in enumerate(known)}
    if as_typed or all(str(label) in spelled for label in labels):
        return [spelled.get(str(label), -1) for label in labels]
    meant = {meaning(label): j for j, label in enumerate(known)}
    return [spelled[str(x)] if str(x) in spelled else meant.get(meaning(x), -1) for x in labels]


def robust_scale(column: str, values: Array) -> Scaled:
    """Map the values inside a wide fence onto [−1, 1], or onto 0 and 1 if there are only two."""
    median = float(np.quantile(values, 0.5, method="lower"))
    deviations = np.abs(values - median)
    spread = np.quantile(deviations, 0.75, method="lower")
    if spread == 0:  # a column that mostly holds one value
        spread = np.quantile(np.unique(deviations)[1:], 0.5, method="lower")
    inside = values[deviations <= _FENCE * spread]
    low, high = float(inside.min()), float(inside.max())
    if ((inside == low) | (inside == high)).all():
        return Scaled(column, low, high - low)
    return Scaled(column, median, max(high - median, median - low))


def indicators(table: Table, name: str) -> Indicators:
    levels = table.labels(name)[1]
    return Indicators(name, levels, as_typed=len(set(map(meaning, levels))) < len(levels))


def transformed(table: Table, transforms: Sequence[Transform]) -> Array:
    """A column of ones, then each transform's columns."""
    edges = np.cumsum([1, *(len(transform.names) for transform in transforms)])
    values = np.zeros((len(table), edges[-1]))
    values[:, 0] = 1.0
    for transform, first, last in zip(transforms, edges, edges[1:], strict=False):
        transform.fill(table, values[:, first:last])
    return values


def typed(table: Table, categories: Collection[str]) -> Table:
    """The table with each column settled, once and for all its rows, as labels or as numbers."""
    columns = dict(table.columns)
    for name, column in table.columns.items():
        if name in categories:
            columns[name] = as_text(column, categorical=True)
        elif table.is_text(name):
            require_one_spelling(table, name)
            columns[name] = as_text(column, categorical=True)
        elif not isinstance(column, np.ndarray):
            columns[name] = table.numbers(name, _NOT_A_NUMBER)
    return replace(table, columns=columns)


def require_one_spelling(table: Table, name: str) -> None:
    """`Left` beside `left` may be a slip or two labels, which only the user knows."""
    text = as_text(table.columns[name])
    first: dict[str, int] = {}
    for code, label in enumerate(text.labels if not text.categorical else ()):
        other = first.setdefault(folded(str(label)).rstrip("."), code)
        if other != code:
            table.refuse(
                text.codes == code,
                name,
                f"is {label!r}, and elsewhere {text.labels[other]!r}; spell them alike, "
                "or keep them apart by naming the column in `categories`",
            )


def incomplete(table: Table, refuse: Mask | None = None) -> Mask:
    """The rows of a `typed` table that hold a blank or infinite value: an error within `refuse`."""
    faulty = np.zeros(len(table), bool)
    for name, column in table.columns.items():
        missing = ~np.isfinite(column) if isinstance(column, np.ndarray) else table.blank(name)
        require(
            not missing.all(),
            f"{table.source}: column {name!r} has no values; leave it out with `drop`",
        )
        if refuse is not None:
            table.refuse(missing & refuse, name, f"is blank or not finite; {DROP_INCOMPLETE}")
        faulty |= missing
    return faulty


def identifies_rows(n_labels: int, n_rows: int) -> bool:
    """Labels that hardly ever repeat, such as names and timestamps, say nothing of other rows."""
    return n_labels > max(50, n_rows // 2)
