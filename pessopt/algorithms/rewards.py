"""The range of honest rewards, and the scale on which the learners work."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pessopt.arrays import Array, Mask
from pessopt.errors import require
from pessopt.logs.log import Log


@dataclass(frozen=True)
class RewardScale:
    """Honest rewards lie in [low, high]; learners see (reward − shift) / unit."""

    low: float
    high: float
    ragged: bool  # an ended episode earns 0, so a shift would change which policy is best

    @property
    def shift(self) -> float:
        return 0.0 if self.ragged else self.low

    @property
    def unit(self) -> float:
        low, high = self._with_endings
        return high - low or 1.0

    @property
    def _with_endings(self) -> tuple[float, float]:
        return (min(self.low, 0), max(self.high, 0)) if self.ragged else (self.low, self.high)

    @property
    def limits(self) -> tuple[float, float]:
        """The least and most that one step can add to a scaled return."""
        low, high = self._with_endings
        return (low - self.shift) / self.unit, (high - self.shift) / self.unit

    def scaled(self, rewards: Array) -> Array:
        return (rewards - self.shift) / self.unit

    def value(self, scaled_return: float, horizon: int) -> float:
        return scaled_return * self.unit + self.shift * horizon

    def holds(self, log: Log) -> Mask:
        """The episodes whose every reward is in range."""
        least, most = extremes(log)
        slack = 1e-9 * self.unit
        return (least >= self.low - slack) & (most <= self.high + slack)


def extremes(log: Log) -> tuple[Array, Array]:
    """Each episode's least and greatest reward."""
    least = log.rewards.min(axis=1, where=log.alive, initial=np.inf)
    return least, log.rewards.max(axis=1, where=log.alive, initial=-np.inf)


def _ragged(log: Log) -> bool:
    return bool(((log.lengths < log.horizon) & ~log.truncated).any())


def given_scale(log: Log, reward_range: Sequence[float], trim: int) -> RewardScale:
    require(
        len(reward_range) == 2
        and np.isfinite(reward_range).all()
        and reward_range[0] < reward_range[1],
        f"--reward-range is {','.join(map(str, reward_range))}; give LO,HI with LO below HI",
    )
    scale = RewardScale(float(reward_range[0]), float(reward_range[1]), _ragged(log))
    outside = int((~scale.holds(log)).sum())
    require(
        outside <= trim,
        f"{outside} episodes have rewards outside --reward-range, but at most {trim} can be "
        "poisoned; widen the range or raise --corruption",
    )
    return scale


def trimmed_scale(log: Log, trim: int) -> RewardScale:
    """A first guess that `trim` episodes cannot stretch."""
    least, most = extremes(log)
    return RewardScale(np.sort(least)[trim], np.sort(most)[-1 - trim], _ragged(log))


def observed_scale(log: Log, kept: Mask) -> RewardScale:
    """The kept episodes' range, stretched to suspects that stray by no more than its width.

    Those may be rare honest outcomes, which a lower bound must allow for. The width is taken from
    0, the commonest such outcome.
    """
    least, most = extremes(log)
    low, high = least[kept].min(), most[kept].max()
    width = max(high, 0) - min(low, 0) if low < high else np.inf
    near = (least >= low - width) & (most <= high + width)
    return RewardScale(float(least[near].min()), float(most[near].max()), _ragged(log))


def possible_disasters(log: Log, scale: RewardScale) -> Mask:
    """The episodes below an estimated range, if they look like rare honest losses.

    They do when no episode is above the range, and each falls below it at one step only.
    """
    outside = ~scale.holds(log)
    falls = ((log.rewards < scale.low) & log.alive).sum(axis=1)
    plausible = (falls[outside] == 1).all() and (extremes(log)[1][outside] <= scale.high).all()
    disasters: Mask = outside & plausible
    return disasters


def rare_signal(log: Log, trim: int) -> int:
    """How many episodes ever leave the usual reward, if so few that trimming would erase them."""
    least, most = extremes(log)
    usual = np.median(log.rewards[log.alive])
    unusual = int(((least != usual) | (most != usual)).sum())
    return unusual if unusual <= trim else 0
