"""A lower bound on a policy's value that does not take the critic's word for it.

The critic's values are corrected by their weighted errors on the episodes: a doubly robust
estimate. K episodes, and actions that the log cannot vouch for, are then charged as bad outcomes.
docs/pessimistic-value.md gives the argument and what it assumes.
"""

import math
from dataclasses import astuple, dataclass
from statistics import NormalDist

import numpy as np

from pessopt.algorithms.propensity import Propensities
from pessopt.algorithms.reweighting import Stage, balance, balancing_weights, importance_weights
from pessopt.arrays import Array, Mask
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


@dataclass(frozen=True, eq=False)
class Evaluator:
    data: Regressions  # without the episodes whose rewards cannot be honest
    propensities: Propensities
    suspect: Mask
    trim: int
    limits: tuple[float, float]  # of one step's scaled reward

    @property
    def hidden(self) -> int:
        """How many poisoned episodes there can be besides the suspects."""
        return self.trim - int(self.suspect.sum())

    @property
    def least(self) -> float:
        return self.limits[0] * self.data.log.horizon

    @property
    def _linear(self) -> bool:
        """An array log's features are the user's claim that values are linear in them."""
        return isinstance(self.data.log.features, np.ndarray)

    def returns(self, policy: Rule, q_weights: Array, asked: Mask) -> Returns:
        """Judge `policy` on the `asked` episodes; φ·q_weights[h] is the model of its values."""
        data, log = self.data, self.data.log
        asked = asked & data.kept
        honest = asked & ~self.suspect
        reached = np.column_stack([asked, data.continues & asked[:, None]])
        stages = [
            Stage(
                pi,
                q,
                self.limits[0] * (log.horizon - h),
                log.actions[:, h],
                reached[:, h],
                data.present[:, h] & asked,
                expected,
                data.Z[h].columns(np.flatnonzero(w)),
            )
            for h, w in enumerate(q_weights)
            for pi, q, expected in [self._model(policy, h, data.states[h], w)]
        ]
        first, opening = asked.astype(np.float64), asked * stages[0].v
        if log.start is not None:
            pi, q, expected = self._model(policy, 0, log.start, q_weights[0])
            basis = np.column_stack([first, stages[0].expected])
            total = np.r_[1, expected.mean(axis=0)] * honest.sum()
            first = balance(basis, honest, total).clip(min=0) * asked
            opening = asked * (self.least + (pi * (q - self.least)).sum(axis=1).mean())
        errors = data.rewards - np.column_stack([stage.taken(stage.q) for stage in stages])
        for h, following in enumerate(stages[1:]):
            errors[:, h] += following.v * following.reached

        weights, lost = importance_weights(stages, first, honest, self.propensities, self.hidden)
        counted = opening + (weights * errors).sum(axis=1)
        forfeited, unsupported = np.zeros(len(asked)), np.sum(lost, axis=(0, 2))
        if self._linear:
            weights = balancing_weights(stages, first, honest)
        else:
            for stage, left_out in zip(stages, lost, strict=True):
                forfeited += (left_out * (stage.q - stage.floor)).sum(axis=1)
        values = opening + (weights * errors).sum(axis=1) - forfeited
        return Returns(values, counted - forfeited, forfeited, unsupported, weights[:, 0])

    def _model(self, policy: Rule, h: int, states: States, w: Array) -> tuple[Array, Array, Array]:
        """The policy, its modelled Q, and the model's features averaged over the policy."""
        left = self.data.log.horizon - h
        pi = policy(h, states)
        q = states.scores(w).clip(self.limits[0] * left, self.limits[1] * left)
        return pi, q, states.averaged(pi).columns(np.flatnonzero(w))

    def _bad_outcome(self, returns: Returns) -> float:
        """What an episode that poison replaced is assumed to have said."""
        if not self._linear or not self.trim:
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
        return Bound(self.least, self.least, 0.0, 0.0, 0.0, 1.0)

    def bound(self, returns: Returns, delta: float) -> Bound:
        """Set aside K episodes, the suspects and then the most flattering, and allow for chance."""
        kept = ~self.suspect
        honest = np.sort(returns.values[kept])
        flattery = (honest[len(honest) - self.hidden :] - self._bad_outcome(returns)).clip(min=0)
        poison = float(honest.mean() - self._charged(returns).mean() + flattery.sum() / len(kept))
        estimate = float(min(honest.mean(), returns.second_opinion[kept].mean()))
        margin = NormalDist().inv_cdf(1 - delta) * float(honest.std()) / math.sqrt(len(honest))
        # Bernstein's second term, for bad outcomes too rare to show in the spread.
        first = returns.first_weights[kept]
        effective = max(float(first.sum() ** 2 / max(first @ first, 1e-300)), 1.0)
        margin += (
            max(estimate - self.least, 0)
            * -math.log(delta)
            / effective
            / (3 if self._linear else 1)
        )
        least = min(self.least, float(self.data.rewards.sum(axis=1).min()))
        most = self.limits[1] * self.data.log.horizon
        coverage = float(returns.forfeited[kept].mean())
        return Bound(
            value=min(max(estimate - poison - margin, least), most),
            estimate=estimate + coverage,
            coverage_charge=coverage,
            poison_charge=poison,
            sampling_margin=margin,
            unsupported=min(float(returns.unsupported[kept].mean()), 1.0),
        )
