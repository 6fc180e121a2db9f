"""Spatial branch and bound on one path, with each box's relaxation solved by cutting planes."""

from typing import Any, NamedTuple

import numpy as np

from pessopt.arrays import Array, Index
from pessopt.solvers.critic.exact.forms import ceiling, cost_at, excess_slope
from pessopt.solvers.critic.exact.simplex import Basis, lagrangian, pivot, restart
from pessopt.solvers.jit import bare_entry, bare_kernel

FEASIBLE, UNFINISHED = -1, -2
_MARGIN = 1e-9  # how far inside its patterns' regions a point is placed, as a share of its size
_BOXES_PER_ATTEMPT = 8  # at finding a feasible point
_PIVOTS_PER_VARIABLE = 200
_TOLERANCE = 1e-10  # on a cut, as a share of the weights' size
_NO_ROOM = 1e-300  # a margin that asks only whether the chosen patterns win at x


class PathProgram(NamedTuple):
    """The critic with its first k patterns and k + 1 slices chosen. x stacks the slices' u.

    Link h is step h's ellipsoid and regression, and joins blocks h and h + 1 of x.
    """

    objective: Array  # (n,)
    rows: Array  # (m, s + 1): each ≤ 0 on its block's (u, 1)
    row_blocks: Index  # (m,)
    maps: Array  # (k, 2s, 2s + 1): ‖maps[h]·(u_h, u_{h+1}, 1)‖ ≤ alphas[h]
    alphas: Array  # (k,)
    counts: Index  # (k,) patterns of each link, the chosen one and then its rivals
    centres: Array  # of all those patterns in turn
    costs: Array
    boxes: Array  # where each can win
    pulls: Array  # (k, s, s)
    slacks: Array  # (k,)
    radii: Array  # (k,) of the ℓ1 ball


@bare_entry
def branch(
    s: int,
    path: PathProgram,
    best: float,
    enough: float,
    gap: float,
    size: float,
    basis: Basis,
    boxes: Array,
    bounds: Array,
    points: Array,  # the best point, and the relaxed one
    scratch: Array,
) -> tuple[float, float, int]:
    """Best first from `boxes[0]`. Returns a bound, the best value, and the boxes searched."""
    n = len(path.objective)
    count, nodes, closed = 1, 0, np.inf
    while True:
        k = 0
        for other in range(count):
            if bounds[other] < bounds[k]:
                k = other
        if bounds[k] >= best - gap or best < enough or nodes + 2 == len(bounds):
            return min(bounds[k], closed), best, nodes
        box, nodes = boxes[k], nodes + 1
        bound, link = _relax(s, path, basis, box, best - gap, size, 0.0, scratch)
        bound = max(bound, bounds[k])
        if bound < best - gap and (link < 0 or nodes % _BOXES_PER_ATTEMPT == 1):
            for j in range(n):
                points[1, j] = basis.x[j]
            inside = _relax(s, path, basis, box, best, size, _MARGIN * size, scratch)[1]
            # The relaxed point serves only at a tie that leaves no room for a margin.
            for relaxed in range(2):
                x, value = points[1] if relaxed else basis.x, 0.0
                for j in range(n):
                    value += path.objective[j] * x[j]
                if (link if relaxed else inside) == FEASIBLE and value < best - 8 * gap * relaxed:
                    best = value
                    for j in range(n):
                        points[0, j] = x[j]
        if bound >= best - gap or link < 0:
            closed, bounds[k] = min(closed, bound), np.inf
            continue
        split, most = 0, -1.0
        for i in range(s):  # the coordinate whose range moves the targets most
            j = s * (link + 1) + i
            moved = (box[1, j] - box[0, j]) ** 2 * path.pulls[link, i, i]
            if moved > most:
                split, most = j, moved
        for j in range(n):
            boxes[count, 0, j], boxes[count, 1, j] = box[0, j], box[1, j]
        box[1, split] = boxes[count, 0, split] = (box[0, split] + box[1, split]) / 2
        bounds[k] = bounds[count] = bound
        count += 1


@bare_kernel
def _relax(
    s: int,
    path: PathProgram,
    basis: Basis,
    box: Array,
    cutoff: float,
    size: float,
    margin: float,
    scratch: Array,
) -> tuple[float, int]:
    """A lower bound over the box, and how `basis.x` stands: FEASIBLE, UNFINISHED, or the link
    whose chosen pattern is beaten there. `size` is the weights' scale.

    With a positive `margin` the rivals' cuts are tangents, not underestimates. The bound then
    means nothing, but at a feasible point the chosen patterns win with that much room.
    """
    n = len(path.objective)
    restart(basis, path.objective, box)
    tolerance, state = 1e-2 * size, UNFINISHED
    for _ in range(_PIVOTS_PER_VARIABLE * n):
        value = 0.0
        for j in range(n):
            value += path.objective[j] * basis.x[j]
        if value > cutoff and lagrangian(basis, path.objective, 1.0, box) > cutoff:
            break
        depth = _convex_cut(s, path, basis, box, tolerance)
        if depth == tolerance:
            depth = _rival_cut(s, path, basis, box, tolerance, margin, scratch)[0]
        if depth > tolerance:
            if pivot(basis):
                continue
            proved = lagrangian(basis, path.objective, 0.0, box) > 0
            return (np.inf if proved else -np.inf), UNFINISHED
        # Precision is wasted on a box that will be split anyway.
        final = tolerance < 2 * _TOLERANCE * size
        clear = tolerance if final else 30 * tolerance
        link = _rival_cut(s, path, basis, box, clear, _NO_ROOM, scratch)[1]
        if link >= 0 or final:
            state = link
            break
        tolerance /= 10
    return lagrangian(basis, path.objective, 1.0, box), state


@bare_kernel
def _offer(basis: Basis, offset: int, size: int, excess: float, depth: float) -> float:
    """Keep the deeper of two cuts. The new one has slopes `work[:size]` and is `excess` at x."""
    rows, _, _, x, work = basis
    n, norm = len(x) - 1, 1e-200
    for j in range(size):
        norm += work[j] ** 2
    norm = np.sqrt(norm)
    if not excess > depth * norm:
        return depth
    for j in range(n):
        rows[n, j] = 0.0
    rows[n, n] = excess / norm
    for j in range(size):
        rows[n, offset + j] = work[j] / norm
        rows[n, n] -= rows[n, offset + j] * x[offset + j]
    return float(excess / norm)


@bare_kernel
def _convex_cut(s: int, path: PathProgram, basis: Basis, box: Array, depth: float) -> float:
    """The deepest cut from the box, the linear rows and the ellipsoids, if it exceeds `depth`."""
    x, work = basis.x, basis.work
    rows, maps = path.rows, path.maps
    one: Any = np.int64(1)  # a literal would compile the callee twice
    for j in range(len(x) - 1):
        excess = max(box[0, j] - x[j], x[j] - box[1, j])
        if excess > depth:
            work[0] = 1.0 if x[j] > box[1, j] else -1.0
            depth = _offer(basis, j, one, excess, depth)
    for k in range(len(rows)):
        offset, excess = s * path.row_blocks[k], rows[k, s]
        for j in range(s):
            work[j] = rows[k, j]
            excess += rows[k, j] * x[offset + j]
        if excess > 0:
            depth = _offer(basis, offset, s, excess, depth)
    for h in range(len(maps)):
        square = 0.0
        for j in range(2 * s):
            work[j] = 0.0
        for i in range(2 * s):
            entry = maps[h, i, 2 * s]
            for j in range(2 * s):
                entry += maps[h, i, j] * x[s * h + j]
            square += entry**2
            for j in range(2 * s):
                work[j] += entry * maps[h, i, j]
        distance = np.sqrt(square)
        if distance > path.alphas[h]:
            depth = _offer(basis, s * h, 2 * s, distance * (distance - path.alphas[h]), depth)
    return depth


@bare_kernel
def _rival_cut(
    s: int,
    path: PathProgram,
    basis: Basis,
    box: Array,
    depth: float,
    margin: float,
    scratch: Array,
) -> tuple[float, int]:
    """The deepest cut from "the chosen pattern costs no more than a rival", and its link, if any.

    Each product in that difference of costs gives way to its convex envelope on the box, whose
    error shrinks with the square of the width. A positive `margin` takes the box as x alone.
    """
    x, work = basis.x, basis.work
    costs, boxes = path.costs, path.boxes
    mid, half, roof = scratch[0], scratch[1], scratch[2:]
    link, chosen = FEASIBLE, np.int64(0)
    for h in range(len(path.counts)):
        offset, pull = s * (h + 1), path.pulls[h]
        for i in range(s):
            low, high = box[0, offset + i], box[1, offset + i]
            mid[i] = x[offset + i] if margin > 0 else (high + low) / 2
            half[i] = 0.0 if margin > 0 else (high - low) / 2
        for rival in range(chosen + 1, chosen + path.counts[h]):
            near = True
            for i in range(s):
                inside = min(max(x[offset + i], box[0, offset + i]), box[1, offset + i])
                near = near and boxes[rival, 0, i] <= inside <= boxes[rival, 1, i]
            if not (
                near
                and ceiling(
                    s, path.centres[rival], costs[rival], mid, half, pull, path.radii[h], roof
                )
            ):
                continue
            excess = cost_at(s, costs[chosen], mid) - cost_at(s, roof, mid) - path.slacks[h]
            for i in range(s):
                work[i] = excess_slope(s, costs[chosen], roof, mid, i)
                excess += work[i] * (x[offset + i] - mid[i])
            for i in range(s):
                move = x[offset + i] - mid[i]
                curve = costs[chosen, i, i] - roof[i, i]
                excess += curve * (move if curve > 0 else half[i]) ** 2
                work[i] += 2 * max(curve, 0.0) * move
                for j in range(i):
                    curve = 2 * (costs[chosen, i, j] - roof[i, j])
                    along = abs(curve) * half[j] * move + curve * half[i] * (x[offset + j] - mid[j])
                    excess += abs(along) - abs(curve) * half[i] * half[j]
                    side = 1.0 if along > 0 else -1.0
                    work[i] += side * abs(curve) * half[j]
                    work[j] += side * curve * half[i]
            for i in range(s):
                excess += margin * abs(work[i])
            deeper = _offer(basis, offset, s, excess, depth) if excess > 0 else depth
            if deeper > depth:
                depth, link = deeper, h
        chosen += path.counts[h]
    return depth, link
