"""Small kernels that several searches share."""

from pessopt.arrays import Array, Index
from pessopt.solvers.jit import bare_kernel


@bare_kernel
def sweep(table: Array, k: int) -> None:
    """Bring column k of a symmetric Gram matrix into a least-squares fit.

    The fitted block then holds minus its inverse, the block beside it holds coefficients, and
    the rest holds the Gram matrix of the residuals.
    """
    size = len(table)
    pivot = table[k, k]
    for i in range(size):
        if i != k:
            factor = table[i, k] / pivot
            for j in range(size):
                table[i, j] -= factor * table[k, j]
            table[i, k] = factor
    for j in range(size):
        table[k, j] = table[j, k]
    table[k, k] = -1 / pivot


@bare_kernel
def insert_largest(largest: Array, count: int, value: float) -> None:
    """Put a value among the `count` largest, which are kept in falling order."""
    for r in range(count):
        if value > largest[r]:
            largest[r], value = value, largest[r]


@bare_kernel
def sort_falling(keys: Array, items: Index, start: int, stop: int) -> None:
    """Sort keys[start:stop], largest first, and `items` with them. Quick if nearly in order.

    This is Shell's sort with Knuth's gaps, which compiles far sooner than NumPy's.
    """
    gap = 1
    while 9 * gap < stop - start:
        gap = 3 * gap + 1
    while gap > 0:
        for i in range(start + gap, stop):
            key, item, at = keys[i], items[i], i
            while at - gap >= start and keys[at - gap] < key:
                keys[at], items[at] = keys[at - gap], items[at - gap]
                at -= gap
            keys[at], items[at] = key, item
        gap //= 3


@bare_kernel
def gershgorin_radius(
    row: Array, scale: Array, others: Index, j: int, largest: Array, count: int
) -> float:
    """The sum of the `count` largest positive scale[j]·row[i]·scale[i], for i ≠ j in `others`.

    It bounds what row j's other entries add to a quadratic form on `count` + 1 coordinates. The
    terms are left in `largest`.
    """
    for r in range(count):
        largest[r] = 0.0
    for i in others:
        term = scale[j] * row[i] * scale[i]
        if count > 0 and term > largest[count - 1] and i != j:
            insert_largest(largest, count, term)
    total = 0.0
    for r in range(count):
        total += largest[r]
    return total
