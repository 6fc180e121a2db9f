"""A layered graph whose shortest path bounds the exact critic from below.

Layer h holds boxes of step h's weights, each inside one region of the step before. An edge joins
two boxes if the ellipsoid around the later one's centres can reach the earlier one. Every feasible
point follows a path, and its value is at least that path's length. Each node measures its points
along its own slope, the objective's gradient there, so a length errs only by a box's width times
the change in slope across it. Halving the boxes therefore raises the bound quickly, and the nodes
and edges that no short path uses are dropped.
"""

from collections.abc import Sequence

import numpy as np

from pessopt.arrays import Array, Index, Mask
from pessopt.solvers.critic.budget import Budget
from pessopt.solvers.critic.exact.balls import BATCH, Edges, Ellipsoid, Nodes, connect
from pessopt.solvers.critic.exact.forms import halved, joined, size_of, taken
from pessopt.solvers.critic.exact.regions import narrowed
from pessopt.solvers.critic.exact.steps import ListedStep


class Graph:
    """Holds every path below `cutoff`, which can only fall."""

    def __init__(self, steps: Sequence[ListedStep], cutoff: float, budget: Budget) -> None:
        self._steps, self.cutoff, self._budget = steps, cutoff, budget
        first, every = steps[0].slices, np.arange(len(steps[0].slices.supports))
        self.layers = [_nodes(every, every, first.boxes.copy())._replace(slopes=steps[0].objective)]
        self.edges: list[Edges] = []

    @property
    def pruning_work(self) -> float:
        return sum(2e5 + 40 * len(edges.heads) for edges in self.edges)

    @property
    def nbytes(self) -> int:
        return size_of(*self.layers, *self.edges, *(step.regions for step in self._steps))

    def grow(self, cutoff: float) -> None:
        """Add the next layer, with a node for each region that can be on a path."""
        h, self.cutoff = len(self.edges), min(self.cutoff, cutoff)
        regions, targets = self._steps[h].regions, self.layers[h]
        low = np.flatnonzero(self._steps[h].floors < self.cutoff)
        sources = _nodes(low, regions.owners[low], regions.boxes[low])
        firsts = np.append(np.unique(targets.slices, return_index=True)[1], len(targets.slices))
        every = np.arange(len(firsts) - 1)
        spans = np.tile([0, len(every)], (len(sources.slices), 1))
        sources, edges = self._connect(h, sources, targets, spans, every, firsts)
        self.layers.append(sources)
        self.edges.append(edges)

    def prune(self, cutoff: float) -> float:
        """Set every `behind`, drop what no path below the cutoff uses, and return a bound."""
        self._budget.spend(self.pruning_work)
        last, self.cutoff = self.layers[-1], min(self.cutoff, cutoff)
        last.behind[:] = (last.slopes[:, None] * last.boxes).min(axis=1).sum(axis=1)
        alive = last.ahead + last.behind < self.cutoff
        bound = (last.ahead + last.behind)[alive].min(initial=np.inf)
        for h in reversed(range(len(self.edges))):
            sources, targets, edges = self.layers[h + 1], self.layers[h], self.edges[h]
            behind = sources.behind[edges.tails] + edges.lengths
            through = np.maximum(behind + targets.ahead[edges.heads], edges.bounds)
            short = (through < self.cutoff) & alive[edges.tails]
            targets.behind[:] = np.inf
            np.minimum.at(targets.behind, edges.heads[short], behind[short])
            reached = _reached(targets)
            short &= reached[edges.heads]
            bound, edges = max(bound, through[short].min(initial=np.inf)), taken(edges, short)
            self.layers[h + 1] = taken(sources, alive)
            self.edges[h] = edges._replace(
                tails=_places(alive)[edges.tails], heads=_places(reached)[edges.heads]
            )
            alive = reached
        self.layers[0] = taken(self.layers[0], alive)
        return float(bound)

    def refine(self, widths: Sequence[float], share: float = 0.0) -> bool:
        """Halve the nodes over their step's width, from the first layer where `share` of them are.

        Returns False if there is no such layer.
        """
        children = None
        for h, (edges, width) in enumerate(zip(self.edges, widths, strict=False)):
            step, old = self._steps[h], self.layers[h + 1]
            wide = np.ptp(old.boxes, axis=1).max(axis=1) > width
            if children is None and wide.sum() <= share * len(wide):
                continue
            if children is None:
                children = np.arange(len(self.layers[h].slices) + 1)
            boxes, parents = halved(old.boxes, wide)
            sources, l1 = taken(old, parents)._replace(boxes=boxes), step.l1
            alive = narrowed(step.regions, step.following, l1, sources.regions, boxes, self._budget)
            sources, parents = taken(sources, alive), parents[alive]
            spans = _spans(edges.tails, parents)
            self.layers[h + 1], self.edges[h] = self._connect(
                h, sources, self.layers[h], spans, edges.heads, children
            )
            parents = parents[sources.ahead < np.inf]
            children = np.searchsorted(parents, np.arange(len(old.slices) + 1))
        return children is not None

    def _connect(
        self,
        h: int,
        sources: Nodes,
        targets: Nodes,
        spans: Index,
        candidates: Index,
        children: Index,
    ) -> tuple[Nodes, Edges]:
        """The sources that have edges, and those edges."""
        step, s = self._steps[h], targets.slopes.shape[1]
        at = Ellipsoid.of(step.covariance, step.problem.steps[h].alpha, *step.slices[:2])
        tried = np.append(0, np.cumsum(np.diff(children)[candidates]))
        tried = tried[spans[:, 1]] - tried[spans[:, 0]]
        cuts = np.empty((tried.max(initial=0), 2 * s + 1))
        ends = [*np.flatnonzero(np.diff(np.cumsum(tried) // BATCH)) + 1, len(spans)]
        parts, count, held = [], 0, self.nbytes
        for part in map(slice, [0, *ends], ends):
            size = int(tried[part].sum())
            room = Edges(*np.empty((2, size), np.int64), *np.empty((2, size)))
            given = taken(sources, part), targets, spans[part], candidates, children, self.cutoff
            found = connect(s, at, step.regions.supports, step.regions.centres, *given, room, cuts)
            room.tails[:found] += part.start
            parts.append(taken(room, np.arange(found)))
            count += found
            self._budget.hold(held + 3 * 32 * count)  # joining and pruning each copy the edges
            self._budget.spend(3e5 + s * s * (3 * size + 15 * found))
        edges, alive = joined(*parts), sources.ahead < np.inf
        return taken(sources, alive), edges._replace(tails=_places(alive)[edges.tails])


def _nodes(regions: Index, slices: Index, boxes: Array) -> Nodes:
    return Nodes(regions, slices, boxes, np.zeros_like(boxes[:, 0]), *np.zeros((2, len(boxes))))


def _places(kept: Mask) -> Index:
    """Where each row goes when only the kept ones stay."""
    return np.cumsum(kept) - 1


def _spans(tails: Index, nodes: Index) -> Index:
    return np.column_stack([np.searchsorted(tails, nodes), np.searchsorted(tails, nodes, "right")])


def _reached(nodes: Nodes) -> Mask:
    """Raise each `behind` to the least slope·u on its box, and say which boxes reach up to it."""
    ends = nodes.slopes[:, None] * nodes.boxes
    np.maximum(nodes.behind, ends.min(axis=1).sum(axis=1), out=nodes.behind)
    return np.asarray((ends.max(axis=1) + 1e-13 * np.abs(ends).max(axis=1)).sum(1) >= nodes.behind)
