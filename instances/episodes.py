"""Episodes drawn from a known MDP, held as state numbers until a log or a table is asked for."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from pessopt.arrays import Array, Index, Mask
from pessopt.errors import InputError, require
from pessopt.instances.mdp import MDP, Features
from pessopt.logs.log import Log

if TYPE_CHECKING:
    import pandas as pd

Seed = int | np.random.Generator


@dataclass(frozen=True, eq=False)
class Episodes:
    mdp: MDP
    features: Features  # the MDP's own, followed by any states that an attacker forged
    states: Index  # (N, H) into `features`
    actions: Index  # (N, H)
    rewards: Array  # (N, H)
    lengths: Index  # (N,)
    terminated: Mask  # (N,): ended in a terminal state, and not by the horizon
    poisoned: Index  # the episodes that an attack rewrote

    @property
    def alive(self) -> Mask:
        return np.arange(self.mdp.horizon) < self.lengths[:, None]

    def log(self) -> Log:
        """The array log. Its features are the only large allocation."""
        if not isinstance(self.features, np.ndarray):
            raise InputError("this MDP's states are table rows; read `.table()` with read_log")
        return Log(
            features=self.features[self.states],
            actions=self.actions,
            rewards=self.rewards * self.alive,
            lengths=self.lengths,
        )

    def table(self) -> "pd.DataFrame":
        """A row for each step, as `read_log` takes it."""
        import pandas as pd

        if isinstance(self.features, np.ndarray):
            raise InputError("this MDP's features depend on the action; use `.log()`")
        episode, step = np.nonzero(self.alive)
        last = step == self.lengths[episode] - 1
        roles = {
            "episode": episode,
            "step": step,
            "action": self.actions[episode, step],
            "reward": self.rewards[episode, step],
            "terminated": last & self.terminated[episode],
            "truncated": last & ~self.terminated[episode],
        }
        columns = self.features.iloc[self.states[episode, step]].reset_index(drop=True)
        return pd.concat([pd.DataFrame(roles), columns], axis=1)


def expanded_features(mdp: MDP) -> tuple[Array, Sequence[str]]:
    """φ as (S, A, d), with its names. A table's is that of a log which tries everything once."""
    if isinstance(mdp.features, np.ndarray):
        return mdp.features, [f"x{j}" for j in range(mdp.features.shape[2])]
    from pessopt.logs.reading import read_log

    live = np.flatnonzero(~mdp.terminal)
    state, action = np.divmod(np.arange(len(live) * mdp.n_actions), mdp.n_actions)
    log = read_log(mdp.features.iloc[live[state]].assign(action=action, reward=0.0))
    rows = log.states(0).chosen(log.actions[:, 0], log.alive[:, 0]).dense()
    features = np.zeros((mdp.n_states, mdp.n_actions, log.n_features))
    features[live[state], action] = rows
    return features, log.names


class _Laws:
    """Discrete laws laid end to end, so that one binary search draws from any mix of them."""

    def __init__(self, laws: Array) -> None:
        rows = laws.reshape(-1, laws.shape[-1])
        row, self.outcomes = np.nonzero(rows)
        self.edges = np.concatenate([[0.0], np.cumsum(rows[row, self.outcomes])])
        self.first = np.searchsorted(row, np.arange(len(rows) + 1))

    def draw(self, rows: Index, rng: np.random.Generator) -> Index:
        first, stop = self.first[rows], self.first[rows + 1]
        points = rng.uniform(self.edges[first], self.edges[stop])
        found = np.searchsorted(self.edges, points, side="right") - 1
        outcomes: Index = self.outcomes[found.clip(first, stop - 1)]
        return outcomes


def sample(mdp: MDP, episodes: int, behaviour: Any = 0.0, seed: Seed = 0) -> Episodes:
    """Draw clean episodes. `behaviour` is a policy, or the share of expert actions."""
    require(episodes >= 1, f"`episodes` is {episodes}; give 1 or more")
    rng = np.random.default_rng(seed)
    policy = mdp.behaviour(behaviour) if isinstance(behaviour, int | float) else behaviour
    choices, moves = _Laws(mdp.tabulate(policy)), _Laws(mdp.transitions)
    states = np.empty((episodes, mdp.horizon + 1), np.int64)
    actions = np.empty((episodes, mdp.horizon), np.int64)
    states[:, 0] = rng.choice(mdp.n_states, episodes, p=mdp.start)
    for h in range(mdp.horizon):
        actions[:, h] = choices.draw(h * mdp.n_states + states[:, h], rng)
        states[:, h + 1] = moves.draw(states[:, h] * mdp.n_actions + actions[:, h], rng)
    payoffs = np.broadcast_to(mdp.payoffs, mdp.transitions.shape)
    rewards = payoffs[states[:, :-1], actions, states[:, 1:]]
    if mdp.bernoulli:
        rewards = (rng.random(rewards.shape) < rewards).astype(np.float64)
    else:
        rewards = rewards + rng.uniform(-mdp.noise, mdp.noise, rewards.shape)
    ended = np.logical_or.accumulate(mdp.terminal[states], axis=1)
    return Episodes(
        mdp=mdp,
        features=mdp.features,
        states=states[:, :-1],
        actions=actions,
        rewards=np.where(ended[:, :-1], 0.0, rewards),
        lengths=(~ended[:, :-1]).sum(axis=1),
        terminated=ended[:, -1],
        poisoned=np.empty(0, np.int64),
    )
