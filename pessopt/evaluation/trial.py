"""Judging a policy on episodes that did not choose it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np

from pessopt.arrays import Array, Mask
from pessopt.evaluation.anova import gather
from pessopt.evaluation.marginal import Terms, doubly_robust
from pessopt.evaluation.screening import by_step
from pessopt.evaluation.states import pick
from pessopt.evaluation.study import Study
from pessopt.evaluation.value_model import Choices
from pessopt.logs.steps import Rule
from pessopt.problems.screening import without_largest

_MOST_ENTRIES = 20_000_000  # of a table of probabilities by step, state and action

_logger_values: WeakKeyDictionary[Study, dict[tuple[bool, bytes], Array]] = WeakKeyDictionary()


def choices_of(study: Study, rule: Rule) -> Choices:
    """The policy's probabilities, pooled over steps wherever the log and the policy allow.

    A rule whose attribute `stationary` is true is called only once.
    """
    states, horizon = study.rows.states, study.log.horizon
    if horizon == 1 or getattr(rule, "stationary", False):
        by_state = rule(0, states)[study.situations(study.pooled).state]
        return Choices(study.pooled, by_state[None])
    if study.pooled and study.recur and horizon * np.prod(states.shape[:2]) <= _MOST_ENTRIES:
        return Choices(True, np.array([rule(h, states) for h in range(horizon)]))
    where = study.situations(False)
    probabilities = np.empty((len(where.state), states.shape[1]))
    for h, here in enumerate(by_step(where.step, horizon)):
        if len(here):
            probabilities[here] = rule(h, pick(states, where.state[here]))
    if study.pooled and np.allclose((first := rule(0, states))[where.state], probabilities):
        return Choices(True, first[None])
    return Choices(False, probabilities[None])


def averaged_choices(study: Study, by_row: Array, pooled: bool) -> Choices:
    """From (n, A) probabilities at the logged rows."""
    where = study.situations(pooled)
    sums = gather(where.of_row, len(where.state)) @ by_row + 1e-9 * by_row.mean(axis=0)
    return Choices(pooled, (sums / sums.sum(axis=1, keepdims=True))[None])


@dataclass(frozen=True, eq=False)
class Trial:
    """Policies, each with the episodes that judge it. Together they stand for their even mixture.

    Arrays are by episode, and 0 where an episode was not judged.
    """

    study: Study
    parts: Sequence[tuple[Choices, Mask]]
    ignored: Mask | None = None  # episodes that neither judge nor shape the value model

    def without(self, episodes: Mask, among: Mask | bool = True) -> "Trial":
        """Judged only by the episodes `among` these, if they are given."""
        parts = [(choices, held & among) for choices, held in self.parts]
        return Trial(self.study, [part for part in parts if part[1].any()], episodes)

    def witnesses(self, count: int) -> Mask:
        """The episodes on which the value rests most. A model fitted to them vouches for them."""
        return ~without_largest(self._neutral[0].leverage * ~self.study.suspect, count)

    @cached_property
    def _counted(self) -> Mask:
        possible = ~self.study.impossible
        return possible if self.ignored is None else possible & ~self.ignored

    @cached_property
    def verdicts(self) -> Array:
        """How many of the policies each episode judges."""
        return np.asarray(np.sum([held for _, held in self.parts], axis=0), np.float64)

    @property
    def asked(self) -> Mask:
        return self.verdicts > 0

    @cached_property
    def judged(self) -> Mask:
        return self.asked & self._counted & self.study.log.alive[:, 0]

    def terms(
        self, counted: Mask, floor: float, vouched: Callable[[Choices, int], Choices] | None = None
    ) -> Terms:
        """The doubly robust terms of the policies or, for a bound, of their `vouched` parts."""
        study, total = self.study, np.zeros((len(Terms._fields), len(counted)))
        for choices, held in self.parts:
            for fold in np.unique(study.fold[held & counted]).tolist():
                part = vouched(choices, fold) if vouched else choices
                terms = doubly_robust(study, part, fold, counted, floor, vouched is not None)
                total += held * np.array(terms)
        return Terms(*total / self.verdicts.clip(min=1))

    @cached_property
    def _neutral(self) -> tuple[Terms, float]:
        study = self.study
        # Any floor gives much the same values, but one that poison has set would cost their digits.
        floor = min(float(study.rows.reward[~study.left_out[study.rows.episode]].min()), 0.0)
        floor = max(floor, study.floor)
        return self.terms(self._counted, floor), floor * float(study.steps_from(0))

    @cached_property
    def estimate(self) -> Array:
        """The policy's value, taking the model's word where the log says little."""
        terms, least = self._neutral
        return self.judged * (terms.values + least)

    @cached_property
    def _loggers(self) -> Array:
        """The same estimate for the logger's own policy."""
        study, pooled = self.study, all(choices.pooled for choices, _ in self.parts)
        known = _logger_values.setdefault(study, {}) if self.ignored is None else {}
        if (key := (pooled, self.asked.tobytes())) not in known:
            own = averaged_choices(study, study.logger, pooled)
            known[key] = Trial(study, [(own, self.asked)], self.ignored).estimate
        return known[key]

    @cached_property
    def flattery(self) -> float:
        """By how much the estimate overrates the logger, whose value is known from its returns."""
        study = self.study
        if study.logged_value is None or not (kept := self.judged & ~study.suspect).any():
            return 0.0
        return float((self._loggers - study.returns)[kept].mean())

    @property
    def paired(self) -> Array:
        """The difference from the same estimate for the logger's model."""
        return self.estimate - self._loggers

    @cached_property
    def advantage(self) -> Array:
        """Over the logger, whose value is no less than its mean return."""
        return self.judged * (self.paired + min(self.flattery, 0.0))

    @cached_property
    def agreement(self) -> float:
        """How often the policy and the logger can be made to act alike, in the logged states."""
        study = self.study
        fitted = study.logger_model.taken.clip(min=1e-12)
        ratios = [choices.at_rows(study) / fitted for choices, _ in self.parts]
        return float(np.minimum(ratios, 1).mean())


def judge(study: Study, parts: Sequence[tuple[Rule, Mask]]) -> Trial:
    """Each rule is judged on the episodes of its mask, none of which it may have been fitted to."""
    return Trial(study, [(choices_of(study, rule), held) for rule, held in parts])
