"""The exact search: list the steps backward, then bound forward on graphs with rising cutoffs."""

import math
from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np

from pessopt.arrays import Index
from pessopt.problems.critic import AnchoredCritic
from pessopt.solvers.critic.budget import Budget, MemoryLimit
from pessopt.solvers.critic.exact.check import ExactCritic
from pessopt.solvers.critic.exact.graph import Graph
from pessopt.solvers.critic.exact.paths import PathSearch
from pessopt.solvers.critic.exact.steps import ListedStep, list_steps, point_slice
from pessopt.solvers.critic.exact.unlisted import Front, unlisted_bound
from pessopt.solvers.critic.incumbents import Incumbents

_GAP = 0.05  # the share of the problem's tolerance that the search leaves open
_FIRST_BOUND = 4e8  # work; it is renewed after each round, and whenever the work has doubled
_BOUND_WORK, _BOUND_SHARE = 6e7, 0.02  # for each renewal: this work, and this share of all so far
_FIRST_RISE = 0.05  # of the gap, as it is after the listing
_BOLDER, _SHYER = 1.2, 0.6  # the next rise, beside the last
_MOST_RETREAT = 16  # how many times smaller a rise may be made, to fit in memory
_FIRST_GRAPH = 1e8  # work
_FIRST_PATHS = 3e7  # work: some fifty paths
_WORTH_HALVING = 0.25  # the share of a layer that must be wide, before the graph is whole
_FINER = 0.5  # a turn halves the nodes over this share of its layer's widest


class ExactSearch:
    """`incumbents` and `bound` are valid at every moment, so any exception may end the search.

    A graph with a low cutoff is small, and proves quickly that no value lies below it. The first
    graph whose cutoff passes the optimum finds it, and ends the proof.
    """

    def __init__(
        self,
        exact: ExactCritic | AnchoredCritic,
        likely: AnchoredCritic,
        incumbents: Incumbents,
        budget: Budget,
    ) -> None:
        self._exact, self._likely = exact, likely
        self.incumbents, self._budget = incumbents, budget
        problem, last = exact.critic, exact.critic.horizon - 1
        self._frozen = exact is likely  # then this solves the anchored critic
        self._front: Front | None = Front(last, point_slice(problem, last, 0 * problem.start))
        self._bounded: tuple[Front | None, float] = None, 0.0  # the front last bounded, and when
        self._proved = -math.inf
        self._unsettled, self._size, self.nodes = math.inf, 1.0, 0

    @property
    def bound(self) -> float:
        return min(self._proved, self._unsettled, self._cutoff, self.incumbents.value)

    def steps(self, needed: Sequence[Index] | None = None) -> Iterator[None]:
        """Search, yielding now and then. `needed` is as for `list_steps`."""
        incumbents, budget = self.incumbents, self._budget
        sweep = list_steps(self._likely, budget, needed, self._frozen, lambda: incumbents.cutoff)
        for listed, self._front in sweep:
            if listed and not len(listed[0].slices.supports):
                self._proved, self._front = math.inf, None
                return
            front, since = self._bounded
            if budget.spent > (2 * since if front is self._front else since) + _FIRST_BOUND:
                self._bound_front(_BOUND_WORK + _BOUND_SHARE * budget.spent)
            yield
        self._front = None
        corners = listed[0].objective[:, None] * listed[0].slices.boxes
        lowest = max(corners.min(axis=1).sum(axis=1).min(), listed[0].floors.min())
        self._proved = max(self._proved, float(lowest))
        size = np.abs(listed[0].objective).max() * np.abs(listed[0].slices.boxes).max()
        self._size = min(1.0, float(size)) or 1.0
        yield from self._climb(listed, float(corners.max(axis=1).sum(axis=1).max()) + self._gap)

    def catch_up(self) -> None:
        """After a stop, bring the bound up to date with what has been listed."""
        if self._front is not self._bounded[0]:
            self._bound_front(_BOUND_WORK)

    def _bound_front(self, work: float) -> None:
        if self._front is not None and not self._budget.foresees:
            self._proved = max(self._proved, unlisted_bound(self._exact.critic, self._front, work))
            self._bounded = self._front, self._budget.spent

    def _climb(self, listed: list[ListedStep], highest: float) -> Iterator[None]:
        """The cutoff rises faster while graphs are cheap, and slower once their work doubles."""
        budget = self._budget
        rise = (min(self.incumbents.value, highest) - self._proved) * _FIRST_RISE
        least_rise, allowed = rise / _MOST_RETREAT, _FIRST_GRAPH
        while self._proved < min(self._cutoff, highest):
            start, before = self._proved, budget.spent
            graph = Graph(listed, start + max(rise, self._gap), budget)
            try:
                for bound in self._exhaust(graph, listed):
                    self._proved = max(self._proved, min(bound, graph.cutoff))
                    yield
            except MemoryLimit:
                rise /= 2
                if rise <= least_rise:
                    raise
                continue
            self._proved, work = max(self._proved, graph.cutoff), budget.spent - before
            rise = (self._proved - start) * (_BOLDER if work < allowed else _SHYER)
            allowed = max(allowed, 2 * work)

    @property
    def _gap(self) -> float:
        """It suits any value that the search may yet reach, and is less where all are small."""
        nearest_zero = min(max(0.0, self._proved), self.incumbents.value)
        return _GAP * self._size * self._exact.tolerance(float(nearest_zero))

    @property
    def _cutoff(self) -> float:
        return self.incumbents.cutoff - self._gap

    def _exhaust(self, graph: Graph, listed: list[ListedStep]) -> Iterator[float]:
        """Yield bounds until the graph has no path left below its cutoff."""
        budget = self._budget
        if graph.prune(self._cutoff) == math.inf:
            return
        for step in listed:
            graph.grow(self._cutoff)
            # The last layer is one point, so it costs nothing, and it rules out the most.
            while step.h != len(listed) - 2:
                if (bound := graph.prune(self._cutoff)) == math.inf:
                    return
                yield bound
                if not graph.refine([_coarsest(step) for step in listed], _WORTH_HALVING):
                    break
        # Halving each layer and solving the paths take turns, with equal work. So a small layer,
        # where one near miss may keep many paths alive, gets far finer than a large one.
        paths = PathSearch(self._exact, listed, self.incumbents, self._gap, budget)
        spent, nodes = np.zeros(len(listed)), self.nodes
        while (bound := graph.prune(self._cutoff)) < math.inf:
            yield bound
            turn, before = int(spent.argmin()), budget.spent
            if turn:
                widest = float(np.ptp(graph.layers[turn].boxes, axis=1).max())
                widths = np.where(np.arange(len(listed)) == turn - 1, _FINER * widest, math.inf)
                spent[turn] += 0 if graph.refine(widths.tolist()) else math.inf
            else:
                for bound in chain(paths.bounds(graph), [math.inf]):
                    self._unsettled = min(self._unsettled, paths.unsettled)
                    self.nodes = nodes + paths.nodes
                    if bound == math.inf:
                        return
                    yield bound
                    if budget.spent - before > _FIRST_PATHS + spent[0] / 2:
                        break
            spent[turn] += budget.spent - before + graph.pruning_work


def _coarsest(step: ListedStep) -> float:
    """The widest node worth growing the graph on: α/4, but not a speck of its slice."""
    boxes = step.following.boxes
    speck = float(np.ptp(boxes, axis=1).max() / 32 + 1e-5 * np.abs(boxes).max())
    return max(step.problem.steps[step.h].alpha / 4, speck)
