"""Where the searches send the supports that their bounds leave open."""

import math

import numpy as np

from pessopt.arrays import Index
from pessopt.problems.regression import RegressionProblem
from pessopt.solvers.regression.refit import best_fit
from pessopt.solvers.regression.search.incumbents import Pool

_REMEMBERED = 100_000


class Leaves:
    """Fits each support once, from the data, and offers it to the pool."""

    def __init__(self, problem: RegressionProblem, pool: Pool) -> None:
        self.problem, self.pool = problem, pool
        self.bound = math.inf  # on the supports fitted so far
        self._seen: set[bytes] = set()

    def settle(self, groups: Index) -> float:
        """Returns the work that it took."""
        groups = np.sort(groups)
        if groups.tobytes() in self._seen:
            return 5e3
        if len(self._seen) == _REMEMBERED:
            self._seen.clear()
        self._seen.add(groups.tobytes())
        fit, bound = best_fit(self.problem, groups)
        self.bound = min(self.bound, bound)
        if bound < self.pool.cutoff:
            self.pool.offer(fit)
        return 1e5 + len(self.problem.y) * (len(groups) + 2) * (30.0 + len(groups))
