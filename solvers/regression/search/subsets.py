"""Screening of supports when no row is trimmed, on the Gram matrix alone.

A node has some features and a list of candidates, weakest first. Child a adds candidate a and
keeps those before it. The first children are closed together by either of two bounds:

- no support among them fits better than all of their candidates at once;
- on r-sparse vectors the Gram matrix is at least a diagonal D (Gershgorin's discs, over each
  row's r − 1 largest entries), so r candidates gain at most the r largest of cⱼ²/Dⱼ.

After the header come the candidates and then the features. FIRST and LAST delimit the children
of a RANGE; an OPEN node has LAST candidates.
"""

import numpy as np

from pessopt.arrays import Array, Index
from pessopt.solvers.jit import inner_kernel, kernel
from pessopt.solvers.regression.search.design import Design
from pessopt.solvers.regression.search.gram import Gram, insert_largest
from pessopt.solvers.regression.search.nodes import (
    COUNT,
    CUTOFF,
    FIRST,
    FOUND,
    HEADER,
    KIND,
    LAST,
    NODES,
    OPEN,
    QUOTA,
    RANGE,
    SHARE,
    WORK,
    Scratch,
    peek,
    push,
    share_beyond,
)

_MAX_SUPERSET = 200


def roots(design: Design) -> Array:
    d = len(design.columns) - 2
    node = np.zeros((1, HEADER + d + design.sparsity))
    node[0, [SHARE, KIND, LAST]] = 1, OPEN, d
    node[0, HEADER : HEADER + d] = np.arange(d)[::-1]
    return node


@kernel
def screen(
    design: Design, stack: Array, top: int, tally: Array, found: Array, _: Scratch, gram: Gram
) -> int:
    """Work until the quota is spent or an array is full. Open supports go to `found`."""
    d, s = len(design.columns) - 2, design.sparsity
    levels = s + 1 + min(d, _MAX_SUPERSET)
    node, members = np.empty(stack.shape[1]), np.empty(d + s, np.int64)
    rows, pulls, norms = (
        np.empty((levels, d + s)),
        np.empty((levels, d + s)),
        np.empty((levels, d + s)),
    )
    keys, largest = np.empty(d), np.empty(s)
    while 0 < top < len(stack) - 1 and tally[WORK] <= tally[QUOTA]:
        if tally[FOUND] + d > len(found):
            break
        top -= 1
        k, first, m = int(stack[top, COUNT]), int(stack[top, FIRST]), int(stack[top, LAST])
        peek(stack, top, node, HEADER + m)
        places = s - k
        for i in range(k):
            members[m + i] = int(stack[top, HEADER + d + i])
        if node[KIND] == RANGE and places > 2:
            top = _take_child(stack, top, node, d, places)
            tally[WORK] += 30 + m
            continue
        for j in range(m):
            members[j] = int(node[HEADER + j])
        cost = _project(gram.products, members, m, k, rows, pulls, norms)
        tally[NODES] += 1
        tally[WORK] += 200 + (m + k) * (10 + 2 * k + k * k / 6)
        room = cost - tally[CUTOFF]
        if places == 1:
            _report(members, m, m, k, pulls[k], norms[k], room, found, tally)
        elif node[KIND] == RANGE:
            while m > first and tally[WORK] <= tally[QUOTA] and tally[FOUND] + d <= len(found):
                m -= 1
                left = _extend(gram.products, members, m, m, k, room, rows, pulls, norms)
                _report(
                    members,
                    m,
                    int(node[LAST]),
                    k + 1,
                    pulls[k + 1],
                    norms[k + 1],
                    left,
                    found,
                    tally,
                )
                tally[WORK] += 40 + m * (1 + k / 6)
            if m > first:
                stack[top, SHARE] *= (m * m - first * first) / (node[LAST] ** 2 - first * first)
                stack[top, LAST] = m
                top += 1
        else:
            wide = m + k > min(gram.rank, _MAX_SUPERSET) or places == 2
            first = _by_discs(gram, members, m, k, places, room, pulls, norms, keys, largest, wide)
            tally[WORK] += (m - first) ** 2 / 4
            for j in range(m):
                stack[top, HEADER + j] = members[j]
            if first < m and not wide:
                cost, closed = _project(gram.products, members, m, k, rows, pulls, norms), 0
                while closed < m:
                    cost = _extend(
                        gram.products, members, closed, m, k + closed, cost, rows, pulls, norms
                    )
                    if not cost >= tally[CUTOFF]:
                        break
                    closed += 1
                first = max(first, closed)
                tally[WORK] += closed * (30 + m * (1 + (k + closed / 2) / 6))
            first = max(first, places - 1)
            stack[top, KIND], stack[top, FIRST] = RANGE, first
            stack[top, SHARE] *= 1 - share_beyond(float(m), float(m - first), places)
            top += first < m
    return top


@inner_kernel
def _project(
    products: Array, members: Index, m: int, k: int, rows: Array, pulls: Array, norms: Array
) -> float:
    """Fit the k features after the m candidates; return the cost, or −∞ if they are dependent."""
    target = len(products) - 1
    for j in range(m + k):
        pulls[0, j], norms[0, j] = products[target, members[j]], products[members[j], members[j]]
    cost = products[target, target]
    for level in range(k):
        cost = _extend(products, members, m + level, m + k, level, cost, rows, pulls, norms)
    return float(cost)


@inner_kernel
def _extend(
    products: Array,
    members: Index,
    pivot: int,
    count: int,
    level: int,
    cost: float,
    rows: Array,
    pulls: Array,
    norms: Array,
) -> float:
    """One step of Cholesky's method on the first `count` members. Returns the new cost."""
    if not norms[level, pivot] > 0:
        return -np.inf
    feature, unit = members[pivot], 1 / np.sqrt(norms[level, pivot])
    for j in range(count):
        rows[level, j] = products[feature, np.uint64(members[j])]
    for earlier in range(level):
        along = rows[earlier, pivot]
        for j in range(count):
            rows[level, j] -= along * rows[earlier, j]
    pull = pulls[level, pivot] * unit
    for j in range(count):
        rows[level, j] *= unit
    for j in range(count):
        pulls[level + 1, j] = pulls[level, j] - pull * rows[level, j]
    for j in range(count):
        norms[level + 1, j] = norms[level, j] - rows[level, j] ** 2
    return float(cost - pull**2)


@inner_kernel
def _report(
    members: Index,
    count: int,
    m: int,
    k: int,
    pulls: Array,
    norms: Array,
    room: float,
    found: Array,
    tally: Array,
) -> None:
    """Report each of the first `count` candidates that gains over `room` as the last feature."""
    room, open_ = max(room, 0.0), 0
    for j in range(count):
        open_ += not pulls[j] ** 2 < room * norms[j]
    for j in range(count if open_ else 0):
        if not pulls[j] ** 2 < room * norms[j]:
            at = int(tally[FOUND])
            for i in range(k):
                found[at, i] = members[m + i]
            if count < m:
                found[at, k - 1] = members[count]
            found[at, k] = members[j]
            tally[FOUND] += 1


@inner_kernel
def _by_discs(
    gram: Gram,
    members: Index,
    m: int,
    k: int,
    places: int,
    room: float,
    pulls: Array,
    norms: Array,
    keys: Array,
    largest: Array,
    wide: bool,
) -> int:
    """Order the candidates, and count the first children that the discs close."""
    if not room > 0:
        return 0
    gains, weak = pulls[k + 1], 0
    for j in range(m):
        feature, pull = members[j], pulls[k, j] ** 2
        # Projecting out the features removes a matrix that is at most r times its diagonal.
        disc = gram.discs[places - 1, feature]
        disc -= places * (gram.products[feature, feature] - norms[k, j])
        gain = pull / disc if disc > 0 else np.inf
        key = pull / norms[k, j] if norms[k, j] > 0 else room
        if wide:
            key = min(gain, 1e6 * (room + key))
        at = j
        if wide and gain * places <= room:  # these close together, in any order
            members[j], keys[j], gains[j] = members[weak], keys[weak], gains[weak]
            at, weak = weak, weak + 1
        members[at], keys[at], gains[at] = feature, key, gain
    for j in range(weak + 1, m):
        feature, key, gain, at = members[j], keys[j], gains[j], j
        while at > weak and keys[at - 1] > key:
            members[at], keys[at], gains[at] = members[at - 1], keys[at - 1], gains[at - 1]
            at -= 1
        members[at], keys[at], gains[at] = feature, key, gain
    for r in range(places):
        largest[r] = 0.0
    for j in range(m):
        if gains[j] > largest[places - 1]:
            insert_largest(largest, places, gains[j])
            total = 0.0
            for r in range(places):
                total += largest[r]
            if total > room:
                return j
    return m


@inner_kernel
def _take_child(stack: Array, top: int, node: Array, d: int, places: int) -> int:
    """Halve the range that was popped into `node`, or turn its one child into a node."""
    k, first, last = int(node[COUNT]), node[FIRST], node[LAST]
    if last - first == 1:
        stack[top, KIND], stack[top, COUNT], stack[top, LAST] = OPEN, k + 1, first
        stack[top, HEADER + d + k] = node[HEADER + int(first)]
        return top + 1
    middle = (first + last) // 2
    late = 1 - share_beyond(last, last - middle, places)
    late *= node[SHARE] / (1 - share_beyond(last, last - first, places))
    stack[top, LAST], stack[top, SHARE] = middle, node[SHARE] - late
    node[FIRST], node[SHARE] = middle, late
    for i in range(k):
        stack[top + 1, HEADER + d + i] = stack[top, HEADER + d + i]
    return push(stack, top + 1, node, HEADER + int(last))
