"""Each strategy and each bound alone, against enumeration."""

from itertools import combinations

import numpy as np
import pytest

from pessopt.problems.regression import Fit
from pessopt.solvers.options import Options
from pessopt.solvers.regression.search.trimmed import strategies
from pessopt.solvers.regression.search.trimmed.equal_rows import EqualRows, list_trimmings
from pessopt.solvers.regression.search.trimmed.nodes import BOXES, KIND, ROWS
from pessopt.solvers.regression.search.trimmed.outliers import certain_outliers
from pessopt.solvers.regression.search.trimmed.strategies import (
    BySupports,
    Shortlisted,
    Task,
    WeightTree,
)
from pessopt.solvers.regression.search.trimmed.support_tree import BEST, EVERY
from pessopt.solvers.regression.search.trimmed.table import scaled
from pessopt.solvers.regression.solve import solve_regression
from tests.solvers.regression.cases import KINDS, awkward, constrained, planted, regression
from tests.solvers.regression.enumeration import enumerate_regression


class Collector:
    """A pool that knows no point, and keeps whatever it is offered."""

    def __init__(self, problem, cutoff):
        self.fit, self.cutoff, self.points = Fit(np.zeros(problem.X.shape[1])), cutoff, []

    def offer(self, fit, kept=None):
        self.points.append((fit, kept))


def offered(problem, cutoff, method, wanted=BEST):
    """What one method finds alone."""
    pool, gone = Collector(problem, cutoff), np.zeros(len(problem.y), bool)
    task, units = Task(problem, pool, wanted, 1, 1e9), scaled(problem, pool.fit, gone, False)
    if method is EqualRows:
        trimmings = list_trimmings(problem, gone, cutoff)
        strategy = Shortlisted(task, units, EqualRows(problem, pool, units, trimmings))
    elif method is WeightTree:
        strategy = Shortlisted(task, units, WeightTree(task, units))
    else:
        strategy = BySupports(task, units, listing=method is BySupports)
    if method in (ROWS, BOXES):
        strategy.add([[]])
        strategy._workers[0].stack[0, KIND] = method
    while strategy.open:
        strategy.advance()
    return pool.points


def assert_finds(problem, optimum, method):
    """With a cutoff barely above the optimum, a bound that is at all too high loses it."""
    points = offered(problem, optimum * (1 + 1e-5), method)
    found = min((problem.objective(fit) for fit, _ in points), default=np.inf)
    assert found == pytest.approx(optimum, rel=2e-5)


def optimum_of(problem):
    return problem.objective(enumerate_regression(problem))


def by_listing(problem):
    """The optimum of a problem too large to enumerate, from the strategy that lists supports."""
    cutoff = solve_regression(problem, Options("heuristic")).objective * 1.001
    return min(problem.objective(fit) for fit, _ in offered(problem, cutoff, BySupports))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(4))
def test_rows_and_boxes_each_keep_the_enumerated_optimum(seed, kind):
    problem = awkward(seed, kind, n=9, d=3, sparsity=3, trim=2 + seed % 2)
    optimum = optimum_of(problem)
    for method in (ROWS, BOXES) if optimum > 1e-9 else ():
        assert_finds(problem, optimum, method)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(4))
def test_both_trees_keep_the_enumerated_optimum(seed, kind):
    problem = awkward(seed, kind, n=9, d=6, sparsity=2, trim=1)
    problem = constrained(problem, seed + KINDS.index(kind)) if seed % 2 else problem
    optimum = optimum_of(problem)
    for method in (BySupports, WeightTree) if optimum > 1e-9 else ():
        assert_finds(problem, optimum, method)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("trim", [1, 4, 12])
def test_the_weight_tree_keeps_the_optimum_of_awkward_data(trim, kind):
    problem = awkward(trim, kind, n=30, d=16, sparsity=2, trim=trim)
    assert_finds(problem, by_listing(problem), WeightTree)


@pytest.mark.parametrize("seed", range(12))
def test_the_weight_tree_keeps_the_optimum_among_many_supports(seed):
    X, y, _ = planted(seed, 60, 30, 3, noise=0.5)
    y[:4] *= -2
    ridge, l1 = (0, 0.01, 0.5)[seed % 3], (np.inf, 1.2)[seed % 4 == 1]
    problem = regression(X, y, 3, 5, ridge, l1, intercept=seed % 2)
    problem = constrained(problem, seed) if seed > 7 else problem
    assert_finds(problem, by_listing(problem), WeightTree)


@pytest.mark.parametrize("method", [BySupports, WeightTree])
@pytest.mark.parametrize("trim", [1, 2])
@pytest.mark.parametrize("ridge", [0, 0.05, 1])
def test_each_tree_lists_exactly_the_leaves_below_a_high_cutoff(trim, ridge, method):
    n, d = 20, 14
    X, y, _ = planted(trim, n, d, 3, noise=0.5, correlation=0.4)
    supports, trimmed = list(combinations(range(d), 3)), list(combinations(range(n), trim))
    kept = np.array([np.isin(range(n), rows, invert=True) for rows in trimmed], float)
    tables = np.array([np.c_[X[:, support], y] for support in supports])
    grams = np.einsum("ti,sij,sik->stjk", kept, tables, tables) / n + ridge * np.diag([1, 1, 1, 0])
    costs = 1 / np.linalg.inv(grams)[..., -1, -1]
    cutoff = np.sort(costs.min(axis=1))[29:31].mean()
    expected = {(supports[s], trimmed[t]) for s, t in np.argwhere(costs < cutoff)}
    points = offered(regression(X, y, 3, trim, ridge), cutoff, method, EVERY)
    assert {(tuple(fit.support), tuple(np.flatnonzero(~rows))) for fit, rows in points} == expected


@pytest.mark.parametrize("seed", range(12))
def test_equal_rows_are_trimmed_from_their_ends(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(4, 5))[[0, 0, 0, 0, 1, 1, 1, 2, 2, 3]]
    problem = regression(
        X, rng.standard_t(2, 10), 2, 1 + seed % 3, 0.01 * (seed % 2), intercept=seed > 7
    )
    assert_finds(problem, optimum_of(problem), EqualRows)


@pytest.mark.parametrize("seed", range(6))
def test_large_classes_share_one_listing(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(4, 12)).repeat(18, axis=0)
    y = X[:, 0] + X[:, 1] + X[:, 2] / 5 + rng.standard_t(2, 72) / 3
    problem = regression(X, y, 2, 1 + seed % 3, 0.05, intercept=seed > 3)
    assert_finds(problem, by_listing(problem), EqualRows)


def test_centred_columns_shrink_the_weight_tree(monkeypatch):
    X, y, _ = planted(0, 60, 25, 3, noise=0.5)
    problem = regression(np.exp(X / 2), y, 3, 6, intercept=True)
    start = solve_regression(problem, Options("heuristic"))
    task = Task(problem, Collector(problem, start.objective), BEST, 1, 1e9)

    def nodes():
        tree = WeightTree(task, scaled(problem, start.point, np.zeros(60, bool), False))
        while tree.open:
            list(tree.shortlist(start.objective))
        return tree.nodes

    centred = nodes()
    monkeypatch.setattr(strategies, "centred", lambda table: table)
    assert centred < nodes()


@pytest.mark.parametrize("seed", range(36))
def test_no_point_below_the_cutoff_keeps_a_certain_outlier(seed):
    rng, n, trim = np.random.default_rng(seed), (8, 24)[seed % 4 > 1], 2
    X, y, _ = planted(seed, n, 2 + (n == 8), 2, noise=0.3)
    ridge, l1 = [(0.3, np.inf), (0, 1.0), (3, 2.0) if n == 8 else (0, np.inf)][seed % 3]
    weights = rng.uniform(0.3, 3, n) if seed % 5 == 0 else None
    flagged = 0
    for shift in (0.5, 1, 1.5, 2, 3, 5, 1000):
        shifted = y + shift * (np.arange(n) < 2)
        problem = regression(X, shifted, 2, trim, ridge, l1, seed % 2, row_weights=weights)
        start = solve_regression(problem, Options("heuristic"))
        cutoff = 1.3 * start.objective
        gone = certain_outliers(problem, start.point, cutoff)
        assert not any(kept[gone].any() for _, kept in offered(problem, cutoff, BySupports, EVERY))
        flagged = gone.sum()
    assert flagged == 2


def test_the_scatter_of_the_kept_targets_pins_the_intercept_down():
    rng, shifted = np.random.default_rng(0), np.arange(500) < 200
    X = rng.normal(size=(500, 49))
    y = X.sum(axis=1) + 0.3 * rng.normal(size=500) + 100 * shifted
    problem = regression(X, y, 49, 200, 0.01, intercept=True)
    start = solve_regression(problem, Options("heuristic"))
    assert np.array_equal(certain_outliers(problem, start.point, start.objective), shifted)
