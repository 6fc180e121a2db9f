"""Lists the supports below a cutoff, by walking through Gram matrices."""

import math
from collections.abc import Callable, Iterator
from itertools import combinations

import numpy as np

from pessopt.problems.regression import RegressionProblem
from pessopt.solvers.regression.search.untrimmed.gram import Family, Gram
from pessopt.solvers.regression.search.untrimmed.leaves import Leaves
from pessopt.solvers.regression.search.untrimmed.walk import (
    CHOSEN,
    DEPTH,
    ENTERING,
    FIRST,
    LAST,
    NODES,
    PHASE,
    REPORTED,
    TALLY,
    WORK,
    Walk,
    advance,
)

_SLICE = 5_000_000
_SINGLE_PLACE_COLUMNS = 256  # with one place, a wider Gram matrix is nearly all waste


def gram_work(problem: RegressionProblem, columns: int) -> float:
    return 1.5e5 + columns * (len(problem.y) * (6 + columns / 30) + 4 * columns)


class Listing:
    """Settles every support of a family that may cost less than the pool's cutoff and `ceiling`."""

    def __init__(
        self,
        leaves: Leaves,
        gram_of: Callable[[Family], tuple[Gram, float]],
        family: Family,
        most_columns: int,
        ceiling: float = math.inf,
    ) -> None:
        self._leaves, self._gram_of, self._most_columns = leaves, gram_of, most_columns
        self.ceiling, self.work, self.nodes, self.open = ceiling, 0.0, 0, True
        self._outermost: Walk | None = None
        self._parts_done, self._parts = 0, 1
        self._steps = self._list(family)

    @property
    def cutoff(self) -> float:
        return min(self.ceiling, self._leaves.pool.cutoff)

    @property
    def done(self) -> float:
        """The share of the supports that are behind it."""
        left, walk = 1.0, self._outermost
        if walk is not None:
            places, depth = len(walk.candidates) - 1, int(walk.tally[DEPTH])
            ahead = sum(math.comb(walk.path[LAST, k], places - k) for k in range(depth + 1))
            bounded = depth + 1 - int(walk.tally[PHASE] == ENTERING)
            ahead -= sum(math.comb(walk.path[FIRST, k], places - k) for k in range(bounded))
            left = ahead / math.comb(walk.candidates.shape[1], places)
        return (self._parts_done + 1 - left) / self._parts

    def advance(self) -> None:
        self.open = next(self._steps, False)

    def _list(self, family: Family) -> Iterator[bool]:
        problem = self._leaves.problem
        places = problem.sparsity - len(family.fixed)
        if places == 0 or len(family.candidates) <= places:
            self.nodes += 1
            self.work += self._leaves.settle(np.append(family.fixed, family.candidates[:places]))
            return
        outermost = self._outermost is None
        columns = problem.group_sizes[family.candidates].sum()
        most = _SINGLE_PLACE_COLUMNS if places == 1 else self._most_columns
        count = 1 if columns <= most else min(-(-columns * places // most), len(family.candidates))
        if count == 1:
            yield from self._walk(family, outermost)
            return
        # A support touches no more blocks of candidates than it has places.
        self._parts = math.comb(count, places) if outermost else self._parts
        for blocks in combinations(np.array_split(family.candidates, count), places):
            yield from self._walk(Family(family.fixed, np.concatenate(blocks)), outermost)
            self._parts_done += outermost
            yield True

    def _walk(self, family: Family, outermost: bool) -> Iterator[bool]:
        gram, work = self._gram_of(family)
        self.work += work
        (fixed, groups), walk = gram.family, _first_step(gram)
        tally, arrays = walk.tally, (*gram.tables, *walk)
        if outermost:
            self._outermost = walk
        while tally[DEPTH] >= 0:
            tally[WORK] = tally[NODES] = tally[REPORTED] = 0
            advance(*arrays, self.cutoff / gram.unit, _SLICE)
            self.work, self.nodes = self.work + int(tally[WORK]), self.nodes + int(tally[NODES])
            depth = tally[DEPTH]
            if tally[REPORTED]:  # projecting the chosen columns out of the data restores the digits
                chosen = np.append(fixed, groups[walk.path[CHOSEN, :depth]])
                rest = np.sort(walk.candidates[depth, : walk.path[LAST, depth]])
                yield from self._list(Family(chosen, groups[rest]))
            if depth >= 0:
                yield True


def _first_step(gram: Gram) -> Walk:
    (places, count), m = gram.tables.discs.shape, len(gram.tables.products) - 1
    levels = 1 + min(m, max(gram.tables.widest, places * np.diff(gram.tables.starts).max()))
    walk = Walk(
        np.zeros(TALLY, np.int64),
        np.full((3, places + 1), count),
        np.empty((places + 1, count), np.int64),
        np.empty((3, m + 1), np.int64),
        np.empty((3, levels, m)),
        np.empty((3, m)),
    )
    walk.candidates[0] = np.arange(count)[::-1]
    return walk
