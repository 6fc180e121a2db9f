"""What every candidate is built on: the features, the recurring states and the logger's logit."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pessopt.arrays import Array, Index, Mask
from pessopt.evaluation.study import Study
from pessopt.learning import imitation
from pessopt.learning.experience import Experience
from pessopt.learning.terms import build_dictionary
from pessopt.logs.encoders import TableEncoder
from pessopt.logs.features import Indicators
from pessopt.logs.rows import Rows
from pessopt.logs.states import States, TableStates
from pessopt.policies.base import FeaturePolicy
from pessopt.policies.dictionary import Dictionary
from pessopt.policies.log_linear import LogLinearPolicy
from pessopt.policies.privacy import FEWEST_EPISODES, episodes_in
from pessopt.policies.recurring import RecurringStates, StateTable
from pessopt.policies.weights import softmax


@dataclass(frozen=True, eq=False)
class Basis:
    """Arrays by state follow `experience.rows.states`."""

    study: Study
    experience: Experience
    dictionary: Dictionary | None  # None for arrays, whose features are the user's own
    features: States
    recurring: Mask  # the states that many episodes visit; none, unless they hold most rows
    logit: Array

    @classmethod
    def of(cls, study: Study, episodes: Mask, expand: bool, seed: int) -> "Basis":
        """From these episodes' states and actions. Without `expand`, the terms are the columns."""
        experience, dictionary = Experience.of(study, episodes), None
        if 2 * len(experience.rows) < experience.rows.states.shape[0] and expand:
            experience = experience.compacted()
        rows = experience.rows
        features = states = rows.states
        if isinstance(states, TableStates):
            dictionary = Dictionary.linear(np.arange(states.values.shape[1]))
            dictionary = build_dictionary(states.values, rows, seed) if expand else dictionary
            features = dictionary.expand(states)
        recurring = _recurring(study, rows)
        logit = imitation.fit_logit(features, rows.totals(), seed)
        return cls(study, experience, dictionary, features, recurring, logit)

    @cached_property
    def listable(self) -> RecurringStates | None:
        """The recurring states of a table, which a policy may list."""
        states = self.experience.rows.states
        if not isinstance(states, TableStates) or not self.recurring.any():
            return None
        values = states.values[self.recurring]  # two may differ only in their available actions
        first = np.unique(RecurringStates(values).find(values))
        return RecurringStates(values[first])

    @cached_property
    def listed(self) -> Index | None:
        """Each state's place among the listable ones."""
        states = self.experience.rows.states
        if self.listable is None or not isinstance(states, TableStates):
            return None
        return self.listable.find(states.values)

    @cached_property
    def names(self) -> Sequence[str]:
        encoder = self.study.log.encoder
        if self.dictionary is None or not isinstance(encoder, TableEncoder):
            return encoder.names
        actions = [f"{encoder.action_column}={action}" for action in encoder.actions]
        terms = self.dictionary.names(encoder)
        return [f"{term} × {action}" if term else action for action in actions for term in terms]

    @cached_property
    def kinds(self) -> Index | None:
        """Of each feature: the constant's, a column's, an interaction's or a bump's."""
        if self.dictionary is None:
            return None
        return np.tile(np.r_[0, 1 + self.dictionary.kinds[1:]], self.features.shape[1])

    def listed_visits(self, rows: Rows) -> Array:
        """(M + 1, A): how often each action was taken in each listable state, and a row of 0."""
        assert self.listable is not None and self.listed is not None
        visits = np.zeros((len(self.listable) + 1, self.features.shape[1]))
        np.add.at(visits, self.listed, rows.totals())
        visits[-1] = 0
        return visits

    def imitate(self, episodes: Mask) -> LogLinearPolicy:
        """The logger: the logit, refined by these episodes' counts in the states that recur."""
        study, log, table = self.study, self.study.log, None
        rows = self.experience.rows.take(episodes)
        shares = softmax(self.features.masked(self.features.scores(self.logit)))
        if self.listable is not None and self.listed is not None:
            listed_shares = np.zeros((len(self.listable) + 1, log.n_actions))
            listed_shares[self.listed] = shares
            counts = imitation.own_counts(self.listed_visits(rows), listed_shares)
            if counts.any():
                table = StateTable(self.listable, counts, np.zeros((1, *counts.shape)))
                shares = table.refined(shares, self.listed)
        if study.discount:
            offered = rows.totals().sum(axis=0, keepdims=True) > 0
        else:
            offered = imitation.offered_actions(rows, shares, log.horizon, study.pooled)
        return LogLinearPolicy(
            log.encoder,
            log.horizon,
            np.zeros((1, len(self.logit))),
            self.logit,
            offered,
            dictionary=self.dictionary,
            table=table,
            any_step=bool(study.discount),
        )


@dataclass(frozen=True, eq=False)
class RuleOn:
    """A policy's rule, which does not expand the log's own states again."""

    basis: Basis
    policy: FeaturePolicy

    @property
    def stationary(self) -> bool:
        return self.policy.stationary

    def __call__(self, step: int, states: States) -> Array:
        basis, policy = self.basis, self.policy
        if not isinstance(policy, LogLinearPolicy):
            return policy.rule(step, states)
        if states is basis.experience.rows.states:
            return policy.choose(step, basis.features, basis.listed)
        return policy.with_used_terms().rule(step, states)


def _recurring(study: Study, rows: Rows) -> Mask:
    """A row of numbers needs several episodes behind it. Labels need only be no one's own."""
    encoder, n_states = study.log.encoder, rows.states.shape[0]
    visitors = episodes_in(rows.state, rows.episode, n_states)
    recurring = visitors >= FEWEST_EPISODES
    transforms = encoder.transforms if isinstance(encoder, TableEncoder) else ()
    labelled = {transform.column for transform in transforms if isinstance(transform, Indicators)}
    if labelled and labelled == {transform.column for transform in transforms}:
        # A state that an episode moved to describes the world, and the goal may be reached once.
        brought_along = np.bincount(rows.state[rows.step == 0], minlength=n_states) > 0
        recurring = visitors > brought_along
    holds_most_rows = (recurring & (visitors > 1))[rows.state].mean() > 0.5
    return np.asarray(recurring & holds_most_rows)
