"""Spatial branch and bound on one chain of slices and patterns."""

from dataclasses import dataclass

import numpy as np

from pessopt.arrays import Array
from pessopt.solvers.critic.exact.atlas import Stage
from pessopt.solvers.critic.exact.forms import widest
from pessopt.solvers.critic.exact.regions import Slice
from pessopt.solvers.critic.exact.relaxation import FEASIBLE, Chain, relax
from pessopt.solvers.critic.exact.simplex import Basis, empty_basis, lagrangian
from pessopt.solvers.jit import kernel

_MARGIN = 1e-9  # how far inside its patterns' regions a point is placed, as a share of its size
_BOXES_PER_ATTEMPT = 8  # at finding a feasible point


@dataclass(frozen=True, eq=False)
class Settled:
    bound: float
    value: float  # of x; infinite when no point beat the cutoff
    x: Array
    minorant: Array  # (s + 1,): the objective is at least this form of the last block's (u, 1)
    nodes: int


def first_link(slice_: Slice, start: Array) -> Chain:
    """The chain that has chosen only the first step's support."""
    s, domain = len(slice_.support), slice_.domain
    return Chain(
        objective=start[slice_.support] @ slice_.lift,
        lower=domain.lower,
        upper=domain.upper,
        rows=domain.rows,
        row_blocks=np.zeros(len(domain.rows), np.int64),
        maps=np.empty((0, 2 * s, 2 * s + 1)),
        alphas=np.empty(0),
        counts=np.empty(0, np.int64),
        centres=np.empty((0, s, s + 1)),
        costs=np.empty((0, s + 1, s + 1)),
        hulls=np.empty((0, 2, s)),
        pulls=np.empty((0, s)),
        slacks=np.empty(0),
        radii=np.empty(0),
    )


def next_link(stage: Stage, slice_: Slice, r: int) -> Chain:
    """What a chain that ends on `slice_` gains by choosing region r."""
    s, step = len(slice_.support), stage.problem.steps[stage.h]
    domain = stage.following[stage.owner[r]].domain
    patterns = stage.regions[stage.contest(r)]
    support = patterns.supports[0]
    features = np.array(sorted({*slice_.support.tolist(), *support.tolist()}))[:, None]
    move = np.hstack(
        [(features == slice_.support) @ slice_.lift, (features == support) @ -patterns.centres[0]]
    )
    maps = np.zeros((1, 2 * s, 2 * s + 1))
    maps[0, : len(move)] = np.linalg.cholesky(stage.covariance[features, features.T]).T @ move
    rows = np.vstack([domain.rows, stage.conditions(r)])
    return Chain(
        objective=np.zeros(s),
        lower=patterns.hulls[0, 0],
        upper=patterns.hulls[0, 1],
        rows=rows,
        row_blocks=np.full(len(rows), stage.h + 1),
        maps=maps,
        alphas=np.array([step.alpha], np.float64),
        counts=np.array([len(patterns.keys)]),
        centres=patterns.centres,
        costs=patterns.costs,
        hulls=patterns.hulls,
        pulls=domain.pull[None],
        slacks=np.array([domain.slack]),
        radii=np.array([step.l1], np.float64),
    )


def joined(head: Chain, tail: Chain) -> Chain:
    return Chain._make(map(np.concatenate, zip(head, tail, strict=True)))


def settle(chain: Chain, cutoff: float, gap: float, budget: int, whole: bool) -> Settled:
    """Search up to `budget` boxes for the chain's optimum, within `gap`, if it is below `cutoff`.

    A chain that is not `whole` stops at the first point that shows it cannot be discarded.
    """
    n = len(chain.objective)
    x, minorant = np.zeros(n), np.zeros(chain.rows.shape[1])
    enough = -np.inf if whole else cutoff - gap
    bound, value, nodes = _branch(chain, empty_basis(n), cutoff, enough, gap, budget, x, minorant)
    return Settled(bound, value if value < cutoff else np.inf, x, minorant, nodes)


@kernel
def _branch(
    chain: Chain,
    basis: Basis,
    best: float,
    enough: float,
    gap: float,
    budget: int,
    x: Array,
    minorant: Array,
) -> tuple[float, float, int]:
    n, s = len(x), len(minorant) - 1
    boxes, bounds = np.empty((budget + 2, 2, n)), np.empty(budget + 2)
    scratch, relaxed = np.empty((s + 3, s + 1)), np.empty(n)
    size = 1e-100
    for j in range(n):
        boxes[0, 0, j], boxes[0, 1, j] = chain.lower[j], chain.upper[j]
        size = max(size, -chain.lower[j], chain.upper[j])
    bounds[0] = minorant[s] = -np.inf
    count, nodes, closed = 1, 0, np.inf
    while True:
        k = 0
        for other in range(count):
            if bounds[other] < bounds[k]:
                k = other
        if bounds[k] >= best - gap or best < enough or nodes == budget:
            return min(bounds[k], closed), best, nodes
        box = boxes[k]
        bound, link = relax(chain, basis, box, best - gap, size, 0.0, scratch)
        if nodes == 0 and bound > -np.inf:
            minorant[s] = lagrangian(basis, chain.objective, box[0], box[1], n - s)
            for i in range(s):
                minorant[i] = basis.work[n - s + i]
        nodes += 1
        bound = max(bound, bounds[k])
        if bound < best - gap and (link < 0 or nodes % _BOXES_PER_ATTEMPT == 1):
            for j in range(n):
                relaxed[j] = basis.x[j]
            if relax(chain, basis, box, best, size, _MARGIN * size, scratch)[1] == FEASIBLE:
                best = _keep(chain.objective, basis.x, best, x)
            if (
                link == FEASIBLE and bound < best - 8 * gap
            ):  # a tie that leaves no room for a margin
                best = _keep(chain.objective, relaxed, best, x)
        if bound >= best - gap or link < 0:
            closed, bounds[k] = min(closed, bound), np.inf
            continue
        offset = s * (link + 1)
        split = offset + widest(box[0, offset:], box[1, offset:], chain.pulls[link])
        for j in range(n):
            boxes[count, 0, j], boxes[count, 1, j] = box[0, j], box[1, j]
        box[1, split] = boxes[count, 0, split] = (box[0, split] + box[1, split]) / 2
        bounds[k] = bounds[count] = bound
        count += 1


@kernel
def _keep(objective: Array, candidate: Array, best: float, x: Array) -> float:
    value = 0.0
    for j in range(len(x)):
        value += objective[j] * candidate[j]
    if value >= best:
        return best
    for j in range(len(x)):
        x[j] = candidate[j]
    return value
