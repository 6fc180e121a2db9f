"""One lower bound on a policy's value, which every doubt lowers.

Each episode gives a term, measured from the floor. Weight that the log cannot vouch for is
withheld, the K terms that poison could have raised most are sent to the floor, and a betting bound
allows for chance. docs/guide/pessimistic-value.md gives the argument.
"""

import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy.stats import hypergeom

from pessopt.arrays import Array, Mask
from pessopt.evaluation.betting import lower_mean
from pessopt.evaluation.importance import weighted_returns
from pessopt.evaluation.marginal import Terms
from pessopt.evaluation.reward_range import floor_of, logged_range
from pessopt.evaluation.study import Study
from pessopt.evaluation.support import supported_terms
from pessopt.evaluation.trial import Trial, judge
from pessopt.logs.steps import Rule
from pessopt.problems.screening import without_largest

Guarantee = Literal["finite-sample", "asymptotic"]
_SPLIT_RISK = 0.1  # the share of δ for a held-out part having drawn more than its share of poison


@dataclass(frozen=True, eq=False)
class Reckoning:
    """One method's terms, from which the bound at any K follows."""

    marginal: bool  # by marginal weights and a value model; otherwise by plain importance weights
    terms: Terms
    asked: Mask  # the episodes that judge, with those that count as forged
    forged: Mask
    least: float  # return, from which the terms are measured
    delta: float

    def _after_poison(self, trim: int) -> tuple[Array, float]:
        n, asked, delta = len(self.asked), int(self.asked.sum()), self.delta
        hidden = max(trim - int(self.forged.sum()), 0)
        if hidden and asked < n:
            hidden = int(hypergeom.isf(delta * _SPLIT_RISK, n, hidden, asked))
            delta *= 1 - _SPLIT_RISK
        values, exposures = self.terms.values[self.asked], self.terms.exposures[self.asked]
        return values - exposures * ~without_largest(exposures, hidden), delta

    def mean(self, trim: int) -> float:
        return self.least + float(self._after_poison(trim)[0].mean())

    def value(self, trim: int) -> float:
        terms, delta = self._after_poison(trim)
        # The bets need a least term, and pay about 2·log(1/δ) times its depth. So that many of the
        # deepest falls are cheaper taken as having happened.
        depths = np.sort((self.terms.stumbles - self.terms.values)[self.asked].clip(min=0))
        depth = float(depths[max(len(depths) - math.ceil(-2 * math.log(delta)), 0)])
        beyond = np.maximum(
            -terms - depth, (self.terms.stumbles - self.terms.values)[self.asked] - depth
        )
        mean = lower_mean((terms + depth).clip(min=0), delta) - depth - beyond.clip(min=0).mean()
        return self.least + max(float(mean), 0.0)


@dataclass(frozen=True, eq=False)
class Bound:
    """`value` is `estimate` less the three charges."""

    value: float
    estimate: float | None  # None if no episode judged the policy
    coverage: float
    poison: float
    sampling: float
    guarantee: Guarantee
    if_forged: float | None  # the bound if the suspects are poison; None if none is in doubt
    reckoning: Reckoning | None


def _reckon(trial: Trial, forged: Mask, floor: float, delta: float) -> Reckoning:
    """The better of the methods that apply, which share δ."""
    study, asked = trial.study, trial.verdicts > 0
    least, found = floor * float(study.steps_from(0)), {}
    if study.start is None:
        values = weighted_returns(trial, forged, floor)
        found[False] = Terms(values, values, values)
    if study.start is not None or study.log.horizon > 1:
        found[True] = supported_terms(trial, forged, floor)
    methods = [
        Reckoning(marginal, terms, asked, forged, least, delta / len(found))
        for marginal, terms in found.items()
    ]
    return max(methods, key=lambda method: method.value(study.trim))


def lower_bound(
    study: Study, trial: Trial | None, delta: float, refit: Rule | None = None
) -> Bound:
    """The bound for the trial's mixture, or for `refit`, a policy fitted as they were but to all.

    A refitted policy gets the lower of the trial's figure and its own on the whole log.
    """
    least = study.floor * float(study.steps_from(0))
    if trial is None or not (honest := trial.judged & ~study.suspect).any():
        guarantee: Guarantee = "finite-sample" if study.range_given else "asymptotic"
        return Bound(least, None, 0.0, 0.0, 0.0, guarantee, None, None)
    trials = [trial]
    if refit is not None:
        trials.append(judge(study, [(refit, np.ones(len(honest), bool))]))

    def lowest(forged: Mask, floor: float) -> Reckoning:
        each = (_reckon(one, forged, floor, delta) for one in trials)
        return min(each, key=lambda reckoning: reckoning.value(study.trim))

    most = max(study.ceiling, 0.0) * float(study.steps_from(0))
    estimate = min(max(float(trial.estimate[honest].mean()), least), most)
    reckoning = lowest(study.impossible, study.floor)
    levels = [estimate, math.inf, reckoning.mean(study.trim), reckoning.value(study.trim)]
    if (clear := reckoning.asked & ~study.suspect).any():
        levels[1] = least + float(reckoning.terms.values[clear].mean())
    falling = np.minimum.accumulate(np.maximum(levels, least))
    coverage, poison, sampling = (falling[:-1] - falling[1:]).tolist()
    value, if_forged = float(falling[-1]), None
    if (study.suspect & ~study.impossible).any():
        low = (
            study.reward_range[0]
            if study.range_given
            else logged_range(study.log, ~study.suspect)[0]
        )
        floor = floor_of(study.log, low, study.range_given, bool(study.discount))
        if_forged = max(min(lowest(study.suspect, floor).value(study.trim), estimate), value)
    known = study.propensities is not None and study.range_given
    exact = (
        known
        and refit is None
        and not reckoning.marginal
        and len({*map(bytes, (h for _, h in trial.parts))}) == 1
    )
    guarantee = "finite-sample" if exact else "asymptotic"
    return Bound(value, estimate, coverage, poison, sampling, guarantee, if_forged, reckoning)
