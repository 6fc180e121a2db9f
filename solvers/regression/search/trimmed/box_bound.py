"""A bound on the trimmed cost over a box of coefficients v, whose residual is r = Σ v_k·basis_k.

The target has a coefficient t ≥ 0 like the others, so a bounded box can hold unbounded weights.
The claim to prove is ‖r_kept‖² ≥ cutoff·t² for every choice of kept rows. For any dual vector u,
r²/t ≥ 2ur − tu², so it is enough that the *margin*

    Σ_kept uᵢ·(2rᵢ − t·uᵢ) − cutoff·t

is never negative. Each term is linear in v, so the least sum over kept rows is concave, and is
least at a corner. For any τ, that sum is at least Σ min(term, τ) − trim·τ. No proof rests on
how u and τ are chosen.
"""

from typing import NamedTuple

import numpy as np

from pessopt.arrays import Array
from pessopt.solvers.jit import bare_kernel
from pessopt.solvers.regression.search.rows import select
from pessopt.solvers.regression.search.trimmed.nodes import MAX_BOX_COLUMNS, Single

# Rows of `by_row`: the residual at the centre, its variance over the box, u, the terms at the
# centre, how far each term can move, the share of each row that is kept, and three spare ones.
RESIDUAL, SPREAD, DUAL, TERM, REACH, KEEP, SPARE, MOVED, STEP = range(9)
# Rows of `by_column`: the box; the point at which u is fitted; the margin's change from the
# centre to each side, from the rows that cannot be trimmed and from all the kept ones; spares.
CENTRE, HALF, ANCHOR, FIXED, GRADIENT, SIDE, SIGN = range(7)
GAPS, MOVES, SLOPES = 0, 1, 3  # rows of `single`
SINGLE_ROUNDING = 1.2e-7  # twice the unit roundoff of single precision
_CUT = 0.42  # of the way from a box's anchor to its farther side; 0.3 and 0.5 were slower


class Layout(NamedTuple):
    columns: int
    target: int  # its position among the columns
    free: int  # the first rows, which may be trimmed
    data: int  # the rows before the ridge's
    rows: int
    trim: int


@bare_kernel
def evaluate_centre(
    basis: Array, at: Layout, share: float, by_row: Array, by_column: Array
) -> tuple[float, float]:
    """Add the box's variance to SPREAD. Returns the centre's cost and largest kept residual."""
    for i in range(at.rows):
        by_row[RESIDUAL, i] = 0.0
    for k in range(at.columns):
        centre, half = by_column[CENTRE, k], by_column[HALF, k]
        for i in range(at.rows):
            by_row[RESIDUAL, i] += centre * basis[k, i]
            by_row[SPREAD, i] += (half * basis[k, i]) ** 2 / share
    for i in range(at.rows):
        by_row[SPARE, i] = abs(by_row[RESIDUAL, i])
    edge, cost = select(by_row[SPARE], at.free, at.free - at.trim - 1), 0.0
    for i in range(at.free - at.trim):
        cost += by_row[SPARE, i] ** 2
    for i in range(at.free, at.rows):
        cost += by_row[SPARE, i] ** 2
    return cost, edge


@bare_kernel
def choose_dual(
    basis: Array,
    at: Layout,
    cutoff: float,
    edge: float,
    others: tuple[float, float],
    by_row: Array,
    by_column: Array,
) -> None:
    """Take u from the residual at the box's lowest point, flattened where rows may be trimmed.

    The formula is fitted to the u that maximises a row's expected term when its residual has
    normal noise. Where the margin is zero, ‖u_kept‖² is the cutoff, which fixes the scale.
    Features outside the box claim the lesser of an amount and a share of that, given as `others`.
    STEP receives the factor by which each row was flattened.
    """
    t, blur = by_column[CENTRE, at.target], 0.0
    for i in range(at.rows):
        by_row[MOVED, i] = by_row[RESIDUAL, i]
        by_row[KEEP, i] = by_row[STEP, i] = 1.0
    edge += 1e-3 * t * np.sqrt(cutoff / at.rows) + 1e-100
    for i in range(at.free):
        over, spread = abs(by_row[RESIDUAL, i]) - edge, by_row[SPREAD, i]
        by_row[KEEP, i] = 1.0 if over <= 0 else spread / (2 * (spread + over * over))
        blur += min(spread, edge * edge)
    unit = 1 / (edge * (0.6 + 0.4 / (1 + 8 * blur / (at.free * edge * edge))))
    for anchored in range(2):
        norm, room = 1e-200, 1e-200
        for i in range(at.data):
            size, spread = abs(by_row[MOVED, i]) * unit, by_row[SPREAD, i] * unit * unit
            # The last part keeps an outlier's term within a hundred times the threshold.
            damping = size * (size + spread * (6 + size / 2) + size * size * size / 2500)
            by_row[STEP, i] = 1 / np.sqrt(max(1.0, damping))
            norm += by_row[KEEP, i] * (by_row[STEP, i] * by_row[MOVED, i]) ** 2
        for i in range(at.data, at.rows):
            room += (by_row[MOVED, i] / t) ** 2
        penalty_scale, room = min(1.0, np.sqrt(cutoff / room)) / t, max(cutoff - room, cutoff / 10)
        scale = np.sqrt((room - min(others[0], room * others[1])) / norm)
        for i in range(at.rows):
            weight = min(scale * by_row[STEP, i], 1 / t) if i < at.data else penalty_scale
            by_row[DUAL, i] = weight * by_row[MOVED, i]
            by_row[SPARE, i] = weight * by_row[KEEP, i]
        for k in range(0 if anchored else at.columns):
            half, slope, curve = by_column[HALF, k] * (k != at.target), 0.0, 1e-200
            for i in range(at.rows if half > 0 else 0):
                slope += by_row[SPARE, i] * basis[k, i] * by_row[MOVED, i]
                curve += by_row[SPARE, i] * basis[k, i] * basis[k, i]
            step = max(-half, min(half, -0.9 * slope / curve))
            by_column[ANCHOR, k] = by_column[CENTRE, k] + step
            for i in range(at.rows if half > 0 else 0):
                by_row[MOVED, i] += step * basis[k, i]


@bare_kernel
def cut_of(at: Layout, by_column: Array, side: int) -> float:
    """Where to divide a side. The hardest points lie around the anchor, so the cut spares them."""
    anchor, centre, half = by_column[ANCHOR, side], by_column[CENTRE, side], by_column[HALF, side]
    far = centre + half if anchor < centre else centre - half
    return float(centre if side == at.target else anchor + _CUT * (far - anchor))


@bare_kernel
def linearise(
    basis: Array, at: Layout, cutoff: float, by_row: Array, by_column: Array, single: Single
) -> tuple[float, float]:
    """Write the terms and their slopes. Returns the margin at the centre, and τ there.

    The entry of FIXED after the last column is the part of the margin that is never trimmed.
    """
    t = by_column[CENTRE, at.target]
    for i in range(at.rows):
        u = by_row[DUAL, i]
        by_row[TERM, i] = by_row[SPARE, i] = u * (2 * by_row[RESIDUAL, i] - t * u)
        by_row[REACH, i] = 0.0
    edge, fixed = select(by_row[SPARE], at.free, at.free - at.trim - 1), -cutoff * t
    for i in range(at.free, at.rows):
        fixed += by_row[TERM, i]
    margin = by_column[FIXED, at.columns] = fixed
    for i in range(at.free - at.trim):
        margin += by_row[SPARE, i]
    for i in range(at.free):
        by_row[KEEP, i] = by_row[TERM, i] <= edge
    for k in range(at.columns):
        half, own = by_column[HALF, k], 1.0 * (k == at.target)
        fixed, gradient = -cutoff * half * own, 0.0
        for i in range(at.free if half > 0 else 0):
            u = by_row[DUAL, i]
            single[SLOPES + k, i] = slope = half * u * (2 * basis[k, i] - own * u)
            by_row[REACH, i] += abs(slope)
            gradient += by_row[KEEP, i] * slope
        for i in range(at.free, at.rows):
            u = by_row[DUAL, i]
            fixed += half * u * (2 * basis[k, i] - own * u)
        by_column[FIXED, k], by_column[GRADIENT, k] = fixed, fixed + gradient
    return margin, edge


@bare_kernel
def clip_gaps(at: Layout, edge: float, stretch: float, by_row: Array, single: Single) -> float:
    """The constant c with Σ min(term + move, τ) − trim·τ = c + Σ min(move, gap), and the gaps.

    No move exceeds `stretch` times its REACH. Clipping the gaps to that keeps the rounding of
    single precision in proportion to the moves.
    """
    constant = -at.trim * edge
    for i in range(at.free):
        reach = stretch * by_row[REACH, i]
        single[GAPS, i] = max(-reach, min(reach, edge - by_row[TERM, i]))
        constant += min(by_row[TERM, i], edge + reach)
    return constant


@bare_kernel
def lowest_corner(
    at: Layout,
    margin: float,
    edge: float,
    share: float,
    by_row: Array,
    by_column: Array,
    single: Single,
) -> tuple[float, int]:
    """The least margin over the box, and the passes over the rows that this took.

    The box takes only a `share` of Jensen's inequality, so it is stretched by the inverse. Too
    many sides are toured in blocks, which divide that share. A negative margin ends the tour.
    """
    sides, reach, tangent = 0, 1e-30, margin
    for k in range(at.columns):
        by_column[SIDE, sides] = k
        sides += by_column[HALF, k] > 0
        tangent -= abs(by_column[GRADIENT, k])
    for i in range(at.free):
        reach += by_row[REACH, i]
    if not (tangent >= 0 and reach < 1e30 * share) and sides > 0:  # it lies below its tangent
        return -1.0, 0
    blocks = (sides + MAX_BOX_COLUMNS - 1) // MAX_BOX_COLUMNS
    stretch, lowest, passes = blocks / share, margin, 0
    for block in range(blocks):
        first = block * sides // blocks
        count, fixed = (block + 1) * sides // blocks - first, by_column[FIXED, at.columns]
        fixed -= SINGLE_ROUNDING * (at.free + (1 << count) + 8) * stretch * reach
        constant, worst = clip_gaps(at, edge, stretch, by_row, single), -np.inf
        for i in range(at.free):
            single[MOVES, i] = 0
        # The first steps go out to the corner that looks lowest. A Gray code visits the others.
        for corner in range(1 - count, 1 << count):
            side = max(-corner, 0)
            while corner > 0 and not corner >> side & 1:
                side += 1
            k = int(by_column[SIDE, first + side])
            rising = by_column[SIGN if corner > 0 else GRADIENT, k] > 0
            by_column[SIGN, k] = -1.0 if rising else 1.0
            step = by_column[SIGN, k] * stretch * (1 + (corner > 0))
            fixed += step * by_column[FIXED, k]
            for attempt in range(2):
                total, move = np.float32(0), np.float32(step)
                for i in range(at.free):
                    single[MOVES, i] += move * single[SLOPES + k, i]
                    total += min(single[MOVES, i], single[GAPS, i])
                passes += 1
                drop = (margin - fixed - constant - total) / stretch
                matters = drop > worst and (share < 1 or drop > margin)
                if attempt == 1 or corner < 0 or not matters:
                    break
                for i in range(at.free):  # this corner gets its own τ
                    by_row[SPARE, i] = by_row[TERM, i] + single[MOVES, i]
                edge = select(by_row[SPARE], at.free, at.free - at.trim - 1)
                constant, step = clip_gaps(at, edge, stretch, by_row, single), 0.0
                passes += 24
            if corner >= 0:
                if not drop <= margin:
                    return -1.0, passes
                worst = max(worst, drop)
        lowest -= worst
    return lowest, passes
