"""The least and the most that one honest step can earn."""

from collections.abc import Sequence

import numpy as np

from pessopt.arrays import Mask
from pessopt.errors import require
from pessopt.logs.log import Log


def as_rewards(log: Log, given: Sequence[float]) -> tuple[float, float]:
    """The user's range, which is in costs if the log is."""
    require(
        len(given) == 2 and np.isfinite(given).all() and given[0] < given[1],
        f"`reward_range` is {','.join(map(str, given))}; give LO,HI with LO below HI",
    )
    low, high = map(float, given)
    return (0.0 - high, 0.0 - low) if log.is_cost else (low, high)


def possible_episodes(log: Log, low: float, high: float, trim: int) -> Mask:
    """The episodes whose every reward is in the range. All the others must be poison."""
    slack = 1e-9 * (high - low)
    outside = ((log.rewards < low - slack) | (log.rewards > high + slack)) & log.alive
    possible: Mask = np.asarray(~outside.any(axis=1))
    require(
        (~possible).sum() <= trim,
        f"{(~possible).sum()} episodes have rewards outside `reward_range`, but at most {trim} can "
        "be poisoned; widen the range or raise `corruption`",
    )
    return possible


def logged_range(log: Log, episodes: Mask) -> tuple[float, float]:
    rewards = log.rewards[log.alive & episodes[:, None]]
    return float(rewards.min()), float(rewards.max())


def floor_of(log: Log, low: float, given: bool, discounted: bool) -> float:
    """An ended episode earns 0. And a log cannot show that no lower reward exists, only a user."""
    ends = (~log.truncated & (discounted | (log.lengths < log.horizon))).any()
    return low if given and not ends else min(low, 0.0)
