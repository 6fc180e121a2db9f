"""From a table's columns to numbers: scaled values, and indicators of labels and blanks."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress

import numpy as np

from pessopt.arrays import Array, Index, Mask
from pessopt.logs.cells import Label, folded, match_labels, meaning, natural_key
from pessopt.logs.columns import distinct_labels
from pessopt.logs.tables import Table, name_key
from pessopt.progress import logger

STATE_NAMES = ("state", "state_id", "stateid", "obs", "observation", "observations", "s")
_NOT_A_NUMBER = "correct it, or name the column in `categories` or `drop`"
_FENCE = 6.0  # times the deviation that three rows in four stay within: 6.9σ for a Gaussian
FEW_LABELS = 50
_NAMED_AS_ID = re.compile(r"(.*[_ .-])?(id|Id|ID)|.*[a-z](Id|ID)")


@dataclass(frozen=True)
class Scaled:
    """(x − centre)/scale, clipped to [−1, 1]. A blank is 0."""

    column: str
    centre: float
    scale: float

    @property
    def names(self) -> list[str]:
        return [self.column]

    def fill(self, table: Table, out: Array) -> None:
        values = table.numbers(name := table.column(self.column))
        table.refuse(np.isinf(values), name, "is infinite; give a number or a blank")
        scaled = np.clip(values - self.centre, -self.scale, self.scale) / self.scale
        out[:, 0] = np.where(np.isnan(values), 0.0, scaled)


@dataclass(frozen=True)
class Indicators:
    """One for each level after the first `skipped`. A blank or an unseen label sets none."""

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
        codes, _, positions = self._match(table)
        return np.less([*positions, 0], 0)[codes]

    def _match(self, table: Table) -> tuple[Index, Sequence[Label], list[int]]:
        name = table.column(self.column)
        codes, labels = distinct_labels(table.data[name]) if self.as_typed else table.distinct(name)
        return codes, labels, match_labels(labels, self.levels, self.as_typed)

    def fill(self, table: Table, out: Array) -> None:
        codes, labels, positions = self._match(table)
        if -1 in positions and self.complete and not self._warnings:
            self._warnings.append(labels[positions.index(-1)])
            logger.warning(
                "column %r has labels that the log did not, such as %r; they set no indicator",
                *(self.column, *self._warnings),
            )
        chosen = np.array([*positions, -1])[codes] - self.skipped
        rows = np.flatnonzero(chosen >= 0)
        out[rows, chosen[rows]] = 1.0


@dataclass(frozen=True)
class Missing:
    """1 where the cell is blank. `NA` and its like are blanks only among numbers."""

    column: str
    among_numbers: bool

    @property
    def names(self) -> list[str]:
        return [f"{self.column} is blank"]

    def fill(self, table: Table, out: Array) -> None:
        name = table.column(self.column)
        out[:, 0] = np.isnan(table.numbers(name)) if self.among_numbers else table.blank(name)


Transform = Scaled | Indicators | Missing


def robust_scale(column: str, values: Array) -> Scaled:
    """Map the values inside a wide fence onto [−1, 1], or onto 0 and 1 if there are only two."""
    median = _lower_quantile(values, 0.5)
    deviations = np.abs(values - median)
    spread = _lower_quantile(deviations, 0.75)
    if spread == 0:  # a column that mostly holds one value
        spread = _lower_quantile(np.unique(deviations)[1:], 0.5)
    inside = values[deviations <= _FENCE * spread]
    low, high = float(inside.min()), float(inside.max())
    if ((inside == low) | (inside == high)).all():
        return Scaled(column, low, high - low)
    return Scaled(column, median, max(high - median, median - low))


def _lower_quantile(values: Array, share: float) -> float:
    """A tenth of the time of `numpy.quantile` on a short column, of which there may be 10⁵."""
    rank = int(share * (len(values) - 1))
    return float(np.partition(values, rank)[rank])


def indicators(table: Table, name: str) -> Indicators:
    levels = sorted(table.distinct(name)[1], key=natural_key)
    return Indicators(name, levels, as_typed=len(set(map(meaning, levels))) < len(levels))


def transformed(table: Table, transforms: Sequence[Transform]) -> Array:
    """A column of ones, then each transform's columns."""
    edges = np.cumsum([1, *(len(transform.names) for transform in transforms)])
    values = np.zeros((len(table), edges[-1]))
    values[:, 0] = 1.0
    for transform, first, last in zip(transforms, edges, edges[1:], strict=False):
        transform.fill(table, values[:, first:last])
    return values


def spread_for(table: Table, columns: Collection[str]) -> Table:
    """The table with only those columns of vectors spread whose parts are among `columns`."""
    vectors = {name_key(name.rpartition("[")[0]) for name in columns if name.endswith("]")}
    if not vectors:
        return table
    return table.spread([name for name in table.unparsed if name_key(name) not in vectors])


def typed(table: Table, categories: Collection[str]) -> Table:
    """The table with each column settled, for all its rows, as labels, dates or numbers."""
    import pandas as pd

    changed: dict[str, object] = {}
    for name in dict.fromkeys([*table.unparsed, *filter(table.find, categories)]):
        kind = "labels" if name in categories else table.kind(name)
        if kind == "labels":
            if name not in categories:
                require_one_spelling(table, name)
            codes, labels = table.distinct(name)
            order = sorted(range(len(labels)), key=lambda code: natural_key(labels[code]))
            ranks = np.append(np.argsort(order), -1)
            levels = pd.Index(np.array(labels, object)[order], dtype=object)
            changed[name] = pd.Categorical.from_codes(ranks[codes], levels)
        elif kind == "numbers":
            changed[name] = table.numbers(name, _NOT_A_NUMBER)
        elif table.data[name].dtype.kind != "M":
            microseconds = np.round(table.numbers(name, _NOT_A_NUMBER) * 86400e6)
            changed[name] = microseconds.astype("datetime64[us]")
    return table.replacing(changed)


def require_one_spelling(table: Table, name: str) -> None:
    """`Left` beside `left` may be a slip or two labels, which only the user knows."""
    if table.data[name].dtype == "category":
        return
    codes, labels = table.distinct(name)
    first: dict[str, int] = {}
    for code, label in enumerate(labels):
        other = first.setdefault(folded(str(label)).rstrip("."), code)
        if other != code:
            table.refuse(
                codes == code,
                name,
                f"is {label!r}, and elsewhere {labels[other]!r}; spell them alike, "
                "or keep them apart by naming the column in `categories`",
            )


def gaps(table: Table) -> tuple[Mask, Mask]:
    """(rows, columns) of a `typed` table: the blank cells, and the infinite ones."""
    import pandas as pd

    floats = np.array([dtype.kind == "f" for dtype in table.data.dtypes.tolist()], bool)
    infinite = np.zeros(table.data.shape, bool, order="F")
    infinite[:, floats] = np.isinf(table.data.loc[:, floats].to_numpy(np.float64, na_value=0))
    return pd.isna(table.data).to_numpy(bool), infinite


def refuse_cells(table: Table, faulty: Mask, fault: str) -> None:
    """Name the first of these (rows, columns) cells."""
    if faulty.any():
        j = int(faulty[faulty.any(axis=1).argmax()].argmax())
        table.refuse(faulty[:, j], table.names[j], fault)


def shared_labels(codes: Index, owners: Index, n_labels: int) -> Mask:
    """Whether each label occurs with more than one owner, such as an episode."""
    owners, codes = owners[codes >= 0], codes[codes >= 0]
    an_owner = np.zeros(n_labels, np.int64)
    an_owner[codes] = owners
    return np.bincount(codes[owners != an_owner[codes]], minlength=n_labels) > 0


def are_ids(shared: Mask) -> bool:
    """Whether there are many labels, most of which have one owner only."""
    return bool(len(shared) > FEW_LABELS and 2 * shared.sum() < len(shared))


def without_ids(table: Table, owners: Index, categories: Collection[str], dates: bool) -> Table:
    """Leave out names, addresses and the like, which say nothing about any other owner.

    Numbers count only under a name such as `customer_id`, and dates only if `dates` is true.
    """
    named = [name for name in table.names if _NAMED_AS_ID.fullmatch(name) or name in categories]
    ids = []
    for name in dict.fromkeys([*named, *table.unparsed]):
        if name not in named and table.kind(name) not in ("labels", "dates" if dates else ""):
            continue
        codes, labels = table.distinct(name)
        if (
            name not in categories
            and name not in table.unparsed
            and (table.numbers(name) % 1 > 0).any()
        ):
            continue
        # A long tail of rare states is no reason to lose the common ones.
        recurs = name_key(name) in STATE_NAMES and 2 * len(labels) <= len(table)
        if are_ids(shared_labels(codes, owners, len(labels))) and not recurs:
            logger.warning("left out column %r, which looks like an ID: few labels recur", name)
            ids.append(name)
    return table.without(ids)
