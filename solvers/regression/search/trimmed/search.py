"""The driver: strategies take turns until one has covered every support."""

import math
import os
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from pessopt.arrays import Mask
from pessopt.problems.regression import Fit, RegressionProblem
from pessopt.solvers.options import Options
from pessopt.solvers.regression.search.incumbents import NearOptimal, Pool, Search
from pessopt.solvers.regression.search.ladder import Ladder
from pessopt.solvers.regression.search.trimmed.equal_rows import EqualRows, list_trimmings, on_rows
from pessopt.solvers.regression.search.trimmed.outliers import certain_outliers
from pessopt.solvers.regression.search.trimmed.strategies import (
    BySupports,
    Shortlisted,
    Task,
    WeightTree,
)
from pessopt.solvers.regression.search.trimmed.support_tree import BEST, BEST_OF_EACH, EVERY
from pessopt.solvers.regression.search.trimmed.table import Scaled, scaled
from pessopt.solvers.regression.search.untrimmed.search import SubsetSearch

_SHORT = 2e6  # the work of a search that ends before any other strategy could be set up
_LARGE = 150_000  # supports times rows; on fewer, the listing usually ends first
_LONG = 1e8  # the work after which it has rivals even so
_SCAN = 100  # times the entries: a search has at least this work ahead of it
_FEW_SUPPORTS, _FEW_COLUMNS = 100, 8  # on these, listing the supports always wins
_LEAST_SHARE, _MOST_SHARE = 1 / 8, 64  # the rivals' work, as a multiple of the listing's
_CORES = os.cpu_count() or 1
_STACKS = 6  # at most: three in the proof, and three in the ladder
_ROUNDING = 1e-7  # of the sums behind a bound, generously
_LADDER_SHARE = 1 / 16  # of the work; the bound grows only with the logarithm of its part
_FIRST_RUNG = 1e8  # work, before which hardly anyone would stop the search


def _remaining(search: Search) -> float:
    return search.work * (1 - search.done) / max(search.done, 1e-100)


@dataclass(eq=False)
class _Race:
    """The first runner knows its pace. The others are favoured until they have had their chance."""

    runners: list[Search]

    @property
    def open(self) -> bool:
        return all(runner.open for runner in self.runners)

    @property
    def work(self) -> float:
        return sum(runner.work for runner in self.runners)

    @property
    def nodes(self) -> int:
        return sum(runner.nodes for runner in self.runners)

    @property
    def done(self) -> float:
        return max((runner.done for runner in self.runners), default=0.0)

    def advance(self) -> None:
        first, *others = self.runners
        if others:
            spent = self.work - first.work
            share = min(max(_remaining(first) / (8 * spent + 1), _LEAST_SHARE), _MOST_SHARE)
            if spent < share * first.work:
                first = min(others, key=lambda other: other.work)
        first.advance()


@dataclass(eq=False)
class _Rung(_Race):
    task: Task
    ceiling: float

    def advance(self) -> None:
        self.task.ceiling = min(self.task.ceiling, self.ceiling)
        super().advance()
        self.ceiling = min(self.task.cutoff, self.task.least)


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
        self._race, self._earlier_work, self._earlier_nodes = _Race([]), 0.0, 0
        self._untrimmed: SubsetSearch | None = None  # takes over once the trimmed rows are known
        self._ladder, self._fit = Ladder(self._under), pool.fit
        self._units: Scaled

    @property
    def open(self) -> bool:
        return self._task.cutoff > 0 and self._race.open

    @property
    def bound(self) -> float:
        task = self._task
        proved = self._ladder.bound if self._race.open or self._untrimmed else math.inf
        proved = min(proved, task.cutoff, task.least) * (1 - _ROUNDING)
        return max(0.0, proved, min(self._untrimmed.bound, task.cutoff) if self._untrimmed else 0)

    @property
    def work(self) -> float:
        return self._earlier_work + self._ladder.work + self._race.work

    @property
    def nodes(self) -> int:
        return self._earlier_nodes + self._ladder.nodes + self._race.nodes

    @property
    def done(self) -> float:
        return self._race.done

    def advance(self) -> None:
        cutoff, runners, work = self._task.cutoff, self._race.runners, self.work
        long = cutoff < math.inf and work + _SCAN * math.prod(self._problem.X.shape) > _SHORT
        long &= self._untrimmed is None
        if not runners or (long and self._outdated()):
            self._start(self._outliers(cutoff) if long else self._gone)
        elif long and cutoff < 0.99 * self._examined:
            if (gone := self._outliers(cutoff)).sum() > self._gone.sum():
                self._start(gone)
        elif long and len(runners) == 1 and self._rivals_are_due():
            runners += self._rivals(self._task)
        elif long and self._ladder.work < _LADDER_SHARE * (work - _FIRST_RUNG):
            self._ladder.advance(cutoff)
        else:
            self._race.advance()

    def _rivals(self, task: Task) -> list[Search]:
        problem, units = self._problem, self._units
        rivals: list[Search] = [Shortlisted(task, units, WeightTree(task, units))]
        if trimmings := list_trimmings(problem, self._gone, task.cutoff):
            rivals.append(Shortlisted(task, units, EqualRows(problem, task.pool, units, trimmings)))
        return rivals

    def _under(self, ceiling: float) -> _Rung:
        task = replace(self._task, ceiling=ceiling)
        rivals = self._rivals(task) if len(self._race.runners) > 1 else []
        return _Rung([BySupports(task, self._units), *rivals], task, ceiling)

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
        problem = self._problem
        self._earlier_work += self._race.work
        self._earlier_nodes += self._race.nodes
        self._gone, self._fit = gone, self._pool.fit
        if gone.sum() < problem.trim:
            self._units = scaled(problem, self._fit, gone, self._task.wanted == BEST_OF_EACH)
            self._race = _Race([BySupports(self._task, self._units)])
        else:
            pool = _OnRows(self._pool, ~gone)
            self._untrimmed = SubsetSearch(on_rows(problem, ~gone), pool, self._options)
            self._race = _Race([self._untrimmed])

    def _rivals_are_due(self) -> bool:
        table, listing = self._units.table, self._race.runners[0]
        supports = math.comb(len(table.starts) - 1, table.places)
        if supports <= _FEW_SUPPORTS and table.widths[-1] <= _FEW_COLUMNS:
            return False
        large = supports * len(table.trust) > _LARGE and _remaining(listing) > _LONG / 8
        return large or listing.work > _LONG
