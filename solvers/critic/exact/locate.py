"""Find where on a slice each listed pattern can be the regression's optimum."""

import numpy as np

from pessopt.arrays import Array, Index, Mask
from pessopt.solvers.critic.exact.forms import (
    OUTSIDE,
    Axes,
    Regions,
    Slices,
    ceiling,
    centre_box,
    clip,
    cost_at,
    excess_slope,
    l1_range,
    least_excess,
    lowest,
)
from pessopt.solvers.jit import bare_entry, bare_kernel

_FEW = 3  # patterns in a cell, which `narrow` separates more cheaply than halving does
_SAMPLE = 8  # patterns that decide along which axis a cell is halved


@bare_entry
def locate(
    axes: Axes,
    listed: Regions,
    slices: Slices,
    k: int,
    l1: float,
    cells: Array,
    spans: Index,
    pool: Index,
    scratch: Array,
) -> int:
    """Halve `cells[0]` again and again, dropping from each cell the patterns beaten on all of it.

    Each pattern's box, at first empty, grows around its surviving cells. `pool` starts with every
    pattern, and takes the lists of the cells on the current path. `spans` holds each open cell's
    list and depth. Returns the number of tests made.
    """
    s, centres, costs, boxes = len(axes), listed.centres, listed.costs, listed.boxes
    mid, half, roof = scratch[0], scratch[1], scratch[2:]
    top = tests = 0
    while top >= 0:
        start, end, depth, cell = spans[top, 0], spans[top, 1], spans[top, 2], cells[top]
        if not _within(axes, slices.rows[k], cell):
            top -= 1
            continue
        centre_box(axes, cell, mid, half)
        best, stop, tests = np.inf, end, tests + end - start
        for at in range(start, end):
            p = pool[at]
            cost = cost_at(axes, costs[p], mid)
            if cost < best and ceiling(
                axes, centres[p], costs[p], mid, half, slices.pulls[k], l1, roof
            ):
                best = cost
        slack = slices.slacks[k] if best < np.inf else np.inf
        for at in range(start, end):
            p = pool[stop] = pool[at]
            stop += not least_excess(axes, costs[p], roof, mid, half) > slack and (
                l1 == np.inf or l1_range(axes, centres[p], mid, half)[0] <= l1 * OUTSIDE
            )
        split, most = -1, 0.0
        for i in range(s if stop - end > _FEW and depth + 2 < len(cells) else 0):
            doubt = 0.0
            for at in range(end, stop, 1 + (stop - end) // _SAMPLE):
                cost_form = costs[pool[at]]
                doubt += abs(excess_slope(axes, cost_form, roof, mid, i)) * half[i]
                doubt += abs(cost_form[i, i] - roof[i, i]) * half[i] ** 2
            if doubt > max(most, slices.slacks[k]):
                split, most = i, doubt
        if split >= 0:
            for i in range(s):
                cells[top + 1, 0, i], cells[top + 1, 1, i] = cell[0, i], cell[1, i]
            cell[1, split] = cells[top + 1, 0, split] = mid[split]
            for at in range(top, top + 2):
                spans[at, 0], spans[at, 1], spans[at, 2] = end, stop, depth + 1
            top += 1
            continue
        for at in range(end, stop):
            for i in range(s):
                boxes[pool[at], 0, i] = min(boxes[pool[at], 0, i], cell[0, i])
                boxes[pool[at], 1, i] = max(boxes[pool[at], 1, i], cell[1, i])
        top -= 1
    return tests


@bare_entry
def narrow(
    axes: Axes,
    regions: Regions,
    first: Index,
    slices: Slices,
    l1: float,
    chosen: Index,
    boxes: Array,
    alive: Mask,
    scratch: Array,
) -> int:
    """Shrink each box to where its region's pattern is not beaten by another on the slice.

    Slice k's regions are `first[k]` to `first[k + 1]`. Returns the number of rivals seen.
    """
    s, centres, costs = len(axes), regions.centres, regions.costs
    mid, half, slope, roof = scratch[0], scratch[1], scratch[2], scratch[3:]
    seen = 0
    for n in range(len(chosen)):
        p, box = chosen[n], boxes[n]
        k = regions.owners[p]
        seen += first[k + 1] - first[k]
        alive[n] = _within(axes, slices.rows[k], box)
        centre_box(axes, box, mid, half)
        for rival in range(first[k], first[k + 1] if alive[n] else 0):
            near = rival != p
            for i in range(s):
                near &= (regions.boxes[rival, 0, i] <= box[1, i]) & (
                    box[0, i] <= regions.boxes[rival, 1, i]
                )
            if not near or not ceiling(
                axes, centres[rival], costs[rival], mid, half, slices.pulls[k], l1, roof
            ):
                continue
            seen += 10
            room = slices.slacks[k] - least_excess(axes, costs[p], roof, mid, half)
            if room < 0:
                alive[n] = False
                break
            for i in range(s):
                slope[i] = excess_slope(axes, costs[p], roof, mid, i)
            clip(axes, box, slope, room)
            centre_box(axes, box, mid, half)
        if l1 < np.inf and l1_range(axes, centres[p], mid, half)[0] > l1 * OUTSIDE:
            alive[n] = False
    return seen


@bare_kernel
def _within(axes: Axes, rows: Array, box: Array) -> bool:
    """Shrink the box towards the polytope. False if they do not meet."""
    for row in rows:
        room = -row[len(axes)] - lowest(axes, row, box)
        if room < 0:
            return False
        clip(axes, box, row, room)
    return True
