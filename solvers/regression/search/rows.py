"""Sums and order statistics over the rows."""

from typing import cast

import numpy as np

from pessopt.arrays import Array
from pessopt.solvers.jit import inner_kernel, kernel, vector_kernel

ZERO = cast(int, np.int64(0))  # a literal 0 would make numba compile each callee twice
_SAMPLE = 31


def middles(vectors: Array) -> Array:
    """A typical entry of each row: the median of an evenly spaced sample."""
    sample = np.sort(vectors[:, :: max(1, vectors.shape[1] // _SAMPLE)], axis=1)
    return sample[:, sample.shape[1] // 2].copy()


@vector_kernel
def dot(a: Array, b: Array) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@kernel
def select(values: Array, n: int, k: int) -> float:
    """Reorder values[:n] so that the k-th smallest, counting from 0, is in place; return it."""
    low, high = 0, n
    while high - low > 1:
        a, b, c = values[low], values[(low + high) // 2], values[high - 1]
        pivot = max(min(a, b), min(max(a, b), c))
        split = low
        for i in range(low, high):  # no branch on the data, which would be mispredicted
            value = values[i]
            values[i] = values[split]
            values[split] = value
            split += value < pivot
        if k < split:
            high = split
        elif split > low:
            low = split
        else:  # the pivot is the least value: step over its copies
            for i in range(low, high):
                value = values[i]
                values[i] = values[split]
                values[split] = value
                split += not value > pivot
            if k < split:
                break
            low = split
    return float(values[k])


@kernel
def keep_smallest(residual: Array, count: int, kept: Array) -> float:
    """Mark the `count` smallest residuals with 1, earlier rows first; return their squares' sum."""
    n = len(residual)
    for i in range(n):
        kept[i] = abs(residual[i])
    edge = select(kept, n, count - 1)
    ties = count
    for i in range(n):
        ties -= abs(residual[i]) < edge
    total = 0.0
    for i in range(n):
        kept[i] = abs(residual[i]) < edge
        if ties > 0 and abs(residual[i]) == edge:
            kept[i] = 1.0
            ties -= 1
        total += (kept[i] * residual[i]) ** 2
    return total


@inner_kernel
def typical_size(column: Array, centre: float, sample: Array) -> float:
    """The lower median of the nonzero deviations, from a sample of the rows if that has enough."""
    count = ZERO
    for stride in (max(1, len(column) // (2 * _SAMPLE)), 1):
        count = ZERO
        for i in range(0, len(column), stride):
            sample[count] = abs(column[i] - centre)
            count += sample[count] > 0
        if count >= _SAMPLE // 2:
            break
    return select(sample, count, (count - 1) // 2) if count > 0 else 0.0
