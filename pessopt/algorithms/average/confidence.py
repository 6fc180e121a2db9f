"""Confidence sets for a pair's mean reward and its successor law.

Each comes from a nonnegative martingale and Ville's inequality, so it holds however the logging
decided when to visit the pair. docs/guide/average-reward.md derives both.
"""

import numpy as np
from scipy.special import digamma, gammaln, rel_entr

from pessopt.arrays import Array, Index
from pessopt.problems.average import Counts
from pessopt.solvers.average.robust import Balls, least_means

URN_SIZES = 8.0 ** np.arange(-1, 7)  # fixed in advance; the best is near a twentieth of the visits


def reward_floors(counts: Counts, pairs: Index, delta: float) -> Array:
    """Each pair's mean reward is at least this, except with probability `delta` a pair.

    A bettor on the rewards does worst, for their first two moments, when they are 0 or `top`. The
    universal portfolio trails the best fixed stake by a factor of at most 2√(n + 1).
    """
    n, mean, square = counts.visits[pairs], counts.reward[pairs], counts.reward_square[pairs]
    paid = (mean > 0) & (square > 0)
    top = np.divide(square, mean, out=np.zeros(len(n)), where=paid)
    chance = np.divide(mean, top, out=np.zeros(len(n)), where=paid).clip(max=1)
    radius = (np.log(2 * np.sqrt(n + 1)) - np.log(delta)) / np.maximum(n, 1)
    balls = Balls(2 * np.arange(len(n) + 1), np.column_stack([chance, 1 - chance]).ravel(), radius)
    return least_means(balls, np.column_stack([top, np.zeros(len(n))]).ravel())[0]


def successor_balls(counts: Counts, pairs: Index, delta: float) -> tuple[Balls, Index]:
    """Balls that hold each pair's law, except with probability `delta` a pair, and their states.

    Their size depends on the successors seen, not on the number of states.
    """
    widths = np.diff(counts.first_entry)[pairs]
    row = np.repeat(np.arange(len(pairs)), widths)
    entry = np.arange(len(row)) + (counts.first_entry[pairs] - (widths.cumsum() - widths))[row]
    n, seen = counts.visits[pairs], counts.count[entry]
    p = seen / n[row]

    def total(values: Array) -> Array:
        return np.bincount(row, values, len(pairs)).astype(np.float64)

    budget = np.log(len(URN_SIZES)) - np.log(delta)
    centre, radius = np.zeros(len(row)), np.full(len(pairs), np.inf)
    for c in URN_SIZES[n.max() >= URN_SIZES]:
        # The martingale's logarithm at p, and its slopes in log(1/P), in which it is convex.
        height = total(gammaln(c * p + seen) - gammaln(c * p) - seen * np.log(p))
        height += gammaln(c) - gammaln(c + n)
        slope = np.where(seen > 1, seen - c * p * (digamma(c * p + seen) - digamma(c * p)), 0)
        weight = np.maximum(total(slope), 1e-100)
        q = slope / weight[row]
        reach = (budget - height) / weight + total(rel_entr(q, p))
        better = (reach < radius) & (total(slope) > 0)
        centre, radius = np.where(better[row], q, centre), np.where(better, reach, radius)
    ends = widths.cumsum()
    balls = Balls(np.append(0, (widths + 1).cumsum()), np.insert(centre, ends, 0), radius)
    return balls, np.insert(counts.successor[entry], ends, 0)
