"""Least squares on a small Gram matrix whose last row and column belong to the target."""

import numpy as np

from pessopt.arrays import Array
from pessopt.solvers.jit import inner_kernel, kernel
from pessopt.solvers.kernels import sweep
from pessopt.solvers.regression.search.rows import dot

DEPENDENT = 1e-12  # a column with less of its squared norm left than this adds nothing


@kernel
def follow_lasso_path(gram: Array, vectors: Array, radius: float, w: Array) -> float:
    """Lower μ until ‖w‖₁ = radius. Weights and correlations are both table[j, p] + μ·slope[j].

    `vectors` may have no columns, or else rows whose products are `gram`: they double the digits
    that survive nearly dependent columns.
    """
    p = len(gram) - 1
    table, residuals, fitted = gram.copy(), vectors.copy(), np.zeros(p + 1)
    dependent = 1e-22 if vectors.shape[1] > 0 else DEPENDENT
    sign, slope = np.zeros(p), np.zeros(p)
    mu = np.inf
    for steps_left in range(8 * p, -1, -1):
        norm = norm_slope = event = 0.0
        mover = -1
        for j in range(p):
            slope[j] = 0.0
            for i in range(p):
                slope[j] += table[j, i] * sign[i]
            norm += sign[j] * table[j, p]
            norm_slope += sign[j] * slope[j]
            at = 0.0
            if sign[j] * slope[j] > 0:
                at = -table[j, p] / slope[j]
            elif sign[j] == 0 and table[j, j] > dependent * gram[j, j]:
                closing = 1 - slope[j] if table[j, p] > 0 else 1 + slope[j]
                at = abs(table[j, p]) / closing if closing > 1e-12 else 0.0
            if at > event:
                event, mover = at, j
        mu = min(mu, event)
        on_sphere = (radius - norm) / norm_slope if norm_slope < 0 else 0.0
        if on_sphere >= mu or steps_left == 0:
            mu = max(mu, on_sphere)
            break
        if mover < 0:
            break
        entering = sign[mover] == 0
        sign[mover] = (1.0 if table[mover, p] > 0 else -1.0) if entering else 0.0
        if not entering:
            table, residuals, fitted = gram.copy(), vectors.copy(), np.zeros(p + 1)
        for j in range(p):
            if sign[j] != 0 and not fitted[j]:
                _enter(table, residuals, fitted, j)
    norm = 0.0
    for j in range(p):
        w[j] = sign[j] * max(0.0, sign[j] * (table[j, p] + mu * slope[j]))
        norm += abs(w[j])
    if norm > radius:
        for j in range(p):
            w[j] *= radius / norm
    return mu


@inner_kernel
def _enter(table: Array, residuals: Array, fitted: Array, k: int) -> None:
    """Sweep column k. Products are taken afresh from the `residuals`, if those are given."""
    p, exact = len(table) - 1, residuals.shape[1] > 0
    for j in range(p + 1 if exact else 0):
        if not fitted[j]:
            table[k, j] = table[j, k] = dot(residuals[k], residuals[j])
    sweep(table, k)
    fitted[k] = 1.0
    for j in range(p if exact else -1, -1, -1):
        if not fitted[j]:
            for i in range(residuals.shape[1]):
                residuals[j, i] -= table[k, j] * residuals[k, i]
            table[j, j] = dot(residuals[j], residuals[j])
            table[j, p] = table[p, j] = dot(residuals[j], residuals[p])
