"""Which exact search a problem gets."""

from pessopt.errors import require
from pessopt.problems.regression import RegressionProblem
from pessopt.solvers.options import Options
from pessopt.solvers.regression.search.incumbents import SLACK, BestSupports, ExactSearch, Pool


def exact_search(problem: RegressionProblem, pool: Pool, options: Options) -> ExactSearch:
    """Each is imported only when it is needed."""
    if problem.trim == 0:
        from pessopt.solvers.regression.search.untrimmed.search import SubsetSearch

        return SubsetSearch(problem, pool, options)
    return _ByPlans(problem, pool, options)


class _ByPlans:
    def __init__(self, problem: RegressionProblem, pool: Pool, options: Options) -> None:
        plain = not (problem.include or problem.groups) and problem.row_weights is None
        require(plain and options.best == 1, "with `trim`, the search takes no side constraints")
        self._problem, self._pool = problem, pool
        self._start()

    def _start(self) -> None:
        from pessopt.solvers.regression.search.design import scaled
        from pessopt.solvers.regression.search.search import Search, Space

        self._first = self._promised = self._pool.cutoff
        self._scaled = scaled(self._problem, self._pool.fit)
        self._keep = not isinstance(self._pool, BestSupports)
        self._search = Search(Space(self._scaled, self._pool.fit), map, self._keep)

    open = property(lambda self: self._search.open and self._pool.cutoff > 0)  # type: ignore[assignment]
    nodes = property(lambda self: self._search.nodes)
    work = property(lambda self: self._search.work)
    done = property(lambda self: self._search.done)

    @property
    def bound(self) -> float:
        units = self._scaled.cost_per_objective
        return 0.0 if self.open else self._search.bound(self._cutoff * units) / units

    @property
    def _cutoff(self) -> float:
        return min(self._pool.cutoff, self._promised)

    def advance(self) -> None:
        from pessopt.solvers.regression.search.prover import read_leaf

        if self._pool.cutoff < 0.9 * self._first and self.work < 1e8:
            self._start()
        units = self._scaled.cost_per_objective
        for node in self._search.advance(self._cutoff * units):
            leaf = read_leaf(self._scaled.design, node)
            self._pool.offer(self._scaled.fit(leaf.columns, leaf.weights), leaf.kept)
            if not self._keep:
                self._promised = min(self._promised, leaf.cost / units * (1 - SLACK))
