"""The one rule of selection: an advantage counts only if it survives losing its K best witnesses.

Poison can put anything into K episodes, so whatever rests on K episodes may be its doing.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist

import numpy as np

from pessopt.arrays import Array, Mask

_CHOICE_ERRORS = 1.0  # standard errors; a policy that is ahead by chance is not worse for it


@dataclass(frozen=True, eq=False)
class Witnesses:
    """What held-out episodes say of one policy. Arrays cover every episode of the log."""

    advantage: Array  # the paired difference from the logger
    judged: Mask  # false also for the episodes whose rewards are outside the given range
    suspect: Mask
    trim: int  # K

    def lead(self, errors: float, trim: int | None = None) -> float:
        """The mean advantage without the suspects and the best witnesses, less so many errors."""
        spare = (self.trim if trim is None else trim) - int(self.suspect.sum())
        return _lower(self._unsuspected[: max(len(self._unsuspected) - max(spare, 0), 0)], errors)

    def lead_with_suspects(self, errors: float) -> float:
        """The same, if each suspect that speaks against the policy is real, and not poison."""
        against = self.suspect & self.judged & (self.advantage < 0)
        real = Witnesses(self.advantage, self.judged, self.suspect & ~against, self.trim)
        return min(real.lead(errors), self.lead(errors))

    def survives(self, errors: float) -> float:
        """The largest share of poison that leaves the policy ahead, or 0 if none does."""
        n = len(self.judged)
        ahead, behind = -1, (n + 1) // 2
        while behind - ahead > 1:
            middle = (ahead + behind) // 2
            ahead, behind = (middle, behind) if self.lead(errors, middle) > 0 else (ahead, middle)
        return max(ahead, 0) / n

    @cached_property
    def _unsuspected(self) -> Array:
        return np.sort(self.advantage[self.judged & ~self.suspect])


def _lower(differences: Array, errors: float) -> float:
    if len(differences) < 2:
        return -math.inf
    error = float(differences.std(ddof=1)) / math.sqrt(len(differences))
    rounding = 1e-9 * float(np.abs(differences).max())
    return float(differences.mean()) - errors * error - rounding


@dataclass(frozen=True)
class Selection:
    best: int  # the candidate with the largest lead
    ahead: bool  # of the logger, taking the suspects for poison
    improves: bool  # ahead with confidence 1 − δ, even if the suspects are real
    only_suspects_in_the_way: bool
    survives: float
    leads: list[float]


def select(candidates: list[Witnesses], delta: float) -> Selection:
    """δ is split over the candidates."""
    leads = [each.lead(_CHOICE_ERRORS) for each in candidates]
    best = int(np.argmax(leads))
    errors = max(-NormalDist().inv_cdf(delta / len(candidates)), _CHOICE_ERRORS)
    chosen = candidates[best]
    improves = chosen.lead_with_suspects(errors) > 0
    blocked = not improves and chosen.lead(errors) > 0
    return Selection(best, leads[best] > 0, improves, blocked, chosen.survives(errors), leads)
