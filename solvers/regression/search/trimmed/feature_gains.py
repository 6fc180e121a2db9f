"""How far each feature outside a box can lower the margin of `box_bound`, and a better u for that.

An *item* is a feature with a sign: item 2j raises column j's coefficient, and 2j + 1 lowers it.
If at most q features are used, a point is the mean of q points, each of which moves q times as
far along one of them. The margin is concave, so each item can be charged alone, at the slope of
a chord. Its *gain* is the most that this charge can exceed its ridge penalty.
"""

from typing import NamedTuple

import numpy as np

from pessopt.arrays import Array, Index
from pessopt.solvers.jit import bare_kernel
from pessopt.solvers.regression.search.trimmed.box_bound import (
    ANCHOR,
    CENTRE,
    DUAL,
    GAPS,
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
)
from pessopt.solvers.regression.search.trimmed.nodes import Single, Workspace
from pessopt.solvers.regression.search.trimmed.table import Scaled

# Rows of `by_item`: each item's charge, near and far. Then each column's gain, the coefficient that
# gains it, and a spare.
CHARGE, FAR_CHARGE, GAIN, SIZE, WEIGHT = range(5)
RIDGE, PER_ROOT, PER_PRICE, GROUP_SIZE = range(4)  # rows of `Features.known`
_STAYS, _PULL = 2, 3  # rows of `chord`, after its gaps and moves
_HUGE = 1e150
_ONE = np.uint64(1)  # unsigned indices spare a test for negative ones
_LANES = 32  # rows are padded to a multiple of this, so that no loop ends in scalar steps
# The ascent's steps as a share of ‖u‖, their momentum, and the softness of its maximum.
_STRIDE, _MOMENTUM, _SOFTNESS = 0.037, 0.35, 0.04


class Features(NamedTuple):
    """The optional columns in single precision, and what is known of them."""

    values: Single  # (d, N), padded with zeros
    largest: Array  # (N,) in each row
    spread: Array  # (N,) the mean square in each row
    known: Array  # (4, d)
    price: Array  # each column's share of the ℓ1 ball
    group: Index  # each optional column's
    columns: Index  # all of them
    ridge: float  # a typical column's


class ItemSpace(NamedTuple):
    by_item: Array
    chord: Single
    active: Index  # the columns that u is fitted to
    largest: Array


def features_of(units: Scaled) -> Features:
    table = units.table
    d, n, sizes = table.starts[-1], table.columns.shape[1], np.diff(table.starts)
    values = np.zeros((d, -(-n // _LANES) * _LANES), np.float32)
    values[:, :n] = table.columns[:d].clip(-1e30, 1e30)
    largest = np.abs(table.columns[:d]).max(axis=0)
    spread = np.mean(np.square(values[:, :n], dtype=float), axis=0)
    price = np.zeros(len(table.columns)) if units.price is None else units.price
    ridge, floor = table.ridge[:d], 1 / _HUGE
    known = [ridge, 1 / (np.sqrt(ridge) + floor), 1 / (price[:d] + floor), sizes.repeat(sizes)]
    group = np.arange(len(sizes)).repeat(sizes)
    typical = float(np.median(ridge)) + floor
    return Features(values, largest, spread, np.array(known), price, group, np.arange(d), typical)


def item_space(features: Features, places: int) -> ItemSpace:
    d, n = features.values.shape
    chord = np.zeros((4, n), np.float32)
    return ItemSpace(np.empty((5, 2 * d)), chord, np.empty(d, np.int64), np.empty(places + 1))


@bare_kernel
def charge(
    features: Features,
    at: Layout,
    distance: float,
    edge: float,
    kept_sum: float,
    columns: Index,
    by_row: Array,
    chord: Single,
    charges: Array,
) -> None:
    """Write the slope over `distance` of both items of each of these columns."""
    values, reach = features.values, 1e-30
    for i in range(at.free):
        chord[MOVES, i] = move = 2 * distance * by_row[DUAL, i]
        by_row[REACH, i] = abs(move) * features.largest[i]
        reach += by_row[REACH, i]
    fall = kept_sum - clip_gaps(at, edge, 1.0, by_row, chord)
    fall += SINGLE_ROUNDING * (at.free / 2 + 8) * reach
    for j in columns:
        up = down = np.float32(0)
        for i in range(values.shape[1]):
            shift, gap = chord[MOVES, i] * values[np.uint64(j), i], chord[GAPS, i]
            up += min(shift, gap)
            down += max(shift, -gap)
        charges[2 * j] = max(0.0, fall - float(up)) / distance if reach < 1e25 else _HUGE
        charges[2 * j + 1] = max(0.0, fall + float(down)) / distance if reach < 1e25 else _HUGE


@bare_kernel
def weigh(
    known: Array, columns: Index, t: float, level: float, limits: Array, by_item: Array
) -> None:
    """Each column's gain, over sizes up to its limits and the `level`."""
    for column in columns:
        j, item = np.uint64(column), np.uint64(2 * column)
        ridge, per_charge = known[RIDGE, j] / t, t * known[PER_ROOT, j] ** 2 / 2
        rising, falling = by_item[CHARGE, item], by_item[CHARGE, item + _ONE]
        up = min(min(limits[item], level), rising * per_charge)
        down = min(min(limits[item + _ONE], level), falling * per_charge)
        rising, falling = (rising - ridge * up) * up, (falling - ridge * down) * down
        by_item[GAIN, j] = max(rising, falling) * known[GROUP_SIZE, j]
        by_item[SIZE, j] = up if rising >= falling else -down


@bare_kernel
def ascend(
    features: Features,
    at: Layout,
    columns: Index,
    places: int,
    distance: float,
    total: float,
    allowance: float,
    step: int,
    work: Workspace,
    space: ItemSpace,
) -> tuple[float, float]:
    """Move u along the mean kept residual, over the box's anchor and the columns that gain most.

    Their `total` gain is a softened maximum, in which all gains above the `allowance` count alike.
    Returns the stride, and how many rows too many their chords trim.
    """
    basis, by_row, by_column = work.basis, work.by_row, work.by_column
    by_item, chord, n = space.by_item, space.chord, at.free
    softness, mass = _SOFTNESS * total / places, 1e-300
    ceiling = min(space.largest[places // 2], allowance)
    for j in columns:
        behind = min(0.0, by_item[GAIN, j] - ceiling) / softness
        by_item[WEIGHT, j] = np.exp(behind) if behind > -4 else 0.0
        mass += by_item[WEIGHT, j]
    for i in range(n):
        chord[_STAYS, i] = chord[_PULL, i] = 0
        by_row[MOVED, i] = by_row[RESIDUAL, i] - by_column[ANCHOR, at.target] * by_row[DUAL, i]
    used = 1e-100
    for j in columns:
        weight = by_item[WEIGHT, j] / mass * places * features.known[GROUP_SIZE, j]
        share, sign = np.float32(weight * abs(by_item[SIZE, j]) / distance), np.float32(1)
        sign = -sign if by_item[SIZE, j] < 0 else sign
        used += float(share)
        for i in range(chord.shape[1] if share > 0 else 0):
            x = sign * features.values[np.uint64(j), i]
            kept = share if chord[MOVES, i] * x <= chord[GAPS, i] else np.float32(0)
            chord[_STAYS, i] += kept
            chord[_PULL, i] += kept * x
    for k in range(at.columns):
        offset = by_column[ANCHOR, k] - by_column[CENTRE, k]
        for i in range(n):
            by_row[MOVED, i] += offset * basis[k, i]
    length, norm, staying = 1e-300, 0.0, 0.0
    for i in range(n):
        gradient = ((1 - used) * by_row[KEEP, i] + chord[_STAYS, i]) * by_row[MOVED, i]
        gradient += distance * chord[_PULL, i]
        # An outlier's small u already holds its term near τ, and a step would undo that.
        by_row[SPARE, i] = gradient = gradient / (1 + (features.largest[i] / 8) ** 2)
        length += gradient * gradient
        norm += by_row[DUAL, i] ** 2
        staying += chord[_STAYS, i]
    stride = _STRIDE * np.sqrt(norm / length)
    momentum = _MOMENTUM if step else 0.0
    for i in range(n):
        by_row[STEP, i] = momentum * by_row[STEP, i] + stride * by_row[SPARE, i]
        by_row[DUAL, i] += by_row[STEP, i]
    return stride, n - staying / used - at.trim


@bare_kernel
def move_anchor(
    basis: Array,
    at: Layout,
    cutoff: float,
    stride: float,
    by_row: Array,
    by_column: Array,
) -> None:
    """Move the anchor within the box, and u with it, until the margin is level along each side."""
    t = by_column[CENTRE, at.target]
    for k in range(at.columns):
        half, own = by_column[HALF, k], 1.0 * (k == at.target)
        slope, curve = -cutoff * own, 1e-100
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
