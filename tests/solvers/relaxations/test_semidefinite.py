import math
from dataclasses import replace

import numpy as np
import pytest
from pytest import approx
from sklearn.datasets import load_diabetes

import pessopt
from pessopt.clock import Clock
from pessopt.models import splitting
from pessopt.models.regression.build import start_from
from pessopt.problems.matrix import DenseMatrix
from pessopt.problems.regression import RegressionProblem
from pessopt.solvers.critic_cases import AnchoredCase
from pessopt.solvers.mip.solve import polish
from pessopt.solvers.options import Options
from pessopt.solvers.regression_cases import RegressionCase
from pessopt.solvers.relaxations import semidefinite
from tests.solvers.critic.cases import enumerate_critic, random_critic
from tests.solvers.regression.enumeration import enumerate_regression


def bound(case, relaxation):
    return case.relax(relaxation, Options(), Clock()).bound


def regression(seed, n=10, d=4, outlier=5.0, **settings):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d)) + rng.normal(size=(n, 1))
    y = X[:, 0] - X[:, -1] + 0.5 * rng.normal(size=n)
    y[: settings.get("trim", 0)] += outlier
    return RegressionProblem(DenseMatrix(X), y, **{"sparsity": 2} | settings)


def optimum_of(problem):
    return problem.objective(enumerate_regression(problem))


@pytest.mark.parametrize(
    "settings",
    [
        {"intercept": True},
        {"n": 5, "d": 6, "ridge": 0.05},
        {"trim": 2, "ridge": 0.1},
        {"trim": 1, "ridge": 0.1, "intercept": True, "l1": 1.0},
        {"trim": 1, "ridge": 0.1, "intercept": True, "outlier": 1e9},
        {"include": (1,), "groups": ((2, 3),), "intercept": True},
        {"trim": 1, "ridge": 0.1, "intercept": True, "row_weights": np.arange(10) % 3 / 2},
    ],
    ids=str,
)
def test_regression_bounds_rise_to_the_optimum_and_the_cut_keeps_it(settings):
    problem = regression(len(str(settings)), **settings)
    case, optimum = RegressionCase(problem), optimum_of(problem)
    ladder = [bound(case, name) for name in ("l1", "sdp", "rank-one")]
    assert ladder[0] < ladder[1] <= ladder[2] + 1e-4 * optimum
    assert max(ladder) <= optimum * (1 + 1e-6)
    built = case.formulate("rank-one", Options())
    start_from(built.model, problem, enumerate_regression(problem))
    assert polish(built.model) and built.model.cost() == approx(optimum, rel=1e-6)


@pytest.mark.parametrize(("sparsity", "shares"), [(3, [0.6, 0.91]), (5, [0.44, 0.67])])
def test_they_close_most_of_the_gap_on_the_diabetes_data(sparsity, shares):
    X, y = load_diabetes(return_X_y=True)
    case = RegressionCase(RegressionProblem(DenseMatrix(X), y, sparsity, intercept=True))
    low, high = bound(case, "l1"), case.solve(Options()).objective
    for name, share in zip(("sdp", "rank-one"), shares, strict=True):
        assert share <= (bound(case, name) - low) / (high - low) <= 1


@pytest.mark.parametrize(
    ("settings", "share"),
    [
        ({"n": 40, "trim": 1}, 0.6),  # by the leverages
        ({"n": 24, "trim": 6, "ridge": 0.2}, 0.5),  # by the sum of the errors
        ({"n": 60, "trim": 6, "ridge": 0.05}, 0.99),  # by the sum of the changes
    ],
)
def test_trimming_is_bounded_along_directions_that_no_ridge_holds(settings, share):
    problem = regression(0, d=3, sparsity=3, intercept=True, **settings)
    case = RegressionCase(problem)
    optimum = case.solve(Options("search")).objective
    assert bound(case, "conic") < 0.4 * optimum < share * optimum < bound(case, "sdp") <= optimum


@pytest.mark.parametrize(("seed", "l1"), [(0, math.inf), (1, 0.5)])
def test_the_critics_bounds_beat_the_perspective_and_its_formulations_are_exact(seed, l1):
    case = AnchoredCase(random_critic(seed, d=5, horizon=2, l1=l1), Options())
    optimum = enumerate_critic(case.problem)
    ladder = [bound(case, name) for name in ("perspective", "sdp", "rank-one")]
    assert ladder[0] + 1e-4 < ladder[1] < ladder[2] <= optimum + 1e-6
    solved = case.solve(Options("scip", "sdp", warm_start=False))
    assert solved.status == "optimal" and solved.objective == approx(optimum, abs=2e-6)


def test_scip_proves_a_trimmed_regression_on_the_split_cost():
    problem = regression(0, trim=2, ridge=0.1)
    solved = RegressionCase(problem).solve(Options("scip", "sdp", warm_start=False))
    assert solved.status == "optimal" and solved.objective == approx(optimum_of(problem), rel=1e-6)


def test_a_wrong_split_only_weakens_the_bound(monkeypatch):
    def overdrawn(quadratic, split):
        parts = {subset: 5 * D + np.eye(len(D)) for subset, D in split.parts.items()}
        return splitting.cut(quadratic, replace(split, parts=parts))

    problem = regression(3, intercept=True)
    best = bound(RegressionCase(problem), "rank-one")
    monkeypatch.setattr(semidefinite, "cut", overdrawn)
    assert bound(RegressionCase(problem), "rank-one") < best <= optimum_of(problem) * (1 + 1e-6)


@pytest.mark.parametrize(("d", "cause"), [(101, "over the limit of 100"), (90, "`time_limit`")])
def test_a_program_that_is_too_large_is_refused_unsolved(d, cause):
    case = RegressionCase(regression(0, d=d, ridge=0.1))
    with pytest.raises(pessopt.InputError, match=cause):
        case.formulate("sdp", Options(time_limit=2))
