"""Concentration steps with feature swaps, on a few dense columns.

`data` holds one column of the problem in each row, then the intercept's column (zeros where
there is none), then the target. `w` holds the weights and then the intercept. Costs and the
ridge are N times the problem's.
"""

import numpy as np

from pessopt.arrays import Array, Index
from pessopt.solvers.jit import kernel, vector_kernel
from pessopt.solvers.regression.search.quadratic import DEPENDENT, fit_in_ball, sweep
from pessopt.solvers.regression.search.rows import ZERO, dot, keep_smallest

PROGRESS = 1e-9  # the least relative gain that is worth a step


@vector_kernel
def best_moves(
    gram: Array, cross: Array, norms: Array, w: Array, mu: float, full: bool
) -> tuple[Array, Index]:
    """For each candidate, the fall in cost from taking it in, and the member it replaces (or −1).

    `gram` is the support's, with the target last; `cross` holds the same vectors' products with
    the candidates. Where the ℓ1 ball binds, the gains are those of its Lagrangian.
    """
    k, m = len(gram) - 1, len(norms)
    table = gram.copy()
    for i in range(k):
        sweep(table, i)
    pull, left, along = cross[k].copy(), norms.copy(), np.zeros((k, m))
    for i in range(k):
        for a in range(k):
            inverse = -table[i, a]
            for j in range(m):
                along[i, j] += inverse * cross[a, j]
        for j in range(m):
            pull[j] -= w[i] * cross[i, j]
            left[j] -= along[i, j] * cross[i, j]
    gain, leaving = np.empty(m), np.empty(m, np.int64)
    for j in range(m):
        left[j] = max(left[j], DEPENDENT * norms[j]) + 1e-300
        gain[j] = -np.inf if full else max(abs(pull[j]) - mu, 0.0) ** 2 / left[j]
        leaving[j] = -1
    for i in range(k if full else 0):
        own = -1 / table[i, i]
        for j in range(m):
            freed = max(abs(pull[j] + along[i, j] * w[i] * own) - mu, 0.0)
            value = freed**2 / (left[j] + along[i, j] ** 2 * own) - w[i] ** 2 * own
            if value > gain[j]:
                gain[j], leaving[j] = value, i
    return gain, leaving


@kernel
def _block(gram: Array, members: Index, k: int) -> Array:
    block = np.empty((k + 1, k + 1))
    members[k] = len(gram) - 1
    for a in range(k + 1):
        for b in range(k + 1):
            block[a, b] = gram[members[a], members[b]]
    return block


@kernel
def _choose_features(gram: Array, sparsity: int, l1: float, w: Array) -> None:
    """Refit w on fixed rows, then add and swap features for as long as the cost falls."""
    m = len(gram) - 1
    members, weights, norms = np.empty(m + 1, np.int64), np.empty(m + 1), np.empty(m)
    k = ZERO
    for j in range(m):
        norms[j] = gram[j, j]
        if w[j] != 0:
            members[k] = j
            k += 1
    best = np.inf
    for _ in range(4 * sparsity + 20):
        block = _block(gram, members, k)
        mu = fit_in_ball(block, l1, weights)
        weights[k] = -1.0
        cost = 0.0
        for a in range(k + 1):
            cost += weights[a] * dot(block[a], weights)
        if not cost < best * (1 - PROGRESS) - 1e-14 * gram[m, m]:
            return
        best, tried, k = cost, k, ZERO
        for j in range(m):
            w[j] = 0.0
        for a in range(tried):
            if weights[a] != 0:
                w[members[a]] = weights[k] = weights[a]
                members[k] = members[a]
                k += 1
        if k == m or sparsity == 0:
            return
        block, cross = _block(gram, members, k), np.empty((k + 1, m))
        for a in range(k + 1):
            for j in range(m):
                cross[a, j] = gram[members[a], j]
        gain, leaving = best_moves(block, cross, norms, weights, mu, k >= sparsity)
        entering, most = -1, PROGRESS * cost
        for j in range(m):
            if w[j] == 0 and gain[j] > most + 1e-9 * abs(most):  # the first of equal columns
                entering, most = j, gain[j]
        if entering < 0:
            return
        if leaving[entering] < 0:
            members[k] = entering
            k += 1
        else:
            members[leaving[entering]] = entering


@vector_kernel
def _update_gram(data: Array, kept: Array, counted: Array, gram: Array) -> None:
    """Move the lower triangle of `gram` from the rows `counted` to the rows `kept`."""
    size, n = data.shape
    changes = 0
    for i in range(n):
        changes += kept[i] != counted[i]
    afresh = 4 * changes > n
    row = np.empty(max(size, n))
    for i in range(0 if afresh else n):
        if kept[i] != counted[i]:
            for a in range(size):
                row[a] = data[a, i]
            for a in range(size):
                factor, before = (kept[i] - counted[i]) * row[a], gram[a, a]
                for b in range(a + 1):
                    gram[a, b] += factor * row[b]
                afresh |= not gram[a, a] >= 1e-3 * before  # an outlier left its rounding error
    for a in range(size if afresh else 0):
        for i in range(n):
            row[i] = kept[i] * data[a, i]
        for b in range(a + 1):
            gram[a, b] = dot(data[b], row)
    for i in range(n):
        counted[i] = kept[i]


@vector_kernel
def descend(
    data: Array,
    kept: Array,
    w: Array,
    sparsity: int,
    trim: int,
    ridge: float,
    l1: float,
    steps: int,
) -> float:
    """Fit the rows `kept`, keep the rows that fit best, and repeat. Updates `kept` and `w`."""
    m, n = len(data) - 2, len(kept)
    gram, centred = np.zeros((m + 2, m + 2)), np.empty((m + 1, m + 1))
    counted, residual, sums = np.zeros(n), np.empty(n), np.empty(m + 1)
    cost = np.inf
    for _ in range(steps):
        _update_gram(data, kept, counted, gram)
        count = max(gram[m, m], 1.0)
        for a in range(m + 1):
            source = a + (a == m)
            sums[a] = gram[max(source, m), min(source, m)]
            for b in range(a + 1):
                product = gram[source, b + (b == m)]
                centred[a, b] = centred[b, a] = product - sums[a] * sums[b] / count
            if a < m and centred[a, a] <= DEPENDENT * gram[a, a]:  # constant on these rows
                centred[a, a] = gram[a, a] + 1.0
            if a < m:
                centred[a, a] += ridge
        _choose_features(centred, sparsity, l1, w)
        w[m] = sums[m] / count
        for j in range(m):
            w[m] -= w[j] * sums[j] / count
        for i in range(n):
            residual[i] = data[m + 1, i]
        for j in range(m + 1):
            weight = w[j]
            for i in range(n if weight != 0 else 0):
                residual[i] -= weight * data[j, i]
        before, cost = cost, keep_smallest(residual, n - trim, kept) + ridge * dot(w[:m], w)
        changed = False
        for i in range(n):
            changed |= kept[i] != counted[i]
        if not (changed and cost < before * (1 - PROGRESS)):
            break
    return cost
