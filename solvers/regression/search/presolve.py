"""Bounds on the weights of every near-optimal fit, for the Pyomo models."""

from dataclasses import dataclass

import numpy as np

from pessopt.arrays import Array
from pessopt.clock import Clock
from pessopt.models.box import Box
from pessopt.problems.regression import RELATIVE_GAP, Fit, RegressionProblem
from pessopt.solvers.options import Options
from pessopt.solvers.regression.refit import Factored
from pessopt.solvers.regression.search.exact import exact_search
from pessopt.solvers.regression.search.incumbents import Incumbent, NearOptimal

_MARGIN = 1.02  # fits this close to the best stay in, which leaves a solver room for tolerances
_WORK = 3e9
_MAX_POINTS = 2000


@dataclass(frozen=True, eq=False)
class Presolved:
    """The bounds hold for `start` and for an optimum. They are infinite where nothing is known."""

    start: Fit
    weights: Box
    intercept: tuple[float, float]


def presolve(problem: RegressionProblem, start: Fit, clock: Clock) -> Presolved:
    """List the supports and rows that come near the optimum, if that is quick; box their fits."""
    d, pool = problem.X.shape[1], NearOptimal(problem, start, _MARGIN)
    low, high = np.full(d + 1, -np.inf), np.full(d + 1, np.inf)
    if pool.objective > problem.tolerance(pool.objective) and _listed(problem, pool, clock):
        start = pool.fit
        low = high = np.append(start.weights, start.intercept)
        for point in pool.points:
            centre = np.append(point.fit.weights, point.fit.intercept)
            reach = _reach(problem, point, pool.cutoff)
            low, high = np.minimum(low, centre - reach), np.maximum(high, centre + reach)
    intercept = (float(low[d]), float(high[d])) if problem.intercept else (0.0, 0.0)
    return Presolved(start, Box(low[:d], high[:d]), intercept)


def _listed(problem: RegressionProblem, pool: NearOptimal, clock: Clock) -> bool:
    search = exact_search(problem, pool, Options(threads=1))
    while search.open:
        if clock.expired or search.work > _WORK or len(pool.points) > _MAX_POINTS:
            return False
        search.advance()
    return bool(pool.points) and search.bound >= pool.objective * (1 - RELATIVE_GAP)


def _reach(problem: RegressionProblem, point: Incumbent, level: float) -> Array:
    """How far each weight, then the intercept, can move on its support and stay below `level`.

    Away from the best fit there, the cost rises by at least the quadratic form of its Hessian.
    """
    support = point.fit.support
    factored = Factored(problem, support, point.kept)
    moves = factored.inverse[factored.independent]
    moves[:, 0] -= moves[:, 1:] @ factored.origin[1:-1]
    rise = len(problem.y) * max(0.0, level - point.objective)
    reach = np.zeros(len(point.fit.weights) + 1)
    reach[np.append(-1, support)] = 1.01 * np.sqrt(rise) * np.linalg.norm(moves, axis=0)
    return reach
