"""A shortlist of supports for rows that repeat, where the ways to trim are few.

Rows with equal features share one prediction, so their kept targets are neighbours in sorted
order. A log with one start state has only as many such *classes* as actions at its first step.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from pessopt.arrays import Array, Index, Mask
from pessopt.problems.regression import RELATIVE_GAP, Fit, RegressionProblem
from pessopt.solvers.regression.search.incumbents import BestSupports, Pool
from pessopt.solvers.regression.search.trimmed.table import Scaled
from pessopt.solvers.regression.search.untrimmed.gram import Family, Gram, gram_of
from pessopt.solvers.regression.search.untrimmed.leaves import Leaves
from pessopt.solvers.regression.search.untrimmed.listing import Listing, gram_work

_MAX_WINDOWS = 20_000  # over all classes; listing more takes longer than a slice of work
_MAX_TRIMMINGS = 5000
_MAX_CLASSES = 64
_CANDIDATES = 50  # for the reference, of least scatter
_MAX_COLUMNS = 2048  # in one Gram matrix
_SLICE = 1e7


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


class _Shortlist(Leaves):
    """Collects the supports that the listing would fit."""

    def __init__(self, problem: RegressionProblem, fit: Fit) -> None:
        super().__init__(problem, BestSupports(problem, fit, 2))  # whose cutoff stays infinite
        self.supports: list[Index] = []

    def settle(self, groups: Index) -> float:
        self.supports.append(groups)
        return 1e4


class EqualRows(Listing):
    """Lists the supports with no trimming, on one set of kept rows and with a wider cutoff."""

    def __init__(
        self, problem: RegressionProblem, pool: Pool, units: Scaled, trimmings: list[Trimming]
    ) -> None:
        fit = pool.fit
        self._scatters, _, self._weights, self._means = map(np.array, zip(*trimmings, strict=True))
        self._n, candidates = len(problem.y), trimmings[:_CANDIDATES]
        self._reference = min(candidates, key=lambda rows: self._widened(rows, pool.cutoff))
        fixed = on_rows(problem, self._reference.kept)
        self._shortlist = _Shortlist(fixed, fit)
        self._group = {int(g): k for k, g in enumerate(units.groups[units.table.starts[:-1]])}

        def gram(family: Family) -> tuple[Gram, float]:
            made = gram_of(fixed, family, fit, keep_ties=True)
            return made, gram_work(fixed, len(made.lengths))

        root = Family(problem.forced_groups, np.array(sorted(self._group)))
        super().__init__(self._shortlist, gram, root, _MAX_COLUMNS)

    def shortlist(self, cutoff: float) -> Iterator[list[int]]:
        self.ceiling, limit = self._widened(self._reference, cutoff), self.work + _SLICE
        while self.open and self.work < limit:
            self.advance()
        while self._shortlist.supports:
            yield [self._group[g] for g in self._shortlist.supports.pop() if g in self._group]

    def _widened(self, reference: Trimming, cutoff: float) -> float:
        """A cutoff on the reference's rows that every support below `cutoff` on any rows meets.

        Beyond the scatter, a cost is a squared norm of the means' residuals and of the weights.
        Other class sizes scale that norm by at most `stretch`, and other means move it by `shift`.
        """
        stretch = (reference.weights / np.maximum(self._weights, 1e-100)).max(axis=1, initial=1)
        shift = np.sqrt((self._means - reference.means) ** 2 @ reference.weights)
        norm = np.sqrt(stretch * np.maximum(self._n * cutoff - self._scatters, 0)) + shift
        return float(reference.scatter + norm.max() ** 2) / self._n * (1 + RELATIVE_GAP)


def on_rows(problem: RegressionProblem, kept: Mask) -> RegressionProblem:
    """The problem with its trimmed rows fixed. Objectives keep their units."""
    weights = np.where(kept, 1.0 if problem.row_weights is None else problem.row_weights, 0.0)
    return replace(problem, trim=0, row_weights=weights)
