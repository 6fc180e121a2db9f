"""The box that the native search hands to the Pyomo models."""

import numpy as np
import pytest

from pessopt.clock import Clock
from pessopt.problems.regression import Fit
from pessopt.solvers.options import Options
from pessopt.solvers.regression.search.presolve import presolve
from pessopt.solvers.regression.solve import solve_regression
from tests.solvers.regression.cases import KINDS, awkward, planted, regression
from tests.solvers.regression.enumeration import enumerate_regression

SEARCH = Options("search")
pytestmark = pytest.mark.parametrize("trim", [0, 2])


@pytest.mark.parametrize("kind", KINDS)
def test_presolve_encloses_an_optimum(kind, trim):
    problem = awkward(1, kind, n=8, d=4, sparsity=2, trim=trim)
    optimum = problem.objective(enumerate_regression(problem))
    known = presolve(problem, solve_regression(problem, Options("heuristic")).point, Clock())
    assert problem.objective(known.start) == pytest.approx(optimum, abs=problem.tolerance(optimum))
    assert (known.weights.lower <= known.start.weights).all()
    assert (known.start.weights <= known.weights.upper).all()
    assert known.intercept[0] <= known.start.intercept <= known.intercept[1]


def test_presolve_holds_every_nearly_optimal_point_and_screens_the_rest(trim):
    X, y, w = planted(2, 40, 20, 3)
    problem = regression(X + 5, y, 3, trim, intercept=True)
    best = solve_regression(problem, SEARCH)
    known = presolve(problem, best.point, Clock())
    assert np.array_equal(known.weights.live, np.flatnonzero(w))
    assert np.array_equal(known.weights.forced, w != 0)
    moves = np.random.default_rng(0).normal(scale=0.01, size=(500, 20)) * (w != 0)
    fits = [Fit(best.point.weights + move, best.point.intercept - 5 * move.sum()) for move in moves]
    near = [fit for fit in fits if problem.objective(fit) <= 1.02 * best.objective]
    assert 20 < len(near) < len(fits)
    for fit in near:
        assert (known.weights.lower <= fit.weights).all()
        assert (fit.weights <= known.weights.upper).all()
        assert known.intercept[0] <= fit.intercept <= known.intercept[1]
