"""A log as one flat list of decisions, for methods that pool its steps."""

from dataclasses import dataclass, fields, replace
from functools import cache

import numpy as np

from pessopt.arrays import Array, Index, Mask
from pessopt.logs.log import Log, TableFeatures
from pessopt.logs.states import ArrayStates, States, TableStates


@dataclass(frozen=True, eq=False)
class Rows:
    """A row for each logged action, episode by episode."""

    states: States  # a table's distinct states, or an array log's N·H
    state: Index  # into `states`
    action: Index
    reward: Array
    episode: Index
    step: Index
    following: Index  # the next state, or −1 if the log has none
    cut_off: Mask  # the episode went on, but the log does not say where to

    @classmethod
    def of(cls, log: Log) -> "Rows":
        states, index = _all_states(log)
        alive = log.alive
        episode, step = np.nonzero(alive)
        following = np.full(index.shape, -1)
        following[:, :-1] = np.where(log.observed[:, 1:], index[:, 1:], -1)
        return cls(
            states,
            index[alive],
            log.actions[alive],
            log.rewards[alive],
            episode,
            step,
            following[alive],
            log.truncated[episode] & (following[alive] < 0),
        )

    def __len__(self) -> int:
        return len(self.state)

    def where(self, kept: Mask) -> "Rows":
        """The rows for which `kept` is true. States keep their numbers."""
        columns = {each.name: getattr(self, each.name)[kept] for each in fields(self)[1:]}
        return replace(self, **columns)

    def take(self, episodes: Mask) -> "Rows":
        """The rows of the episodes for which the mask is true."""
        return self.where(episodes[self.episode])

    def totals(self, values: Array | None = None) -> Array:
        """(states, A): a value summed over the rows of each state and action, or their count."""
        n_states, n_actions, _ = self.states.shape
        sums = np.bincount(self.state * n_actions + self.action, values, n_states * n_actions)
        return sums.reshape(n_states, n_actions).astype(np.float64, copy=False)

    def ahead(self, values: Array) -> Array:
        """The value of each row's next state, or 0 if it has none."""
        return np.append(values, 0.0)[self.following]


def _all_states(log: Log) -> tuple[States, Index]:
    """Every state of the log, and the (N, H) numbers of those that its episodes visit."""
    features = log.features
    if isinstance(features, TableFeatures):
        frame = cache(features.table.frame)
        states = TableStates(features.values, log.n_actions, None, frame, features.allowed)
        return states, features.index
    allowed = None if log.allowed is None else log.allowed.reshape(-1, log.n_actions)
    index = np.arange(log.rewards.size).reshape(log.rewards.shape)
    return ArrayStates(features.reshape(-1, *features.shape[2:]), allowed), index
