"""What a node of the weight tree needs next: nothing, a smaller box, or children.

A node names some columns and holds their coefficients in a box. Each other item has only a limit
on its size. If the margin over the box exceeds the largest gains, the node is closed. Otherwise
each item gets a *threshold*, such that the node is closed while every item stays below its own.
"""

import numpy as np

from pessopt.arrays import Array
from pessopt.solvers.jit import bare_kernel
from pessopt.solvers.kernels import insert_largest
from pessopt.solvers.regression.search.rows import select
from pessopt.solvers.regression.search.trimmed.box_bound import (
    CENTRE,
    DUAL,
    FIXED,
    HALF,
    SPARE,
    SPREAD,
    TERM,
    Layout,
    choose_dual,
    evaluate_centre,
    linearise,
    lowest_corner,
)
from pessopt.solvers.regression.search.trimmed.feature_gains import (
    CHARGE,
    EXCESS,
    FAR_CHARGE,
    GROUP_SIZE,
    ITEM,
    LIMIT,
    LOWER_GAIN,
    LOWER_LIMIT,
    RIDGE,
    UPPER_GAIN,
    UPPER_LIMIT,
    Features,
    ItemSpace,
    charge,
    gains,
    improve_dual,
)
from pessopt.solvers.regression.search.trimmed.nodes import CUTOFF, WORK, Workspace
from pessopt.solvers.regression.search.trimmed.table import Table

CLOSED, HALVE_WIDEST, HALVE_WATCHED, BRANCH, REPORT = range(5)
# These steer the search, and no proof rests on them. Each was timed on the benchmark's kinds.
_NOISE_PULL = 4.0  # the largest charge that noise earns, in units of 2‖u‖
_BOX_PER_REACH = 0.4  # a box wider than this share of the reach of two more features is halved
_LONGEST_TIE = 2.0  # as is a watched side whose ends differ by this factor
_ACTIVE = 96  # items that u is fitted to
_BULK, _STRONG = 6, 1.6  # an item is strong if it gains this many times the seventh largest gain
_HOPELESS = 1.7  # the ascent does not close a node whose gains are this many times too large
_FAN = 0.03  # the share of the items that may exceed their allowance before the level falls
_LEVEL_STEP = 0.8
_ATTEMPTS = 3  # passes over the matrix at one level, with an ascent between each two
_FINEST = 0.03  # of a typical residual: nothing smaller is divided


@bare_kernel
def bound_weights(
    table: Table,
    features: Features,
    at: Layout,
    places: int,
    watched: int,
    tie: float,
    tally: Array,
    work: Workspace,
    space: ItemSpace,
    thresholds: Array,
) -> tuple[int, float]:
    """Say what the node in `work` and `space` needs. With BRANCH comes a typical threshold.

    The limits at the two ends of the `watched` side differ by a factor of at most `tie`.
    """
    basis, by_row, by_column, single = work.basis, work.by_row, work.by_column, work.single
    by_item, cutoff, n = space.by_item, tally[CUTOFF], at.free
    t, items, width = by_column[CENTRE, at.target], len(thresholds), table.widths[places]
    top_t, radius, tallest = t + by_column[HALF, at.target], 0.0, 0.0
    for k in range(at.columns):
        radius += by_column[HALF, k] ** 2
    for item in range(items if places else 0):
        tallest = max(tallest, by_item[LIMIT, item])
    radius, smallest = np.sqrt(radius), _FINEST * np.sqrt(cutoff / n) * max(t, 0.01)
    # Under a ridge, noise gains most at a moderate size. Chords are drawn to that level first.
    claimed = width * _NOISE_PULL**2 / (features.ridge + width * _NOISE_PULL**2)
    level = min(tallest, 1.2 * t * np.sqrt(cutoff * claimed / (max(width, 1) * features.ridge)))
    first = True
    while True:
        reach = width * level
        distance = radius + reach
        share = radius / distance if min(radius, reach) > 0 else 1.0
        for i in range(at.rows):
            by_row[SPREAD, i] = reach * distance * features.spread[i] if i < n else 0.0
        cost, edge = evaluate_centre(basis, at, share, by_row, by_column)
        others = (features.ridge * reach * level / (t * t), claimed)
        choose_dual(basis, at, cutoff, edge, others, by_row, by_column)
        tally[WORK] += 300 + n * (12 + 2 * at.columns)
        for item in range(items if reach > 0 else 0):
            if by_item[LIMIT, item] > level:
                by_item[LOWER_LIMIT, item] = by_item[UPPER_LIMIT, item] = level
        far_edge, weak, lower, upper, margin = 0.0, items, 0.0, 0.0, 0.0
        for attempt in range(_ATTEMPTS):
            margin, edge = linearise(basis, at, cutoff, by_row, by_column, single)
            lower, upper, passes = lowest_corner(
                at, margin, edge, share, watched, by_row, by_column, single
            )
            tally[WORK] += n * (3 + at.columns) + passes * (8 + n / 10)
            weak = items
            if not min(lower, upper) > 0:
                break
            if reach == 0:
                return CLOSED, 0.0
            if attempt == 0:
                far_edge = _far_edge(features, at, distance, by_row)
            kept_sum = margin - by_column[FIXED, at.columns]
            charge(features, at, distance, far_edge, kept_sum, work, space.sums, by_item[CHARGE])
            tally[WORK] += 4 * n + items * (3 + n / 28)
            if _weigh(features.items, places, top_t, lower, upper, space) and level == tallest:
                return CLOSED, 0.0
            weak, count = _pick_active(table.starts[table.places], space)
            if weak == 0 or count < places or attempt == _ATTEMPTS - 1:
                break
            far_edge, steps = improve_dual(
                features,
                at,
                cutoff,
                watched,
                places,
                count,
                distance,
                far_edge,
                (margin, lower, upper),
                work,
                space,
            )
            tally[WORK] += 6 * items + (steps + 0.5) * n * (8 + 2 * at.columns + count / 6)
        norm = 0.0
        for k in range(at.columns):
            norm += abs(by_column[CENTRE, k]) * work.square[0, k]
        beaten = cost < cutoff * t * t and norm <= t  # no division can close the centre itself
        if reach == 0:
            return (REPORT if beaten or radius < smallest else HALVE_WIDEST), 0.0
        if weak > 0 and not beaten:
            if first and tie > _LONGEST_TIE:
                return HALVE_WATCHED, 0.0
            if radius > max(smallest, _BOX_PER_REACH * min(reach, 2 * level)):
                return HALVE_WIDEST, 0.0
        if weak <= _FAN * items or beaten or level <= smallest:
            break
        first, level = False, level * _LEVEL_STEP
    if not min(lower, upper) > 0:
        for item in range(items):
            thresholds[item] = 0.0
        return BRANCH, np.inf
    if level < tallest:
        distance *= tallest / level
        far_edge, kept_sum = _far_edge(features, at, distance, by_row), margin
        kept_sum -= by_column[FIXED, at.columns]
        charge(features, at, distance, far_edge, kept_sum, work, space.sums, by_item[FAR_CHARGE])
        tally[WORK] += 4 * n + items * (3 + n / 28)
    allowance = min(lower, upper) / places
    _set_thresholds(features.items, allowance, level, tallest, top_t, by_item, thresholds)
    return BRANCH, level


@bare_kernel
def _far_edge(features: Features, at: Layout, distance: float, by_row: Array) -> float:
    """τ at the end of a typical item's chord."""
    last = len(features.by_column) - 1
    for i in range(at.free):
        move = 2 * distance * by_row[DUAL, i] * features.by_column[last, i]
        by_row[SPARE, i] = by_row[TERM, i] + move
    return select(by_row[SPARE], at.free, at.free - at.trim - 1)


@bare_kernel
def _weigh(
    known: Array, places: int, t: float, lower: float, upper: float, space: ItemSpace
) -> bool:
    """Compare each gain with its equal part of the margin; say whether the largest all fit."""
    by_item, items, over = space.by_item, space.by_item.shape[1], 0
    for item in range(items):
        low, high, _ = gains(
            by_item[CHARGE, item],
            known[RIDGE, item] / t,
            by_item[LOWER_LIMIT, item],
            by_item[UPPER_LIMIT, item],
        )
        by_item[LOWER_GAIN, item] = low = low * known[GROUP_SIZE, item] / lower
        by_item[UPPER_GAIN, item] = high = high * known[GROUP_SIZE, item] / upper
        by_item[EXCESS, item] = places * max(low, high)
        over += by_item[EXCESS, item] > 1
    fits = over < 2 * places
    for end in range(LOWER_GAIN, UPPER_GAIN + 1 if fits and over else 0):
        for k in range(places):
            space.largest[k] = 0.0
        for item in range(items):
            if by_item[end, item] > space.largest[places - 1]:
                insert_largest(space.largest, places, by_item[end, item])
        total = 0.0
        for k in range(places):
            total += space.largest[k]
        fits &= total <= 1
    return fits


@bare_kernel
def _pick_active(best_columns: int, space: ItemSpace) -> tuple[int, int]:
    """List the weak items that gain most; count those over their part, and the list.

    Strong items, and those of the best point, are beyond help from u, and will be children.
    """
    by_item, items = space.by_item, space.by_item.shape[1]
    d, weak, count, worst = items // 2, 0, 0, 0.0
    for item in range(items):
        by_item[ITEM, item] = -by_item[EXCESS, item]
        worst = max(worst, by_item[EXCESS, item])
    if worst <= 1:
        return 0, 0
    size = min(_ACTIVE, d)
    least = -select(by_item[ITEM], items, size)
    bulk = -select(by_item[ITEM], size, min(size - 1, _BULK))
    for item in range(items):
        excess, column = by_item[EXCESS, item], item - d * (item >= d)
        if excess <= 1 or (excess <= _STRONG * bulk and column >= best_columns):
            space.active[count] = item
            count += excess > least
            weak += excess > 1
    return weak, count if bulk < _HOPELESS else 0


@bare_kernel
def _set_thresholds(
    known: Array,
    allowance: float,
    level: float,
    tallest: float,
    t: float,
    by_item: Array,
    thresholds: Array,
) -> None:
    """The size at which each gain first exceeds its allowance, on the near chord or the far one."""
    for item in range(len(thresholds)):
        size, slope = by_item[LIMIT, item], by_item[CHARGE, item]
        ridge, left = known[RIDGE, item] / t, allowance / known[GROUP_SIZE, item]
        if by_item[EXCESS, item] > 1:
            size = min(size, _first_root(slope, ridge, left))
        if size > level:
            left -= (slope - ridge * level) * level
            slope = (by_item[FAR_CHARGE, item] * tallest - slope * level) / (tallest - level)
            size = min(size, level + _first_root(slope - 2 * ridge * level, ridge, left))
        thresholds[item] = size


@bare_kernel
def _first_root(slope: float, ridge: float, allowance: float) -> float:
    """The least v ≥ 0 beyond which slope·v − ridge·v² may exceed the allowance."""
    square = slope * slope - 4 * ridge * allowance
    if allowance <= 0:
        return 0.0
    return 2 * allowance / (slope + np.sqrt(square)) if square > 0 and slope > 0 else np.inf
