"""A lower bound on a policy's value that does not take the critic's word for it.

The critic's values are corrected by their weighted errors on the episodes: a doubly robust
estimate. K episodes, and actions that the log cannot vouch for, are then charged as bad outcomes.
docs/guide/pessimistic-value.md gives the argument and what it assumes.
"""

import math
from dataclasses import astuple, dataclass
from functools import cached_property
from statistics import NormalDist

import numpy as np

from pessopt.arrays import Array, Index, Mask
from pessopt.evaluation.novelty import FEW
from pessopt.evaluation.propensity import Propensities
from pessopt.evaluation.reweighting import (
    Outlook,
    Stage,
    balance,
    balancing_weights,
    importance_weights,
)
from pessopt.learning.rewards import RewardScale
from pessopt.logs.states import States
from pessopt.logs.steps import Regressions, Rule


@dataclass(frozen=True, eq=False)
class Returns:
    """What each episode says that the policy earns, in scaled rewards; 0 if it was not asked."""

    values: Array
    second_opinion: Array  # by importance weights, where `values` relies on linear features
    forfeited: Array  # already taken off `values`, for actions that the log cannot vouch for
    unsupported: Array  # the probability of taking such an action
    first_weights: Array

    def __add__(self, other: "Returns") -> "Returns":
        return Returns(*map(np.add, astuple(self), astuple(other)))

    def __truediv__(self, count: int) -> "Returns":
        return Returns(*(part / count for part in astuple(self)))


@dataclass(frozen=True)
class Bound:
    """`value` is `estimate` less the three charges, within the possible returns."""

    value: float
    estimate: float
    coverage_charge: float
    poison_charge: float
    sampling_margin: float
    unsupported: float
    judged: bool = True


@dataclass(frozen=True, eq=False)
class Evaluator:
    data: Regressions  # without the episodes whose rewards cannot be honest
    suspect: Mask
    trim: int
    scale: RewardScale
    propensities: Propensities
    evidence: Index | None  # for an array log, whose features claim that values are linear
    strange_starts: Mask | None

    @property
    def hidden(self) -> int:
        """How many poisoned episodes there can be besides the suspects."""
        return self.trim - int(self.suspect.sum())

    @property
    def least(self) -> float:
        return self.scale.limits[0] * self.scale.horizon

    @cached_property
    def _limits(self) -> tuple[float, float]:
        """Of one step, for comparing policies: a very loose range would drown their differences."""
        seen = self.data.rewards[self.data.present & ~self.suspect[:, None]]
        low, high = self.scale.limits
        return max(low, float(seen.min()) - 1), min(high, float(seen.max()) + 1)

    def returns(self, policy: Rule, q_weights: Array, asked: Mask) -> Returns:
        """Judge `policy` on the `asked` episodes; φ·q_weights[h] is the model of its values."""
        data = self.data
        asked = asked & data.kept
        honest = asked & ~self.suspect
        reached = np.column_stack([asked, data.continues & asked[:, None]])
        stages = [
            Stage(
                self._outlook(policy, h, data.states[h], w),
                data.log.actions[:, h],
                reached[:, h],
                data.present[:, h] & asked,
                np.column_stack([data.present[:, h], data.Z[h].columns(np.flatnonzero(w))]),
            )
            for h, w in enumerate(q_weights)
        ]
        errors = data.rewards - np.column_stack([stage.taken(stage.model.q) for stage in stages])
        for h, following in enumerate(stages[1:]):
            errors[:, h] += following.model.v * following.reached

        first, opening = asked.astype(np.float64), stages[0].model.v
        forfeited, unsupported = np.zeros((2, len(asked)))
        if data.log.start is not None and self.strange_starts is not None:
            start, strange = (
                self._outlook(policy, 0, data.log.start, q_weights[0]),
                self.strange_starts,
            )
            total = start.features[~strange].sum(axis=0) / len(strange) * honest.sum()
            first = balance(stages[0].model.features, honest, total).clip(min=0) * asked
            opening = np.full(len(asked), start.v.mean())
            forfeited += asked * np.mean(strange * (start.v - start.floor))
            unsupported += asked * strange.mean()

        weights, masses, shares = importance_weights(
            stages, first, honest, self.propensities, self.hidden
        )
        counted = asked * opening + (weights * errors).sum(axis=1)
        if self.evidence is not None:
            weights = balancing_weights(stages, first, honest)
            shares = [
                self._linear_share(self.evidence[:, h], share) for h, share in enumerate(shares)
            ]
        for stage, mass, share in zip(stages, masses, shares, strict=True):
            model = stage.model
            forfeited += mass * (model.pi * (1 - share) * (model.q - model.floor)).sum(axis=1)
            unsupported += mass * (1 - (model.pi * share).sum(axis=1)).clip(min=0)
        values = asked * opening + (weights * errors).sum(axis=1) - forfeited
        return Returns(values, counted - forfeited, forfeited, unsupported, weights[:, 0])

    def _linear_share(self, evidence: Index, counted: Array) -> Array:
        """Linear values vouch for any action whose features the log has plenty of."""
        return np.where(evidence > max(self.hidden, FEW), 1.0, counted * (evidence > 0))

    def _outlook(self, policy: Rule, h: int, states: States, w: Array) -> Outlook:
        floor, ceiling = (limit * (self.scale.horizon - h) for limit in self._limits)
        pi = policy(h, states)
        features = np.column_stack(
            [np.ones(len(pi)), states.averaged(pi).columns(np.flatnonzero(w))]
        )
        return Outlook(pi, states.scores(w).clip(floor, ceiling), floor, features)

    def _bad_outcome(self, returns: Returns) -> float:
        """What an episode that poison replaced is assumed to have said."""
        if self.evidence is None or not self.trim:
            return self.least
        # With linear values only noise is at stake, and by Cantelli's inequality no K of N values
        # average further than this below the mean.
        honest = returns.values[~self.suspect]
        reach = math.sqrt(len(self.suspect) / self.trim - 1)
        return max(self.least, float(honest.mean() - reach * honest.std()))

    def _charged(self, returns: Returns) -> Array:
        """The episodes' values, with each suspect as a bad outcome, or as itself if worse."""
        bad = self._bad_outcome(returns)
        own = np.where(self.data.kept, np.minimum(returns.values, bad), bad)
        return np.where(self.suspect, own, returns.values)

    def no_evidence(self) -> Bound:
        """The bound when no episodes could be held out."""
        return Bound(self.least, self.least, 0.0, 0.0, 0.0, 1.0, judged=False)

    def bound(self, returns: Returns, delta: float) -> Bound:
        """Set aside K episodes, the suspects and then the most flattering, and allow for chance."""
        kept = ~self.suspect
        honest = np.sort(returns.values[kept])
        flattery = (honest[len(honest) - self.hidden :] - self._bad_outcome(returns)).clip(min=0)
        poison = float(honest.mean() - self._charged(returns).mean() + flattery.sum() / len(kept))
        estimate = float(min(honest.mean(), returns.second_opinion[kept].mean()))
        margin = -NormalDist().inv_cdf(delta) * float(honest.std()) / math.sqrt(len(honest))
        # Bernstein's second term, for bad outcomes too rare to show in the spread.
        first = returns.first_weights[kept]
        effective = max(float(first.sum() ** 2 / max(first @ first, 1e-300)), 1.0)
        margin += (
            max(estimate - self.least, 0)
            * -math.log(delta)
            / effective
            / (1 if self.evidence is None else 3)
        )
        least = min(self.least, float(self.data.rewards.sum(axis=1).min()))
        most = self.scale.limits[1] * self.scale.horizon
        forfeited = float(returns.forfeited[kept].mean())
        unsupported = min(float(returns.unsupported[kept].mean()), 1.0)
        deeper = unsupported * (self._limits[0] * self.scale.horizon - self.least)
        return Bound(
            value=min(max(estimate - deeper - poison - margin, least), most),
            estimate=estimate + forfeited,
            coverage_charge=forfeited + deeper,
            poison_charge=poison,
            sampling_margin=margin,
            unsupported=unsupported,
        )
