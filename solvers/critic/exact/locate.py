"""Find where on a slice each listed pattern can be the regression's optimum."""

from typing import NamedTuple

import numpy as np

from pessopt.arrays import Array, Index, Mask
from pessopt.solvers.critic.exact.forms import (
    OUTSIDE,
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

EMPTY, WHOLE, SPLIT = range(3)
_FEW = 3  # patterns in a cell, which `narrow` separates more cheaply than halving does
_SAMPLE = 8  # patterns that decide along which axis a cell is halved


class Cells(NamedTuple):
    """A tree of boxes on one slice. Cell 1 is all of it, and cell n's halves are 2n and 2n + 1."""

    kinds: Index
    boxes: Array
    spreads: Array  # each box's middle and half-widths
    roofs: Array  # a quadratic that the regression's optimum does not exceed in the cell
    spans: Index  # where `locate` keeps the cell's patterns

    @staticmethod
    def room(depth: int, s: int) -> "Cells":
        n = 2 << depth
        forms = (np.zeros((n, *shape)) for shape in [(2, s), (2, s), (s + 1, s + 1)])
        return Cells._make([np.zeros(n, np.int64), *forms, np.zeros((n, 2), np.int64)])


@bare_kernel
def next_cell(cell: int) -> int:
    """The cell that follows this one and its parts, depth first; 0 after the last."""
    while cell & 1:
        cell >>= 1
    return cell + 1 if cell else 0


@bare_entry
def locate(
    s: int,
    listed: Regions,
    count: int,
    slices: Slices,
    k: int,
    l1: float,
    cells: Cells,
    pool: Index,
) -> int:
    """Halve slice k again and again, dropping from each cell the patterns beaten on all of it.

    Each of the first `count` patterns gets a box around its surviving cells, which may be empty.
    Cell 0 must hold a roof for the whole slice. `pool` takes the lists of the cells on the current
    path. Returns the number of tests made.
    """
    centres, costs, boxes, spare = listed.centres, listed.costs, listed.boxes, cells.spreads[0, 0]
    for p in range(count):
        pool[p] = p
        for i in range(s):
            boxes[p, 0, i], boxes[p, 1, i] = np.inf, -np.inf
    n, tests, slack, cells.spans[0, 1] = 1, 0, slices.slacks[k], count
    while n:
        start, end, cell = cells.spans[n >> 1, 0], cells.spans[n >> 1, 1], cells.boxes[n]
        mid, half, roof = cells.spreads[n, 0], cells.spreads[n, 1], cells.roofs[n]
        if not _within(s, slices.rows[k], cell):
            cells.kinds[n], n = EMPTY, next_cell(n)
            continue
        centre_box(s, cell, mid, half)
        for i in range(s + 1):
            for j in range(s + 1):
                roof[i, j] = cells.roofs[n >> 1, i, j]
        best, stop, tests = np.inf, end, tests + 10 + end - start
        for at in range(start, end):
            p = pool[at]
            cost = cost_at(s, costs[p], mid)
            if cost < best and ceiling(
                s, centres[p], costs[p], mid, half, slices.pulls[k], l1, roof
            ):
                best = cost
        for at in range(start, end):
            p = pool[stop] = pool[at]
            stop += not least_excess(s, costs[p], roof, mid, half, 1.0, spare) > slack and (
                l1 == np.inf or l1_range(s, centres[p], mid, half)[0] <= l1 * OUTSIDE
            )
        split, most = -1, slack
        for i in range(s if stop - end > _FEW and 2 * n < len(cells.kinds) else 0):
            doubt = 0.0
            for at in range(end, stop, 1 + (stop - end) // _SAMPLE):
                cost_form = costs[pool[at]]
                doubt += abs(excess_slope(s, cost_form, roof, mid, i)) * half[i]
                doubt += abs(cost_form[i, i] - roof[i, i]) * half[i] ** 2
            if doubt > most:
                split, most = i, doubt
        if split >= 0:
            for i in range(s):
                for side in range(2):
                    cells.boxes[2 * n, side, i] = cells.boxes[2 * n + 1, side, i] = cell[side, i]
            cells.boxes[2 * n, 1, split] = cells.boxes[2 * n + 1, 0, split] = mid[split]
            cells.kinds[n], cells.spans[n, 0], cells.spans[n, 1], n = SPLIT, end, stop, 2 * n
            continue
        for at in range(end, stop):
            for i in range(s):
                boxes[pool[at], 0, i] = min(boxes[pool[at], 0, i], cell[0, i])
                boxes[pool[at], 1, i] = max(boxes[pool[at], 1, i], cell[1, i])
        cells.kinds[n], n = WHOLE, next_cell(n)
    return tests


@bare_entry
def narrow(
    s: int,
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
    centres, costs = regions.centres, regions.costs
    mid, half, slope, roof = scratch[0], scratch[1], scratch[2], scratch[3:]
    seen = 0
    for n in range(len(chosen)):
        p, box = chosen[n], boxes[n]
        k = regions.owners[p]
        seen += first[k + 1] - first[k]
        alive[n] = _within(s, slices.rows[k], box)
        centre_box(s, box, mid, half)
        for rival in range(first[k], first[k + 1] if alive[n] else 0):
            near = rival != p
            for i in range(s):
                near &= (regions.boxes[rival, 0, i] <= box[1, i]) & (
                    box[0, i] <= regions.boxes[rival, 1, i]
                )
            if not near or not ceiling(
                s, centres[rival], costs[rival], mid, half, slices.pulls[k], l1, roof
            ):
                continue
            seen += 10
            room = slices.slacks[k] - least_excess(s, costs[p], roof, mid, half, 0.0, slope)
            if room < 0:
                alive[n] = False
                break
            clip(s, box, slope, room)
            centre_box(s, box, mid, half)
        if l1 < np.inf and l1_range(s, centres[p], mid, half)[0] > l1 * OUTSIDE:
            alive[n] = False
    return seen


@bare_kernel
def _within(s: int, rows: Array, box: Array) -> bool:
    """Shrink the box towards the polytope. False if they do not meet."""
    for row in rows:
        room = -row[s] - lowest(s, row, box)
        if room < 0:
            return False
        clip(s, box, row, room)
    return True
