"""The logged behaviour as a log-linear policy, from which the actor starts."""

import math
from dataclasses import replace

import numpy as np
from scipy.optimize import minimize
from threadpoolctl import threadpool_limits

from pessopt.arrays import Array, Index, Mask
from pessopt.logs.log import TableFeatures
from pessopt.logs.states import ArrayStates, States, TableStates
from pessopt.logs.steps import Regressions
from pessopt.policies.habits import Habits
from pessopt.policies.log_linear import LogLinearPolicy
from pessopt.policies.weights import softmax

_PENALTIES = (1e4, 1e3, 1e2, 10.0, 1.0, 0.1, 0.01)
_LIGHT = _PENALTIES[-1]
_STRENGTHS = (1e-3, 0.01, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0)
_MEMORY_GAIN = 5.0  # nats of held-out likelihood, for which states are worth remembering
_ITERATIONS = 60
_SCREENINGS = 3
_FEATURES_PER_SCREENING = 8


def log_loss(counts: Array | Index, probabilities: Array) -> float:
    return -float((counts * np.log(np.maximum(probabilities, 1e-300))).sum())


def _loss(states: States, counts: Array, w: Array) -> tuple[float, Array]:
    """The negative log likelihood of the (m, A) action counts, and its gradient."""
    probabilities = softmax(states.scores(w))
    surplus = probabilities * counts.sum(axis=1, keepdims=True) - counts
    return log_loss(counts, probabilities), states.total(surplus)


def _logit(states: States, counts: Array, penalty: Array, start: Array) -> Array:
    def penalised(w: Array) -> tuple[float, Array]:
        loss, gradient = _loss(states, counts, w)
        return loss + float(penalty @ w**2) / 2, gradient + penalty * w

    found = minimize(
        penalised, start, jac=True, method="L-BFGS-B", options={"maxiter": _ITERATIONS}
    )
    return np.asarray(found.x)


def _action_counts(data: Regressions, features: TableFeatures, episodes: Mask) -> Array:
    """How often each action was taken in each distinct state."""
    rows = data.log.alive & episodes[:, None]
    counts = np.zeros((len(features.values), data.log.n_actions))
    np.add.at(counts, (features.index[rows], data.log.actions[rows]), 1)
    return counts


def _table_habits(data: Regressions, features: TableFeatures) -> Habits:
    """A ridge logit and counts by state, weighed by how they predict a third of the episodes."""
    states = TableStates(features.values, data.log.n_actions)
    held = np.cumsum(data.kept) % 3 == 0
    train, test = (_action_counts(data, features, data.kept & part) for part in (~held, held))
    is_constant = np.arange(states.shape[2]) % features.values.shape[1] == 0
    w, best = np.zeros(states.shape[2]), math.inf
    for strength in _PENALTIES:
        penalty = np.where(is_constant, _LIGHT, strength)
        trial = _logit(states, train, penalty, w)
        if (loss := _loss(states, test, trial)[0]) > best + 1:
            break
        if loss < best - 1:  # a lighter penalty must earn its place
            w, best, chosen = trial, loss, penalty
    linear, counts = softmax(states.scores(w)), train + test
    habits = Habits(_logit(states, counts, chosen, w))

    def blended_loss(strength: float) -> float:
        blend = (train + strength * linear) / (train.sum(axis=1, keepdims=True) + strength)
        return log_loss(test, blend)

    strength, seen = min(_STRENGTHS, key=blended_loss), counts.any(axis=1)
    if blended_loss(strength) > best - _MEMORY_GAIN:
        return habits
    return Habits(habits.weights, features.values[seen], counts[seen], strength)


def _array_weights(data: Regressions, features: Array) -> Array:
    """A logit on the few features whose score statistics stand out from d idle ones."""
    log = data.log
    rows = log.alive & data.kept[:, None]
    taken = np.eye(log.n_actions)[log.actions] * rows[:, :, None]
    sample = features[tuple(np.argwhere(rows)[:: max(1, rows.sum() // 200)].T)]
    spread = np.sqrt(sample.var(axis=1).mean(axis=0))
    spread[spread <= 1e-12 * np.abs(sample).max(axis=(0, 1))] = np.inf  # cannot sway a choice
    w = np.zeros(log.n_features)
    chosen: Index = np.arange(0)
    for _ in range(_SCREENINGS):
        gradient = sum(_loss(log.states(h), taken[:, h], w)[1] for h in range(log.horizon))
        score = np.abs(gradient) / spread / math.sqrt(rows.sum())
        best = np.argsort(-score)[:_FEATURES_PER_SCREENING]
        new = np.setdiff1d(best[score[best] > math.sqrt(2 * math.log(20 * len(w)))], chosen)
        if not len(new):
            break
        chosen = np.union1d(chosen, new)
        states = ArrayStates(features[:, :, :, chosen][rows] / spread[chosen])
        start = w[chosen] * spread[chosen]
        w[chosen] = (
            _logit(states, taken[rows], np.full(len(chosen), _LIGHT), start) / spread[chosen]
        )
    return w


def clone_behaviour(data: Regressions, hidden: int = 0) -> LogLinearPolicy:
    """One rule for all steps, limited at each to the actions that kept episodes took there.

    An action is thin where the `hidden` undetected poisoned episodes could be all its evidence,
    while another action has more than twice as much.
    """
    log = data.log
    if isinstance(log.features, TableFeatures):
        with threadpool_limits(1):  # NumPy's and SciPy's thread pools would fight at every step
            habits = _table_habits(data, log.features)
    else:
        habits = Habits(_array_weights(data, log.features))
    counts = log.action_counts(log.alive & data.kept[:, None])
    allowed = (counts > 0) | ~counts.any(axis=1, keepdims=True)
    thin = (counts <= hidden) & (counts.max(axis=1, keepdims=True) > 2 * hidden) & allowed
    blank = LogLinearPolicy.uniform(log.encoder, log.horizon)
    return replace(blank, habits=habits, allowed=allowed, thin=thin)
