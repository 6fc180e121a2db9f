"""The worst long-run reward of a chain whose rows each lie in a Kullback–Leibler ball."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pessopt.arrays import Array, Index
from pessopt.clock import Clock
from pessopt.solvers.average.linear import Chain
from pessopt.solvers.average.newton import descend
from pessopt.solvers.jit import kernel

_BISECTIONS = 30


class Balls(NamedTuple):
    """Row i allows each law P with KL(centre ‖ P) ≤ radius[i], over `first[i]:first[i + 1]`.

    A row's last entry stands for the worst outcome there is, whose value is 0. A centre of zeros
    allows every law.
    """

    first: Index
    centre: Array
    radius: Array


class WorstCase(NamedTuple):
    gain: float  # below the gain of every chain in the balls, from every start
    relative: Array
    chain: Chain


def worst_gain(
    balls_at: Callable[[Array], Balls], successor: Index, reward: Array, leak: float, clock: Clock
) -> WorstCase:
    """Any h ≥ 0 proves the least of r + γ·min P·h − h. Newton steps find the best h.

    `balls_at(values)` gives the balls that are worst for these values of their entries.
    """
    first = balls_at(np.zeros(len(successor))).first

    def linearise(h: Array) -> tuple[Array, Chain]:
        column = successor.astype(np.uint32)
        column[first[1:] - 1] = h.argmin()
        future, probability = least_means(balls_at(h[column]), h[column])
        chain = Chain(first.astype(np.uint32), column, probability)
        return reward + (future - h) - leak * future, chain

    h = descend(linearise, np.zeros(len(reward)), leak, lambda h: 1e-9 + 1e-13 * h.max(), clock)
    residual, chain = linearise(h)
    return WorstCase(max(float(residual.min()), float(reward.min())), h, chain)


@kernel
def least_means(balls: Balls, values: Array) -> tuple[Array, Array]:
    """Each ball's least mean of `values` ≥ 0, and the laws that attain them.

    By duality the mean is at least exp(Σ q·log(v + ν) − radius) − ν for every ν > 0, so an inexact
    ν errs on the safe side. At the best ν, the law proportional to q/(v + ν) has mass 1 or less.
    """
    first, centre, radius = balls
    means, law = np.zeros(len(radius)), np.zeros(len(values))
    for row in range(len(radius)):
        start, stop = first[row], first[row + 1]
        largest = 0.0
        for entry in range(start, stop):
            law[entry] = centre[entry]
            if centre[entry] > 0:
                largest = max(largest, values[entry])
        if largest > 0:
            low, high = -40.0, 1 - math.log(radius[row]) / 2
            for _ in range(_BISECTIONS):
                middle = (low + high) / 2
                if _dual(balls, row, values, largest * math.exp(middle), law)[1] > 1:
                    low = middle
                else:
                    high = middle
            means[row] = max(_dual(balls, row, values, largest * math.exp(high), law)[0], 0.0)
        left = 1.0
        for entry in range(start, stop - 1):
            left -= law[entry]
        law[stop - 1] = max(left, 0.0)
    return means, law


@kernel
def _dual(balls: Balls, row: int, values: Array, nu: float, law: Array) -> tuple[float, float]:
    """The bound that ν gives, and the mass of its law, which it writes."""
    first, centre, radius = balls
    exponent, mass = -radius[row], 0.0
    for entry in range(first[row], first[row + 1]):
        exponent += centre[entry] * math.log1p(values[entry] / nu)
    level = nu * math.exp(exponent)
    for entry in range(first[row], first[row + 1]):
        law[entry] = centre[entry] * level / (values[entry] + nu)
        mass += law[entry]
    return nu * math.expm1(exponent), mass
