"""List the patterns of a regression that can be optimal somewhere in a box of one slice."""

from typing import NamedTuple

import numpy as np

from pessopt.arrays import Array, Index
from pessopt.solvers.critic.exact.forms import (
    INSIDE,
    OUTSIDE,
    ROUNDING,
    Axes,
    Regions,
    ceiling,
    cost_at,
    l1_range,
    least_excess,
)
from pessopt.solvers.jit import bare_entry, bare_kernel
from pessopt.solvers.kernels import insert_largest, sweep

SINGULAR, TOO_MANY, IMPRECISE = -1, -2, -3
# Subtracting a row magnifies rounding, so below this share of the digits the rows are summed anew.
_LEAST_TRUST = 1 / 32


class Listing(NamedTuple):
    """One step's regression over a box. Z and Y are divided by √N.

    The listing is quickest when the likeliest support and the largest residuals come first.
    """

    Z: Array  # (N, d)
    Y: Array  # (N, s + 1): the targets, as forms
    sizes: Array  # (N,) each target's greatest square on the box
    supports: Index  # short ones come last, padded with −1, and matter only on faces
    faces: Array
    ridge: float
    l1: float
    mid: Array
    half: Array
    pull: Array
    slack: float
    roof: Array  # the cost of some feasible centre; the listing lowers it


@bare_entry
def list_patterns(
    axes: Axes, listing: Listing, out: Regions, most: int, tables: Array, work: Array, path: Index
) -> tuple[int, int]:
    """Write the patterns that the cheapest so far does not beat on the whole box.

    Returns how many, or TOO_MANY if `out` fills or `most` are examined, and the number examined.
    With m = 2s + 1, `tables` (K + 1, m, m), `work` (N + 6, m + K) and `path` (2, K + 1) are room
    to work in.
    """
    Z, Y, sizes, supports, faces, ridge, l1, mid, half, pull, slack, roof = listing
    n, s, trim = len(Z), len(axes), len(tables) - 1
    # Depth first over the trimmed rows. `tables[k]` is the swept Gram matrix without the first k
    # of them, `excess[k]` what its cost has to lose, and `mass[k]` its targets' sum of squares.
    data, row, excess, mass = work[:n], work[n], work[n + 1], work[n + 2]
    trimmed, last, trust, scratch = path[0], path[1], work[n + 3], work[n + 4 :]
    # A pattern that merely ties with the known point follows the optimum more closely.
    best, binds = cost_at(axes, roof, mid) * (1 + 1e-6) + slack, False
    count = examined = 0
    for t in range(len(supports)):
        support = supports[t]
        short = support[s - 1] < 0
        if short and not binds:
            break
        for i in range(n):
            for j in range(s):
                data[i, j] = Z[i, support[j]] if support[j] >= 0 else 0.0
            for j in range(s + 1):
                data[i, s + j] = Y[i, j]
        k, trimmed[0] = 0, -1
        while k or trimmed[0] < 0:
            table, fresh = tables[k], k == 0
            if k:
                square, leverage = _row_terms(axes, tables[k - 1], data[trimmed[k]], mid, half, row)
                examined += 1
                mass[k] = mass[k - 1] - sizes[trimmed[k]]
                trust[k] = trust[k - 1] * (1 - leverage) * mass[k] / mass[k - 1]
                fresh = not trust[k] > _LEAST_TRUST
                if k == trim and square < excess[k - 1] * (1 - leverage - 1e-6):
                    k = _advance(trimmed, last, k)
                    continue
                for i in range(0 if fresh else 2 * s + 1):
                    factor = row[i] / (1 - leverage)
                    for j in range(2 * s + 1):
                        table[i, j] = tables[k - 1, i, j] - factor * row[j]
            if fresh:
                mass[k] = _sum_rows(axes, data, sizes, support, ridge, trimmed[: k + 1], table, row)
                trust[k], examined = 1.0, examined + n
                if mass[k] < 0:
                    return SINGULAR, examined
            for face in range(-1, len(faces)):
                examined += 3
                if examined > most or count == len(out.costs):
                    return TOO_MANY, examined
                centre, cost, signs = out.centres[count], out.costs[count], out.signs[count]
                if not _write(axes, table, support, faces, face, l1, row, signs, centre, cost):
                    continue
                excess[k] = least_excess(axes, cost, roof, mid, half) - slack
                if k < trim:
                    excess[k] -= ROUNDING * mass[k]
                    break
                least = greatest = 0.0
                if l1 < np.inf:
                    least, _, greatest = l1_range(axes, centre, mid, half)
                if face >= 0 and excess[k] <= 0:
                    miss = -l1  # how far rounding has left the centre from its face
                    for j in range(s):
                        miss += signs[j] * centre[j, s]
                    if abs(miss) > 1e-9 * l1:
                        return IMPRECISE, examined
                if excess[k] <= 0 and least <= l1 * OUTSIDE and not (short and face < 0):
                    value = cost_at(axes, cost, mid)
                    if value < best and ceiling(axes, centre, cost, mid, half, pull, l1, roof):
                        best = value
                    for i in range(s):
                        out.supports[count, i] = support[i]
                    for i in range(trim):
                        out.trimmed[count, i] = trimmed[i + 1]
                    count += 1
                if face < 0 and (excess[k] > 0 or greatest <= l1 * INSIDE):
                    break  # the faces cost more still, or are never reached
                binds = True
            if k < trim:
                first, more = trimmed[k] + 1, trim - k
                trimmed[k + 1], last[k + 1] = first - 1, n - more
                if more > 1 and excess[k] > 0:
                    last[k + 1] = (
                        first
                        - 1
                        + _last_start(
                            axes, table, data[first:], more, excess[k], mid, half, row, scratch
                        )
                    )
                    examined += n - first
                k += 1
            k = _advance(trimmed, last, k)
    return count, examined


@bare_kernel
def _advance(trimmed: Index, last: Index, k: int) -> int:
    """Move to the next row at depth k, or at the deepest depth that has one. 0 if none has."""
    while k and trimmed[k] >= last[k]:
        k -= 1
    trimmed[k] += 1
    return k


@bare_kernel
def _sum_rows(
    axes: Axes,
    data: Array,
    sizes: Array,
    support: Index,
    ridge: float,
    trimmed: Index,
    table: Array,
    diagonal: Array,
) -> float:
    """Sweep the kept rows' Gram matrix. Returns their sum of `sizes`, or −1 if it is singular."""
    s, mass, k = len(axes), 0.0, 1
    for i in range(2 * s + 1):
        for j in range(2 * s + 1):
            table[i, j] = 0.0 if i != j or i >= s else ridge if support[i] >= 0 else 1.0
    for r in range(len(data)):
        if k < len(trimmed) and trimmed[k] == r:
            k += 1
            continue
        mass += sizes[r]
        for i in range(2 * s + 1):
            for j in range(2 * s + 1):
                table[i, j] += data[r, i] * data[r, j]
    for i in range(s):
        diagonal[i] = table[i, i]
    for i in range(s):
        if not table[i, i] > 1e-10 * diagonal[i]:
            return -1.0
        sweep(table, i)
    return mass


@bare_kernel
def _row_terms(
    axes: Axes, table: Array, data: Array, mid: Array, half: Array, out: Array
) -> tuple[float, float]:
    """One row's greatest squared residual on the box, and its leverage h.

    Trimming the row takes out·outᵀ/(1 − h) from the table.
    """
    s = len(axes)
    for i in range(2 * s + 1):
        total = 0.0 if i < s else data[i]
        for j in range(s):
            total -= data[j] * table[j, i]
        out[i] = total
    middle, swing, leverage = out[2 * s], 0.0, 0.0
    for i in range(s):
        middle += out[s + i] * mid[i]
        swing += abs(out[s + i]) * half[i]
        leverage += out[i] * data[i]
    return (abs(middle) + swing) ** 2, leverage


@bare_kernel
def _last_start(
    axes: Axes,
    table: Array,
    data: Array,
    more: int,
    excess: float,
    mid: Array,
    half: Array,
    row: Array,
    top: Array,
) -> int:
    """How many of these rows could be the first of `more` whose trimming saves `excess`.

    Trimming rows with residuals e and leverages that sum to θ < 1 saves at most ‖e‖²/(1 − θ).
    """
    for i in range(more):
        top[0, i] = top[1, i] = 0.0  # the largest squared residuals and leverages so far
    for r in range(len(data) - 1, -1, -1):
        square, leverage = _row_terms(axes, table, data[r], mid, half, row)
        if square <= top[0, more - 1] and leverage <= top[1, more - 1]:
            continue
        insert_largest(top[0], more, square)
        insert_largest(top[1], more, leverage)
        saving = theta = 0.0
        for i in range(more):
            saving += top[0, i]
            theta += top[1, i]
        if saving >= excess * (1 - theta - 1e-6):
            return min(r, len(data) - more) + 1
    return 0


@bare_kernel
def _write(
    axes: Axes,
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
    s = len(axes)
    for j in range(s):
        signs[j] = 0 if face < 0 or support[j] < 0 else faces[face, j]
        if face >= 0 and support[j] < 0 and faces[face, j] < 0:
            return False
    for i in range(s + 1):
        for j in range(s):
            centre[j, i] = swept[j, s + i]
        for j in range(s + 1):
            cost[j, i] = swept[s + j, s + i]
    if face < 0:
        return True
    stiffness = 0.0
    for j in range(s):
        work[j] = 0.0  # G⁻¹·signs
        for i in range(s):
            work[j] -= swept[j, i] * signs[i]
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
