"""The driver: strategies take turns until one has covered every support."""

import math
import os
from collections.abc import Sequence
from typing import Protocol

import numpy as np

from pessopt.arrays import Mask
from pessopt.problems.regression import RegressionProblem
from pessopt.solvers.options import Options
from pessopt.solvers.regression.search.incumbents import NearOptimal, Pool
from pessopt.solvers.regression.search.trimmed.outliers import certain_outliers
from pessopt.solvers.regression.search.trimmed.strategies import BySupports, ByWeights, Task
from pessopt.solvers.regression.search.trimmed.support_tree import BEST, BEST_OF_EACH, EVERY
from pessopt.solvers.regression.search.trimmed.table import scaled
from pessopt.solvers.regression.search.trimmed.trimmings import ByTrimmings, list_trimmings

_SHORT = 2e6  # the work of a search that ends before any other strategy could be set up
_LARGE = 150_000  # supports times rows; on fewer, the listing usually ends first
_LONG = 1e8  # the work after which it has rivals even so
_SCAN = 100  # times the entries: a search has at least this work ahead of it
_FEW_SUPPORTS, _FEW_COLUMNS = 100, 8  # on these, listing the supports always wins
_FAVOUR = 8  # the likelier strategy gets this many times the other's work
_CORES = os.cpu_count() or 1
_STACKS = 6  # at most: three in the proof, and three in a probe
_ROUNDING = 1e-7  # of the sums behind a bound, generously
_FIRST_PROBE = 3e7  # work, before which hardly anyone would stop the search


class Strategy(Protocol):
    @property
    def open(self) -> bool: ...

    @property
    def work(self) -> float: ...

    @property
    def nodes(self) -> int: ...

    @property
    def done(self) -> float: ...

    def advance(self, cutoff: float) -> None: ...


def _remaining(strategy: Strategy) -> float:
    return strategy.work * (1 - strategy.done) / max(strategy.done, 1e-100)


def _whose_turn(strategies: Sequence[Strategy]) -> Strategy:
    """The first knows its pace. The others are favoured until they have had their chance."""
    first, *others = strategies
    spent = sum(other.work for other in others)
    ratio = _FAVOUR if spent * _FAVOUR < _remaining(first) else 1 / _FAVOUR
    waiting = others if spent < ratio * first.work else []
    return min(waiting, key=lambda other: other.work, default=first)


class _Probes:
    """A proof says nothing until it ends, so copies of what is left of it run at lower cutoffs.

    The step to the next cutoff grows after a quick proof. It shrinks when a probe overruns its
    budget, and the budget then doubles.
    """

    def __init__(self) -> None:
        self.bound, self.work, self.nodes = 0.0, 0.0, 0
        self._step, self._budget, self._level = 0.25, _FIRST_PROBE / 4, 0.0
        self._running: list[Strategy] = []

    def advance(self, trees: Sequence[BySupports | ByWeights], cutoff: float) -> None:
        if not self._running:
            self._level = self.bound + self._step * (cutoff - self.bound)
            self._running = [tree.fork() for tree in trees]
        self._level = min(self._level, cutoff)
        turn = _whose_turn(self._running)
        work, nodes = turn.work, turn.nodes
        turn.advance(self._level)
        self.work, self.nodes = self.work + turn.work - work, self.nodes + turn.nodes - nodes
        spent = sum(tree.work for tree in self._running)
        if not turn.open:
            self.bound, self._running = max(self.bound, self._level), []
            if 4 * spent < self._budget:
                self._step = min(0.5, 1.5 * self._step)
            self._budget = max(self._budget, 3 * spent)
        elif spent > self._budget:
            self._step, self._budget, self._running = self._step / 2, 2 * self._budget, []


class TrimmedSearch:
    """An `ExactSearch` for problems that trim rows."""

    def __init__(self, problem: RegressionProblem, pool: Pool, options: Options) -> None:
        self._problem, self._pool, self._options = problem, pool, options
        wanted = (
            EVERY if isinstance(pool, NearOptimal) else BEST_OF_EACH if options.best > 1 else BEST
        )
        threads, memory = options.threads or _CORES, options.memory_limit * 1e9
        self._task = Task(problem, pool, wanted, threads, memory / _STACKS)
        self._gone, self._examined = np.zeros(len(problem.y), bool), math.inf
        self._trees: list[BySupports | ByWeights] = []
        self._trimmings: ByTrimmings | None = None
        self._probes, self._earlier_work, self._earlier_nodes = _Probes(), 0.0, 0
        self._fit, self._objective, self._alone = pool.fit, math.inf, True

    @property
    def _strategies(self) -> list[Strategy]:
        return [*self._trees, *([self._trimmings] if self._trimmings else [])]

    @property
    def open(self) -> bool:
        return self._task.cutoff > 0 and all(strategy.open for strategy in self._strategies)

    @property
    def bound(self) -> float:
        task, proved = self._task, self._probes.bound
        if not all(tree.open for tree in self._trees):
            proved = math.inf
        proved = min(proved, task.cutoff, task.least) * (1 - _ROUNDING)
        return max(0.0, proved, min(self._trimmings.bound, task.cutoff) if self._trimmings else 0)

    @property
    def work(self) -> float:
        return self._earlier_work + self._probes.work + sum(s.work for s in self._strategies)

    @property
    def nodes(self) -> int:
        return self._earlier_nodes + self._probes.nodes + sum(s.nodes for s in self._strategies)

    @property
    def done(self) -> float:
        return max((strategy.done for strategy in self._strategies), default=0.0)

    def advance(self) -> None:
        problem, cutoff = self._problem, self._task.cutoff
        long = cutoff < math.inf and self.work + _SCAN * math.prod(problem.X.shape) > _SHORT
        if not self._strategies or (long and self._outdated()):
            self._start(self._outliers(cutoff) if long else self._gone)
        elif long and cutoff < 0.99 * self._examined:
            if (gone := self._outliers(cutoff)).sum() > self._gone.sum():
                self._start(gone)
        elif long and self._alone and self._rivals_are_due():
            self._add_rivals(cutoff)
        elif long and self._trees and _FAVOUR * self._probes.work < self.work - _FIRST_PROBE:
            self._probes.advance(self._trees, cutoff)
        else:
            _whose_turn(self._strategies).advance(cutoff)

    def _outdated(self) -> bool:
        """Whether the point that ordered and scaled the columns has been beaten by a tenth."""
        if self._pool.fit is self._fit or not self._trees:
            return False
        self._fit = self._pool.fit
        return self._problem.objective(self._fit) < 0.9 * self._objective

    def _outliers(self, cutoff: float) -> Mask:
        self._examined = cutoff
        gone = certain_outliers(self._problem, cutoff)
        return gone if gone.sum() > self._gone.sum() else self._gone

    def _start(self, gone: Mask) -> None:
        problem, ended = self._problem, self._strategies
        self._earlier_work += sum(strategy.work for strategy in ended)
        self._earlier_nodes += sum(strategy.nodes for strategy in ended)
        self._gone, self._fit, self._trees, self._trimmings = gone, self._pool.fit, [], None
        self._alone = gone.sum() < problem.trim
        if self._alone:
            self._units = scaled(problem, self._fit, gone, self._task.wanted == BEST_OF_EACH)
            self._objective = self._units.table.unit / self._units.cost_per_objective
            self._trees = [BySupports(self._task, self._units)]
        else:
            self._add_trimmings(self._task.cutoff)

    def _rivals_are_due(self) -> bool:
        table, listing = self._units.table, self._trees[0]
        supports = math.comb(len(table.starts) - 1, table.places)
        if supports <= _FEW_SUPPORTS and table.widths[-1] <= _FEW_COLUMNS:
            return False
        large = supports * len(table.trust) > _LARGE and _remaining(listing) > _LONG / 8
        return large or listing.work > _LONG

    def _add_rivals(self, cutoff: float) -> None:
        self._alone = False
        self._trees.append(ByWeights(self._task, self._units))
        self._add_trimmings(cutoff)

    def _add_trimmings(self, cutoff: float) -> None:
        if trimmings := list_trimmings(self._problem, self._gone, cutoff):
            self._trimmings = ByTrimmings(self._problem, self._pool, self._options, trimmings)
