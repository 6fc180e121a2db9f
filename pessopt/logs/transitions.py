"""A table of transitions, counted for the average-reward problem."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pessopt.arrays import Array
from pessopt.errors import require
from pessopt.logs.cells import Label
from pessopt.logs.features import require_one_spelling
from pessopt.logs.tables import DROP_INCOMPLETE, Table
from pessopt.problems.average import Counts, tally
from pessopt.progress import logger

_FLAGS = ("`state`", "`action`", "`reward`", "`next_state`")


@dataclass(frozen=True, eq=False)
class TransitionLog:
    counts: Counts  # its rewards are scaled from `reward_range` to [0, 1]
    states: list[Label]
    actions: list[Label]
    reward_range: tuple[float, float]
    state_column: str

    @property
    def reward_unit(self) -> float:
        return self.reward_range[1] - self.reward_range[0]

    def in_user_units(self, gain: float) -> float:
        return self.reward_range[0] + self.reward_unit * min(max(gain, 0.0), 1.0)


def read_transitions(
    table: Table,
    columns: Sequence[str] = ("state", "action", "reward", "next_state"),
    reward_range: Sequence[float] | None = None,
    drop_incomplete: bool = False,
    categories: Sequence[str] = (),
) -> TransitionLog:
    """`columns` names the state, action, reward and next state."""
    names = [table.role(name, flag) for name, flag in zip(columns, _FLAGS, strict=True)]
    require(len(set(names)) == 4, f"{', '.join(_FLAGS)} must name four different columns")
    state, action, reward, next_state = names
    as_written = table.listed(categories, "`categories`")
    for name in (state, action, next_state):
        if name not in as_written and table.is_text(name):
            require_one_spelling(table, name)
    if drop_incomplete:
        table = _complete_rows(table.only(names), reward)
    (source, target), states = table.labels(state, next_state, remedy=DROP_INCOMPLETE)
    (chosen,), actions = table.labels(action, remedy=DROP_INCOMPLETE)
    rewards = table.finite(reward, DROP_INCOMPLETE)
    low, high = _range_of(rewards) if reward_range is None else _checked(reward_range)
    require(math.isfinite(high - low), "the rewards span more than a float holds; rescale them")
    fault = f"is outside `reward_range` {low:g},{high:g}; widen the range"
    table.refuse((rewards < low) | (rewards > high), reward, fault)
    scaled = (rewards - low) / (high - low or 1.0)
    counts = tally(source, chosen, scaled, target, (len(states), len(actions)))
    return TransitionLog(counts, states, actions, (low, high), state)


def _complete_rows(table: Table, reward: str) -> Table:
    complete = np.isfinite(table.numbers(reward))
    for name in table.names:
        complete &= ~table.blank(name)
    require(complete.any(), f"{table.source} has no complete row; fill one in")
    if not complete.all():
        logger.warning("left out %d of %d rows, as incomplete", (~complete).sum(), len(table))
    return table.take(complete)


def _range_of(rewards: Array) -> tuple[float, float]:
    """A log that always paid the same shows no worst case, so not being paid stands in for one."""
    low, high = float(rewards.min()), float(rewards.max())
    return (min(low, 0.0) if low == high else low), high


def _checked(reward_range: Sequence[float]) -> tuple[float, float]:
    require(
        np.shape(reward_range) == (2,) and -math.inf < reward_range[0] < reward_range[1] < math.inf,
        f"`reward_range` is {reward_range}; give two numbers, the lower first, as in 0,1",
    )
    return float(reward_range[0]), float(reward_range[1])
