"""Screening of supports by branch and bound on the sizes of the weights.

A node names a few columns and holds their coefficients in a box, as in `corners`. The places
left may go to any other features, each with a cap on either sign of its coefficient. The bound
is concave, so by Jensen's inequality each of those features can be charged alone, in one pass
over the matrix. Where the charges are too high, a feature either takes a value near its cap,
and is named in a child, or keeps a lower cap. Small weights are thus searched once for all
supports. A support that fills up and stays open goes to the prover.

After the header come the columns (the target first), the box's two corners, the 2d caps, and
for a RANGE the 2d lowered caps.
"""

import numpy as np

from pessopt.arrays import Array
from pessopt.solvers.jit import inner_kernel, kernel
from pessopt.solvers.regression.search.charges import Features, charge
from pessopt.solvers.regression.search.corners import (
    FIXED,
    SPREAD,
    TERM,
    evaluate_centre,
    linearise,
    lowest_corner,
)
from pessopt.solvers.regression.search.design import Design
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
)
from pessopt.solvers.regression.search.rows import ZERO, select

_BOX_PER_REACH = 0.3  # a box wider than this share of the caps' reach is split first
_STEP = 0.62  # caps fall by at most this factor at a time
# Caps and boxes are not divided below this size, or below this share of the residual's.
_SMALLEST, _FINEST = 1e-4, 0.03


def roots(design: Design) -> Array:
    """A cube's faces: the largest coefficient is a feature's, the intercept's or the target's."""
    d, slots = len(design.columns) - 2, design.sparsity + 2
    low, high, caps = HEADER + slots, HEADER + 2 * slots, HEADER + 3 * slots
    nodes = np.zeros((2 + 2 * design.intercept, caps + 4 * d))
    nodes[:, KIND], nodes[:, COUNT], nodes[:, SHARE] = OPEN, 1 + design.intercept, 1 / len(nodes)
    nodes[:, HEADER : HEADER + 2] = d + 1, d
    nodes[:, low + 1], nodes[:, high : high + 2], nodes[:, caps:] = -1, 1, 1
    nodes[0, KIND], nodes[0, LAST], nodes[0, caps + 2 * d :] = RANGE, 2 * d, 1 - 1e-12
    nodes[1:-1, low + 1] = nodes[1:-1, high + 1] = [-1, 1][: len(nodes) - 2]
    nodes[-1, low] = 1
    return nodes


@kernel
def screen(
    design: Design,
    stack: Array,
    top: int,
    tally: Array,
    found: Array,
    work: Scratch,
    features: Features,
) -> int:
    """Work until the quota is spent or an array is full. Open supports go to `found`."""
    d, n, slots = len(design.columns) - 2, design.columns.shape[1], design.sparsity + 2
    at = HEADER + 3 * slots
    node, charges = np.empty(stack.shape[1]), np.empty(2 * d)
    buffer = np.zeros((4, max(d, len(features.values))), np.float32)
    low, high = node[HEADER + slots : HEADER + 2 * slots], node[HEADER + 2 * slots : at]
    caps, lowered = node[at : at + 2 * d], node[at + 2 * d :]
    while 0 < top < len(stack) - 2 and tally[WORK] <= tally[QUOTA] and tally[FOUND] < len(found):
        if stack[top - 1, KIND] == RANGE:
            top = _take_child(stack, top, slots, d)
            tally[WORK] += 50 + d
            continue
        top -= 1
        peek(stack, top, node, at + 2 * d)
        m = int(node[COUNT])
        places = design.sparsity + design.intercept + 1 - m
        tally[NODES] += 1
        level, cap = _tighten(design, node, low, high, caps, tally[CUTOFF])
        if level < 0:
            continue
        radius, side, reach = 0.0, 0, places * cap
        for k in range(m):
            radius += (high[k] - low[k]) ** 2 / 4
            if high[k] - low[k] > high[side] - low[side]:
                side = k
        radius = np.sqrt(radius)
        slack, centre, cost = _slack(design, features, node, low, high, reach, radius, level, work)
        tally[WORK] += 300 + 2 * d + n * (10 + 2 * m + 2**m / 4)
        tallest = cap
        if slack > 0 and reach > 0:
            charge(features, design.trim, radius + reach, centre, m, work, buffer, charges)
            tally[WORK] += 4 * d + n * d / 14
            suspects, tallest = _lower_caps(caps, charges, slack / places, lowered)
            if suspects < places and _total_charge(caps, charges, places) <= slack:
                continue
        elif slack > 0:
            continue
        noise = np.sqrt(cost / n)
        smallest = max(_SMALLEST, _FINEST * noise)
        if cost < (level * (low[0] + high[0]) / 2) ** 2:  # no division can close this point
            smallest = np.inf
        if radius > max(smallest, _BOX_PER_REACH * reach if reach > 0 else noise):
            middle, bottom = (low[side] + high[side]) / 2, low[side]
            node[SHARE], low[side] = node[SHARE] / 2, middle
            top = push(stack, top, node, at + 2 * d)
            low[side], high[side] = bottom, middle
            top = push(stack, top, node, at + 2 * d)
        elif reach == 0:
            _report(node, m, int(design.intercept), found[int(tally[FOUND])])
            tally[FOUND] += 1
        else:
            # A child holds a narrow range, or else the other caps would dwarf what it names.
            step = _STEP * tallest if tallest > smallest else 0.0
            unfinished = False
            for j in range(2 * d):
                needed = lowered[j] if slack > 0 else 0.0
                unfinished |= needed < min(step, caps[j])
                lowered[j] = min(caps[j], max(needed, step))
            if unfinished:
                node[SHARE] /= 2
                top = push(stack, top, node, at)
                for j in range(2 * d):
                    stack[top - 1, at + j] = lowered[j]
            node[KIND], node[FIRST], node[LAST] = RANGE, 0, 2 * d
            top = push(stack, top, node, len(node))
    return top


@inner_kernel
def _tighten(
    design: Design, node: Array, low: Array, high: Array, caps: Array, cutoff: float
) -> tuple[float, float]:
    """Shrink the box and caps by the ridge and the ℓ1 ball.

    Returns the level that the kept residuals must reach (−1 if no point is left), and the top cap.
    """
    d, room, left = len(caps) // 2, cutoff * high[0] ** 2, high[0] * (1 + 1e-12)
    for k in range(1, int(node[COUNT])):
        least = max(0.0, low[k], -high[k])
        room -= design.ridge[int(node[HEADER + k])] * least**2
        left -= design.price[int(node[HEADER + k])] * least
    if room <= 0 or left < 0:
        return -1.0, 0.0
    needed = max(high[0] - left, np.sqrt(max(0.0, high[0] ** 2 - room / cutoff)) * (1 - 1e-6))
    low[0] = max(low[0], needed)
    if design.ridge[0] > 0 or design.price[0] > 0:
        for j in range(d):
            limit = min(np.sqrt(room / design.ridge[j]), (left + 1e-300) / design.price[j])
            caps[2 * j], caps[2 * j + 1] = min(caps[2 * j], limit), min(caps[2 * j + 1], limit)
    top = 0.0
    for j in range(2 * d):
        top = max(top, caps[j])
    return np.sqrt(room) / high[0], top


@inner_kernel
def _slack(
    design: Design,
    features: Features,
    node: Array,
    low: Array,
    high: Array,
    reach: float,
    radius: float,
    level: float,
    work: Scratch,
) -> tuple[float, float, float]:
    """What the box leaves for the charges; also the bound and the cost at its centre.

    A point is a mixture of one in the box and one along each capped feature, all stretched to
    the same distance, radius + reach, from the centre.
    """
    _, _, basis, _, _, by_row, by_column, slopes, _ = work
    m, n, trim = int(node[COUNT]), design.columns.shape[1], design.trim
    for k in range(m):
        j = int(node[HEADER + k])
        for i in range(n):
            basis[k, i] = design.columns[j, i]
    evaluate_centre(basis, m, n, low, high, by_row)
    for i in range(n):
        by_row[SPREAD, i] += reach**2 * features.spread[i] / 2
    shape = (m, ZERO, n if trim else 0, n, trim)
    edge, cost = linearise(basis, shape, low, high, level, by_row, by_column, slopes)
    centre = by_column[FIXED, m] - (trim * edge if trim else 0.0)
    for i in range(n if trim else 0):
        centre += min(by_row[TERM, i], edge)
    centre -= 1e-10 * abs(centre)
    if radius == 0:
        return centre, centre, cost
    stretch, enough = 1 + reach / radius, np.inf if reach > 0 else 0.0
    lowest, _ = lowest_corner(shape, low, high, stretch, edge, enough, by_row, by_column, slopes)
    return lowest / stretch + centre * (1 - 1 / stretch), centre, cost


@inner_kernel
def _lower_caps(caps: Array, charges: Array, allowance: float, lowered: Array) -> tuple[int, float]:
    """The caps that keep each charge within the allowance; how many fall, and the top of those."""
    suspects, tallest = 0, 0.0
    for j in range(len(caps)):
        lowered[j] = min(caps[j], allowance / charges[j])
        suspects += lowered[j] < caps[j]
    for j in range(len(caps) if suspects else 0):
        if lowered[j] < caps[j] and caps[j] > tallest:
            tallest = caps[j]
    return suspects, tallest


@inner_kernel
def _total_charge(caps: Array, charges: Array, places: int) -> float:
    """The most that `places` features can be charged together. Overwrites `charges`."""
    for j in range(len(caps)):
        charges[j] *= -caps[j]
    select(charges, len(caps), places - 1)
    total = 0.0
    for j in range(places):
        total -= charges[j]
    return total


@inner_kernel
def _take_child(stack: Array, top: int, slots: int, d: int) -> int:
    """Halve the range on top of the stack, or turn its one child into a node."""
    node, at = stack[top - 1], HEADER + 3 * slots
    first, last, children = int(node[FIRST]), int(node[LAST]), 0
    for j in range(first, last):
        children += node[at + 2 * d + j] < node[at + j]
    if children > 1:
        push(stack, top, node, len(node))
        early, middle = children // 2 if children > 8 else 1, first
        stack[top, SHARE] *= early / children
        node[SHARE] -= stack[top, SHARE]
        while early > 0:
            early -= node[at + 2 * d + middle] < node[at + middle]
            node[at + middle] = node[at + 2 * d + middle]
            middle += 1
        stack[top, LAST] = node[FIRST] = middle
        return top + 1
    for j in range(first, last):
        small, large, m = node[at + 2 * d + j], node[at + j], int(node[COUNT])
        if small < large:
            node[KIND], node[COUNT], node[HEADER + m] = OPEN, m + 1, j // 2
            node[HEADER + slots + m] = -large if j % 2 else small
            node[HEADER + 2 * slots + m] = -small if j % 2 else large
            node[at + j] = node[at + (j ^ 1)] = 0.0
            return top
    return top - 1


@inner_kernel
def _report(node: Array, m: int, intercept: int, support: Array) -> None:
    """Write the node's features, and fill any places left with the first of the others."""
    count = m - 1 - intercept
    for k in range(count):
        support[k] = node[HEADER + 1 + intercept + k]
    for j in range(len(support)):
        taken = count == len(support)
        for k in range(count):
            taken |= support[k] == j
        if not taken:
            support[count] = j
            count += 1
