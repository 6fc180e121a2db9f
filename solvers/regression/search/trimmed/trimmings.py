"""The search with no trimming, run on each way to trim, where those ways are few.

Rows with equal features share one prediction, so their kept targets are neighbours in sorted
order. A log with one start state has only as many such *classes* as actions at its first step.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from pessopt.arrays import Array, Index, Mask
from pessopt.problems.regression import RELATIVE_GAP, Fit, RegressionProblem
from pessopt.solvers.options import Options
from pessopt.solvers.regression.search.incumbents import Pool
from pessopt.solvers.regression.search.untrimmed.search import SubsetSearch

_MAX_WINDOWS = 20_000  # over all classes; listing more takes longer than a slice of work
_MAX_TRIMMINGS = 5000
_MAX_CLASSES = 64
_START_WORK = 5e5  # of one search with no trimming


class Trimming(NamedTuple):
    """One way to trim, and the kept rows of each class."""

    scatter: float  # N times the objective within the classes, which no fit can remove
    kept: Mask
    weights: Array
    means: Array


def list_trimmings(problem: RegressionProblem, gone: Mask, cutoff: float) -> list[Trimming]:
    """Every way to trim the rows that are not `gone` whose scatter is below the cutoff.

    The list is empty if there are too many, and otherwise starts with the least scatter.
    """
    n, trim = len(problem.y), int(problem.trim - gone.sum())
    if trim == 0:
        return [Trimming(0.0, ~gone, np.ones(1), np.zeros(1))]
    X, scale, by_features = problem.X.dense(), problem.row_scale, dict[bytes, list[int]]()
    for row in np.flatnonzero(~gone)[np.argsort(problem.y[~gone], kind="stable")]:
        by_features.setdefault(X[row].tobytes() + scale[row].tobytes(), []).append(row)
        if len(by_features) > _MAX_CLASSES:
            return []
    classes = [np.array(rows) for rows in by_features.values()]
    count = sum(math.comb(min(trim, len(rows)) + 2, 2) for rows in classes)
    if 2 * len(classes) > n or count > _MAX_WINDOWS:
        return []
    windows = [_windows(problem, rows, trim) for rows in classes]
    least = np.full((len(classes) + 1, trim + 1), math.inf)  # from each class on, by rows trimmed
    least[-1, 0] = 0
    for at in reversed(range(len(classes))):
        for scatter, dropped, _ in windows[at]:
            rest = scatter + least[at + 1, : trim + 1 - dropped]
            least[at, dropped:] = np.minimum(least[at, dropped:], rest)

    def choices(at: int, left: int, room: float) -> Iterator[list[Index]]:
        if at == len(classes):
            yield []
            return
        for scatter, dropped, rows in windows[at]:
            if dropped <= left and scatter + least[at + 1, left - dropped] < room:
                yield from (
                    [rows, *rest] for rest in choices(at + 1, left - dropped, room - scatter)
                )

    chosen = list(islice(choices(0, trim, n * cutoff * (1 + RELATIVE_GAP)), _MAX_TRIMMINGS + 1))
    trimmings = [_trimming(problem, rows) for rows in chosen if len(chosen) <= _MAX_TRIMMINGS]
    return sorted(trimmings, key=lambda trimming: trimming.scatter)


def _summary(problem: RegressionProblem, rows: Index) -> tuple[float, float, float]:
    """The scatter, weight and mean of rows of one class."""
    if len(rows) == 0:
        return 0.0, 0.0, 0.0
    y, weight = problem.y[rows] - problem.y[rows[0]], problem.row_scale[rows[0]] ** 2
    mean = y.sum() / len(y)
    return weight * (y - mean) @ (y - mean), weight * len(y), mean + problem.y[rows[0]]


def _windows(problem: RegressionProblem, rows: Index, trim: int) -> list[tuple[float, int, Index]]:
    """Each run of neighbours that can be kept: its scatter, the number dropped, and its rows."""
    runs = {
        problem.y[run].tobytes(): run
        for dropped in range(min(trim, len(rows)) + 1)
        for below in range(dropped + 1)
        for run in [rows[below : len(rows) - dropped + below]]
    }
    return [(_summary(problem, run)[0], len(rows) - len(run), run) for run in runs.values()]


def _trimming(problem: RegressionProblem, runs: list[Index]) -> Trimming:
    scatters, weights, means = np.transpose([_summary(problem, run) for run in runs])
    kept = np.zeros(len(problem.y), bool)
    kept[np.concatenate(runs)] = True
    return Trimming(float(scatters.sum()), kept, weights, means)


@dataclass(frozen=True, eq=False)
class _OnRows:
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


class ByTrimmings:
    def __init__(
        self, problem: RegressionProblem, pool: Pool, options: Options, trimmings: list[Trimming]
    ) -> None:
        self._problem, self._pool, self._options = problem, pool, options
        self._waiting, self._count = trimmings[::-1], len(trimmings)
        self._finished_work, self._finished_nodes, self._least = 0.0, 0, math.inf
        self._start()

    @property
    def open(self) -> bool:
        return bool(self._waiting) or self._searching

    @property
    def work(self) -> float:
        return self._finished_work + self._search.work

    @property
    def nodes(self) -> int:
        return self._finished_nodes + self._search.nodes

    @property
    def done(self) -> float:
        return 1 - (len(self._waiting) + 1 - self._search.done) / self._count

    @property
    def bound(self) -> float:
        waiting = self._waiting[-1].scatter / len(self._problem.y) if self._waiting else math.inf
        return min(self._least, max(self._search.bound, self._scatter), waiting)

    def advance(self, cutoff: float) -> None:
        if self._searching:
            self._search.advance()
            return
        n, proved = len(self._problem.y), max(self._search.bound, self._scatter)
        unbeaten = [
            t for t in self._waiting if _least_cost(t, self._current, n * proved) < n * cutoff
        ]
        self._least = min(self._least, proved, cutoff)
        self._finished_work += 2e4 * len(self._waiting)
        self._waiting = unbeaten
        if self._waiting:
            self._finished_work, self._finished_nodes = self.work + _START_WORK, self.nodes
            self._start()

    @property
    def _searching(self) -> bool:
        return self._search.open and self._scatter < self._pool.cutoff

    def _start(self) -> None:
        problem, self._current = self._problem, self._waiting.pop()
        self._scatter, kept = self._current.scatter / len(problem.y), self._current.kept
        weights = np.where(kept, 1.0 if problem.row_weights is None else problem.row_weights, 0.0)
        fixed = replace(problem, trim=0, row_weights=weights)
        self._search = SubsetSearch(fixed, _OnRows(self._pool, kept), self._options)


def _least_cost(trimming: Trimming, known: Trimming, cost: float) -> float:
    """A bound for `trimming`, if no point costs less than `cost` on the `known` one.

    Beyond the scatter, a cost is a squared norm of the means' residuals and of the weights. Other
    class sizes scale that norm by at most `stretch`, and other means move it by `shift`.
    """
    stretch = max(1.0, (known.weights / np.maximum(trimming.weights, 1e-100)).max())
    shift = math.sqrt(known.weights @ (trimming.means - known.means) ** 2)
    norm = math.sqrt(max(0.0, cost - known.scatter)) - shift
    return float(trimming.scatter + max(0.0, norm) ** 2 / stretch) * (1 - 1e-9)
