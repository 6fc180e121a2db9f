"""The dual simplex method on a few bounded variables, fed one violated cut at a time.

A row (a, b) is the cut a·x + b ≤ 0. The basis holds n of them, and x is their vertex.
"""

from typing import NamedTuple

import numpy as np

from pessopt.arrays import Array
from pessopt.solvers.jit import bare_kernel


class Basis(NamedTuple):
    rows: Array  # (n + 1, n + 1); the last is the cut about to enter
    inverse: Array  # (n, n), transposed
    duals: Array  # (n + 1,)
    x: Array  # (n + 1,), ending in 1
    work: Array  # (n + 1,)


def empty_basis(n: int) -> Basis:
    vectors = np.ones((3, n + 1))
    return Basis(np.zeros((n + 1, n + 1)), np.zeros((n, n)), vectors[0], vectors[1], vectors[2])


@bare_kernel
def restart(basis: Basis, objective: Array, box: Array) -> None:
    """Start at the box's best corner. A slight, uneven tilt keeps the pivots from cycling."""
    rows, inverse, duals, x, _ = basis
    n, size = len(objective), 1e-100
    for j in range(n):
        size = max(size, abs(objective[j]))
    for j in range(n):
        sign = -1.0 if objective[j] >= 0 else 1.0
        x[j] = box[0, j] if sign < 0 else box[1, j]
        for i in range(n):
            rows[j, i] = inverse[j, i] = 0.0
        rows[j, j], rows[j, n], inverse[j, j] = sign, -sign * x[j], sign
        duals[j] = abs(objective[j]) + 1e-10 * size * np.sqrt(j + 2.0)
    duals[n] = 0.0


@bare_kernel
def pivot(basis: Basis) -> bool:
    """Bring the last row in. If no row can leave, the duals become a ray of infeasibility."""
    rows, inverse, duals, x, work = basis
    n, size = len(inverse), 0.0
    for i in range(n):
        total = 0.0
        for j in range(n):
            total += rows[n, j] * inverse[i, j]
        work[i] = total
        size = max(size, abs(total))
    leaving, ratio = -1, np.inf
    for i in range(n):
        if work[i] > 1e-11 * size and duals[i] < ratio * work[i]:
            leaving, ratio = i, duals[i] / work[i]
    if leaving < 0:
        for i in range(n):
            duals[i] = max(0.0, -work[i])
        duals[n] = 1.0
        return False
    for j in range(n):
        inverse[leaving, j] /= work[leaving]
    for i in range(n):
        duals[i] = max(0.0, duals[i] - ratio * work[i])
        if i != leaving:
            for j in range(n):
                inverse[i, j] -= work[i] * inverse[leaving, j]
    duals[leaving] = ratio
    for j in range(n + 1):
        rows[leaving, j] = rows[n, j]
    # Moving by every row's residual also clears the error that earlier pivots left in x.
    for i in range(n):
        total = 0.0
        for j in range(n + 1):
            total += rows[i, j] * x[j]
        work[i] = total
    for i in range(n):
        for j in range(n):
            x[j] -= work[i] * inverse[i, j]
    return True


@bare_kernel
def lagrangian(basis: Basis, objective: Array, weight: float, box: Array) -> float:
    """Minimise weight·objective·x + duals·cuts over the box.

    Any duals ≥ 0 give a valid bound, so no error in the pivots can spoil it.
    """
    rows, _, duals, _, _ = basis
    n, bound = len(objective), 0.0
    for j in range(n + 1):
        slope = weight * objective[j] if j < n else 0.0
        for i in range(n + 1):
            slope += duals[i] * rows[i, j]
        bound += min(slope * box[0, j], slope * box[1, j]) if j < n else slope
    return bound
