"""What a node of the weight tree needs next: nothing, a smaller box, or children.

A node names some columns and holds their coefficients in a box. Each other item has only a limit
on its size. If the margin over the box exceeds the largest gains, the node is closed. Otherwise
each item gets a *threshold*, such that the node is closed while every item stays below its own.
"""

import numpy as np

from pessopt.arrays import Array, Index
from pessopt.solvers.jit import bare_kernel
from pessopt.solvers.kernels import insert_largest
from pessopt.solvers.regression.search.rows import ZERO, select
from pessopt.solvers.regression.search.trimmed.box_bound import (
    CENTRE,
    DUAL,
    FIXED,
    GRADIENT,
    HALF,
    KEEP,
    SPARE,
    SPREAD,
    STEP,
    TERM,
    Layout,
    choose_dual,
    evaluate_centre,
    linearise,
    lowest_corner,
)
from pessopt.solvers.regression.search.trimmed.feature_gains import (
    CHARGE,
    FAR_CHARGE,
    GAIN,
    GROUP_SIZE,
    RIDGE,
    WEIGHT,
    Features,
    ItemSpace,
    ascend,
    charge,
    move_anchor,
    weigh,
)
from pessopt.solvers.regression.search.trimmed.nodes import CUTOFF, WORK, Workspace
from pessopt.solvers.regression.search.trimmed.table import Table

CLOSED, HALVE, BRANCH, REPORT = range(4)
# Rows of a frame: each item's limit and threshold, and how far the ascent moved u.
LIMIT, THRESHOLD, CORRECTION = range(3)
# These steer the search, and no proof rests on them. Each was timed on the benchmark's kinds.
_NOISE_PULL = 3.6  # the largest charge that noise earns, in units of 2‖u‖
# A box is halved if its mean half-side exceeds a share of the reach of two more features.
_WIDEST_RIDGED, _WIDEST_FREE = 0.13, 0.36  # under a very strong ridge, and under none
_BOX_WEIGHT = 1.5  # in sharing Jensen's inequality, since a box's corners bend more than a chord
_FAN = 0.06  # the share of the columns that may exceed their allowance before the level falls
_LEVEL_STEP = 0.78
_FINEST = 0.03  # of a typical residual: the level falls no further
_INHERITED = 0.55  # the share of the parent's ascent that a child starts with
_STEPS = 3  # of the ascent, between two passes over all columns
_WORTH_A_PASS = 2  # weak columns that the last ascent must have cured, and that must be left
_ACTIVE = 70  # columns that u is fitted to
_BULK, _STRONG = 3, 1.2  # a column is strong if it gains this many times the fourth largest gain
_ENOUGH, _HOPELESS = 0.92, 1.9  # the ascent runs while gains over margin lie between these
_EARLY = 0.8  # the best point's features are named this early, which leaves the others more margin


@bare_kernel
def bound_weights(
    table: Table,
    features: Features,
    at: Layout,
    places: int,
    divisible: bool,
    tally: Array,
    work: Workspace,
    space: ItemSpace,
    parent: Array,
    frame: Array,
) -> int:
    """Say what the node in `work` needs. `frame` has its limits, and receives the rest."""
    basis, by_row, by_column, by_item = work.basis, work.by_row, work.by_column, space.by_item
    cutoff, n, d, best = tally[CUTOFF], at.free, len(features.group), table.starts[table.places]
    t, width = by_column[CENTRE, at.target], table.widths[places]
    top_t, radius, tallest, norm = t + by_column[HALF, at.target], 0.0, 0.0, 0.0
    for k in range(at.columns):
        radius += by_column[HALF, k] ** 2
        norm += abs(by_column[CENTRE, k]) * work.square[0, k]
    for item in range(2 * d if places else 0):
        tallest = max(tallest, frame[LIMIT, item])
    radius, smallest = np.sqrt(radius), _FINEST * np.sqrt(cutoff / n) * max(t, 0.01)
    # Under a ridge, noise gains most at a moderate size. Chords are drawn to that level first.
    claimed = width * _NOISE_PULL**2 / (features.ridge + width * _NOISE_PULL**2)
    level = min(tallest, 1.25 * t * np.sqrt(cutoff * claimed / (max(width, 1) * features.ridge)))
    for i in range(n):
        frame[CORRECTION, i] = parent[CORRECTION, i] if tallest > 0 else 0.0
    tally[WORK] += n * at.columns + (4 * d if places else 0)
    while True:
        reach = width * level
        distance = _BOX_WEIGHT * radius + reach
        share = _BOX_WEIGHT * radius / distance if min(radius, reach) > 0 else 1.0
        for i in range(at.rows):
            by_row[SPREAD, i] = reach * distance * features.spread[i] if i < n else 0.0
        cost, edge = evaluate_centre(basis, at, share, by_row, by_column)
        others = (features.ridge * reach * level / (t * t), claimed)
        choose_dual(basis, at, cutoff, edge, others, by_row, by_column)
        tally[WORK] += 300 + n * (12 + 2 * at.columns)
        for i in range(n):
            # An outlier's u must stay tiny, so it takes no part in the correction.
            u, trust = by_row[DUAL, i], min(1.0, 10 * by_row[STEP, i])
            by_row[DUAL, i] += _INHERITED * trust * frame[CORRECTION, i]
            by_row[KEEP, i], frame[CORRECTION, i] = trust * by_row[KEEP, i], u
        fits, lowest, kept_sum, weak = _fit_dual(
            features, at, places, best, level, distance, share, frame[LIMIT], tally, work, space
        )
        if fits and level == tallest:
            return CLOSED
        for i in range(n):
            frame[CORRECTION, i] = by_row[DUAL, i] - frame[CORRECTION, i]
        beaten = cost < cutoff * t * t and norm <= t  # no division can close the centre itself
        if reach == 0:
            return HALVE if divisible and not beaten else REPORT
        widest = _WIDEST_RIDGED + claimed * (_WIDEST_FREE - _WIDEST_RIDGED)
        widest *= np.sqrt(at.columns) * min(reach, 2 * level)
        if weak > 0 and radius > widest and divisible and not beaten:
            return HALVE
        if weak <= _FAN * d or beaten or level <= smallest:
            break
        level *= _LEVEL_STEP
    if level < tallest and lowest > 0:
        distance *= tallest / level
        edge, far = _far_edge(features, at, distance, by_row), by_item[FAR_CHARGE]
        charge(features, at, distance, edge, kept_sum, features.columns, by_row, space.chord, far)
        tally[WORK] += 4 * n + d * (6 + n / 7)
    _set_thresholds(features.known, best, lowest / places, level, tallest, top_t, by_item, frame)
    return BRANCH


@bare_kernel
def _fit_dual(
    features: Features,
    at: Layout,
    places: int,
    best: int,
    level: float,
    distance: float,
    share: float,
    limits: Array,
    tally: Array,
    work: Workspace,
    space: ItemSpace,
) -> tuple[bool, float, float, int]:
    """Charge all columns, fit u to the weak ones that gain most, and repeat while that cures some.

    It ends on a pass over all columns. Returns whether their largest gains fit in the margin; the
    least margin over the box; the kept rows' terms at its centre; and the number of weak columns.
    """
    basis, by_row, by_column, by_item = work.basis, work.by_row, work.by_column, space.by_item
    cutoff, n, columns, charges = tally[CUTOFF], at.free, features.columns, by_item[CHARGE]
    top_t = by_column[CENTRE, at.target] + by_column[HALF, at.target]
    before, step, stride, loss, far_edge = -1, ZERO, 0.4 * (level > 0), 0.0, 0.0
    while True:
        if stride > 0:
            move_anchor(basis, at, cutoff, stride, by_row, by_column)
        margin, edge = linearise(basis, at, cutoff, by_row, by_column, work.single)
        kept_sum, tangent = margin - by_column[FIXED, at.columns], margin
        for k in range(at.columns):
            tangent -= abs(by_column[GRADIENT, k])
        # Between passes, what the corners lose beyond the tangent is taken to stay the same.
        lowest = max(tangent - loss, 1e-100)
        if step == 0:
            lowest, tours = lowest_corner(at, margin, edge, share, by_row, by_column, work.single)
            tally[WORK] += tours * (8 + n / 10)
            loss, columns = tangent - lowest, features.columns
            if level == 0 or not lowest > 0:
                return lowest > 0, lowest, kept_sum, len(columns)
            if before < 0:
                far_edge = _far_edge(features, at, distance, by_row)
        charge(features, at, distance, far_edge, kept_sum, columns, by_row, space.chord, charges)
        weigh(features.known, columns, top_t, level, limits, by_item)
        total = _largest_sum(by_item, columns, places, space.largest)
        tally[WORK] += n * (7 + 2 * at.columns) + len(columns) * (14 + n / 7)
        if step == 0:
            if total <= lowest:
                return True, lowest, kept_sum, 0
            weak, count = _pick_active(best, lowest / places, space)
            columns = space.active[:count]
            total = _largest_sum(by_item, columns, places, space.largest)
            futile = weak == 0 or (before >= 0 and min(weak, before - weak) < _WORTH_A_PASS)
            if futile or not _ENOUGH < total / lowest < _HOPELESS:
                return False, lowest, kept_sum, weak
            before = weak
        elif step == _STEPS or not _ENOUGH < total / lowest < 10:
            step, stride = ZERO, 0.0
            continue
        part = lowest / places
        stride, surplus = ascend(
            features, at, columns, places, distance, total, part, step, work, space
        )
        far_edge *= 1 + max(-0.1, min(0.1, 0.2 * surplus / at.trim))
        tally[WORK] += n * (3 + at.columns / 2 + len(columns) / 14)
        step += 1


@bare_kernel
def _far_edge(features: Features, at: Layout, distance: float, by_row: Array) -> float:
    """τ at the end of a typical item's chord."""
    for i in range(at.free):
        move = 2 * distance * by_row[DUAL, i] * features.values[-1, i]
        by_row[SPARE, i] = by_row[TERM, i] + move
    return select(by_row[SPARE], at.free, at.free - at.trim - 1)


@bare_kernel
def _largest_sum(by_item: Array, columns: Index, places: int, largest: Array) -> float:
    """The share of the margin that the best `places` of these columns could take together."""
    for k in range(places):
        largest[k] = 0.0
    total = 0.0
    for j in columns:
        if by_item[GAIN, j] > largest[places - 1]:
            total += by_item[GAIN, j] - largest[places - 1]
            insert_largest(largest, places, by_item[GAIN, j])
    return total


@bare_kernel
def _pick_active(best: int, allowance: float, space: ItemSpace) -> tuple[int, int]:
    """List the weak columns that gain most; count those over their part, and the list.

    Strong columns, and those of the best point, are beyond help from u, and will be children.
    """
    by_item, d, weak, count = space.by_item, len(space.active), 0, 0
    for j in range(d):
        by_item[WEIGHT, j] = -by_item[GAIN, j]
    size = min(_ACTIVE, d - 1)
    least = -select(by_item[WEIGHT], d, size)
    bulk = -select(by_item[WEIGHT], size + 1, min(size, _BULK))
    for j in range(d):
        gain = by_item[GAIN, j]
        if gain <= allowance or (gain <= _STRONG * bulk and j >= best):
            space.active[count] = j
            count += gain > least
            weak += gain > allowance
    return weak, count


@bare_kernel
def _set_thresholds(
    known: Array,
    best: int,
    allowance: float,
    level: float,
    tallest: float,
    t: float,
    by_item: Array,
    frame: Array,
) -> None:
    """The size at which each gain first exceeds its allowance, on the near chord or the far one."""
    for item in range(by_item.shape[1]):
        ridge, left = known[RIDGE, item // 2] / t, allowance / known[GROUP_SIZE, item // 2]
        slope = by_item[CHARGE, item]
        size = min(frame[LIMIT, item], _first_root(slope, ridge, left))
        if size > level:
            left -= (slope - ridge * level) * level
            slope = (by_item[FAR_CHARGE, item] * tallest - slope * level) / (tallest - level)
            size = min(
                frame[LIMIT, item], level + _first_root(slope - 2 * ridge * level, ridge, left)
            )
        early = item < 2 * best and size < frame[LIMIT, item]
        frame[THRESHOLD, item] = _EARLY * size if early else size


@bare_kernel
def _first_root(slope: float, ridge: float, allowance: float) -> float:
    """The least v ≥ 0 beyond which slope·v − ridge·v² may exceed the allowance."""
    square = slope * slope - 4 * ridge * allowance
    if allowance <= 0:
        return 0.0
    return 2 * allowance / (slope + np.sqrt(square)) if square > 0 and slope > 0 else np.inf
