"""The bound of a chain: consecutive steps on fixed supports, whose last centre lies in a polytope.

For any v that lives on S ∪ T, and m = q − v on the support S,

    q·w = v·(w − c) + m·w + v_T·c  ≥  −α‖v‖_{Σ⁻¹} − l1·‖m‖∞ + v_T·c,

and v_T·c hands the direction slopeᵀv_T to the next step. An interior-point method proposes the free
parts of v. The bound is then computed from this inequality alone, so it holds whatever they are.
"""

import math
from typing import NamedTuple

import numpy as np

from pessopt.arrays import Array, Index
from pessopt.solvers.anchored.cones import cholesky, interior_point
from pessopt.solvers.anchored.geometry import Geometry
from pessopt.solvers.anchored.inner import inner_kernel
from pessopt.solvers.jit import kernel

_CUTS = 32


class Cuts(NamedTuple):
    """For each step, rows (g, β) with g·c ≥ β at every centre c that the later steps can produce."""

    rows: Array  # (H, _CUTS, s + 1)
    count: Index  # (H,)
    idle: Index  # (H, _CUTS) cuts added since this one last held a bound up

    @staticmethod
    def none(horizon: int, s: int) -> "Cuts":
        idle = np.zeros((horizon, _CUTS), np.int64)
        return Cuts(np.zeros((horizon, _CUTS, s + 1)), np.zeros(horizon, np.int64), idle)

    def add(self, h: int, g: Array, least: float) -> None:
        self.idle[h] += 1
        slot = self.count[h] if self.count[h] < _CUTS else self.idle[h].argmax()
        self.rows[h, slot, :-1], self.rows[h, slot, -1], self.idle[h, slot] = g, least, 0
        self.count[h] = min(self.count[h] + 1, _CUTS)


class Chain(NamedTuple):
    """A chain's supports, and what `bound_chain` found on them."""

    supports: Index  # (H, s) padded with −1
    weights: Array  # (H, s) on those supports
    tangents: Array  # (H, s) each step's v_T
    facts: Array  # indexed by the names below

    @staticmethod
    def empty(horizon: int, s: int) -> "Chain":
        supports = np.full((horizon, s), -1)
        return Chain(supports, np.zeros((horizon, s)), np.zeros((horizon, s)), np.zeros(5))


TERMINAL = 0  # the part of the bound that stands for the last v_T·c
PRICE = 1  # the last step's ‖m‖∞
VALUE = 2  # q·w at the weights
BASE = 3  # the bound without the last step's α‖v‖
WORK = 4  # a running count, roughly in nanoseconds


@kernel
def bound_chain(
    geometry: Geometry,
    cuts: Cuts,
    chain: Chain,
    first: int,
    last: int,
    q: Array,
    cutoff: float,
    margin: float,
    stiffness: float,
) -> float:
    """A lower bound on q·w_first, or −inf if Σ is singular to rounding on these supports.

    The radii may stretch at a cost of `stiffness` times what is at stake below `cutoff`, which keeps
    the multipliers finite on infeasible supports. Work stops once the bound passes cutoff + margin.
    """
    s, steps = chain.supports.shape[1], last - first + 1
    members = np.zeros((steps, 2 * s), np.int64)  # S, then the dropped part of T
    shape = np.zeros((steps, 4), np.int64)  # |S|, |S ∪ T|, first cone row, first ball row or 0
    factors, edges = np.zeros((steps, 2 * s, 2 * s)), np.zeros((1, steps + 1), np.int64)[0]
    for k in range(steps):
        shape[k, 0], shape[k, 1] = _factor(geometry, chain, first + k, members[k], factors[k])
        if shape[k, 1] < 0:
            return -math.inf
    while True:
        n, m = _lay_out(geometry, cuts, last, shape, edges)
        A, maps = np.zeros((n + 1, m)), np.zeros((steps + 1, s, n + 1))
        _fill(geometry, cuts, first, members, shape, factors, A, maps)
        rows, normal, vectors = (
            np.zeros((n + 9, m)),
            np.zeros((n + 2, n)),
            np.zeros((4, n + m + 2 * s)),
        )
        cost, x, z, white = vectors[0, : n + 1], vectors[1, : n + 1], vectors[2, :m], vectors[3]
        for i in range(shape[0, 0]):
            for j in range(n + 1):
                cost[j] += q[members[0, i]] * maps[0, i, j]
        scale = 1e-6 * abs(cutoff - cost[n]) if cutoff < math.inf else 0.0
        stake = 1e6 * scale
        for j in range(n):
            scale += abs(cost[j])
        scale = scale if scale > 0 else 1.0
        for j in range(n):
            cost[j] /= scale
        cost[0], x[n] = stiffness * (1 + stake / scale), 1.0
        enough = (cutoff + margin - cost[n]) / scale
        rounds = interior_point(A, cost[:n], edges, enough, x, z, rows, normal)
        chain.facts[WORK] += 2000 + rounds * (400 + m * (25 + n * (2 + n / 16)))
        chain.facts[VALUE], widened = 0.0, False
        for k in range(steps):
            norm = 0.0
            for i in range(shape[k, 0]):
                weight = 0.0
                for j in range(n + 1):
                    weight += maps[k, i, j] * x[j]
                chain.weights[first + k, i] = weight
                chain.facts[VALUE] += q[members[0, i]] * weight if k == 0 else 0.0
                norm += abs(weight)
            # Most balls never bind, so each enters once it is broken.
            if norm > geometry.l1[first + k] and shape[k, 3] == 0:
                shape[k, 3], widened = 1, True
        for r in range(cuts.count[last]):
            cuts.idle[last, r] = 0 if z[1 + r] > 1e-2 else cuts.idle[last, r]
        for i in range(m):
            z[i] *= scale
        bound = _dual_bound(geometry, cuts, chain, first, members, shape, factors, q, z, white)
        if not widened or bound >= cutoff + margin:
            return bound if abs(bound) < math.inf else -math.inf


@inner_kernel
def _factor(geometry: Geometry, chain: Chain, h: int, members: Index, L: Array) -> tuple[int, int]:
    """List S and then T − S, and factor Σ on them. Returns both running totals, or −1 if singular."""
    t, chosen = geometry.size[h], 0
    for j in chain.supports[h]:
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


@inner_kernel
def _boxed(geometry: Geometry, h: int) -> int:
    """How many of the centre's coordinates can move."""
    return int(geometry.size[h]) if h + 1 < len(geometry.size) else 0


@inner_kernel
def _lay_out(
    geometry: Geometry, cuts: Cuts, last: int, shape: Index, edges: Index
) -> tuple[int, int]:
    """Count the variables and the rows, and note where each ball and cone begins.

    The variables are the slack, the last centre's place in its box, each step's u, and its weights'
    sizes if it has a ball. The rows are the slack's sign, the cuts, the box, the balls and the cones.
    """
    free = _boxed(geometry, last)
    n, m = 1 + free, 1 + cuts.count[last] + 2 * free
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


@inner_kernel
def _fill(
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
    for r in range(cuts.count[last]):
        width = _width(geometry, cuts, last, r)
        A[n, 1 + r] = -cuts.rows[last, r, s] / width
        for i in range(free):
            A[n, 1 + r] += cuts.rows[last, r, i] * geometry.middle[last, i] / width
            A[1 + i, 1 + r] = cuts.rows[last, r, i] * geometry.half[last, i] / width
    for i in range(free):
        r = 1 + cuts.count[last] + 2 * i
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


@inner_kernel
def _width(geometry: Geometry, cuts: Cuts, h: int, r: int) -> float:
    """A cut's half-range over the box, which scales its row."""
    width = 1e-12 * abs(cuts.rows[h, r, -1]) + 1e-300
    for i in range(geometry.size[h]):
        width += abs(cuts.rows[h, r, i]) * geometry.half[h, i]
    return float(width)


@inner_kernel
def _dual_bound(
    geometry: Geometry,
    cuts: Cuts,
    chain: Chain,
    first: int,
    members: Index,
    shape: Index,
    factors: Array,
    q: Array,
    z: Array,
    white: Array,  # room for L⁻¹v
) -> float:
    s, last = geometry.offset.shape[1], first + len(shape) - 1
    g = chain.tangents
    bound = magnitude = stretch = 0.0
    for k in range(len(shape)):
        h, chosen, total, cone, ball = first + k, shape[k, 0], shape[k, 1], shape[k, 2], shape[k, 3]
        L, t = factors[k], geometry.size[h]
        price = norm = 0.0
        for a in range(total):
            j, v = members[k, a], 0.0
            for b in range(a):
                v += L[a, b] * white[b]
            if a < chosen:
                rate = 0.0 if k else q[j]
                for i in range(geometry.size[h - 1] if k else 0):
                    rate += g[h - 1, i] * geometry.slope[h - 1, i, j]
                taken = (z[ball + 2 * a] - z[ball + 2 * a + 1]) / geometry.l1[h] if ball else 0.0
                price = max(price, abs(taken))
                white[a], v = (rate - taken - v) / L[a, a], rate - taken
            else:
                white[a] = z[cone + 1 + a] / geometry.alpha[h]
                v += L[a, a] * white[a]
            norm += white[a] ** 2
            if j < t:
                g[h, j] = v
                bound += v * geometry.offset[h, j] if h < last else 0.0
                magnitude += abs(v) * (abs(geometry.offset[h, j]) + abs(geometry.middle[h, j]))
        stretch = geometry.alpha[h] * math.sqrt(norm)
        loss = stretch + (price * geometry.l1[h] if ball else 0.0)
        bound, magnitude, chain.facts[PRICE] = bound - loss, magnitude + loss, price
    # The cuts bound what they can of the last v_T·c, and the box bounds the remainder.
    terminal = 0.0
    for i in range(s):
        white[i] = g[last, i]
    for r in range(cuts.count[last]):
        share = max(z[1 + r], 0.0) / _width(geometry, cuts, last, r)
        terminal += share * cuts.rows[last, r, s]
        magnitude += share * abs(cuts.rows[last, r, s])
        for i in range(s):
            white[i] -= share * cuts.rows[last, r, i]
    for i in range(geometry.size[last]):
        terminal += white[i] * geometry.middle[last, i] - abs(white[i]) * geometry.half[last, i]
    chain.facts[TERMINAL] = terminal - 1e-14 * magnitude  # allows for rounding in these sums
    chain.facts[BASE] = bound + stretch + chain.facts[TERMINAL]
    return float(bound + chain.facts[TERMINAL])
