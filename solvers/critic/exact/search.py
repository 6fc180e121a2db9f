"""The exact search: list the steps backward, then bound forward through ever wider graphs."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from pessopt.arrays import Index
from pessopt.problems.critic import AnchoredCritic
from pessopt.solvers.critic.budget import Budget
from pessopt.solvers.critic.exact.check import ExactCritic
from pessopt.solvers.critic.exact.graph import Graph
from pessopt.solvers.critic.exact.paths import PathSearch
from pessopt.solvers.critic.exact.rough import rough_bound
from pessopt.solvers.critic.exact.steps import ListedStep, list_steps
from pessopt.solvers.critic.incumbents import Incumbents

_GAP = 0.05  # the share of the problem's tolerance that the search leaves open
_FIRST_EDGES = 30_000  # in a layer of the first graph
_WIDENING = 3
_FINER = 0.7  # each round's widest node, as a share of the last round's


class ExactSearch:
    """`incumbents` and `bound` are valid at every moment, so any exception may end the search.

    A graph with few edges has a low cutoff, and proves quickly that no value lies below it. The
    first graph whose cutoff passes the optimum finds it, and ends the proof.
    """

    def __init__(
        self, exact: ExactCritic, likely: AnchoredCritic, incumbents: Incumbents, budget: Budget
    ) -> None:
        self._exact, self._likely = exact, likely
        self.incumbents, self._budget = incumbents, budget
        self._proved, self._unsettled, self.nodes = rough_bound(exact.critic), math.inf, 0

    @property
    def bound(self) -> float:
        return min(self._proved, self._unsettled, self.incumbents.value)

    def steps(self, needed: Sequence[Index] | None = None) -> Iterator[None]:
        """Search, yielding now and then. `needed` is as for `list_steps`."""
        listed: list[ListedStep] = []
        for step in list_steps(self._likely, self._budget, needed):
            listed.insert(0, step)
            if not len(step.slices.supports):
                self._proved = math.inf
                return
            self._proved = max(self._proved, rough_bound(step.problem, step))
            yield
        edges, finished = _FIRST_EDGES, False
        while not finished:
            graph = Graph(listed, edges, self._budget)
            for bound in self._exhaust(graph, listed):
                self._proved = max(self._proved, min(bound, graph.cutoff))
                yield
            self._proved = max(self._proved, graph.cutoff)
            edges, finished = edges * _WIDENING, graph.cutoff >= self._cutoff

    @property
    def _gap(self) -> float:
        """It suits any value that the search may yet reach, so it only grows."""
        nearest_zero = np.clip(0.0, self._proved, self.incumbents.value)
        return _GAP * self._exact.tolerance(float(nearest_zero))

    @property
    def _cutoff(self) -> float:
        return self.incumbents.cutoff - self._gap

    def _exhaust(self, graph: Graph, listed: list[ListedStep]) -> Iterator[float]:
        """Yield bounds until the graph has no path left below its cutoff."""
        budget, started = self._budget, self._budget.spent
        for step in listed:
            graph.grow(self._cutoff)
            # The last layer is one point, so it costs nothing, and it rules out the most.
            while step.h != len(listed) - 2:
                if (bound := graph.prune(self._cutoff)) == math.inf:
                    return
                yield bound
                if not graph.refine([_coarsest(step) for step in listed]):
                    break
        paths = PathSearch(self._exact, listed, self.incumbents, self._gap, budget)
        while True:
            # The paths get as much work as the graph has had, so neither wastes over half.
            until, nodes = 2 * budget.spent - started, self.nodes - paths.nodes
            for bound in paths.bounds(graph):
                self._unsettled = min(self._unsettled, paths.unsettled)
                self.nodes = nodes + paths.nodes
                yield bound
                if budget.spent > until:
                    break
            else:
                self._unsettled = min(self._unsettled, paths.unsettled)
                self.nodes = nodes + paths.nodes
                return
            graph.prune(self._cutoff)
            graph.refine([_FINER * graph.widest] * len(listed))
            if graph.prune(self._cutoff) == math.inf:
                return


def _coarsest(step: ListedStep) -> float:
    """The widest node worth growing the graph on: half a radius, but not a speck of its slice."""
    boxes = step.following.boxes
    speck = float(np.ptp(boxes, axis=1).max() / 32 + 1e-5 * np.abs(boxes).max())
    return max(step.problem.steps[step.h].alpha / 2, speck)
