"""The range of honest rewards, and the scale on which the learners work."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from pessopt.arrays import Array, Mask
from pessopt.errors import require
from pessopt.logs.log import Log

_DISASTER_WIDTHS = 20.0  # a loss further below the range than this many widths is taken for poison


@dataclass(frozen=True)
class RewardScale:
    """Honest rewards lie in [low, high]; learners see (reward − shift) / unit."""

    low: float
    high: float
    horizon: int  # that honest episodes can reach
    ragged: bool  # some end early, and then earn 0
    shift: float = 0.0
    unit: float = 1.0

    @property
    def limits(self) -> tuple[float, float]:
        """The least and most that one step can add to a scaled return."""
        ends = (self.low, self.high, 0.0) if self.ragged else (self.low, self.high)
        return (min(ends) - self.shift) / self.unit, (max(ends) - self.shift) / self.unit

    def scaled(self, rewards: Array) -> Array:
        return ((rewards - self.shift) / self.unit).clip(-1e100, 1e100)  # squares stay finite

    def value(self, scaled_return: float) -> float:
        return scaled_return * self.unit + self.shift * self.horizon

    def holds(self, log: Log) -> Mask:
        return within(log, self.low, self.high)


def extremes(log: Log) -> tuple[Array, Array]:
    """Each episode's least and greatest reward."""
    least = log.rewards.min(axis=1, where=log.alive, initial=np.inf)
    return least, log.rewards.max(axis=1, where=log.alive, initial=-np.inf)


def within(log: Log, low: float, high: float) -> Mask:
    """The episodes whose every reward is in range."""
    least, most = extremes(log)
    slack = 1e-9 * (high - low)
    return (least >= low - slack) & (most <= high + slack)


def _width(low: float, high: float) -> float:
    """From 0, the commonest of rare outcomes."""
    return max(high, 0) - min(low, 0)


def _has_constant(log: Log) -> bool:
    if not isinstance(log.features, np.ndarray):
        return True
    first = log.features[:, 0].reshape(-1, log.n_features)[:1000]
    return bool(((first == first[0]).mean(axis=0) > 0.5)[first[0] != 0].any())


def _scale(log: Log, low: float, high: float, kept: Mask) -> RewardScale:
    """A shift is safe only if every episode gets it as often, and a feature can absorb it."""
    longest = int(log.lengths[kept].max())
    horizon = longest if longest < log.lengths.max() == log.horizon else log.horizon
    ragged = bool(((log.lengths < horizon) & ~log.truncated & kept).any())
    scale = RewardScale(float(low), float(high), horizon, ragged)
    shift = scale.low if not ragged and _has_constant(log) else 0.0
    return replace(scale, shift=shift, unit=scale.limits[1] - scale.limits[0] or 1.0)


def in_given_range(log: Log, reward_range: Sequence[float], trim: int) -> Mask:
    require(
        len(reward_range) == 2
        and np.isfinite(reward_range).all()
        and reward_range[0] < reward_range[1],
        f"`reward_range` is {','.join(map(str, reward_range))}; give LO,HI with LO below HI",
    )
    inside = within(log, *reward_range)
    require(
        (~inside).sum() <= trim,
        f"{(~inside).sum()} episodes have rewards outside `reward_range`, but at most {trim} can "
        "be poisoned; widen the range or raise `corruption`",
    )
    return inside


def trimmed_scale(log: Log, trim: int) -> RewardScale:
    """A first guess that `trim` episodes cannot stretch."""
    least, most = extremes(log)
    return _scale(log, np.sort(least)[trim], np.sort(most)[-1 - trim], np.ones(len(most), bool))


def honest_scale(log: Log, kept: Mask, given: Sequence[float] | None) -> RewardScale:
    """The given range, or else the kept episodes', stretched to suspects within its width of it.

    Those may be rare honest outcomes, which a lower bound must allow for.
    """
    least, most = extremes(log)
    low, high = least[kept].min(), most[kept].max()
    width = _width(low, high) if low < high else np.inf
    if given is None:
        near = within(log, low - width, high + width)
        return _scale(log, least[near].min(), most[near].max(), kept)
    # A range given far too wide must not squash the rewards that are there.
    scale = _scale(log, max(given[0], low - width), min(given[1], high + width), kept)
    return replace(scale, low=float(given[0]), high=float(given[1]))


def lone_losses(log: Log, scale: RewardScale) -> tuple[Mask, Mask]:
    """Episodes below an estimated range that look like rare honest losses, and the credible ones.

    They look so when each falls at one step only, and no episode is above the range.
    """
    least, most = extremes(log)
    falls = ((log.rewards < scale.low) & log.alive).sum(axis=1)
    lone = ~scale.holds(log) & (falls == 1) & (most.max() <= scale.high)
    return lone, lone & (least >= scale.low - _DISASTER_WIDTHS * _width(scale.low, scale.high))


def rare_signal(log: Log, trim: int) -> int:
    """How many episodes ever leave the usual reward, if so few that trimming would erase them."""
    least, most = extremes(log)
    usual = np.median(log.rewards[log.alive])
    unusual = int(((least != usual) | (most != usual)).sum())
    return unusual if unusual <= trim else 0
