"""Branch and bound on the sizes of the weights, which reports the supports that it cannot close.

Small weights are searched once for all supports: a child names an item only for the sizes above
its threshold. Children must not overlap. A *strong* item, whose threshold is low, takes the
points where it is the first such item to pass. A weak item takes the points where no strong one
passes and its own size is the largest multiple of its threshold, so the other limits are *tied*
to its size.

After the header come the columns (the target first), and the box's two corners. The limits and
thresholds are shared by all children of a node, and are kept in one frame for each depth.
"""

import numpy as np

from pessopt.arrays import Array
from pessopt.solvers.jit import bare_kernel, vector_kernel
from pessopt.solvers.regression.search.rows import ZERO
from pessopt.solvers.regression.search.trimmed.box_bound import CENTRE, HALF, Layout
from pessopt.solvers.regression.search.trimmed.feature_gains import (
    LIMIT,
    LOWER_LIMIT,
    PER_PRICE,
    PER_ROOT,
    UPPER_LIMIT,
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
    CLOSED,
    HALVE_WATCHED,
    HALVE_WIDEST,
    REPORT,
    bound_weights,
)

# The header goes on with the side that was named last; its threshold, if the limits are tied to
# it; the threshold below which an item is strong; the column before which strong items stay
# below theirs; and how often the box was halved since the support filled up.
_WATCHED, _TIED, _STRONG, _BEFORE, _HALVED, _HEADER = range(3, 9)
_FEW_CHILDREN = 12  # all count as strong
_WIDEST_TIE = 3.0  # a watched side whose ends differ by more is halved unseen


def roots(table: Table, features: Features, finite: float) -> Array:
    """A cube's faces: the weights are at most `finite`, or else some column's is the largest."""
    d, slots = table.starts[-1], most_columns(table)
    always = np.arange(len(table.columns) - 1, d - 1, -1)
    low, high, m = _HEADER + slots, _HEADER + 2 * slots, len(always)
    node = np.zeros(_HEADER + 3 * slots)
    node[[COUNT, PLACES]], node[_HEADER : _HEADER + m] = (m, table.places), always
    node[low + 1 : high], node[high:], node[high] = -1, 1, 1 / finite
    nodes = np.tile(node, (2 * len(table.columns) - 1, 1))
    nodes[0, low], nodes[:, SHARE], nodes[0, SHARE] = node[high], 0.5 / len(nodes), 0.5
    # Faces at depth 1 come last, so they are searched before any node overwrites their frame.
    for sign, faces in ((-1, nodes[1::2]), (1, nodes[2::2])):
        sides, group = np.arange(1, m), features.group
        first = table.starts[group]
        sides, named = np.append(sides, m + np.arange(d) - first), faces[m - 1 :]
        named[:, PLACES], named[:, COUNT] = table.places - 1, m + table.starts[group + 1] - first
        named[:, _HEADER + m : low] = first[:, None] + np.arange(slots - m)
        rows = np.arange(len(faces))
        faces[rows, low + sides] = faces[rows, high + sides] = sign
    return nodes


def most_columns(table: Table) -> int:
    return int(len(table.columns) - table.starts[-1] + table.widths[-1])


@vector_kernel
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

    Open supports go to `found`, as a count and then columns. The first support is left out.
    """
    node, slots = work.node, (len(work.node) - _HEADER) // 3
    n, d = table.columns.shape[1], len(features.group)
    low, high = _HEADER + slots, _HEADER + 2 * slots
    while (
        0 < top < len(stack) - 2 * d and tally[WORK] <= tally[QUOTA] and tally[FOUND] < len(found)
    ):
        top -= 1
        for i in range(len(node)):
            node[i] = stack[top, i]
        m, places, watched = int(node[COUNT]), int(node[PLACES]), int(node[_WATCHED])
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
        for k in range(m):
            side = (
                k if node[high + k] - node[low + k] > node[high + side] - node[low + side] else side
            )
        ends = node[low + watched], node[high + watched]
        tie = max(ends[0] / ends[1], ends[1] / ends[0]) if node[_TIED] > 0 and places else 1.0
        step, level = HALVE_WATCHED, 0.0
        if tie <= _WIDEST_TIE:
            at = _load(table, features, node, work)
            if places:
                _set_limits(features, node, np.sqrt(room), left, frames[depth], space.by_item)
            step, level = bound_weights(
                table, features, at, places, watched, tie, tally, work, space, frames[depth + 1, 1]
            )
            tally[NODES] += 1
            tally[WORK] += n * m + (4 * d if places else 0)
        if step == BRANCH:
            top = _push_children(table, features, stack, top, node, level, frames[depth + 1], space)
        elif step == REPORT or (step == HALVE_WIDEST and node[_HALVED] > 2 * m + 2):
            found[int(tally[FOUND]), 0] = m
            for k in range(m):
                found[int(tally[FOUND]), 1 + k] = node[_HEADER + k]
            tally[FOUND] += 1
            while node[_HALVED] > 0 and top > 0 and _same_columns(stack[top - 1], node):
                top -= 1
        elif step != CLOSED:
            side = watched if step == HALVE_WATCHED else side
            bottom, middle = node[low + side], (node[low + side] + node[high + side]) / 2
            if step == HALVE_WATCHED:
                middle = np.copysign(np.sqrt(ends[0] * ends[1]), middle)
            node[SHARE], node[low + side] = node[SHARE] / 2, middle
            node[_HALVED] += places == 0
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
        j, low, high = (
            int(node[_HEADER + k]),
            node[_HEADER + slots + k],
            node[_HEADER + 2 * slots + k],
        )
        work.by_column[CENTRE, k], work.by_column[HALF, k] = (low + high) / 2, (high - low) / 2
        work.square[0, k] = features.price[j]
        for i in range(n):
            work.basis[k, i] = table.columns[j, i]
        for i in range(m):
            work.basis[k, n + i] = np.sqrt(table.ridge[j]) if i == k else 0.0
    return Layout(m, ZERO, n, n, n + m, table.trim)


@bare_kernel
def _set_limits(
    features: Features, node: Array, root: float, left: float, frame: Array, by_item: Array
) -> None:
    """Each item's limit, from the parent's, the node's place among its siblings, and the norms."""
    slots, d = (len(node) - _HEADER) // 3, len(features.group)
    watched, tied, strong = _HEADER + slots + int(node[_WATCHED]), node[_TIED], node[_STRONG]
    lower = abs(node[watched]) / tied if tied > 0 else 1e150
    upper = abs(node[watched + slots]) / tied if tied > 0 else 1e150
    before, known = int(node[_BEFORE]), features.items
    for item in range(2 * d):
        threshold = frame[1, item]
        limit = min(frame[0, item], root * known[PER_ROOT, item], left * known[PER_PRICE, item])
        passed = threshold < strong and item - d * (item >= d) < before
        limit = min(limit, threshold) if passed else limit
        follows = tied > 0 and threshold >= strong and threshold * (lower + upper) / 2 < limit
        by_item[LOWER_LIMIT, item] = threshold * lower if follows else limit
        by_item[UPPER_LIMIT, item] = threshold * upper if follows else limit
        by_item[LIMIT, item] = min(limit, threshold * max(lower, upper)) if follows else limit
    for k in range(int(node[COUNT])):
        j = int(node[_HEADER + k])
        for row in range(LIMIT, UPPER_LIMIT + 1 if j < d else 0):
            by_item[row, j] = by_item[row, d + j] = 0.0


@bare_kernel
def _push_children(
    table: Table,
    features: Features,
    stack: Array,
    top: int,
    node: Array,
    level: float,
    frame: Array,
    space: ItemSpace,
) -> int:
    """Push a child for each item that can pass its threshold. It names the item's whole group."""
    slots, d, m = (len(node) - _HEADER) // 3, len(features.group), int(node[COUNT])
    low, high, children = _HEADER + slots + m, _HEADER + 2 * slots + m, 0
    for item in range(2 * d):
        frame[0, item] = space.by_item[LIMIT, item]
        children += frame[1, item] < frame[0, item]
    node[SHARE], node[PLACES] = node[SHARE] / max(children, 1), node[PLACES] - 1
    node[_STRONG] = np.inf if children <= _FEW_CHILDREN else level / 2
    for turn in range(2 * d - 1 if children else -1, -1, -1):  # the most useful are searched first
        j, item = turn // 2, turn // 2 + d * (turn % 2)
        threshold, limit = frame[1, item], frame[0, item]
        if threshold < limit:
            first, last = table.starts[features.group[j]], table.starts[features.group[j] + 1]
            for k in range(last - first):
                node[_HEADER + m + k] = first + k
                node[low + k], node[high + k] = -frame[0, d + first + k], frame[0, first + k]
            node[low + j - first] = threshold if item < d else -limit
            node[high + j - first] = limit if item < d else -threshold
            node[COUNT], node[_WATCHED], strong = m + last - first, m + j - first, node[_STRONG]
            node[_TIED], node[_BEFORE] = (0.0, j) if threshold < strong else (threshold, d)
            top = push(stack, top, node, len(node))
    return top
