"""Branch and bound on the weights of one support, in whitened, homogeneous coordinates.

Up to scale, every point lies on a face of the cube around the origin, so the search starts from
those faces and needs no bound on the weights. A box ends by the bound in `box_bound`, or by
handing its few undecided rows to `by_rows`.
"""

import numpy as np

from pessopt.arrays import Array, Index
from pessopt.solvers.jit import bare_entry, bare_kernel
from pessopt.solvers.regression.search.rows import select
from pessopt.solvers.regression.search.trimmed.basis import (
    gather,
    invert,
    list_rows,
    orthonormalise,
)
from pessopt.solvers.regression.search.trimmed.box_bound import (
    CENTRE,
    FIXED,
    GRADIENT,
    HALF,
    MOVED,
    RESIDUAL,
    SIDE,
    SPARE,
    SPREAD,
    TERM,
    Layout,
    choose_dual,
    cut_of,
    evaluate_centre,
    linearise,
    lowest_corner,
)
from pessopt.solvers.regression.search.trimmed.nodes import (
    BOX,
    CEILING,
    COUNT,
    CUTOFF,
    HALVINGS,
    HEADER,
    KEPT,
    KIND,
    NODES,
    OPEN,
    QUOTA,
    ROWS,
    SHARE,
    TRIMMED,
    WORK,
    Workspace,
    choose,
    push,
)
from pessopt.solvers.regression.search.trimmed.table import Table

_NARROW = 0.25  # a wider box decides too few rows to be worth the count
_NARROWEST = 2.0 ** (1 - HALVINGS)
_AT_INFINITY = 2.0**-8  # an open box this narrow that touches t = 0 may never close


@bare_entry
def search_boxes(
    table: Table,
    price: Array | None,
    stack: Array,
    top: int,
    tally: Array,
    work: Workspace,
    improving: bool,
) -> int:
    """Search the top node's box, or all of space; push what is left and return the new top.

    If `improving`, a centre that beats the cutoff is pushed as a leaf, and the search pauses.
    """
    node, order, basis, factor, inverse, by_row, by_column, single, boxes = work
    top -= 1
    for i in range(len(node)):
        node[i] = stack[top, i]
    total, p, cutoff = table.columns.shape[1], int(node[COUNT]), min(tally[CUTOFF], node[CEILING])
    m, at, base = p + 1, HEADER + total + p + 1, top
    free, rows, trim = list_rows(node, total, table.trim, order)
    size, weight = by_row[SPARE], by_row[MOVED]
    n = gather(table, node, order, rows, basis, size, by_column[SIDE])
    for i in range(n):
        outlying = (max(size[i], abs(basis[p, i])) / 6) ** 2
        weight[i] = table.trust[order[i]] / (1 + outlying) if i < free else 1.0
    left = orthonormalise(basis, p, n, weight, size, by_column[SIDE], factor)
    unit = np.sqrt(max(left, table.unit))
    for i in range(n):
        basis[p, i] /= unit
    factor[p, p] = unit
    priced = False
    if price is not None:
        priced = invert(factor, p, inverse)
        improving &= priced
        for j in range(p):
            for k in range(m):
                inverse[j, k] *= price[int(node[at - m + j])] * unit
    depth = _first_boxes(node, at, m, factor, boxes)
    cutoff, layout = cutoff / unit**2, Layout(m, p, free, rows, n, trim)
    tally[WORK] += 200 + n * m * m / 2
    low, high = node[at : at + m], node[at + m : at + 2 * m]
    paused = False
    while depth > 0:
        depth -= 1
        for k in range(2 * m):
            node[at + k] = boxes[depth, k]
        node[SHARE], node[KIND] = boxes[depth, 2 * m], BOX
        if paused or tally[WORK] > tally[QUOTA] or top + len(boxes) + 4 > len(stack):
            top = push(stack, top, node, at + 2 * m)
            paused = True
            continue
        tally[NODES] += 1
        if low[p] < high[p] and n > free:
            least = _least_fixed_norm(basis, m, free, n, low, high) / np.sqrt(cutoff)
            if least > high[p]:
                continue
            low[p] = max(low[p], least)
        for k in range(m):
            by_column[CENTRE, k], by_column[HALF, k] = (
                (low[k] + high[k]) / 2,
                (high[k] - low[k]) / 2,
            )
        for i in range(n):
            by_row[SPREAD, i] = 0.0
        cost, edge = evaluate_centre(basis, layout, 1.0, by_row, by_column)
        choose_dual(basis, layout, cutoff, edge, (0.0, 0.0), by_row, by_column)
        margin, edge = linearise(basis, layout, cutoff, by_row, by_column, single)
        excess = 0.0
        if price is not None and priced:
            excess, margin = _charge_for_ball(inverse, m, margin, by_column)
        lowest, passes = lowest_corner(layout, margin, edge, 1.0, by_row, by_column, single)
        tally[WORK] += 250 + n * (14 + 2 * m) + passes * (8 + free / 10)
        if lowest >= 0 or excess == np.inf:
            continue
        side = p
        for k in range(p):
            if high[k] - low[k] > high[side] - low[side]:
                side = k
        width = high[side] - low[side]
        if low[p] == 0 and width <= _AT_INFINITY:
            # Too few rows pin this direction down. Settle the row that it moves most, and restart.
            row = 0
            for i in range(free):
                if abs(by_row[RESIDUAL, i]) > abs(by_row[RESIDUAL, row]):
                    row = i
            for below in range(depth):
                node[SHARE] += boxes[below, 2 * m]
            node[SHARE], node[KIND], node[HEADER + order[row]] = node[SHARE] / 2, OPEN, KEPT
            push(stack, base, node, at)
            node[HEADER + order[row]] = TRIMMED
            return push(stack, base + 1, node, at)
        if width <= _NARROW:
            push(stack, top, node, at)
            ways = _mark_rows(basis, layout, by_row, by_column, order, stack[top])
            tally[WORK] += n * (10 + m)
            if ways <= 2 ** (p + 4) or width <= _NARROWEST:
                stack[top, KIND] = ROWS
                top += 1
                continue
        better = cost < cutoff * by_column[CENTRE, p] ** 2 and excess <= 0
        if better and improving:
            push(stack, top, node, at)
            _mark_centre(by_row, free, trim, order, stack[top])
            top += 1
            paused = True
        middle = cut_of(layout, by_column, side)
        upper_first = by_column[GRADIENT, side] < 0
        for child in range(2):
            for k in range(2 * m):
                boxes[depth, k] = node[at + k]
            boxes[depth, side if upper_first == (child == 1) else m + side] = middle
            boxes[depth, 2 * m] = node[SHARE] / 2
            depth += 1
    # Leaves go on top of the paused boxes, so that a better point is known before they resume.
    for i in range(base, top if paused else base):
        if stack[i, KIND] == OPEN:
            for k in range(at + 2 * m):
                stack[i, k], stack[top - 1, k] = stack[top - 1, k], stack[i, k]
            break
    return top


@bare_kernel
def _first_boxes(node: Array, at: int, m: int, factor: Array, boxes: Array) -> int:
    if node[KIND] == BOX:
        for k in range(2 * m):
            boxes[0, k] = node[at + k]
        boxes[0, 2 * m] = node[SHARE]
        return 1
    depth = 0
    for face in range(2 * m - 1):
        fixed = m - 1 - (face + 1) // 2
        if factor[fixed, fixed] != 0:
            for k in range(m):
                boxes[depth, m + k] = factor[k, k] != 0
                boxes[depth, k] = -boxes[depth, m + k] if k < m - 1 else 0.0
            boxes[depth, fixed] = boxes[depth, m + fixed] = -1.0 if face % 2 else 1.0
            boxes[depth, 2 * m] = node[SHARE] / (2 * m - 1)
            depth += 1
    return depth


@bare_kernel
def _least_fixed_norm(basis: Array, m: int, free: int, n: int, low: Array, high: Array) -> float:
    """A bound over the box on the norm of the rows that cannot be trimmed."""
    total = 0.0
    for i in range(free, n):
        centre = reach = 0.0
        for k in range(m):
            centre += (low[k] + high[k]) * basis[k, i]
            reach += (high[k] - low[k]) * abs(basis[k, i])
        total += max(0.0, abs(centre) - reach * (1 + 1e-9)) ** 2
    return float(np.sqrt(total) / 2)


@bare_kernel
def _charge_for_ball(
    inverse: Array, m: int, margin: float, by_column: Array
) -> tuple[float, float]:
    """Add a multiple of signs·w − t, which is at most 0 in the ℓ1 ball, to flatten the bound.

    Returns the centre's excess over the ball, or infinity if the whole box lies outside; and the
    new margin at the centre.
    """
    t, top = by_column[CENTRE, m - 1], by_column[CENTRE, m - 1] + by_column[HALF, m - 1]
    excess, linear, nearest = -t, -t, -top
    for k in range(m):
        by_column[SIDE, k] = -by_column[HALF, k] if k == m - 1 else 0.0
    for j in range(m - 1):
        w = reach = 0.0
        for k in range(m):
            w += inverse[j, k] * by_column[CENTRE, k]
            reach += abs(inverse[j, k]) * by_column[HALF, k]
        sign = w / max(abs(w), reach / 2, 1e-300)
        excess, linear = excess + abs(w), linear + sign * w
        nearest += max(0.0, abs(w) - reach)
        for k in range(m):
            by_column[SIDE, k] += sign * inverse[j, k] * by_column[HALF, k]
    # The tangent's bound is concave and piecewise linear in the multiplier: try each kink.
    best, multiplier, reach = -np.inf, 0.0, 0.0
    for kink in range(-1, m):
        trial = -by_column[GRADIENT, kink] / by_column[SIDE, kink] if kink >= 0 else 0.0
        if 0 <= trial < np.inf:
            value = trial * linear
            for k in range(m):
                value -= abs(by_column[GRADIENT, k] + trial * by_column[SIDE, k])
            if value > best:
                best, multiplier = value, trial
    by_column[SIDE, m] = linear - 1e-12 * t
    for k in range(m + 1):
        by_column[FIXED, k] += multiplier * by_column[SIDE, k]
        by_column[GRADIENT, k] += multiplier * by_column[SIDE, k]
        reach += abs(by_column[SIDE, k]) if k < m else 0.0
    outside = max(nearest, linear - reach) > 1e-9 * top
    return np.inf if outside else excess, margin + multiplier * by_column[SIDE, m]


@bare_kernel
def _mark_rows(
    basis: Array,
    at: Layout,
    by_row: Array,
    by_column: Array,
    order: Index,
    node: Array,
) -> float:
    """Mark the rows that all of the box keeps, or trims; count the ways to settle the rest."""
    m, free, trim = at.columns, at.free, at.trim
    for i in range(free):
        by_row[SPREAD, i] = 1e-12 * abs(by_row[RESIDUAL, i])
    for k in range(m):
        half = by_column[HALF, k] + 1e-12
        for i in range(free):
            by_row[SPREAD, i] += half * abs(basis[k, i])
    for i in range(free):
        by_row[TERM, i] = abs(by_row[RESIDUAL, i]) - by_row[SPREAD, i]
        by_row[SPARE, i] = abs(by_row[RESIDUAL, i]) + by_row[SPREAD, i]
    least_trimmed = select(by_row[TERM], free, free - trim)
    largest_kept = select(by_row[SPARE], free, free - trim - 1)
    undecided = free
    for i in range(free):
        if abs(by_row[RESIDUAL, i]) + by_row[SPREAD, i] < least_trimmed:
            node[HEADER + order[i]] = KEPT
            undecided -= 1
        elif abs(by_row[RESIDUAL, i]) - by_row[SPREAD, i] > largest_kept and trim > 0:
            node[HEADER + order[i]] = TRIMMED
            undecided -= 1
            trim -= 1
    return choose(float(undecided), float(trim))


@bare_kernel
def _mark_centre(by_row: Array, free: int, trim: int, order: Index, node: Array) -> None:
    """Make `node` the leaf that keeps the rows that the centre fits best."""
    for i in range(free):
        by_row[SPARE, i] = abs(by_row[RESIDUAL, i])
    edge, ties = select(by_row[SPARE], free, free - trim - 1), trim
    for i in range(free):
        ties -= abs(by_row[RESIDUAL, i]) > edge
    for i in range(free):
        size = abs(by_row[RESIDUAL, i])
        node[HEADER + order[i]] = TRIMMED if size > edge or (size == edge and ties > 0) else KEPT
        ties -= size == edge
    node[SHARE], node[KIND] = 0.0, OPEN
