import json
import math
import signal
from dataclasses import replace
from itertools import combinations, product
from pathlib import Path

import numpy as np
import pytest

from pessopt.clock import Clock
from pessopt.errors import InputError
from pessopt.logs.reading import read_log
from pessopt.models.critic.patterns import Pattern
from pessopt.problems.critic import CriticPoint
from pessopt.solvers.critic import solve_critic
from pessopt.solvers.critic.anchored.freeze import freeze
from pessopt.solvers.critic.budget import Budget, NoProof
from pessopt.solvers.critic.exact import graph, regions, search, steps
from pessopt.solvers.critic.exact.check import ExactCritic, point_of
from pessopt.solvers.critic.exact.forms import embedding
from pessopt.solvers.critic.exact.reachable import best_on_supports
from pessopt.solvers.critic.exact.search import ExactSearch
from pessopt.solvers.critic.exact.solve import first_pass, frozen_optimum, solve_exact
from pessopt.solvers.critic.exact.steps import list_steps
from pessopt.solvers.critic.incumbents import Incumbents
from pessopt.solvers.options import Options
from tests.solvers.critic.cases import critic_of, enumerate_critic
from tests.solvers.critic.exact.reference import assert_feasible, lively_critic, sampled_optimum
from tests.solvers.regression.enumeration import enumerate_regression


def proved(problem, **options):
    result = solve_exact(problem, Options("search", **options))
    assert result.status == "optimal", result.message
    return result


def first_point(problem):
    return first_pass(ExactCritic(problem))[1]


def test_two_steps_match_a_cloud_of_feasible_points():
    margins = []
    for seed in range(8):
        problem = lively_critic(seed, trim=1 + seed % 2)
        result = proved(problem)
        assert_feasible(problem, result.point)
        margins.append(sampled_optimum(problem) - result.bound)
    # A cloud can miss a sliver in which another pattern wins, but seldom does.
    assert min(margins) >= 0 and np.median(margins) < 1e-3


@pytest.mark.parametrize("l1", [math.inf, 0.5, 0.3])
@pytest.mark.parametrize("seed", range(2))
def test_no_sampled_point_of_three_steps_beats_the_bound(seed, l1):
    problem = lively_critic(seed, horizon=3, l1=l1, alpha=0.15)
    result = proved(problem)
    assert_feasible(problem, result.point)
    assert result.bound <= sampled_optimum(problem, 500) <= result.objective + 0.15


@pytest.mark.parametrize(("sparsity", "l1"), [(1, math.inf), (2, 0.25), (3, math.inf), (3, 0.3)])
def test_the_oracle_at_any_reachable_point_is_a_listed_region(sparsity, l1):
    problem = lively_critic(sparsity, n=7, sparsity=sparsity, trim=2, l1=l1)
    *_, ((step, _), _) = list_steps(first_pass(ExactCritic(problem))[0], Budget(Clock()))
    slices, found, rng, checked = step.following, step.regions, np.random.default_rng(0), 0
    while checked < 6:
        k = rng.integers(len(slices.supports))
        u = np.append(rng.uniform(*slices.boxes[k]), 1)
        if (slices.rows[k] @ u > 0).any():
            continue
        regression = problem.regression(0, (embedding(slices, k, 4) @ u)[:-1])
        inside = ((found.boxes[:, 0] <= u[:-1]) & (u[:-1] <= found.boxes[:, 1])).all(axis=1)
        centres = [
            np.bincount(found.supports[r].clip(0), found.centres[r] @ u, 4)
            for r in np.flatnonzero(inside & (found.owners == k))
        ]
        assert np.abs(centres - enumerate_regression(regression).weights).max(axis=1).min() < 1e-9
        checked += 1


@pytest.mark.parametrize("l1", [math.inf, 0.4])
@pytest.mark.parametrize("seed", range(3))
def test_finer_graphs_and_coarser_cells_reach_the_same_optimum(seed, l1, monkeypatch):
    problem = lively_critic(seed, n=9, d=5, trim=2, horizon=3, l1=l1)
    expected = proved(problem).objective
    monkeypatch.setattr(search, "_FIRST_RISE", 1e-3)
    monkeypatch.setattr(search, "_FIRST_PATHS", 0)
    monkeypatch.setattr(regions, "_BATCH", 1)
    monkeypatch.setattr(regions, "_DEPTH", 3)
    assert proved(problem).objective == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(("seed", "l1"), [(0, math.inf), (2, 0.45)])
def test_the_best_supports_match_solving_each_choice_alone(seed, l1):
    problem, values = lively_critic(seed, alpha=0.3, l1=l1), []
    for supports in product(combinations(range(4), 2), repeat=2):
        marks = np.array([np.isin(np.arange(4), support) for support in supports])
        if (point := best_on_supports(problem, marks, Clock())) is not None:
            assert not point.weights[~marks].any()
            values.append(problem.objective(point))
    ranked = proved(problem, best=5).alternatives
    assert [value for value, _ in ranked] == pytest.approx(sorted(values)[:5], abs=1e-6)
    for _, point in ranked:
        assert_feasible(problem, point)
    assert len(proved(problem, best=100).alternatives) == len(values)


@pytest.mark.parametrize("l1", [math.inf, 0.3])
@pytest.mark.parametrize("seed", range(3))
def test_with_frozen_patterns_it_finds_the_anchored_optimum(seed, l1):
    anchored = freeze(lively_critic(seed, horizon=3, alpha=0.3, l1=l1)).anchored
    assert frozen_optimum(anchored, Clock()) == pytest.approx(enumerate_critic(anchored), abs=1e-6)


def repeated_column(Z, rewards, Psi):
    Z[:, :, 3] = Z[:, :, 1]


def repeated_rows(Z, rewards, Psi):
    for array in Z, rewards, Psi:
        array[:, 4:] = array[:, :4]


def ended_episodes(Z, rewards, Psi):
    Z[1:, 3:] = rewards[1:, 3:] = Psi[:, 3:] = 0


def uneven_scales(Z, rewards, Psi):
    for array in Z, Psi:
        array *= [1, 1e6, 1e-6, 1]


def zeros_and_ones(Z, rewards, Psi):
    Z[:], Psi[:], rewards[:] = Z > 0, Psi > 0, rewards > 0.5


def constant_rewards(Z, rewards, Psi):
    rewards[:] = 1


@pytest.mark.parametrize("l1", [math.inf, 0.4])
@pytest.mark.parametrize(
    "edit",
    [
        repeated_column,
        repeated_rows,
        ended_episodes,
        uneven_scales,
        zeros_and_ones,
        constant_rewards,
    ],
)
def test_ties_and_awkward_data(edit, l1):
    problem = lively_critic(1, l1=l1, edit=edit)
    result = proved(problem)
    assert_feasible(problem, result.point)
    assert result.bound <= sampled_optimum(problem, 300) + 1e-9


@pytest.mark.parametrize("l1", [math.inf, 0.1])
def test_a_huge_outlier_changes_nothing(l1):
    def value(size):
        return proved(lively_critic(2, l1=l1, edit=lambda Z, r, Psi: r[:, 0].fill(size))).objective

    assert value(1e12) == pytest.approx(value(1e3), abs=1e-6)


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_the_value_scales_with_the_rewards(unit):
    scaled = lively_critic(1, alpha=0.25 * unit, edit=lambda Z, r, Psi: r.__imul__(unit))
    assert proved(scaled).objective / unit == pytest.approx(
        proved(lively_critic(1)).objective, abs=1e-6
    )


def test_targets_that_drown_the_ball_in_rounding_prove_nothing():
    problem = lively_critic(426, trim=0, l1=0.6, edit=lambda Z, r, Psi: r[:, 0].fill(1e12))
    result = solve_exact(problem, Options())
    assert result.bound is None and "`l1`" in result.message


def test_a_row_that_drowns_the_ellipsoid_in_rounding_proves_nothing():
    def huge_row(Z, rewards, Psi):
        Z[:, 0] *= 1e12

    result = solve_exact(lively_critic(0, sparsity=1, edit=huge_row), Options())
    assert result.status == "feasible" and "collinear" in result.message


@pytest.mark.parametrize("favoured", [1, 3])
def test_a_tie_between_centres_goes_the_critics_way(favoured):
    def only_one_feature_pays(Z, rewards, Psi):
        repeated_column(Z, rewards, Psi)
        rewards[:] = Z[:, :, 1]

    problem = lively_critic(0, sparsity=1, horizon=1, alpha=0.01, edit=only_one_feature_pays)
    result = proved(replace(problem, start=-np.eye(4)[favoured]))
    assert np.flatnonzero(result.point.centres[0]).tolist() == [favoured]
    assert result.objective < -0.9


@pytest.mark.parametrize("settings", [{"alpha": 0.0}, {"sparsity": 0}, {"l1": 0.0}])
def test_with_no_freedom_the_answer_is_the_backward_pass(settings):
    problem = lively_critic(3, horizon=3, **settings)
    expected = problem.objective(first_point(problem))
    assert proved(problem).objective == pytest.approx(expected, abs=1e-7)


def test_the_check_rejects_a_centre_that_is_not_optimal():
    problem = lively_critic(0, horizon=1)
    point = first_point(problem)
    assert ExactCritic(problem).violation(point) is None
    nudged = CriticPoint(point.centres, point.centres * 1.0001, point.trimmed)
    assert "the oracle's" in ExactCritic(problem).violation(nudged)


@pytest.mark.parametrize(("stretch", "mended"), [(1 + 1e-6, True), (1.1, False)])
def test_only_a_point_that_grazes_its_ellipsoid_is_drawn_inside(stretch, mended):
    problem = lively_critic(0, horizon=1)
    point = proved(problem).point
    (w,), (c,), support = point.weights, point.centres, np.flatnonzero(point.centres[0])
    pattern = Pattern(tuple(support), tuple(point.trimmed[0]))
    found = point_of(problem, [pattern], support[None], (c + stretch * (w - c))[None, support])
    assert (problem.violation(found) is None) == mended


def test_a_point_on_a_boundary_stays_on_its_patterns_side():
    for seed in range(6):
        problem = lively_critic(seed)
        point = proved(problem).point
        oracle = enumerate_regression(problem.regression(0, point.weights[1]))
        assert oracle.weights == pytest.approx(point.centres[0], abs=1e-9)


@pytest.mark.parametrize("l1", [math.inf, 2.0])
def test_the_bound_starts_before_any_listing_and_rises_through_its_rounds(l1, monkeypatch):
    problem = lively_critic(4, n=14, d=6, horizon=3, alpha=0.15, l1=l1)
    optimum, exact = proved(problem).objective, ExactCritic(problem)
    monkeypatch.setattr(steps, "_LEAST_ROUND", 1)
    monkeypatch.setattr(search, "_FIRST_BOUND", 0)
    monkeypatch.setattr(search, "_BOUND_WORK", 1e7)
    tree = search.ExactSearch(exact, first_pass(exact)[0], Incumbents(problem), Budget(Clock()))
    bounds = [(tree.bound, tree._front) for _ in tree.steps()]
    early = [bound for bound, front in bounds if front]
    assert early == sorted(early) and len(set(early)) > 2
    assert optimum - 8 < early[0] and optimum - 1 < early[-1] <= optimum
    assert optimum - 1e-6 <= tree.bound <= optimum + 1e-9


def ctrl_c():
    signal.raise_signal(signal.SIGINT)


def no_memory():
    raise MemoryError


@pytest.mark.parametrize(("event", "word"), [(ctrl_c, "Ctrl-C"), (no_memory, "memory")])
def test_a_stop_keeps_the_best_point_and_a_bound(event, word, monkeypatch):
    problem = lively_critic(4, horizon=3)
    optimum, refine = proved(problem).objective, graph.Graph.refine
    monkeypatch.setattr(graph.Graph, "refine", lambda *given: event() or refine(*given))
    result = solve_exact(problem, Options())
    assert (result.status, result.interrupted) == ("feasible", event is ctrl_c)
    assert word in result.message
    assert result.bound < optimum <= result.objective + 1e-7


def test_the_memory_limit_stops_the_search_with_a_point_and_a_bound():
    problem = lively_critic(0, n=12, d=8, horizon=3, alpha=0.4)
    result = solve_exact(problem, Options("search", memory_limit=5e-5))
    assert result.status == "feasible" and "`memory_limit`" in result.message
    assert result.bound <= proved(problem).objective <= result.objective


@pytest.mark.parametrize("ridge", [0.0, 1e-12])
def test_a_dominant_column_leaves_each_centre_the_true_optimum(ridge):
    def dominant(Z, rewards, Psi):
        rewards[:] = Z[:, :, 1] + 1e-7 * Z[:, :, 3] + 1e-9 * rewards

    problem = replace(lively_critic(0, edit=dominant, alpha=0.05), ridge=ridge)
    point = proved(problem).point
    assert np.flatnonzero(point.centres[-1]).tolist() == [1, 3]
    wrong = np.zeros((1, 4))
    wrong[0, 1] = 1.0
    last = ExactCritic(replace(problem, steps=problem.steps[1:], ridge=0.0))
    assert "the oracle's" in last.violation(CriticPoint(wrong, wrong, point.trimmed[1:]))


def test_the_heuristic_gives_a_checked_point_and_no_proof():
    problem = lively_critic(4)
    result = solve_exact(problem, Options("heuristic"))
    assert (result.status, result.bound) == ("feasible", None)
    assert_feasible(problem, result.point)
    assert result.objective == pytest.approx(proved(problem).objective, abs=1e-6)


def test_no_time_proves_nothing():
    result = solve_exact(lively_critic(4), Options(time_limit=0))
    assert (
        result.status != "optimal" and result.bound < result.objective and "time" in result.message
    )
    assert result.bound > -3
    assert result.objective < lively_critic(4).objective(first_point(lively_critic(4))) - 0.25


def test_a_stop_after_the_gap_has_closed_leaves_no_note(monkeypatch):
    steps = ExactSearch.steps

    def stopped_at_the_end(*arguments):
        yield from steps(*arguments)
        raise NoProof("the time ran out")

    monkeypatch.setattr(ExactSearch, "steps", stopped_at_the_end)
    result = solve_exact(lively_critic(4), Options())
    assert (result.status, result.message) == ("optimal", "")


def test_limits_are_refused_and_out_of_reach():
    large = lively_critic(0, n=200, d=50, sparsity=5, trim=20)
    singular = replace(lively_critic(0, edit=repeated_column), ridge=0.0)
    for problem in large, singular:
        assert solve_critic(problem, Options(time_limit=0)).coupling == "anchored"
        with pytest.raises(InputError, match="`coupling='anchored'`"):
            solve_exact(problem, Options())


def test_twenty_episodes_eight_features_and_three_steps():
    problem = lively_critic(0, n=20, d=8, trim=2, horizon=3, alpha=0.15)
    assert proved(problem).bound <= sampled_optimum(problem, 10)


def test_reference_cases():
    folder = Path(__file__).parents[3] / "reference_cases"
    answers = json.loads((folder / "answers.json").read_text())
    cases = {name: case for name, case in answers.items() if "exact_at_most" in case}
    assert cases
    for name, case in cases.items():
        settings = [case[key] for key in ("sparsity", "corruption", "ridge", "alpha")]
        problem = critic_of(read_log(folder / name), *settings)
        result = proved(problem)
        assert_feasible(problem, result.point)
        assert -1e-3 < result.objective - case["exact_at_most"] < 1e-8
