"""The average-reward problem: counted transitions, and the pessimistic fixed point they define.

Rewards here lie in [0, 1]. With N transitions the discount is γ = 1 − 1/N.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from pessopt.arrays import Array, Index, Mask
from pessopt.errors import require

_FINEST_TOLERANCE = 2e-15  # that a small unit may ask for: the gain is a float


@dataclass(frozen=True, eq=False)
class Counts:
    """Sparse counts. State s owns pairs `first_pair[s]:first_pair[s + 1]`, the most visited first.

    An unvisited pair pays 0 and backs up min V, so it never beats a visited one and is left out.
    A state with no visits keeps one such pair, for the most logged action.
    """

    n_actions: int
    first_pair: Index  # (S + 1,)
    action: Index  # (pairs,)
    visits: Index
    reward: Array  # the mean
    reward_square: Array  # the mean square
    first_entry: Index  # (pairs + 1,): each pair's range in the next two
    successor: Index
    count: Index

    @property
    def n_states(self) -> int:
        return len(self.first_pair) - 1

    @cached_property
    def total(self) -> int:
        return int(self.visits.sum())

    @cached_property
    def state(self) -> Index:
        """The state of each pair."""
        return np.repeat(np.arange(self.n_states), np.diff(self.first_pair))

    @property
    def most_visits(self) -> Index:
        """To any one pair of each state."""
        return self.visits[self.first_pair[:-1]]

    @cached_property
    def pair_of_entry(self) -> Index:
        return np.repeat(np.arange(len(self.visits)), np.diff(self.first_entry))

    def links(self) -> sparse.csr_array:
        """(S, S): how often each state led to each other, by any action."""
        ends = self.state[self.pair_of_entry], self.successor
        return sparse.csr_array((self.count, ends), (self.n_states, self.n_states))

    def expected(self, values: Array) -> Array:
        """Each pair's mean of `values` over its logged successors, or 0 if it has none."""
        totals = np.bincount(
            self.pair_of_entry, self.count * values[self.successor], len(self.visits)
        )
        return totals / np.maximum(self.visits, 1)

    def pairs_of(self, state: Index, action: Index) -> Index:
        """The pair of each state and action, or −1 if it was not logged."""
        keys, wanted = self.state * self.n_actions + self.action, state * self.n_actions + action
        order = np.argsort(keys)
        found = order[np.searchsorted(keys, wanted, sorter=order).clip(max=len(keys) - 1)]
        return np.where(keys[found] == wanted, found, -1)

    def doubted(self, forged: int) -> Index:
        """How many of each pair's rows to doubt: `forged`, if its state has a pair with twice that.

        Past that breakdown point a forgery can outvote any action of the state. Doubting half of
        the rows would not stop it, and would make the state a trap. So it gets its share alone.
        """
        most = self.most_visits[self.state]
        share = np.ceil((most - 1) * (forged / self.total)).astype(np.int64)
        return np.where(most > 2 * forged, forged, share)

    def entries(self, pair: int) -> range:
        return range(self.first_entry[pair], self.first_entry[pair + 1])


def tally(
    state: Index,
    action: Index,
    reward: Array,
    next_state: Index,
    shape: tuple[int, int],
    repeats: Index | None = None,
) -> Counts:
    """Count transitions among `shape` = (S, A) numbered states and actions.

    Each row stands for one transition, or for its `repeats`.
    """
    n_states, n_actions = shape
    if repeats is not None and not repeats.all():
        kept = repeats > 0
        return tally(
            state[kept], action[kept], reward[kept], next_state[kept], shape, repeats[kept]
        )
    require(len(state) > 0, "there are no transitions; give at least one")
    require(reward.min() >= 0 and reward.max() <= 1, "rewards must be scaled to [0, 1]")
    dead_ends = np.flatnonzero(np.bincount(state, minlength=n_states) == 0)
    keys, pair = np.unique(state * n_actions + action, return_inverse=True)
    keys = np.append(keys, dead_ends * n_actions + np.bincount(action, repeats).argmax())
    visits = np.bincount(pair, repeats, len(keys)).astype(np.int64)
    order = np.lexsort((-visits, keys // n_actions))
    keys, visits, pair = keys[order], visits[order], np.argsort(order)[pair]
    if repeats is None:
        entries, count = np.unique(pair * n_states + next_state, return_counts=True)
    else:
        entries, entry = np.unique(pair * n_states + next_state, return_inverse=True)
        count = np.bincount(entry, repeats).astype(np.int64)

    def mean(values: Array) -> Array:
        """Measured from one of the values, so that equal rewards give exactly equal means."""
        base = np.zeros(len(keys))
        base[pair] = values
        excess = (values - base[pair]) * (1 if repeats is None else repeats)
        return base + np.bincount(pair, excess, len(keys)) / np.maximum(visits, 1)

    return Counts(
        n_actions=n_actions,
        first_pair=np.searchsorted(keys // n_actions, np.arange(n_states + 1)),
        action=keys % n_actions,
        visits=visits,
        reward=mean(reward),
        reward_square=mean(reward**2),
        first_entry=np.searchsorted(entries // n_states, np.arange(len(keys) + 1)),
        successor=entries % n_states,
        count=count,
    )


def among_highest(group: Index, values: Array, count: Index, most: Index | int) -> Index:
    """How many of each item's `count` copies are among the `most` highest in its group."""
    order = np.lexsort((-values, group))
    before = np.cumsum(count[order]) - count[order]
    before -= before[np.searchsorted(group[order], group[order])]
    ahead = np.empty_like(before)
    ahead[order] = before
    return np.clip(most - ahead, 0, count)


@dataclass(frozen=True, eq=False)
class Values:
    """A bracket on the fixed point:  relative + N·low ≤ V* ≤ relative + N·high."""

    relative: Array  # its least entry is 0
    low: float  # (1 − γ)·min V at the lower end, which satisfies V ≤ F(V)
    high: float
    choice: Index  # the greedy pair of each state

    @property
    def width(self) -> float:
        return self.high - self.low


@dataclass(frozen=True, eq=False)
class AverageProblem:
    """Find V = F(V), where F(V)(s) = maxₐ r + γ·max{p·W − b, min V}, to within 1/(2N)."""

    counts: Counts
    alpha: float
    unit: float = 1.0  # the reward in which the margin and the tolerance are measured
    forged: int = 0  # the clipping goes deep enough that this many rows cannot set a pair's t
    allowed: Mask | bool = True  # the pairs that may back up more than min V

    def __post_init__(self) -> None:
        require(0 <= self.alpha < math.inf, f"`alpha` is {self.alpha}; give 0 or more, or paper")

    @property
    def leak(self) -> float:
        """1 − γ, which γ itself holds too few digits of."""
        return 1 / self.counts.total

    @property
    def margin(self) -> float:
        """The constant term of the penalty b."""
        return 5 * self.unit / self.counts.total

    @cached_property
    def beta(self) -> Array:
        beta: Array = self.alpha / np.maximum(self.counts.visits - 1, 1)
        return beta

    @cached_property
    def usable(self) -> Mask:
        """The other pairs always back up min V."""
        believed = self.counts.visits > self.counts.doubted(self.forged)
        return (self.beta <= 1) & believed & self.allowed

    @cached_property
    def clipped_count(self) -> Index:
        """The fewest samples that make up a share β of a usable pair's, and 0 for other pairs."""
        n = self.counts.visits
        least = np.ceil(self.usable * self.alpha * n / np.maximum(n - 1, 1))
        least = np.maximum(least, self.counts.doubted(self.forged) + 1)
        return np.where(self.usable, np.clip(least, 1, n), 0).astype(np.int64)

    @cached_property
    def best_reward(self) -> Array:
        """maxₐ r(s, a) in each state."""
        best: Array = np.maximum.reduceat(self.counts.reward, self.counts.first_pair[:-1])
        return best

    @cached_property
    def least_gain(self) -> float:
        """What backing up min V everywhere earns, and so a lower bound on (1 − γ)·min V*."""
        return float(self.best_reward.min())

    def objective(self, point: Values) -> float:
        return -point.low

    def violation(self, point: Values) -> str | None:
        return None if np.isfinite(point.relative).all() else "a value is not finite"

    def tolerance(self, objective: float = 0.0) -> float:
        papers = self.leak**2 / 2
        return max(self.unit * papers, min(papers, _FINEST_TOLERANCE))
