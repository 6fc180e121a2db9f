"""Which exact search a problem gets."""

from pessopt.problems.regression import RegressionProblem
from pessopt.solvers.options import Options
from pessopt.solvers.regression.search.incumbents import ExactSearch, Pool


def exact_search(problem: RegressionProblem, pool: Pool, options: Options) -> ExactSearch:
    """Each is imported only when it is needed."""
    if problem.trim == 0:
        from pessopt.solvers.regression.search.untrimmed.search import SubsetSearch

        return SubsetSearch(problem, pool, options)
    from pessopt.solvers.regression.search.trimmed.search import TrimmedSearch

    return TrimmedSearch(problem, pool, options)
