"""The heuristic and the refit."""

import numpy as np
import pytest

from pessopt.problems.matrix import DenseMatrix, ProductMatrix
from pessopt.problems.regression import Fit, RegressionProblem
from pessopt.solvers.options import Options
from pessopt.solvers.regression.refit import refit
from pessopt.solvers.regression.solve import solve_regression
from tests.solvers.regression.cases import KINDS, awkward, planted, regression
from tests.solvers.regression.enumeration import enumerate_regression

HEURISTIC = Options("heuristic")


@pytest.mark.parametrize("correlation", [0, 0.9])
@pytest.mark.parametrize("attack", ["gross", "leverage", "decoy"])
def test_the_planted_support_is_found(attack, correlation):
    X, y, w = planted(0, 200, 500, 5, correlation=correlation)
    if attack == "gross":
        y[:20] = 1e12
    elif attack == "leverage":
        X[:20, w != 0] = 1e4 * np.random.default_rng(1).normal(size=(20, 5))
    else:
        X[:20, np.argmin(w != 0)], y[:20] = 30, 30
    problem = regression(X, y, 5, 20, intercept=True)
    result = solve_regression(problem, HEURISTIC)
    assert (result.status, result.bound) == ("feasible", None)
    assert np.array_equal(result.point.support, np.flatnonzero(w))
    assert result.objective <= problem.objective(Fit(w))


def test_products_with_rows_of_zeros_are_never_expanded(monkeypatch):
    monkeypatch.setattr(ProductMatrix, "dense", None)
    rng = np.random.default_rng(0)
    states = rng.normal(size=(1500, 20)) * (rng.random((1500, 1)) < 0.4)
    X, w = ProductMatrix(states, np.eye(10)[rng.integers(10, size=1500)]), np.zeros(200)
    w[rng.choice(200, 8, replace=False)] = 1
    y = X.times(w) + 0.05 * rng.normal(size=1500) * states.any(axis=1)
    y[:30] = -100
    fit = solve_regression(RegressionProblem(X, y, 8, 30), HEURISTIC).point
    assert fit.weights == pytest.approx(w, abs=0.05)


def test_a_warm_start_follows_a_target_that_moved():
    X, y, w = planted(0, 100, 300, 4)
    start = solve_regression(regression(X, y, 4, 10), HEURISTIC).point
    leaving, entering = np.argmax(w != 0), np.argmin(w != 0)
    y += w[leaving] * (X[:, entering] - X[:, leaving])
    w[[leaving, entering]] = w[[entering, leaving]]
    moved = solve_regression(regression(X, y, 4, 10), HEURISTIC, start).point
    assert np.array_equal(moved.support, np.flatnonzero(w))


def test_a_start_outside_the_constraints_is_repaired():
    X, y, _ = planted(0, 50, 100, 3)
    problem = regression(X, y, 3, 5, l1=1.0)
    result = solve_regression(problem, HEURISTIC, Fit(np.ones(100), 4.0))
    assert problem.violation(result.point) is None
    assert result.objective < problem.objective(Fit(np.zeros(100)))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(5))
def test_refit_is_exact_on_its_support(seed, kind):
    problem = awkward(seed, kind, n=12, d=4, sparsity=4, trim=0)
    fit = refit(problem, Fit(np.ones(4)))
    assert problem.violation(fit) is None
    optimum = problem.objective(enumerate_regression(problem))
    assert problem.objective(fit) == pytest.approx(optimum, rel=1e-6, abs=1e-12)


@pytest.mark.filterwarnings("error")
def test_a_column_of_zeros_overflows_nothing():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20, 3)) * [1, 1, 0]
    y = 1e6 * (X[:, 0] + rng.normal(size=20))
    fit = solve_regression(RegressionProblem(DenseMatrix(X), y, 2, 2), HEURISTIC).point
    assert fit.support.tolist() == [0, 1]


@pytest.mark.parametrize("trim", [0, 10])
def test_forced_columns_groups_and_weights_steer_it_among_many_columns(trim):
    X, y, w = planted(0, 200, 400, 4)
    y[:trim], y[100:130] = 50, -y[100:130]
    live, idle = np.flatnonzero(w).tolist(), int(np.argmin(w != 0))
    weights = np.linspace(0.5, 2, 200)
    weights[100:130] = 0
    extras = {"include": (idle,), "groups": (tuple(live[:3]),), "row_weights": weights}
    fit = solve_regression(regression(X, y, 3, trim, intercept=True, **extras), HEURISTIC).point
    assert list(fit.support) == sorted([*live, idle])
    assert fit.weights == pytest.approx(w, abs=0.05)
