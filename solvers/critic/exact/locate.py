"""Find where on a slice each listed pattern can be the regression's optimum."""

import numpy as np

from pessopt.arrays import Array
from pessopt.solvers.critic.exact.forms import (
    OUTSIDE,
    Domain,
    ceiling,
    cost_at,
    l1_range,
    least_excess,
    widest,
)
from pessopt.solvers.jit import kernel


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
