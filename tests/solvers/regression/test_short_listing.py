from dataclasses import replace

import numpy as np
import pytest

from pessopt.solvers.options import Options
from pessopt.solvers.regression import native
from pessopt.solvers.regression.search.short_listing import short_listing
from pessopt.solvers.regression.solve import solve_regression
from tests.solvers.regression.cases import KINDS, awkward, planted, regression
from tests.solvers.regression.enumeration import enumerate_regression


def assert_is_the_optimum(problem, claim):
    optimum = problem.objective(enumerate_regression(problem))
    assert claim.bound <= optimum
    assert problem.violation(claim.point) is None
    assert problem.objective(claim.point) == pytest.approx(optimum, rel=1e-6)


@pytest.mark.parametrize("seed", range(24))
def test_intercepts_and_row_weights_match_enumeration(seed):
    X, y, _ = planted(seed, 10, 4, 2, noise=0.5)
    weights = np.random.default_rng(seed).integers(seed % 2, 4, 10) + 0.0 if seed > 11 else None
    problem = regression(
        X + 1e6, y - 50, 1 + seed % 3, seed % 2 * 2, 0.1 * (seed % 4 > 1), intercept=True
    )
    problem = replace(problem, row_weights=weights)
    assert_is_the_optimum(problem, short_listing(problem, 1e7))


@pytest.mark.parametrize("kind", KINDS)
def test_on_awkward_data_it_is_right_or_declines(kind):
    for seed in range(6):
        problem = awkward(seed, kind, 7, 4, 1 + seed % 3, seed // 2)
        if claim := short_listing(problem, 1e7):
            assert_is_the_optimum(problem, claim)


@pytest.mark.parametrize("size", [1e-100, 1e100])
def test_it_declines_where_products_would_leave_double_precision(size):
    X, y, _ = planted(0, 10, 4, 2, noise=0.5)
    assert short_listing(regression(X * size, y * size, 2, 1), 1e7) is None


def test_a_tiny_problem_needs_no_heuristic(monkeypatch):
    monkeypatch.delattr(native, "Heuristic")
    X, y, _ = planted(0, 30, 6, 2, noise=0.5)
    assert solve_regression(regression(X, y, 2, 3, intercept=True), Options()).status == "optimal"


@pytest.mark.parametrize("apart", [1, 1e-3])
def test_the_weights_keep_their_digits_with_or_without_a_refit(apart):
    X, y, _ = planted(0, 12, 3, 2, noise=1)
    X[:, 2] = X[:, 0] + apart * X[:, 2]
    problem = regression(X, y, 3, 0)
    assert short_listing(problem, 1e7).precise == (apart == 1)
    weights = solve_regression(problem, Options()).point.weights
    assert weights == pytest.approx(np.linalg.lstsq(X, y)[0], rel=1e-12)


def test_a_ball_far_inside_the_free_fit_still_holds_the_point():
    for seed in range(20):
        X, y, _ = planted(seed, 12, 1, 1)
        assert solve_regression(regression(X, y * 1e9, 1, 1, l1=0.3), Options()).status == "optimal"
