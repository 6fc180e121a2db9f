"""Kernels on the ball that one step's ellipsoid cuts from a slice, as the centre moves in a box.

With δ the next step's u less its box's middle, the ball's middle is z = `moves`·(δ, 1), and

    ‖w − c‖²_Σ = ‖u‖² − 2u·z + (δ, 1)ᵀ·`gram`·(δ, 1).
"""

import math
from typing import NamedTuple

import numpy as np

from pessopt.arrays import Array, Index
from pessopt.solvers.critic.exact.forms import ROUNDING, centre_box, clip, lowest
from pessopt.solvers.jit import bare_entry, bare_kernel

BATCH = 1_000_000  # pairs that a kernel is given between two looks at the budget


class Ellipsoid(NamedTuple):
    """One step's ellipsoid and slices, with room to work in."""

    covariance: Array  # (d, d)
    alpha: float
    supports: Index  # of the slices
    lifts: Array
    image: Array  # (d, s + 1): Σc
    gram: Array  # (s + 1, s + 1)
    moves: Array  # (s, s + 1)
    vectors: Array  # (10, s): the box's middle and half-widths, then scratch

    @staticmethod
    def of(covariance: Array, alpha: float, supports: Index, lifts: Array) -> "Ellipsoid":
        d, s = len(covariance), supports.shape[1]
        room = map(np.zeros, [(d, s + 1), (s + 1, s + 1), (s, s + 1), (10, s)])
        return Ellipsoid(covariance, float(alpha), supports, lifts, *room)


class Nodes(NamedTuple):
    """Boxes of one step's weights. Any point through a node, with u its coordinates there, has

    value ≥ slope·u + `ahead`,  and  slope·u ≥ `behind`.
    """

    regions: Index  # (n,) the pattern of the step before
    slices: Index  # (n,)
    boxes: Array  # (n, 2, s)
    slopes: Array  # (n, s)
    ahead: Array  # (n,)
    behind: Array  # (n,)


class Edges(NamedTuple):
    """From the nodes of step h + 1 to those of step h, in the order of their tails."""

    tails: Index
    heads: Index
    lengths: Array  # at most slope·u at the head less slope·u at the tail
    bounds: Array  # on the value of any point along the edge


@bare_kernel
def _aim(s: int, at: Ellipsoid, support: Index, centre: Array, box: Array) -> None:
    """Take the centres that one pattern gives on a box."""
    mid = at.vectors[0]
    centre_box(s, box, mid, at.vectors[1])
    for i in range(s):
        at.moves[i, s] = centre[i, s]
        for j in range(s):
            at.moves[i, j] = centre[i, j]
            at.moves[i, s] += centre[i, j] * mid[j]
    for feature in range(len(at.image)):
        for j in range(s + 1):
            total = 0.0
            for i in range(s):
                total += at.covariance[feature, support[i]] * at.moves[i, j]
            at.image[feature, j] = total
    for k in range(s + 1):
        for j in range(s + 1):
            total = 0.0
            for i in range(s):
                total += at.moves[i, k] * at.image[support[i], j]
            at.gram[k, j] = total
    # No ball is on a slice whose squared distance from the middle centre exceeds this.
    reach = at.alpha
    for j in range(s):
        reach += math.sqrt(abs(at.gram[j, j])) * at.vectors[1, j]
    at.vectors[9, 0] = reach**2 + ROUNDING * at.gram[s, s]


@bare_kernel
def _radius(s: int, at: Ellipsoid, k: int) -> float:
    """Set `moves` for slice k, and bound the ball's radius over the box; −1 if there is no ball."""
    moves, half = at.moves, at.vectors[1]
    away = at.gram[s, s]
    for j in range(s, -1, -1):
        for i in range(s):
            total = 0.0
            for a in range(s):
                total += at.lifts[k, a, i] * at.image[at.supports[k, a], j]
            moves[i, j] = total
            away -= total**2 if j == s else 0.0
        if away > at.vectors[9, 0]:
            return -1.0
    # The distance from the centre to the slice is convex in δ, so its tangent bounds it.
    swing = 0.0
    for j in range(s):
        slope = at.gram[s, j]
        for i in range(s):
            slope -= moves[i, s] * moves[i, j]
        swing += abs(slope) * half[j]
    room = at.alpha**2 + ROUNDING * at.gram[s, s]
    if away > swing:
        room -= (away - swing) ** 2 / away
    return math.sqrt(room) if room >= 0 else -1.0


@bare_entry
def enclose(
    s: int,
    at: Ellipsoid,
    supports: Index,
    centres: Array,
    chosen: Index,
    boxes: Array,
    spans: Index,
    candidates: Index,
    directions: Array,
    margin: float,
    limits: Array,
    counts: Index,
    beyond: Index,
) -> int:
    """Raise each slice's `limits` (2, m), on −direction·u and direction·u, around the balls.

    Box n of a chosen region tries its span of `candidates`. The limits rise to within `margin` of
    the ball at the box's middle, and the slices where the whole box still passes them are written
    to `beyond`. With an infinite margin they rise around the whole box. Returns the total written.
    """
    moves, half, total = at.moves, at.vectors[1], 0
    for n in range(len(chosen)):
        _aim(s, at, supports[chosen[n]], centres[chosen[n]], boxes[n])
        counts[n] = 0
        for c in range(spans[n, 0], spans[n, 1]):
            k, passes = candidates[c], False
            radius, room = _radius(s, at, k), at.alpha**2 - at.gram[s, s]
            if radius < 0:
                continue
            for i in range(s):
                room += moves[i, s] ** 2
            inner = math.sqrt(room) + margin if room >= 0 else -np.inf
            for m in range(s * s):
                middle, spread = 0.0, radius
                for j in range(s + 1):
                    middle = 0.0
                    for i in range(s):
                        middle += directions[m, i] * moves[i, j]
                    spread += abs(middle) * half[j] if j < s else 0.0
                rise = spread if margin == np.inf else min(spread, inner)
                limits[k, 0, m] = max(limits[k, 0, m], rise - middle)
                limits[k, 1, m] = max(limits[k, 1, m], rise + middle)
                passes |= (spread - middle > limits[k, 0, m]) | (spread + middle > limits[k, 1, m])
            if passes:
                beyond[total], total = k, total + 1
                counts[n] += 1
    return total


@bare_entry
def connect(
    s: int,
    at: Ellipsoid,
    supports: Index,
    centres: Array,
    sources: Nodes,
    targets: Nodes,
    spans: Index,
    candidates: Index,
    children: Index,
    cutoff: float,
    out: Edges,
    cuts: Array,
) -> int:
    """Find each source's edges, give it a slope and `ahead`, and shrink it to below the cutoff.

    Source n tries the targets `children[c]` to `children[c + 1]`, for each c among its span of
    `candidates`; those share a slice. Returns the number of edges.
    """
    total, mid, half = 0, at.vectors[0], at.vectors[1]
    heads, lengths = out.heads, out.lengths
    whole, part, useful, tilt = at.vectors[2:4], at.vectors[4:6], at.vectors[6:8], at.vectors[8]
    for n in range(len(spans)):
        r, slope, first = sources.regions[n], sources.slopes[n], total
        _aim(s, at, supports[r], centres[r], sources.boxes[n])
        current, radius, best, leader = -1, 0.0, cutoff, 0
        for i in range(s):
            slope[i], whole[0, i], whole[1, i] = 0.0, -half[i], half[i]
            useful[0, i], useful[1, i] = np.inf, -np.inf
        for c in range(spans[n, 0], spans[n, 1]):
            for t in range(children[candidates[c]], children[candidates[c] + 1]):
                if targets.slices[t] != current:
                    current = targets.slices[t]
                    radius = _radius(s, at, current)
                if radius < 0:
                    break
                box, rate, cut = targets.boxes[t], targets.slopes[t], cuts[total - first]
                most = cutoff - targets.ahead[t]
                if _beyond(s, at, radius, box, rate, most):
                    continue
                _cut(s, at, box, rate, cut)
                bound = targets.ahead[t] + _least(s, cut, box, rate, whole, slope)
                if bound < cutoff:
                    _useful_part(s, cut, box, rate, most, whole, part, tilt)
                    for i in range(s):
                        useful[0, i] = min(useful[0, i], part[0, i])
                        useful[1, i] = max(useful[1, i], part[1, i])
                    if bound < best:
                        best, leader = bound, t
                    out.tails[total], heads[total], out.bounds[total] = n, t, bound
                    total += 1
        sources.ahead[n] = np.inf
        if total == first:
            continue
        _radius(s, at, targets.slices[leader])
        shift = 0.0
        for i in range(s):
            for j in range(s):  # the best target's slope, carried through the ball's middle
                slope[i] += targets.slopes[leader, j] * at.moves[j, i]
            shift += slope[i] * mid[i]
            for side in range(2):
                sources.boxes[n, side, i] = mid[i] + useful[side, i]
        for e in range(first, total):
            box, rate = targets.boxes[heads[e]], targets.slopes[heads[e]]
            lengths[e] = _least(s, cuts[e - first], box, rate, useful, slope) - shift
            sources.ahead[n] = min(sources.ahead[n], targets.ahead[heads[e]] + lengths[e])
    return total


@bare_kernel
def _useful_part(
    s: int,
    cut: Array,
    box: Array,
    rate: Array,
    most: float,
    whole: Array,
    part: Array,
    tilt: Array,
) -> None:
    """Set `part` around the δ in `whole` from which the cut lets rate·u fall below `most`."""
    along, norm = 0.0, 1e-300
    for i in range(s):
        along, norm = along - rate[i] * cut[i], norm + cut[i] ** 2
        part[0, i], part[1, i] = whole[0, i], whole[1, i]
    room = cut[2 * s] - lowest(s, cut, box)
    clip(s, part, cut[s:], max(room - lowest(s, cut[s:], part), 0.0))
    if along > 0:
        for i in range(s):
            tilt[i] = cut[i] + rate[i] * norm / along
        room = cut[2 * s] + most * norm / along - lowest(s, tilt, box)
        clip(s, part, cut[s:], max(room - lowest(s, cut[s:], part), 0.0))


@bare_kernel
def _beyond(s: int, at: Ellipsoid, radius: float, box: Array, rate: Array, most: float) -> bool:
    """A quick test that the ball never meets the box where rate·u is below `most`."""
    moves, half = at.moves, at.vectors[1]
    apart = norm = least = 0.0
    for i in range(s):
        gap, along = max(box[0, i] - moves[i, s], moves[i, s] - box[1, i]), 0.0
        for j in range(s):
            gap -= abs(moves[i, j]) * half[j]
            along += rate[j] * moves[j, i]
        apart += max(gap, 0.0) ** 2
        norm += rate[i] ** 2
        least += rate[i] * moves[i, s] - abs(along) * half[i]
    return bool(apart > radius**2 or (least > most and (least - most) ** 2 > norm * radius**2))


@bare_kernel
def _cut(s: int, at: Ellipsoid, box: Array, rate: Array, cut: Array) -> None:
    """Write a tangent of the ellipsoid, cut·(u, δ, −1) ≤ 0, near the box's best point in the ball.

    It is Cauchy–Schwarz against that point's move from the centre, so it holds for any point.
    """
    moves = at.moves
    room, norm = at.alpha**2 - at.gram[s, s], 0.0
    for i in range(s):
        room, norm = room + moves[i, s] ** 2, norm + rate[i] ** 2
    step = math.sqrt(room / norm) if room > 0 and norm > 0 else 0.0
    square, limit = at.alpha**2 - room, -at.gram[s, s]
    for i in range(s):
        cut[i] = min(max(-step * rate[i], box[0, i] - moves[i, s]), box[1, i] - moves[i, s])
        square += cut[i] ** 2
        limit += (moves[i, s] + cut[i]) * moves[i, s]
    for j in range(s):
        cut[s + j] = at.gram[s, j]
        for i in range(s):
            cut[s + j] -= (moves[i, s] + cut[i]) * moves[i, j]
    rounding = ROUNDING * (at.gram[s, s] + square)
    cut[2 * s] = limit + at.alpha * math.sqrt(max(square + rounding, 0.0)) + rounding


@bare_kernel
def _least(s: int, cut: Array, box: Array, rate: Array, moves: Array, slope: Array) -> float:
    """The least rate·u − slope·δ on the two boxes under the cut: a knapsack, solved by its dual."""
    excess, middle, swing = -2 * cut[2 * s], 0.0, 0.0
    for i in range(s):  # each sum is twice what its name says
        excess += cut[i] * (box[0, i] + box[1, i]) + cut[s + i] * (moves[0, i] + moves[1, i])
        middle += rate[i] * (box[0, i] + box[1, i]) - slope[i] * (moves[0, i] + moves[1, i])
        swing += abs(cut[i]) * (box[1, i] - box[0, i])
        swing += abs(cut[s + i]) * (moves[1, i] - moves[0, i])
    if excess > swing:
        return np.inf
    best = -np.inf
    for k in range(2 * s + 1):
        price = -rate[k] / cut[k] if k < s else slope[k - s] / cut[k] if k < 2 * s else 0.0
        if 0 < price < np.inf or k == 2 * s:
            value = price * (excess - 1e-15 * swing)
            for i in range(s):
                value -= abs(rate[i] + price * cut[i]) * (box[1, i] - box[0, i])
                value -= abs(price * cut[s + i] - slope[i]) * (moves[1, i] - moves[0, i])
            best = max(best, value)
    return (middle + best) / 2
