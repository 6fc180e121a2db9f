"""The search with no trimming: a listing and a perspective tree take turns, until either ends.

The listing is quick where few features are allowed or the columns are few. The tree is quick where
the ridge is strong or the rows far outnumber the columns. Neither's pace can be told in advance.
"""

import math
from bisect import bisect_left

import numpy as np

from pessopt.problems.regression import Fit, RegressionProblem
from pessopt.solvers.options import Options
from pessopt.solvers.regression.search.incumbents import Pool
from pessopt.solvers.regression.search.ladder import Ladder
from pessopt.solvers.regression.search.untrimmed.gram import Family, Gram, ball_binds, gram_of
from pessopt.solvers.regression.search.untrimmed.leaves import Leaves
from pessopt.solvers.regression.search.untrimmed.listing import Listing, gram_work
from pessopt.solvers.regression.search.untrimmed.perspective import PerspectiveTree
from pessopt.solvers.regression.search.untrimmed.quadratics import (
    Quadratic,
    RidgeOnly,
    spare_curvature,
)

_MOST_COLUMNS = 4096  # in one Gram matrix, which takes about a second to form
_SHORT = 8e6  # the work of a listing that no tree would beat
_EVEN = 2.5e7  # the work that each gets before the quicker one is favoured
_FAVOUR = 8


def tree_comes_first(problem: RegressionProblem, fit: Fit) -> bool:
    """Whether a listing is dear, and the ridge pulls on each weight nearly as hard as noise.

    The relaxation is then sparse. On the benchmark's wide designs the tree needs tens of nodes
    above a fifth of the noise's largest pull, and thousands below a twentieth.
    """
    n, d = problem.X.shape
    if problem.trim or problem.ridge == 0:
        return False
    if gram_work(problem, d) < _SHORT / 10 and math.comb(d, max(problem.sparsity - 1, 0)) < _SHORT:
        return False  # the listing fills a support's last place without a node
    sizes = problem.by_group(fit.weights**2)
    sizes[problem.forced_groups] = 0
    weakest = sizes[sizes > 0].min(initial=np.inf)
    residuals = (problem.y - fit.intercept - problem.X.times(fit.weights)) * problem.row_scale
    noise = 2 * math.log(d) * np.partition(problem.column_norms, d // 2)[d // 2] / n
    return bool((n * problem.ridge) ** 2 * weakest > 0.1**2 * noise * (residuals @ residuals))


class SubsetSearch:
    """An `ExactSearch` for problems that trim no rows."""

    def __init__(self, problem: RegressionProblem, pool: Pool, options: Options) -> None:
        self._problem, self._pool, self._options = problem, pool, options
        self._leaves, self._memory = Leaves(problem, pool), options.memory_limit * 1e9 / 2
        self._most = max(64, min(_MOST_COLUMNS, math.isqrt(int(min(self._memory, 1e12)) // 32)))
        candidates = np.delete(np.arange(problem.group_count), problem.forced_groups)
        self._root = Family(problem.forced_groups, candidates[: None if problem.l1 else 0])
        self._gram: Gram | None = None
        self._listing = self._listed(math.inf)
        self._ladder = Ladder(self._listed)
        self._tree: PerspectiveTree | None = None
        self._history: list[tuple[float, float]] = []  # the tree's bound and work
        self._retired = (0.0, 0.0, 0)  # an earlier tree's bound, work and nodes
        self._planted = self._spared = False
        gram = gram_work(problem, min(problem.X.shape[1], self._most))
        first = tree_comes_first(problem, pool.fit)
        self._lead = max(2 * gram, _SHORT) if first else -_SHORT  # the tree's head start

    @property
    def open(self) -> bool:
        return self._listing.open and self._pool.cutoff > 0 and (not self._tree or self._tree.open)

    @property
    def bound(self) -> float:
        if not self.open:
            return min(self._pool.cutoff, self._leaves.bound)
        tree = self._tree.bound if self._tree else 0.0
        proved = max(self._ladder.bound, tree, self._retired[0])
        return min(proved, self._pool.cutoff, self._leaves.bound)

    @property
    def nodes(self) -> int:
        tree = self._tree.nodes if self._tree else 0
        return self._listing.nodes + self._ladder.nodes + tree + self._retired[2]

    @property
    def work(self) -> float:
        return self._listing.work + self._ladder.work + self._tree_work + self._retired[1]

    @property
    def done(self) -> float:
        """For the tree, assumes that each doubling of the work raises the bound equally."""
        if len(self._history) < 2:
            return self._listing.done
        earlier, (bound, work) = self._history[len(self._history) // 4], self._history[-1]
        spans = (self._pool.cutoff - bound) / max(bound - earlier[0], 1e-300)
        return max(self._listing.done, math.pow(earlier[1] / work, max(spans, 0.0)))

    def advance(self) -> None:
        listing, ladder = self._listing, self._ladder
        if not self._planted and listing.work + self._lead > 0:
            self._plant()
        if self._gram and not self._spared and listing.work > self._eigen_work + _SHORT:
            self._replant(self._gram)
        if not self.open:
            return
        if self._tree and self._tree_work - max(self._lead, 0) < self._share * listing.work:
            self._tree.advance()
            self._history.append((self._tree.bound, self._tree.work))
        elif _FAVOUR * ladder.work < listing.work - _SHORT and self._pool.cutoff < math.inf:
            ladder.advance(self._pool.cutoff)
        else:
            listing.advance()

    @property
    def _tree_work(self) -> float:
        return self._tree.work if self._tree else 0.0

    @property
    def _eigen_work(self) -> float:
        return float(self._problem.X.shape[1] ** 3 / 2)

    @property
    def _share(self) -> float:
        """The tree's work for each of the listing's. A bound proved with less work earns more."""
        ladder = self._ladder
        if min(self._listing.work, self._tree_work) < _EVEN:
            return 1.0
        at = bisect_left(self._history, (ladder.bound, 0.0))
        if at == len(self._history):
            return 1 / _FAVOUR if ladder.work < self._tree_work else 1.0
        return _FAVOUR if self._history[at][1] < 2 * ladder.work else 1.0

    def _plant(self) -> None:
        problem, self._planted = self._problem, True
        ridge, fit = problem.ridge, self._pool.fit
        if ball_binds(problem, fit) and problem.l1 > 0:  # too small a ridge to open a gap
            ridge = max(ridge, 1e-7 * problem.objective(fit) / problem.l1**2)
        if ridge > 0:
            self._grow(RidgeOnly(problem, ridge), len(problem.y))

    def _replant(self, gram: Gram) -> None:
        """Start a new tree, if the Gram matrix can spare a good deal more than the ridge."""
        problem, self._spared = self._problem, True
        columns = problem.columns_of(gram.family.candidates)
        tall = len(columns) < len(problem.y)
        spare = spare_curvature(gram, self._options.best > 1) if tall else None
        if spare is not None and spare.ridge >= 1.5 * len(problem.y) * problem.ridge:
            if self._tree:
                self._retired = (self._tree.bound, self._tree.work, self._tree.nodes)
            self._grow(spare, len(columns))
            self._lead = 0.0

    def _grow(self, quadratic: Quadratic, rows: int) -> None:
        pricing = rows * self._problem.X.shape[1] / 15
        self._tree = PerspectiveTree(self._leaves, quadratic, self._most, self._memory, pricing)
        self._history = []

    def _listed(self, ceiling: float) -> Listing:
        return Listing(self._leaves, self._gram_of, self._root, self._most, ceiling)

    def _gram_of(self, family: Family) -> tuple[Gram, float]:
        """The root's is shared, and is left out of the work, so that `auto` judges the walk."""
        problem, keep_ties = self._problem, self._options.best > 1
        if family is self._root:
            self._gram = self._gram or gram_of(problem, family, self._pool.fit, keep_ties)
            return self._gram, 0.0
        gram = gram_of(problem, family, self._pool.fit, keep_ties)
        return gram, gram_work(problem, len(gram.lengths))
