"""A prefix's cone program, in the layout that `cones` reads.

Row k of `shape` describes the prefix's k-th step: |S|, |S ∪ T|, the first row of its cone, and the
first row of its ℓ1 ball, or 0 if the ball is left out. Row k of `members` lists S and then T − S.
"""

from typing import NamedTuple

import numpy as np

from pessopt.arrays import Array, Index
from pessopt.solvers.critic.anchored.cones import cholesky
from pessopt.solvers.critic.anchored.geometry import Geometry
from pessopt.solvers.jit import bare_kernel

_CUTS = 32


class Cuts(NamedTuple):
    """For each step, rows (g, β) with g·c ≥ β at every centre that the later steps can produce."""

    rows: Array  # (H, _CUTS, s + 1)
    size: Index  # (H,)
    added: Index  # (H,) the oldest cut makes way for a new one

    @staticmethod
    def none(horizon: int, s: int) -> "Cuts":
        return Cuts(np.zeros((horizon, _CUTS, s + 1)), *np.zeros((2, horizon), np.int64))

    def add(self, h: int, row: list[float]) -> None:
        added = int(self.added[h])
        self.rows[h, added % _CUTS], self.added[h] = row, added + 1
        self.size[h] = min(added + 1, _CUTS)


@bare_kernel
def factor_step(
    geometry: Geometry, support: Index, h: int, members: Index, L: Array
) -> tuple[int, int]:
    """List S, then T − S, and factor Σ on them. Returns |S| and |S ∪ T|, or −1 if singular."""
    t, chosen = geometry.size[h], 0
    for j in support:
        if j >= 0:
            members[chosen] = j
            chosen += 1
    total = chosen
    for j in range(t):
        dropped = True
        for i in range(chosen):
            dropped = dropped and members[i] != j
        if dropped:
            members[total] = j
            total += 1
    for a in range(total):
        for b in range(a + 1):
            i, j = members[a], members[b]
            if i >= t and j >= t:
                L[a, b] = geometry.diagonal[h, i] if i == j else geometry.schur[h, i, j]
            for k in range(t):
                L[a, b] += geometry.factor[h, k, i] * geometry.factor[h, k, j]
    return chosen, total if cholesky(L, total, 0.0) else -1


@bare_kernel
def _boxed(geometry: Geometry, h: int) -> int:
    """How many of the centre's coordinates can move."""
    return int(geometry.size[h]) if h + 1 < len(geometry.size) else 0


@bare_kernel
def lay_out(
    geometry: Geometry, cuts: Cuts, last: int, shape: Index, edges: Index
) -> tuple[int, int]:
    """Count the variables and the rows, and note where each ball and cone begins.

    The variables are the slack, the last centre's place in its box, each step's u, and its weights'
    sizes if it has a ball. The rows are the slack's sign, then the cuts, box, balls and cones.
    """
    free = _boxed(geometry, last)
    n, m = 1 + free, 1 + cuts.size[last] + 2 * free
    for k in range(len(shape)):
        n += shape[k, 0]
        if shape[k, 3]:
            shape[k, 3] = m
            n, m = n + shape[k, 0], m + 2 * shape[k, 0] + 1
    for k in range(len(shape)):
        shape[k, 2] = edges[k] = m
        m += 1 + shape[k, 1]
    edges[-1] = m
    return n, m


@bare_kernel
def fill(
    geometry: Geometry,
    cuts: Cuts,
    first: int,
    members: Index,
    shape: Index,
    factors: Array,
    A: Array,
    maps: Array,
) -> None:
    """Write the cone program, and each step's weights as an affine map of its variables.

    With Σ = LLᵀ on (S, J), J = T − S:  w_S = c_S + L_SS⁻ᵀ(α·u + L_JSᵀ c_J), and the ellipsoid is
    ‖(u, L_JJᵀ c_J / α)‖ ≤ 1.
    """
    steps, s, n = len(shape), geometry.offset.shape[1], len(A) - 1
    last, centre = first + steps - 1, maps[steps]
    free = _boxed(geometry, last)
    A[0, 0] = 1.0
    for r in range(cuts.size[last]):
        width = cut_width(geometry, cuts, last, r)
        A[n, 1 + r] = -cuts.rows[last, r, s] / width
        for i in range(free):
            A[n, 1 + r] += cuts.rows[last, r, i] * geometry.middle[last, i] / width
            A[1 + i, 1 + r] = cuts.rows[last, r, i] * geometry.half[last, i] / width
    for i in range(free):
        r = 1 + cuts.size[last] + 2 * i
        A[n, r] = A[n, r + 1] = A[1 + i, r] = 1.0
        A[1 + i, r + 1] = -1.0
        centre[i, 1 + i] = geometry.half[last, i]
    column = 1 + free
    for k in range(steps - 1, -1, -1):
        h, chosen, total, cone, ball = first + k, shape[k, 0], shape[k, 1], shape[k, 2], shape[k, 3]
        L, t, alpha, w = factors[k], geometry.size[h], geometry.alpha[h], maps[k]
        for i in range(t):
            if h == last:
                centre[i, n] = geometry.middle[h, i]
                continue
            for j in range(n + 1):
                value = geometry.offset[h, i] if j == n else 0.0
                for a in range(shape[k + 1, 0]):
                    value += geometry.slope[h, i, members[k + 1, a]] * maps[k + 1, a, j]
                centre[i, j] = value
        A[0, cone] = A[n, cone] = 1.0
        for a in range(total - 1, -1, -1):
            for j in range(n + 1):
                value = 0.0
                for b in range(max(a, chosen), total):
                    value += L[b, a] * centre[members[k, b], j]
                if a >= chosen:
                    A[j, cone + 1 + a] = -value / alpha
                    continue
                for b in range(a + 1, chosen):
                    value -= L[b, a] * w[b, j]
                w[a, j] = (value + (alpha if j == column + a else 0.0)) / L[a, a]
        for a in range(chosen):
            A[column + a, cone + 1 + a] = 1.0
            for j in range(n + 1):
                w[a, j] += centre[members[k, a], j] if members[k, a] < t else 0.0
                if ball:
                    A[j, ball + 2 * a] = w[a, j] / geometry.l1[h]
                    A[j, ball + 2 * a + 1] = -w[a, j] / geometry.l1[h]
            if ball:
                size = column + chosen + a
                A[size, ball + 2 * a] = A[size, ball + 2 * a + 1] = A[n, ball + 2 * chosen] = 1.0
                A[size, ball + 2 * chosen] = -1.0
        column += 2 * chosen if ball else chosen


@bare_kernel
def cut_width(geometry: Geometry, cuts: Cuts, h: int, r: int) -> float:
    """A cut's half-range over the box, which scales its row."""
    width = 1e-12 * abs(cuts.rows[h, r, -1]) + 1e-300
    for i in range(geometry.size[h]):
        width += abs(cuts.rows[h, r, i]) * geometry.half[h, i]
    return float(width)
