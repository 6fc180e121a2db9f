"""The tree of supports, and the loop that settles each one by rows or boxes.

A RANGE node stands for the supports that extend its columns and whose next feature lies in
[FIRST, LAST). None of them fits better than all of those features together.
"""

from typing import NamedTuple

import numpy as np

from pessopt.arrays import Array, Index, Mask
from pessopt.solvers.jit import inner_kernel, kernel
from pessopt.solvers.regression.search.boxes import search_boxes
from pessopt.solvers.regression.search.branching import (
    BY_BOXES,
    BY_ROWS,
    LEAF,
    MAX_CHILDREN,
    TRY_ROWS,
    bound_rows,
    branch_on_rows,
)
from pessopt.solvers.regression.search.design import Design
from pessopt.solvers.regression.search.nodes import (
    BOXES,
    COUNT,
    CUTOFF,
    FIRST,
    FLOOR,
    FOUND,
    HEADER,
    KIND,
    LAST,
    OPEN,
    QUOTA,
    RANGE,
    ROWS,
    SHARE,
    TRIMMED,
    WORK,
    Scratch,
    choose,
    peek,
    push,
    share_beyond,
)

SLACK = 4e-7  # a better point must win by this share, which is under half the tolerance
_MAX_SUPERSET = 64
_MAX_TRIAL_WORK = 3e8


class Leaf(NamedTuple):
    """A support and its kept rows, with their exact fit."""

    cost: float
    columns: Index
    weights: Array
    kept: Mask


def read_leaf(design: Design, node: Array) -> Leaf:
    p, at = int(node[COUNT]), HEADER + design.columns.shape[1]
    columns, weights = node[at : at + p].astype(np.int64), node[at + p + 1 : at + 2 * p + 1]
    return Leaf(float(node[SHARE]), columns, weights, node[HEADER:at] != TRIMMED)


def widest(design: Design) -> int:
    """The most columns that a node can have."""
    d, n = len(design.columns) - 2, design.columns.shape[1]
    regularised = design.ridge[0] > 0 or design.price[0] > 0  # or else N − K columns fit exactly
    superset = min(d, _MAX_SUPERSET, d if regularised else n - design.trim - 2)
    return max(design.sparsity, superset) + design.intercept


def headroom(work: Scratch) -> int:
    """The most nodes that one step can push."""
    return len(work.boxes) + MAX_CHILDREN + 8


def nodes_for(design: Design, supports: Array) -> Array:
    """A node for each row of `supports`. One that is not full stands for all that extend it."""
    d, n = len(design.columns) - 2, design.columns.shape[1]
    size, at = supports.shape[1], HEADER + n + design.intercept
    nodes = np.zeros((len(supports), HEADER + n + 3 * (widest(design) + 1)))
    nodes[:, KIND] = OPEN if size == design.sparsity else RANGE
    nodes[:, COUNT], nodes[:, LAST] = size + design.intercept, d - design.sparsity + 1
    nodes[:, HEADER + n] = d
    nodes[:, at : at + size], nodes[:, at + size] = supports, d + 1
    return nodes


@kernel
def prove(
    design: Design, stack: Array, top: int, tally: Array, found: Array, work: Scratch, keep: bool
) -> int:
    """Work until the quota is spent or an array is full; return the new top.

    Leaves below the cutoff go to `found`, with their cost as their share. Unless `keep` is set,
    each lowers the cutoff.
    """
    node, n = work.node, design.columns.shape[1]
    quota = tally[QUOTA]
    # Nodes above `trial` are a shortcut with a budget. If it works, the node there is closed.
    trial, superset, floor = -1, False, np.inf
    while top > 0:
        spent = tally[WORK] > tally[QUOTA] or tally[FOUND] == len(found)
        spent |= top + len(work.boxes) + MAX_CHILDREN + 8 > len(stack)
        if trial >= 0 and (spent or top == trial + 1):
            top = trial if top == trial + 1 else trial + 1
            tally[QUOTA], tally[FLOOR] = quota, floor if superset else tally[FLOOR]
            trial, superset = -1, False
            continue
        if spent:
            break
        top -= 1
        length = HEADER + n + 3 * (int(stack[top, COUNT]) + 1)
        peek(stack, top, node, length)
        if node[KIND] == RANGE:
            budget = _superset_budget(design, node, len(work.basis) - 2)
            if budget > 0:
                trial, superset, floor, tally[QUOTA] = top, True, tally[FLOOR], tally[WORK] + budget
                top = _push_superset(design, stack, top, node)
            else:
                top = _split_range(design, stack, top, node)
            tally[WORK] += 50 + n
            continue
        step, value = (BY_BOXES, 0.0) if node[KIND] >= BOXES else bound_rows(design, tally, work)
        if step == TRY_ROWS and trial < 0:
            trial, tally[QUOTA] = top, tally[WORK] + min(value, _MAX_TRIAL_WORK)
            stack[top, KIND], node[KIND] = BOXES, ROWS
            top = push(stack, top + 1, node, length)
        elif step == BY_BOXES or (step == TRY_ROWS and node[COUNT] <= design.sparsity + 1):
            top = search_boxes(design, stack, top, tally, work, superset or not keep)
        elif step == TRY_ROWS:
            node[KIND] = ROWS
            top = push(stack, top, node, length)
        elif step == BY_ROWS:
            top = branch_on_rows(design, stack, top, tally, work, value)
        elif step == LEAF and superset:
            top, tally[QUOTA] = top + 1, -1.0  # the superset beats the cutoff, so the trial fails
        elif step == LEAF and (keep or value < tally[CUTOFF]):
            node[SHARE] = value
            tally[FOUND] = push(found, int(tally[FOUND]), node, length)
            tally[CUTOFF] = tally[CUTOFF] if keep else value * (1 - SLACK)
    return top


@inner_kernel
def _superset_budget(design: Design, node: Array, most: int) -> float:
    """The work worth spending on the range's superset; 0 if it is hopeless or has been tried."""
    d, n = len(design.columns) - 2, design.columns.shape[1]
    count, candidates = int(node[COUNT]), d - node[FIRST]
    places, p = design.sparsity + design.intercept - count, count + candidates
    if node[HEADER] != 0 or p > most or candidates == places:
        return 0.0
    full = design.sparsity + design.intercept
    each = (500 + 30 * n) * min(2.0**full, choose(float(full + design.trim), float(design.trim)))
    inside = 1 - share_beyond(candidates, node[LAST] - node[FIRST], places)
    budget = min(choose(candidates, float(places)) * inside * each / 16, _MAX_TRIAL_WORK)
    ways = min(3.0**p, choose(p + design.trim, design.trim - 1.0))
    return budget if budget > ways * n * (20 + p * p / 3) / 4 else 0.0


@inner_kernel
def _push_superset(design: Design, stack: Array, top: int, node: Array) -> int:
    d, at = len(design.columns) - 2, HEADER + design.columns.shape[1]
    stack[top, HEADER] = 1.0  # a range has no use for row marks: the first says "tried"
    count = int(node[COUNT])
    for j in range(int(node[FIRST]), d):
        node[at + count] = j
        count += 1
    node[KIND], node[COUNT], node[at + count] = OPEN, count, d + 1
    return push(stack, top + 1, node, at + count + 1)


@inner_kernel
def _split_range(design: Design, stack: Array, top: int, node: Array) -> int:
    d, at = len(design.columns) - 2, HEADER + design.columns.shape[1]
    count, first, last = int(node[COUNT]), node[FIRST], node[LAST]
    places = design.sparsity + design.intercept - count
    if last - first > 1:
        # The best features come first, and a superset without one of them is the likeliest to fail.
        middle = first + 1 if first < design.sparsity else (first + last) // 2
        early = 1 - share_beyond(d - first, middle - first, places)
        early *= node[SHARE] / (1 - share_beyond(d - first, last - first, places))
        stack[top, FIRST], stack[top, SHARE], stack[top, HEADER] = middle, node[SHARE] - early, 0.0
        node[LAST], node[SHARE], node[HEADER] = middle, early, 1.0
        return push(stack, top + 1, node, at + count + 1)
    node[COUNT], node[at + count], node[at + count + 1] = count + 1, first, d + 1
    node[FIRST], node[LAST], node[HEADER] = first + 1, d - places + 2, 1.0
    if places == 1:
        node[KIND], node[HEADER] = OPEN, 0.0
    return push(stack, top, node, at + count + 2)
