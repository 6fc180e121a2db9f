"""Newton's method for h + g = G(h), with G concave and its supergradients transition matrices.

Each step lets the adversary answer h, and evaluates the chain that results. After the first step
the values fall steadily to the fixed point.
"""

from collections.abc import Callable

import numpy as np

from pessopt.arrays import Array
from pessopt.clock import Clock
from pessopt.solvers.average.double_double import moved
from pessopt.solvers.average.linear import Chain, relative_value

Linearise = Callable[[Array], tuple[Array, Chain]]  # h → G(h) − h, and the supergradient at h

_MOST_STEPS = 50


def span(vector: Array) -> float:
    return float(np.ptp(vector))


def descend(
    linearise: Linearise, h: Array, leak: float, goal: Callable[[Array], float], clock: Clock
) -> Array:
    """Step until the span of G(h) − h is at most `goal(h)`."""
    for _ in range(_MOST_STEPS):
        residual, chain = linearise(h)
        if span(residual) <= goal(h) or clock.expired:
            break
        # An error e in the equations can move the values by e/leak.
        accuracy = max(goal(h) / 4, leak * span(residual) / 100)
        h = moved(h, relative_value(chain, residual - residual[0], leak, accuracy))
    return h
