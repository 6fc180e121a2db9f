"""Hard thresholding."""

import numpy as np

from pessopt.arrays import Array, Index


def largest(values: Array, count: int) -> Index:
    """By position, not by value, so that ties cannot exceed the count."""
    return np.argsort(-np.abs(values), kind="stable")[:count]
