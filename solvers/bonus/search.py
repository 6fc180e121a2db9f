"""Branch and bound over supports for the square of the bonus (8), with α = 1.

Write M = Σ⁻¹. In the `sparse` reading, adding a set T to the support C adds
2·φ_Tᵀ M_TC φ_C + φ_Tᵀ M_TT φ_T. In the `tight` reading it adds at most ψ_Tᵀ M_TT ψ_T, where ψ is φ
with C regressed out, because M holds the inverse of every Schur complement of Σ. Either sum is at
most Σ over T of a gain that charges each feature its own term and its largest pair terms.
"""

import math

import numpy as np

from pessopt.arrays import Array, Index
from pessopt.solvers.jit import kernel
from pessopt.solvers.kernels import gershgorin_radius, sort_falling


@kernel
def search(
    phi: Array, covariance: Array, precision: Array, size: int, tight: bool, effort: int
) -> tuple[float, float, Index]:
    """The best value found, an upper bound, and the best support.

    The two values agree unless `effort`, a count of pair terms, ran out first.
    """
    d = len(phi)
    candidates, gains = np.empty((size + 1, d), np.int64), np.empty((size + 1, d))
    count, cursor = np.zeros(size + 1, np.int64), np.zeros(size + 1, np.int64)
    psi, own, cholesky = np.empty((size + 1, d)), np.empty((size + 1, d)), np.empty((size + 1, d))
    variance, value, top = np.empty((size + 1, d)), np.zeros(size + 1), np.empty(size)
    path, support = np.empty(size, np.int64), np.empty(size, np.int64)
    for j in range(d):
        psi[0, j], variance[0, j] = phi[j], covariance[j, j]
        own[0, j] = phi[j] ** 2 * (1 / covariance[j, j] if tight else precision[j, j])
        candidates[0, count[0]] = j
        count[0] += tight or phi[j] != 0  # under `tight`, a zero still helps by its correlations
    best = unexplored = 0.0
    chosen = depth = 0
    entering = True
    while depth >= 0 and size > 0:
        room, here = size - depth, candidates[depth, : count[depth]]
        if entering:  # `own` is the exact gain of one feature; more than one needs the bound
            for i, j in enumerate(here):
                gains[depth, i] = own[depth, j]
                if room > 1:
                    gains[depth, i] += gershgorin_radius(
                        precision[j], psi[depth], here, j, top, room - 1
                    )
                    if tight:
                        gains[depth, i] += psi[depth, j] ** 2 * precision[j, j] - own[depth, j]
            sort_falling(gains[depth], here, 0, len(here))
            effort -= len(here) * (len(here) if room > 1 else size)
            cursor[depth], entering = 0, False
        i = cursor[depth]
        bound = value[depth]
        for place in range(i, min(i + room, len(here))):
            bound += max(gains[depth, place], 0.0)
        if bound <= best * (1 + 1e-12) or i == len(here) or effort < 0:
            if i < len(here):
                unexplored = max(unexplored, bound)
            depth -= 1
            continue
        cursor[depth] += 1
        j = path[depth] = here[i]
        value[depth + 1] = value[depth] + own[depth, j]
        if value[depth + 1] > best:
            best, chosen = value[depth + 1], depth + 1
            for level in range(chosen):
                support[level] = path[level]
        if room == 1:
            continue
        count[depth + 1] = len(here) - i - 1
        pivot = math.sqrt(variance[depth, j])
        for place, other in enumerate(here[i + 1 :]):
            candidates[depth + 1, place] = other
            if tight:
                entry = covariance[j, other]
                for level in range(depth):
                    entry -= cholesky[level, j] * cholesky[level, other]
                entry = cholesky[depth, other] = entry / pivot
                psi[depth + 1, other] = psi[depth, other] - entry * psi[depth, j] / pivot
                variance[depth + 1, other] = variance[depth, other] - entry**2
                own[depth + 1, other] = psi[depth + 1, other] ** 2 / variance[depth + 1, other]
            else:
                psi[depth + 1, other], variance[depth + 1, other] = phi[other], 1.0
                pair = phi[j] * precision[j, other] * phi[other]
                own[depth + 1, other] = own[depth, other] + 2 * pair
        depth, entering = depth + 1, True
    return best, max(best, unexplored), support[:chosen]
