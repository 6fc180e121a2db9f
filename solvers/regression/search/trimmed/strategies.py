"""Two ways to cover every support, each of which offers the points that it finds below a cutoff."""

import copy
import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from pessopt.arrays import Array
from pessopt.problems.regression import RegressionProblem
from pessopt.solvers.regression.refit import best_fit
from pessopt.solvers.regression.search.incumbents import SLACK, Pool
from pessopt.solvers.regression.search.trimmed import support_tree, weight_tree
from pessopt.solvers.regression.search.trimmed.by_boxes import search_boxes
from pessopt.solvers.regression.search.trimmed.feature_gains import (
    ItemSpace,
    features_of,
    item_space,
)
from pessopt.solvers.regression.search.trimmed.nodes import HEADER, Workspace, workspace
from pessopt.solvers.regression.search.trimmed.support_tree import BEST, BEST_OF_EACH, EVERY
from pessopt.solvers.regression.search.trimmed.table import Scaled
from pessopt.solvers.regression.search.trimmed.workers import Worker, Workers

_LEAVES, _SUPPORTS = 32, 64  # that a worker reports in one slice, at most
_FINITE, _RIDGED = 0.6, 1.5  # sizes of a weight, where the target's size is 1; timed, not proved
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
    promised: float = math.inf  # below a leaf's cost, even if rounding keeps its point above

    @property
    def cutoff(self) -> float:
        return min(self.pool.cutoff, self.promised)


class BySupports:
    """Lists the supports, and closes families of them by their supersets."""

    def __init__(self, task: Task, units: Scaled, listing: bool = True) -> None:
        self._task, self._units, table = task, units, units.table
        self._columns = m = support_tree.most_columns(table, units.price is not None)
        n, width = table.columns.shape[1], HEADER + table.columns.shape[1] + 3 * m

        def run(worker: Worker[Workspace], tally: Array) -> Array:
            found, price, space = np.empty((_LEAVES, width)), units.price, worker.space
            stack, top, improving = worker.stack, worker.top, task.wanted != EVERY
            while True:
                worker.top, boxes = support_tree.search_supports(
                    table, price, task.wanted, space, stack, top, tally, found
                )
                if not boxes:
                    return found
                top = search_boxes(table, price, stack, worker.top, tally, space, improving)

        self._seen = set[tuple[int, ...]]()
        new_space = partial(workspace, m, n, width)
        nodes = support_tree.nodes_for(table, m, None if listing else [])
        first = Worker(nodes, np.empty(0), new_space(), len(nodes))
        self.workers = Workers(
            run, first, new_space, support_tree.headroom(first.space), task.memory
        )

    @property
    def open(self) -> bool:
        return self.workers.open

    @property
    def work(self) -> float:
        return self.workers.work

    @property
    def nodes(self) -> int:
        return self.workers.nodes

    @property
    def done(self) -> float:
        return min(1.0, max(0.0, 1 - self.workers.share))

    def fork(self) -> Self:
        twin = copy.copy(self)
        twin.workers, twin._seen = self.workers.fork(), self._seen.copy()
        return twin

    def add(self, supports: Iterable[list[int]]) -> None:
        """Queue those that are new, each as groups of the table. The first fill any places left."""
        table, fresh = self._units.table, []
        if len(self._seen) * _SUPPORT_BYTES > self._task.memory:
            self._seen.clear()
        for named in supports:
            groups = tuple(sorted([*dict.fromkeys([*named, *range(table.places)])][: table.places]))
            self.workers.work += 5000
            if groups not in self._seen:
                self._seen.add(groups)
                columns = [j for g in groups for j in range(*table.starts[g : g + 2])]
                fresh.append(np.array(columns, np.int64))
        self.workers.add(support_tree.nodes_for(table, self._columns, fresh))

    def advance(self, cutoff: float) -> None:
        task, units, problem = self._task, self._units, self._task.problem
        per_objective = units.cost_per_objective
        found = self.workers.advance(cutoff * per_objective, task.threads)
        task.least = min(task.least, self.workers.least / per_objective)
        leaves = [support_tree.read_leaf(units.table, node) for node in found]
        leaves.sort(key=lambda leaf: leaf.cost)
        if task.wanted == BEST and leaves:
            leaves = leaves[:1]
            task.promised = min(task.promised, leaves[0].cost / per_objective * (1 - SLACK))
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


class ByWeights:
    """Searches the sizes of the weights, and settles only the supports that this leaves open."""

    def __init__(self, task: Task, units: Scaled) -> None:
        self._task, self._units, table = task, units, units.table
        features = features_of(units)
        largest = math.sqrt(table.unit / features.ridge)  # that the ridge allows a typical weight
        nodes = weight_tree.roots(table, features, largest if 0 < largest < _RIDGED else _FINITE)
        m = weight_tree.most_columns(table)
        d, n = table.starts[-1], table.columns.shape[1]

        def new_space() -> tuple[Workspace, ItemSpace]:
            return workspace(m, n, nodes.shape[1]), item_space(d, n, table.places)

        def run(worker: Worker[tuple[Workspace, ItemSpace]], tally: Array) -> Array:
            found = np.empty((_SUPPORTS, m + 1))
            worker.top = weight_tree.search_weights(
                table,
                features,
                *worker.space,
                worker.stack,
                worker.top,
                worker.frames,
                tally,
                found,
            )
            return found

        first = Worker(nodes, np.ones((table.places + 2, 2, 2 * d)), new_space(), len(nodes))
        self._workers = Workers(run, first, new_space, 2 * d + 2, task.memory)
        self._group = features.group
        self._supports = BySupports(task, units, listing=False)
        self._supports.add([[]])

    @property
    def open(self) -> bool:
        return self._workers.open or self._supports.open

    @property
    def work(self) -> float:
        return self._workers.work + self._supports.work

    @property
    def nodes(self) -> int:
        return self._workers.nodes + self._supports.nodes

    @property
    def done(self) -> float:
        return min(1.0, max(0.0, 1 - self._workers.share))

    def fork(self) -> Self:
        twin = copy.copy(self)
        twin._workers, twin._supports = self._workers.fork(), self._supports.fork()
        return twin

    def advance(self, cutoff: float) -> None:
        if self._supports.open:
            self._supports.advance(cutoff)
        else:
            cost = cutoff * self._units.cost_per_objective
            reports = self._workers.advance(cost, self._task.threads)
            columns = (report[1 : 1 + int(report[0])].astype(np.int64) for report in reports)
            self._supports.add(self._group[c[c < len(self._group)]].tolist() for c in columns)
