"""How far each feature outside a box can lower the margin of `box_bound`, and a better u for that.

An *item* is a feature with a sign: item j raises column j's coefficient, and item d + j lowers it.
If at most q features are used, a point is the mean of q points, each of which moves q times as
far along one of them. The margin is concave, so each item can be charged alone, at the slope of
a chord. Its *gain* is the most that this charge can exceed its ridge penalty.
"""

from typing import NamedTuple

import numpy as np

from pessopt.arrays import Array, Index
from pessopt.solvers.jit import bare_kernel
from pessopt.solvers.kernels import insert_largest
from pessopt.solvers.regression.search.trimmed.box_bound import (
    ANCHOR,
    CENTRE,
    DUAL,
    FIXED,
    GAPS,
    GRADIENT,
    HALF,
    KEEP,
    MOVED,
    MOVES,
    REACH,
    RESIDUAL,
    SINGLE_ROUNDING,
    SPARE,
    STEP,
    Layout,
    clip_gaps,
    linearise,
)
from pessopt.solvers.regression.search.trimmed.nodes import Single, Workspace
from pessopt.solvers.regression.search.trimmed.table import Scaled

# Rows of `by_item`: each item's limit; that limit at the two ends of the watched side; its
# charge, near and far; its gain at the two ends; those as a share of what it may have; a spare.
LIMIT, LOWER_LIMIT, UPPER_LIMIT, CHARGE, FAR_CHARGE, LOWER_GAIN, UPPER_GAIN, EXCESS, ITEM = range(9)
RIDGE, PER_ROOT, PER_PRICE, GROUP_SIZE = range(4)  # rows of `Features.items`
_HUGE = 1e150
# The ascent's steps as a share of ‖u‖, their momentum, and the softness of its maximum. On the
# benchmark, five such steps do four fifths of what a hundred do.
_STEPS, _STRIDE, _MOMENTUM, _SOFTNESS = 8, 0.12, 0.5, 0.06


class Features(NamedTuple):
    """The optional columns in single precision, in both orders, and what is known of them."""

    by_row: Single  # (N rounded up to 4, d)
    by_column: Single  # (d, N)
    largest: Array  # (N,) in each row
    spread: Array  # (N,) a typical square in each row
    items: Array  # (4, 2d)
    price: Array  # each column's share of the ℓ1 ball
    group: Index  # each optional column's
    ridge: float  # a typical column's


class ItemSpace(NamedTuple):
    by_item: Array
    sums: Single
    active: Index  # the items that u is fitted to
    largest: Array


def features_of(units: Scaled) -> Features:
    table = units.table
    d, n, sizes = table.starts[-1], table.columns.shape[1], np.diff(table.starts)
    by_column = table.columns[:d].clip(-1e30, 1e30).astype(np.float32)
    by_row = np.zeros((-(-n // 4) * 4, d), np.float32)
    by_row[:n] = by_column.T
    largest = np.abs(table.columns[:d]).max(axis=0)
    spread = np.mean(np.square(by_column, dtype=float), axis=0)
    price = np.zeros(len(table.columns)) if units.price is None else units.price
    ridge, floor = table.ridge[:d], 1 / _HUGE
    items = [ridge, 1 / (np.sqrt(ridge) + floor), 1 / (price[:d] + floor), sizes.repeat(sizes)]
    group = np.arange(len(sizes)).repeat(sizes)
    typical = float(np.median(ridge)) + floor
    return Features(by_row, by_column, largest, spread, np.tile(items, 2), price, group, typical)


def item_space(d: int, n: int, places: int) -> ItemSpace:
    sums = np.zeros((4, max(d, n + 4)), np.float32)
    return ItemSpace(np.empty((9, 2 * d)), sums, np.empty(2 * d, np.int64), np.empty(places + 1))


@bare_kernel
def _set_moves(
    largest: Array, at: Layout, distance: float, edge: float, by_row: Array, single: Single
) -> float:
    """Prepare a chord. Returns the kept terms' sum at its end, less Σ min(move·x, gap)."""
    reach = 1e-30
    for i in range(at.free):
        single[MOVES, i] = move = 2 * distance * by_row[DUAL, i]
        by_row[REACH, i] = abs(move) * largest[i]
        reach += by_row[REACH, i]
    constant = clip_gaps(at, edge, 1.0, by_row, single)
    return constant - SINGLE_ROUNDING * (at.free / 4 + 8) * reach if reach < 1e25 else -_HUGE


@bare_kernel
def charge(
    features: Features,
    at: Layout,
    distance: float,
    edge: float,
    kept_sum: float,
    work: Workspace,
    sums: Single,
    charges: Array,
) -> None:
    """Write each item's slope over `distance`, in one pass over the matrix, four rows at a time."""
    values, single, d = features.by_row, work.single, features.by_row.shape[1]
    fall = kept_sum - _set_moves(features.largest, at, distance, edge, work.by_row, single)
    for i in range(len(values)):
        sums[2, i] = single[MOVES, i] if i < at.free else 0
        sums[3, i] = single[GAPS, i] if i < at.free else 0
    up, down = sums[0], sums[1]
    for j in range(d):
        up[j] = down[j] = 0
    for block in range(len(values) // 4 if fall < _HUGE / 2 else 0):
        i = 4 * block
        m0, m1, m2, m3 = sums[2, i], sums[2, i + 1], sums[2, i + 2], sums[2, i + 3]
        g0, g1, g2, g3 = sums[3, i], sums[3, i + 1], sums[3, i + 2], sums[3, i + 3]
        h0, h1, h2, h3 = -g0, -g1, -g2, -g3
        for j in range(d):
            a, b = m0 * values[i, j], m1 * values[i + 1, j]
            c, e = m2 * values[i + 2, j], m3 * values[i + 3, j]
            up[j] += (min(a, g0) + min(b, g1)) + (min(c, g2) + min(e, g3))
            down[j] += (max(a, h0) + max(b, h1)) + (max(c, h2) + max(e, h3))
    falling = charges[d:]
    for j in range(d):
        charges[j] = max(0.0, min(_HUGE, (fall - up[j]) / distance))
        falling[j] = max(0.0, min(_HUGE, (fall + down[j]) / distance))


@bare_kernel
def gains(slope: float, ridge: float, lower: float, upper: float) -> tuple[float, float, float]:
    """The most of slope·v − ridge·v² for v up to two limits, on a line that holds between them.

    The penalty is replaced by its tangent at one v, which is returned too.
    """
    v = min((lower + upper) / 2, slope / (2 * ridge + 1e-300))
    slope = max(0.0, slope - 2 * ridge * v)
    return ridge * v * v + lower * slope, ridge * v * v + upper * slope, v


@bare_kernel
def improve_dual(
    features: Features,
    at: Layout,
    cutoff: float,
    watched: int,
    places: int,
    count: int,
    distance: float,
    edge: float,
    state: tuple[float, float, float],
    work: Workspace,
    space: ItemSpace,
) -> tuple[float, int]:
    """Raise the margin less the largest gains of the first `count` active items, by steps in u.

    `state` is the margin at the centre and at the two ends of the watched side. Returns τ for
    the chords, and the steps taken.
    """
    basis, by_row, by_column, single = work.basis, work.by_row, work.by_column, work.single
    by_item, sums, values = space.by_item, space.sums, features.by_column
    d, n, t = len(values), at.free, by_column[CENTRE, at.target]
    margin, loss, ratio, before, step = state[0], 0.0, np.inf, np.inf, 0
    top_t, half = t + by_column[HALF, at.target], by_column[HALF, watched] + 1e-300
    for i in range(n):
        by_row[STEP, i] = 0.0
    while True:
        level = margin  # the tangent's, in the middle of the watched side
        for k in range(at.columns):
            level -= abs(by_column[GRADIENT, k]) * (k != watched)
        tilt = by_column[GRADIENT, watched]
        if step == 0:  # what the corners lose beyond the tangent is taken to stay the same
            loss = max(0.0, level - tilt - state[1], level + tilt - state[2])
        fall = margin - by_column[FIXED, at.columns]
        fall -= _set_moves(features.largest, at, distance, edge, by_row, single)
        mix = 0.5 + (by_column[ANCHOR, watched] - by_column[CENTRE, watched]) / (2 * half)
        rise = total = 0.0
        for k in range(places):
            space.largest[k] = 0.0
        for a in range(count):
            item = space.active[a]
            j, sign, clipped = item % d, np.float32(1 - 2 * (item // d)), np.float32(0)
            for i in range(n):
                clipped += min(sign * single[MOVES, i] * values[j, i], single[GAPS, i])
            lower, upper, by_item[FAR_CHARGE, a] = gains(
                max(0.0, fall - clipped) / distance,
                features.items[RIDGE, item] / top_t,
                by_item[LOWER_LIMIT, item],
                by_item[UPPER_LIMIT, item],
            )
            size = features.items[GROUP_SIZE, item]
            by_item[ITEM, a] = gain = size * (lower + mix * (upper - lower))
            rise = places * size * (upper - lower) if gain > space.largest[0] else rise
            insert_largest(space.largest, places, gain)
        for k in range(places):
            total += space.largest[k]
        earlier, before = before, ratio
        ratio = max(
            (total - mix * rise) / max(level - loss - tilt, 1e-100),
            (total + (1 - mix) * rise) / max(level - loss + tilt, 1e-100),
        )
        stalled = ratio - 1 > 2 * (earlier - ratio) + 0.03
        if not 0.97 < ratio < 10 or step == _STEPS or stalled:
            return edge, step
        # The gradient is the mean kept residual over the centre and the items that gain most.
        softness, ceiling, mass = _SOFTNESS * total / places, space.largest[places // 2], 1e-300
        for a in range(count):
            behind = min(0.0, by_item[ITEM, a] - ceiling) / softness
            by_item[ITEM, a] = np.exp(behind) if behind > -4 else 0.0
            mass += by_item[ITEM, a]
        for i in range(n):
            sums[0, i] = sums[1, i] = 0
            by_row[MOVED, i] = by_row[RESIDUAL, i] - by_column[ANCHOR, at.target] * by_row[DUAL, i]
        used = 1e-100
        for a in range(count):
            item = space.active[a]
            j, sign = item % d, np.float32(1 - 2 * (item // d))
            weight = by_item[ITEM, a] / mass * places * features.items[GROUP_SIZE, item]
            share = np.float32(weight * by_item[FAR_CHARGE, a] / distance)
            used += float(share)
            for i in range(n if share > 0 else 0):
                x = sign * values[j, i]
                kept = share if single[MOVES, i] * x <= single[GAPS, i] else np.float32(0)
                sums[0, i] += kept
                sums[1, i] += kept * x
        for k in range(at.columns):
            offset = by_column[ANCHOR, k] - by_column[CENTRE, k]
            for i in range(n if offset != 0 else 0):
                by_row[MOVED, i] += offset * basis[k, i]
        length, norm, staying = 1e-300, 0.0, 0.0
        for i in range(n):
            gradient = ((1 - used) * by_row[KEEP, i] + sums[0, i]) * by_row[MOVED, i]
            gradient += distance * sums[1, i]
            # An outlier's small u already holds its term near τ, and a step would undo that.
            by_row[SPARE, i] = gradient = gradient / (1 + (features.largest[i] / 8) ** 2)
            length += gradient * gradient
            norm += by_row[DUAL, i] ** 2
            staying += sums[0, i]
        edge *= 1 + max(-0.1, min(0.1, 0.2 * (n - staying / used - at.trim) / at.trim))
        stride = _STRIDE / (1 + 0.3 * step) * np.sqrt(norm / length)
        for i in range(n):
            by_row[STEP, i] = _MOMENTUM * by_row[STEP, i] + stride * by_row[SPARE, i]
            by_row[DUAL, i] += by_row[STEP, i]
        _move_anchor(basis, at, cutoff, stride, watched, rise / (2 * half), by_row, by_column)
        margin, _ = linearise(basis, at, cutoff, by_row, by_column, single)
        step += 1


@bare_kernel
def _move_anchor(
    basis: Array,
    at: Layout,
    cutoff: float,
    stride: float,
    watched: int,
    rise: float,
    by_row: Array,
    by_column: Array,
) -> None:
    """Move the anchor within the box, and u with it, until the margin is level along each side."""
    t = by_column[CENTRE, at.target]
    for k in range(at.columns):
        half, own = by_column[HALF, k], 1.0 * (k == at.target)
        slope, curve = -cutoff * own - rise * (k == watched), 1e-100
        for i in range(at.rows if half > 0 else 0):
            u, kept = by_row[DUAL, i], by_row[KEEP, i]
            along = basis[k, i] - own * u
            slope += kept * u * (basis[k, i] + along)
            by_row[SPARE, i] = kept * along * (stride if i < at.data else 1 / t)
            curve += 2 * by_row[SPARE, i] * along
        offset = by_column[ANCHOR, k] - by_column[CENTRE, k]
        step = max(-half, min(half, offset - slope / curve)) - offset
        by_column[ANCHOR, k] += step
        for i in range(at.rows if half > 0 else 0):
            by_row[DUAL, i] += step * by_row[SPARE, i]
