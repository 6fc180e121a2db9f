"""The exact search against enumeration, and its methods against each other."""

from itertools import combinations

import numpy as np
import pytest

from pessopt.problems.regression import Fit
from pessopt.solvers.options import Options
from pessopt.solvers.regression.search import search
from pessopt.solvers.regression.search.design import scaled
from pessopt.solvers.regression.search.lanes import Lanes
from pessopt.solvers.regression.search.nodes import BOXES, KIND, ROWS
from pessopt.solvers.regression.search.prover import nodes_for, prove, read_leaf
from pessopt.solvers.regression.solve import solve_regression
from tests.solvers.regression.cases import KINDS, awkward, planted, regression
from tests.solvers.regression.enumeration import enumerate_regression

SEARCH = Options("search")


def plan_for(units, method, keep):
    space = search.Space(units, Fit(np.zeros(units.problem.X.shape[1])))
    if method == "tree":
        return search.Plan(units.design, None, keep)
    return space.by_caps(keep, 1) if method == "split" else getattr(space, f"by_{method}")(keep)


def best_leaf(problem, optimum, method):
    """What one method alone finds, knowing no point and with a cutoff just above the optimum."""
    units = scaled(problem, Fit(np.zeros(problem.X.shape[1])))
    design, cutoff = units.design, optimum * (1 + 1e-5) * units.cost_per_objective
    if method in (ROWS, BOXES):
        nodes = nodes_for(design, np.arange(design.sparsity)[None])
        nodes[:, KIND] = method
        lanes = Lanes(prove, design, False, nodes, (8, nodes.shape[1]))
        plan, advance = lanes, lambda: lanes.advance(cutoff, 1e7, map)
    else:
        plan = plan_for(units, method, keep=False)
        advance = lambda: plan.advance(cutoff, map)  # noqa: E731
    while plan.open:
        for node in advance():
            leaf = read_leaf(design, node)
            fit = units.fit(leaf.columns, leaf.weights)
            if problem.violation(fit) is None:
                return problem.objective(fit)
    return np.inf


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(6))
def test_search_matches_enumeration(seed, kind):
    problem = awkward(seed, kind, n=7, d=4, sparsity=seed % 3 + (seed > 0), trim=seed % 4)
    optimum = problem.objective(enumerate_regression(problem))
    result = solve_regression(problem, SEARCH)
    assert result.status == "optimal"
    assert result.objective == pytest.approx(optimum, abs=problem.tolerance(optimum))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(4))
def test_rows_and_boxes_each_keep_the_enumerated_optimum(seed, kind):
    problem = awkward(seed, kind, n=9, d=3, sparsity=3, trim=2 + seed % 2)
    optimum = problem.objective(enumerate_regression(problem))
    if optimum > 1e-9:
        for method in (ROWS, BOXES):
            assert best_leaf(problem, optimum, method) == pytest.approx(optimum, rel=2e-5)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("trim", [0, 1, 4, 12])
def test_every_plan_keeps_the_optimum(trim, kind):
    problem = awkward(trim, kind, n=30, d=16, sparsity=2, trim=trim)
    if trim == 0:
        optimum = problem.objective(enumerate_regression(problem))
    else:
        optimum = solve_regression(problem, SEARCH).objective
    for method in ["tree", "caps"] + ["subsets"] * (trim == 0):
        assert best_leaf(problem, optimum, method) == pytest.approx(optimum, rel=2e-5)


@pytest.mark.parametrize("seed", range(6))
def test_families_are_closed_only_when_they_hold_nothing_better(seed):
    X, y, _ = planted(seed, 200 if seed % 2 else 20, 11, 4, noise=1, correlation=0.3 * (seed % 3))
    problem = regression(X, y, 5)
    optimum = problem.objective(enumerate_regression(problem))
    for method in ("tree", "subsets"):
        assert best_leaf(problem, optimum, method) == pytest.approx(optimum, rel=2e-5)


@pytest.mark.parametrize("seed", range(4))
def test_caps_keep_the_optimum_among_many_supports(seed):
    X, y, _ = planted(seed, 60, 30, 3, noise=0.5)
    y[:4] *= -2
    problem = regression(X, y, 3, 6, ridge=(0, 0.01)[seed % 2], intercept=seed > 1)
    optimum = solve_regression(problem, SEARCH).objective
    for method in ("tree", "caps"):
        assert best_leaf(problem, optimum, method) == pytest.approx(optimum, rel=2e-5)


@pytest.mark.parametrize("trim", [0, 1, 2])
@pytest.mark.parametrize("ridge", [0, 0.05])
def test_each_plan_lists_exactly_the_patterns_below_a_high_cutoff(trim, ridge):
    n, d = 20, 10
    X, y, _ = planted(trim, n, d, 3, noise=0.5, correlation=0.4)
    supports, trimmed = list(combinations(range(d), 3)), list(combinations(range(n), trim))
    kept = np.array([np.isin(range(n), rows, invert=True) for rows in trimmed], float)
    tables = np.array([np.c_[X[:, support], y] for support in supports])
    grams = np.einsum("ti,sij,sik->stjk", kept, tables, tables) / n + ridge * np.diag([1, 1, 1, 0])
    costs = 1 / np.linalg.inv(grams)[..., -1, -1]
    cutoff = np.sort(costs.min(axis=1))[29:31].mean()
    expected = {(supports[s], trimmed[t]) for s, t in np.argwhere(costs < cutoff)}
    units = scaled(regression(X, y, 3, trim, ridge), Fit(np.zeros(d)))
    for method in ["tree", "caps", "split", "patterns" if trim else "subsets"]:
        plan, listed = plan_for(units, method, keep=True), set()
        while plan.open:
            for node in plan.advance(cutoff * units.cost_per_objective, map):
                leaf = read_leaf(units.design, node)
                support = tuple(sorted(units.features[leaf.columns]))
                listed.add((support, tuple(np.flatnonzero(~leaf.kept))))
        assert listed == expected


@pytest.mark.parametrize("seed", range(6))
def test_equal_rows_are_trimmed_from_their_ends(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(4, 6))[[0, 0, 0, 0, 1, 1, 1, 2, 2, 3]]
    problem = regression(X, rng.standard_t(2, 10), 2, 1 + seed % 3, 0.01 * (seed % 2))
    optimum = problem.objective(enumerate_regression(problem))
    assert best_leaf(problem, optimum, "patterns") == pytest.approx(optimum, rel=2e-5)


@pytest.mark.parametrize("seed", range(6))
def test_large_groups_share_one_screen(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(4, 12)).repeat(18, axis=0)
    y = X[:, 0] + X[:, 1] + rng.standard_t(2, 72) / 3
    problem = regression(X, y, 2, 1 + seed % 3, 0.05, intercept=seed > 3)
    optimum = solve_regression(problem, SEARCH).objective
    assert best_leaf(problem, optimum, "patterns") == pytest.approx(optimum, rel=2e-5)


def test_the_thread_count_changes_nothing():
    X, y, _ = planted(0, 50, 20, 3, noise=0.5)
    problem = regression(X, y, 3, 15)
    one, four = (solve_regression(problem, Options("search", threads=t)) for t in (1, 4))
    assert one.status == "optimal"
    assert (one.objective, one.bound, one.nodes) == (four.objective, four.bound, four.nodes)
    assert np.array_equal(one.point.weights, four.point.weights)
