"""The end of the proof: best first over the graph's paths, each bounded by its own program.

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
from pessopt.solvers.critic.exact.forms import joined
from pessopt.solvers.critic.exact.graph import Graph
from pessopt.solvers.critic.exact.links import first_link, next_link, settle
from pessopt.solvers.critic.exact.regions import pattern_of
from pessopt.solvers.critic.exact.spatial import PathProgram
from pessopt.solvers.critic.exact.steps import ListedStep
from pessopt.solvers.critic.incumbents import Incumbents

_BOXES = 64  # spent on a path before it is put back, to be tried with four times as many
_MOST_BOXES = 16_384  # after which a whole path's gap stays open
_MOST_BOXES_UNFINISHED = 256  # after which any other is extended
_PATH_BYTES = 1000
_PATH_WORK = 4e5  # of the Python around each path


@dataclass(frozen=True, eq=False)
class _Path:
    """A first slice and the regions after it. The program and box lack the last choice."""

    choices: tuple[int, ...]
    slices: tuple[int, ...]
    program: PathProgram | None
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
            (bound, next(serial), _Path((k,), (k,), None, np.empty((2, 0)), np.array([n]), zero))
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
        h, choice = len(path.choices) - 1, path.choices[-1]
        boxes = graph.layers[h].boxes[path.nodes]
        last = np.array([boxes[:, 0].min(axis=0), boxes[:, 1].max(axis=0)])
        if path.program is None:
            program = first_link(self._steps[0], choice)
        else:
            link = next_link(self._steps[h - 1], path.slices[-2], choice, last)
            program = joined(path.program, link)
        box, whole = np.hstack([path.box, last]), h == len(self._steps)
        cutoff = self._cutoff(graph) + self._gap
        if whole:
            cutoff = min(self._incumbents.cutoff_on(self._supports(path)), 1e300)
        least, x, nodes = settle(program, box, cutoff, self._gap, path.boxes, whole)
        self.nodes += nodes
        bound = max(bound, least)
        if whole and x is not None:
            self._consider(path, x)
            cutoff = self._incumbents.cutoff_on(self._supports(path))
        n = len(program.objective)
        self._budget.spend(_PATH_WORK + nodes * 40 * n * (n * n + 5 * len(program.costs)))
        most = _MOST_BOXES if whole else _MOST_BOXES_UNFINISHED
        if bound < min(cutoff - self._gap, graph.cutoff):
            if nodes == path.boxes < most:
                return [(bound, replace(path, boxes=4 * path.boxes))]
            if not whole:
                built = replace(path, program=program, box=box)
                return self._extensions(graph, built, bound, by_head[h], heads[h])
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
        self._budget.spend(50 * len(used) + 1e4 * len(groups))
        found = []
        for group in groups if len(nodes) else ():
            choices = *path.choices, int(layer.regions[group[0]])
            slices = *path.slices, int(layer.slices[group[0]])
            least = max(bound, float((ahead[group] + layer.behind[group]).min()))
            if choices not in self._finished:
                longer = _Path(choices, slices, path.program, path.box, group, ahead[group])
                found.append((least, longer))
        return sorted(found, key=lambda item: item[0])

    def _supports(self, path: _Path) -> Index:
        chosen = zip(self._steps, path.slices, strict=False)
        return np.array([step.slices.supports[k] for step, k in chosen])

    def _consider(self, path: _Path, x: Array) -> None:
        steps, supports = self._steps, self._supports(path)
        if isinstance(self._exact, AnchoredCritic):
            if found := solve_supports(self._exact, list(supports)):
                self._incumbents.offer(found.point, supports)
            return
        chosen = zip(steps, path.slices, x.reshape(len(steps) + 1, -1), strict=False)
        values = np.array([step.slices.lifts[k] @ u for step, k, u in chosen])
        regions = zip(steps, path.choices[1:], strict=True)
        patterns = [pattern_of(step.regions, r) for step, r in regions]
        point = point_of(self._exact.critic, patterns, supports, values)
        if not self._exact.objective(point) < self._incumbents.cutoff_on(supports):
            return
        if self._exact.violation(point) is not None:  # rounding may hide a rival from the program
            point = self._exact.recentred(point, supports)
        if self._exact.violation(point) is None:
            self._incumbents.offer(point, supports)
