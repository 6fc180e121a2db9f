"""Branch and bound on the rows of one support.

Fit all the untrimmed rows, at cost R with residuals e and leverages h, and let G = R − cutoff.
A move δ in whitened weights costs ‖δ‖², and Cauchy–Schwarz gives
(eᵢ − qᵢ·δ)² ≤ (eᵢ²/G + hᵢ)(G + ‖δ‖²). So trimming a set of rows cannot beat the cutoff unless
their scores eᵢ² + G·hᵢ sum to more than G. Nor can it once the kept rows alone cost that much.
"""

import numpy as np

from pessopt.arrays import Array
from pessopt.solvers.jit import bare_kernel, inner_kernel
from pessopt.solvers.regression.search.quadratic import follow_lasso_path
from pessopt.solvers.regression.search.rows import dot, select
from pessopt.solvers.regression.search.trimmed.basis import (
    gather,
    invert,
    list_rows,
    orthonormalise,
)
from pessopt.solvers.regression.search.trimmed.nodes import (
    COUNT,
    HEADER,
    KEPT,
    KIND,
    MAX_BOX_COLUMNS,
    NODES,
    ROWS,
    SHARE,
    TRIMMED,
    WORK,
    Workspace,
    choose,
    push,
)
from pessopt.solvers.regression.search.trimmed.table import Table

CLOSED, LEAF, BY_ROWS, BY_BOXES, TRY_ROWS = range(5)
MAX_CHILDREN = 16
_SCORE, _SIZE, _ONES, _SPARE = range(4)


@inner_kernel
def bound_rows(
    table: Table, price: Array | None, cutoff: float, tally: Array, work: Workspace
) -> tuple[int, float, float]:
    """Say what `work.node` needs next. With it come a leaf's cost and bound, G, or a work limit."""
    node, order, basis, factor, by_row = work.node, work.order, work.basis, work.factor, work.by_row
    total, p = table.columns.shape[1], int(node[COUNT])
    free, rows, trim = list_rows(node, total, table.trim, order)
    n = gather(table, node, order, rows, basis, by_row[_SIZE], work.by_column[0])
    for i in range(n):
        by_row[_ONES, i] = 1.0
    cost = bound = orthonormalise(
        basis, p, n, by_row[_ONES], by_row[_SIZE], work.by_column[0], factor
    )
    tally[NODES] += 1
    tally[WORK] += 200 + n * (6 + (p + 1) ** 2 / 3)
    if trim == 0 and cost >= cutoff:
        return CLOSED, 0.0, 0.0
    if price is not None:
        invert(factor, p, work.square)
        norm, moves = 0.0, work.by_column[0]
        for k in range(p):
            norm += abs(work.square[k, p]) * price[int(node[HEADER + total + k])]
        if norm > 1:
            rise, least = _move_into_ball(price, node[HEADER + total :], p, factor, moves)
            cost, bound = cost + rise, cost + least
            for k in range(p):
                move = moves[k]
                for i in range(n):
                    basis[p, i] += move * basis[k, i]
            tally[WORK] += 1000 + 3 * p**3
    room = bound - cutoff
    if trim == 0:
        return (CLOSED if room >= 0 else LEAF), cost, bound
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
        return CLOSED, 0.0, 0.0
    # Rough sizes of the two trees, fitted to trials. Either is exact.
    by_rows = choose(min(suspects, p + 1) + trim - 1.0, trim - 1.0)
    by_boxes = 2 * (2.3 + 8 * trim / rows) ** p * (1 + 2.0**p / 50)
    if node[KIND] == ROWS or p > MAX_BOX_COLUMNS or by_rows <= by_boxes or cutoff == np.inf:
        return BY_ROWS, room, 0.0
    if by_boxes > 4 * trim and _largest_sum(by_row, free, trim) <= (1.2 + 0.06 * p) * room:
        return TRY_ROWS, by_boxes * (30 + 2.0 * n), 0.0
    return BY_BOXES, 0.0, 0.0


@bare_kernel
def _largest_sum(by_row: Array, free: int, count: int) -> float:
    for i in range(free):
        by_row[_SPARE, i] = by_row[_SCORE, i]
    select(by_row[_SPARE], free, free - count)
    total = 0.0
    for i in range(free - count, free):
        total += by_row[_SPARE, i]
    return total


@inner_kernel
def _move_into_ball(
    price: Array, columns: Array, p: int, factor: Array, move: Array
) -> tuple[float, float]:
    """Fit within the ℓ1 ball. Returns the rise in cost and a lower bound on it.

    For any g, adding 2(g·w − ‖g‖∞) ≤ 0 to the cost gives a quadratic with the same leverages, so
    the bound holds however inexact g is.
    `move` receives the change of the residual at that quadratic's minimum, in the basis.
    """
    free = -1  # the intercept's place
    for k in range(p):
        free = k if price[int(columns[k])] == 0 else free
    vectors, gram, w = np.zeros((p + 1, p)), np.empty((p + 1, p + 1)), np.empty(p + 1)
    for a in range(p + 1):
        unit, along, norm = price[int(columns[a])] if a < p else 1.0, 0.0, 1e-300
        for k in range(free + 1):
            along, norm = along + factor[k, a] * factor[k, free], norm + factor[k, free] ** 2
        for k in range(p if a != free else 0):
            vectors[a, k] = (factor[k, a] - along / norm * factor[k, free]) / unit
        for b in range(a + 1):
            gram[a, b] = gram[b, a] = dot(vectors[a], vectors[b])
    mu = follow_lasso_path(gram, vectors, 1.0, w)
    rise = steepest = 0.0
    for k in range(p):
        move[k] = vectors[p, k]
        for a in range(p):
            move[k] -= vectors[a, k] * w[a]
        rise += move[k] ** 2
    for k in range(p):
        unit, pull = price[int(columns[k])], 0.0
        for j in range(k + 1):
            pull += factor[j, k] * move[j]
        limit = mu * unit
        wanted = max(-limit, min(limit, pull)) if w[k] == 0 else limit if w[k] > 0 else -limit
        if factor[k, k] != 0:  # rounding would otherwise cost the bound a first-order error
            move[k] += (wanted - pull) / factor[k, k]
            pull = wanted
        if k != free:
            steepest = max(steepest, abs(pull) / unit)
    bound = -2 * steepest
    for k in range(p):
        bound += move[k] * (2 * factor[k, p] - move[k])
    return rise, bound


@bare_kernel
def branch_on_rows(
    table: Table, stack: Array, top: int, cutoff: float, room: float, tally: Array, work: Workspace
) -> int:
    """Push a child for each suspect row: it is trimmed, and those that score higher are kept."""
    node, order, triangle, by_row = work.node, work.order, work.square, work.by_row
    total, p = table.columns.shape[1], int(node[COUNT])
    at, base = HEADER + total, top
    free, rows, trim = list_rows(node, total, table.trim, order)
    for k in range(p + 1):
        for j in range(p + 1):
            triangle[k, j] = table.ridge[int(node[at + k])] if j == k else 0.0
    counts_kept = trim > 1 and rows - free + MAX_CHILDREN > p and rows - free < 4 * (p + 4)
    for i in range(free, rows if counts_kept else free):
        _add_row(table.columns, order[i], node[at:], p, triangle, work.by_column[0])
    for child in range(free - trim + 1):
        if triangle[p, p] >= cutoff:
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
            _add_row(table.columns, order[row], node[at:], p, triangle, work.by_column[0])
    for i in range(base, top):
        stack[i, SHARE] /= top - base
    for i in range((top - base) // 2):  # the likeliest child is searched first
        for k in range(at):
            stack[base + i, k], stack[top - 1 - i, k] = stack[top - 1 - i, k], stack[base + i, k]
    return top


@bare_kernel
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
