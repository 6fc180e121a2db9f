"""A node's columns on its untrimmed rows, made orthonormal. Nothing is ever downdated."""

import numpy as np

from pessopt.arrays import Array, Index
from pessopt.solvers.jit import bare_kernel
from pessopt.solvers.regression.search.trimmed.nodes import COUNT, FREE, HEADER, KEPT, TRIMMED
from pessopt.solvers.regression.search.trimmed.table import OUTLYING, Table

# A column lies in the span of others if, in every row, it is within this share of what cancels.
_ROUNDING = 16 * float(np.finfo(np.float64).eps)


@bare_kernel
def list_rows(node: Array, n: int, trim: int, order: Index) -> tuple[int, int, int]:
    """Fill `order`; count the free rows, the untrimmed rows, and the rows still to be trimmed."""
    free = kept = 0
    for i in range(n):
        order[free] = i
        free += node[HEADER + i] == FREE
        kept += node[HEADER + i] == KEPT
    if kept == n - trim:
        for i in range(free):
            node[HEADER + order[i]] = TRIMMED
        free = 0
    rows = free
    for i in range(n if kept else 0):
        order[rows] = i
        rows += node[HEADER + i] == KEPT
    return free, rows, rows - (n - trim)


@bare_kernel
def gather(
    table: Table, node: Array, order: Index, rows: int, basis: Array, size: Array, offset: Array
) -> int:
    """Fill `basis`, each row's largest feature and each column's offset; count the rows."""
    columns, ridge = table.columns, table.ridge
    p, at = int(node[COUNT]), HEADER + columns.shape[1]
    length = rows + p if ridge[0] > 0 else rows  # the first column is a feature, if any is
    if table.outlying:
        _put_outliers_first(columns, node[at:], p, order, rows, size)
    for i in range(length):
        size[i] = 0.0
    for k in range(p + 1):
        j = int(node[at + k])
        offset[k] = table.offset[j]
        for i in range(rows):
            basis[k, i] = columns[j, np.uint64(order[i])]
        for i in range(rows, length):
            basis[k, i] = np.sqrt(ridge[j]) if i - rows == k else 0.0
        for i in range(length if k < p else 0):
            size[i] = max(size[i], abs(basis[k, i]))
    return length


@bare_kernel
def _put_outliers_first(
    columns: Array, chosen: Array, p: int, order: Index, rows: int, peak: Array
) -> None:
    """Projecting an ordinary column out of one with an outlier would round away its other rows."""
    for k in range(p):
        j, largest = chosen[k], OUTLYING
        for i in range(rows):
            largest = max(largest, abs(columns[int(j), order[i]]))
        at = k
        while at > 0 and peak[at - 1] < largest:
            chosen[at], peak[at] = chosen[at - 1], peak[at - 1]
            at -= 1
        chosen[at], peak[at] = j, largest


@bare_kernel
def orthonormalise(
    basis: Array, p: int, n: int, weight: Array, size: Array, offset: Array, factor: Array
) -> float:
    """Weighted Gram–Schmidt, repeated where it cancels: old basis = factorᵀ · new basis.

    A dependent column becomes zero, with 0 on the diagonal. The target, column p, keeps its
    scale; the weighted sum of squares of what is left of it is returned.
    """
    left = 0.0
    for k in range(p + 1):
        for j in range(p + 1):
            factor[j, k] = 0.0
        removed = 0.0
        for _ in range(2):
            for j in range(k):
                along = 0.0
                for i in range(n):
                    along += weight[i] * basis[j, i] * basis[k, i]
                for i in range(n):
                    basis[k, i] -= along * basis[j, i]
                factor[j, k] += along
                removed += along * along
            left = 0.0
            for i in range(n):
                left += weight[i] * basis[k, i] * basis[k, i]
            if left > 1e-4 * removed:
                break
        if k == p:
            factor[p, p] = 1.0
            break
        dependent, cancelled, offsets = left <= 1e-8 * removed, 1.0, offset[k]
        for j in range(k if dependent else 0):
            along = abs(factor[j, k]) / factor[j, j] if factor[j, j] > 0 else 0.0
            cancelled, offsets = cancelled + along, offsets + along * offset[j]
        for i in range(n if dependent else 0):
            dependent &= abs(basis[k, i]) <= _ROUNDING * (cancelled * size[i] + offsets)
        dependent |= left == 0
        factor[k, k] = 0.0 if dependent else np.sqrt(left)
        shrink = 0.0 if dependent else 1 / factor[k, k]
        for i in range(n):
            basis[k, i] *= shrink
    return left


@bare_kernel
def invert(factor: Array, p: int, inverse: Array) -> bool:
    """Invert the triangular factor over its independent columns; say whether all of them are."""
    regular = True
    for k in range(p + 1):
        regular &= factor[k, k] != 0
        for j in range(p, -1, -1):
            value = 1.0 if j == k else 0.0
            for a in range(j + 1, k + 1):
                value -= factor[j, a] * inverse[a, k]
            inverse[j, k] = value / factor[j, j] if factor[j, j] != 0 else 0.0
    return regular
