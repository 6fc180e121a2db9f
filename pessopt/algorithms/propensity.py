"""How likely the logger was to take each action, counted within groups of like states.

Counts, unlike a smooth model, say so when an action was never tried.
"""

import math
from dataclasses import dataclass

import numpy as np

from pessopt.arrays import Array, Index
from pessopt.logs.log import TableFeatures
from pessopt.logs.steps import Regressions
from pessopt.policies.habits import Habits
from pessopt.policies.weights import softmax

_MOST_COLUMNS = 64
_MOST_ROWS = 60_000  # that the tree is grown on
_LEAST_GROUP = 10


@dataclass(frozen=True, eq=False)
class Propensities:
    state: Index  # (N, H): equal states share a number
    group: Index  # (N, H)
    counts: Index  # (groups, A): rows
    episodes: Index  # (groups, A): distinct episodes behind those rows


def _describe(data: Regressions, habits: Habits) -> tuple[Index, Array]:
    """A number for each logged state, and for each number what the logger may have looked at."""
    log = data.log
    scores = np.stack([softmax(habits.log_probabilities(s)) for s in data.states], axis=1)
    if isinstance(log.features, TableFeatures):
        state, values = log.features.index[:, : data.horizon], log.features.values
        relevance = habits.weights.reshape(log.n_actions + 1, -1)[1:].std(axis=0) * values.std(
            axis=0
        )
        columns = values[:, np.argsort(-relevance, kind="stable")[:_MOST_COLUMNS]]
    else:
        probe = np.random.default_rng(0).normal(size=(log.n_actions, log.n_features))
        prints = np.einsum("nhad,ad->nh", log.features[:, : data.horizon], probe)
        state = np.unique(prints, return_inverse=True)[1].reshape(prints.shape)
        columns = np.zeros((state.max() + 1, 0))
    preferences = np.zeros((len(columns), log.n_actions))
    preferences[state] = scores
    return state, np.column_stack([preferences, columns])


def count_propensities(data: Regressions, habits: Habits) -> Propensities:
    """Group by a tree that splits only where the actions differ by more than chance."""
    from sklearn.tree import DecisionTreeClassifier

    n_actions = data.log.n_actions
    state, looks = _describe(data, habits)
    step = np.broadcast_to(np.arange(data.horizon), state.shape)
    inputs = np.column_stack(
        [looks.clip(-1e30, 1e30).astype(np.float32)[state.ravel()], step.ravel()]
    )
    rows = data.log.alive[:, : data.horizon] & data.kept[:, None]
    taken = data.log.actions[:, : data.horizon][rows]
    # A χ² tail bound, in nats, on what an idle split gains. Splitting too often is the safe error.
    chance = (n_actions - 1) / 2 + 2 * math.sqrt(n_actions - 1) + 4
    sample = np.random.default_rng(0).permutation(len(taken))[:_MOST_ROWS]
    bits = chance / math.log(2) / len(sample)
    tree = DecisionTreeClassifier(
        criterion="entropy",
        min_samples_leaf=_LEAST_GROUP,
        min_impurity_decrease=bits / 2,
        ccp_alpha=bits,
        random_state=0,
    )
    tree.fit(inputs[np.flatnonzero(rows)[sample]], taken[sample])
    group = tree.apply(inputs).reshape(state.shape)
    pairs, size = group[rows] * n_actions + taken, (group.max() + 1) * n_actions
    once = np.unique(np.nonzero(rows)[0] * size + pairs) % size
    counts, episodes = (
        np.bincount(p, minlength=size).reshape(-1, n_actions) for p in (pairs, once)
    )
    return Propensities(state, group, counts, episodes)
