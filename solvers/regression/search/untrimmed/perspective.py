"""Best-first branch and bound on the perspective relaxation.

Nodes are relaxed on a working set of columns, a batch at a time. One matrix product then prices
every column for the whole batch, which makes the bounds valid and shows which columns to add.
"""

import heapq
import math
from itertools import count
from typing import NamedTuple

import numpy as np

from pessopt.arrays import Array, Index
from pessopt.solvers.regression.search.untrimmed.leaves import Leaves
from pessopt.solvers.regression.search.untrimmed.quadratics import Quadratic
from pessopt.solvers.regression.search.untrimmed.relaxation import (
    EXCLUDED,
    FIXED,
    FREE,
    dual_bound,
    relax,
)

_BATCH = 64
_RETRIES = 8
_BATCH_WORK = 2e7
_NODE_WORK = 6e4
_NODE_BYTES = 400  # Python's own, beside the node's arrays


class _Node(NamedTuple):
    bound: float  # in the quadratic's units
    serial: int
    fixed: tuple[int, ...]
    excluded: tuple[int, ...]
    columns: Index  # where its parent's β or γ is not zero
    start: Array  # (2, columns) those two
    mu: float
    retries: int = 0  # with more columns

    @property
    def size(self) -> int:
        return _NODE_BYTES + 8 * (len(self.fixed) + len(self.excluded)) + 2 * self.start.nbytes


class _WorkingSet:
    """The quadratic on some of its groups."""

    def __init__(self, quadratic: Quadratic) -> None:
        self._quadratic = quadratic
        quadratic.clear()
        self.groups = self.columns = np.arange(0)
        self.starts = np.zeros(1, np.int64)
        self.products, self.linear, self.curvature = np.empty((0, 0)), np.empty(0), np.empty(0)
        self.share = 1.0  # of the quadratic that the descent sees
        # The position of each group and column, or −1: arrays that they index have a spare end.
        self.group_at = np.full(len(quadratic.groups), -1)
        self.column_at = np.full(quadratic.starts[-1], -1)

    def add(self, groups: list[int]) -> float:
        """Returns the work that it took."""
        new = np.array(sorted({g for g in groups if self.group_at[g] < 0}), np.int64)
        if len(new) == 0:
            return 0.0
        first, m = self._quadratic.starts[new], len(self.columns)
        sizes = self._quadratic.starts[new + 1] - first
        starts = np.cumsum(sizes) - sizes
        columns = np.arange(sizes.sum()) + np.repeat(first - starts, sizes)
        rows, linear = self._quadratic.extend(columns)
        products = np.empty((rows.shape[1], rows.shape[1]))
        products[:m, :m], products[m:], products[:m, m:] = self.products, rows, rows[:, :m].T
        curvature = rows[:, m:].diagonal()[starts].copy()
        for g in np.flatnonzero(sizes > 1):
            block = slice(m + starts[g], m + starts[g] + sizes[g])
            curvature[g] = np.linalg.eigvalsh(products[block, block])[-1]
        self.group_at[new] = len(self.groups) + np.arange(len(new))
        self.column_at[columns] = m + np.arange(len(columns))
        self.groups, self.columns = np.append(self.groups, new), np.append(self.columns, columns)
        self.starts = np.append(self.starts, m + starts + sizes)
        self.products, self.linear = products, np.append(self.linear, linear)
        self.curvature = np.append(self.curvature, curvature)
        self.share = min(1.0, self._quadratic.stiffness / max(self.curvature.mean(), 1.0))
        return 1e5 + products.size + rows.size * 30.0


class PerspectiveTree:
    """Settles every support that the perspective bound cannot put above the pool's cutoff.

    Once its nodes fill `memory` bytes it goes depth first, which adds next to none.
    """

    def __init__(
        self, leaves: Leaves, quadratic: Quadratic, most_columns: int, memory: float, pricing: float
    ) -> None:
        self._leaves, self._quadratic, self._most_columns = leaves, quadratic, most_columns
        self._memory, self._pricing = memory, pricing
        self._set, self._serials = _WorkingSet(quadratic), count()
        self._heap: list[_Node] = []
        self._stack: list[_Node] = []
        self._lacking: list[int] = []
        self.work, self.nodes = 0.0, 0
        problem, fit = leaves.problem, leaves.pool.fit
        self._size = problem.sparsity - len(quadratic.fixed)
        forced = [] if len(quadratic.fixed) else problem.forced_groups.tolist()
        sizes = problem.by_group(fit.weights**2 * problem.column_norms)
        sizes = sizes[quadratic.groups]
        sizes[forced] = 0
        best = np.flatnonzero(sizes)
        best = best[np.argsort(-sizes[best])].tolist()
        for root in self._roots(tuple(forced)):
            free = [g for g in best if g not in root.fixed + root.excluded]
            self._branch(root, free[: self._size - len(root.fixed)])

    def _roots(self, forced: tuple[int, ...]) -> list[_Node]:
        """A support gains nothing from a whole circuit, so split by the first group left out."""
        roots = [_Node(0.0, 0, forced, (), np.arange(0), np.empty((2, 0)), 0.0)]
        for circuit in self._quadratic.circuits:
            split = []
            for root in roots:
                if set(circuit) & set(root.excluded):
                    split.append(root)
                else:
                    rest = [g for g in circuit.tolist() if g not in root.fixed]
                    split += self._children(root, rest)[:-1]
            roots = [root for root in split if len(root.fixed) <= self._size]
        return roots

    @property
    def open(self) -> bool:
        return self._least < self._cutoff

    @property
    def bound(self) -> float:
        return min(self._least, self._cutoff) * self._quadratic.unit - self._quadratic.offset

    @property
    def _least(self) -> float:
        return min((node.bound for node in (*self._heap[:1], *self._stack)), default=math.inf)

    @property
    def _cutoff(self) -> float:
        return (self._leaves.pool.cutoff + self._quadratic.offset) / self._quadratic.unit

    def advance(self) -> None:
        batch = self._next_batch()
        if not batch:
            return
        needed = self._lacking + [g for node in batch for g in node.fixed + node.excluded]
        if len(self._set.columns) > self._most_columns:
            self._set = _WorkingSet(self._quadratic)
            columns = np.concatenate([node.columns for node in batch])
            needed += (np.searchsorted(self._quadratic.starts, columns, "right") - 1).tolist()
        self.work += self._set.add(needed)
        states = np.full((len(batch), len(self._quadratic.groups)), FREE, np.int64)
        points, relaxed = np.zeros((len(batch), 2, len(self._set.columns) + 1)), []
        limit = self.work + min(_BATCH_WORK, 1e6 + self.work)
        for node, state, point in zip(batch, states, points, strict=True):
            if self.work > limit:
                self._push(node)
            else:
                state.put(node.fixed, FIXED)
                state.put(node.excluded, EXCLUDED)
                relaxed.append(self._relax(node, state, point))
        points, self._lacking = points[: len(relaxed), :, :-1], []
        self.work += 2e5 + self._pricing * (6 + len(relaxed))
        prices = self._quadratic.price(points[:, 1])
        for (node, hoped), *priced in zip(relaxed, states, points, *prices, strict=False):
            self._lacking += self._decide(node, hoped, *priced)

    def _next_batch(self) -> list[_Node]:
        batch: list[_Node] = []
        cutoff = self._cutoff
        while len(batch) < _BATCH and (self._stack or self._heap):
            node = self._stack.pop() if self._stack else heapq.heappop(self._heap)
            self._memory += node.size
            if node.bound < cutoff:
                batch.append(node)
        return batch

    def _push(self, node: _Node) -> None:
        self._memory -= node.size
        if self._memory < 0:
            self._stack.append(node)
        else:
            heapq.heappush(self._heap, node)

    def _relax(self, node: _Node, state: Index, point: Array) -> tuple[_Node, float]:
        """Writes β and γ. Also returns the bound that would hold if there were no other columns."""
        working = self._set
        point[:, working.column_at[node.columns]] = node.start
        hoped, mu, work = relax(
            working.products,
            working.linear,
            self._quadratic.constant,
            working.starts,
            working.curvature,
            state[working.groups],
            self._size - len(node.fixed),
            point[0, :-1],
            point[1, :-1],
            1.0 if node.mu else working.share,  # a ball that binds steadies the descent itself
            node.mu,
            self._quadratic.radius,
            self._cutoff,
        )
        self.work, self.nodes = self.work + work + _NODE_WORK, self.nodes + 1
        return node if mu == node.mu else node._replace(mu=mu), hoped

    def _decide(
        self,
        node: _Node,
        hoped: float,
        state: Index,
        point: Array,
        pulls: Array,
        overlap: float,
        length: float,
    ) -> list[int]:
        """Close the node, try it again or branch on it. Returns the groups that it lacked."""
        quadratic, working, cutoff = self._quadratic, self._set, self._cutoff
        places = self._size - len(node.fixed)
        gains = np.empty(len(state) + places + 1)
        bound, edge = dual_bound(
            pulls,
            quadratic.starts,
            state,
            places,
            overlap,
            length,
            node.mu,
            quadratic.radius,
            gains,
        )
        if bound >= cutoff:
            return []
        free = (state == FREE).nonzero()[0]
        if places == 0 or len(free) <= places:
            self._settle([*node.fixed, *free[:places]])
            return []
        gains, beta, used = gains[: len(state)], point[0], np.flatnonzero(point.any(axis=0))
        node = node._replace(
            bound=max(bound, node.bound), columns=working.columns[used], start=point[:, used]
        )
        sizes = np.sqrt(np.add.reduceat(beta**2, working.starts[:-1])) if len(beta) else beta
        sizes[state[working.groups] != FREE] = 0
        order = (-sizes).argsort()[: min(places, np.count_nonzero(sizes))]
        threshold = min(edge, (sizes.sum() / places) ** 2)
        lacking = ((gains > threshold) & (working.group_at < 0)).nonzero()[0]
        lacking = lacking[(-gains[lacking]).argsort()[: 10 + np.count_nonzero(beta) // 2]]
        if len(lacking) and hoped >= cutoff and node.retries < _RETRIES:
            self._push(node._replace(retries=node.retries + 1))
        elif len(order) == 0:
            self._branch(node, [int(free[gains[free].argmax()])])
        else:
            self._round(node, order)
            certain = np.count_nonzero(2 * places * sizes[order] > sizes.sum())
            self._branch(node, working.groups[order[: max(certain, 1)]].tolist())
        return list(lacking.tolist())

    def _round(self, node: _Node, order: Index) -> None:
        """Settle the support of the relaxation's largest groups, if it may beat the cutoff."""
        working = self._set
        chosen = np.zeros(len(working.groups), bool)
        chosen[order] = chosen[working.group_at[list(node.fixed)]] = True
        columns = np.flatnonzero(np.repeat(chosen, np.diff(working.starts)))
        block = working.products[columns[:, None], columns]
        block.flat[:: len(columns) + 1] = block.diagonal() * (1 + 1e-12) + 1
        beta = np.linalg.solve(block, working.linear[columns])
        self.work += 2 * _NODE_WORK
        promising = self._quadratic.constant - beta @ working.linear[columns] < self._cutoff
        if (
            promising
            and chosen.sum() == self._size
            and np.abs(beta).sum() <= self._quadratic.radius
        ):
            self._settle(working.groups[chosen].tolist())

    def _settle(self, chosen: list[int]) -> None:
        groups = np.append(self._quadratic.fixed, self._quadratic.groups[chosen])
        self.work += self._leaves.settle(groups)

    def _branch(self, node: _Node, groups: list[int]) -> None:
        for child in self._children(node, groups):
            self._push(child)

    def _children(self, node: _Node, groups: list[int]) -> list[_Node]:
        """Child i fixes the groups before the i-th and excludes that one. The last fixes all."""
        return [
            _Node(
                node.bound,
                next(self._serials),
                (*node.fixed, *groups[:i]),
                (*node.excluded, *groups[i : i + 1]),
                *node[4:7],
            )
            for i in range(len(groups) + 1)
        ]
