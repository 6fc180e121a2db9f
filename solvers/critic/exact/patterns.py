"""List the patterns of a regression that can be optimal somewhere on one slice."""

from typing import Any

import numpy as np

from pessopt.arrays import Array, Index
from pessopt.solvers.critic.exact.forms import (
    INSIDE,
    OUTSIDE,
    Domain,
    ceiling,
    cost_at,
    l1_range,
    least_excess,
)
from pessopt.solvers.jit import kernel

MOST_PATTERNS = 2_000_000  # examined on one slice
SINGULAR, TOO_MANY, IMPRECISE = -1, -2, -3


@kernel
def list_patterns(
    Z: Array,
    Y: Array,
    supports: Index,
    faces: Array,
    ridge: float,
    l1: float,
    domain: Domain,
    known: Array,
    keys: Index,
    centres: Array,
    costs: Array,
) -> int:
    """Write the patterns that the cheapest so far does not beat on the whole box; return how many.

    Z and Y are divided by √N, and `known[0]` is the cost of some feasible centre. The listing is
    quickest when the likeliest support and the largest residuals come first. Short supports come
    last, padded with −1, and matter only on faces.
    `keys[p]` is the support, the face's signs (zeros inside the ball), then the trimmed rows.
    A count that equals the buffers' length means that they were too short.
    """
    n, s = Z.shape[0], supports.shape[1]
    trim, m = keys.shape[1] - 2 * s, 2 * s + 1
    mid, half = np.empty(s), np.empty(s)
    for i in range(s):
        mid[i] = (domain.upper[i] + domain.lower[i]) / 2
        half[i] = (domain.upper[i] - domain.lower[i]) / 2
    # Depth first over the trimmed rows. At depth k, `before[k]` sums the kept rows that precede
    # `trimmed[k]`. Rows are only ever added, since subtracting a huge outlier would ruin the sum.
    data, after, before = np.empty((n, m)), np.zeros((n + 1, m, m)), np.zeros((trim + 1, m, m))
    trimmed, last = np.empty(trim + 1, np.int64), np.empty(trim + 1, np.int64)
    gram, roof, work = np.empty((m, m)), known[0].copy(), np.empty((2, s + trim + 1))
    count: Any = np.int64(0)  # a literal would compile the callees twice
    # A pattern that merely ties with the known point follows the optimum more closely.
    examined, best, binds = 0, cost_at(known, count, mid) * (1 + 1e-6) + domain.slack, False
    for t in range(len(supports)):
        short = supports[t, s - 1] < 0
        if short and not binds:
            break
        _gather(Z, Y, supports, t, data, after)
        k, trimmed[0] = 0, -1
        while True:
            for i in range(m):
                for j in range(m):
                    gram[i, j] = before[k, i, j] + after[trimmed[k] + 1, i, j]
            for i in range(s):
                gram[i, i] += ridge if supports[t, i] >= 0 else 1.0
            if not _sweep(gram, work):
                return SINGULAR
            excess = 0.0
            for face in range(-1, len(faces)):
                examined += 1
                if examined > MOST_PATTERNS:
                    return TOO_MANY
                if count == len(keys):
                    return int(count)
                if not _write(
                    gram, supports, t, faces, face, l1, work, keys, centres, costs, count
                ):
                    continue
                excess = least_excess(costs, count, roof, mid, half) - domain.slack
                if k < trim:
                    break
                if face >= 0 and excess <= 0 and _off_face(keys, centres, count, l1) > 1e-9 * l1:
                    return IMPRECISE
                least = most = 0.0
                if l1 < np.inf:
                    least, _, most = l1_range(centres, count, mid, half)
                if excess <= 0 and least <= l1 * OUTSIDE and not (short and face < 0):
                    cost = cost_at(costs, count, mid)
                    if cost < best and ceiling(
                        centres, costs, count, mid, half, domain.pull, l1, roof
                    ):
                        best = cost
                    for i in range(trim):
                        keys[count, 2 * s + i] = trimmed[i + 1]
                    count += 1
                if face < 0 and (excess > 0 or most <= l1 * INSIDE):
                    break  # the faces cost more still, or are never reached
                binds = True
            if k < trim:
                k += 1
                trimmed[k] = trimmed[k - 1] + 1
                last[k] = _last_start(gram, data, trimmed[k], trim - k + 1, excess, mid, half, work)
                for i in range(m):
                    for j in range(m):
                        before[k, i, j] = before[k - 1, i, j]
                if trimmed[k] <= last[k]:
                    continue
            while k > 0 and trimmed[k] >= last[k]:
                k -= 1
            if k == 0:
                break
            for i in range(m):
                for j in range(m):
                    before[k, i, j] += data[trimmed[k], i] * data[trimmed[k], j]
            trimmed[k] += 1
    return int(count)


@kernel
def _gather(Z: Array, Y: Array, supports: Index, t: int, data: Array, after: Array) -> None:
    """Set `data` to [Z on support t, Y], and `after[i]` to the Gram matrix of rows i onward."""
    (n, m), s = data.shape, supports.shape[1]
    for row in range(n - 1, -1, -1):
        for i in range(s):
            data[row, i] = Z[row, supports[t, i]] if supports[t, i] >= 0 else 0.0
        for i in range(s, m):
            data[row, i] = Y[row, i - s]
        for i in range(m):
            for j in range(m):
                after[row, i, j] = after[row + 1, i, j] + data[row, i] * data[row, j]


@kernel
def _last_start(
    swept: Array,
    data: Array,
    first: int,
    more: int,
    excess: float,
    mid: Array,
    half: Array,
    top: Array,
) -> int:
    """The last row from which trimming `more` rows could save `excess`; before `first` if none.

    Trimming rows with residuals e and leverages that sum to θ < 1 saves at most ‖e‖²/(1 − θ).
    """
    n, s = len(data), len(mid)
    if not excess > 0:
        return n - more
    top.fill(0.0)  # the largest squared residuals and leverages so far, in rising order
    for row in range(n - 1, first - 1, -1):
        middle = swing = leverage = 0.0
        for i in range(s + 1):
            residual = data[row, s + i]
            for j in range(s):
                residual -= data[row, j] * swept[j, s + i]
            middle += residual * mid[i] if i < s else residual
            swing += abs(residual) * half[i] if i < s else 0.0
        for i in range(s):
            for j in range(s):
                leverage += data[row, i] * swept[i, j] * data[row, j]
        square = (abs(middle) + swing) ** 2
        if square <= top[0, 0] and leverage <= top[1, 0]:
            continue
        top[0, 0], top[1, 0] = max(top[0, 0], square), max(top[1, 0], leverage)
        saving = theta = 0.0
        for i in range(more):
            for kind in range(2):
                if i + 1 < more and top[kind, i] > top[kind, i + 1]:
                    top[kind, i], top[kind, i + 1] = top[kind, i + 1], top[kind, i]
            saving += top[0, i]
            theta += top[1, i]
        if saving >= excess * (1 - theta - 1e-6):
            return min(row, n - more)
    return first - 1


@kernel
def _sweep(gram: Array, work: Array) -> bool:
    """Turn [[G, B], [Bᵀ, C]] into [[G⁻¹, G⁻¹B], [·, C − BᵀG⁻¹B]]; False if G is singular."""
    m = len(gram)
    for k in range(m // 2):
        work[0, k] = gram[k, k]
    for k in range(m // 2):
        if not gram[k, k] > 1e-10 * work[0, k]:
            return False
        reciprocal = 1 / gram[k, k]
        gram[k, k] = 1.0
        for j in range(m):
            gram[k, j] *= reciprocal
        for i in range(m):
            if i != k:
                factor = gram[i, k]
                gram[i, k] = 0.0
                for j in range(m):
                    gram[i, j] -= factor * gram[k, j]
    return True


@kernel
def _write(
    swept: Array,
    supports: Index,
    t: int,
    faces: Array,
    face: int,
    l1: float,
    work: Array,
    keys: Index,
    centres: Array,
    costs: Array,
    p: int,
) -> bool:
    """Store the forms inside the ball (`face` −1) or on a face. False if that face is a repeat."""
    s = supports.shape[1]
    for j in range(s):
        keys[p, j] = supports[t, j]
        keys[p, s + j] = 0 if face < 0 or supports[t, j] < 0 else faces[face, j]
        if face >= 0 and supports[t, j] < 0 and faces[face, j] < 0:
            return False
    for i in range(s + 1):
        for j in range(s):
            centres[p, j, i] = swept[j, s + i]
        for j in range(s + 1):
            costs[p, j, i] = swept[s + j, s + i]
    if face < 0:
        return True
    stiffness = 0.0
    for j in range(s):
        work[0, j] = 0.0  # G⁻¹·signs
        for i in range(s):
            work[0, j] += swept[j, i] * keys[p, s + i]
        stiffness += work[0, j] * keys[p, s + j]
    for i in range(s + 1):
        work[1, i] = -l1 if i == s else 0.0  # how far the free centre overshoots the face
        for j in range(s):
            work[1, i] += keys[p, s + j] * centres[p, j, i]
    for i in range(s + 1):
        for j in range(s):
            centres[p, j, i] -= work[0, j] * work[1, i] / stiffness
        for j in range(s + 1):
            costs[p, j, i] += work[1, j] * work[1, i] / stiffness
    return True


@kernel
def _off_face(keys: Index, centres: Array, p: int, l1: float) -> float:
    """How far rounding has left the centre from its face."""
    s, miss = centres.shape[1], -l1
    for j in range(s):
        miss += keys[p, s + j] * centres[p, j, s]
    return abs(miss)
