"""List the patterns of a regression that no roof beats on all of its cell, on one slice.

The walk is depth first over a support and then its trimmed rows. It keeps, for each depth, a table:
the kept rows' Gram matrix of the targets' s + 1 forms and the support's s columns, swept on those
columns. A table's leading block is therefore the cost.
"""

from typing import NamedTuple

import numpy as np

from pessopt.arrays import Array, Index
from pessopt.solvers.critic.exact.forms import (
    INSIDE,
    OUTSIDE,
    ROUNDING,
    Regions,
    l1_range,
    least_excess,
)
from pessopt.solvers.critic.exact.locate import EMPTY, WHOLE, Cells, next_cell
from pessopt.solvers.jit import bare_entry, bare_kernel
from pessopt.solvers.kernels import insert_largest, sweep

DONE, PAUSED, SINGULAR, IMPRECISE = range(4)
# Subtracting a row magnifies rounding, so below this share of the digits the rows are summed anew.
_LEAST_TRUST = 1 / 32
_MOST_EXAMINED = 20_000_000  # rows, between two looks at the budget


class Listing(NamedTuple):
    """One step's regression on a slice, and the walk's place. Z and Y are divided by √N."""

    Z: Array  # (d, N)
    supports: Index  # likeliest first; short ones come last, padded with −1, and serve only faces
    faces: Array
    ridge: float
    l1: float
    sizes: Array  # (N,) each target's greatest square on the slice
    data: Array  # (2s + 2, N): the targets' forms, the support's columns, and 1 for a kept row
    tables: Array  # (K + 1, 2s + 1, 2s + 1)
    rows: Array  # (K + 1, s + 2, N): the residuals' forms, and `_weigh_rows`' weights
    scratch: Array  # (5, N + 2s + 1)
    path: Index  # (2, K + 1): each depth's trimmed row, and its first cell not yet ruled out
    place: Index  # the support's number, the depth, and whether the ℓ1 ball has bound


@bare_entry
def list_patterns(
    s: int, listing: Listing, cells: Cells, out: Regions, count: int, most: int, slack: float
) -> tuple[int, int, int]:
    """Walk on, writing patterns from row `count` of `out`, and pause soon after row `most`.

    Returns the state of the walk, the new count, and the number of rows examined.
    """
    Z, supports, faces, ridge, l1, sizes, data, tables, rows, scratch, path, place = listing
    n, trim = len(sizes), len(tables) - 1
    work, mass, trust, trimmed, first = scratch[0], scratch[3], scratch[4], path[0], path[1]
    mid, half, k, examined = cells.spreads[1, 0], cells.spreads[1, 1], place[1], 0
    while count < most and examined < _MOST_EXAMINED:
        if k < 0:
            place[0] += 1
            if place[0] == len(supports) or (supports[place[0], s - 1] < 0 and not place[2]):
                return DONE, count, examined
            for j in range(s):
                feature = supports[place[0], j]
                for r in range(n):
                    data[s + 1 + j, r] = Z[feature, r] if feature >= 0 else 0.0
            k, trust[0], first[0] = 0, 0.0, 1
        else:
            allowance = slack + ROUNDING * mass[k]
            first[k], r, tests = _survivor(
                s, cells, first[k], tables[k], rows[k], trim - k, allowance, scratch
            )
            examined += n * tests
            if not first[k]:
                k -= 1
                continue
            trimmed[k], rows[k, s + 1, r], first[k + 1] = r, -1.0, first[k]
            mass[k + 1] = mass[k] - sizes[r]
            left = _subtract_row(s, tables[k], data, r, work, tables[k + 1])
            trust[k + 1] = trust[k] * left * mass[k + 1] / mass[k]
            k += 1
        support, table = supports[place[0]], tables[k]
        if not trust[k] > _LEAST_TRUST:
            mass[k] = _sum_rows(s, data, sizes, support, ridge, trimmed[:k], table, work)
            trust[k], examined = 1.0, examined + 4 * n
            if mass[k] < 0:
                return SINGULAR, count, examined
        if k < trim:
            _weigh_rows(s, table, data, trim - k, k == 0, rows[max(k - 1, 0), s + 1], rows[k])
            examined += 2 * n
            continue
        for face in range(-1, len(faces)):
            centre, cost, signs = out.centres[count], out.costs[count], out.signs[count]
            if not _write(s, table, support, faces, face, l1, work, signs, centre, cost):
                continue
            cell, _, tests = _survivor(s, cells, first[k], cost, rows[k], trim - k, slack, scratch)
            examined += 5 * tests + 5
            least, _, greatest = l1_range(s, centre, mid, half)
            if face >= 0 and cell:
                miss = -l1  # how far rounding has left the centre from its face
                for j in range(s):
                    miss += signs[j] * centre[j, s]
                if abs(miss) > 1e-9 * l1:
                    return IMPRECISE, count, examined
            if cell and least <= l1 * OUTSIDE and (face >= 0 or support[s - 1] >= 0):
                for i in range(s):
                    out.supports[count, i] = support[i]
                for i in range(trim):
                    out.trimmed[count, i] = trimmed[i]
                count += 1
            if face < 0 and (not cell or greatest <= l1 * INSIDE):
                break  # the faces cost more still, or are never reached
            place[2] = 1
        k -= 1
    place[1] = k
    return PAUSED, count, examined


@bare_kernel
def _survivor(
    s: int,
    cells: Cells,
    cell: int,
    cost: Array,
    rows: Array,
    more: int,
    slack: float,
    scratch: Array,
) -> tuple[int, int, int]:
    """The first finest cell, from `cell` on, where trimming `more` rows might get under the roof.

    Returns it or 0, the row that could save most there, and the number of cells tested.
    """
    n, middles, swings, top = rows.shape[1], scratch[0], scratch[1], scratch[2]
    tilts, slopes, weights = scratch[5], scratch[6], rows[s + 1]
    likeliest = tests = 0
    while cell:
        if cells.kinds[cell] == EMPTY:
            cell = next_cell(cell)
            continue
        mid, half, tests = cells.spreads[cell, 0], cells.spreads[cell, 1], tests + 1
        excess = least_excess(s, cost, cells.roofs[cell], mid, half, 1.0, slopes) - slack
        finest = cells.kinds[cell] == WHOLE
        if more and (excess > 0 or finest):
            for r in range(n):
                middles[r], swings[r], tilts[r] = rows[s, r], 0.0, 0.0
            for i in range(s):
                along = mid[i]
                for r in range(n):
                    middles[r] += rows[i, r] * along
            for i in range(s):
                width, share = half[i], slopes[i] / more
                for r in range(n):
                    swings[r] += abs(rows[i, r]) * width
                    tilt = 2 * weights[r] * middles[r] * rows[i, r]
                    tilts[r] += (abs(share - tilt) - abs(share)) * width
            for r in range(n):
                saving = weights[r] * (middles[r] ** 2 + swings[r] ** 2) + tilts[r]
                tilts[r] = saving if weights[r] > 0 else -np.inf
            for i in range(more):
                top[i] = -np.inf
            for r in range(n):
                if tilts[r] > top[more - 1]:
                    likeliest = r if tilts[r] > top[0] else likeliest
                    insert_largest(top, more, tilts[r])
            if top[more - 1] == -np.inf:
                return 0, likeliest, tests  # too few rows are free
            for i in range(more):
                excess -= top[i]
        if finest and not excess > 0:
            break
        cell = next_cell(cell) if excess > 0 else 2 * cell
    return cell, likeliest, tests


@bare_kernel
def _weigh_rows(
    s: int, table: Array, data: Array, more: int, all_free: bool, before: Array, rows: Array
) -> None:
    """Write each row's residual, and its weight: negative for a row that was not free `before`.

    The hat matrix of m rows is at most m times its diagonal h. So trimming them saves at most the
    sum of their squared residuals, each weighted by 1/(1 − m·h).
    """
    n, leverages = data.shape[1], rows[s + 1]
    for i in range(s + 2):
        for r in range(n):
            rows[i, r] = data[i, r] if i <= s else 1e-6
    for j in range(s + 1, 2 * s + 1):
        for i in range(s + 1):
            for r in range(n):
                rows[i, r] -= data[j, r] * table[j, i]
        for i in range(s + 1, j + 1):
            entry = table[j, i] * (1 if i == j else 2)
            for r in range(n):
                leverages[r] -= entry * data[i, r] * data[j, r]
    for r in range(n):
        weight = 1 / max(1 - more * leverages[r], 1e-30)
        rows[s + 1, r] = weight if all_free or before[r] > 0 else -1.0


@bare_kernel
def _subtract_row(s: int, table: Array, data: Array, r: int, work: Array, out: Array) -> float:
    """Write the table without row r, and return one less the row's leverage."""
    left = 1.0
    for i in range(2 * s + 1):
        work[i] = data[i, r] if i <= s else 0.0
        for j in range(s + 1, 2 * s + 1):
            work[i] -= data[j, r] * table[j, i]
        left -= work[i] * data[i, r] if i > s else 0.0
    for i in range(2 * s + 1):
        factor = work[i] / left
        for j in range(2 * s + 1):
            out[i, j] = table[i, j] - factor * work[j]
    return left


@bare_kernel
def _sum_rows(
    s: int,
    data: Array,
    sizes: Array,
    support: Index,
    ridge: float,
    trimmed: Index,
    table: Array,
    diagonal: Array,
) -> float:
    """Make a table from the kept rows. Returns their sum of `sizes`, or −1 if it is singular."""
    n, kept, mass = len(sizes), data[-1], 0.0
    for r in range(n):
        kept[r] = 1.0
    for r in trimmed:
        kept[r] = 0.0
    for r in range(n):
        mass += kept[r] * sizes[r]
    for i in range(2 * s + 1):
        for j in range(i + 1):
            total = 0.0 if i != j or i <= s else ridge if support[i - s - 1] >= 0 else 1.0
            for r in range(n):
                total += kept[r] * data[i, r] * data[j, r]
            table[i, j] = table[j, i] = diagonal[i] = total
    for i in range(s + 1, 2 * s + 1):
        if not table[i, i] > 1e-10 * diagonal[i]:
            return -1.0
        sweep(table, i)
    return mass


@bare_kernel
def _write(
    s: int,
    swept: Array,
    support: Index,
    faces: Array,
    face: int,
    l1: float,
    work: Array,
    signs: Index,
    centre: Array,
    cost: Array,
) -> bool:
    """Store the forms inside the ball (`face` −1) or on a face. False if that face is a repeat."""
    for j in range(s):
        signs[j] = 0 if face < 0 or support[j] < 0 else faces[face, j]
        if face >= 0 and support[j] < 0 and faces[face, j] < 0:
            return False
    for i in range(s + 1):
        for j in range(s):
            centre[j, i] = swept[s + 1 + j, i]
        for j in range(s + 1):
            cost[j, i] = swept[j, i]
    if face < 0:
        return True
    stiffness = 0.0
    for j in range(s):
        work[j] = 0.0  # G⁻¹·signs
        for i in range(s):
            work[j] -= swept[s + 1 + j, s + 1 + i] * signs[i]
        stiffness += work[j] * signs[j]
    for i in range(s + 1):
        work[s + i] = -l1 if i == s else 0.0  # how far the free centre overshoots the face
        for j in range(s):
            work[s + i] += signs[j] * centre[j, i]
    for i in range(s + 1):
        for j in range(s):
            centre[j, i] -= work[j] * work[s + i] / stiffness
        for j in range(s + 1):
            cost[j, i] += work[s + j] * work[s + i] / stiffness
    return True
