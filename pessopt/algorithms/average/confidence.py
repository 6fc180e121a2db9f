"""Confidence sets for a pair's mean reward and its successor law.

Each comes from a nonnegative martingale and Ville's inequality, so it holds however the logging
decided when to visit the pair. docs/guide/average-reward.md derives both.
"""

from collections.abc import Callable

import numpy as np
from scipy.special import digamma, gammaln, rel_entr

from pessopt.arrays import Array, Index
from pessopt.problems.average import Counts, among_highest
from pessopt.solvers.average.robust import Balls, least_means

URN_SIZES = 8.0 ** np.arange(-1, 7)  # fixed in advance; the best is near a twentieth of the visits


def reward_bounds(counts: Counts, pairs: Index, delta: float, lost: int = 0) -> Array:
    """Each pair's mean reward is at least this, except with probability `delta` a pair.

    A bettor on the rewards does worst, for their first two moments, when they are 0 or `top`. The
    universal portfolio trails the best fixed stake by a factor of at most 2√(n + 1), where n
    includes the honest rows that may have been `lost`.
    """
    n, mean, square = counts.visits[pairs], counts.reward[pairs], counts.reward_square[pairs]
    paid = (mean > 0) & (square > 0)
    top = np.divide(square, mean, out=np.zeros(len(n)), where=paid)
    chance = np.divide(mean, top, out=np.zeros(len(n)), where=paid).clip(max=1)
    radius = (np.log(2 * np.sqrt(n + lost + 1)) - np.log(delta)) / np.maximum(n, 1)
    balls = Balls(2 * np.arange(len(n) + 1), np.column_stack([chance, 1 - chance]).ravel(), radius)
    return least_means(balls, np.column_stack([top, np.zeros(len(n))]).ravel())[0]


def successor_balls(counts: Counts, pairs: Index, delta: float) -> tuple[Balls, Index]:
    """Balls that hold each pair's law, except with probability `delta` a pair, and their states.

    Their size depends on the successors seen, not on the number of states.
    """
    widths, row, entry = _entries(counts, pairs)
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


def forged_successor_balls(
    counts: Counts, pairs: Index, delta: float, forged: int
) -> tuple[Callable[[Array], Balls], Index]:
    """As `successor_balls`, when `forged` rows may have been rewritten.

    The honest frequencies are then unknown. The worst of them, for given values of the successors,
    has the highest `forged` rows moved to the worst state. The radius holds for all of them.
    """
    widths, row, entry = _entries(counts, pairs)
    n, seen, ends = counts.visits[pairs], counts.count[entry], widths.cumsum()
    support = np.minimum(widths + forged, counts.n_states)
    budget = np.log(support * (support + 1.0)) - np.log(delta)
    budget += _log_choose(counts.n_states, support) + _log_choose(
        n + forged + support - 1, n + forged
    )
    radius = np.divide(budget, n - forged, out=np.full(len(n), np.inf), where=n > forged)
    first = np.append(0, (widths + 1).cumsum())

    def balls_at(values: Array) -> Balls:
        kept = seen - among_highest(row, np.delete(values, first[1:] - 1), seen, forged)
        moved = np.where(n > forged, forged / np.maximum(n, 1), 0)
        return Balls(first, np.insert(kept / n[row], ends, moved), radius)

    return balls_at, np.insert(counts.successor[entry], ends, 0)


def _log_choose(n: Index | int, k: Index) -> Array:
    return np.asarray(gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1), np.float64)


def _entries(counts: Counts, pairs: Index) -> tuple[Index, Index, Index]:
    """How many successors each pair has; and for each successor, its pair's place and its entry."""
    widths = np.diff(counts.first_entry)[pairs]
    row = np.repeat(np.arange(len(pairs)), widths)
    entry = np.arange(len(row)) + (counts.first_entry[pairs] - (widths.cumsum() - widths))[row]
    return widths, row, entry
