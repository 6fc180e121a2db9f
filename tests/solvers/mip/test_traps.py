"""Inputs on which solvers' tolerances give wrong answers."""

import numpy as np
import pyomo.environ as pyo
import pytest
from pyomo.gdp import Disjunction
from pyomo.mpec import Complementarity, complements

import pessopt
from pessopt.errors import InputError
from pessopt.solvers.critic import solve_anchored
from pessopt.solvers.mip.run import Answer, BackEnd
from pessopt.solvers.mip.solve import solve_model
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


def _three(**keywords):
    m = pyo.ConcreteModel()
    m.x = pyo.Var(range(3), **{"bounds": (0, 1)} | keywords)
    m.goal = pyo.Objective(expr=m.x[0] + m.x[2], sense=pyo.maximize)
    return m


def test_an_sos2_takes_its_neighbours_from_its_weights():
    m = _three()
    m.pair = pyo.SOSConstraint(var=m.x, sos=2, weights={0: 1, 1: 3, 2: 2})
    assert solve_model(m, "scip").objective == pytest.approx(2)


def test_a_point_that_breaks_an_sos2_is_not_believed():
    m = _three()
    m.pair = pyo.SOSConstraint(var=m.x, sos=2)
    careless = BackEnd(
        "careless", frozenset({"sos2"}), lambda program, *_: Answer("optimal", program.upper, -200)
    )
    outcome = solve_model(m, careless)
    assert (outcome.status, outcome.objective) == ("feasible", pytest.approx(1))


def _in_a_disjunct(m):
    m.either = Disjunction(expr=[[m.x[0] == 0], [m.x[2] == 0]])
    m.either.disjuncts[0].one = pyo.SOSConstraint(var=m.x, sos=1)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda m: setattr(m.x[0], "domain", pyo.RangeSet(0, 10, 5)), "has gaps"),
        (lambda m: m.x[1].fix(), "no value"),
        (lambda m: m.add_component("s", pyo.SOSConstraint(var=m.x, sos=3)), "level 3"),
        (
            lambda m: m.add_component(
                "c", Complementarity(expr=complements(m.x[0] >= 0, m.x[2] >= 0))
            ),
            "Complementarity",
        ),
        (_in_a_disjunct, "SOSConstraint"),
        (lambda m: m.goal.set_value((1 + m.x[0]) ** m.x[2]), "uses pow"),
        (lambda m: m.goal.set_value(pyo.Expr_if(m.x[0] >= 0.5, 1, m.x[2])), "a comparison"),
    ],
)
def test_what_would_be_misread_is_refused(change, cause):
    change(m := _three())
    with pytest.raises(pessopt.InputError, match=cause):
        solve_model(m, "scip")
