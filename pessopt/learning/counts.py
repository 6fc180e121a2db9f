"""Planning on counts. Where states recur their values are not sparse, and need no model."""

import math
from dataclasses import replace

import numpy as np
from scipy import sparse

from pessopt.arrays import Array, Index, Mask
from pessopt.learning.basis import Basis
from pessopt.logs.rows import Rows
from pessopt.policies.log_linear import LogLinearPolicy
from pessopt.policies.recurring import StateTable

_LAST_RESORT = 1e-6  # the weight of an ending at the last step, where no other sequel is logged
_MOST_SWEEPS, _SETTLED = 10_000, 1e-9
_ERRORS = 0.25  # on FrozenLake logged at random, 0 lost up to 2% and 0.5 up to 7%


class _Pairs:
    """What followed each listed state and action. The last state stands for all the others."""

    def __init__(self, rows: Rows, moves: Mask, listed: Index, shape: tuple[int, int]) -> None:
        pair, size, self.shape = (
            listed[rows.state] * shape[1] + rows.action,
            math.prod(shape),
            shape,
        )
        weight = np.where(moves, 1.0, _LAST_RESORT * ~rows.cut_off)
        visits, known = np.bincount(pair, minlength=size), np.bincount(pair, weight, size)
        self.visits = visits.reshape(shape)
        self.reward = np.bincount(pair, rows.reward, size) / visits.clip(1)
        self.reward_variance = np.bincount(
            pair, (rows.reward - self.reward[pair]) ** 2, size
        ) / visits.clip(1)
        self.blind = known == 0
        on = rows.following >= 0
        shares = weight[on] / known[pair[on]].clip(_LAST_RESORT)
        self.moves = sparse.csr_array((shares, (pair[on], rows.following[on])), (size, len(listed)))

    def backup(self, values: Array, least: float) -> tuple[Array, Array]:
        """Each pair's mean of reward + value, and its standard error."""
        ahead = self.moves @ values
        variance = self.reward_variance + (self.moves @ values**2 - ahead**2).clip(0)
        q = (self.reward + np.where(self.blind, least, ahead)).reshape(self.shape)
        # A few visits can all agree by chance, so no pair gets less than its state's variance.
        own, n = variance.reshape(self.shape), self.visits
        usual = (own * n).sum(axis=1) / (n - 1).clip(0).sum(axis=1).clip(1)
        return q, np.sqrt(np.maximum(own, usual[:, None]) / n.clip(1))


def plan_on_counts(basis: Basis, episodes: Mask) -> tuple[LogLinearPolicy, float]:
    """Value iteration on each state and action's mean outcome.

    Actions are compared less some standard errors: one more for each nat by which the logger likes
    an action less than its favourite. That charge is not passed back in the values, where it would
    add up over a long episode until giving up looked best.

    An untried action is never preferred, and a state with no evidence is worth the least of any.
    Returns the policy, which follows the logger in the states that are not listed, and its value.
    """
    study, listed, states, logger = (
        basis.study,
        basis.listed,
        basis.listable,
        basis.imitate(episodes),
    )
    assert listed is not None and states is not None
    horizon, discount, experience = (
        study.log.horizon,
        study.discount,
        basis.experience.take(episodes),
    )
    rows, moves, scale = experience.rows, experience.moves, experience.scale
    shape, allowed = (len(states) + 1, study.log.n_actions), rows.states.allowed
    pooled = _Pairs(rows, moves, listed, shape) if study.pooled or discount else None
    sweeps = min(math.ceil(10 / (1 - discount)), _MOST_SWEEPS) if discount else horizon
    ranks = np.zeros((1 if discount else horizon, *shape), np.int16)
    values, least = np.zeros(len(listed)), 0.0
    errors = np.full(shape, _ERRORS)
    errors[listed] = _ERRORS + _dislike(logger.logger(basis.features, listed))
    for h in reversed(range(sweeps)):
        here = rows.step == h if pooled is None else moves
        pairs = pooled or _Pairs(rows.where(here), moves[here], listed, shape)
        q, error = pairs.backup((discount or 1) * values, (discount or 1) * least)
        tried = (pairs.visits > 0) & logger.offered[h % len(logger.offered)]
        tried[-1] = False
        lower = np.where(tried, q - errors * error, -np.inf)
        choices = rows.states.masked(lower[listed])
        before, values = values, q[listed, choices.argmax(axis=1)]
        known = np.isfinite(choices.max(axis=1))
        least = float(values[known].min()) if known.any() else least + scale.low
        values[~known] = least
        ranks[h % len(ranks)] = _ranks(lower, allowed is not None)
        if discount and np.abs(values - before).max() < _SETTLED:
            break
    counts = np.zeros(shape) if logger.table is None else logger.table.counts
    value = scale.value(float(values[experience.start].mean()), float(study.steps_from(0)))
    return replace(logger, table=StateTable(states, counts, ranks)), value


def _dislike(shares: Array) -> Array:
    return np.asarray(np.log(shares.max(axis=1, keepdims=True) / shares.clip(1e-9)))


def _ranks(q: Array, whole_order: bool) -> Array:
    """1 for the best actions or, where some may be unavailable, how many actions each beats."""
    if whole_order:
        return np.asarray((q[:, :, None] > q[:, None, :]).sum(axis=2))
    return np.asarray((q == q.max(axis=1, keepdims=True)) & np.isfinite(q))
