"""The strength of pessimism: the paper's, and the calibrated default."""

import math

import numpy as np
from scipy.sparse.csgraph import connected_components

from pessopt.errors import require
from pessopt.problems.average import AverageProblem, Counts

CALIBRATED = 0.3
_SQUEEZED = 0.004


def paper_alpha(states: int, actions: int, total: int, delta: float) -> float:
    """8·log(6S²AN/((1 − γ)δ))."""
    return 8 * (math.log(6 * states**2 * actions * total**2) - math.log(delta))


def has_trap(counts: Counts) -> bool:
    """Whether the log shows two places to stay in, where one never leads to the other."""
    pair = counts.pair_of_entry
    source = counts.state[pair]
    _, component = connected_components(counts.links(), connection="strong")
    exits = np.bincount(pair, component[source] != component[counts.successor], len(counts.visits))
    return len(np.unique(component[counts.state[exits == 0]])) > 1


def reward_unit(counts: Counts) -> float:
    """1, unless a few extreme rewards squeeze the others' differences under the margin 5/N."""
    rewards = np.unique(counts.reward)
    typical = float(np.median(abs(rewards - np.median(rewards))))
    return typical if 0 < typical < _SQUEEZED else 1.0


def problem_at(
    alpha: float | str | None, counts: Counts, delta: float, forged: int = 0
) -> AverageProblem:
    """A given α, with no rows forged, means the paper's operator exactly."""
    if alpha is None:
        # A trap lies about N below the other states, which multiplies every penalty by N.
        # Deeper clipping can make one of any state that is seldom left.
        alpha = min(CALIBRATED, 1 / counts.total) if forged or has_trap(counts) else CALIBRATED
        return AverageProblem(counts, alpha, reward_unit(counts), forged)
    if isinstance(alpha, str):
        require(alpha == "paper", f"`alpha` is {alpha!r}; give a number, or paper")
        alpha = paper_alpha(counts.n_states, counts.n_actions, counts.total, delta)
    return AverageProblem(counts, float(alpha), forged=forged)
