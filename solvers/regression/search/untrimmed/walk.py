"""A depth-first walk through supports, on the Gram matrix alone.

A node has some chosen groups and a list of candidates, weakest first. Child a adds candidate a and
keeps those before it. The first children are closed together by either of two bounds:

- no support among them fits better than all of their candidates at once;
- on r groups the Gram matrix is at least a diagonal D (Gershgorin's discs, over each row's r − 1
  largest entries), so r candidates gain at most the r largest of ‖cⱼ‖²/Dⱼ.
"""

import math
from typing import NamedTuple

import numpy as np

from pessopt.arrays import Array, Index
from pessopt.solvers.jit import bare_kernel, kernel, vector_kernel
from pessopt.solvers.kernels import gershgorin_radius, insert_largest, sort_falling
from pessopt.solvers.regression.search.rows import ZERO

SINGULAR = 1e-8  # a column with less of its squared norm left may be a dependent one
_FAINT = 1e-7  # below this cost, the Gram matrix's allowance for rounding exceeds 1e-5 of it
# A walk's tally. It pauses on a node that is REPORTED: one with no place left that may beat the
# cutoff, or one for which the Gram matrix has too few digits.
DEPTH, PHASE, REPORTED, NODES, WORK, TALLY = range(6)
ENTERING, SORTED, VISITING = range(3)
# The rows of `path`, by depth: the children still to visit are FIRST ≤ a < LAST.
CHOSEN, FIRST, LAST = range(3)
# The rows of `layout`: the columns of the chosen groups and then of the candidates, where each
# candidate begins among them, and the column of each step of the elimination.
_COLUMNS, _EDGES, _PIVOTS = range(3)
# What `factor` holds for each column after each step: Cholesky's factor, the column's product with
# the residual, and its squared norm that is left.
_ROWS, _PULLS, _NORMS = range(3)


class Tables(NamedTuple):
    products: Array  # (m + 1, m + 1) with the target last, scaled to a unit diagonal
    starts: Index  # (G + 1,) each group's first column
    discs: Array  # (places, G): row r − 1 holds D for r groups
    circuits: Index  # marks sets of columns of which each is spanned by the others, then counts
    widest: int  # the most columns that are worth fitting at once


class Walk(NamedTuple):
    tally: Index
    path: Index  # (3, places + 1)
    candidates: Index  # (places + 1, G)
    layout: Index  # (3, m + 1)
    factor: Array  # (3, levels, m)
    scores: Array  # (3, m)


@kernel
def fill_discs(coupling: Array, ones: Array, everyone: Index, largest: Array, discs: Array) -> None:
    for g in range(len(coupling)):
        gershgorin_radius(coupling[g], ones, everyone, g, largest, len(discs) - 1)
        for r in range(1, len(discs)):
            discs[r, g] = discs[r - 1, g] - largest[r - 1]


@vector_kernel
def advance(
    products: Array,
    starts: Index,
    discs: Array,
    circuits: Index,
    widest: int,
    tally: Index,
    path: Index,
    candidates: Index,
    layout: Index,
    factor: Array,
    scores: Array,
    cutoff: float,
    quota: int,
) -> None:
    """Takes the fields of `Tables` and `Walk`. Stops when the quota is spent, or on a report."""
    edges, target = layout[_EDGES], len(products) - 1
    while tally[WORK] < quota and tally[DEPTH] >= 0:
        depth, phase = tally[DEPTH], tally[PHASE]
        places, m = len(discs) - depth, path[LAST, depth]
        if phase != VISITING or (places == 2 and m > path[FIRST, depth]):
            _lay_out(products, starts, path[CHOSEN], candidates[depth], depth, m, layout, factor)
            cost, k, count, closed = products[target, target], edges[0], edges[m], 0
            for j in range(count if phase == SORTED else k):
                cost = _eliminate(products, circuits, layout, factor, j, j + 1, count, j, cost)
                tally[WORK] += 50 + (count - j) * (8 + j) // 4
                if j >= k:
                    if not cost >= cutoff:
                        break
                    closed += j + 1 == edges[closed + 1]
            if phase == ENTERING:
                tally[NODES] += 1
                tally[WORK] += 100 + 30 * m
                tally[PHASE], path[FIRST, depth] = VISITING, m
                blurred = depth > 0 and (cost == -np.inf or (cost < _FAINT and cutoff < _FAINT))
                if blurred or (places == 0 and cost < cutoff):
                    tally[REPORTED] = 1
                    return
                if places > 0:
                    superset = places > 2 and count <= widest and cost > cutoff
                    room, order = cost - cutoff, candidates[depth]
                    closed = _by_discs(
                        discs, edges, factor, order, m, places, room, superset, scores
                    )
                    path[FIRST, depth] = closed if closed >= places else places - 1
                    tally[PHASE] = SORTED if superset and closed < m else VISITING
                continue
            if phase == SORTED:
                tally[PHASE] = VISITING
                if closed > path[FIRST, depth]:
                    path[FIRST, depth] = closed
                continue
            # Most children with one place left hold nothing, which shows without visiting them.
            while m > path[FIRST, depth] and tally[WORK] < quota:
                left, level = cost, k
                for j in range(edges[m - 1], edges[m]):
                    left = _eliminate(
                        products, circuits, layout, factor, j, k, edges[m], level, left
                    )
                    level += 1
                    tally[WORK] += 60 + j * (10 + k) // 6
                if _may_gain(edges, factor, level, m - 1, left - cutoff):
                    break
                m -= 1
        if m > path[FIRST, depth]:
            path[CHOSEN, depth], path[LAST, depth] = candidates[depth, m - 1], m - 1
            path[LAST, depth + 1] = m - 1 if places > 1 else 0
            for a in range(path[LAST, depth + 1]):
                candidates[depth + 1, a] = candidates[depth, a]
            tally[DEPTH], tally[PHASE] = depth + 1, ENTERING
        else:
            tally[DEPTH] -= 1


@bare_kernel
def _lay_out(
    products: Array,
    starts: Index,
    chosen: Index,
    candidates: Index,
    depth: int,
    m: int,
    layout: Index,
    factor: Array,
) -> None:
    count, target = 0, len(products) - 1
    for a in range(-depth, m):
        g = chosen[a + depth] if a < 0 else candidates[a]
        if a >= 0:
            layout[_EDGES, a] = count
        for j in range(starts[g], starts[g + 1]):
            layout[_COLUMNS, count] = j
            factor[_PULLS, 0, count], factor[_NORMS, 0, count] = products[target, j], products[0, 0]
            count += 1
    layout[_EDGES, m] = count


@bare_kernel
def _eliminate(
    products: Array,
    circuits: Index,
    layout: Index,
    factor: Array,
    pivot: int,
    begin: int,
    end: int,
    level: int,
    cost: float,
) -> float:
    """One step of Cholesky's method on columns begin ≤ j < end. Returns the new cost, or −∞."""
    column = layout[_PIVOTS, level] = layout[_COLUMNS, pivot]
    norm = factor[_NORMS, level, pivot]
    unit, failed = 1 / math.sqrt(norm) if norm > 0 else 0.0, not norm > 0
    for c in range(len(circuits) if norm < SINGULAR else 0):
        missing = circuits[c, -1]
        for at in range(level + 1):
            missing -= circuits[c, layout[_PIVOTS, at]]
        if missing == 0 and circuits[c, column]:  # it adds nothing to the columns before it
            unit, failed = 0.0, False
    span = range(np.uint64(begin), np.uint64(end))  # unsigned indices let the loops vectorise
    for j in span:
        factor[_ROWS, level, j] = products[column, np.uint64(layout[_COLUMNS, j])]
    rows = factor[_ROWS]
    for a in range(0, level, 3):  # three at a time, as the loops are short
        b, c = a + (a + 1 < level), a + 2 * (a + 2 < level)
        by_a, by_b, by_c = rows[a, pivot], rows[b, pivot] * (b > a), rows[c, pivot] * (c > a)
        for j in span:
            rows[level, j] -= by_a * rows[a, j] + by_b * rows[b, j] + by_c * rows[c, j]
    pull = factor[_PULLS, level, pivot] * unit
    for j in span:
        entry = factor[_ROWS, level, j] = factor[_ROWS, level, j] * unit
        factor[_PULLS, level + 1, j] = factor[_PULLS, level, j] - pull * entry
        factor[_NORMS, level + 1, j] = factor[_NORMS, level, j] - entry * entry
    return -np.inf if failed else cost - pull * pull


@bare_kernel
def _may_gain(edges: Index, factor: Array, level: int, m: int, room: float) -> bool:
    """Whether one of the first m candidates may lower the cost by `room`."""
    count = 0
    if edges[m] - edges[0] == m:
        for j in range(np.uint64(edges[0]), np.uint64(edges[m])):
            pull = factor[_PULLS, level, j]
            count += pull * pull >= room * factor[_NORMS, level, j]
    else:
        for a in range(m):
            gain, least = 0.0, 1.0  # the trace that was lost bounds the least eigenvalue
            for i in range(edges[a], edges[a + 1]):
                gain += factor[_PULLS, level, i] * factor[_PULLS, level, i]
                least -= 1 - factor[_NORMS, level, i]
            count += gain >= room * least
    return count > 0 or not room > 0


@bare_kernel
def _by_discs(
    discs: Array,
    edges: Index,
    factor: Array,
    candidates: Index,
    m: int,
    places: int,
    room: float,
    for_superset: bool,
    scores: Array,
) -> int:
    """Put the candidates in order, and count the first children that cannot gain `room`."""
    keys, gains, largest, k, weak = scores[0], scores[1], scores[2], edges[0], ZERO
    for a in range(m):
        g, pull, lost, key, at = candidates[a], 0.0, 0.0, 0.0, a
        for j in range(edges[a], edges[a + 1]):
            square, norm = factor[_PULLS, k, j] * factor[_PULLS, k, j], factor[_NORMS, k, j]
            pull, lost = pull + square, lost + 1 - norm
            key += square / (norm if norm > SINGULAR else SINGULAR)
        # Projecting out the chosen removes a matrix that is at most `places` times its diagonal.
        disc = discs[places - 1, g] - places * lost
        gain = gains[g] = pull / disc if disc > 0 else np.inf
        if room > 0 and not for_superset:
            key = gain if disc > 0 else 1e6 * (room + key)
            if gain * places <= room:  # these close together, in any order
                candidates[a], keys[a] = candidates[weak], keys[weak]
                at, weak = weak, weak + 1
        candidates[at], keys[at], largest[a] = g, -key, 0.0
    sort_falling(keys, candidates, weak, m)
    total = 0.0
    for a in range(m):
        gain = gains[candidates[a]]
        if gain > largest[places - 1]:
            total += gain - largest[places - 1]
            insert_largest(largest, places, gain)
        if total > room:
            return a
    return m
