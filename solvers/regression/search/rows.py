"""Sums and order statistics over the rows."""

from typing import cast

import numpy as np

from pessopt.arrays import Array
from pessopt.solvers.jit import bare_kernel

ZERO = cast(int, np.int64(0))  # a literal 0 would make numba compile each callee twice
_SAMPLE = 31


def middles(vectors: Array) -> Array:
    """A typical entry of each row: the median of an evenly spaced sample."""
    sample = np.sort(vectors[:, :: max(1, vectors.shape[1] // _SAMPLE)], axis=1)
    return sample[:, sample.shape[1] // 2].copy()


@bare_kernel
def dot(a: Array, b: Array) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@bare_kernel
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
