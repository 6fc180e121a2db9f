"""How likely the logger was to take each action, counted within groups of like states.

Counts, unlike a smooth model, say so when an action was never tried.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from pessopt.arrays import Array, Index, Mask
from pessopt.learning.behaviour import clone_behaviour, log_loss
from pessopt.logs.log import TableFeatures
from pessopt.logs.steps import Regressions
from pessopt.policies.habits import Habits
from pessopt.policies.weights import softmax

_MOST_COLUMNS = 64
_MOST_ROWS = 30_000  # that a tree is grown on
_BOOSTED_TREES = 240  # over all actions


@dataclass(frozen=True, eq=False)
class Propensities:
    state: Index  # (N, H): equal states share a number
    group: Index  # (N, H)
    counts: Index  # (groups, A): rows
    episodes: Index  # (groups, A): distinct episodes behind those rows


def _describe(data: Regressions, habits: Habits) -> tuple[Index, Array]:
    """A number for each logged state, and for each number what the logger may have looked at."""
    log = data.log
    if isinstance(log.features, TableFeatures):
        state, values = log.features.index[:, : data.horizon], log.features.values
        sway = habits.weights.reshape(log.n_actions + 1, -1)[1:].std(axis=0)
        columns = values[:, np.argsort(-sway * values.std(axis=0), kind="stable")[:_MOST_COLUMNS]]
    else:
        probe = np.random.default_rng(0).normal(size=(log.n_actions, log.n_features))
        prints = np.einsum("nhad,ad->nh", log.features[:, : data.horizon], probe)
        state = np.unique(prints, return_inverse=True)[1].reshape(prints.shape)
        columns = np.zeros((state.max() + 1, 0))
    return state, columns.astype(np.float32)


def _preferences(data: Regressions, habits: Habits) -> Array:
    """The imitation's probabilities, a row for each episode and step."""
    by_step = [softmax(habits.log_probabilities(states)) for states in data.states]
    return np.stack(by_step, axis=1).reshape(-1, data.log.n_actions)


def _boosted(inputs: Array, taken: Index, half: Mask, training: Index, n_actions: int) -> Array:
    """Each half's probabilities from boosting on the other, which sees what one tree may miss."""
    from sklearn.ensemble import HistGradientBoostingClassifier

    probabilities = np.zeros((len(taken), n_actions))
    rounds = min(_BOOSTED_TREES // n_actions, 20 + len(training) // 20)
    for side in (half, ~half):
        rows = training[~side[training]]
        if rounds >= 10 and side.any() and len(np.unique(taken[rows])) > 1:
            model = HistGradientBoostingClassifier(
                max_iter=rounds,
                max_bins=32,
                max_leaf_nodes=16,
                early_stopping=False,
                random_state=0,
            ).fit(inputs[rows], taken[rows])
            probabilities[np.ix_(side, model.classes_)] = model.predict_proba(inputs[side])
    return probabilities


def _tree(inputs: Array, taken: Index, n_actions: int) -> Any:
    from sklearn.tree import DecisionTreeClassifier

    chance = (n_actions - 1) / 2 + 2 * math.sqrt(n_actions - 1) + 4  # nats that idle splits gain
    bits = chance / math.log(2) / len(taken)
    return DecisionTreeClassifier(
        criterion="entropy",
        min_samples_leaf=max(10, 2 * n_actions),
        min_impurity_decrease=bits / 2,
        ccp_alpha=bits,
        random_state=0,
    ).fit(inputs, taken)


def _tally(group: Index, taken: Index, shape: tuple[int, int]) -> Index:
    return np.bincount(group * shape[1] + taken, minlength=shape[0] * shape[1]).reshape(shape)


def _groups(inputs: Array, taken: Index, half: Mask, training: Index, n_actions: int) -> Index:
    """The leaves of a tree; one group, if a tree on half the episodes fails on the other half."""
    fit, test = training[half[training]], training[~half[training]]
    if len(fit) and len(test):
        leaf = _tree(inputs[fit], taken[fit], n_actions).apply(inputs)
        seen, held = (_tally(leaf[r], taken[r], (leaf.max() + 1, n_actions)) for r in (fit, test))
        overall = (seen.sum(axis=0) + 1) / (len(fit) + n_actions)
        local = (seen + n_actions * overall) / (seen.sum(axis=1, keepdims=True) + n_actions)
        if not leaf.any() or log_loss(held, local) >= log_loss(held, overall):
            return np.zeros(len(taken), np.int64)
    return np.asarray(_tree(inputs[training], taken[training], n_actions).apply(inputs))


def count_propensities(data: Regressions, habits: Habits) -> Propensities:
    log, n_actions = data.log, data.log.n_actions
    state, looks = _describe(data, habits)
    episode, step = np.indices(state.shape).reshape(2, -1)
    inputs = np.column_stack([looks[state.ravel()], step.astype(np.float32)])
    taken = log.actions[episode, step]
    rows = np.flatnonzero(log.alive[episode, step] & data.kept[episode])
    training, half = np.random.default_rng(0).permutation(rows)[:_MOST_ROWS], episode % 2 == 0
    if isinstance(log.features, TableFeatures) and not len(habits.states):
        # A dense logit ranks the rows that it has seen perfectly, so each half gets the other's.
        even = np.arange(log.n_episodes) % 2 == 0
        first, second = (clone_behaviour(data.restricted(side)).habits for side in (even, ~even))
        linear = np.where(half[:, None], _preferences(data, second), _preferences(data, first))
        guesses = [linear, _boosted(inputs, taken, half, training, n_actions)]
    else:
        guesses = [_preferences(data, habits)]
    inputs = np.column_stack([*guesses, inputs]).astype(np.float32)
    group = _groups(inputs, taken, half, training, n_actions)
    shape = (int(group.max()) + 1, n_actions)
    once = np.unique((episode[rows] * shape[0] + group[rows]) * n_actions + taken[rows], True)[1]
    counts, episodes = (_tally(group[r], taken[r], shape) for r in (rows, rows[once]))
    return Propensities(state, group.reshape(state.shape), counts, episodes)
