"""Choosing features by additions and swaps, on the Gram matrix of a few columns.

The target's row and column come last. `radius` is None without an ℓ1 ball, and `starts` is None
unless some group has several columns, so that numba compiles only what a problem uses.
"""

import math

import numpy as np

from pessopt.arrays import Array, Index
from pessopt.solvers.jit import bare_kernel, inner_kernel, vector_kernel
from pessopt.solvers.kernels import sweep
from pessopt.solvers.regression.search.quadratic import DEPENDENT, follow_lasso_path

PROGRESS = 1e-9  # the least relative gain that is worth a step
_ROUNDING = 1e-14  # of the product of two columns, as a share of their lengths' product


@bare_kernel
def _swap_gain(pull: float, left: float, mu: float, along: float, w: float, own: float) -> float:
    """The fall in cost when a candidate replaces a member of weight w, or is added if `own` is 0.

    `pull` is the candidate's product with the residual, `left` its squared distance from the
    members' span, and `along` its coefficient on that member, whose squared distance from the
    other members is `own`. Where the ℓ1 ball binds, this is the gain of its Lagrangian.
    """
    freed = abs(pull + along * w * own) - mu
    return (freed > 0) * freed * freed / (left + along * along * own) - w * w * own


@vector_kernel
def best_gains(
    pull: Array, left: Array, along: Array, w: Array, own: Array, mu: float, gains: Array
) -> None:
    """Raise `gains` to what each column would gain by replacing any one member."""
    for i in range(len(own)):
        for j in range(len(gains)):
            gain = _swap_gain(pull[j], left[j], mu, along[i, j], w[i], own[i])
            gains[j] = gain if gain > gains[j] else gains[j]


@bare_kernel
def _mark(group: Index, forced: Array, w: Array, chosen: Array) -> float:
    """Mark the groups that take up a place, and count them."""
    count = 0.0
    for j in range(len(group)):
        g = group[j]
        if j == 0 or g != group[j - 1]:
            chosen[g] = forced[g]
            count += forced[g]
        if w[j] != 0:
            count += 1 - chosen[g]
            chosen[g] = 1.0
    return count


@bare_kernel
def _fit(gram: Array, wanted: Array, table: Array, fitted: Array, afresh: bool) -> None:
    """Bring `table` to the sweep of `gram` on the wanted columns, without dependent ones."""
    for a in range(len(gram) if afresh else 0):
        fitted[a] = 0.0
        for b in range(len(gram)):
            table[a, b] = gram[a, b]
    for j in range(len(gram) - 1):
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
    _fit(gram, wanted, table, fitted, norm > radius)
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


@vector_kernel
def choose_features(
    grams: Array,
    group: Index,
    starts: Index | None,
    forced: Array,
    sparsity: int,
    radius: float | None,
    weights: Array,
    work: Array,
) -> None:
    """Refit each row of `weights` on its Gram matrix, then move groups while the cost falls.

    Moves are judged by their gains, which keep their digits when the cost itself cancels away.
    `work` has three more rows than a Gram matrix.
    """
    m, groups = len(group), len(forced)
    table, wanted, fitted, chosen = work[: m + 1], work[m + 1], work[m + 2], work[m + 3]
    for r in range(len(grams)):
        gram, w = grams[r], weights[r]
        entering, leaving, best, mu = -1, -1, np.inf, 0.0
        for step in range(4 * sparsity + 20):
            _mark(group, forced, w, chosen)
            for j in range(m):
                wanted[j] = group[j] == entering or (chosen[group[j]] > 0 and group[j] != leaving)
            _fit(gram, wanted, table, fitted, step == 0 or leaving >= 0 or mu > 0)
            if radius is not None:
                mu = _shrink(gram, wanted, table, fitted, radius)
                if mu > 0 and not table[m, m] < best * (1 - PROGRESS):
                    break
                best = table[m, m]
            for j in range(m):
                w[j] = table[m, j] * fitted[j]
            full = _mark(group, forced, w, chosen) >= sparsity
            entering, most = -1, PROGRESS * abs(table[m, m])
            for h in range(groups if full else 1):
                for g in range(groups if chosen[h] > forced[h] or not full else 0):
                    j = g if starts is None else starts[g]
                    doubt = mu + _ROUNDING * math.sqrt(abs(gram[j, j] * gram[m, m]))
                    if starts is None:
                        own = -1 / table[h, h] if full else 0.0
                        left = abs(table[j, j]) + DEPENDENT * gram[j, j]
                        gain = _swap_gain(table[m, j], left, doubt, table[h, j], w[h], own)
                    elif chosen[g] == 0:
                        gain = _group_gain(gram, table, fitted, starts, h if full else -1, g, doubt)
                    if chosen[g] == 0 and gain > most * (1 + 1e-9):  # the first of equal columns
                        entering, leaving, most = g, h if full else -1, gain
            if entering < 0:
                break
