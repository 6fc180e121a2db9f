"""Bounds on patterns' centres and costs over a box mid ± half of a slice's s coordinates.

`centres[p]` (s, s + 1) and `costs[p]` (s + 1, s + 1) are pattern p's forms on (u, 1).
"""

from typing import NamedTuple

import numpy as np

from pessopt.arrays import Array
from pessopt.solvers.jit import kernel

INSIDE = 1 + 1e-10  # a centre within this multiple of the ℓ1 radius counts as in the ball
OUTSIDE = 1 + 1e-7  # and only one beyond this multiple is ruled out


class Domain(NamedTuple):
    """The next step's weights on one slice: a box, cut by `rows`·(u, 1) ≤ 0."""

    lower: Array
    upper: Array
    rows: Array
    pull: Array  # the targets' mean square moves by Σ pull·δ²
    slack: float  # what rounding can do to a cost


@kernel
def cost_at(costs: Array, p: int, u: Array) -> float:
    s = len(u)
    total: float = costs[p, s, s]
    for i in range(s):
        row = 2 * costs[p, i, s]
        for j in range(s):
            row += costs[p, i, j] * u[j]
        total += row * u[i]
    return total


@kernel
def l1_range(centres: Array, p: int, mid: Array, half: Array) -> tuple[float, float, float]:
    """The centre's ℓ1 norm: a lower bound, its value at `mid`, and an upper bound.

    Both bounds follow the signs at `mid`, so they are exact on a face of the ball.
    """
    s = len(mid)
    norm = swing = flips = 0.0
    negative = 0
    for j in range(s):
        value, reach = centres[p, j, s], 0.0
        for i in range(s):
            value += centres[p, j, i] * mid[i]
            reach += abs(centres[p, j, i]) * half[i]
        norm += abs(value)
        flips += 2 * max(0.0, reach - abs(value))
        if value < 0:
            negative |= 1 << j
    for i in range(s):
        slope = 0.0
        for j in range(s):
            slope += -centres[p, j, i] if negative >> j & 1 else centres[p, j, i]
        swing += abs(slope) * half[i]
    return norm - swing, norm, norm + swing + flips


@kernel
def ceiling(
    centres: Array,
    costs: Array,
    p: int,
    mid: Array,
    half: Array,
    pull: Array,
    l1: float,
    out: Array,
) -> bool:
    """Write a quadratic that the regression's optimum cannot exceed anywhere in the box.

    That is pattern p's cost if its centre stays in the ball. Otherwise the centre is held at its
    place for `mid`: the cost keeps its value and slope there, and curves by at most diag(`pull`).
    False if that place is outside the ball.
    """
    s = len(mid)
    norm = most = 0.0
    if l1 < np.inf:
        _, norm, most = l1_range(centres, p, mid, half)
    if norm > l1 * INSIDE:
        return False
    for i in range(s + 1):
        for j in range(s + 1):
            out[i, j] = costs[p, i, j]
    if most > l1 * INSIDE:
        for i in range(s):
            for j in range(s):
                extra = (pull[i] if i == j else 0.0) - costs[p, i, j]
                out[i, j] += extra
                out[i, s] -= extra * mid[j]
                out[s, j] -= extra * mid[i]
                out[s, s] += extra * mid[i] * mid[j]
    return True


@kernel
def least_excess(costs: Array, p: int, roof: Array, mid: Array, half: Array) -> float:
    """A lower bound on pattern p's cost minus the quadratic `roof`."""
    s = len(mid)
    total: float = costs[p, s, s] - roof[s, s]
    for i in range(s):
        linear = slope = costs[p, i, s] - roof[i, s]
        for j in range(s):
            curve = costs[p, i, j] - roof[i, j]
            slope += curve * mid[j]
            total -= (max(0.0, -curve) if i == j else abs(curve)) * half[i] * half[j]
        total += (slope + linear) * mid[i] - 2 * abs(slope) * half[i]
    return total


@kernel
def widest(lower: Array, upper: Array, pull: Array) -> int:
    """The coordinate whose range moves the targets most."""
    best, size = 0, -1.0
    for i in range(len(pull)):
        moved = (upper[i] - lower[i]) ** 2 * pull[i]
        if moved > size:
            best, size = i, moved
    return best
