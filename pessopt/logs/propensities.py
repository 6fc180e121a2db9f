"""Whether a logged column really holds the logger's probability of each logged action."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from pessopt.arrays import Array, Index, Mask
from pessopt.logs.cells import Label
from pessopt.progress import logger

_FALSE_ALARMS = 1e-3  # the share of logs with true probabilities that the check may refuse
_ROUNDING = 0.02  # the relative error of a probability of ¼ written with two decimals


@dataclass(frozen=True, eq=False)
class Decisions:
    """A log's decisions, one after another."""

    episodes: Index
    actions: Index
    allowed: Mask | None  # (decisions, A)
    labels: Sequence[Label]


def interpret(column: Array, name: str | None, decisions: Decisions, forged: int) -> Array | None:
    """The probabilities of the logged actions, if any reading fits. Says which one it took.

    Up to `forged` episodes may hold any value. An impossible one becomes 1, the least weight.
    """
    readings = {"the logger's probability of the logged action": column}
    if len(decisions.labels) == 2:
        for a in (1, 0):
            meaning = f"the logger's chance of taking action {decisions.labels[a]!r}"
            readings[meaning] = np.where(decisions.actions == a, column, 1 - column)
    fitting = []
    for meaning, values in readings.items():
        possible = (values > 1e-100) & (values <= 1)  # 1/p² must not overflow
        if len(np.unique(decisions.episodes[~possible])) > forged:
            continue
        values = np.where(possible, values, 1.0)
        moments = _moments(values, decisions)
        sums = [np.bincount(decisions.episodes, terms).astype(np.float64) for terms in moments]
        limit = NormalDist().inv_cdf(1 - _FALSE_ALARMS / (2 * len(sums)))
        if all(_deviation(terms, forged) <= limit for terms in sums):
            fitting.append((max(_deviation(terms, 0) for terms in sums), values, meaning))
    name = f"column {name!r}" if name else "propensities"
    if not fitting:
        logger.warning(
            "did not use %s, which does not fit the logged actions as their probability "
            "would; if it is a risk score, rename it to make it a feature",
            name,
        )
        return None
    _, values, meaning = min(fitting, key=lambda fit: fit[0])
    logger.warning("took %s for %s", name, meaning)
    return values


def _moments(p: Array, decisions: Decisions) -> Iterator[Array]:
    """Terms whose mean is zero when p is the probability of the logged action."""
    n_actions, allowed = len(decisions.labels), decisions.allowed
    for a in range(n_actions):
        yield (decisions.actions == a) / p - (1 if allowed is None else allowed[:, a])
    yield 1 / p - (n_actions if allowed is None else allowed.sum(axis=1))
    if n_actions == 2:
        # A risk score near ½ passes those, but does not predict the action as a probability would.
        chance = np.where(decisions.actions == 1, p, 1 - p)
        yield (decisions.actions - chance) * (chance - chance.mean()).round(9)


def _deviation(terms: Array, forged: int) -> float:
    """How many standard errors the sum lies from zero, once `forged` terms are excused."""
    ordered = np.sort(terms * np.sign(terms.sum()))
    kept = ordered[: len(ordered) - min(forged, int(np.count_nonzero(ordered > 0)))]
    excess = kept.sum() - _ROUNDING * np.abs(kept).sum()
    return float(excess / np.linalg.norm(kept)) if excess > 0 else 0.0
