"""Inputs on which solvers' tolerances give wrong answers."""

import numpy as np
import pytest

from pessopt.errors import InputError
from pessopt.solvers.critic import solve_anchored
from pessopt.solvers.options import Options
from pessopt.solvers.regression.solve import solve_regression
from tests.solvers.critic.cases import enumerate_critic
from tests.solvers.mip.cases import BACK_ENDS, anchored, assert_proves, data, regression
from tests.solvers.regression.enumeration import enumerate_regression


def hard_regressions():
    X, y = data(3)
    return {
        "small": regression(X * 1e-4, y * 1e-4, ridge=1e-10),
        "large": regression(X, y * 1e6, intercept=True),
        "mixed columns": regression(X * [1e6, 1e-6, 1, 1e3], y),
        "offset": regression(X + 1e3, y + 1e5, intercept=True),
        "outlier": regression(X, np.append(1e12, y[1:]), intercept=True),
        "twins": regression(X[:, [0, 1, 1, 2]], y, intercept=True),
        "exact fit": regression(X, X[:, 0] + 5 * (np.arange(len(y)) == 0)),
        "no features": regression(X, y, sparsity=0, intercept=True),
        "huge ball": regression(X, y, l1=1e8),
    }


@pytest.mark.parametrize("name", hard_regressions())
def test_badly_scaled_and_degenerate_data(name):
    problem = hard_regressions()[name]
    best = problem.objective(enumerate_regression(problem))
    for solver in BACK_ENDS:
        assert_proves(solve_regression(problem, Options(solver)), problem, best)


@pytest.mark.parametrize("name", ["small", "mixed columns"])
def test_the_textbook_model_is_scaled_too(name):
    X, y = data(3, n=7, d=3)
    problem = {
        "small": regression(X * 1e-4, y * 1e-4, ridge=1e-10),
        "mixed columns": regression(X * [1e2, 1e-2, 1], y, trim=0),
    }[name]
    best = problem.objective(enumerate_regression(problem))
    assert_proves(solve_regression(problem, Options("scip", "big-m")), problem, best)


@pytest.mark.parametrize("solver", BACK_ENDS)
def test_a_leaking_big_m_never_gives_a_wrong_answer(solver):
    X, y = data(4, n=6, d=5)
    problem = regression(X, y, sparsity=1, trim=0, l1=1e8)
    best = problem.objective(enumerate_regression(problem))
    result = solve_regression(problem, Options(solver, "big-m"))
    assert problem.violation(result.point) is None
    assert result.objective == pytest.approx(best)
    assert result.bound <= best * (1 + 1e-9)
    assert (result.status == "optimal") == (result.gap <= problem.tolerance(best))
    with pytest.raises(InputError, match="`formulation='presolved'`"):
        solve_regression(regression(X, y, l1=1e13), Options(solver, "big-m"))


@pytest.mark.parametrize("alpha", [1e-3, 1e-6, 0.0])
def test_tiny_radii(alpha):
    problem = anchored(6, alpha=alpha)
    best = enumerate_critic(problem)
    for solver in BACK_ENDS:
        for formulation in None, "big-m":
            result = solve_anchored(problem, Options(solver, formulation))
            assert_proves(result, problem, best)
            assert problem.violation(result.point) is None
