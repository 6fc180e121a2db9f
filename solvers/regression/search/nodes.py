"""Nodes of the exact search, as rows of a stack that can be paused and shared between threads.

Every node starts with the same header. A node of the prover goes on with a mark for each row,
then COUNT + 1 columns of the design (the target last), then the two corners of a box.
"""

from typing import NamedTuple

import numpy as np

from pessopt.arrays import Array, Index
from pessopt.solvers.jit import inner_kernel, kernel

# The header: the node's share of the whole search, its kind, its number of columns, and the
# range of children that it stands for.
SHARE, KIND, COUNT, FIRST, LAST, HEADER = range(6)
# Kinds: a range of children; a node yet to be bounded; one that may only branch on rows; one
# that must use boxes; one box.
RANGE, OPEN, ROWS, BOXES, BOX = range(5)
FREE, KEPT, TRIMMED = range(3)
# The tally of a slice of work. Costs at or above CUTOFF are of no interest; FLOOR is the least
# bound of a leaf below it. Work is counted in rough nanoseconds, never read from a clock.
CUTOFF, FLOOR, WORK, QUOTA, NODES, FOUND, TALLY = range(7)

MAX_BOX_COLUMNS = 12
HALVINGS = 24  # of each side of a box, at most


class Scratch(NamedTuple):
    """One thread's working arrays, for up to p columns and N rows."""

    node: Array
    order: Index  # (N,) the free rows, then the kept ones
    basis: Array  # (p + 1, N + p) the node's columns, with a row for each ridge penalty
    factor: Array  # (p + 1, p + 1)
    square: Array  # (p + 1, p + 1)
    by_row: Array  # (6, N + p)
    by_column: Array  # (4, p + 2)
    slopes: Array  # (p + 1, N + p)
    boxes: Array


def scratch(p: int, n: int) -> Scratch:
    return Scratch(
        np.empty(HEADER + n + 3 * (p + 1)),
        np.empty(n + 1, np.int64),
        np.empty((p + 1, n + p)),
        np.empty((p + 1, p + 1)),
        np.empty((p + 1, p + 1)),
        np.empty((6, n + p)),
        np.empty((4, p + 2)),
        np.empty((p + 1, n + p)),
        np.empty(((HALVINGS + 3) * (min(p, MAX_BOX_COLUMNS) + 1), 2 * p + 3)),
    )


@inner_kernel
def push(stack: Array, top: int, node: Array, length: int) -> int:
    for i in range(length):
        stack[top, i] = node[i]
    return top + 1


@inner_kernel
def peek(stack: Array, top: int, node: Array, length: int) -> None:
    for i in range(length):
        node[i] = stack[top, i]


@kernel
def choose(n: float, k: float) -> float:
    """The binomial coefficient, or a number above 1e30 where it is that large."""
    count = 1.0
    for i in range(int(min(k, n - k))):
        count *= (n - i) / (i + 1)
        if count > 1e30:
            break
    return count


@inner_kernel
def share_beyond(candidates: float, skipped: float, places: int) -> float:
    """The share of the ways to fill `places` that use none of `skipped` candidates."""
    share = 1.0
    for i in range(places):
        share *= max(0.0, candidates - skipped - i) / (candidates - i)
    return share
