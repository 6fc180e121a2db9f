"""Nodes, as rows of a stack that can be paused and shared between threads, and working arrays.

A node of the support tree is a header, a mark for each row, COUNT + 1 columns of the table (the
target last), and then the two corners of a box.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pessopt.arrays import Array, Index
from pessopt.solvers.jit import bare_kernel

Single = NDArray[np.float32]

# Every node starts with its share of the whole search, its number of columns, and its open places.
SHARE, COUNT, PLACES = range(3)
# The support tree goes on with the node's kind, the range of children that it stands for,
# whether their superset was tried, and the cost of the best point met on its own support.
KIND, FIRST, LAST, TRIED, CEILING, HEADER = range(3, 9)
# Kinds: a range of children; a node yet to be bounded; one that may only branch on rows; one
# that must use boxes; one box.
RANGE, OPEN, ROWS, BOXES, BOX = range(5)
FREE, KEPT, TRIMMED = range(3)
# The tally of a slice of work. Costs at or above CUTOFF are of no interest; LEAST is the least
# bound of a leaf below it. Work is counted in rough nanoseconds, never read from a clock.
CUTOFF, LEAST, WORK, QUOTA, NODES, FOUND, TALLY = range(7)

MAX_BOX_COLUMNS = 12  # a box has 2¹² corners then, and branching on rows is quicker beyond
HALVINGS = 24  # of each side of a box, at most; each takes up to 2.03 cuts


class Workspace(NamedTuple):
    """One thread's working arrays, for up to m columns, the target included, and N rows."""

    node: Array
    order: Index  # (N,) the free rows, then the kept ones
    basis: Array  # (m, N + m) the node's columns, with a row for each ridge penalty
    factor: Array  # (m, m)
    square: Array  # (m, m)
    by_row: Array
    by_column: Array
    single: Single  # three spare rows, then a box's slopes
    boxes: Array


def workspace(m: int, n: int, width: int) -> Workspace:
    return Workspace(
        np.empty(width),
        np.empty(n + 1, np.int64),
        np.empty((m, n + m)),
        np.empty((m, m)),
        np.empty((m, m)),
        np.empty((9, n + m)),
        np.empty((7, m + 1)),
        np.empty((m + 3, n + m), np.float32),
        np.empty(((2 * HALVINGS + 4) * min(m, MAX_BOX_COLUMNS + 1), 2 * m + 1)),
    )


@bare_kernel
def push(stack: Array, top: int, node: Array, length: int) -> int:
    for i in range(length):
        stack[top, i] = node[i]
    return top + 1


@bare_kernel
def choose(n: float, k: float) -> float:
    """The binomial coefficient, or a number above 1e30 where it is that large."""
    count = 1.0
    for i in range(int(min(k, n - k))):
        count *= (n - i) / (i + 1)
        if count > 1e30:
            break
    return count
