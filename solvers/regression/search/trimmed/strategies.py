"""Two ways to cover every support, each of which offers the points that it finds below a cutoff."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from pessopt.arrays import Array
from pessopt.problems.regression import RegressionProblem
from pessopt.solvers.regression.refit import best_fit
from pessopt.solvers.regression.search.incumbents import SLACK, Pool
from pessopt.solvers.regression.search.trimmed import support_tree, weight_tree
from pessopt.solvers.regression.search.trimmed.by_boxes import search_boxes
from pessopt.solvers.regression.search.trimmed.equal_rows import EqualRows
from pessopt.solvers.regression.search.trimmed.feature_gains import (
    ItemSpace,
    features_of,
    item_space,
)
from pessopt.solvers.regression.search.trimmed.nodes import Workspace, workspace
from pessopt.solvers.regression.search.trimmed.support_tree import BEST, BEST_OF_EACH, EVERY
from pessopt.solvers.regression.search.trimmed.table import Scaled, centred
from pessopt.solvers.regression.search.trimmed.workers import Worker, Workers

_LEAVES, _SUPPORTS = 32, 64  # that a worker reports in one slice, at most
_SUPPORT_BYTES = 200  # to remember one


@dataclass(eq=False)
class Task:
    """What the strategies of one search share."""

    problem: RegressionProblem
    pool: Pool
    wanted: int  # BEST, BEST_OF_EACH or EVERY
    threads: int
    memory: float  # bytes for each stack of nodes
    least: float = math.inf  # the least bound of any leaf below the cutoff
    ceiling: float = math.inf  # falls below a leaf's cost, even if rounding keeps its point above

    @property
    def cutoff(self) -> float:
        return min(self.pool.cutoff, self.ceiling)


class BySupports(Workers[Workspace]):
    """Lists the supports, and closes families of them by their supersets."""

    def __init__(self, task: Task, units: Scaled, listing: bool = True) -> None:
        self._task, self._units, table = task, units, units.table
        self._columns = m = support_tree.most_columns(table, units.price is not None)
        n, nodes = len(table.trust), support_tree.nodes_for(table, m, None if listing else [])
        space, self._seen = workspace(m, n, nodes.shape[1]), set[tuple[int, ...]]()
        first = Worker(nodes, np.empty(0), space, len(nodes))
        super().__init__(first, support_tree.headroom(space), task.memory)

    def _run(self, worker: Worker[Workspace], tally: Array) -> Array:
        table, price, wanted = self._units.table, self._units.price, self._task.wanted
        stack, space, found = worker.stack, worker.space, np.empty((_LEAVES, worker.stack.shape[1]))
        while True:
            worker.top, boxes = support_tree.search_supports(
                table, price, wanted, space, stack, worker.top, tally, found
            )
            if not boxes:
                return found
            worker.top = search_boxes(
                table, price, stack, worker.top, tally, space, wanted != EVERY
            )

    def add(self, supports: Iterable[list[int]]) -> None:
        """Queue those that are new, each as groups of the table. The first fill any places left."""
        table, fresh = self._units.table, []
        if len(self._seen) * _SUPPORT_BYTES > self._task.memory:
            self._seen.clear()
        for named in supports:
            groups = tuple(sorted([*dict.fromkeys([*named, *range(table.places)])][: table.places]))
            self.work += 5000
            if groups not in self._seen:
                self._seen.add(groups)
                columns = [j for g in groups for j in range(*table.starts[g : g + 2])]
                fresh.append(np.array(columns, np.int64))
        self._add(self._workers[0], support_tree.nodes_for(table, self._columns, fresh))

    def advance(self) -> None:
        task, units, problem = self._task, self._units, self._task.problem
        per_objective = units.cost_per_objective
        found = self.run_slice(task.cutoff * per_objective, task.threads)
        task.least = min(task.least, self.least / per_objective)
        leaves = [support_tree.read_leaf(units.table, node) for node in found]
        leaves.sort(key=lambda leaf: leaf.cost)
        if task.wanted == BEST and leaves:
            leaves = leaves[:1]
            task.ceiling = min(task.ceiling, leaves[0].cost / per_objective * (1 - SLACK))
        offered = set()
        for cost, columns, rows in leaves:
            chosen = units.groups[columns[columns < len(units.groups)]]
            groups, kept = np.union1d(chosen, problem.forced_groups), np.zeros(len(problem.y), bool)
            if task.wanted == BEST_OF_EACH and (
                groups.tobytes() in offered or cost > task.cutoff * per_objective
            ):
                continue
            offered.add(groups.tobytes())
            kept[units.rows] = rows
            task.pool.offer(best_fit(problem, groups, kept)[0], kept)


class WeightTree(Workers[tuple[Workspace, ItemSpace]]):
    """Searches the sizes of the weights, for the few supports that this leaves open."""

    def __init__(self, task: Task, units: Scaled) -> None:
        if task.problem.intercept:  # boxes lie along the columns, so these should be orthogonal
            units = units._replace(table=centred(units.table))
        self._task, self._units, table = task, units, units.table
        self._features = features = features_of(units)
        nodes, frames = weight_tree.roots(table, features)
        n, d, m = len(table.trust), table.starts[-1], weight_tree.most_columns(table)
        space = workspace(m, n, nodes.shape[1]), item_space(features, table.places)
        super().__init__(Worker(nodes, frames, space, len(nodes)), 2 * d + 2, task.memory)

    def _run(self, worker: Worker[tuple[Workspace, ItemSpace]], tally: Array) -> Array:
        table, found = self._units.table, np.empty((_SUPPORTS, worker.stack.shape[1]))
        worker.top = weight_tree.search_weights(
            table,
            self._features,
            *worker.space,
            worker.stack,
            worker.top,
            worker.frames,
            tally,
            found,
        )
        return found

    def shortlist(self, cutoff: float) -> Iterable[list[int]]:
        task, group = self._task, self._features.group
        for node in self.run_slice(cutoff * self._units.cost_per_objective, task.threads):
            columns = weight_tree.columns_of(node)
            yield group[columns[columns < len(group)]].tolist()


class Shortlisted:
    """Settles one by one the supports that a cheaper search cannot rule out."""

    def __init__(self, task: Task, units: Scaled, source: WeightTree | EqualRows) -> None:
        self._task, self._source = task, source
        self._supports = BySupports(task, units, listing=False)
        self._supports.add([[]])  # the best point's support, which the weight tree leaves out

    @property
    def open(self) -> bool:
        return self._source.open or self._supports.open

    @property
    def work(self) -> float:
        return self._source.work + self._supports.work

    @property
    def nodes(self) -> int:
        return self._source.nodes + self._supports.nodes

    @property
    def done(self) -> float:
        return self._source.done

    def advance(self) -> None:
        if self._supports.open:
            self._supports.advance()
        else:
            self._supports.add(self._source.shortlist(self._task.cutoff))
