"""Name the episodes whose actions the logger would not have taken."""

import numpy as np
from scipy.special import gammaln

from pessopt.arrays import Array, Mask
from pessopt.evaluation.anova import totals
from pessopt.logs.rows import Rows

_FALSE_SHARE = 0.05  # of the accused, expected at most if the logger's model is right
_CLEARANCE = 1.5  # over the (K+1)-th, in case it is not, as when each episode has its own logger


def oddness(rows: Rows, taken: Array, possible: Mask, trim: int) -> Array:
    """Above 1 for the at most `trim` possible episodes that stand apart. `taken` is by row.

    The evidence is the likelihood ratio between the logger and an episode's having shares of its
    own, drawn from a Dirichlet law. That has mean 1 in honest episodes, so accusing the k highest
    once they reach N/(k·q) keeps the share of false accusations below q.
    """
    n, prior = len(possible), 1 / rows.states.shape[1]
    pairs, counts = np.unique(rows.episode * rows.states.shape[1] + rows.action, return_counts=True)
    own = totals(pairs // rows.states.shape[1], gammaln(counts + prior) - gammaln(prior), n)
    own -= gammaln(np.bincount(rows.episode, minlength=n) + 1)
    nats = (own - totals(rows.episode, np.log(taken.clip(min=1e-6)), n)) * possible
    ranked = -np.sort(-nats)
    due = np.log(n / _FALSE_SHARE / np.arange(1, trim + 1))
    reached = due[ranked[:trim] >= due]
    return np.asarray(
        nats / max(reached.min(initial=np.log(n / _FALSE_SHARE)), _CLEARANCE * ranked[trim])
    )
