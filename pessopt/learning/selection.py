"""The one rule of selection: an advantage counts only if it survives losing its K best witnesses.

Poison can put anything into K episodes, so whatever rests on K episodes may be its doing.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import NormalDist

import numpy as np

from pessopt.arrays import Array, Mask
from pessopt.clock import Clock

CHOICE_ERRORS = 1.0  # standard errors; a policy that is ahead only by chance is not worse for it
_SPLIT_DEVIATIONS = 3.0  # by which a held-out part may have drawn more than its share of poison
_REFITS, _NEARLY = 5, 0.9  # in search of `survives`: they narrow a factor of 1,000 down to 1.5


@dataclass(frozen=True, eq=False)
class Witnesses:
    """What held-out episodes say of one policy. Arrays cover every episode of the log."""

    advantage: Array  # the paired difference from the logger
    judged: Mask  # false also for the episodes whose rewards are outside the given range
    suspect: Mask
    trim: int  # K
    # The differences that are left once so many witnesses are out of the models behind them, too;
    # found roughly, if the second argument is true.
    refitted: Callable[[int, bool], Array] | None = None

    def lead(self, errors: float) -> float:
        """The mean advantage without the suspects and the best witnesses, less so many errors."""
        lead = self._lead_at(self.trim, errors)
        if lead > 0 and self._refitted is not None:
            # A value model that was fitted to poison repeats its word in every other episode.
            return min(lead, _lower(self._refitted, errors))
        return lead

    def lead_with_suspects(self, errors: float) -> float:
        """The same, if each suspect that speaks against the policy is real, and not poison."""
        against = self.suspect & self.judged & (self.advantage < 0)
        real = replace(self, suspect=self.suspect & ~against)
        return min(real._lead_at(self.trim, errors), self.lead(errors))

    def survives(self, errors: float, clock: Clock) -> float:
        """The largest share of poison that leaves the policy ahead, or 0 if none does."""
        n = len(self.judged)
        ahead, behind = -1, (n + 1) // 2
        while behind - ahead > 1:
            middle = (ahead + behind) // 2
            ahead, behind = (
                (middle, behind) if self._lead_at(middle, errors) > 0 else (ahead, middle)
            )
        if self.refitted is None or not self._spare(ahead):
            return max(ahead, 0) / n
        # That is an upper limit. Refitting takes long, so a few trials find a share that is safe.
        safe, limit = min(ahead, int(self.suspect.sum())), ahead + 1
        if self.lead(errors) > 0:
            safe = self.trim
        else:
            limit = min(limit, self.trim)
        middle = int(_NEARLY * limit)
        for _ in range(_REFITS):
            if safe >= int(_NEARLY * limit) or clock.expired:
                break
            lead = _lower(self.refitted(self._spare(middle), True), errors)
            safe, limit = (middle, limit) if lead > 0 else (safe, middle)
            middle = math.ceil(math.sqrt(max(safe, 1) * limit))
        return safe / n

    def _lead_at(self, trim: int, errors: float) -> float:
        return _lower(self._sorted[: max(len(self._sorted) - self._spare(trim), 0)], errors)

    def _spare(self, trim: int) -> int:
        """How many of the episodes that judge can be poison that screening missed."""
        hidden = max(trim - int(self.suspect.sum()), 0)
        share = len(self._sorted) / max(int((~self.suspect).sum()), 1)
        spread = math.sqrt(hidden * share * (1 - share))
        return min(hidden, math.ceil(hidden * share + _SPLIT_DEVIATIONS * spread))

    @cached_property
    def _sorted(self) -> Array:
        return np.sort(self.advantage[self.judged & ~self.suspect])

    @cached_property
    def _refitted(self) -> Array | None:
        spare = self._spare(self.trim)
        return self.refitted(spare, False) if self.refitted and spare else None


def _lower(differences: Array, errors: float) -> float:
    if len(differences) < 2:
        return -math.inf
    error = float(differences.std(ddof=1)) / math.sqrt(len(differences))
    rounding = 1e-9 * float(np.abs(differences).max())
    return float(differences.mean()) - errors * error - rounding


@dataclass(frozen=True)
class Selection:
    leads: Sequence[float] = ()
    best: int = 0  # the candidate with the largest lead
    ahead: bool = False  # of the logger, taking the suspects for poison
    improves: bool = False  # ahead with confidence 1 − δ, even if the suspects are real
    only_suspects_in_the_way: bool = False
    survives: float = 0.0


def select(candidates: Sequence[Witnesses], delta: float, clock: Clock | None = None) -> Selection:
    """δ is split over the candidates."""
    if not candidates:
        return Selection()
    leads = [each.lead(CHOICE_ERRORS) for each in candidates]
    best = int(np.argmax(leads))
    errors = max(-NormalDist().inv_cdf(delta / len(candidates)), CHOICE_ERRORS)
    chosen = candidates[best]
    improves = chosen.lead_with_suspects(errors) > 0
    blocked = not improves and chosen.lead(errors) > 0
    survives = chosen.survives(errors, clock or Clock())
    return Selection(leads, best, leads[best] > 0, improves, blocked, survives)
