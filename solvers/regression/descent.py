"""Concentration steps with feature swaps, on a few dense columns.

`data` holds one weighted column of the problem in each row, then the intercept's column (zeros
where there is none), then the target. `w` holds the weights and then the intercept. Costs and the
ridge are N times the problem's. `radius` is None without an ℓ1 ball, and `starts` is None unless
some group has several columns, so that numba compiles only what a problem uses.
"""

import numpy as np

from pessopt.arrays import Array, Index, Mask
from pessopt.solvers.jit import bare_kernel, inner_kernel, vector_kernel
from pessopt.solvers.kernels import sweep
from pessopt.solvers.regression.search.quadratic import DEPENDENT, follow_lasso_path
from pessopt.solvers.regression.search.rows import dot, keep_smallest

PROGRESS = 1e-9  # the least relative gain that is worth a step
_ROUNDING = 1e-14  # of the product of two columns, as a share of their lengths' product


@bare_kernel
def _swap_gain(pull: float, left: float, mu: float, along: float, w: float, own: float) -> float:
    """The fall in cost when a candidate replaces a member of weight w, or is added if `own` is 0.

    `pull` is the candidate's product with the residual, `left` its squared distance from the
    members' span, and `along` its coefficient on that member, whose squared distance from the
    other members is `own`. Where the ℓ1 ball binds, this is the gain of its Lagrangian.
    """
    freed = max(abs(pull + along * w * own) - mu, 0.0)
    return freed**2 / (left + along**2 * own) - w**2 * own


@vector_kernel
def best_gains(cross: Array, along: Array, norms: Array, w: Array, own: Array, mu: float) -> Array:
    """What each column would gain by its best move, given its products with the members.

    The target's products come last in `cross`. A member whose `own` is 0 stands for a free place,
    and one whose `own` is negative must stay.
    """
    k, d = along.shape
    pull, left, gain = np.empty(d), np.empty(d), np.empty(d)
    for j in range(d):
        pull[j], left[j], gain[j] = cross[k, j], norms[j], -np.inf
    for i in range(k):
        for j in range(d):
            pull[j] -= w[i] * cross[i, j]
            left[j] -= along[i, j] * cross[i, j]
    for j in range(d):
        left[j] = max(left[j], DEPENDENT * norms[j]) + 1e-300
        if k == 0:
            gain[j] = pull[j] ** 2 / left[j]
    for i in range(k):
        for j in range(d if own[i] >= 0 else 0):
            gain[j] = max(gain[j], _swap_gain(pull[j], left[j], mu, along[i, j], w[i], own[i]))
    return gain


@bare_kernel
def _fit(gram: Array, wanted: Array, table: Array, fitted: Array) -> None:
    """Bring `table` to the sweep of `gram` on the wanted columns, without dependent ones."""
    m, afresh = len(gram) - 1, False
    for j in range(m):
        afresh |= fitted[j] > wanted[j]
    for a in range(m + 1 if afresh else 0):
        fitted[a] = 0.0
        for b in range(m + 1):
            table[a, b] = gram[a, b]
    for j in range(m):
        if wanted[j] > fitted[j] and table[j, j] > DEPENDENT * gram[j, j]:
            sweep(table, j)
            fitted[j] = 1.0


@inner_kernel
def _shrink(gram: Array, wanted: Array, table: Array, fitted: Array, radius: float) -> float:
    """Move the fit in `table` into the ℓ1 ball, and return the ball's multiplier."""
    m, k, norm = len(gram) - 1, 0, 0.0
    members = np.empty(m + 1, np.int64)
    for j in range(m):
        norm += fitted[j] * abs(table[m, j])
        members[k] = j
        k += wanted[j] > 0
    if norm <= radius:
        return 0.0
    members[k], block, w = m, np.empty((k + 1, k + 1)), np.empty(k + 1)
    for a in range(k + 1):
        for b in range(k + 1):
            block[a, b] = gram[members[a], members[b]]
    mu = follow_lasso_path(block, np.empty((k + 1, 0)), radius, w)
    for a in range(k):
        wanted[members[a]] = w[a] != 0
    _fit(gram, wanted, table, fitted)
    for j in range(m + 1):
        table[m, j] = gram[m, j]
        for a in range(k):
            table[m, j] -= w[a] * gram[members[a], j]
    for a in range(k):
        table[m, m] -= w[a] * table[m, members[a]]
        if fitted[members[a]]:
            table[m, members[a]] = w[a]
    return mu


@inner_kernel
def _group_gain(
    gram: Array, table: Array, fitted: Array, starts: Index, leaving: int, entering: int, mu: float
) -> float:
    """The fall in cost when one group replaces another, or is added if `leaving` is −1."""
    m, out = len(gram) - 1, 0
    involved = np.empty(m + 1, np.int64)
    for j in range(starts[max(leaving, 0)], starts[leaving + 1]):
        involved[out] = j
        out += fitted[j] > 0
    size = out + starts[entering + 1] - starts[entering]
    for a in range(out, size):
        involved[a] = starts[entering] + a - out
    involved[size], block = m, np.empty((size + 1, size + 1))
    for a in range(size + 1):
        for b in range(size + 1):
            block[a, b] = table[max(involved[a], involved[b]), min(involved[a], involved[b])]
    gain = 0.0
    for a in range(size):  # sweeping a fitted column takes it out again
        if a < out or block[a, a] > DEPENDENT * gram[involved[a], involved[a]]:
            gain += max(abs(block[size, a]) - mu * (a >= out), 0.0) ** 2 / block[a, a]
            sweep(block, a)
    return gain


@inner_kernel
def _choose_features(
    gram: Array, starts: Index | None, forced: Mask, sparsity: int, radius: float | None, w: Array
) -> None:
    """Refit w on fixed rows, then add and swap groups for as long as the cost falls.

    Moves are judged by their gains, which keep their digits when the cost itself cancels away.
    """
    m, groups = len(gram) - 1, len(forced)
    table, work = np.empty((m + 1, m + 1)), np.empty((3, m + 1))
    wanted, fitted, chosen = work[0], work[1], work[2]
    entering, leaving, best = -1, -1, np.inf
    for step in range(4 * sparsity + 20):
        count = 0
        for g in range(groups):
            first, last = (g, g + 1) if starts is None else (starts[g], starts[g + 1])
            used = forced[g] or g == entering
            for j in range(first, last):
                used |= w[j] != 0 and g != leaving
            for j in range(first, last):
                wanted[j] = used
                fitted[j] = 2.0 if step == 0 else fitted[j]  # more than wanted, so start afresh
        _fit(gram, wanted, table, fitted)
        mu = 0.0
        if radius is not None:
            mu = _shrink(gram, wanted, table, fitted, radius)
            if mu > 0 and not table[m, m] < best * (1 - PROGRESS):
                return
            best = table[m, m]
        for g in range(groups):
            first, last = (g, g + 1) if starts is None else (starts[g], starts[g + 1])
            used = forced[g]
            for j in range(first, last):
                w[j] = table[m, j] if fitted[j] else 0.0
                used |= w[j] != 0
            chosen[g] = used
            count += used
        entering, most = -1, PROGRESS * max(table[m, m], 0.0)
        for h in range(-1, 0) if count < sparsity else range(groups):
            for g in range(groups if h < 0 or (chosen[h] and not forced[h]) else 0):
                if chosen[g]:
                    continue
                j = g if starts is None else starts[g]
                doubt = mu + _ROUNDING * np.sqrt(gram[j, j] * abs(gram[m, m]))
                if starts is None:
                    left, i = max(table[j, j], DEPENDENT * gram[j, j]), max(h, 0)
                    own = 0.0 if h < 0 else -1 / table[i, i]
                    gain = _swap_gain(table[m, j], left, doubt, table[i, j], w[i], own)
                else:
                    gain = _group_gain(gram, table, fitted, starts, h, g, doubt)
                if gain > most * (1 + 1e-9):  # the first of equal columns
                    entering, leaving, most = g, h, gain
        if entering < 0:
            return
        for j in range(m if mu > 0 else 0):
            fitted[j] = 2.0


@bare_kernel
def _update_gram(data: Array, kept: Array, counted: Array, gram: Array, row: Array) -> None:
    """Move the lower triangle of `gram` from the rows `counted` to the rows `kept`."""
    size, n = data.shape
    changes = 0
    for i in range(n):
        changes += kept[i] != counted[i]
    afresh = 4 * changes > n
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
    starts: Index | None,
    forced: Mask,
    sparsity: int,
    trim: int,
    ridge: float,
    radius: float | None,
    steps: int,
) -> float:
    """Fit the rows `kept`, keep the rows that fit best, and repeat. Updates `kept` and `w`."""
    m, n = len(data) - 2, len(kept)
    gram, centred = np.empty((m + 2, m + 2)), np.empty((m + 1, m + 1))
    counted, residual, sums = np.empty(n), np.empty(n), np.empty(m + 1)
    row, cost = np.empty(max(m + 2, n)), np.inf
    for i in range(n):
        counted[i] = -1.0
    for _ in range(steps):
        _update_gram(data, kept, counted, gram, row)
        count = gram[m, m] if gram[m, m] > 0 else 1.0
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
        _choose_features(centred, starts, forced, sparsity, radius, w)
        w[m], penalty = sums[m] / count, 0.0
        for j in range(m):
            w[m] -= w[j] * sums[j] / count
            penalty += ridge * w[j] ** 2
        for i in range(n):
            residual[i] = data[m + 1, i]
        for j in range(m + 1):
            weight = w[j]
            for i in range(n if weight != 0 else 0):
                residual[i] -= weight * data[j, i]
        before, cost = cost, keep_smallest(residual, n - trim, kept) + penalty
        changed = False
        for i in range(n):
            changed |= kept[i] != counted[i]
        if not (changed and cost < before * (1 - PROGRESS)):
            break
    return cost
