"""Least squares by Gram–Schmidt on the data, for when a Gram matrix has too few digits."""

import numpy as np

from pessopt.arrays import Array, Index, Mask
from pessopt.problems.regression import RegressionProblem
from pessopt.solvers.jit import vector_kernel
from pessopt.solvers.regression.search.rows import middles

_ROUNDING = 8 * float(np.finfo(np.float64).eps)  # of a column, as a share of its length


def weighted_vectors(
    problem: RegressionProblem, columns: Index, rows: Mask | None = None, spare: int = 0
) -> tuple[Array, Array]:
    """The intercept's column (zeros if there is none), `columns` and the target, one in each row.

    Each holds the weighted entries of `rows`, then `spare` zeros. With an intercept, a typical
    entry is taken off first, which is exact where the offset is large. Also returns those.
    """
    taken = slice(None) if rows is None or rows.all() else rows
    scale = problem.row_scale[taken]
    vectors, origin = np.zeros((len(columns) + 2, len(scale) + spare)), np.zeros(len(columns) + 2)
    data = vectors[:, : len(scale)]
    data[1:-1], data[-1] = problem.X.columns(columns).T[:, taken], problem.y[taken]
    if problem.intercept:
        origin = middles(data if problem.row_weights is None else data[:, scale > 0])
        data -= origin[:, None]
        data[0] = 1
    if problem.row_weights is not None:
        data *= scale
    return vectors, origin


def noise_of(vectors: Array, origin: Array) -> Array:
    """How much of each of the `weighted_vectors` may be rounding in the data."""
    lengths = np.sqrt(np.einsum("ji,ji->j", vectors, vectors))
    return np.asarray(_ROUNDING * (lengths + np.abs(origin) * lengths[0]))


@vector_kernel
def orthonormalise(vectors: Array, noise: Array, n: int) -> Array:
    """Make the first n entries of the p rows orthonormal, in order; return their lengths before.

    The next p entries of each row receive its coefficients on the original rows, and any later
    entries just follow along. A row that is within the `noise` of the span of the earlier ones
    has length 0. It is zeroed, and its coefficients are those of the dependence.
    """
    p, width = vectors.shape
    lengths = np.empty(p)
    for j in range(p):
        vector, left = vectors[j], np.inf
        vector[n + j] = 1.0
        for repeat in range(3):  # once is enough unless most cancels, and twice always is
            before, left = left, 0.0
            for i in range(n):
                left += vector[i] ** 2
            if repeat == 2 or (repeat == 1 and 2 * left > before):
                break
            for k in range(j):
                earlier, along = vectors[k], 0.0
                for i in range(n):
                    along += earlier[i] * vector[i]
                for i in range(width):
                    vector[i] -= along * earlier[i]
        rounding = 0.0
        for k in range(j + 1):
            rounding += abs(vector[n + k]) * noise[k]
        lengths[j] = np.sqrt(left) if np.sqrt(left) > rounding else 0.0
        unit = 1 / lengths[j] if lengths[j] > 0 else 0.0
        for i in range(width if lengths[j] > 0 else n):
            vector[i] *= unit
    return lengths
