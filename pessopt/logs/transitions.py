"""A table of transitions, counted for the average-reward problem."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from pessopt.arrays import Array, Index, Mask
from pessopt.errors import InputError, require
from pessopt.logs.availability import allowed_columns, read_allowed
from pessopt.logs.cells import Label
from pessopt.logs.features import are_ids, require_one_spelling, shared_labels
from pessopt.logs.roles import END_FLAGS, EPISODE, STEP
from pessopt.logs.tables import DROP_INCOMPLETE, Table, as_list, read_table
from pessopt.problems.average import Counts, tally
from pessopt.progress import logger

MAX_TRANSITIONS = 10**12  # the discount 1 − 1/N must keep a few digits
_KEYWORDS = ("`state`", "`action`", "`reward` or `cost`", "`next_state`")


class TransitionRows(NamedTuple):
    state: Index
    action: Index
    reward: Array  # costs are negated
    next_state: Index
    repeats: Index


@dataclass(frozen=True, eq=False)
class TransitionLog:
    rows: TransitionRows  # as logged
    counted: TransitionRows  # the same, or with the effects of forged rows limited
    limits: tuple[float, float]  # the counted rewards that are scaled to 0 and 1
    stated_limits: tuple[float, float]  # the lowest and highest reward that may be real
    states: list[Label]
    actions: list[Label]
    state_column: str
    recurring: Mask  # for each state: it occurs in more than one episode, or else row
    is_cost: bool
    forged: int  # the most rows that may be
    range_given: bool  # `stated_limits` are the user's, so no forged row set them

    @cached_property
    def counts(self) -> Counts:
        (state, action, reward, next_state, repeats), (low, high) = self.counted, self.limits
        scaled = (reward - low) / (high - low or 1.0)
        shape = len(self.states), len(self.actions)
        return tally(
            state, action, scaled, next_state, shape, repeats if (repeats != 1).any() else None
        )

    def counting(self, rows: TransitionRows, low: float) -> "TransitionLog":
        """The log with these rows counted, and their rewards scaled from `low` to their highest."""
        return replace(self, counted=rows, limits=(low, float(rows.reward.max())))

    @property
    def identifying(self) -> Mask:
        """The states whose labels are IDs, which a policy must not remember."""
        return ~self.recurring & are_ids(self.recurring)

    @property
    def reward_range(self) -> tuple[float, float]:
        """The worst and the best of the counted rewards, or costs, in the log's own units."""
        low, high = self.limits
        return (0.0 - low, 0.0 - high) if self.is_cost else (low, high)

    @property
    def stated_range(self) -> tuple[float, float]:
        low, high = self.stated_limits
        return (0.0 - high, 0.0 - low) if self.is_cost else (low, high)

    @property
    def reward_unit(self) -> float:
        """Negative for costs."""
        return self.reward_range[1] - self.reward_range[0]

    def in_user_units(self, gain: float) -> float:
        return self.reward_range[0] + self.reward_unit * min(max(gain, 0.0), 1.0)


def read_transitions(
    source: Any,
    *,
    state: str = "state",
    action: str = "action",
    reward: str = "reward",
    next_state: str = "next_state",
    reward_range: Sequence[float] | None = None,
    drop_incomplete: bool = False,
    categories: Sequence[str] = (),
    cost: str | None = None,
    corruption: float = 0.0,
) -> TransitionLog:
    require(
        0 <= corruption < 0.5, f"`corruption` is {corruption}; give a share from 0 to below 0.5"
    )
    require(cost is None or reward == "reward", "give `reward` or `cost`, but not both")
    columns = state, action, cost or reward, next_state
    table = read_table(source, [state, action, next_state, *EPISODE, *as_list(categories)])
    names = [table.role(name, keyword) for name, keyword in zip(columns, _KEYWORDS, strict=True)]
    require(len(set(names)) == 4, f"{', '.join(_KEYWORDS)} must name four different columns")
    state, action, reward, next_state = names
    as_written = table.listed(categories, "`categories`")
    for name in (state, action, next_state):
        if name not in as_written and table.is_text(name):
            require_one_spelling(table, name)
    if drop_incomplete:
        table = _complete_rows(table, names, reward)
    table, repeats = _with_repeats(table, table.without(names).find_any(["count", "counts"]))
    _name_unused(table.without(names), table.distinct(action)[1])

    (source, target), states = table.labels(state, next_state, remedy=DROP_INCOMPLETE)
    (chosen,), actions = table.labels(action, remedy=DROP_INCOMPLETE)
    forged = int(corruption * repeats.sum() + 1e-9)
    rewards, limits = _rewards(table, reward, repeats, forged, reward_range, cost is not None)
    rows = TransitionRows(source, chosen, rewards, target, repeats)
    recurring = _recurring(table.without(names), rows, len(states))
    if are_ids(recurring):
        logger.warning(
            "most labels of column %r occur once, as IDs do; those take the commonest action", state
        )
    if (allowed := read_allowed(table, actions)) is not None:
        rows = _always_allowed(rows, allowed, forged, states)
    facts = recurring, cost is not None, forged, reward_range is not None
    return TransitionLog(rows, rows, limits, limits, states, actions, state, *facts)


def _complete_rows(table: Table, names: Sequence[str], reward: str) -> Table:
    complete = np.isfinite(table.numbers(reward))
    for name in names:
        complete &= ~table.blank(name)
    require(complete.any(), f"{table.source} has no complete row; fill one in")
    if not complete.all():
        logger.warning("left out %d of %d rows, as incomplete", (~complete).sum(), len(table))
    return table.take(complete)


def _with_repeats(table: Table, name: str | None) -> tuple[Table, Index]:
    """The rows that occurred, and how often each did."""
    if name is None:
        return table, np.ones(len(table), np.int64)
    counts = table.finite(name)
    table.refuse(
        (counts < 0) | (counts % 1 != 0), name, "is {cell}; give a whole number, 0 or more"
    )
    require(
        0 < counts.sum() <= MAX_TRANSITIONS,
        f"column {name!r} adds up to {counts.sum():g}; give 1 to {MAX_TRANSITIONS:.0e} transitions",
    )
    return table.without([name]).take(counts > 0), counts[counts > 0].astype(np.int64)


def _name_unused(others: Table, actions: Sequence[Label]) -> None:
    known = [
        others.row_names,
        *map(others.find, (*EPISODE, *STEP)),
        *allowed_columns(others, actions),
    ]
    if (flag := others.find_any(END_FLAGS)) is not None and others.truths(flag).any():
        known.append(flag)
        logger.warning(
            "column %r ends episodes, but the long-run mean follows `next_state` past them; "
            "give there the state in which the process restarts, or use learn",
            flag,
        )
    if unused := others.without(known).names:
        logger.warning("did not use the column(s) %s", ", ".join(map(repr, unused[:12])))


def _rewards(
    table: Table,
    name: str,
    repeats: Index,
    forged: int,
    stated: Sequence[float] | None,
    is_cost: bool,
) -> tuple[Array, tuple[float, float]]:
    """The rewards, or negated costs, and their limits. Only a forged row may lie outside those."""
    values = table.finite(name, DROP_INCOMPLETE)
    rewards = 0.0 - values if is_cost else values
    if stated is None:
        low, high = worst_reward(rewards.min(), rewards.max()), float(rewards.max())
    else:
        require(
            np.shape(stated) == (2,) and -math.inf < stated[0] < stated[1] < math.inf,
            f"`reward_range` is {stated}; give two numbers, the lower first, as in 0,1",
        )
        outside = (values < stated[0]) | (values > stated[1])
        if repeats[outside].sum() > forged:
            remedy = "widen the range" + (", or raise `corruption`" if forged else "")
            table.refuse(
                outside, name, f"is outside `reward_range` {stated[0]:g},{stated[1]:g}; {remedy}"
            )
        low, high = sorted(0.0 - limit if is_cost else float(limit) for limit in stated)
    require(math.isfinite(high - low), "the rewards span more than a float holds; rescale them")
    return rewards.clip(low, high), (low, high)


def worst_reward(low: float, high: float) -> float:
    """A log that always paid the same shows no worst case, so not being paid stands in for one."""
    return float(min(low, 0.0) if low == high else low)


def _recurring(others: Table, rows: TransitionRows, n_states: int) -> Mask:
    if (name := others.find_any(EPISODE)) is not None:
        episodes, labels = others.distinct(name)
        if len(labels) > 1:
            return shared_labels(np.r_[rows.state, rows.next_state], np.tile(episodes, 2), n_states)
    left, entered = (
        np.bincount(each, rows.repeats, n_states) for each in (rows.state, rows.next_state)
    )
    return np.maximum(left, entered) > 1


def _always_allowed(
    rows: TransitionRows, allowed: Mask, forged: int, states: Sequence[Label]
) -> TransitionRows:
    """Without the actions that a state's rows mark unavailable more often than forgery explains."""
    marks = [np.bincount(rows.state, rows.repeats * ~column, len(states)) for column in allowed.T]
    kept = np.column_stack(marks)[rows.state, rows.action] <= forged
    for state in np.setdiff1d(rows.state, rows.state[kept]):
        raise InputError(
            f"no action logged in state {states[state]!r} is always allowed there; "
            "make what is available part of the state"
        )
    return TransitionRows._make(column[kept] for column in rows)
