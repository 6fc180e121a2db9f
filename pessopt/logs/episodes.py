"""Arranging a table's rows into episodes, and deciding how each one ended."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass

import numpy as np

from pessopt.arrays import Array, Index, Mask
from pessopt.errors import InputError, require
from pessopt.logs.cells import Label
from pessopt.logs.features import gaps, refuse_cells
from pessopt.logs.roles import EndFlags, Roles
from pessopt.logs.tables import DROP_INCOMPLETE, Table
from pessopt.progress import logger


@dataclass(frozen=True, eq=False)
class Episodes:
    """As `Log` holds them. Episode n's rows are `order[first[n] : first[n] + lengths[n]]`."""

    order: Index
    first: Index
    lengths: Index
    truncated: Mask
    observed_end: Mask
    labels: Sequence[Label]
    horizon: int

    def rows(self) -> Index:
        """The table's row for each step that happened, episode by episode."""
        before = np.cumsum(self.lengths) - self.lengths
        offsets = np.repeat(self.first - before, self.lengths)
        rows: Index = self.order[offsets + np.arange(len(offsets))]
        return rows


class SortedRows:
    """The rows by episode and step, and how the log's step column counted them."""

    def __init__(self, table: Table, roles: Roles) -> None:
        self.table = table
        self.labels: Sequence[Label]
        self.first_step: int | None = 0  # None if the column is no count from a shared start
        self.step_values: list[float] = []  # each step's value, where all episodes share them
        ended = np.any(end_flags(table, roles.ends), axis=0)
        ordered = roles.step is not None and (roles.episode is not None or ended.any())
        steps = table.finite(roles.step) if roles.step and ordered else None
        if roles.episode is not None:
            (self.owners,), self.labels = table.labels(roles.episode)
        else:
            self.owners = _split(table, roles, ended, steps)
            self.labels = range(self.owners.max() + 1)
        self.order = np.lexsort((self.owners,) if steps is None else (steps, self.owners))
        self.episode = self.owners[self.order]
        self.counts = np.bincount(self.owners)
        self.first = np.cumsum(self.counts) - self.counts
        self.step = np.arange(len(table)) - self.first[self.episode]
        if steps is not None and roles.step is not None:
            self._read_steps(steps[self.order], roles.step)

    def _read_steps(self, steps: Array, name: str) -> None:
        rises = np.where(self.step > 0, np.diff(steps, prepend=steps[0]), np.nan)
        if (rises == 0).any():
            i = int((rises == 0).argmax())
            cell, earlier = self.table.data[name].iloc[self.order[i]], self.order[i - 1]
            raise self.error(i, f"repeats step {cell} of {self.table.where(earlier)}; remove one")
        values = np.unique(steps)
        counts_by_ones = (
            self.table.kind(name) == "numbers"
            and (values == np.floor(values)).all()
            and 2 * np.count_nonzero(rises == 1) >= np.count_nonzero(self.step)
        )
        self.first_step = None
        if counts_by_ones and self.step.any():
            # Steps that never repeat count through the whole log, not from each episode's start.
            running = len(values) == len(steps)
            expected = self.step + (steps[self.first][self.episode] if running else values[0])
            if (wrong := steps != expected).any():
                i = int(wrong.argmax())
                raise self.error(
                    i,
                    f"has no step {expected[i]:.0f} before step {steps[i]:.0f}; add the row, "
                    "remove the episode, or `drop` the step column to follow the file's order",
                )
        if (steps == values[self.step]).all():
            self.first_step = int(values[0]) if counts_by_ones else None
            self.step_values = [] if counts_by_ones else values.tolist()

    def error(self, i: int, fault: str) -> InputError:
        place = f"{self.table.source}, {self.table.where(self.order[i])}"
        return InputError(f"{place}: episode {self.labels[self.episode[i]]} {fault}")

    def first_marked(self, marked: Mask) -> Index:
        """Each episode's first marked step, or its row count."""
        steps: Index = np.where(marked, self.step, self.counts[self.episode])
        return np.minimum.reduceat(steps, self.first)

    def unsorted(self, marked: Mask) -> Mask:
        original = np.empty_like(marked)
        original[self.order] = marked
        return original


def end_flags(table: Table, ends: EndFlags) -> list[Mask]:
    """Terminated, truncated and done, each false throughout if the table lacks it."""
    return [table.flags(name) if name else np.zeros(len(table), bool) for name in astuple(ends)]


def _split(table: Table, roles: Roles, ended: Mask, steps: Array | None) -> Index:
    """Each row's episode in a table that labels none: a new one starts after each end flag."""
    order = np.arange(len(table))
    if not ended.any():
        if roles.step is not None or any(astuple(roles.ends)):
            logger.warning("there is no episode column, so each row is an episode; see `episode`")
        return order
    if steps is not None and len(np.unique(steps)) == len(steps):
        order = np.argsort(steps)  # one clock runs through the whole log
    # A row with no action is the final observation of the episode before it.
    acts = ~table.blank(roles.action)[order]
    starts = np.zeros(len(table), bool)
    starts[acts] = np.diff((np.cumsum(ended[order]) - ended[order])[acts], prepend=0) > 0
    if steps is not None:
        starts[1:] |= np.diff(steps[order]) < 0
    starts[0] = False
    owners = np.empty(len(table), np.int64)
    owners[order] = np.cumsum(starts)
    return owners


def arrange(
    rows: SortedRows, roles: Roles, states: Table, horizon: int | None, drop_incomplete: bool
) -> Episodes:
    table = rows.table
    rewards = table.numbers(roles.reward)
    no_action, no_reward = table.blank(roles.action), ~np.isfinite(rewards)
    acted, cut = _endings(rows, roles.ends, no_action[rows.order], rewards[rows.order])

    limit = acted if horizon is None else np.minimum(acted, horizon)
    needed = rows.step < limit[rows.episode]
    blank, infinite = gaps(states)
    if not drop_incomplete:
        used = rows.unsorted(needed)
        table.refuse(used & no_action, roles.action, f"is blank; {DROP_INCOMPLETE}")
        table.refuse(used & no_reward, roles.reward, f"is blank or not finite; {DROP_INCOMPLETE}")
        refuse_cells(states, infinite & used[:, None], f"is infinite; {DROP_INCOMPLETE}")
    faulty = np.asarray((infinite | (blank & drop_incomplete)).any(axis=1))
    whole = rows.first_marked(needed & (faulty | no_action | no_reward)[rows.order])
    if (broken := whole < limit).any():
        logger.warning("cut %d episode(s) off at their first incomplete row", broken.sum())
    lengths = np.minimum(whole, limit)
    kept = np.flatnonzero(lengths)
    require(
        len(kept), f"{table.source}: every episode starts with a blank; fill or `drop` its column"
    )

    horizon = int(lengths.max()) if horizon is None else horizon
    cut |= lengths < acted
    following = rows.order[np.minimum(rows.first + lengths, len(table) - 1)]
    no_state = faulty[following] | (blank[following].all(axis=1) & bool(states.names))
    observed = cut & (lengths < np.minimum(rows.counts, horizon)) & ~no_state
    labels = rows.labels if len(kept) == len(lengths) else [rows.labels[n] for n in kept.tolist()]
    return Episodes(
        rows.order,
        rows.first[kept],
        (lengths + observed)[kept],
        cut[kept],
        observed[kept],
        labels,
        horizon,
    )


def _endings(
    rows: SortedRows, ends: EndFlags, no_action: Mask, rewards: Array
) -> tuple[Index, Mask]:
    """How many actions each episode took, and whether it was then cut off."""
    terminated, truncated, done = (flags[rows.order] for flags in end_flags(rows.table, ends))
    if ends.terminated is None:
        terminated = done & ~truncated
    says_when_over = ends.terminated is not None or ends.done is not None
    flagged = terminated | truncated | done
    unpaid = np.isnan(rewards) | (rewards == 0)
    last = rows.step == rows.counts[rows.episode] - 1

    # After its end, an episode may hold its final observation, or padding.
    end = rows.first_marked(flagged)
    past = rows.step - end[rows.episode]
    stray = (past > 0) & ~(unpaid & (no_action | flagged | (last & (past == 1))))
    if stray.any():
        raise rows.error(
            int(stray.argmax()), "goes on after its end; give these rows a new episode"
        )

    pending = np.isnan(rewards) & ~terminated & says_when_over
    only_state = last & (rows.step > 0) & ((no_action & unpaid) | pending)
    acted = np.minimum(end + 1, rows.first_marked(only_state))
    over = rows.first_marked(terminated) < np.minimum(acted + 1, rows.counts)
    return acted, ~over & (says_when_over | (end < rows.counts))
