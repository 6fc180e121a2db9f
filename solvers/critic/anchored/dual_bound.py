"""The bound of a prefix: consecutive steps on fixed supports, with the last centre in a polytope.

For any v that lives on S ∪ T, and m = q − v on the support S,

    q·w = v·(w − c) + m·w + v_T·c  ≥  −α‖v‖_{Σ⁻¹} − l1·‖m‖∞ + v_T·c,

and v_T·c hands the direction slopeᵀv_T to the next step. An interior-point method proposes the free
parts of v. The bound is then computed from this inequality alone, so it holds whatever they are.
"""

import math
from typing import NamedTuple

import numpy as np

from pessopt.arrays import Array, Index
from pessopt.solvers.critic.anchored.cones import interior_point
from pessopt.solvers.critic.anchored.geometry import Geometry
from pessopt.solvers.critic.anchored.program import Cuts, cut_width, factor_step, fill, lay_out
from pessopt.solvers.jit import bare_kernel, inner_kernel


class Prefix(NamedTuple):
    """A prefix's supports, and what `bound_prefix` found on them."""

    supports: Index  # (H, s) padded with −1
    weights: Array  # (H, s) on those supports
    tangents: Array  # (H, s) each step's v_T
    facts: Array  # indexed by the names below

    @staticmethod
    def empty(horizon: int, s: int) -> "Prefix":
        supports = np.full((horizon, s), -1)
        return Prefix(supports, np.zeros((horizon, s)), np.zeros((horizon, s)), np.zeros(5))


TERMINAL = 0  # the part of the bound that stands for the last v_T·c
PRICE = 1  # the last step's ‖m‖∞
VALUE = 2  # q·w at the weights
BASE = 3  # the bound without the last step's α‖v‖
WORK = 4  # a running count, roughly in nanoseconds


@inner_kernel
def bound_prefix(
    geometry: Geometry,
    cuts: Cuts,
    prefix: Prefix,
    first: int,
    last: int,
    q: Array,
    cutoff: float,
    stiffness: float,
) -> float:
    """A lower bound on q·w_first, or −inf if Σ is singular to rounding on these supports.

    The radii may stretch at a cost of `stiffness` times what is at stake below `cutoff`. That
    keeps the multipliers finite on infeasible supports. Work stops at a bound of `cutoff`.
    """
    s, steps = prefix.supports.shape[1], last - first + 1
    members = np.zeros((steps, 2 * s), np.int64)
    shape = np.zeros((steps, 4), np.int64)
    factors, edges = np.zeros((steps, 2 * s, 2 * s)), np.zeros(steps + 1, np.int64)
    for k in range(steps):
        shape[k, 0], shape[k, 1] = factor_step(
            geometry, prefix.supports[first + k], first + k, members[k], factors[k]
        )
        if shape[k, 1] < 0:
            return -math.inf
    while True:
        n, m = lay_out(geometry, cuts, last, shape, edges)
        A, maps = np.zeros((n + 1, m)), np.zeros((steps + 1, s, n + 1))
        fill(geometry, cuts, first, members, shape, factors, A, maps)
        rows, normal = np.zeros((n + 9, m)), np.zeros((n + 2, n))
        vectors = np.zeros((4, n + m + 2 * s))
        cost, x, z, white = vectors[0, : n + 1], vectors[1, : n + 1], vectors[2, :m], vectors[3]
        for i in range(shape[0, 0]):
            for j in range(n + 1):
                cost[j] += q[members[0, i]] * maps[0, i, j]
        stake = abs(cutoff - cost[n]) if cutoff < math.inf else 0.0
        scale = 1e-6 * stake
        for j in range(n):
            scale += abs(cost[j])
        scale = scale if scale > 0 else 1.0
        for j in range(n):
            cost[j] /= scale
        cost[0], x[n] = stiffness * (1 + stake / scale), 1.0
        enough = (cutoff - cost[n]) / scale
        rounds = interior_point(A, cost[:n], edges, enough, x, z, rows, normal)
        prefix.facts[WORK] += 2000 + rounds * (400 + m * (25 + n * (2 + n / 16)))
        prefix.facts[VALUE], widened = 0.0, False
        for k in range(steps):
            norm = 0.0
            for i in range(shape[k, 0]):
                weight = 0.0
                for j in range(n + 1):
                    weight += maps[k, i, j] * x[j]
                prefix.weights[first + k, i] = weight
                prefix.facts[VALUE] += q[members[0, i]] * weight if k == 0 else 0.0
                norm += abs(weight)
            # Most balls never bind, so each enters once it is broken.
            if norm > geometry.l1[first + k] and shape[k, 3] == 0:
                shape[k, 3], widened = 1, True
        for i in range(m):
            z[i] *= scale
        bound = _dual_bound(geometry, cuts, prefix, first, members, shape, factors, q, z, white)
        if not widened or bound >= cutoff:
            return bound if abs(bound) < math.inf else -math.inf


@bare_kernel
def _dual_bound(
    geometry: Geometry,
    cuts: Cuts,
    prefix: Prefix,
    first: int,
    members: Index,
    shape: Index,
    factors: Array,
    q: Array,
    z: Array,
    white: Array,  # room for L⁻¹v
) -> float:
    s, last = geometry.offset.shape[1], first + len(shape) - 1
    g = prefix.tangents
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
        bound, magnitude, prefix.facts[PRICE] = bound - loss, magnitude + loss, price
    # The cuts bound what they can of the last v_T·c, and the box bounds the remainder.
    terminal = 0.0
    for i in range(s):
        white[i] = g[last, i]
    for r in range(cuts.size[last]):
        share = max(z[1 + r], 0.0) / cut_width(geometry, cuts, last, r)
        terminal += share * cuts.rows[last, r, s]
        magnitude += share * abs(cuts.rows[last, r, s])
        for i in range(s):
            white[i] -= share * cuts.rows[last, r, i]
    for i in range(geometry.size[last]):
        terminal += white[i] * geometry.middle[last, i] - abs(white[i]) * geometry.half[last, i]
    prefix.facts[TERMINAL] = terminal - 1e-14 * magnitude  # allows for rounding in these sums
    prefix.facts[BASE] = bound + stretch + prefix.facts[TERMINAL]
    return float(bound + prefix.facts[TERMINAL])
