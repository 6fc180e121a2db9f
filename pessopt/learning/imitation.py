"""The logger as a policy that can be saved. The actor starts from it, and it is the fallback."""

import math

import numpy as np
from scipy import sparse
from scipy.optimize import minimize

from pessopt.arrays import Array, Index, Mask
from pessopt.evaluation.odd_actions import NOT_BY_CHANCE
from pessopt.learning.centred import Centred, mixed, taken
from pessopt.logs.rows import Rows
from pessopt.logs.states import States
from pessopt.policies.weights import softmax
from pessopt.solvers.regression.forward import forward_selection

_ROUNDS, _TERMS_A_ROUND = 3, 20
_MOST_STATES = 20_000  # that the logit is fitted to
_PENALTY = 0.01  # only keeps the weights of a deterministic logger finite
_STRENGTHS = 10.0 ** np.arange(-2, 3.5, 0.5)


def fit_logit(features: States, visits: Array, seed: int) -> Array:
    """Softmax weights on the features whose score statistics stand out from the idle ones'."""
    seen = np.flatnonzero(visits.any(axis=1))
    seen = np.sort(np.random.default_rng(seed).permutation(seen)[:_MOST_STATES])
    features, visits = taken(features, seen), visits[seen]
    w = np.zeros(features.shape[2])
    support: Index = np.arange(0)
    for _ in range(_ROUNDS):
        shares = softmax(features.masked(features.scores(w)))
        fisher = Centred(features, shares, visits.sum(axis=1, keepdims=True) * shares)
        scores = fisher.correlate(visits)
        standing_out = forward_selection(
            fisher.gram_column, fisher.norms, scores, most=_TERMS_A_ROUND
        )
        if not len(np.setdiff1d(standing_out.support, support)):
            break
        support = np.union1d(support, standing_out.support)
        w[support] = _maximum_likelihood(
            features, visits, support, w[support], fisher.norms[support]
        )
    return w


def _maximum_likelihood(
    features: States, visits: Array, support: Index, start: Array, curvature: Array
) -> Array:
    n_states, n_actions = visits.shape
    only = (np.broadcast_to(row, visits.shape) for row in np.eye(n_actions))
    X = sparse.vstack([mixed(features, support, shares) for shares in only], format="csr")
    totals, unit = visits.sum(axis=1, keepdims=True), 1 / np.sqrt(curvature.clip(1e-300))
    penalty = _PENALTY * np.asarray(X.power(2).max(axis=0).toarray()).ravel()

    def loss(z: Array) -> tuple[float, Array]:
        w = z * unit
        shares = softmax(features.masked((X @ w).reshape(n_actions, n_states).T))
        misfit = -np.sum(visits * np.log(shares + 1e-300)) + penalty @ w**2 / 2
        return misfit, unit * (X.T @ (shares * totals - visits).T.ravel() + penalty * w)

    found = minimize(loss, start / unit, jac=True, method="L-BFGS-B", options={"maxiter": 25})
    return np.asarray(found.x * unit)


def own_counts(visits: Array, shares: Array) -> Array:
    """Each state's visits, in units of the number of visits that the logit's `shares` are worth.

    That number predicts each action best from the others. The counts are all 0 unless they beat
    the logit alone.
    """
    state, action = np.nonzero(visits)
    n, total, share = visits[state, action], visits.sum(axis=1)[state], shares[state, action]

    def likelihood(strength: float) -> float:
        return float(n @ np.log((n - 1 + strength * share) / (total - 1 + strength) + 1e-300))

    strength = max(_STRENGTHS, key=likelihood)
    better = likelihood(strength) > n @ np.log(share + 1e-300) + NOT_BY_CHANCE
    return np.asarray(visits / strength * better)


def offered_actions(rows: Rows, logger: Array, horizon: int, pooled: bool) -> Mask:
    """(H or 1, A): false for an action that no row takes at a step.

    Where the steps are pooled, the other steps speak for it, unless its absence is beyond chance.
    """
    n_actions = logger.shape[1]
    counts = np.bincount(rows.step * n_actions + rows.action, minlength=horizon * n_actions)
    offered = counts.reshape(horizon, n_actions) > 0
    if pooled:
        visits = sparse.csr_array(
            (np.ones(len(rows)), (rows.step, rows.state)), (horizon, len(logger))
        )
        expected = np.asarray(visits @ logger)
        offered |= (expected < NOT_BY_CHANCE + math.log(offered.size)) & offered.any(axis=0)
    return offered[:1] if (offered == offered[0]).all() else offered


def rarest_share(n_rows: int, n_actions: int) -> float:
    """Below this, one row would weigh more in a held-out mean than its whole standard error."""
    return 1 / (n_actions * math.sqrt(n_rows))
