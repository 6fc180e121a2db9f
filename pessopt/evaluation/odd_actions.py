"""Name the episodes whose actions the logger would not have taken.

One odd action in an honest episode says nothing of the next. So the log is fitted as a mixture of
the logger's episodes and a forger's. Evidence is in nats, of an episode's likelihood ratio.
"""

import math

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import expit, gammaln, logit

from pessopt.arrays import Array, Mask
from pessopt.evaluation.anova import totals
from pessopt.logs.rows import Rows

NOT_BY_CHANCE = 5.0  # nats: an event with a chance below 1%
_FALSE_SHARE = 0.05  # of the accused, expected if the logger's model is right
_CLEARANCE = 1.5  # over the (K+1)-th, in case it is not, as when each episode has its own logger
_PRAISE = 2.0  # standard deviations of the noise, by which a forger may overpay


def _own_shares(rows: Rows, taken: Array, n: int) -> Array:
    """For a forger whose episodes each have their own shares of actions, from a Dirichlet law."""
    n_actions = rows.states.shape[1]
    pairs, counts = np.unique(rows.episode * n_actions + rows.action, return_counts=True)
    own = totals(pairs // n_actions, gammaln(counts + 1 / n_actions) - gammaln(1 / n_actions), n)
    own -= gammaln(np.bincount(rows.episode, minlength=n) + 1)
    return own - totals(rows.episode, np.log(taken), n)


def _favouring(rows: Rows, weights: Array, n: int) -> Array:
    """For a forger whose rows are like the log's, drawn in proportion to these weights."""
    return totals(rows.episode, np.log(weights / weights.mean()), n)


def _mixture(nats: Array, most: float) -> tuple[float, float]:
    """The likeliest log-odds of an episode's being forged, up to the share `most`; their gain."""

    def loss(odds: float) -> float:
        return float(np.sum(np.logaddexp(0, odds) - np.logaddexp(0, odds + nats)))

    found = minimize_scalar(loss, bounds=(logit(0.5 / len(nats)), logit(most)), method="bounded")
    return float(found.x), -float(found.fun)


def oddness(rows: Rows, taken: Array, residuals: Array, possible: Mask, trim: int) -> Array:
    """Above 1 for the at most `trim` possible episodes that stand apart. Arrays are by row."""
    n, most, kept = len(possible), trim / possible.sum(), possible[rows.episode]
    rows, taken, residuals = rows.where(kept), taken[kept].clip(1e-6, 1 - 1e-6), residuals[kept]
    forgers = _own_shares(rows, taken, n), _favouring(rows, (1 - taken) / taken, n)
    gain, nats = max(((_mixture(x[possible], most)[1], x) for x in forgers), key=lambda x: x[0])
    if gain < NOT_BY_CHANCE:
        return np.zeros(n)
    # A model of the rewards can err alike all along an honest episode. So they never show that
    # there is a forger, and only help to tell which episodes are his.
    surprise = (residuals / (residuals.std() or np.inf)).clip(-_PRAISE, _PRAISE)
    nats = nats + np.logaddexp(0, _favouring(rows, np.exp(_PRAISE * surprise), n)) - math.log(2)
    ranked = -np.sort(-nats[possible])[: trim + 1]
    honest = expit(-ranked - _mixture(nats[possible], most)[0])
    accused = int(np.sum(honest[:trim].cumsum() <= _FALSE_SHARE * np.arange(1, trim + 1)))
    return np.asarray(possible * nats / max(ranked[accused], _CLEARANCE * ranked[trim], 1e-9))
