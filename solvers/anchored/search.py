"""The exact search: best first over the supports of the first steps.

A node fixes the supports of steps 0…h. All that the later steps can do to it is move the centre
c_h, so its bound replaces them by a polytope. The node's tangent then asks for a better cut: from a
sweep, and where that falls short, from a search of its own over the later steps.
"""

import heapq
import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from pessopt.arrays import Array, Index, Mask
from pessopt.problems.critic import AnchoredCritic, CriticPoint
from pessopt.solvers.anchored.freeze import plain_point
from pessopt.solvers.anchored.geometry import Geometry, OutOfReach
from pessopt.solvers.anchored.polytopes import Polytopes, Tangent
from pessopt.solvers.anchored.refit import refit

_MAX_OPEN_NODES = 2_000_000
_FIRST_CHILDREN = 16
_GOOD_CUT = 0.25  # a cut that closes this share of a node's gap earns another
_INNER_GAP = 0.1  # the share of a node's gap that a search for its cut may leave


@dataclass(order=True, slots=True)
class _Node:
    bound: float
    serial: int
    prefix: Index = field(compare=False)  # (depth, s)
    listed: frozenset[bytes] = field(compare=False, default=frozenset())  # children already made


class _Tree:
    """Bound the least q·w_first, to within `gap` of `value`. `bound` is valid at every moment."""

    def __init__(
        self, polytopes: Polytopes, first: int, q: Array, bound: float, value: float, gap: float
    ) -> None:
        self.polytopes, self._first, self._q = polytopes, first, q
        self.value, self._gap, self.nodes = value, gap, 0
        self._serials = itertools.count()
        self._open = [_Node(bound, -1, np.zeros((0, polytopes.sparsity), np.int64))]
        self._leaves: dict[bytes, float] = {}
        self._active = math.inf  # the bound of the node in hand
        self._closed = math.inf  # the least bound among the nodes that were set aside

    @property
    def bound(self) -> float:
        waiting = self._open[0].bound if self._open else math.inf
        return float(min(self._closed, self._active, waiting))

    def run(self) -> None:
        while self._open and not self._settled(self._open[0].bound):
            if len(self._open) > _MAX_OPEN_NODES:
                raise OutOfReach(f"the search holds over {_MAX_OPEN_NODES:,} nodes; lower --alpha")
            self._active = self._open[0].bound
            node = heapq.heappop(self._open)
            self.nodes += 1
            if self._first + len(node.prefix) == self.polytopes.horizon:
                self._closed = min(self._closed, max(node.bound, self._leaf(node.prefix)))
            elif (tangent := self._tighten(node.prefix)) is None:
                self._closed = min(self._closed, self._active)
            else:
                self._branch(node, tangent)
            self._active = math.inf

    def _settled(self, bound: float) -> bool:
        return bound >= self.value - self._gap

    def _tighten(self, prefix: Index) -> Tangent | None:
        """Raise the node's bound by cuts while they pay. None once the node is settled."""
        polytopes, h = self.polytopes, self._first + len(prefix)
        tangent = Tangent(-math.inf, 0.0, np.zeros(0), self._q)
        while True:
            if len(prefix):
                tangent = polytopes.tangent(self._first, self._q, prefix, self.value)
            self._active = max(self._active, tangent.bound)
            if self._settled(self._active):
                return None
            q, constant = tangent.direction, tangent.constant
            enough = self.value - self._gap - constant
            unrefined, least, supports = polytopes.sweep(h, q, enough, self._gap)
            before = self._active if len(prefix) else max(self._active, unrefined)
            if least < enough:
                self._leaf(np.concatenate([prefix, supports]))
                wanted = before + _GOOD_CUT * (self.value - before) - constant
                if len(prefix) and h + 1 < polytopes.horizon and least < wanted:
                    least = self._search_for_cut(prefix, tangent, least, wanted, supports)
            polytopes.cut(h - 1, tangent.slope, least)
            self._active = max(before, constant + least)
            if self._settled(self._active):
                return None
            if self._active - before < _GOOD_CUT * (self.value - before):
                return tangent

    def _search_for_cut(
        self, prefix: Index, tangent: Tangent, least: float, wanted: float, supports: Index
    ) -> float:
        """A sweep mixes the later steps' supports. Search over them, so that siblings need not."""
        h, q = self._first + len(prefix), tangent.direction
        span = self.value - tangent.constant - least
        inner = _Tree(self.polytopes, h, q, least, least + 1.5 * span, _INNER_GAP * span)
        inner._leaf(supports)
        if inner.value < wanted:
            return least
        inner.run()
        self.nodes += inner.nodes
        if inner._leaves:
            best = np.frombuffer(min(inner._leaves, key=inner._leaves.__getitem__), np.int64)
            self._leaf(np.concatenate([prefix, best.reshape(supports.shape)]))
        return inner.bound

    def _branch(self, node: _Node, tangent: Tangent) -> None:
        """Make the likeliest children, and leave the node in the queue to stand for the others."""
        count, listed = _FIRST_CHILDREN + 4 * len(node.listed), set(node.listed)
        bounds, supports, rest = self.polytopes.best_supports(
            self._first + len(node.prefix),
            tangent.direction,
            count,
            self.value - self._gap / 2 - tangent.constant,
            self._gap / 4,
        )
        for bound, support in zip(bounds.tolist(), supports, strict=True):
            if support.tobytes() not in listed:
                listed.add(support.tobytes())
                self._push(tangent.constant + bound, np.concatenate([node.prefix, support[None]]))
        if len(bounds) == count:
            self._push(tangent.constant + rest, node.prefix, frozenset(listed))
        else:
            self._closed = min(self._closed, tangent.constant + rest)

    def _push(self, bound: float, prefix: Index, listed: frozenset[bytes] = frozenset()) -> None:
        node = _Node(max(bound, self._active), next(self._serials), prefix, listed)
        heapq.heappush(self._open, node)

    def _leaf(self, supports: Index) -> float:
        supports = np.sort(supports)
        key = supports.tobytes()
        if key not in self._leaves:
            self._leaves[key] = self.polytopes.bound(self._first, self._q, supports, self.value)
            if self._leaves[key] < self.value:
                self._improve(self._leaves[key])
        return self._leaves[key]

    def _improve(self, bound: float) -> None:
        """Only the bound is wanted of this tree, and none can pass a leaf's."""
        self.value = bound


class Search(_Tree):
    """`point` has always passed the check, so `run` may be stopped by any exception.

    `pause` is called every few milliseconds.
    """

    def __init__(
        self, anchored: AnchoredCritic, geometry: Geometry, pause: Callable[[], None]
    ) -> None:
        critic, s = anchored.critic, anchored.critic.sparsity
        start = np.ascontiguousarray(critic.start[geometry.order[0]], float)
        spread = np.abs(start[:s]) @ geometry.half[0] + geometry.reach(0, start[None])[0]
        lowest = start[:s] @ geometry.middle[0] - spread
        self._anchored, self.point = anchored, plain_point(anchored)
        self._plain_value = critic.objective(self.point)
        self._range = max(self._plain_value - lowest, 0.0)
        super().__init__(Polytopes(geometry, pause), 0, start, lowest, self._plain_value, 0.0)
        self._keep(self.point)

    def offer(self, point: CriticPoint) -> bool:
        """Keep the point if it is better. False if it fails the check."""
        critic = self._anchored.critic
        if critic.violation(point) is not None:
            return False
        if critic.objective(point) < self.value:
            self._keep(point)
        return True

    def live_features(self) -> Mask:
        """(H, d): the best point has the feature at that step, or a better one might."""
        live: Mask = self.point.weights != 0
        if min(self._closed, self._active) < self.value - 5 * self._gap:
            return np.ones_like(live)
        for node in self._open:
            if not self._settled(node.bound):
                live[len(node.prefix) :] = True
                for h, support in enumerate(node.prefix):
                    live[h, self.polytopes.geometry.order[h, support[support >= 0]]] = True
        return live

    def _keep(self, point: CriticPoint) -> None:
        self.point, self.value = point, self._anchored.objective(point)
        # A fifth of the gap that a proof may leave, and less where all the values are small.
        size = max(abs(self.value), min(1.0, self._plain_value - self.value))
        self._gap = 2e-7 * max(size, 1e-6 * min(1.0, self._range))

    def _improve(self, bound: float) -> None:
        weights = self.polytopes.weights_under(self.value)
        if weights is not None:
            point = self._anchored.point(weights)
            if not self.offer(point) and (repaired := refit(self._anchored, point)):
                self.offer(repaired)
