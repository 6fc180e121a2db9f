"""The end of the proof: best first over the graph's paths, each solved by its own program.

Paths through the same slices and patterns are taken together, from the first step on.
"""

import heapq
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count

import numpy as np

from pessopt.arrays import Array, Index
from pessopt.problems.critic import AnchoredCritic
from pessopt.solvers.critic.anchored.refit import solve_supports
from pessopt.solvers.critic.budget import Budget
from pessopt.solvers.critic.exact.check import ExactCritic, point_of
from pessopt.solvers.critic.exact.forms import Slices
from pessopt.solvers.critic.exact.graph import Graph
from pessopt.solvers.critic.exact.links import path_program, settle
from pessopt.solvers.critic.exact.regions import pattern_of
from pessopt.solvers.critic.exact.steps import ListedStep
from pessopt.solvers.critic.incumbents import Incumbents

_BOXES = 64  # spent on a path before it is put back, to be tried with four times as many
_MOST_BOXES = 16_384  # after which its gap stays open
_PATH_BYTES = 1000
_PATH_WORK = 4e5  # of the Python around each path


@dataclass(frozen=True, eq=False)
class _Path:
    """A first slice and the regions after it. The box lacks the last choice."""

    choices: tuple[int, ...]
    box: Array  # (2, s·steps)
    nodes: Index  # of the last choice, which the path can reach
    ahead: Array  # for each, as in `Nodes`, given this path
    boxes: int = _BOXES


class PathSearch:
    """Searches one graph after another, each a refinement of the last, and repeats no path."""

    def __init__(
        self,
        exact: ExactCritic | AnchoredCritic,
        steps: Sequence[ListedStep],
        incumbents: Incumbents,
        gap: float,
        budget: Budget,
    ) -> None:
        self._steps, self._incumbents, self._gap, self._budget = steps, incumbents, gap, budget
        self._exact = exact
        self._finished: set[tuple[int, ...]] = set()
        self.unsettled = math.inf  # the least bound of the whole paths whose gaps stayed open
        self.nodes = 0

    def bounds(self, graph: Graph) -> Iterator[float]:
        """Work until no path is left below the graph's cutoff, yielding a bound on those left."""
        by_head = [np.argsort(edges.heads, kind="stable") for edges in graph.edges]
        heads = [edges.heads[order] for edges, order in zip(graph.edges, by_head, strict=True)]
        first, serial = graph.layers[0], count(0, -1)  # the deepest among equals
        waiting = [
            (bound, next(serial), _Path((k,), np.empty((2, 0)), np.array([n]), zero))
            for n, (k, bound, zero) in enumerate(
                zip(first.slices.tolist(), first.behind, first.ahead[:, None], strict=True)
            )
        ]
        heapq.heapify(waiting)
        while waiting and waiting[0][0] < self._cutoff(graph):
            yield float(waiting[0][0])
            self._budget.hold(graph.nbytes + _PATH_BYTES * (len(waiting) + len(self._finished)))
            bound, _, path = heapq.heappop(waiting)
            # A dive down the best extensions finds points early.
            while path.choices not in self._finished:
                found = self._visit(graph, path, bound, by_head, heads)
                diving = bool(found) and found[0][1].boxes == _BOXES
                for bound, other in found[diving:]:
                    heapq.heappush(waiting, (bound, next(serial), other))
                if not diving:
                    break
                bound, path = found[0]

    def _cutoff(self, graph: Graph) -> float:
        return min(graph.cutoff, self._incumbents.cutoff - self._gap)

    def _visit(
        self, graph: Graph, path: _Path, bound: float, by_head: list[Index], heads: list[Index]
    ) -> list[tuple[float, _Path]]:
        """What is left of the path, best first: nothing, its extensions, or itself again."""
        h = len(path.choices) - 1
        boxes = graph.layers[h].boxes[path.nodes]
        box = np.hstack([path.box, [boxes[:, 0].min(axis=0), boxes[:, 1].max(axis=0)]])
        if h < len(self._steps):
            return self._extensions(graph, replace(path, box=box), bound, by_head[h], heads[h])
        program, supports = path_program(self._steps, path.choices, box), self._supports(path)
        cutoff = min(self._incumbents.cutoff_on(supports), 1e300)
        least, x, nodes = settle(program, box, cutoff, self._gap, path.boxes)
        self.nodes, bound, n = self.nodes + nodes, max(bound, least), box.shape[1]
        if x is not None:
            self._consider(path, x)
        self._budget.spend(_PATH_WORK + nodes * 40 * n * (n * n + 5 * len(program.costs)))
        if bound < min(self._incumbents.cutoff_on(supports) - self._gap, graph.cutoff):
            if nodes == path.boxes < _MOST_BOXES:
                return [(bound, replace(path, boxes=4 * path.boxes))]
            self.unsettled = min(self.unsettled, bound)
        self._finished.add(path.choices)
        return []

    def _extensions(
        self, graph: Graph, path: _Path, bound: float, by_head: Index, heads: Index
    ) -> list[tuple[float, _Path]]:
        edges, layer = graph.edges[len(path.choices) - 1], graph.layers[len(path.choices)]
        starts, ends = np.searchsorted(heads, [path.nodes, path.nodes + 1])
        used = np.concatenate([by_head[a:b] for a, b in zip(starts, ends, strict=True)])
        ahead = np.full(len(layer.ahead), np.inf)
        lengths = np.repeat(path.ahead, ends - starts) + edges.lengths[used]
        np.minimum.at(ahead, edges.tails[used], lengths)
        nodes = np.flatnonzero(ahead + layer.behind < self._cutoff(graph))
        groups = np.split(nodes, np.flatnonzero(np.diff(layer.regions[nodes])) + 1)
        self._budget.spend(_PATH_WORK / 2 + 50 * len(used) + 1e4 * len(groups))
        found = []
        for group in groups if len(nodes) else ():
            choices = *path.choices, int(layer.regions[group[0]])
            least = max(bound, float((ahead[group] + layer.behind[group]).min()))
            if choices not in self._finished:
                found.append((least, _Path(choices, path.box, group, ahead[group])))
        return sorted(found, key=lambda item: item[0])

    def _slices(self, path: _Path) -> list[tuple[Slices, int]]:
        owners = (s.regions.owners[r] for s, r in zip(self._steps, path.choices[1:], strict=True))
        return list(zip((s.slices for s in self._steps), [path.choices[0], *owners], strict=False))

    def _supports(self, path: _Path) -> Index:
        return np.array([slices.supports[k] for slices, k in self._slices(path)])

    def _consider(self, path: _Path, x: Array) -> None:
        steps, supports = self._steps, self._supports(path)
        if isinstance(self._exact, AnchoredCritic):
            if found := solve_supports(self._exact, list(supports)):
                self._incumbents.offer(found.point, supports)
            return
        chosen = zip(self._slices(path), x.reshape(len(steps) + 1, -1), strict=False)
        values = np.array([slices.lifts[k] @ u for (slices, k), u in chosen])
        regions = zip(steps, path.choices[1:], strict=True)
        patterns = [pattern_of(step.regions, r) for step, r in regions]
        point = point_of(self._exact.critic, patterns, supports, values)
        if not self._exact.objective(point) < self._incumbents.cutoff_on(supports):
            return
        if self._exact.violation(point) is not None:  # rounding may hide a rival from the program
            point = self._exact.recentred(point, supports)
        if self._exact.violation(point) is None:
            self._incumbents.offer(point, supports)
