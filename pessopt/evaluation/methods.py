"""The two ways to a lower bound: plain importance weights, and marginal weights with a model."""

import math
from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np

from pessopt.arrays import Mask
from pessopt.evaluation.betting import lower_mean
from pessopt.evaluation.importance import weighted_returns
from pessopt.evaluation.marginal import Terms
from pessopt.evaluation.support import supported_terms
from pessopt.evaluation.trial import Trial
from pessopt.problems.screening import without_largest

_SPLIT_RISK = 0.1  # the share of δ for a held-out part having drawn more than its share of poison


class Method(ABC):
    """A term for each judging episode, measured from the least return. A forged one has 0."""

    def __init__(self, trial: Trial, forged: Mask, floor: float, delta: float) -> None:
        self.trial, self.forged, self.floor = trial, forged, floor
        self.asked = trial.asked
        self.least = floor * float(trial.study.steps_from(0))
        self._risk = 0.0 if self.asked.all() else delta * _SPLIT_RISK
        self._delta = delta - self._risk
        self._levels: dict[int, tuple[float, float]] = {}

    @abstractmethod
    def supported(self, episodes: Mask) -> float:
        """These episodes' mean term, less every doubt but poison and chance."""

    @abstractmethod
    def _charged(self, hidden: int) -> tuple[float, float]:
        """The mean once `hidden` more episodes are taken for poison, and its confidence bound."""

    def levels(self, trim: int) -> tuple[float, float]:
        """The value if `trim` episodes are poisoned, before and after allowing for chance."""
        if trim not in self._levels:
            hidden = max(trim - int(self.forged.sum()), 0)
            if hidden and self._risk:
                from scipy.stats import hypergeom

                others, held = int((~self.forged).sum()), int((self.asked & ~self.forged).sum())
                hidden = int(hypergeom.isf(self._risk, others, hidden, held))
            mean, bound = self._charged(hidden)
            self._levels[trim] = self.least + max(mean, 0.0), self.least + max(bound, 0.0)
        return self._levels[trim]

    def value(self, trim: int) -> float:
        return self.levels(trim)[1]


class PlainWeights(Method):
    """With its largest terms replaced by 0, the sample is dominated by the honest one."""

    def __init__(self, trial: Trial, forged: Mask, floor: float, delta: float) -> None:
        super().__init__(trial, forged, floor, delta)
        self._terms, self.effective_episodes = weighted_returns(trial, forged, floor)

    def supported(self, episodes: Mask) -> float:
        return self.least + float(self._terms[episodes].mean())

    def _charged(self, hidden: int) -> tuple[float, float]:
        terms = self._terms[self.asked]
        terms = terms * without_largest(terms, hidden)
        return float(terms.mean()), lower_mean(terms, self._delta)


class MarginalWeights(Method):
    """Terms can be negative here, so poison may have replaced episodes that fell to the floor."""

    @cached_property
    def _terms(self) -> Terms:
        return supported_terms(self.trial, self.forged, self.floor)

    @cached_property
    def _blur(self) -> float:
        """Cells that hide part of the state bias the model by up to the spread that they add."""
        if self.trial.study.recur:
            return 0.0
        return math.sqrt(self._terms.blur[self.asked].mean()) + max(self.trial.flattery, 0.0)

    def supported(self, episodes: Mask) -> float:
        return self.least + float(self._terms.values[episodes].mean()) - self._blur

    def _charged(self, hidden: int) -> tuple[float, float]:
        values, exposures, stumbles, _, _ = (each[self.asked] for each in self._terms)
        terms, charge = values - exposures * ~without_largest(exposures, hidden), self._blur
        if hidden:  # a model fitted to poison vouches for it, so also do without its main witnesses
            witnesses = ~without_largest(self._terms.leverage, hidden)
            without = supported_terms(self.trial, self.forged | witnesses, self.floor).values
            charge += max(float(terms.mean() - without[self.asked].mean()), 0.0)
        # The bets need a least term, and pay about log(1/δ) times its depth. So that many of the
        # deepest possible falls are cheaper taken as having happened.
        depths = np.maximum(stumbles - values, -terms).clip(min=0)
        depth = float(np.sort(depths)[-min(math.ceil(-math.log(self._delta)), len(terms))])
        bound = lower_mean((terms + depth).clip(min=0), self._delta, hindsight=True) - depth
        return float(terms.mean()) - charge, bound - charge - float((depths - depth).clip(0).mean())
