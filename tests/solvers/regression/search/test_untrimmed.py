"""The search with no trimming, and each of its methods alone, against enumeration."""

from dataclasses import replace

import numpy as np
import pytest

from pessopt.problems.matrix import DenseMatrix
from pessopt.problems.regression import Fit
from pessopt.solvers.options import Options
from pessopt.solvers.regression.search.incumbents import BestSupports
from pessopt.solvers.regression.search.ladder import Ladder
from pessopt.solvers.regression.search.untrimmed.gram import Family, gram_of
from pessopt.solvers.regression.search.untrimmed.leaves import Leaves
from pessopt.solvers.regression.search.untrimmed.listing import Listing
from pessopt.solvers.regression.search.untrimmed.perspective import PerspectiveTree
from pessopt.solvers.regression.search.untrimmed.quadratics import (
    RidgeOnly,
    spare_curvature,
)
from pessopt.solvers.regression.search.untrimmed.search import SubsetSearch, tree_comes_first
from pessopt.solvers.regression.solve import solve_regression
from tests.solvers.regression.cases import KINDS, awkward, constrained, planted, regression
from tests.solvers.regression.enumeration import ranked_fits

SEARCH = Options("search")


def root_of(problem):
    return Family(
        problem.forced_groups, np.setdiff1d(range(problem.group_count), problem.forced_groups)
    )


def methods(problem, fit, width=99):
    """Each method that applies, as a function of its leaves. `fit` only tilts the Gram matrix."""
    root = root_of(problem)

    def listing(most_columns):
        return lambda leaves: Listing(
            leaves, lambda family: (gram_of(problem, family, fit, False), 0), root, most_columns
        )

    def tree(quadratic, most_columns=width, memory=1e9):
        return lambda leaves: PerspectiveTree(leaves, quadratic, most_columns, memory, 1)

    found = {"listing": listing(width), "listing by blocks": listing(4)}
    if problem.ridge or problem.l1 < np.inf:
        ridge = problem.ridge or 1e-7 * problem.objective(fit) / problem.l1**2
        found["tree"] = tree(RidgeOnly(problem, ridge))
        found["tree with no memory"] = tree(RidgeOnly(problem, ridge), 3, 0)
    if problem.sparsity > len(root.fixed):
        gram = gram_of(problem, root, fit, False)
        if (spare := spare_curvature(gram, False)) is not None:
            found["tree on spare curvature"] = tree(spare)
    return found


def assert_each_method_finds(problem, best):
    optimum = problem.objective(best)
    for name, start in methods(problem, best).items():
        pool = BestSupports(problem, Fit(0 * best.weights))
        leaves = Leaves(problem, pool)
        search = start(leaves)
        while search.open and pool.cutoff > 0:
            search.advance()
            assert min(getattr(search, "bound", 0), leaves.bound) <= optimum * (1 + 1e-9) + 1e-20
        assert pool.objective == pytest.approx(optimum, rel=1e-6, abs=1e-20), name


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(8))
def test_every_method_finds_the_enumerated_optimum(seed, kind):
    problem = awkward(seed, kind, (6, 12, 40)[seed % 3], 7, 1 + seed % 3, 0)
    problem = constrained(problem, seed) if seed < 7 else problem
    if problem.groups and problem.l1 < np.inf:  # enumeration lists 3ᵖ faces of the ball
        problem = replace(problem, sparsity=min(problem.sparsity, 2))
    best = ranked_fits(problem)[0]
    result = solve_regression(problem, SEARCH)
    assert result.status == "optimal"
    assert result.objective == pytest.approx(problem.objective(best), rel=1e-6, abs=1e-20)
    assert_each_method_finds(problem, best)


@pytest.mark.parametrize("seed", range(8))
def test_bounds_close_families_only_when_they_hold_nothing_better(seed):
    X, y, _ = planted(seed, (9, 200)[seed % 2], 11, 4, noise=1, correlation=0.3 * (seed % 3))
    problem = regression(X + 3, y, 4, 0, (0, 0.2)[seed % 4 < 2], intercept=True)
    problem = constrained(problem, seed) if seed > 3 else problem
    assert_each_method_finds(problem, ranked_fits(problem)[0])


@pytest.mark.parametrize("seed", range(7))
@pytest.mark.parametrize("ridge", [0, 0.3])
def test_the_best_supports_are_the_enumerated_ones(seed, ridge):
    X, y, _ = planted(seed, 15, 10, 3, noise=0.5, correlation=0.5)
    problem = constrained(regression(X, y, 3, 0, ridge, intercept=True), seed)
    expected = ranked_fits(problem)[:6]
    found = solve_regression(problem, Options("search", best=6)).alternatives
    assert [list(fit.support) for _, fit in found] == [list(fit.support) for fit in expected]
    assert [value for value, _ in found] == pytest.approx(list(map(problem.objective, expected)))


def test_a_strong_ridge_proves_a_wide_problem_without_copying_it(monkeypatch):
    X, y, w = planted(0, 200, 1000, 8, noise=0.5, correlation=0.5)
    taken, columns = [], DenseMatrix.columns
    monkeypatch.setattr(DenseMatrix, "columns", lambda X, j: taken.append(len(j)) or columns(X, j))
    result = solve_regression(regression(X, y, 8, 0, 0.2, intercept=True))
    assert result.status == "optimal" and result.nodes < 300 and max(taken) < 500
    assert np.array_equal(result.point.support, np.flatnonzero(w))


@pytest.mark.parametrize("seed", [0, 1, 4])
def test_text_columns_with_every_indicator_keep_the_optimum(seed):
    rng, (X, y, _) = np.random.default_rng(seed), planted(seed, 40, 3, 2, noise=0.5)
    labels = np.hstack([np.eye(levels)[rng.integers(levels, size=40)] for levels in (2, 3, 4)])
    y += labels @ rng.normal(size=9)
    problem = regression(
        np.c_[X, labels], y, 3 + seed, intercept=seed != 1, include=(5,) * (seed > 3)
    )
    best = ranked_fits(problem)[0]
    assert seed == 1 or "tree on spare curvature" in methods(problem, best)
    assert_each_method_finds(problem, best)


@pytest.mark.parametrize("levels", [1, 4])
def test_spare_curvature_proves_a_tall_problem_with_places_to_spare(levels):
    X, y, _ = planted(0, 1000, 80, 5, noise=2, correlation=0.3)
    labels = np.eye(levels)[np.arange(1000) % levels]
    problem = regression(np.c_[X, labels], y + labels[:, 0], 18, intercept=True)
    result = solve_regression(problem, SEARCH)
    assert result.status == "optimal" and result.nodes < 30_000


def test_spare_curvature_goes_to_the_features_that_compete_for_the_last_place():
    X, _, _ = planted(0, 500, 40, 0)
    problem = regression(X, X[:, :20].sum(axis=1), 10)
    gram = gram_of(problem, root_of(problem), Fit(np.zeros(40)), False)
    quadratic = spare_curvature(gram, False)
    quadratic.clear()
    spare = 1 / (quadratic.extend(np.arange(40))[0].diagonal() + 1)
    assert spare[:20].mean() > 1.2 * spare[20:].mean()


def test_a_ball_with_room_to_spare_in_the_support_is_proved_as_a_lasso():
    X, y, _ = planted(0, 40, 200, 3)
    result = solve_regression(regression(X, y, 12, l1=0.5))
    assert result.status == "optimal" and len(result.point.support) < 12


@pytest.mark.parametrize("levels", [2, 4])
def test_an_indicator_for_every_label_costs_what_one_fewer_does(levels):
    X, y, _ = planted(0, 300, 22, 8, noise=0.5)
    labels = np.eye(levels)[np.arange(300) % levels]
    full, coded = (
        solve_regression(regression(np.c_[X, part], y + labels[:, 1], 10, intercept=True), SEARCH)
        for part in (labels, labels[:, 1:])
    )
    assert full.status == "optimal" and full.objective <= coded.objective * (1 + 1e-9)
    assert full.nodes <= 2 * coded.nodes


def test_a_faint_ridge_decides_among_supports_that_fit_a_few_distinct_rows_exactly():
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (4, 500))[rng.integers(4, size=300)]
    problem = regression(X, 2.4 + 0.15 * rng.normal(size=300), 4, 0, 3e-5)
    pool = BestSupports(problem, solve_regression(problem, Options("heuristic")).point)
    search = SubsetSearch(problem, pool, SEARCH)
    while search.open and search.work < 2e9:
        search.advance()
    assert not search.open


def test_repeated_columns_in_a_wide_table_cost_nothing():
    X, y, _ = planted(0, 60, 100, 3)
    once, twice = (solve_regression(regression(A, y, 3), SEARCH) for A in (X, np.c_[X, -2 * X]))
    assert (twice.objective, twice.nodes) == (pytest.approx(once.objective), once.nodes)


def test_the_tree_and_the_listing_rank_the_same_supports():
    X, y, _ = planted(0, 100, 400, 3, noise=0.5, correlation=0.8)
    problem, ranks = regression(X, y, 3, 0, 0.3), []
    for name in ("tree", "listing"):
        pool = BestSupports(problem, Fit(np.zeros(400)), 5)
        search = methods(problem, pool.fit, 400)[name](Leaves(problem, pool))
        while search.open:
            search.advance()
        ranks.append([list(point.fit.support) for point in pool.ranked])
    assert ranks[0] == ranks[1] and len(ranks[0]) == 5


def test_the_ladder_climbs_to_the_optimum_from_below():
    X, y, _ = planted(0, 40, 60, 3, noise=0.5)
    problem = regression(X, y, 3)
    best = solve_regression(problem, SEARCH)
    leaves, root = Leaves(problem, BestSupports(problem, best.point)), root_of(problem)
    gram = gram_of(problem, root, best.point, False)
    ladder = Ladder(lambda ceiling: Listing(leaves, lambda _: (gram, 0), root, 99, ceiling))
    for _ in range(12):
        ladder.advance(leaves.pool.cutoff)
    assert 0.9 * best.objective < ladder.bound < best.objective


@pytest.mark.parametrize(("n", "d", "ridge"), [(100, 300, 0.1), (100, 80, 0)])
def test_the_bound_rises_in_many_steps(n, d, ridge):
    X, y, _ = planted(0, n, d, 10, noise=1, correlation=0.9)
    problem = regression(X, y, 12, 0, ridge)
    pool = BestSupports(problem, solve_regression(problem, Options("heuristic")).point)
    search, bounds = SubsetSearch(problem, pool, SEARCH), []
    while search.open and search.work < 2e8:
        search.advance()
        bounds.append(search.bound)
    assert bounds == sorted(bounds) and len(set(bounds)) > 4
    assert 0.3 * pool.objective < bounds[-1] <= pool.objective


def test_a_small_wide_table_with_many_supports_starts_with_the_tree():
    X, y, w = planted(0, 100, 200, 5, noise=0.5)
    assert tree_comes_first(regression(X, y, 5, 0, 0.1), Fit(w))
    assert not tree_comes_first(regression(X, y, 2, 0, 0.1), Fit(w))
