"""A bound on the trimmed norm of the residual r = Σ v_k·basis_k, for all v in a box.

The target's coefficient v_y ≥ 0 is a coordinate like the others, so a bounded box can hold
unbounded weights. The claim to prove is ‖r_kept‖ ≥ level·v_y for every choice of kept rows.
For any vector u and ν > 0, Cauchy–Schwarz and 2ab ≤ a² + b² reduce it to

    Σ_kept (uᵢrᵢ − β·v_y·uᵢ²) − β·v_y·ν² ≥ 0,    β = level / 2ν.

Each term is linear in v, so the least sum over kept rows is concave, and least at a corner.
"""

import numpy as np

from pessopt.arrays import Array
from pessopt.solvers.jit import inner_kernel
from pessopt.solvers.regression.search.rows import select

# Rows of `by_row`: the residual at the centre, its squared spread over the box, u, the terms.
RESIDUAL, SPREAD, DUAL, TERM, CORNER, SPARE = range(6)
# Rows of `by_column`: the slope of the terms that are never trimmed (then their value at the
# centre), and the slope of all the terms kept at the centre (then their value); a tour's state.
FIXED, GRADIENT, SIDE, STEP = range(4)


@inner_kernel
def evaluate_centre(basis: Array, m: int, n: int, low: Array, high: Array, by_row: Array) -> None:
    for i in range(n):
        by_row[RESIDUAL, i] = by_row[SPREAD, i] = 0.0
    for k in range(m):
        centre, half = (low[k] + high[k]) / 2, (high[k] - low[k]) / 2
        for i in range(n):
            by_row[RESIDUAL, i] += centre * basis[k, i]
            by_row[SPREAD, i] += (half * basis[k, i]) ** 2


@inner_kernel
def linearise(
    basis: Array,
    shape: tuple[int, int, int, int, int],
    low: Array,
    high: Array,
    level: float,
    by_row: Array,
    by_column: Array,
    slopes: Array,
) -> tuple[float, float]:
    """Choose u, and write each term's value at the centre and its change along each side.

    `shape` is (columns, the target's position, free rows, all rows, rows to trim). Returns the
    largest kept term, and an estimate of the trimmed sum of squares at the centre.
    """
    m, y, free, n, trim = shape
    v_y = (low[y] + high[y]) / 2
    noise = (level * v_y) ** 2 / (n - trim) + 1e-100
    for i in range(n):
        # The residual itself is best in a small box, and its sign in a large one.
        r, spread = by_row[RESIDUAL, i], by_row[SPREAD, i]
        by_row[DUAL, i] = u = r / (noise + abs(r) * np.sqrt(spread) / 4 + spread / 10)
        by_row[TERM, i] = by_row[SPARE, i] = u * r
    edge = select(by_row[SPARE], free, free - trim - 1) if trim > 0 else np.inf
    count = 0.0
    for i in range(free):
        by_row[SPARE, i] = 1.0 if by_row[TERM, i] <= edge else 0.0
        count += by_row[SPARE, i]
    if count > free - trim:  # rows that tie at the edge share the places left
        ties = 0.0
        for i in range(free):
            ties += by_row[TERM, i] == edge
        for i in range(free):
            if by_row[TERM, i] == edge:
                by_row[SPARE, i] = 1 - (count - free + trim) / ties
    for i in range(free, n):
        by_row[SPARE, i] = 1.0
    norm, cost = 1e-200, 0.0
    for i in range(n):
        norm += by_row[SPARE, i] * by_row[DUAL, i] ** 2
        cost += by_row[SPARE, i] * by_row[RESIDUAL, i] ** 2
    beta = level / (2 * np.sqrt(norm))
    for i in range(n):  # beyond this size, u lowers its own term
        r = by_row[RESIDUAL, i]
        if 2 * beta * v_y * abs(by_row[DUAL, i]) > abs(r):
            by_row[DUAL, i] = r / (2 * beta * v_y)
        by_row[TERM, i] = by_row[DUAL, i] * r
    for k in range(m + 1):
        if k < m:
            half = (high[k] - low[k]) / 2
            charge = beta * half if k == y else 0.0
        else:
            half, charge = 0.0, beta * v_y
        fixed = gradient = -charge * norm
        if k == m:
            edge = -np.inf
            for i in range(n):
                by_row[TERM, i] -= charge * by_row[DUAL, i] ** 2
                gradient += by_row[SPARE, i] * by_row[TERM, i]
            for i in range(free):
                edge = max(edge, by_row[SPARE, i] * by_row[TERM, i])
            for i in range(free, n):
                fixed += by_row[TERM, i]
        elif half > 0:
            for i in range(n):
                u = by_row[DUAL, i]
                slopes[k, i] = slope = u * (half * basis[k, i] - charge * u)
                gradient += by_row[SPARE, i] * slope
            for i in range(free, n):
                fixed += slopes[k, i]
        by_column[FIXED, k], by_column[GRADIENT, k] = fixed, gradient
    return edge, cost


@inner_kernel
def lowest_corner(
    shape: tuple[int, int, int, int, int],
    low: Array,
    high: Array,
    stretch: float,
    edge: float,
    enough: float,
    by_row: Array,
    by_column: Array,
    slopes: Array,
) -> tuple[float, int]:
    """Bound the sum over the box, stretched about its centre; also count the passes made.

    For any τ, the kept terms sum to at least Σ min(term, τ) − trim·τ. A corner that falls short
    of `enough` gets its best τ; one that is still negative then ends the tour.
    """
    m, _, free, _, trim = shape
    fixed, sides, tangent = by_column[FIXED, m], 0, by_column[GRADIENT, m]
    for k in range(m):
        tangent -= stretch * abs(by_column[GRADIENT, k])
    if trim == 0 or (tangent < 0 and enough == 0):  # a concave function lies below its tangent
        return tangent - 1e-12 * abs(by_column[GRADIENT, m]), 0
    for i in range(free):
        by_row[CORNER, i] = by_row[TERM, i]
    for k in range(m):
        if high[k] > low[k]:
            step = -stretch if by_column[GRADIENT, k] > 0 else stretch
            by_column[SIDE, sides], by_column[STEP, sides] = k, step
            sides += 1
            fixed += step * by_column[FIXED, k]
            for i in range(free):
                by_row[CORNER, i] += step * slopes[k, i]
    lowest, passes = np.inf, 0
    for corner in range(1 << sides):
        k, step = 0, 0.0
        if corner > 0:  # a Gray code: one side flips at a time
            side = 0
            while not corner >> side & 1:
                side += 1
            k, step = int(by_column[SIDE, side]), -2 * by_column[STEP, side]
            by_column[STEP, side] = step / 2
            fixed += step * by_column[FIXED, k]
            for i in range(free):
                by_row[CORNER, i] += step * slopes[k, i]
        total = 0.0
        for attempt in range(2):
            total = fixed - trim * edge - 1e-12 * free * (1 + abs(edge))
            for i in range(free):
                term = by_row[CORNER, i]
                total += term if term < edge else edge
            passes += 1
            if attempt == 1 or total >= min(enough, lowest):
                break
            for i in range(free):
                by_row[SPARE, i] = by_row[CORNER, i]
            edge = select(by_row[SPARE], free, free - trim - 1)
            passes += 12
        if not total >= lowest:
            lowest = total
        if not lowest >= 0 and enough == 0:
            break
    return lowest, passes
