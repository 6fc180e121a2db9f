"""The whole search for problems that trim rows."""

import multiprocessing
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from pessopt import clock
from pessopt.solvers.options import Options
from pessopt.solvers.regression import native
from pessopt.solvers.regression.search.incumbents import BestSupports
from pessopt.solvers.regression.search.trimmed import search
from pessopt.solvers.regression.search.trimmed.search import TrimmedSearch
from pessopt.solvers.regression.solve import solve_regression
from tests.solvers.regression.cases import KINDS, awkward, constrained, planted, regression
from tests.solvers.regression.enumeration import enumerate_regression, ranked_fits, rational_optimum

SEARCH = Options("search")


def results(problem, options=SEARCH):
    """Tiny searches end before their later stages start, so run again with those due at once."""
    yield solve_regression(problem, options)
    with pytest.MonkeyPatch.context() as patch:
        for name in ("_SHORT", "_LONG"):
            patch.setattr(search, name, -1)
        patch.setattr(search, "_FEW_SUPPORTS", 1)
        patch.setattr(search, "_FIRST_RUNG", 1)
        late = solve_regression(problem, options)
    yield late


def assert_proves_the_optimum(problem):
    optimum = problem.objective(enumerate_regression(problem))
    for result in results(problem):
        assert result.status == "optimal"
        assert result.objective == pytest.approx(optimum, rel=2e-6, abs=1e-20)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(4))
def test_it_matches_enumeration(seed, kind):
    assert_proves_the_optimum(awkward(seed, kind, 7, 4, seed, 1 + (seed + 1) % 3))


@pytest.mark.parametrize("seed", range(28))
def test_forced_columns_groups_and_row_weights_match_enumeration(seed):
    kind = KINDS[seed % len(KINDS)]
    assert_proves_the_optimum(constrained(awkward(seed, kind, 8, 5, 1 + seed % 2, 1), seed))


@pytest.mark.parametrize("seed", range(16))
def test_the_best_supports_match_enumeration(seed):
    X, y, _ = planted(seed, 9, 6, 2, noise=0.5)
    y[0] += 30 * (seed % 3)
    problem = regression(X, y, 2, 1 + seed % 2, 0.1 * (seed % 4 > 1), intercept=seed % 3 == 0)
    problem = constrained(problem, seed) if seed > 8 else problem
    expected = [problem.objective(fit) for fit in ranked_fits(problem)[:5]]
    for result in results(problem, Options("search", best=5)):
        assert result.status == "optimal"
        assert [value for value, _ in result.alternatives] == pytest.approx(expected, rel=2e-6)


def test_the_best_of_many_supports_are_each_optimal():
    X, y, _ = planted(0, 50, 24, 3, noise=0.5)
    y[:5] *= -2
    problem = regression(X, y, 3, 8, 0.05)
    ranked = solve_regression(problem, Options("search", best=4)).alternatives
    for objective, fit in ranked:
        alone = regression(X[:, fit.support], y, 3, 8, 0.05)
        assert objective == pytest.approx(solve_regression(alone, SEARCH).objective, rel=2e-6)
    best = set(ranked[0][1].support)
    without = [regression(np.delete(X, j, axis=1), y, 3, 8, 0.05) for j in best]
    second = min(solve_regression(other, SEARCH).objective for other in without)
    assert ranked[1][0] == pytest.approx(second, rel=2e-6)


def badly_scaled(seed, kind, n, d):
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(n, d)), 0.3 * rng.normal(size=n) + np.r_[6, 8, np.zeros(n - 2)]
    y += X[:, 1] - 0.5 * X[:, 2]
    if kind == "dominant":
        X[:, 0] = 1.7e9 + np.round(rng.uniform(0, 3.15e7, n))
        y += X[:, 0] + 5
    elif kind == "offset":
        X, y = X + 1e8 * rng.integers(2, size=d), y + 1e9
    elif kind == "powers":
        X = (10 + rng.random((n, 1))) ** np.arange(1, d + 1)
        y = y / 1e3 + X[:, :3].sum(axis=1)
    else:
        X[:, 3] = X[:, 0] + 1e-7 * X[:, 3]
        y += 1e7 * (X[:, 3] - X[:, 0])
    return X, y


@pytest.mark.parametrize("kind", ["dominant", "offset", "powers", "cancelling"])
@pytest.mark.parametrize("seed", range(6))
def test_bad_scales_give_the_exact_optimum(seed, kind):
    problem = regression(*badly_scaled(seed, kind, 9, 4), 3, 2, intercept=True)
    result, optimum = solve_regression(problem, SEARCH), rational_optimum(problem)
    assert result.status == "optimal"
    assert result.objective == pytest.approx(optimum, rel=1e-4)
    assert result.bound <= optimum * (1 + 1e-4)


@pytest.mark.parametrize("digits", [9, 11, 12, 13])
@pytest.mark.parametrize("seed", range(4))
def test_nearly_equal_columns_give_no_false_proof(seed, digits):
    X, y, _ = planted(seed, 9, 4, 1)
    y += 3 * X[:, 3]
    X[:, 3] = X[:, 0] + 10.0**-digits * X[:, 3]
    problem = regression(X, y, 3, 2, intercept=seed % 2)
    assert solve_regression(problem, SEARCH).bound <= rational_optimum(problem) * 1.1


@pytest.mark.parametrize("offset", [0, 1e3, 1e8])
def test_a_column_that_is_the_sum_of_others_adds_nothing(offset):
    X, y, _ = planted(0, 30, 3, 2)
    X += offset
    alone = solve_regression(regression(X, y, 3, 3, intercept=True), SEARCH)
    result = solve_regression(regression(np.c_[X, X.sum(axis=1)], y, 4, 3, intercept=True), SEARCH)
    assert result.status == "optimal"
    assert result.objective == pytest.approx(alone.objective, rel=1e-5)


@pytest.mark.parametrize("seed", range(100))
def test_a_dominant_column_changes_nothing(seed):
    X, y = badly_scaled(seed, "dominant", 14, 6)
    problem = regression(X, y, 3, 3, intercept=True)
    tame = regression(X, y - X[:, 0], 3, 3, intercept=True, include=(0,))
    result = solve_regression(problem, SEARCH)
    assert result.status == "optimal"
    assert result.objective == pytest.approx(solve_regression(tame, SEARCH).objective, rel=1e-4)


def nodes_of(problem):
    result = solve_regression(problem, SEARCH)
    assert result.status == "optimal"
    return result.nodes


def test_gross_outliers_under_a_ridge_leave_nothing_to_trim():
    X, y, _ = planted(0, 200, 15, 15)
    y[:40] += 1000
    assert nodes_of(regression(X, y, 15, 40, 1e-3, intercept=True)) < 1000


def test_gross_outliers_in_a_tall_table_need_no_ridge():
    X, y, _ = planted(0, 2000, 15, 15)
    y[:30] += 100
    assert nodes_of(regression(X, y, 15, 30, intercept=True)) < 1000


def test_a_ridge_closes_most_supports_unlisted():
    X, y, _ = planted(0, 200, 300, 4, noise=0.3)
    y[:20] *= -1
    assert nodes_of(regression(X, y, 4, 20, 0.4)) < 20_000  # of 330 million supports


@pytest.fixture
def slow_problem(monkeypatch):
    monkeypatch.setattr(search, "_LADDER_SHARE", 0.7)  # so that rungs finish within a short proof
    monkeypatch.setattr(search, "_FIRST_RUNG", 3e7)
    X, y, _ = planted(1, 60, 25, 4, noise=1)
    return regression(X, y, 4, 15, 0.1)


def test_the_bound_rises_in_many_steps(slow_problem):
    pool = BestSupports(slow_problem, solve_regression(slow_problem, Options("heuristic")).point)
    running, bounds = TrimmedSearch(slow_problem, pool, SEARCH), []
    while running.work < 3e8:
        running.advance()
        bounds.append(running.bound)
    assert bounds == sorted(bounds)
    assert len(set(bounds)) > 5
    assert 0.3 * pool.objective < bounds[-1] < pool.objective


def test_ctrl_c_keeps_the_point_and_the_bound_so_far(slow_problem, monkeypatch):
    advance = TrimmedSearch.advance

    def press_once_there_is_a_bound(self):
        advance(self)
        if self.bound > 0:
            clock._on_interrupt()

    monkeypatch.setattr(TrimmedSearch, "advance", press_once_there_is_a_bound)
    result = solve_regression(slow_problem, SEARCH)
    assert (result.status, result.interrupted) == ("feasible", True)
    assert 0 < result.bound < result.objective


def test_the_memory_limit_keeps_the_best_point(slow_problem):
    result = solve_regression(slow_problem, Options("search", memory_limit=1e-6))
    assert result.status == "feasible"
    assert "memory" in result.message
    assert result.objective == slow_problem.objective(result.point)


def test_no_time_still_gives_a_point(slow_problem):
    result = solve_regression(slow_problem, Options("search", time_limit=0))
    assert (result.status, result.bound) == ("feasible", 0)
    assert "time limit" in result.message


def test_auto_gives_up_and_says_so(monkeypatch):
    monkeypatch.setattr(native, "_TRIAL_WORK", 5e7)
    X, y, _ = planted(0, 100, 100, 10)
    result = solve_regression(regression(X, y, 10, 25))
    assert result.status == "feasible"
    assert "`solver='search'`" in result.message


def summary(threads):
    X, y, _ = planted(0, 50, 20, 3, noise=0.5)
    result = solve_regression(regression(X, y, 3, 15), replace(SEARCH, threads=threads))
    return result.status, result.objective, result.bound, result.nodes


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_threads_and_forks_change_nothing():
    alone = summary(1)
    assert alone[0] == "optimal"
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(summary, [1, 4])) == [alone, alone]
    with multiprocessing.get_context("fork").Pool(1) as processes:
        assert processes.apply_async(summary, [4]).get(timeout=600) == alone
