"""Stopping the native search, and running it beside other work."""

import multiprocessing
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from pessopt.solvers.options import Options
from pessopt.solvers.regression.heuristic import Heuristic
from pessopt.solvers.regression.search.untrimmed.search import SubsetSearch
from pessopt.solvers.regression.solve import solve_regression
from tests.solvers.regression.cases import planted, regression

SEARCH = Options("search")


@pytest.fixture
def slow_problem():
    X, y, _ = planted(1, 100, 300, 10, noise=1)
    return regression(X, y, 12, 0, 0.01)


def run_out_of_memory(*_):
    raise MemoryError


def after_some_bound(monkeypatch, event):
    advance = SubsetSearch.advance
    monkeypatch.setattr(SubsetSearch, "advance", lambda s: event() if s.bound > 0 else advance(s))


def test_ctrl_c_keeps_the_point_and_the_bound_so_far(slow_problem, monkeypatch):
    after_some_bound(monkeypatch, lambda: signal.raise_signal(signal.SIGINT))
    result = solve_regression(slow_problem, SEARCH)
    assert (result.status, result.interrupted) == ("feasible", True)
    assert 0 < result.bound < result.objective and "interrupted" in result.message


def test_running_out_of_memory_keeps_the_point_and_the_bound(slow_problem, monkeypatch):
    after_some_bound(monkeypatch, run_out_of_memory)
    result = solve_regression(slow_problem, SEARCH)
    assert result.status == "feasible" and "memory" in result.message
    assert 0 < result.bound < result.objective


@pytest.mark.parametrize("owner, step", [(SubsetSearch, "__init__"), (Heuristic, "_complete")])
def test_running_out_of_memory_early_keeps_the_heuristic_point(
    slow_problem, monkeypatch, owner, step
):
    expected = solve_regression(slow_problem, Options("heuristic")).objective
    monkeypatch.setattr(owner, step, run_out_of_memory)
    result = solve_regression(slow_problem, SEARCH)
    assert result.objective == pytest.approx(expected) and "memory" in result.message


def test_a_tiny_memory_limit_changes_only_the_route():
    X, y, _ = planted(0, 100, 150, 4, noise=0.5)
    problem = regression(X, y, 4, 0, 0.05)
    free, tight = (solve_regression(problem, Options("search", memory_limit=m)) for m in (1, 1e-7))
    assert (tight.status, tight.objective) == ("optimal", pytest.approx(free.objective))


def test_no_time_still_gives_a_point(slow_problem):
    result = solve_regression(slow_problem, Options("search", time_limit=0))
    assert (result.status, result.bound) == ("feasible", 0)
    assert "time limit" in result.message


def test_auto_gives_up_and_says_so(slow_problem):
    result = solve_regression(slow_problem)
    assert result.status == "feasible" and result.bound > 0
    assert "`solver='search'`" in result.message


def objective_of(seed):
    X, y, _ = planted(seed, 40, 15, 3, noise=0.5)
    return solve_regression(regression(X, y, 3, 4 * (seed % 2), 0.01), SEARCH).objective


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_threads_and_forks_give_the_same_answers():
    expected = list(map(objective_of, range(4)))
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(objective_of, range(4))) == expected
    with multiprocessing.get_context("fork").Pool(1) as children:
        assert children.map_async(objective_of, range(4)).get(120) == expected
