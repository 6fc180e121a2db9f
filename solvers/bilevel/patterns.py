"""List a regression's patterns over one slice, and find where each can be the optimum."""

from typing import NamedTuple

import numpy as np

from pessopt.arrays import Array, Index
from pessopt.solvers.bilevel.forms import (
    INSIDE,
    OUTSIDE,
    ceiling,
    cost_at,
    l1_range,
    least_excess,
    widest,
)
from pessopt.solvers.jit import kernel

SINGULAR = -1


class Domain(NamedTuple):
    """The next step's weights on one slice: a box, cut by `rows`·(u, 1) ≤ 0."""

    lower: Array
    upper: Array
    rows: Array
    pull: Array  # the targets' mean square moves by Σ pull·δ²
    slack: float  # what rounding can do to a cost


@kernel
def list_patterns(
    Z: Array,
    Y: Array,
    supports: Index,
    faces: Array,
    ridge: float,
    l1: float,
    domain: Domain,
    keys: Index,
    centres: Array,
    costs: Array,
) -> int:
    """Write the patterns that the cheapest so far does not beat on the whole box; return how many.

    Z and Y are divided by √N. Short supports come last, padded with −1, and matter only on faces.
    `keys[p]` is the support, the face's signs (zeros inside the ball), then the trimmed rows.
    A count that equals the buffers' length means that they were too short.
    """
    n, s = Z.shape[0], supports.shape[1]
    trim, m = keys.shape[1] - 2 * s, 2 * s + 1
    mid, half = np.empty(s), np.empty(s)
    for i in range(s):
        mid[i] = (domain.upper[i] + domain.lower[i]) / 2
        half[i] = (domain.upper[i] - domain.lower[i]) / 2
    # Kept rows are only ever added, since subtracting a huge outlier would ruin the sum.
    data, after, before = np.empty((n, m)), np.zeros((n + 1, m, m)), np.empty((trim + 1, m, m))
    trimmed = np.empty(trim + 1, np.int64)  # from position 1
    gram, roof, work = np.empty((m, m)), np.empty((s + 1, s + 1)), np.empty((2, s + 1))
    count, best, binds = np.int64(0), np.inf, False
    for t in range(len(supports)):
        short = supports[t, s - 1] < 0
        if short and not binds:
            break
        for row in range(n - 1, -1, -1):
            for i in range(m):
                if i >= s:
                    data[row, i] = Y[row, i - s]
                else:
                    data[row, i] = Z[row, supports[t, i]] if supports[t, i] >= 0 else 0.0
            for i in range(m):
                for j in range(m):
                    after[row, i, j] = after[row + 1, i, j] + data[row, i] * data[row, j]
        before.fill(0.0)
        for k in range(trim + 1):
            trimmed[k] = k - 1
        while True:
            for i in range(m):
                for j in range(m):
                    gram[i, j] = before[trim, i, j] + after[trimmed[trim] + 1, i, j]
            for i in range(s):
                gram[i, i] += ridge if supports[t, i] >= 0 else 1.0
            if not _sweep(gram, work):
                return SINGULAR
            for face in range(-1, len(faces)):
                if count == len(keys):
                    return int(count)
                if not _write(
                    gram, supports, t, faces, face, l1, work, keys, centres, costs, count
                ):
                    continue
                least = most = 0.0
                if l1 < np.inf:
                    least, _, most = l1_range(centres, count, mid, half)
                beaten = (
                    best < np.inf and least_excess(costs, count, roof, mid, half) > domain.slack
                )
                if not beaten and least <= l1 * OUTSIDE and not (short and face < 0):
                    cost = cost_at(costs, count, mid)
                    if cost < best and ceiling(
                        centres, costs, count, mid, half, domain.pull, l1, roof
                    ):
                        best = cost
                    for k in range(trim):
                        keys[count, 2 * s + k] = trimmed[k + 1]
                    count += 1
                if face < 0 and (beaten or most <= l1 * INSIDE):
                    break  # the faces cost more still, or are never reached
                binds = True
            if not _next_rows(trimmed, before, data):
                break
    return int(count)


@kernel
def _next_rows(trimmed: Index, before: Array, data: Array) -> bool:
    """Step to the next set of rows. `before[k]` sums the kept rows that precede `trimmed[k]`."""
    (n, m), trim = data.shape, len(trimmed) - 1
    k = trim
    while k > 0 and trimmed[k] == n - 1 - trim + k:
        k -= 1
    if k == 0:
        return False
    for i in range(m):
        for j in range(m):
            total = before[k, i, j] + data[trimmed[k], i] * data[trimmed[k], j]
            for later in range(k, trim + 1):
                before[later, i, j] = total
    first = trimmed[k] + 1
    for later in range(k, trim + 1):
        trimmed[later] = first + later - k
    return True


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
def locate(
    centres: Array, costs: Array, l1: float, domain: Domain, depth: int, hulls: Array
) -> None:
    """Halve the domain `depth` times, dropping from each cell the patterns that are beaten on it.

    `hulls[p]`, at first empty, grows to the (lower, upper) corners around p's surviving cells.
    """
    count, s = len(costs), len(domain.lower)
    pool = np.empty(count * (depth + 2), np.int64)  # the lists of the cells on the current path
    spans = np.zeros((depth + 2, 3), np.int64)  # each open cell's list, and its depth
    lower, upper = np.empty((depth + 2, s)), np.empty((depth + 2, s))
    mid, half, roof = np.empty(s), np.empty(s), np.empty((s + 1, s + 1))
    for p in range(count):
        pool[p] = p
    for i in range(s):
        lower[0, i], upper[0, i] = domain.lower[i], domain.upper[i]
    spans[0, 1] = count
    top = 0
    while top >= 0:
        start, end, level = spans[top, 0], spans[top, 1], spans[top, 2]
        for i in range(s):
            mid[i], half[i] = (
                (upper[top, i] + lower[top, i]) / 2,
                (upper[top, i] - lower[top, i]) / 2,
            )
        if _cut_off(domain.rows, mid, half):
            top -= 1
            continue
        best = np.inf
        for k in range(start, end):
            cost = cost_at(costs, pool[k], mid)
            if cost < best and ceiling(centres, costs, pool[k], mid, half, domain.pull, l1, roof):
                best = cost
        stop = end
        for k in range(start, end):
            p = pool[k]
            if best < np.inf and least_excess(costs, p, roof, mid, half) > domain.slack:
                continue
            if l1 == np.inf or l1_range(centres, p, mid, half)[0] <= l1 * OUTSIDE:
                pool[stop] = p
                stop += 1
        if stop - end > 1 and level < depth:
            for i in range(s):
                lower[top + 1, i], upper[top + 1, i] = lower[top, i], upper[top, i]
            split = widest(lower[top], upper[top], domain.pull)
            upper[top, split] = lower[top + 1, split] = mid[split]
            for cell in range(top, top + 2):
                spans[cell, 0], spans[cell, 1], spans[cell, 2] = end, stop, level + 1
            top += 1
            continue
        for k in range(end, stop):
            for i in range(s):
                hulls[pool[k], 0, i] = min(hulls[pool[k], 0, i], lower[top, i])
                hulls[pool[k], 1, i] = max(hulls[pool[k], 1, i], upper[top, i])
        top -= 1


@kernel
def _cut_off(rows: Array, mid: Array, half: Array) -> bool:
    for k in range(len(rows)):
        least = rows[k, len(mid)]
        for i in range(len(mid)):
            least += rows[k, i] * mid[i] - abs(rows[k, i]) * half[i]
        if least > 0:
            return True
    return False
