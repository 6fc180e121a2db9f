"""Branch and bound on the sizes of the weights, which reports the supports that it cannot close.

Small weights are searched once for all supports: a child names an item only for the sizes above
its threshold. Children must not overlap, so each takes the points where its item is the first to
pass, in the order of the thresholds.

After the header come the columns (the target first), and the box's two corners. What all children
of a node share is kept in one *frame* for each depth.
"""

import numpy as np

from pessopt.arrays import Array, Index
from pessopt.solvers.jit import bare_entry, bare_kernel
from pessopt.solvers.regression.search.rows import ZERO
from pessopt.solvers.regression.search.trimmed.box_bound import CENTRE, HALF, Layout, cut_of
from pessopt.solvers.regression.search.trimmed.feature_gains import (
    PER_PRICE,
    PER_ROOT,
    Features,
    ItemSpace,
)
from pessopt.solvers.regression.search.trimmed.nodes import (
    COUNT,
    CUTOFF,
    FOUND,
    NODES,
    PLACES,
    QUOTA,
    SHARE,
    WORK,
    Workspace,
    push,
)
from pessopt.solvers.regression.search.trimmed.table import Table
from pessopt.solvers.regression.search.trimmed.weight_bound import (
    BRANCH,
    CORRECTION,
    HALVE,
    LIMIT,
    REPORT,
    THRESHOLD,
    bound_weights,
)

# The header goes on with the item that was named last, and how often the box was halved since.
_ITEM, _HALVED, _HEADER = range(3, 6)
_FINITE, _RIDGED = 0.6, 1.5  # sizes of a weight, where the target's size is 1; timed, not proved


def roots(table: Table, features: Features) -> tuple[Array, Array]:
    """A cube's faces, where weights are moderate or one column's is largest, and the frames."""
    d, slots = table.starts[-1], most_columns(table)
    allowed = np.sqrt(table.unit / features.ridge)  # by the ridge, of a typical weight
    always = np.arange(len(table.columns) - 1, d - 1, -1)
    low, high, m = _HEADER + slots, _HEADER + 2 * slots, len(always)
    node = np.zeros(_HEADER + 3 * slots)
    node[[COUNT, PLACES, _ITEM]], node[_HEADER : _HEADER + m] = (m, table.places, -1), always
    node[low + 1 : high], node[high:] = -1, 1
    # A face is slow to close with many places left, so the ridge is then relied on further.
    ridged = 0 < allowed < _RIDGED * max(1, table.places / 5)
    node[high] = 1 / (allowed if ridged else _FINITE)
    nodes = np.tile(node, (2 * len(table.columns) - 1, 1))
    nodes[0, low], nodes[:, SHARE] = node[high], (0.5 if ridged else 1) / len(nodes)
    nodes[0, SHARE] += 0.5 if ridged else 0  # otherwise the faces are most of the work
    # Faces at depth 1 come last, so they are searched before any node overwrites their frame.
    for sign, faces in ((-1, nodes[1::2]), (1, nodes[2::2])):
        sides, group = np.arange(1, m), features.group
        first = table.starts[group]
        sides, named = np.append(sides, m + np.arange(d) - first), faces[m - 1 :]
        named[:, PLACES], named[:, COUNT] = table.places - 1, m + table.starts[group + 1] - first
        named[:, _HEADER + m : low] = first[:, None] + np.arange(slots - m)
        rows = np.arange(len(faces))
        faces[rows, low + sides] = faces[rows, high + sides] = sign
    frames = np.ones((table.places + 2, 3, max(2 * d, len(table.trust))))
    frames[:, CORRECTION] = 0
    return nodes, frames


def most_columns(table: Table) -> int:
    return int(len(table.columns) - table.starts[-1] + table.widths[-1])


def columns_of(node: Array) -> Index:
    return node[_HEADER : _HEADER + int(node[COUNT])].astype(np.int64)


@bare_entry
def search_weights(
    table: Table,
    features: Features,
    work: Workspace,
    space: ItemSpace,
    stack: Array,
    top: int,
    frames: Array,
    tally: Array,
    found: Array,
) -> int:
    """Work until the quota is spent or an array is full; return the new top.

    Nodes that name a whole support and stay open go to `found`. The first support is left out.
    """
    node, slots, d = work.node, (len(work.node) - _HEADER) // 3, len(features.group)
    low, high = _HEADER + slots, _HEADER + 2 * slots
    while (
        0 < top < len(stack) - 2 * d and tally[WORK] <= tally[QUOTA] and tally[FOUND] < len(found)
    ):
        top -= 1
        for i in range(len(node)):
            node[i] = stack[top, i]
        m, places = int(node[COUNT]), int(node[PLACES])
        depth, side, foreign = table.places - places, ZERO, places > 0
        room, left = tally[CUTOFF] * node[high] ** 2, node[high] * (1 + 1e-12)
        for k in range(1, m):
            j, least = int(node[_HEADER + k]), max(0.0, node[low + k], -node[high + k])
            room, left = room - table.ridge[j] * least**2, left - features.price[j] * least
            foreign |= table.starts[table.places] <= j < d
        tally[WORK] += 30
        if room <= 0 or left < 0 or not foreign:
            continue
        needed = np.sqrt(max(0.0, node[high] ** 2 - room / tally[CUTOFF])) * (1 - 1e-6)
        node[low] = min(node[high], max(node[low], node[high] - left, needed))
        frame, below = frames[depth], frames[depth + 1]
        at = _load(table, features, node, work)
        _set_limits(features.known, node, np.sqrt(room), left, frame, below)
        # Too few rows, or a vast outlier, can keep boxes open along a whole surface.
        divisible = node[_HALVED] <= (4 if places else 2) * m + 2
        step = bound_weights(
            table, features, at, places, divisible, tally, work, space, frame, below
        )
        tally[NODES] += 1
        if step == BRANCH:
            top = _push_children(table.starts, features.group, stack, top, node, below)
        elif step == REPORT:
            tally[FOUND] = push(found, int(tally[FOUND]), node, len(node))
            while (
                node[_HALVED] > 0
                and places == 0
                and top > 0
                and _same_columns(stack[top - 1], node)
            ):
                top -= 1
        elif step == HALVE:
            for k in range(m):
                if node[high + k] - node[low + k] > node[high + side] - node[low + side]:
                    side = k
            bottom, middle = node[low + side], cut_of(at, work.by_column, side)
            node[SHARE], node[low + side] = node[SHARE] / 2, middle
            node[_HALVED] += 1
            top = push(stack, top, node, len(node))
            node[low + side], node[high + side] = bottom, middle
            top = push(stack, top, node, len(node))
    return top


@bare_kernel
def _same_columns(other: Array, node: Array) -> bool:
    same = other[COUNT] == node[COUNT]
    for k in range(_HEADER, _HEADER + int(node[COUNT])):
        same &= other[k] == node[k]
    return bool(same)


@bare_kernel
def _load(table: Table, features: Features, node: Array, work: Workspace) -> Layout:
    """Copy the node's columns, their ridge rows, their prices and the box."""
    slots, m, n = (len(node) - _HEADER) // 3, int(node[COUNT]), table.columns.shape[1]
    for k in range(m):
        j = int(node[_HEADER + k])
        low, high = node[_HEADER + slots + k], node[_HEADER + 2 * slots + k]
        work.by_column[CENTRE, k], work.by_column[HALF, k] = (low + high) / 2, (high - low) / 2
        work.square[0, k] = features.price[j]
        for i in range(n):
            work.basis[k, i] = table.columns[j, i]
        for i in range(m):
            work.basis[k, n + i] = np.sqrt(table.ridge[j]) if i == k else 0.0
    return Layout(m, ZERO, n, n, n + m, table.trim)


@bare_kernel
def _set_limits(
    known: Array, node: Array, root: float, left: float, frame: Array, below: Array
) -> None:
    """Each item's limit, from the parent's, the node's place among its siblings, and the norms."""
    d, named = known.shape[1], int(node[_ITEM])
    own = frame[THRESHOLD, named]
    for item in range(2 * d if node[PLACES] else 0):
        j, key, limit = item >> 1, frame[THRESHOLD, item], frame[LIMIT, item]
        earlier = (named >= 0) & ((key < own) | ((key == own) & (item < named)))
        by_norms = min(root * known[PER_ROOT, j], left * known[PER_PRICE, j])
        below[LIMIT, item] = min(by_norms, key if earlier else limit)
    for k in range(int(node[COUNT])):
        j = int(node[_HEADER + k])
        if j < d:
            below[LIMIT, 2 * j] = below[LIMIT, 2 * j + 1] = 0.0


@bare_kernel
def _push_children(
    starts: Index, group: Index, stack: Array, top: int, node: Array, frame: Array
) -> int:
    """Push a child for each item that can pass its threshold. It names the item's whole group."""
    slots, m, base = (len(node) - _HEADER) // 3, int(node[COUNT]), top
    low, high = _HEADER + slots + m, _HEADER + 2 * slots + m
    node[PLACES], node[_HALVED] = node[PLACES] - 1, 0
    for item in range(2 * len(group) - 1, -1, -1):  # the most useful are searched first
        j, threshold, limit = item // 2, frame[THRESHOLD, item], frame[LIMIT, item]
        if threshold < limit:
            first, last = starts[group[j]], starts[group[j] + 1]
            for k in range(last - first):
                node[_HEADER + m + k] = column = first + k
                node[low + k], node[high + k] = (
                    -frame[LIMIT, 2 * column + 1],
                    frame[LIMIT, 2 * column],
                )
            node[low + j - first] = -limit if item % 2 else threshold
            node[high + j - first] = -threshold if item % 2 else limit
            node[COUNT], node[_ITEM] = m + last - first, item
            top = push(stack, top, node, len(node))
    for child in range(base, top):
        stack[child, SHARE] /= top - base
    return top
