"""The greedy strategy at h: the bracket that it proves, and its concave backup.

A strategy fixes in each state an action, whether to back up min V, and a set U of successors with
p(U) ≥ β. Clipping at the least value in U is concave in h, and the best U gives the quantile.
"""

from typing import NamedTuple

import numpy as np

from pessopt.arrays import Array, Index
from pessopt.problems.average import AverageProblem, Values
from pessopt.solvers.average.backup import MIN_V, Pairs, advantage, backup, pairs_of
from pessopt.solvers.average.double_double import at, rounded
from pessopt.solvers.average.linear import Chain, empty_chain
from pessopt.solvers.jit import kernel

EPSILON = float(np.finfo(np.float64).eps)


class Strategy(NamedTuple):
    choice: Index  # a pair for each state
    clip: Index  # U holds the successors that `h` ranks no lower than this state; or MIN_V
    h: Array
    residual: Array  # F(h) − h


class Bellman:
    """F = maxₐ T for one problem."""

    def __init__(self, problem: AverageProblem) -> None:
        self.problem = problem
        self.pairs = pairs_of(problem)
        self._terms = int(np.diff(problem.counts.first_entry).max()) + 8

    def greedy(self, h: Array) -> Strategy:
        return _greedy(self.pairs, h, _ceilings(self.pairs, rounded(h)))

    def linearise(self, strategy: Strategy, h: Array) -> tuple[Array, Chain]:
        chain = empty_chain(self.pairs.first_entry, strategy.choice)
        # Of the states that tie for min V, the one that is rising least will stay lowest.
        lowest = int(np.where(rounded(h) == 0, strategy.residual, np.inf).argmin())
        return _linearise(self.pairs, strategy, h, lowest, chain), chain

    def rounding(self, h: Array) -> float:
        """An allowance for the rounding in each entry of a residual near the fixed point."""
        unit = self._terms * (1 + float(h.max())) * EPSILON
        return unit if h.ndim == 1 else (unit + 0.5) * EPSILON

    def bracket(self, strategy: Strategy) -> Values:
        """h + N·min(F(h) − h) ≤ V* ≤ h + N·max(F(h) − h), for any h at all."""
        slack = self.rounding(strategy.h)
        low, high = float(strategy.residual.min()), float(strategy.residual.max())
        return Values(rounded(strategy.h), low - slack, high + slack, strategy.choice)


@kernel
def _ceilings(pairs: Pairs, h: Array) -> Array:
    """Above each pair's backup, and far cheaper: r + p·h, with room for rounding."""
    first_entry, successor, count = pairs.first_entry, pairs.successor, pairs.samples
    ceilings = np.empty(len(pairs.reward))
    for pair in range(len(ceilings)):
        total = 0.0
        for entry in range(np.uint64(first_entry[pair]), np.uint64(first_entry[pair + 1])):
            total += count[entry] * h[np.uint64(successor[entry])]
        ceilings[pair] = (pairs.reward[pair] + total / max(pairs.visits[pair], 1)) * (1 + 1e-9)
    return ceilings


@kernel
def _greedy(pairs: Pairs, h: Array, ceilings: Array) -> Strategy:
    """Ties go to the first pair, which is the most visited."""
    size = len(h)
    choice, clips, residual = np.empty(size, np.int64), np.empty(size, np.int64), np.empty(size)
    for state in range(size):
        start, stop = pairs.first_pair[state], pairs.first_pair[state + 1]
        favourite = start
        for pair in range(start, stop):
            favourite = pair if ceilings[pair] > ceilings[favourite] else favourite
        best, clips[state] = backup(pairs, state, favourite, h)
        choice[state] = favourite
        for pair in range(start, stop):
            if pair != favourite and ceilings[pair] - float(at(h, state)) >= best:
                change, clip = backup(pairs, state, pair, h)
                if change > best or (change == best and pair < choice[state]):
                    best, choice[state], clips[state] = change, pair, clip
        residual[state] = best
    return Strategy(choice, clips, h, residual)


@kernel
def _linearise(pairs: Pairs, strategy: Strategy, h: Array, lowest: int, chain: Chain) -> Array:
    """The strategy's residual at h. Fills `chain` with the supergradient there."""
    residual = np.empty(len(h))
    for state, pair in enumerate(strategy.choice):
        start, stop = pairs.first_entry[pair], pairs.first_entry[pair + 1]
        clip = edge = strategy.clip[state]
        if edge != MIN_V:
            for entry in range(start, stop):
                j = pairs.successor[entry]
                if at(h, j) < at(h, clip) and at(strategy.h, j) >= at(strategy.h, edge):
                    clip = j
        residual[state], _, mean, tilt = advantage(pairs, state, pair, h, clip)
        to_lowest = 1.0 if clip == MIN_V else 0.0 if tilt else pairs.beta[pair]
        row, last = chain.first[state], chain.first[state + 1] - 1
        chain.column[last], chain.probability[last] = lowest, to_lowest
        if clip == MIN_V:
            continue
        to_clip, clip_slot = 1 - to_lowest, row
        for entry in range(start, stop):
            j, slot = pairs.successor[entry], row + entry - start
            chain.column[slot] = j
            if j == clip:
                clip_slot = slot
            elif at(h, j) < at(h, clip):
                share = pairs.samples[entry] / pairs.visits[pair]
                chain.probability[slot] = share * (1 - tilt * (float(at(h, j)) - mean))
                to_clip -= chain.probability[slot]
        chain.probability[clip_slot] = to_clip
    return residual
