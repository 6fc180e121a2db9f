"""The rows that the learners work on, with rewards on a scale of width 1."""

from dataclasses import dataclass, replace

import numpy as np

from pessopt.arrays import Array, Index, Mask
from pessopt.evaluation.states import pick
from pessopt.evaluation.study import Study
from pessopt.logs.rows import Rows


@dataclass(frozen=True)
class Scale:
    """Learners see (reward − shift) / unit, which lies from `low` to `high`."""

    shift: float
    unit: float
    low: float
    high: float

    @classmethod
    def of(cls, study: Study, episodes: Mask, shiftable: bool = True) -> "Scale":
        """An ended episode earns 0, so rewards are shifted only if none ends early."""
        log, kept = study.log, episodes & ~study.suspect
        rewards = study.rows.reward[kept[study.rows.episode]]
        low, high = float(rewards.min()), float(rewards.max())
        ends_early = (log.lengths < log.lengths[kept].max()) & ~log.truncated & kept
        shift = low if shiftable and not ends_early.any() else 0.0
        low, high = min(low - shift, 0.0), max(high - shift, 0.0)
        unit = high - low or 1.0
        return cls(shift, unit, low / unit, high / unit)

    def scaled(self, rewards: Array) -> Array:
        return ((rewards - self.shift) / self.unit).clip(-1e100, 1e100)  # squares stay finite

    def value(self, scaled_return: float, steps: float) -> float:
        return scaled_return * self.unit + self.shift * steps


@dataclass(frozen=True, eq=False)
class Experience:
    rows: Rows
    moves: Mask  # the rows that show what comes next
    given_start: Index | None
    scale: Scale

    @classmethod
    def of(cls, study: Study, episodes: Mask) -> "Experience":
        """These episodes, but for those that screening left out."""
        scale = Scale.of(study, episodes)
        rows = replace(study.rows, reward=scale.scaled(study.rows.reward))
        return cls(rows, study.moves, study.start, scale).take(episodes & ~study.left_out)

    @property
    def start(self) -> Index:
        """The states from which values are averaged."""
        return (
            self.rows.state[self.rows.step == 0] if self.given_start is None else self.given_start
        )

    def take(self, episodes: Mask) -> "Experience":
        kept = episodes[self.rows.episode]
        return replace(self, rows=self.rows.where(kept), moves=self.moves[kept])

    def compacted(self) -> "Experience":
        """With only the states that these rows need, numbered afresh."""
        rows = self.rows
        used = np.unique(np.r_[rows.state, rows.following[rows.following >= 0], self.start])
        number = np.full(rows.states.shape[0] + 1, -1)
        number[used] = np.arange(len(used))
        states, start = pick(rows.states, used), self.given_start
        rows = replace(
            rows, states=states, state=number[rows.state], following=number[rows.following]
        )
        return replace(self, rows=rows, given_start=None if start is None else number[start])
