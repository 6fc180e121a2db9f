"""Branch and bound on the rows of one support.

Fit all the untrimmed rows, at cost R with residuals e and leverages h, and let G = R − cutoff.
A move δ in whitened weights costs ‖δ‖², and Cauchy–Schwarz gives
(eᵢ − qᵢ·δ)² ≤ (eᵢ²/G + hᵢ)(G + ‖δ‖²). So trimming a set of rows cannot beat the cutoff unless
their scores eᵢ² + G·hᵢ sum to more than G. Nor can it once the kept rows alone cost that much.
"""

import numpy as np

from pessopt.arrays import Array
from pessopt.solvers.jit import inner_kernel, kernel
from pessopt.solvers.regression.search.basis import gather, invert, list_rows, orthonormalise
from pessopt.solvers.regression.search.design import Design
from pessopt.solvers.regression.search.nodes import (
    COUNT,
    CUTOFF,
    FLOOR,
    HEADER,
    KEPT,
    KIND,
    MAX_BOX_COLUMNS,
    NODES,
    ROWS,
    SHARE,
    TRIMMED,
    WORK,
    Scratch,
    choose,
    push,
)
from pessopt.solvers.regression.search.quadratic import follow_lasso_path
from pessopt.solvers.regression.search.rows import dot, select

CLOSED, LEAF, BY_ROWS, BY_BOXES, TRY_ROWS = range(5)
MAX_CHILDREN = 16
_SCORE, _SIZE, _ONES, _SPARE = range(4)


@inner_kernel
def bound_rows(design: Design, tally: Array, work: Scratch) -> tuple[int, float]:
    """Say what `work.node` needs next. With it comes a leaf's cost, G, or the work worth a try.

    A leaf's weights are written to the node, in place of a box.
    """
    node, order, basis, factor, square, by_row, by_column, _, _ = work
    total, p = design.columns.shape[1], int(node[COUNT])
    at = HEADER + total + p + 1
    free, rows, trim = list_rows(node, total, design.trim, order)
    n = gather(design, node, order, rows, basis, by_row[_SIZE])
    for i in range(n):
        by_row[_ONES, i] = 1.0
    cost = bound = orthonormalise(basis, p, n, by_row[_ONES], by_row[_SIZE], factor)
    tally[NODES] += 1
    tally[WORK] += 200 + n * (6 + (p + 1) ** 2 / 3)
    if trim == 0 and cost >= tally[CUTOFF]:
        return CLOSED, 0.0
    if trim == 0 or design.price[0] > 0:
        invert(factor, p, square)
        norm = 0.0
        for k in range(p):
            node[at + k] = -square[k, p]
            norm += abs(square[k, p]) * design.price[int(node[at - p - 1 + k])]
        if norm > 1:
            rise, least = _move_into_ball(design.price, node[at - p - 1 :], p, factor, by_column[0])
            cost, bound = cost + rise, cost + least
            for k in range(p):
                move = by_column[0, k]
                for i in range(n):
                    basis[p, i] += move * basis[k, i]
            tally[WORK] += 1000 + 3 * p**3
    room = bound - tally[CUTOFF]
    if trim == 0:
        if room >= 0:
            return CLOSED, 0.0
        tally[FLOOR] = min(tally[FLOOR], bound)
        return LEAF, cost
    room -= 1e-9 * cost
    gap = max(room, 0.0) * (1 + 1e-9)  # a leverage that rounds to 1 can hide any gain
    for i in range(free):
        by_row[_SCORE, i] = basis[p, i] ** 2
    for k in range(p):
        for i in range(free):
            by_row[_SCORE, i] += gap * basis[k, i] ** 2
    suspects, allowance = 0, room / trim
    for i in range(free):
        suspects += not by_row[_SCORE, i] <= allowance
    if suspects < trim and _largest_sum(by_row, free, trim) <= room:
        return CLOSED, 0.0
    # Rough sizes of the two trees, fitted to trials. Either is exact.
    by_rows = choose(min(suspects, p + 1) + trim - 1.0, trim - 1.0)
    by_boxes = 2 * (2.3 + 8 * trim / rows) ** p * (1 + 2.0**p / 50)
    if node[KIND] == ROWS or p > MAX_BOX_COLUMNS or by_rows <= by_boxes:
        return BY_ROWS, room
    if by_boxes > 4 * trim and _largest_sum(by_row, free, trim) <= (1.2 + 0.06 * p) * room:
        return TRY_ROWS, by_boxes * (30 + 2.0 * n)
    return BY_BOXES, 0.0


@inner_kernel
def _largest_sum(by_row: Array, free: int, count: int) -> float:
    for i in range(free):
        by_row[_SPARE, i] = by_row[_SCORE, i]
    select(by_row[_SPARE], free, free - count)
    total = 0.0
    for i in range(free - count, free):
        total += by_row[_SPARE, i]
    return total


@kernel
def _move_into_ball(
    price: Array, tail: Array, p: int, factor: Array, move: Array
) -> tuple[float, float]:
    """Fit within the ℓ1 ball. `tail` holds the columns and then the weights, which are updated.

    Returns the rise in cost and a lower bound on it. For any g, adding 2(g·w − ‖g‖∞) ≤ 0 to the
    cost gives a quadratic with the same leverages, so the bound holds however inexact g is.
    `move` receives the change of the residual at that quadratic's minimum, in the basis.
    """
    free = -1  # the intercept's place
    for k in range(p):
        free = k if price[int(tail[k])] == 0 else free
    vectors, gram, w = np.zeros((p + 1, p)), np.empty((p + 1, p + 1)), np.empty(p + 1)
    shift = np.empty(p + 1)  # of the intercept, for each column
    for a in range(p + 1):
        unit, along, norm = price[int(tail[a])] if a < p else 1.0, 0.0, 1e-300
        for k in range(free + 1):
            along, norm = along + factor[k, a] * factor[k, free], norm + factor[k, free] ** 2
        for k in range(p if a != free else 0):
            vectors[a, k] = (factor[k, a] - along / norm * factor[k, free]) / unit
        for b in range(a + 1):
            gram[a, b] = gram[b, a] = dot(vectors[a], vectors[b])
        shift[a] = along / norm
    mu = follow_lasso_path(gram, vectors, 1.0, w)
    rise, intercept, steepest = 0.0, shift[p], 0.0
    for k in range(p):
        move[k] = vectors[p, k]
        for a in range(p):
            move[k] -= vectors[a, k] * w[a]
        rise += move[k] ** 2
    for k in range(p):
        unit, pull = price[int(tail[k])], 0.0
        for j in range(k + 1):
            pull += factor[j, k] * move[j]
        limit = mu * unit
        wanted = max(-limit, min(limit, pull)) if w[k] == 0 else limit if w[k] > 0 else -limit
        if factor[k, k] != 0:  # rounding would otherwise cost the bound a first-order error
            move[k] += (wanted - pull) / factor[k, k]
            pull = wanted
        if k != free:
            tail[p + 1 + k] = w[k] / unit
            intercept -= shift[k] * w[k] / unit
            steepest = max(steepest, abs(pull) / unit)
    if free >= 0:
        tail[p + 1 + free] = intercept
    bound = -2 * steepest
    for k in range(p):
        bound += move[k] * (2 * factor[k, p] - move[k])
    return rise, bound


@inner_kernel
def branch_on_rows(
    design: Design, stack: Array, top: int, tally: Array, work: Scratch, room: float
) -> int:
    """Push a child for each suspect row: it is trimmed, and those that score higher are kept."""
    node, order, _, _, triangle, by_row, by_column, _, _ = work
    total, p = design.columns.shape[1], int(node[COUNT])
    at, base = HEADER + total, top
    free, rows, trim = list_rows(node, total, design.trim, order)
    for k in range(p + 1):
        for j in range(p + 1):
            triangle[k, j] = design.ridge[int(node[at + k])] if j == k else 0.0
    counts_kept = trim > 1 and rows - free + MAX_CHILDREN > p and rows - free < 4 * (p + 4)
    for i in range(free, rows if counts_kept else free):
        _add_row(design.columns, order[i], node[at:], p, triangle, by_column[0])
    for child in range(free - trim + 1):
        if triangle[p, p] >= tally[CUTOFF]:
            break
        row = 0
        for i in range(free):
            if by_row[_SCORE, i] > by_row[_SCORE, row]:
                row = i
        tally[WORK] += 50 + 2 * total + counts_kept * 10 * p
        if by_row[_SCORE, row] <= room and _largest_sum(by_row, free, trim) <= room:
            break
        if child == MAX_CHILDREN:
            top = push(stack, top, node, at + p + 1)
            break
        top = push(stack, top, node, at + p + 1)
        stack[top - 1, HEADER + order[row]] = TRIMMED
        node[HEADER + order[row]], by_row[_SCORE, row] = KEPT, -1.0
        if counts_kept:
            _add_row(design.columns, order[row], node[at:], p, triangle, by_column[0])
    for i in range(base, top):
        stack[i, SHARE] /= top - base
    for i in range((top - base) // 2):  # the likeliest child is searched first
        for k in range(at):
            stack[base + i, k], stack[top - 1 - i, k] = stack[top - 1 - i, k], stack[base + i, k]
    return top


@inner_kernel
def _add_row(columns: Array, row: int, chosen: Array, p: int, triangle: Array, x: Array) -> None:
    """A Givens update without square roots. The last diagonal entry is the residual cost."""
    for k in range(p + 1):
        x[k] = columns[int(chosen[k]), row]
    weight = 1.0
    for k in range(p + 1):
        grown = triangle[k, k] + weight * x[k] ** 2
        if grown > 0:
            cosine, sine = triangle[k, k] / grown, weight * x[k] / grown
            weight *= cosine
            triangle[k, k] = grown
            for j in range(k + 1, p + 1):
                entry = x[j]
                x[j] -= x[k] * triangle[k, j]
                triangle[k, j] = cosine * triangle[k, j] + sine * entry
