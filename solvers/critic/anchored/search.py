"""The exact search: best first over the supports of the first steps.

A node fixes the supports of steps 0…h. All that the later steps can do to it is move the centre
c_h, so its bound replaces them by a polytope. Cuts shrink the polytopes while that pays, which
often settles the root. Where the later steps' supports compete, the node branches.
"""

import heapq
import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from pessopt.arrays import Index, Mask
from pessopt.models.box import Box
from pessopt.problems.critic import AnchoredCritic, CriticPoint
from pessopt.solvers.critic.anchored.freeze import plain_point
from pessopt.solvers.critic.anchored.geometry import geometry_of
from pessopt.solvers.critic.anchored.polytopes import Polytopes
from pessopt.solvers.critic.anchored.refit import refit
from pessopt.solvers.critic.incumbents import Incumbents

_NODE_BYTES = 500  # of the Python objects around a node's supports
_FIRST_CHILDREN = 4
_GOOD_ROUND = 0.03  # a round of cuts that closes this share of a node's gap earns another


@dataclass(order=True, slots=True)
class _Node:
    bound: float
    serial: int
    prefix: Index = field(compare=False)  # (depth, s)
    listed: frozenset[bytes] = field(compare=False, default=frozenset())  # children already made


class AnchoredSearch:
    """`incumbents` and `bound` are valid at every moment, so any exception may stop `run`.

    `pause` is called every few milliseconds.
    """

    def __init__(
        self,
        anchored: AnchoredCritic,
        max_features: int,
        incumbents: Incumbents,
        pause: Callable[[], None],
    ) -> None:
        self._anchored, self.incumbents = anchored, incumbents
        geometry, self._widths, spread = geometry_of(anchored, max_features)
        self.polytopes = Polytopes(geometry, anchored.critic.start, pause)
        self._plain_value = anchored.objective(plain := plain_point(anchored))
        self.nodes = 0
        start, s = self.polytopes.start, anchored.critic.sparsity
        self._lowest = float(start[:s].dot(geometry.middle[0]) - spread)
        self._above_all = self._lowest + 3 * spread + anchored.tolerance(self._lowest)
        self._offer(plain, geometry.order[:, :s])
        self._serials = itertools.count()
        self._open = [_Node(self._lowest, -1, np.zeros((0, s), np.int64))]
        self._leaves: dict[bytes, float] = {}
        self._active = math.inf  # the bound of the node in hand
        self._closed = math.inf  # the least bound among the nodes that were set aside

    @property
    def bound(self) -> float:
        waiting = self._open[0].bound if self._open else math.inf
        return float(min(self.incumbents.value, self._closed, self._active, waiting))

    @property
    def nbytes(self) -> int:
        each = _NODE_BYTES + 8 * self.polytopes.horizon * self.polytopes.sparsity
        return int(each * (len(self._open) + len(self._leaves)))

    def _offer(self, point: CriticPoint, supports: Index | None) -> None:
        """The gap is a fifth of what a proof may leave, and less where all the values are small."""
        self.incumbents.offer(point, supports)
        self._cutoff = min(self.incumbents.cutoff, self._above_all)
        effect = max(self._plain_value - self._cutoff, 1e-3 * (self._plain_value - self._lowest))
        self._gap = 2e-7 * max(abs(self._cutoff), min(1.0, effect))

    def run(self) -> None:
        while self._open and not self._settled(self._open[0].bound):
            self._active = self._open[0].bound
            node = heapq.heappop(self._open)
            self.nodes += 1
            if len(node.prefix) == self.polytopes.horizon:
                self._closed = min(self._closed, max(node.bound, self._leaf(node.prefix)))
            elif self._tighten(node.prefix):
                self._closed = min(self._closed, self._active)
            else:
                self._branch(node)
            self._active = math.inf

    def boxes(self) -> list[Box]:
        """Around the best point and any better one, with zero for the features that none uses."""
        geometry, middles = self.polytopes.geometry, np.zeros_like(self._widths)
        middles[:, : self.polytopes.sparsity] = geometry.middle
        widths = self._widths * (1 + 1e-8) + 1e-12 * np.abs(middles)
        steps = zip(middles, widths, geometry.order, self._live_features(), strict=True)
        return [Box.around(m, w)[np.argsort(order)].only(live) for m, w, order, live in steps]

    def _live_features(self) -> Mask:
        """(H, d): the best point has the feature at that step, or a better one might."""
        live: Mask = np.any([point.weights for point in self.incumbents.points], axis=0)
        if (
            min(self._closed, self._active)
            < self._cutoff - self._anchored.tolerance(self._cutoff) / 2
        ):
            return np.ones_like(live)
        for node in self._open:
            if not self._settled(node.bound):
                live[len(node.prefix) :] = True
                for h, support in enumerate(node.prefix):
                    live[h, self.polytopes.geometry.order[h, support[support >= 0]]] = True
        return live

    def _settled(self, bound: float) -> bool:
        return bound >= self._cutoff - self._gap

    def _tighten(self, prefix: Index) -> bool:
        """Raise the node's bound by cuts while they pay. True if that settles it.

        A bound that rests on a single cut has that cut's normal as its tangent, and so cannot ask
        for a new one. The cuts follow full choices of supports, whose centres do occur.
        """
        polytopes, h, before = self.polytopes, len(prefix), -math.inf
        while True:
            if self._leaves:  # otherwise the centres' own supports go first
                bound, constant, slope, q = polytopes.tangent(prefix, self._cutoff)
                self._active = max(self._active, bound)
                if self._settled(self._active):
                    return True
                self._active = max(self._active, constant + polytopes.cut(h, slope, q, self._gap))
                stalled = self._active < _GOOD_ROUND * self._cutoff + (1 - _GOOD_ROUND) * before
                if stalled or self._settled(self._active):
                    return self._settled(self._active)
                before = self._active
            chain = np.concatenate([prefix, polytopes.likely[h:]])
            chain.sort()
            if chain.tobytes() not in self._leaves:
                self._leaf(chain)
                polytopes.cut_along(max(h, 1), self._gap)

    def _branch(self, node: _Node) -> None:
        """Make the likeliest children, and leave the node in the queue to stand for the others."""
        count, listed = _FIRST_CHILDREN + 4 * len(node.listed), set(node.listed)
        ceiling, slack = self._cutoff - self._gap / 2, self._gap / 4
        bounds, supports, rest = self.polytopes.best_supports(node.prefix, count, ceiling, slack)
        for bound, support in zip(bounds.tolist(), supports, strict=True):
            if support.tobytes() not in listed:
                listed.add(support.tobytes())
                self._push(bound, np.concatenate([node.prefix, support[None]]))
        if len(bounds) == count:
            self._push(rest, node.prefix, frozenset(listed))
        else:
            self._closed = min(self._closed, rest)

    def _push(self, bound: float, prefix: Index, listed: frozenset[bytes] = frozenset()) -> None:
        node = _Node(max(bound, self._active), next(self._serials), prefix, listed)
        heapq.heappush(self._open, node)

    def _leaf(self, supports: Index) -> float:
        """Bound a full choice of supports, and keep its point if that is the best so far."""
        key = supports.tobytes()
        if key not in self._leaves:
            self._leaves[key] = self.polytopes.bound(supports, self._above_all)
            if max(self._leaves[key], self.polytopes.value) < self._cutoff:
                weights, used = self.polytopes.weights()
                point: CriticPoint | None = self._anchored.point(weights)
                if point and self._anchored.critic.violation(point) is not None:
                    point = refit(self._anchored, point)
                if point:
                    self._offer(point, used if used.min() >= 0 else None)
        return self._leaves[key]
