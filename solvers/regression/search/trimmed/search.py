"""The driver: strategies take turns until one has covered every support."""

import math
import os
from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from pessopt.arrays import Mask
from pessopt.problems.regression import Fit, RegressionProblem
from pessopt.solvers.options import Options
from pessopt.solvers.regression.search.incumbents import NearOptimal, Pool
from pessopt.solvers.regression.search.trimmed.equal_rows import (
    ByEqualRows,
    list_trimmings,
    on_rows,
)
from pessopt.solvers.regression.search.trimmed.outliers import certain_outliers
from pessopt.solvers.regression.search.trimmed.strategies import BySupports, ByWeights, Task
from pessopt.solvers.regression.search.trimmed.support_tree import BEST, BEST_OF_EACH, EVERY
from pessopt.solvers.regression.search.trimmed.table import Scaled, scaled
from pessopt.solvers.regression.search.untrimmed.search import SubsetSearch

_SHORT = 2e6  # the work of a search that ends before any other strategy could be set up
_LARGE = 150_000  # supports times rows; on fewer, the listing usually ends first
_LONG = 1e8  # the work after which it has rivals even so
_SCAN = 100  # times the entries: a search has at least this work ahead of it
_FEW_SUPPORTS, _FEW_COLUMNS = 100, 8  # on these, listing the supports always wins
_FAVOUR = 8  # the likelier strategy gets this many times the other's work
_CORES = os.cpu_count() or 1
_STACKS = 6  # at most: three in the proof, and three in a probe
_ROUNDING = 1e-7  # of the sums behind a bound, generously
_FIRST_PROBE = 1e8  # work, before which hardly anyone would stop the search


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
        self._step, self._budget, self._level = 0.25, _FIRST_PROBE / 10, 0.0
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
            if 2 * spent < self._budget:
                self._step = min(0.3, 2 * self._step)
            self._budget = max(self._budget, 3 * spent)
        elif spent > self._budget:
            self._step, self._budget, self._running = self._step / 2, 2 * self._budget, []


class _OnRows(NamedTuple):
    """A pool that is told which rows its points were fitted to."""

    pool: Pool
    kept: Mask

    @property
    def fit(self) -> Fit:
        return self.pool.fit

    @property
    def cutoff(self) -> float:
        return self.pool.cutoff

    def offer(self, fit: Fit, kept: Mask | None = None) -> None:
        self.pool.offer(fit, self.kept)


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
        self._strategies: list[Strategy] = []
        self._untrimmed: SubsetSearch | None = None  # takes over once the trimmed rows are known
        self._probes, self._earlier_work, self._earlier_nodes = _Probes(), 0.0, 0
        self._fit = pool.fit
        self._units: Scaled

    @property
    def _running(self) -> Sequence[Strategy | SubsetSearch]:
        return [self._untrimmed] if self._untrimmed else self._strategies

    @property
    def open(self) -> bool:
        return self._task.cutoff > 0 and all(part.open for part in self._running)

    @property
    def bound(self) -> float:
        task, proved = self._task, self._probes.bound
        if not all(strategy.open for strategy in self._strategies):
            proved = math.inf
        proved = min(proved, task.cutoff, task.least) * (1 - _ROUNDING)
        return max(0.0, proved, min(self._untrimmed.bound, task.cutoff) if self._untrimmed else 0)

    @property
    def work(self) -> float:
        return self._earlier_work + self._probes.work + sum(part.work for part in self._running)

    @property
    def nodes(self) -> int:
        return self._earlier_nodes + self._probes.nodes + sum(part.nodes for part in self._running)

    @property
    def done(self) -> float:
        return max((part.done for part in self._running), default=0.0)

    def advance(self) -> None:
        cutoff, strategies = self._task.cutoff, self._strategies
        long = cutoff < math.inf and self.work + _SCAN * math.prod(self._problem.X.shape) > _SHORT
        if self._untrimmed:
            self._untrimmed.advance()
        elif not strategies or (long and self._outdated()):
            self._start(self._outliers(cutoff) if long else self._gone)
        elif long and cutoff < 0.99 * self._examined:
            if (gone := self._outliers(cutoff)).sum() > self._gone.sum():
                self._start(gone)
        elif long and len(strategies) == 1 and self._rivals_are_due():
            strategies.append(ByWeights(self._task, self._units))
            if trimmings := list_trimmings(self._problem, self._gone, cutoff):
                strategies.append(ByEqualRows(self._task, self._units, trimmings))
        elif long and _FAVOUR * self._probes.work < self.work - _FIRST_PROBE:
            trees = [tree for tree in strategies if isinstance(tree, BySupports | ByWeights)]
            self._probes.advance(trees, cutoff)
        else:
            _whose_turn(strategies).advance(cutoff)

    def _outdated(self) -> bool:
        """Whether the point that ordered and scaled the columns has been beaten by a tenth."""
        if self._pool.fit is self._fit:
            return False
        self._fit, units = self._pool.fit, self._units
        cost = self._problem.objective(self._fit) * units.cost_per_objective
        return cost < 0.9 * units.table.unit

    def _outliers(self, cutoff: float) -> Mask:
        self._examined = cutoff
        gone = certain_outliers(self._problem, self._pool.fit, cutoff)
        return gone if gone.sum() > self._gone.sum() else self._gone

    def _start(self, gone: Mask) -> None:
        problem, ended = self._problem, self._strategies
        self._earlier_work += sum(strategy.work for strategy in ended)
        self._earlier_nodes += sum(strategy.nodes for strategy in ended)
        self._gone, self._fit = gone, self._pool.fit
        if gone.sum() < problem.trim:
            self._units = scaled(problem, self._fit, gone, self._task.wanted == BEST_OF_EACH)
            self._strategies = [BySupports(self._task, self._units)]
        else:
            pool, self._strategies = _OnRows(self._pool, ~gone), []
            self._untrimmed = SubsetSearch(on_rows(problem, ~gone), pool, self._options)

    def _rivals_are_due(self) -> bool:
        table, listing = self._units.table, self._strategies[0]
        supports = math.comb(len(table.starts) - 1, table.places)
        if supports <= _FEW_SUPPORTS and table.widths[-1] <= _FEW_COLUMNS:
            return False
        large = supports * len(table.trust) > _LARGE and _remaining(listing) > _LONG / 8
        return large or listing.work > _LONG
