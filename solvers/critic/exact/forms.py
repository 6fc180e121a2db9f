"""Patterns' centres and costs as forms in a slice's s coordinates u, and their bounds on a box.

`centres[p]` (s, s + 1) and `costs[p]` (s + 1, s + 1) act on (u, 1). A box is its (lower, upper)
corners, or mid ± half.
"""

import math
from typing import NamedTuple, TypeVar

import numpy as np

from pessopt.arrays import Array, Index, Mask
from pessopt.solvers.jit import bare_kernel

ROUNDING = 1e-13  # of a cost or a squared distance, relative to the squares that it came from
INSIDE = 1 + 1e-10  # a centre within this multiple of the ℓ1 radius counts as in the ball
OUTSIDE = 1 + 1e-7  # and only one beyond this multiple is ruled out


class Slices(NamedTuple):
    """Supports of one step's weights, each with a polytope around its reachable points.

    In the coordinates u, a support's part of every ellipsoid of its step is a ball.
    """

    supports: Index  # (n, s)
    lifts: Array  # (n, s, s): w[support] = lift·u
    boxes: Array  # (n, 2, s)
    rows: Array  # (n, m, s + 1): each is ≤ 0 on (u, 1)
    pulls: Array  # (n, s, s): a move δ changes the earlier targets by a mean square δᵀ·pull·δ
    slacks: Array  # (n,) what rounding can do to a cost of the earlier regression


class Regions(NamedTuple):
    """Patterns of one step's regression, each with a box around where on a slice it can win."""

    owners: Index  # (n,) the slice of the next step's weights, in rising order
    supports: Index  # (n, s) padded with −1
    signs: Index  # (n, s) the face of the ℓ1 ball; zeros inside it
    trimmed: Index  # (n, K)
    centres: Array
    costs: Array
    boxes: Array


Table = TypeVar("Table", bound=tuple[np.ndarray, ...])


def taken(table: Table, rows: Index | Mask | slice) -> Table:
    """Some rows of a named tuple of parallel arrays."""
    return type(table)(*(column[rows] for column in table))


def joined(*tables: Table) -> Table:
    return type(tables[0])(*map(np.concatenate, zip(*tables, strict=True)))


def size_of(*tables: tuple[np.ndarray, ...]) -> int:
    """In bytes."""
    return sum(column.nbytes for table in tables for column in table)


def halved(boxes: Array, chosen: Mask) -> tuple[Array, Index]:
    """The boxes with each chosen one cut across its widest side, and the parent of each."""
    widths = boxes[:, 1] - boxes[:, 0]
    chosen = chosen & widths.any(axis=1)
    parents = np.repeat(np.arange(len(chosen)), 1 + chosen)
    halves, second = boxes[parents], np.cumsum(1 + chosen)[chosen] - 1
    axis = widths[chosen].argmax(axis=1)
    halves[second - 1, 1, axis] = halves[second, 0, axis] = boxes[chosen, :, axis].mean(axis=1)
    return halves, parents


def embedding(slices: Slices, k: int, d: int) -> Array:
    """(d + 1, s + 1): takes slice k's (u, 1) to (w, 1)."""
    matrix = np.zeros((d + 1, slices.supports.shape[1] + 1))
    matrix[slices.supports[k], :-1], matrix[d, -1] = slices.lifts[k], 1.0
    return matrix


@bare_kernel
def centre_box(s: int, box: Array, mid: Array, half: Array) -> None:
    for i in range(s):
        mid[i], half[i] = (box[1, i] + box[0, i]) / 2, (box[1, i] - box[0, i]) / 2


@bare_kernel
def cost_at(s: int, cost: Array, u: Array) -> float:
    total: float = cost[s, s]
    for i in range(s):
        row = 2 * cost[i, s] + cost[i, i] * u[i]
        for j in range(i):
            row += 2 * cost[i, j] * u[j]
        total += row * u[i]
    return total


@bare_kernel
def l1_range(s: int, centre: Array, mid: Array, half: Array) -> tuple[float, float, float]:
    """The centre's ℓ1 norm: a lower bound, its value at `mid`, and an upper bound.

    Both bounds follow the signs at `mid`, so they are exact on a face of the ball.
    """
    norm = swing = flips = 0.0
    negative = 0
    for j in range(s):
        value, reach = centre[j, s], 0.0
        for i in range(s):
            value += centre[j, i] * mid[i]
            reach += abs(centre[j, i]) * half[i]
        norm += abs(value)
        flips += 2 * max(0.0, reach - abs(value))
        if value < 0:
            negative |= 1 << j
    for i in range(s):
        slope = 0.0
        for j in range(s):
            slope += -centre[j, i] if negative >> j & 1 else centre[j, i]
        swing += abs(slope) * half[i]
    return norm - swing, norm, norm + swing + flips


@bare_kernel
def ceiling(
    s: int,
    centre: Array,
    cost: Array,
    mid: Array,
    half: Array,
    pull: Array,
    l1: float,
    out: Array,
) -> bool:
    """Write a quadratic that the regression's optimum cannot exceed anywhere in the box.

    That is the pattern's cost if its centre stays in the ball. Otherwise the centre is held at its
    place for `mid`: the cost keeps its value and slope there, and curves by at most `pull`.
    False if that place is outside the ball.
    """
    norm = most = 0.0
    if l1 < np.inf:
        _, norm, most = l1_range(s, centre, mid, half)
    if norm > l1 * INSIDE:
        return False
    for i in range(s + 1):
        for j in range(s + 1):
            out[i, j] = cost[i, j]
    if most > l1 * INSIDE:
        for i in range(s):
            for j in range(s):
                extra = pull[i, j] - cost[i, j]
                out[i, j] += extra
                out[i, s] -= extra * mid[j]
                out[s, j] -= extra * mid[i]
                out[s, s] += extra * mid[i] * mid[j]
    return True


@bare_kernel
def least_excess(
    s: int, cost: Array, roof: Array, mid: Array, half: Array, upward: float, slopes: Array
) -> float:
    """The least value on the box of a plane below the cost minus `roof`, whose `slopes` it writes.

    The plane is taken axis by axis. It gains from upward bends if `upward` is 1, but not if 0.
    """
    total: float = cost[s, s] - roof[s, s]
    for i in range(s):
        linear = slope = cost[i, s] - roof[i, s]
        bend = 0.0
        for j in range(s):
            curve = cost[i, j] - roof[i, j]
            slope += curve * mid[j]
            bend += (curve if i == j else -abs(curve)) * half[j]
        total += (slope + linear) * mid[i]
        bend, steep = bend * upward if bend > 0 else bend, abs(slope)
        slopes[i] = math.copysign(2 * max(steep - max(bend, 0.0), 0.0), slope)
        total -= half[i] * (slope * slope / bend if bend > steep else 2 * steep - bend)
    return total


@bare_kernel
def excess_slope(s: int, cost: Array, roof: Array, mid: Array, i: int) -> float:
    """The slope at `mid` of the cost minus `roof`, along axis i."""
    slope: float = cost[i, s] - roof[i, s]
    for j in range(s):
        slope += (cost[i, j] - roof[i, j]) * mid[j]
    return 2 * slope


@bare_kernel
def clip(s: int, box: Array, slope: Array, room: float) -> None:
    """Shrink the box to where slope·u is within `room` of its least value on the box."""
    for i in range(s):
        if abs(slope[i]) * (box[1, i] - box[0, i]) > room:
            if slope[i] > 0:
                box[1, i] = box[0, i] + room / slope[i]
            else:
                box[0, i] = box[1, i] + room / slope[i]


@bare_kernel
def lowest(s: int, slope: Array, box: Array) -> float:
    """The least slope·u on the box."""
    total = 0.0
    for i in range(s):
        total += min(slope[i] * box[0, i], slope[i] * box[1, i])
    return total
