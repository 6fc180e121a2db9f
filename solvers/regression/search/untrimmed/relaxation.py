"""The perspective relaxation of one node, and the bound that any residual proves.

Columns are scaled so that the ridge is ‖β‖², and the rest of the cost is a convex quadratic with
residual u. With pulls c = Xᵀu, every support of the node costs at least

    2uᵀy − ‖u‖² − Σ ‖c_g‖², over the node's fixed groups g and the largest others up to s.

An ℓ1 ball of radius B shrinks each pull towards 0 by any μ ≥ 0, and takes off 2μB.
"""

import numpy as np

from pessopt.arrays import Array, Index
from pessopt.solvers.jit import bare_kernel, vector_kernel
from pessopt.solvers.kernels import insert_largest

FREE, FIXED, EXCLUDED = range(3)
_SWEEPS = 300


@vector_kernel
def dual_bound(
    pulls: Array,
    starts: Index,
    state: Index,
    places: int,
    overlap: float,
    length: float,
    mu: float,
    radius: float,
    gains: Array,
) -> tuple[float, float]:
    """The bound for uᵀy = `overlap` and ‖u‖² = `length`, at the best multiple of u.

    Writes ‖c_g‖² to `gains`, then the largest free ones, and also returns the least of those.
    """
    count = len(state)
    largest, total, strongest = gains[count:], 0.0, 0.0
    for r in range(places + 1):
        largest[r] = 0.0
    last = max(places - 1, 0)
    for g in range(count):
        gain = 0.0
        for j in range(starts[g], starts[g + 1] if state[g] != EXCLUDED else 0):
            gain += max(abs(pulls[j]) - mu, 0.0) ** 2
            strongest = max(strongest, abs(pulls[j]))
        gains[g] = gain
        if state[g] == FIXED:
            total += gain
        elif gain > largest[last]:
            insert_largest(largest, places, gain)
    for r in range(places):
        total += largest[r]
    bound = max(overlap - (mu * radius if mu > 0 else 0.0), 0.0) ** 2 / (length + total + 1e-300)
    if radius < np.inf:  # the lasso's bound, with μ so large that nothing gains
        bound = max(bound, max(overlap - strongest * radius, 0.0) ** 2 / (length + 1e-300))
    return bound, largest[last] if places else np.inf


@bare_kernel
def _move(row: Array, step: float, pulls: Array) -> None:
    for i in range(len(pulls)):
        pulls[i] -= step * row[i]


@vector_kernel
def relax(
    products: Array,
    linear: Array,
    constant: float,
    starts: Index,
    curvature: Array,
    state: Index,
    places: int,
    beta: Array,
    gamma: Array,
    rho: float,
    mu: float,
    radius: float,
    cutoff: float,
) -> tuple[float, float, float]:
    """Block coordinate descent on β, until it is clear whether the bound reaches the cutoff.

    The quadratic is constant − 2·linear·β + βᵀ·products·β, and `curvature` bounds each group's
    block. A free group that would take more than one place is saturated and pays ‖β_g‖². The others
    share the p places that are left, and pay (Σ‖β_g‖)²/p. Returns the bound, μ and the work.

    Descent crawls where the ridge is faint beside the quadratic. So, as in the method of
    multipliers, it sees only a share ρ of the quadratic, and for the rest the slope at γ, a running
    average of β. The bound's residual is that of γ.
    """
    m, count = len(linear), len(state)
    pulls, slope, wish = np.empty(m), np.empty(m), np.empty(m)
    gains = np.empty(count + places + 1)
    sizes, saturated = np.empty(count), np.empty(count, np.int64)
    for j in range(m):
        slope[j] = linear[j]
    shared, p, moves, bound = 0.0, places, 0, 0.0
    for j in range(m):
        if gamma[j] != 0:
            _move(products[j], gamma[j], slope)
            moves += 1
    for j in range(m):
        pulls[j] = slope[j]
    for g in range(count):
        size = 0.0
        for j in range(starts[g], starts[g + 1]):
            if state[g] == EXCLUDED or (state[g] == FREE and places == 0):
                beta[j] = 0.0
            size += beta[j] ** 2
            if beta[j] != gamma[j]:
                _move(products[j], rho * (beta[j] - gamma[j]), pulls)
                moves += 1
        sizes[g], saturated[g] = np.sqrt(size), state[g] == FIXED
        shared += 0.0 if saturated[g] else sizes[g]
    for sweep in range(_SWEEPS):
        penalty = norm = give = 0.0
        for g in range(count):
            if state[g] == EXCLUDED or (state[g] == FREE and places == 0):
                continue
            size, steep = 0.0, rho * curvature[g]
            for j in range(starts[g], starts[g + 1]):
                wish[j] = steep * beta[j] + pulls[j]
                wish[j] = max(wish[j] - mu, 0.0) + min(wish[j] + mu, 0.0)
                size += wish[j] ** 2
            if state[g] == FREE:
                if sizes[g] == 0 and not saturated[g] and size * p * p <= shared**2:
                    continue
                p, shared = p + saturated[g], max(shared - sizes[g] * (1 - saturated[g]), 0.0)
                sizes[g] = max(np.sqrt(size) - shared / p, 0.0) / (steep + 1 / p)
                saturated[g] = (p - 1) * sizes[g] > shared
                p, shared = p - saturated[g], shared + sizes[g] * (1 - saturated[g])
            if saturated[g]:
                sizes[g] = np.sqrt(size) / (steep + 1)
                penalty += sizes[g] ** 2
            for j in range(starts[g], starts[g + 1]):
                new = wish[j] * sizes[g] / np.sqrt(size) if sizes[g] > 0 else 0.0
                if new != beta[j]:
                    _move(products[j], rho * (new - beta[j]), pulls)
                    beta[j], moves = new, moves + 1
                norm, give = norm + abs(new), give + (new != 0) / (steep + 1)
        overlap, length, value = constant, constant, constant + penalty + shared**2 / max(p, 1)
        for j in range(m):
            change = pulls[j] - slope[j]
            value -= (linear[j] + slope[j] + change / rho) * beta[j]
            gamma[j] = rho * beta[j] + (1 - rho) * gamma[j]
            slope[j] = pulls[j]
            pulls[j] += (1 - rho) * change
            overlap -= linear[j] * gamma[j]
            length -= (linear[j] + slope[j]) * gamma[j]
        bound = dual_bound(slope, starts, state, places, overlap, length, mu, radius, gains)[0]
        moves += 16
        if radius < np.inf:
            value += 2 * mu * abs(norm - radius)
            mu = max(mu + (norm - radius) / (2 * give), 0.0) if give > 0 else mu / 2
        if bound > cutoff + (value - cutoff) / 2 >= cutoff:
            break
        if sweep > 1 and value - bound < (cutoff - value) / 4:
            break
    return bound, mu, moves * (10.0 + m / 4)
