"""Least squares by Gram–Schmidt on the data, for when a Gram matrix has too few digits."""

import numpy as np

from pessopt.arrays import Array, Index, Mask
from pessopt.problems.regression import RegressionProblem
from pessopt.solvers.jit import vector_kernel
from pessopt.solvers.regression.search.rows import middles

_ROUNDING = 8 * float(np.finfo(np.float64).eps)  # of a column, as a share of its length


def weighted_vectors(
    problem: RegressionProblem, columns: Index, rows: Mask, spare: int = 0
) -> tuple[Array, Array, Array]:
    """The intercept's column (zeros if there is none), `columns` and the target, one in each row.

    Each holds the weighted entries of `rows`, then `spare` zeros. With an intercept, a typical
    entry is taken off first, which is exact where the offset is large. Also returns those, and
    how much of each vector may be rounding in the data.
    """
    scale, features = problem.row_scale[rows], problem.X.columns(columns).T
    vectors = np.zeros((len(columns) + 2, len(scale) + spare))
    data = vectors[:, : len(scale)]
    data[1:-1], data[-1] = features if rows.all() else features[:, rows], problem.y[rows]
    origin = np.zeros(len(vectors))
    if problem.intercept:
        origin = middles(data)
        data -= origin[:, None]
        data[0] = 1
    if problem.row_weights is not None:
        data *= scale
    lengths = np.sqrt(np.einsum("ji,ji->j", data, data)) + np.abs(origin) * np.sqrt(scale @ scale)
    return vectors, origin, _ROUNDING * lengths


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
