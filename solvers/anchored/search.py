"""The exact search: best first over the supports of the first steps.

A node fixes the supports of steps 0…h. All that the later steps can do to it is move the centre
c_h, so its bound replaces them by a polytope around the centres that they can produce. The
polytopes are shared by all nodes and refined on demand: a sweep passes a node's tangent down the
steps, and each step's best support for it gives a cut on the way back.
"""

import heapq
import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from pessopt.arrays import Array, Index, Mask
from pessopt.problems.critic import AnchoredCritic, CriticPoint
from pessopt.solvers.anchored.chain import TERMINAL, VALUE, WORK, Chain, Cuts, bound_chain
from pessopt.solvers.anchored.freeze import plain_point
from pessopt.solvers.anchored.geometry import Geometry, OutOfReach, collinear
from pessopt.solvers.anchored.refit import refit
from pessopt.solvers.anchored.scan import CEILING, FOUND, Scan, advance, families

_MAX_DROPPABLE = 16  # a step has two to this power of families
_MAX_OPEN_NODES = 2_000_000
_SLICE = 2e7  # work between two looks at the clock
_CALL = 3e4  # work charged for the Python around a kernel
_STIFFNESS = 1e4
_FIRST_CHILDREN = 16
_GOOD_SWEEP = 0.25  # a sweep that closes this share of a node's gap earns another


@dataclass(order=True, slots=True)
class _Node:
    bound: float
    serial: int
    prefix: Index = field(compare=False)  # (depth, s)
    listed: frozenset[bytes] = field(compare=False, default=frozenset())  # children already made


class Search:
    """`point` and `bound` are valid at every moment, so `run` may be stopped by any exception."""

    def __init__(self, anchored: AnchoredCritic, geometry: Geometry) -> None:
        critic = anchored.critic
        if geometry.droppable.sum(axis=1).max() > _MAX_DROPPABLE:
            raise OutOfReach(
                f"over {_MAX_DROPPABLE} of a centre's features could be dropped; "
                "lower --sparsity or --alpha"
            )
        self._anchored, self.geometry, self._horizon = anchored, geometry, critic.horizon
        self._start = np.ascontiguousarray(critic.start[geometry.order[0]], float)
        self._cuts = Cuts.none(critic.horizon, critic.sparsity)
        self._chain = Chain.empty(critic.horizon, critic.sparsity)
        self._leaders = [families(geometry, h) for h in range(critic.horizon)]
        self._serials = itertools.count()
        self._leaves: dict[bytes, float] = {}
        self._closed = math.inf  # the least bound among the nodes that were set aside
        self._pause: Callable[[], None] = lambda: None
        self.point = plain_point(anchored)
        self.value = self._plain_value = critic.objective(self.point)
        self.nodes = 0
        s = critic.sparsity
        lowest = self._start[:s] @ geometry.middle[0] - np.abs(self._start[:s]) @ geometry.half[0]
        self._range = max(self.value - lowest, 0.0) + geometry.reach(0, self._start[None])[0]
        self._open = [_Node(self.value - self._range, -1, np.zeros((0, s), np.int64))]
        self._active = math.inf  # the bound of the node in hand

    @property
    def work(self) -> float:
        """A count that grows with the time taken, and is the same on every run."""
        return float(self._chain.facts[WORK])

    @property
    def bound(self) -> float:
        waiting = self._open[0].bound if self._open else math.inf
        return min(self.value, self._closed, self._active, waiting)

    @property
    def _gap(self) -> float:
        """A fifth of the gap that a proof may leave, and less where all values are small."""
        size = max(abs(self.value), min(1.0, self._plain_value - self.value))
        return 2e-7 * max(size, 1e-6 * min(1.0, self._range))

    def live_features(self) -> Mask:
        """(H, d): the best point has the feature at that step, or a better one might."""
        live: Mask = self.point.weights != 0
        if min(self._closed, self._active) < self.value - 5 * self._gap:
            return np.ones_like(live)
        for node in self._open:
            if node.bound < self.value - self._gap:
                live[len(node.prefix) :] = True
                for h, support in enumerate(node.prefix):
                    live[h, self.geometry.order[h, support[support >= 0]]] = True
        return live

    def offer(self, point: CriticPoint) -> bool:
        """Keep the point if it is better. False if it fails the check."""
        critic = self._anchored.critic
        if critic.violation(point) is not None:
            return False
        if (value := critic.objective(point)) < self.value:
            self.point, self.value = point, value
        return True

    def run(self, pause: Callable[[], None]) -> None:
        """Search to the end, calling `pause` every few milliseconds."""
        self._pause = pause
        while self._open and self._open[0].bound < self.value - self._gap:
            if len(self._open) > _MAX_OPEN_NODES:
                raise OutOfReach(f"the search holds over {_MAX_OPEN_NODES:,} nodes; lower --alpha")
            self._active = self._open[0].bound
            node = heapq.heappop(self._open)
            self.nodes += 1
            if len(node.prefix) == self._horizon:
                self._set_aside(max(node.bound, self._leaf(node.prefix)))
            else:
                self._expand(node)
            self._active = math.inf

    def _set_aside(self, bound: float) -> None:
        self._closed = min(self._closed, bound)

    def _expand(self, node: _Node) -> None:
        depth = len(node.prefix)
        while True:
            bound, constant, tangent = self._relax(node.prefix)
            before = self._active = max(self._active, bound)
            if before >= self.value - self._gap:
                return self._set_aside(before)
            q = self._direction(depth - 1, tangent)
            first, least, supports = self._sweep(depth, q, self.value - self._gap - constant)
            if depth:
                self._cut(depth - 1, tangent, least)
            before = max(before, constant + first) if not depth else before
            self._active = max(before, constant + least)
            if self._active < self.value - self._gap:
                self._leaf(np.concatenate([node.prefix, supports]))
            if self._active >= self.value - self._gap:
                return self._set_aside(self._active)
            if self._active - before < _GOOD_SWEEP * (self.value - before):
                return self._branch(node, q, constant)

    def _relax(self, prefix: Index) -> tuple[float, float, Array]:
        """The prefix's bound, and a tangent to its value: constant + direction·w_next."""
        if not len(prefix):
            return -math.inf, 0.0, self._start
        h = len(prefix) - 1
        bound = self._bound(prefix)
        tangent = self._chain.tangents[h].copy()
        constant = bound - self._chain.facts[TERMINAL] + tangent @ self.geometry.offset[h]
        return bound, constant, tangent

    def _bound(self, prefix: Index) -> float:
        chain, last = self._chain, len(prefix) - 1
        chain.supports[: last + 1] = prefix
        chain.facts[WORK] += _CALL
        self._pause()
        bound = bound_chain(
            self.geometry, self._cuts, chain, 0, last, self._start, self.value, 0.0, _STIFFNESS
        )
        if bound == -math.inf:
            raise OutOfReach(collinear(last))
        return bound

    def _direction(self, h: int, tangent: Array) -> Array:
        """What a tangent in c_h asks of w_{h+1}."""
        return tangent @ self.geometry.slope[h] if h >= 0 else self._start

    def _cut(self, h: int, tangent: Array, least: float) -> None:
        if tangent.any():
            self._cuts.add(h, tangent, least + tangent @ self.geometry.offset[h])

    def _scan(self, h: int, q: Array, capacity: int, ceiling: float) -> tuple[Scan, float]:
        """The best supports under the ceiling, and a bound on all the others."""
        chain, slack = self._chain, self._gap / (4 * self._horizon)
        scan = Scan.begin(capacity, chain.supports.shape[1], len(q), ceiling, slack)
        chain.facts[WORK] += _CALL
        done = False
        while not done:
            self._pause()
            until = self.work + _SLICE
            done = advance(self.geometry, self._cuts, chain, scan, self._leaders[h], h, q, until)
        if scan.levels[CEILING] == -math.inf:
            raise OutOfReach(collinear(h))
        return scan, scan.levels[CEILING] - slack

    def _sweep(self, depth: int, q: Array, enough: float) -> tuple[float, float, Index]:
        """Bounds on q·w_depth before and after refining the polytopes, and likely supports."""
        path = []
        for h in range(depth, self._horizon):
            scan, least = self._scan(h, q, 1, math.inf)
            path.append((h, q, scan, least))
            if h == depth and least >= enough:
                break
            q = self._direction(h, scan.tangent[:-1])
        for h, q, scan, old in reversed(path[:-1]):
            tangent, assumed = scan.tangent[:-1], scan.tangent[-1]
            if least + tangent @ self.geometry.offset[h] > assumed + self._gap / self._horizon:
                self._cut(h, tangent, least)
                old = max(old, self._scan(h, q, 1, math.inf)[1])
            least = old
        return path[0][3], least, np.concatenate([scan.supports for _, _, scan, _ in path])

    def _branch(self, node: _Node, q: Array, constant: float) -> None:
        """Make the likeliest children, and leave the node in the queue to stand for the others."""
        capacity = _FIRST_CHILDREN + 4 * len(node.listed)
        ceiling = self.value - self._gap / 2 - constant
        scan, rest = self._scan(len(node.prefix), q, capacity, ceiling)
        found, listed = scan.cursor[FOUND], set(node.listed)
        for bound, support in zip(scan.bounds[:found], np.sort(scan.supports[:found]), strict=True):
            if support.tobytes() not in listed:
                listed.add(support.tobytes())
                self._push(constant + bound, np.concatenate([node.prefix, support[None]]))
        if found == capacity:
            self._push(constant + rest, node.prefix, frozenset(listed))
        else:
            self._set_aside(constant + rest)

    def _push(self, bound: float, prefix: Index, listed: frozenset[bytes] = frozenset()) -> None:
        node = _Node(max(bound, self._active), next(self._serials), prefix, listed)
        heapq.heappush(self._open, node)

    def _leaf(self, supports: Index) -> float:
        """Bound a full choice of supports, and keep its point if that is the best so far."""
        supports = np.sort(supports)
        key = supports.tobytes()
        if key not in self._leaves:
            bound = self._leaves[key] = self._bound(supports)
            if bound < self.value and self._chain.facts[VALUE] < self.value:
                weights = np.zeros(self.geometry.order.shape)
                for h, support in enumerate(supports):
                    chosen = self.geometry.order[h, support[support >= 0]]
                    weights[h, chosen] = self._chain.weights[h, : len(chosen)]
                point = self._anchored.point(weights)
                if not self.offer(point) and (repaired := refit(self._anchored, point)):
                    self.offer(repaired)
        return self._leaves[key]
