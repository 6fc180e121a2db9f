"""One lower bound on a policy's value, which every doubt lowers.

Each episode gives a term, measured from the floor. Weight that the log cannot vouch for is
withheld, the K terms that poison could have raised most are sent to the floor, and a betting bound
allows for chance. docs/guide/pessimistic-value.md gives the argument.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from pessopt.arrays import Mask
from pessopt.evaluation.methods import MarginalWeights, Method, PlainWeights
from pessopt.evaluation.reward_range import floor_of, logged_range
from pessopt.evaluation.study import Study
from pessopt.evaluation.trial import Trial, judge
from pessopt.logs.steps import Rule

Guarantee = Literal["finite-sample", "asymptotic"]

_ENOUGH = 30  # effective episodes; with fewer, chance alone takes over half of a plain estimate


@dataclass(frozen=True, eq=False)
class Bound:
    """`value` is `estimate` less the three charges. With no estimate, it is the least return."""

    value: float
    guarantee: Guarantee
    estimate: float | None = None
    coverage: float = 0.0
    poison: float = 0.0
    sampling: float = 0.0
    if_forged: float | None = None  # the bound if the suspects are poison, where that is in doubt
    method: Method | None = None
    refitted: bool = False  # the policy has seen the episodes that judged it


def _best_method(trial: Trial, forged: Mask, floor: float, delta: float) -> Method:
    """Where both methods apply they share δ, so that either bound holds."""
    study = trial.study
    if study.start is not None:
        return MarginalWeights(trial, forged, floor, delta)
    if study.log.horizon == 1:
        return PlainWeights(trial, forged, floor, delta)
    plain = PlainWeights(trial, forged, floor, delta / 2)
    if study.propensities is not None and study.range_given and plain.effective_episodes >= _ENOUGH:
        return plain  # it may be lower, but it holds whatever the log omits
    marginal = MarginalWeights(trial, forged, floor, delta / 2)
    return max(marginal, plain, key=lambda method: method.value(study.trim))


def _estimate(trial: Trial, honest: Mask) -> float:
    """The model's error on the logger is taken off, as far as the policy resembles the logger."""
    study = trial.study
    estimate = float(trial.estimate[honest].mean()) - trial.flattery * trial.agreement**2
    steps = float(study.steps_from(0))
    most = study.ceiling * (steps if study.ceiling >= 0 else 1.0)
    return min(max(estimate, study.floor * steps), max(most, study.floor * steps))


def _floor_without_suspects(study: Study) -> float:
    if study.range_given:
        return study.floor
    low = logged_range(study.log, ~study.suspect)[0]
    return floor_of(study.log, low, given=False, discounted=bool(study.discount))


def lower_bound(
    study: Study, trial: Trial | None, delta: float, refit: Rule | None = None
) -> Bound:
    """The bound for the trial's mixture, or for `refit`, a policy fitted as those were but to all.

    A refitted policy gets the lower of the trial's figure and its own on the same episodes.
    """
    least = study.floor * float(study.steps_from(0))
    if trial is None or not (honest := trial.judged & ~study.suspect).any():
        return Bound(least, "finite-sample" if study.range_given else "asymptotic")
    trials = [trial]
    if refit is not None:
        trials.append(judge(study, [(refit, trial.asked)]))

    def lowest(forged: Mask, floor: float) -> Method:
        each = (_best_method(one, forged, floor, delta) for one in trials)
        return min(each, key=lambda method: method.value(study.trim))

    estimate, method = _estimate(trial, honest), lowest(study.impossible, study.floor)
    levels = [estimate, method.supported(method.asked & ~study.suspect), *method.levels(study.trim)]
    falling = np.minimum.accumulate(np.maximum(levels, least))
    value, if_forged = float(falling[-1]), None
    if (study.suspect & ~study.impossible).any():
        if_forged = lowest(study.suspect, _floor_without_suspects(study)).value(study.trim)
        if_forged = max(min(if_forged, estimate), value)
    # Folds that judge each other's policies are not independent.
    apart = refit is None and all((held == method.asked).all() for _, held in trial.parts)
    known = study.propensities is not None and study.range_given
    proved = apart and known and isinstance(method, PlainWeights)
    coverage, poison, sampling = (falling[:-1] - falling[1:]).tolist()
    guarantee: Guarantee = "finite-sample" if proved else "asymptotic"
    return Bound(
        value, guarantee, estimate, coverage, poison, sampling, if_forged, method, not apart
    )
