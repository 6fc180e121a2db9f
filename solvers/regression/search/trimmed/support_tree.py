"""The tree of supports, and the loop that settles each one by rows or boxes.

A RANGE node stands for the supports that extend its columns and whose next group lies in
[FIRST, LAST). None of them fits better than all of those groups together, their *superset*.
"""

from typing import NamedTuple

import numpy as np

from pessopt.arrays import Array, Index, Mask
from pessopt.solvers.jit import bare_kernel, vector_kernel
from pessopt.solvers.regression.search.incumbents import SLACK
from pessopt.solvers.regression.search.trimmed.by_rows import (
    BY_BOXES,
    BY_ROWS,
    LEAF,
    MAX_CHILDREN,
    TRY_ROWS,
    bound_rows,
    branch_on_rows,
)
from pessopt.solvers.regression.search.trimmed.nodes import (
    BOXES,
    CEILING,
    COUNT,
    CUTOFF,
    FIRST,
    FOUND,
    HEADER,
    KIND,
    LAST,
    LEAST,
    OPEN,
    PLACES,
    QUOTA,
    RANGE,
    ROWS,
    SHARE,
    TRIED,
    TRIMMED,
    WORK,
    Workspace,
    choose,
    push,
)
from pessopt.solvers.regression.search.trimmed.table import Table

# What a leaf below the cutoff does to the rest of the search: it rules out all costlier leaves,
# or those on its own support, or none.
BEST, BEST_OF_EACH, EVERY = range(3)
_MAX_SUPERSET = 64  # columns; on more, one node outweighs the supports that it could close
_MAX_TRIAL_WORK = 3e8


class Leaf(NamedTuple):
    """A support and its kept rows."""

    cost: float
    columns: Index
    kept: Mask


def read_leaf(table: Table, node: Array) -> Leaf:
    at = HEADER + table.columns.shape[1]
    columns = node[at : at + int(node[COUNT])].astype(np.int64)
    return Leaf(float(node[SHARE]), columns, node[HEADER:at] != TRIMMED)


def most_columns(table: Table, ball: bool) -> int:
    """In any node, the target included."""
    d, (columns, n) = table.starts[-1], table.columns.shape
    fitting = d if ball or table.ridge[0] > 0 else n - table.trim - 2  # more would fit exactly
    return int(max(table.widths[-1], min(d, _MAX_SUPERSET, fitting)) + columns - d)


def headroom(work: Workspace) -> int:
    """The most nodes that one step can push."""
    return len(work.boxes) + MAX_CHILDREN + 8


def nodes_for(table: Table, m: int, supports: list[Index] | None) -> Array:
    """A node for each list of optional columns, or else one that stands for all supports."""
    d, at = table.starts[-1], HEADER + table.columns.shape[1]
    always = len(table.columns) - 1 - d
    nodes = np.zeros((1 if supports is None else len(supports), at + 3 * m))
    nodes[:, KIND], nodes[:, CEILING], nodes[:, COUNT] = OPEN, np.inf, always
    nodes[:, at : at + always + 1] = np.arange(d, d + always + 1)
    for node, support in zip(nodes, supports or [], strict=False):
        node[COUNT] += len(support)
        node[at + always : at + always + len(support) + 1] = *support, d + always
    if supports is None:
        root = nodes[0]
        root[SHARE], root[PLACES], root[LAST] = 1, table.places, len(table.starts) - table.places
        root[KIND] = RANGE if table.places else OPEN
    return nodes


@vector_kernel
def search_supports(
    table: Table,
    price: Array | None,
    wanted: int,
    work: Workspace,
    stack: Array,
    top: int,
    tally: Array,
    found: Array,
) -> tuple[int, bool]:
    """Work until the quota is spent, an array is full, or the top node needs boxes.

    Returns the new top, and whether it does. The boxes are a kernel of their own, which small
    problems need never compile. Leaves below the cutoff go to `found`, with their cost as their
    share.
    """
    node, at, quota = work.node, HEADER + table.columns.shape[1], tally[QUOTA]
    # Nodes above `trial` are a shortcut with a budget. If it works, the node there is closed.
    trial, superset = -1, False
    while top > 0:
        spent = tally[WORK] > tally[QUOTA] or tally[FOUND] == len(found)
        spent |= top + len(work.boxes) + MAX_CHILDREN + 8 > len(stack)
        if trial >= 0 and (spent or top == trial + 1):
            top, tally[QUOTA] = trial if top == trial + 1 else trial + 1, quota
            trial, superset = -1, False
            continue
        if spent or stack[top - 1, KIND] >= BOXES:
            return top, not spent
        top -= 1
        length = at + 3 * (int(stack[top, COUNT]) + 1)
        for i in range(length):
            node[i] = stack[top, i]
        cutoff = min(tally[CUTOFF], node[CEILING])
        if node[KIND] == RANGE:
            budget = _superset_budget(table, node, len(work.basis) - 1) if cutoff < np.inf else 0.0
            if budget > 0:
                trial, superset, tally[QUOTA] = top, True, tally[WORK] + budget
                stack[top, TRIED], node[KIND], top = 1, ROWS, top + 1
                _append(table, node, table.starts[int(node[FIRST])], table.starts[-1])
            else:
                top = _split_range(table, stack, top, node)
            top = push(stack, top, node, at + int(node[COUNT]) + 1)
            tally[WORK] += 50 + at
            continue
        step, value, bound = bound_rows(table, price, cutoff, tally, work)
        if step >= BY_BOXES:
            stack[top, KIND], node[KIND], top = BOXES, ROWS, top + 1
            if step == TRY_ROWS:
                trial, tally[QUOTA] = top - 1, tally[WORK] + min(value, _MAX_TRIAL_WORK)
                top = push(stack, top, node, length)
        elif step == BY_ROWS:
            top = branch_on_rows(table, stack, top, cutoff, value, tally, work)
        elif step == LEAF and superset:
            top, tally[QUOTA] = top + 1, -1.0  # the superset beats the cutoff, so the trial fails
        elif step == LEAF:
            tally[LEAST] = min(tally[LEAST], bound)
            if wanted == EVERY or value < cutoff:
                node[SHARE] = value
                tally[FOUND] = push(found, int(tally[FOUND]), node, length)
            if wanted == BEST:
                tally[CUTOFF] = min(cutoff, value * (1 - SLACK))
            elif wanted == BEST_OF_EACH:
                _lower_ceilings(stack, top, node, at, min(cutoff, value * (1 - SLACK)))
    return top, False


@bare_kernel
def _lower_ceilings(stack: Array, top: int, leaf: Array, at: int, cost: float) -> None:
    count = int(leaf[COUNT])
    for other in range(top):
        shared = 0
        for a in range(count if stack[other, COUNT] == count and stack[other, PLACES] == 0 else 0):
            for b in range(count):
                shared += stack[other, at + a] == leaf[at + b]
        if shared == count:
            stack[other, CEILING] = min(stack[other, CEILING], cost)


@bare_kernel
def _share_beyond(candidates: float, skipped: float, places: float) -> float:
    """The share of the ways to fill `places` that use none of `skipped` candidates."""
    share = 1.0
    for i in range(int(places)):
        share *= max(0.0, candidates - skipped - i) / (candidates - i)
    return share


@bare_kernel
def _superset_budget(table: Table, node: Array, most: int) -> float:
    """The work worth spending on the range's superset; 0 if it is hopeless or has been tried."""
    n, trim, places = table.columns.shape[1], float(table.trim), node[PLACES]
    candidates = len(table.starts) - 1 - node[FIRST]
    p = node[COUNT] + table.starts[-1] - table.starts[int(node[FIRST])]
    if node[TRIED] or p > most or candidates == places:
        return 0.0
    full = node[COUNT] + table.widths[int(places)]
    each = (500 + 30 * n) * min(2.0**full, choose(full + trim, trim))
    inside = 1 - _share_beyond(candidates, node[LAST] - node[FIRST], places)
    budget = min(choose(candidates, places) * inside * each / 16, _MAX_TRIAL_WORK)
    ways = min(3.0**p, choose(p + trim, trim - 1))
    return budget if budget > ways * n * (20 + p * p / 3) / 4 else 0.0


@bare_kernel
def _append(table: Table, node: Array, first: int, last: int) -> None:
    at = HEADER + table.columns.shape[1] + int(node[COUNT])
    for k in range(last - first):
        node[at + k] = first + k
    node[at + last - first] = len(table.columns) - 1
    node[COUNT] += last - first


@bare_kernel
def _split_range(table: Table, stack: Array, top: int, node: Array) -> int:
    """Leave the later part of the range on the stack, and make `node` the earlier part."""
    groups, first, last, places = len(table.starts) - 1, node[FIRST], node[LAST], node[PLACES]
    node[TRIED] = 1
    if last - first > 1:
        # The best groups come first, and a superset without one of them is the likeliest to fail.
        middle = first + 1 if first < table.places else (first + last) // 2
        early = 1 - _share_beyond(groups - first, middle - first, places)
        early *= node[SHARE] / (1 - _share_beyond(groups - first, last - first, places))
        stack[top, FIRST], stack[top, SHARE], stack[top, TRIED] = middle, node[SHARE] - early, 0
        node[LAST], node[SHARE] = middle, early
        return top + 1
    _append(table, node, table.starts[int(first)], table.starts[int(first) + 1])
    node[FIRST], node[LAST], node[PLACES] = first + 1, groups - places + 2, places - 1
    node[KIND] = RANGE if places > 1 else OPEN
    return top
