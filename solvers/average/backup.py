"""The pessimistic operator with quantile clipping. Every native method calls this one copy.

    t = the largest v with p(V ≥ v) ≥ β        W = min(V, t)
    b = max{√(β·Var W), β·span W} + 5/N        T(Q) = r + γ·max{p·W − b, min V}

Kernels take h = V − min V, in either precision of `double_double`. Then min V is 0 and span W is t.
"""

import math
from typing import NamedTuple

from pessopt.arrays import Array, Index
from pessopt.problems.average import AverageProblem
from pessopt.solvers.average.double_double import at
from pessopt.solvers.jit import inlined_kernel

MIN_V = -1  # in place of the state whose value is t: the pair backs up min V


class Pairs(NamedTuple):
    """A problem, as kernels take it."""

    first_pair: Index
    first_entry: Index
    successor: Index
    samples: Index  # of each successor
    visits: Index
    clipped_count: Index
    beta: Array
    reward: Array
    total: float
    margin: float


def pairs_of(problem: AverageProblem) -> Pairs:
    c = problem.counts
    return Pairs(
        c.first_pair, c.first_entry, c.successor, c.count, c.visits,
        problem.clipped_count, problem.beta, c.reward, float(c.total), problem.margin,
    )  # fmt: skip


@inlined_kernel
def quantile_state(pairs: Pairs, pair: int, h: Array) -> int:
    """A successor whose value is t, found by walking down from the best one."""
    start, stop = pairs.first_entry[pair], pairs.first_entry[pair + 1]
    clip, mass = MIN_V, 0
    for _ in range(start, stop):
        if mass >= pairs.clipped_count[pair]:
            break
        above, clip, tied = clip, MIN_V, 0
        for entry in range(start, stop):
            j = pairs.successor[entry]
            if above != MIN_V and at(h, j) >= at(h, above):
                continue
            if clip == MIN_V or at(h, j) > at(h, clip):
                clip, tied = j, pairs.samples[entry]
            elif at(h, j) == at(h, clip):
                tied += pairs.samples[entry]
        mass += tied
    return clip


@inlined_kernel
def advantage(
    pairs: Pairs, state: int, pair: int, h: Array, clip: int
) -> tuple[float, bool, float, float]:
    """One pair's r + γ·(p·W − b) − h(state), clipping at the value of state `clip`.

    Also returns whether min V would be larger, and the gradient's coefficients: the mean of W,
    and √(β/Var W) where the variance term is the penalty, else 0.
    """
    stay = at(h, state) - pairs.reward[pair]
    if clip == MIN_V:
        return -float(stay), False, 0.0, 0.0
    t, n, beta = at(h, clip), pairs.visits[pair], pairs.beta[pair]
    mean = variance = zero = t - t
    for entry in range(pairs.first_entry[pair], pairs.first_entry[pair + 1]):
        value = at(h, pairs.successor[entry])
        mean = mean + (value if value < t else t) * pairs.samples[entry]
    mean = mean / n
    for entry in range(pairs.first_entry[pair], pairs.first_entry[pair + 1]):
        value = at(h, pairs.successor[entry])
        deviation = (value if value < t else t) - mean
        variance = variance + deviation * deviation * pairs.samples[entry]
    by_variance, by_span = math.sqrt(variance * beta / n), t * beta
    tilt = beta / float(by_variance) if by_variance > by_span else 0.0
    future = mean - (by_variance if by_variance > by_span else by_span) - pairs.margin
    return float(future - future / pairs.total - stay), future < zero, float(mean), tilt


@inlined_kernel
def backup(pairs: Pairs, state: int, pair: int, h: Array) -> tuple[float, int]:
    """T(h) − h(state) for one pair, and the state at which it clips, or MIN_V."""
    clip = quantile_state(pairs, pair, h)
    change, below_min_v, _, _ = advantage(pairs, state, pair, h, clip)
    if below_min_v:
        return -float(at(h, state) - pairs.reward[pair]), MIN_V
    return change, clip
