"""The winsorised gradient and the mirror step of SRLE1 and SRLE3.

`columns` is always (features, N). The distance-generating function is ω(v) = ½‖v‖ₚ², whose usual
constant is absorbed by the step size, and q is the exponent conjugate to p.
"""

import math

import numpy as np

from pessopt.arrays import Array
from pessopt.solvers.jit import kernel, vector_kernel
from pessopt.solvers.regression.search.rows import select


@vector_kernel
def _clipped_sum(values: Array, count: int, low: float, high: float) -> float:
    total = 0.0
    for i in range(count):
        total += min(max(values[i], low), high)
    return total


@kernel
def winsorised_mean(x: Array, r: Array, k: int, cap: float, scratch: Array) -> float:
    """The mean of x·r with its k least and k greatest values clipped, over the rows where x ≠ 0.

    Counting the other rows would erase every column that is nonzero in at most k. Where too few
    rows are left to clip k from each end, their median stands in, with r held within ±cap.
    """
    count = 0
    for i in range(len(x)):
        scratch[count] = x[i] * r[i]
        count += x[i] != 0
    if count == 0:
        return 0.0
    if count <= 2 * k:
        k = (count - 1) // 2
        count = 0
        for i in range(len(x)):
            scratch[count] = x[i] * min(max(r[i], -cap), cap)
            count += x[i] != 0
    low, high = -math.inf, math.inf
    if k > 0:
        low = select(scratch, count, k)
        high = select(scratch[k:], count - k, count - 1 - 2 * k)
    return _clipped_sum(scratch, count, low, high) / len(x)


@kernel
def standardise(columns: Array, k: int, centred: bool, ridge: float) -> tuple[Array, Array]:
    """Give each column unit winsorised curvature, in place. Returns the shifts and the scales."""
    d, n = columns.shape
    shifts, scales = np.zeros(d), np.ones(d)
    ones, scratch = np.ones(n), np.empty(n)
    for j in range(d):
        x = columns[j]
        nonzeros, constant = 0, True
        for i in range(n):
            nonzeros += x[i] != 0
            constant &= x[i] == x[0]
        if centred and 2 * nonzeros > n:  # centring a rare indicator would hide which rows it marks
            shifts[j] = x[0] if constant else winsorised_mean(ones, x, k, math.inf, scratch)
            for i in range(n):
                x[i] -= shifts[j]
        curvature = winsorised_mean(x, x, k, math.inf, scratch) + ridge
        if curvature > 0:
            scales[j] = math.sqrt(curvature)
            inverse = 1 / scales[j]
            for i in range(n):
                x[i] *= inverse
    return shifts, scales


@kernel
def gradient(
    columns: Array, y: Array, w: Array, ridges: Array, k: int, intercept: bool
) -> tuple[Array, float]:
    """Half the winsorised gradient of the loss at w, and the intercept that goes with w."""
    d, n = columns.shape
    r, scratch, g = np.empty(n), np.empty(n), np.empty(d)
    for i in range(n):
        r[i] = -y[i]
    for j in range(d):
        if w[j] != 0:
            for i in range(n):
                r[i] += w[j] * columns[j, i]
    offset = -winsorised_mean(np.ones(n), r, k, math.inf, scratch) if intercept else 0.0
    for i in range(n):
        r[i] += offset
        scratch[i] = abs(r[i])
    cap = select(scratch, n, n - 1 - k)
    for j in range(d):
        g[j] = winsorised_mean(columns[j], r, k, cap, scratch) + ridges[j] * w[j]
    return g, offset


@kernel
def _norm(values: Array, q: float) -> float:
    largest = total = 0.0
    for value in values:
        largest = max(largest, abs(value))
    for value in values:
        if value != 0:
            total += (abs(value) / largest) ** q
    return float(largest * total ** (1 / q))


@kernel
def _penalised(
    target: Array, centre: Array, costs: Array, tau: float, q: float, dual: Array, w: Array
) -> float:
    """Minimise ω(w − centre) − target·w + τ·Σ costs·|w|, and return Σ costs·|w|.

    `dual` receives ∇ω(w − centre). Each entry is the one that makes wⱼ zero, clipped to within
    τ·costs of the target. That entry depends on ‖dual‖_q, which a contraction finds from above.
    """
    d, power = len(target), 1 / (q - 1)
    for j in range(d):
        dual[j] = abs(target[j]) + tau * costs[j]
    size = _norm(dual, q)
    for _ in range(200):
        moving = False
        for j in range(d):
            zeroing = 0.0
            if centre[j] != 0 and tau > 0:
                zeroing = -math.copysign(size * (abs(centre[j]) / size) ** power, centre[j])
            entry = min(max(zeroing, target[j] - tau * costs[j]), target[j] + tau * costs[j])
            moving |= abs(entry - dual[j]) > 1e-13 * size
            dual[j] = entry
            w[j] = entry != zeroing or tau == 0  # for now, whether it is free of the kink
        if not moving:
            break
        size = _norm(dual, q)
        if size == 0:
            break
    length = 0.0
    for j in range(d):
        move = size * (abs(dual[j]) / size) ** (q - 1) if dual[j] != 0 else 0.0
        w[j] *= centre[j] + math.copysign(move, dual[j])
        length += costs[j] * abs(w[j])
    return length


@kernel
def prox(
    target: Array, centre: Array, costs: Array, radius: float, q: float
) -> tuple[Array, Array]:
    """The w that minimises ω(w − centre) − target·w over Σ costs·|w| ≤ radius, and ∇ω there.

    The ball is around zero, not around the centre, so moving the centre never leaves it.
    """
    dual, w = np.empty(len(target)), np.empty(len(target))
    low = high = 0.0
    over = under = _penalised(target, centre, costs, 0.0, q, dual, w) - radius
    slack = 1e-12 * radius
    if over <= slack:
        return w, dual
    while under > 0:
        low, over = high, under
        high = 4 * high if high > 0 else (_norm(target, q) + 1e-300) / (4 * _norm(costs, q))
        under = _penalised(target, centre, costs, high, q, dual, w) - radius
    side = 0
    for _ in range(100):  # false position, with the Illinois halving
        tau = (low * under - high * over) / (under - over)
        excess = _penalised(target, centre, costs, tau, q, dual, w) - radius
        if abs(excess) <= slack:
            return w, dual
        if excess > 0:
            low, over, under, side = tau, excess, under * (0.5 if side > 0 else 1.0), 1
        else:
            high, under, over, side = tau, excess, over * (0.5 if side < 0 else 1.0), -1
    _penalised(target, centre, costs, high, q, dual, w)
    return w, dual


@kernel
def descend(
    columns: Array,
    y: Array,
    w: Array,
    dual: Array,
    centre: Array,
    ridges: Array,
    costs: Array,
    radius: float,
    q: float,
    k: int,
    intercept: bool,
    steps: int,
) -> tuple[Array, Array]:
    """Mirror steps from w, where `dual` is ∇ω(w − centre). Returns the new pair.

    The step size is the ratio of ω's curvature to the loss's, as measured along the last step.
    """
    g, _ = gradient(columns, y, w, ridges, k, intercept)
    target = np.empty(len(w))
    beta = 1.0  # safe for unit columns and exact gradients
    for _ in range(steps):
        for j in range(len(w)):
            target[j] = dual[j] - beta * g[j]
        new_w, new_dual = prox(target, centre, costs, radius, q)
        new_g, _ = gradient(columns, y, new_w, ridges, k, intercept)
        met = allowed = 0.0
        for j in range(len(w)):
            met += (new_g[j] - g[j]) * (new_w[j] - w[j])
            allowed += (new_dual[j] - dual[j]) * (new_w[j] - w[j])
        if allowed <= 0:
            break
        if beta * met <= 1.5 * allowed:  # any factor below 2 lowers a quadratic loss
            w, dual, g = new_w, new_dual, new_g
        beta = min(2 * beta, allowed / met) if met > 0 else 2 * beta
    return w, dual
