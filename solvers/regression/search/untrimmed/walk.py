"""A depth-first walk through supports, on the Gram matrix alone.

A node has some chosen groups and a list of candidates, weakest first. Child a adds candidate a and
keeps those before it. The first children are closed together by either of two bounds:

- no support among them fits better than all of their candidates at once;
- on r groups the Gram matrix is at least a diagonal D (Gershgorin's discs, over each row's r − 1
  largest entries), so r candidates gain at most the r largest of ‖cⱼ‖²/Dⱼ.
"""

from typing import NamedTuple

import numpy as np

from pessopt.arrays import Array, Index, Mask
from pessopt.solvers.jit import bare_kernel, vector_kernel
from pessopt.solvers.kernels import gershgorin_radius, insert_largest, sort_falling

SINGULAR = 1e-8  # a column with less of its squared norm left may be a dependent one
_FAINT = 1e-7  # below this cost, the Gram matrix's allowance for rounding exceeds 1e-5 of it
# The entries of a walk's tally. A node is BLURRED if the Gram matrix has too few digits for it.
DEPTH, ENTERING, BLURRED, FOUND, NODES, WORK, TALLY = range(7)


class Tables(NamedTuple):
    products: Array  # (m + 1, m + 1) with the target last, scaled to a unit diagonal
    starts: Index  # (G + 1,) each group's first column
    discs: Array  # (places, G): row r − 1 holds D for r groups
    circuits: Mask  # (any, m) sets of columns of which each is in the span of the others
    widest: int  # the most columns that are worth fitting at once


class Walk(NamedTuple):
    """Where a walk stands, by depth, and its working arrays."""

    tally: Index
    chosen: Index  # (places,)
    candidates: Index  # (places + 1, G)
    first: Index  # the children still to visit are first ≤ a < last
    last: Index
    leaves: Array  # (G, 2) the cost and last group of each support found
    columns: Index  # (m,) those of the chosen groups, then those of the candidates
    edges: Index  # (G + 1,) where each candidate begins in `columns`
    pivots: Index  # (levels,)
    rows: Array  # (levels, m) Cholesky's factor
    pulls: Array  # (levels, m) each column's product with the residual, after that many steps
    norms: Array  # (levels, m) its squared norm that is left
    scores: Array  # (3, m)


@vector_kernel
def discs_of(coupling: Array, places: int) -> Array:
    count = len(coupling)
    discs, largest = np.empty((places, count)), np.empty(places)
    ones, others = np.empty(count), np.empty(count, np.int64)
    for g in range(count):
        ones[g], others[g] = 1.0, g
    for g in range(count):
        gershgorin_radius(coupling[g], ones, others, g, largest, places - 1)
        discs[0, g] = 1 - 1e-11
        for r in range(1, places):
            discs[r, g] = discs[r - 1, g] - largest[r - 1]
    return discs


@vector_kernel
def advance(tables: Tables, walk: Walk, cutoff: float, quota: int) -> None:
    """Walk until the quota of work is spent, or there are supports or a blurred node to report.

    A support is the first DEPTH + 1 entries of `chosen` with its last one taken from `leaves`.
    """
    tally, first, last, edges = walk.tally, walk.first, walk.last, walk.edges
    tally[FOUND] = tally[BLURRED] = 0
    while tally[WORK] < quota and tally[FOUND] + tally[BLURRED] == 0 and tally[DEPTH] >= 0:
        depth = tally[DEPTH]
        places, m = len(walk.chosen) - depth, last[depth]
        if not tally[ENTERING] and m <= first[depth]:
            tally[DEPTH] -= 1
            continue
        descending = not tally[ENTERING]
        if tally[ENTERING] or places == 2:
            cost, k = _project(tables, walk, depth, m), edges[0]
            tally[WORK] += 60 + edges[m] * (4 + k + k * k // 12)
            if not descending:
                tally[NODES] += 1
                tally[ENTERING], first[depth] = 0, m
                if depth > 0 and _is_blurred(cost, cutoff):
                    tally[BLURRED] = 1
                elif places == 1:
                    tally[FOUND] = _last_place(tables, walk, depth, m, k, cost, cutoff)
                else:
                    first[depth] = _closed(tables, walk, depth, m, cost, cutoff)
                continue
            # Most children with one place left hold nothing, which shows without visiting them.
            while m > first[depth] and tally[WORK] < quota:
                left, level = cost, k
                for pivot in range(edges[m - 1], edges[m]):
                    end = edges[m] if pivot + 1 < edges[m] else edges[m - 1]
                    left = _eliminate(tables, walk, pivot, k, end, level, left)
                    level += 1
                tally[WORK] += 40 + edges[m] * (level - k) * (6 + k) // 6
                if _is_blurred(left, cutoff) or _last_place(
                    tables, walk, depth, m - 1, level, left, cutoff
                ):
                    break
                m -= 1
        last[depth] = m
        if m > first[depth]:
            last[depth] = last[depth + 1] = m - 1
            walk.chosen[depth] = walk.candidates[depth, m - 1]
            for a in range(m - 1):
                walk.candidates[depth + 1, a] = walk.candidates[depth, a]
            tally[DEPTH], tally[ENTERING] = depth + 1, 1


@bare_kernel
def _is_blurred(cost: float, cutoff: float) -> bool:
    return not cost > -np.inf or (cost < _FAINT and cutoff < _FAINT)


@bare_kernel
def _project(tables: Tables, walk: Walk, depth: int, m: int) -> float:
    """Lay out the node's columns and fit the chosen ones. Returns the cost."""
    products, starts, columns = tables.products, tables.starts, walk.columns
    target, count = len(products) - 1, 0
    for a in range(-depth, m):
        g = walk.chosen[a + depth] if a < 0 else walk.candidates[depth, a]
        walk.edges[max(a, 0)] = count
        for j in range(starts[g], starts[g + 1]):
            columns[count] = j
            walk.pulls[0, count], walk.norms[0, count] = products[target, j], products[0, 0]
            count += 1
    walk.edges[m], cost = count, products[target, target]
    for level in range(walk.edges[0]):
        cost = _eliminate(tables, walk, level, level + 1, count, level, cost)
    return float(cost)


@bare_kernel
def _eliminate(
    tables: Tables, walk: Walk, pivot: int, begin: int, end: int, level: int, cost: float
) -> float:
    """Take one step of Cholesky's method on columns begin ≤ j < end. Returns the new cost."""
    column, rows, norm = walk.columns[pivot], walk.rows, walk.norms[level, pivot]
    walk.pivots[level] = column
    unit = 1 / np.sqrt(norm) if norm > 0 else 0.0
    if norm < SINGULAR and _completes_circuit(tables.circuits, walk.pivots, level):
        unit = 0.0
    elif not norm > 0:
        cost = -np.inf
    products, span = tables.products[column], range(np.uint64(begin), np.uint64(end))
    row = rows[level]
    for j in span:
        row[j] = products[np.uint64(walk.columns[j])]
    for at in range(0, level - 2, 3):  # three at a time, to store less often
        a, b, c = rows[at], rows[at + 1], rows[at + 2]
        along_a, along_b, along_c = a[pivot], b[pivot], c[pivot]
        for j in span:
            row[j] -= along_a * a[j] + along_b * b[j] + along_c * c[j]
    for at in range(level - level % 3, level):
        a = rows[at]
        along_a = a[pivot]
        for j in span:
            row[j] -= along_a * a[j]
    pull = walk.pulls[level, pivot] * unit
    before, after = walk.pulls[level], walk.pulls[level + 1]
    for j in span:
        row[j] *= unit
        after[j] = before[j] - pull * row[j]
    before, after = walk.norms[level], walk.norms[level + 1]
    for j in span:
        after[j] = before[j] - row[j] ** 2
    return float(cost - pull**2)


@bare_kernel
def _completes_circuit(circuits: Mask, pivots: Index, level: int) -> bool:
    for c in range(len(circuits)):
        if circuits[c, pivots[level]]:
            missing = 0
            for j in range(circuits.shape[1]):
                missing += circuits[c, j]
            for at in range(level + 1):
                missing -= circuits[c, pivots[at]]
            if missing == 0:
                return True
    return False


@bare_kernel
def _last_place(
    tables: Tables, walk: Walk, depth: int, m: int, level: int, cost: float, cutoff: float
) -> int:
    """List those of the first m candidates that take the cost below the cutoff; count them."""
    edges, pulls, norms = walk.edges, walk.pulls[level], walk.norms[level]
    room, found = max(cost - cutoff, 0.0), 0
    if edges[m] - edges[0] == m:
        for j in range(np.uint64(edges[0]), np.uint64(edges[m])):
            found += not pulls[j] ** 2 < room * norms[j]
        if found == 0:
            return 0
    found = 0
    for a in range(m):
        pull, least = 0.0, 1.0  # the trace that was lost bounds the group's least eigenvalue
        for j in range(edges[a], edges[a + 1]):
            pull, least = pull + pulls[j] ** 2, least - (1 - norms[j])
        if not pull < room * least:
            left = cost
            for j in range(edges[a], edges[a + 1]):
                left = _eliminate(tables, walk, j, j + 1, edges[a + 1], level + j - edges[a], left)
            walk.leaves[found, 0], walk.leaves[found, 1] = left, walk.candidates[depth, a]
            found += not left >= cutoff
    return found


@bare_kernel
def _closed(tables: Tables, walk: Walk, depth: int, m: int, cost: float, cutoff: float) -> int:
    """Put the candidates in order, and count the first children that a bound closes."""
    edges, candidates, places = walk.edges, walk.candidates[depth], len(walk.chosen) - depth
    k, room = edges[0], cost - cutoff
    pulls, norms = walk.pulls[k], walk.norms[k]
    keys, gains, largest = walk.scores[0], walk.scores[1], walk.scores[2]
    discs_only, weak = edges[m] > tables.widest or places == 2, 0
    for a in range(m):
        g, pull, lost, key = candidates[a], 0.0, 0.0, 0.0
        for j in range(edges[a], edges[a + 1]):
            pull, lost = pull + pulls[j] ** 2, lost + 1 - norms[j]
            key += pulls[j] ** 2 / max(norms[j], SINGULAR)
        # Projecting out the chosen removes a matrix that is at most `places` times its diagonal.
        disc = tables.discs[places - 1, g] - places * lost
        gains[g] = pull / disc if disc > 0 else np.inf
        at = a
        if discs_only and room > 0:
            key = min(gains[g], 1e6 * (room + key))
            if gains[g] * places <= room:  # these close together, in any order
                candidates[a], keys[a] = candidates[weak], keys[weak]
                at, weak = weak, weak + 1
        candidates[at], keys[at] = g, -key
    sort_falling(keys, candidates, weak, m)
    walk.tally[WORK] += 20 * (m - weak)
    for r in range(places):
        largest[r] = 0.0
    closed = 0
    while closed < m and room > 0:
        if gains[candidates[closed]] > largest[places - 1]:
            insert_largest(largest, places, gains[candidates[closed]])
            total = 0.0
            for r in range(places):
                total += largest[r]
            if total > room:
                break
        closed += 1
    if closed < m and not discs_only and room > 0:
        cost, a = _project(tables, walk, depth, m), 0
        while a < m:
            for j in range(edges[a], edges[a + 1]):
                cost = _eliminate(tables, walk, j, j + 1, edges[m], j, cost)
                walk.tally[WORK] += 40 + (edges[m] - j) * (6 + j) // 6
            if not cost >= cutoff:
                break
            a += 1
        closed = max(closed, a)
    return max(closed, places - 1)
