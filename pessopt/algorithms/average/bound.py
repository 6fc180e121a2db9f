"""A lower bound on the gain of any policy, even one chosen on the same data."""

from dataclasses import dataclass

import numpy as np

from pessopt.algorithms.average.confidence import (
    forged_successor_balls,
    reward_bounds,
    successor_balls,
)
from pessopt.arrays import Array, Index
from pessopt.clock import Clock
from pessopt.problems.average import Counts
from pessopt.solvers.average.linear import occupancy
from pessopt.solvers.average.robust import worst_gain

_THIN_RADIUS = 1.0  # a wider ball lets the logged successors keep under 1/e of their chance
_NOTABLE_SHARE = 0.05  # of the largest share


@dataclass(frozen=True, eq=False)
class GainBound:
    gain: float
    shares: Array  # each state's part in the slack, by the worst-case chain's time there
    limiting: Index  # the states to log more of, the most urgent first


def bound_gain(
    counts: Counts, choice: Index, delta: float, clock: Clock, forged: int = 0
) -> GainBound:
    """With probability 1 − δ this holds for every `choice` of a pair in each state at once.

    If rows may be `forged`, that many of each pair's highest rewards must have been set to 0.
    """
    each = delta / (2 * counts.n_states * counts.n_actions)
    reward = reward_bounds(counts, choice, each, forged)
    if forged:
        balls_at, successor = forged_successor_balls(counts, choice, each, forged)
        balls = balls_at(np.zeros(len(successor)))
    else:
        balls, successor = successor_balls(counts, choice, each)
    leak = 1 / counts.total
    worst = worst_gain(balls_at if forged else lambda _: balls, successor, reward, leak, clock)

    h = worst.relative
    # A state that was never left might have been as good as the best.
    logged = np.where(counts.visits > 0, counts.reward + counts.expected(h), 1 + h.max())[choice]
    charges = np.maximum(logged - reward - worst.chain.matrix() @ h, 0)
    charges *= occupancy(worst.chain, leak)
    shares = charges / (charges.sum() or 1.0)

    order = np.lexsort((-shares, np.isfinite(balls.radius), counts.visits[choice] > 0))
    notable = (shares >= _NOTABLE_SHARE * shares.max()) | (balls.radius > _THIN_RADIUS)
    return GainBound(worst.gain, shares, order[notable[order]])
