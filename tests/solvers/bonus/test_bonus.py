from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pessopt import InputError
from pessopt.problems.bonus import READINGS, Bonus, BonusProblem
from pessopt.problems.matrix import DenseMatrix
from pessopt.solvers import bonus as bonuses
from pessopt.solvers.bonus import solve_bonus, upper_bounds
from pessopt.solvers.options import Options

readings = pytest.mark.parametrize("reading", READINGS)


def random_problem(seed, reading, d, sparsity):
    rng = np.random.default_rng(seed)
    mixing = np.eye(d) + rng.uniform(0, 0.8) * rng.normal(size=(d, d))
    Z = rng.normal(size=(rng.integers(2, 30), d)) @ mixing
    floor = 10 ** rng.uniform(-3, 0)
    bonus = Bonus.of(DenseMatrix(Z), floor, 0.7, sparsity, reading)
    assert np.allclose(bonus.covariance, Z.T @ Z / len(Z) + floor * np.eye(d))
    return BonusProblem(bonus, rng.normal(size=d) * (rng.random(d) < 0.8))


def enumerated(problem):
    d, sizes = len(problem.phi), range(problem.bonus.size + 1)
    supports = [np.array(S, int) for size in sizes for S in combinations(range(d), size)]
    return max(-problem.objective(support) for support in supports)


@readings
@given(seed=st.integers(0, 9999), d=st.integers(1, 8), sparsity=st.integers(0, 3))
def test_the_search_matches_enumeration(reading, seed, d, sparsity):
    problem = random_problem(seed, reading, d, sparsity)
    result, exact = solve_bonus(problem), enumerated(problem)
    assert result.status == "optimal"
    assert -result.objective == pytest.approx(exact)
    assert upper_bounds(problem.bonus, problem.phi[None])[0] == pytest.approx(exact)


@readings
@pytest.mark.parametrize(
    ("limit", "value"), [("EFFORT", 0), ("EFFORT", 100), ("MAX_SEARCH_FEATURES", 0)]
)
def test_past_a_limit_the_bound_stays_above(reading, limit, value, monkeypatch):
    monkeypatch.setattr(bonuses, limit, value)
    ratios = []
    for seed in range(8):
        problem = random_problem(seed, reading, 9, 2)
        exact = enumerated(problem)
        ratios.append(upper_bounds(problem.bonus, problem.phi[None])[0] / exact)
        floor_only = replace(problem.bonus, factor=np.empty((0, 9)))
        assert upper_bounds(floor_only, problem.phi[None])[0] >= exact
    assert min(ratios) >= 1 - 1e-9
    assert max(ratios) > 1.001


def test_the_tight_reading_is_smaller():
    for seed in range(5):
        printed, tight = (solve_bonus(random_problem(seed, r, 8, 2)).objective for r in READINGS)
        assert -tight < -printed


@readings
@pytest.mark.parametrize("solver", ["scip", "highs", "ortools"])
def test_the_models_agree_with_the_search(reading, solver):
    problem = random_problem(3, reading, 6, 1)
    result = solve_bonus(problem, Options(solver))
    assert result.status == "optimal"
    assert result.objective == pytest.approx(solve_bonus(problem).objective)


def test_no_square_matrix_is_built_past_the_limit():
    bonus = Bonus.of(DenseMatrix(np.ones((3, 50_000))), 0.25, 1.0, 2, "sparse")
    assert upper_bounds(bonus, np.ones((1, 50_000)))[0] == pytest.approx(4)
    with pytest.raises(InputError, match="limit"):
        BonusProblem(bonus, np.ones(50_000))
