"""How fast the bound of `corners` falls along each feature, in one single-precision pass."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pessopt.arrays import Array
from pessopt.solvers.jit import inner_kernel
from pessopt.solvers.regression.search.corners import DUAL, FIXED, GRADIENT, SPARE, TERM
from pessopt.solvers.regression.search.design import Design
from pessopt.solvers.regression.search.nodes import Scratch
from pessopt.solvers.regression.search.rows import select

Single = NDArray[np.float32]
_ROUNDING = 1.2e-7  # twice the unit roundoff of single precision


class Features(NamedTuple):
    values: Single  # (N rounded up to 4, d), so that a pass runs along the features
    largest: Array  # (N,) in each row
    spread: Array  # (N,) a typical square in each row


def features_of(design: Design) -> Features:
    X = design.columns[:-2].T
    values = np.zeros((-(-len(X) // 4) * 4, X.shape[1]), np.float32)
    values[: len(X)] = X.clip(-1e30, 1e30)
    largest = np.abs(X).max(axis=1)
    return Features(values, largest, np.maximum(np.mean(X**2, axis=1), (largest / 4) ** 2))


@inner_kernel
def charge(
    features: Features,
    trim: int,
    distance: float,
    centre: float,
    m: int,
    work: Scratch,
    buffer: Single,
    charges: Array,
) -> None:
    """Write the slope of the chord from the centre to ± `distance` along each feature.

    The bound is concave, so it lies above that chord. One τ, from a typical feature, serves all.
    """
    by_row, n, d = work.by_row, len(features.largest), len(charges) // 2
    moves, gaps, up, down = buffer[0], buffer[1], buffer[2], buffer[3]
    edge, base, error = np.inf, work.by_column[GRADIENT, m], 0.0
    if trim > 0:
        for i in range(n):
            by_row[SPARE, i] = by_row[TERM, i] + distance * by_row[DUAL, i] * features.values[i, -1]
        edge = select(by_row[SPARE], n, n - trim - 1)
        base = work.by_column[FIXED, m] - trim * edge
    for i in range(n):
        # min(term + move, τ) = term + min(move, gap), and a gap beyond any move can be clipped.
        move = distance * by_row[DUAL, i]
        most = abs(move) * features.largest[i]
        moves[i], gaps[i] = move, max(-most, min(most, edge - by_row[TERM, i]))
        base += min(by_row[TERM, i], edge + most) if trim > 0 else 0.0
        error += most
    _sum_clipped(features.values, moves, gaps, up, down)
    fall = centre - base + _ROUNDING * (n / 4 + 8) * error + 1e-10 * abs(base)
    for j in range(d):
        rising, falling = (fall - up[j]) / distance, (fall + down[j]) / distance
        charges[2 * j] = max(rising, 1e-200) if abs(rising) < 1e100 else 1e100
        charges[2 * j + 1] = max(falling, 1e-200) if abs(falling) < 1e100 else 1e100


@inner_kernel
def _sum_clipped(values: Single, moves: Single, gaps: Single, up: Single, down: Single) -> None:
    """up = Σᵢ min(moveᵢ·xᵢ, gapᵢ) and down = Σᵢ max(moveᵢ·xᵢ, −gapᵢ), four rows at a time."""
    d = values.shape[1]
    for j in range(d):
        up[j] = down[j] = 0
    for block in range(len(values) // 4):
        i = 4 * block
        m0, m1, m2, m3 = moves[i], moves[i + 1], moves[i + 2], moves[i + 3]
        g0, g1, g2, g3 = gaps[i], gaps[i + 1], gaps[i + 2], gaps[i + 3]
        h0, h1, h2, h3 = -g0, -g1, -g2, -g3
        for j in range(d):
            a, b = m0 * values[i, j], m1 * values[i + 1, j]
            c, e = m2 * values[i + 2, j], m3 * values[i + 3, j]
            up[j] += (min(a, g0) + min(b, g1)) + (min(c, g2) + min(e, g3))
            down[j] += (max(a, h0) + max(b, h1)) + (max(c, h2) + max(e, h3))
