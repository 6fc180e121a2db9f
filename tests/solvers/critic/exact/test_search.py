import json
import math
from dataclasses import replace

import numpy as np
import pytest

from pessopt.errors import InputError
from pessopt.logs.reading import read_log
from pessopt.problems.critic import CriticPoint
from pessopt.solvers.critic.exact import native
from pessopt.solvers.critic.exact.atlas import chart
from pessopt.solvers.critic.exact.check import ExactCritic, backward_pass
from pessopt.solvers.critic.exact.search import Search
from pessopt.solvers.critic.exact.solve import solve_exact, within_reach
from pessopt.solvers.options import Options
from tests.solvers.critic.cases import critic_of
from tests.solvers.critic.exact.reference import assert_feasible, lively_critic, sampled_optimum
from tests.solvers.regression.enumeration import enumerate_regression


def proved(problem):
    result = solve_exact(problem, Options("search"))
    assert result.status == "optimal"
    return result


def charted(problem):
    stages = []
    list(chart(problem, stages))
    return stages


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
def test_the_oracle_at_any_reachable_point_is_a_charted_region(sparsity, l1):
    problem = lively_critic(sparsity, n=7, sparsity=sparsity, trim=2, l1=l1)
    stage, rng, checked = charted(problem)[0], np.random.default_rng(0), 0
    while checked < 6:
        k = rng.integers(len(stage.following))
        domain = stage.following[k].domain
        u = np.append(rng.uniform(domain.lower, domain.upper), 1)
        if (domain.rows @ u > 0).any():
            continue
        regression = problem.regression(0, (stage.following[k].embedding(4) @ u)[:-1])
        regions, centres = stage.regions[np.flatnonzero(stage.owner == k)], []
        for r, (lower, upper) in enumerate(regions.hulls):
            if (lower <= u[:-1]).all() and (u[:-1] <= upper).all():
                centres.append(np.bincount(regions.supports[r], regions.centres[r] @ u, 4))
        assert np.abs(centres - enumerate_regression(regression).weights).max(axis=1).min() < 1e-9
        checked += 1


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


def test_targets_that_drown_the_ball_in_rounding_prove_nothing():
    problem = lively_critic(426, trim=0, l1=0.6, edit=lambda Z, r, Psi: r[:, 0].fill(1e12))
    result = solve_exact(problem, Options())
    assert result.bound is None and "--l1" in result.message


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
    expected = problem.objective(backward_pass(problem))
    assert proved(problem).objective == pytest.approx(expected, abs=1e-7)


def test_the_check_rejects_a_centre_that_is_not_optimal():
    problem = lively_critic(0, horizon=1)
    point = backward_pass(problem)
    assert ExactCritic(problem).violation(point) is None
    nudged = CriticPoint(point.centres, point.centres * 1.0001, point.trimmed)
    assert "the oracle's" in ExactCritic(problem).violation(nudged)


def test_a_point_on_a_boundary_stays_on_its_patterns_side():
    for seed in range(6):
        problem = lively_critic(seed)
        point = proved(problem).point
        oracle = enumerate_regression(problem.regression(0, point.weights[1]))
        assert oracle.weights == pytest.approx(point.centres[0], abs=1e-9)


def test_the_bound_is_valid_at_every_moment():
    problem = lively_critic(4, horizon=3)
    optimum = proved(problem).objective
    tree = Search(ExactCritic(problem), charted(problem), None)
    bounds = [tree.bound for _ in tree.steps()]
    assert bounds[0] < optimum - 1e-3 and max(bounds) <= optimum + 1e-7
    assert tree.bound == pytest.approx(optimum, abs=1e-6)


def test_ctrl_c_keeps_the_best_point_and_a_bound(monkeypatch):
    problem = lively_critic(4, horizon=3)
    optimum = proved(problem).objective

    class Interrupted(Search):
        def _extensions(self, *arguments):
            if self.nodes > 10:
                raise KeyboardInterrupt
            return super()._extensions(*arguments)

    monkeypatch.setattr(native, "Search", Interrupted)
    result = solve_exact(problem, Options())
    assert result.interrupted and result.status == "feasible"
    assert result.bound < optimum <= result.objective + 1e-7


def test_the_heuristic_gives_a_checked_point_and_no_proof():
    problem = lively_critic(4)
    result = solve_exact(problem, Options("heuristic"))
    assert (result.status, result.bound) == ("feasible", None)
    assert_feasible(problem, result.point)
    assert result.objective == pytest.approx(proved(problem).objective, abs=1e-6)


def test_no_time_proves_nothing():
    result = solve_exact(lively_critic(4), Options(time_limit=0))
    assert result.status != "optimal" and result.bound is None and "time" in result.message


def test_limits_are_refused_and_out_of_reach():
    large = lively_critic(0, n=200, d=50, sparsity=5, trim=20)
    singular = replace(lively_critic(0, edit=repeated_column), ridge=0.0)
    for problem in large, singular:
        assert not within_reach(problem, Options())
        with pytest.raises(InputError, match="`coupling='anchored'`"):
            solve_exact(problem, Options())


def test_twenty_episodes_eight_features_and_three_steps():
    problem = lively_critic(0, n=20, d=8, trim=2, horizon=3, alpha=0.15)
    assert within_reach(problem, Options())
    assert proved(problem).bound <= sampled_optimum(problem, 10)


def test_reference_cases(shared):
    answers = json.loads((shared / "cases" / "answers.json").read_text())
    cases = {name: case for name, case in answers.items() if "exact_at_most" in case}
    assert cases
    for name, case in cases.items():
        settings = [case[key] for key in ("sparsity", "corruption", "ridge", "alpha")]
        problem = critic_of(read_log(shared / "cases" / name), *settings)
        result = proved(problem)
        assert_feasible(problem, result.point)
        assert -1e-3 < result.objective - case["exact_at_most"] < 1e-8
