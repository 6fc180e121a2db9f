import json
import math
import signal
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pessopt.clock import Clock
from pessopt.instances.episodes import sample
from pessopt.instances.sparse import sparse_mdp
from pessopt.logs.log import Log
from pessopt.solvers.critic import solve_anchored, solve_critic
from pessopt.solvers.critic.anchored import native, polytopes, search
from pessopt.solvers.critic.anchored.freeze import freeze
from pessopt.solvers.critic.budget import Budget
from pessopt.solvers.critic.incumbents import Incumbents
from pessopt.solvers.options import Options
from tests.solvers.critic.cases import (
    critic_of,
    enumerate_critic,
    random_critic,
    random_log,
    ranked_values,
)

SEARCH = Options("search")
HEURISTIC = Options("heuristic")


@pytest.fixture(autouse=True)
def frequent_pauses(monkeypatch):
    """These searches are so short that they would otherwise never look at their limits."""
    monkeypatch.setattr(polytopes, "_SLICE", 2e4)


def frozen(problem):
    return freeze(problem, HEURISTIC).anchored


def assert_matches_enumeration(anchored):
    result, truth = solve_anchored(anchored, SEARCH), enumerate_critic(anchored)
    assert result.status == "optimal"
    assert result.objective == pytest.approx(truth, abs=1e-6)
    assert result.bound <= truth + 1e-7


def wide_critic(seed=1, alpha=0.3):
    log = sample(sparse_mdp(features=40, sparsity=3, horizon=3, seed=seed), 60, seed=seed).log()
    return frozen(critic_of(log, 3, 0.02, alpha=alpha))


@given(
    seed=st.integers(0, 10**6),
    size=st.sampled_from([(5, 2, 2), (4, 2, 3), (5, 3, 2), (5, 1, 3), (9, 3, 1), (8, 4, 1)]),
    alpha=st.sampled_from([0.05, 0.15, 0.3, 0.6, 2.0]),
    l1=st.sampled_from([0.2, 0.5, math.inf]),
    ragged=st.booleans(),
)
def test_the_search_agrees_with_enumeration(seed, size, alpha, l1, ragged):
    d, s, horizon = size
    problem = random_critic(seed, 14, d, horizon, s, ragged=ragged, alpha=alpha, l1=l1)
    assert_matches_enumeration(frozen(problem))


@pytest.mark.parametrize("seed", range(2))
def test_few_states_let_many_supports_stand_in_for_the_constant(seed):
    mdp = sparse_mdp(features=11, sparsity=4, horizon=1, actions=2, states=3, seed=seed)
    anchored = frozen(critic_of(sample(mdp, 30, seed=seed).log(), 4, 0.0, alpha=0.3))
    ranked = solve_anchored(anchored, Options("search", best=8)).alternatives
    assert [value for value, _ in ranked] == pytest.approx(ranked_values(anchored)[:8], abs=1e-6)


@pytest.mark.parametrize("seed", range(6))
def test_branching_alone_reaches_the_same_optimum(seed, monkeypatch):
    anchored = frozen(random_critic(seed, d=7, horizon=3, alpha=0.35, l1=[0.5, math.inf][seed % 2]))
    expected = solve_anchored(anchored, SEARCH)
    monkeypatch.setattr(search, "_FIRST_CHILDREN", 2)
    monkeypatch.setattr(search.AnchoredSearch, "_tighten", lambda self, prefix: False)
    result = solve_anchored(anchored, SEARCH)
    assert result.status == "optimal"
    assert result.nodes > expected.nodes
    assert result.objective == pytest.approx(expected.objective, abs=1e-6)


@pytest.mark.parametrize("alpha", [0.0, 1e-9, (0.0, 0.3), (0.3, 0.0)])
@pytest.mark.parametrize("l1", [0.0, 0.2, math.inf])
def test_zero_and_tiny_radii(alpha, l1):
    assert_matches_enumeration(frozen(random_critic(4, d=4, alpha=alpha, l1=l1)))


def spoiled(seed, spoil):
    log = random_log(seed, d=5)
    features, rewards = log.features.copy(), log.rewards.copy()
    spoil(features, rewards, np.random.default_rng(seed))
    return Log(features, log.actions, rewards)


def twins(features, rewards, rng):
    features[..., 3] = features[..., 1]
    features[..., 4] = -features[..., 2]


def near_twins(features, rewards, rng):
    features[..., 3] = features[..., 1] + 1e-7 * rng.normal(size=features.shape[:3])


def zero_columns(features, rewards, rng):
    features[..., 2:] = 0.0


def huge_reward(features, rewards, rng):
    rewards[3] = 1e12


def no_reward(features, rewards, rng):
    rewards[:, -1] = 0.0


def one_start(features, rewards, rng):
    features[:, 0] = features[0, 0]


@pytest.mark.parametrize("ridge", [0.0, 0.01])
@pytest.mark.parametrize(
    "spoil", [twins, near_twins, zero_columns, huge_reward, no_reward, one_start]
)
def test_awkward_logs(spoil, ridge):
    assert_matches_enumeration(frozen(critic_of(spoiled(2, spoil), 2, 0.1, ridge, alpha=0.3)))


@pytest.mark.parametrize("ridge", [1e-4, 1e-6])
def test_near_twins_in_a_nearly_flat_ellipsoid(ridge):
    assert_matches_enumeration(frozen(critic_of(spoiled(5, near_twins), 2, 0.0, ridge)))


def test_a_huge_reward_gives_the_same_critic_as_a_large_one():
    def value(size):
        log = spoiled(1, lambda features, rewards, rng: rewards.__setitem__(3, size))
        result = solve_critic(critic_of(log, 2, 0.1), SEARCH, "anchored").result
        assert result.status == "optimal"
        return result.objective

    assert value(1e12) == pytest.approx(value(1e3), abs=1e-8)


def test_a_row_of_huge_features_gets_a_point_but_no_false_proof():
    log = spoiled(1, lambda features, rewards, rng: features.__setitem__(3, 1e12 * features[3]))
    result = solve_anchored(frozen(critic_of(log, 2, 0.1)), SEARCH)
    assert (result.status, result.bound) == ("feasible", None)
    assert "collinear" in result.message


@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_the_value_scales_with_the_rewards(unit):
    log = random_log(3, d=8, horizon=3)
    values = [
        solve_anchored(frozen(critic_of(scaled, 2, 0.1, alpha=0.3 * u)), SEARCH)
        for scaled, u in [(log, 1), (Log(log.features, log.actions, unit * log.rewards), unit)]
    ]
    assert values[1].status == "optimal"
    assert values[1].objective == pytest.approx(unit * values[0].objective, rel=1e-6)


def test_auto_proves_the_reference_cases():
    folder = Path(__file__).parents[3] / "reference_cases"
    answers = json.loads((folder / "answers.json").read_text())
    cases = {name: case for name, case in answers.items() if "anchored" in case}
    assert cases
    for name, case in cases.items():
        log = Log(**np.load(folder / name))
        problem = critic_of(log, case["sparsity"], case["corruption"], case["ridge"], case["alpha"])
        result = solve_critic(problem, coupling="anchored").result
        assert result.status == "optimal", name
        assert result.objective == pytest.approx(case["anchored"], abs=1e-6), name


def test_every_early_stop_leaves_a_valid_bound():
    anchored = wide_critic()
    optimum = solve_anchored(anchored, SEARCH).objective
    tree = search.AnchoredSearch(
        anchored,
        100,
        Incumbents(anchored.critic),
        lambda: bounds.append(tree.bound),
    )
    bounds = []
    tree.run()
    assert tree.incumbents.value == pytest.approx(optimum, abs=1e-9)
    assert len(bounds) > 50
    assert bounds[0] < optimum - 1e-3
    assert max(bounds) <= optimum + 1e-9


def no_memory():
    raise MemoryError


@pytest.mark.parametrize("event", [lambda: signal.raise_signal(signal.SIGINT), no_memory])
def test_ctrl_c_or_no_memory_keeps_the_best_point_and_a_bound(event, monkeypatch):
    anchored = wide_critic()
    optimum = solve_anchored(anchored, SEARCH).objective
    monkeypatch.setattr(polytopes.Polytopes, "cut_along", lambda *_: event())
    result = solve_anchored(anchored, SEARCH)
    assert (result.status, result.interrupted) == ("feasible", event is not no_memory)
    assert result.bound <= optimum <= result.objective + 1e-9


def test_a_time_limit_or_the_budget_stops_the_search(monkeypatch):
    anchored = wide_critic()
    optimum = solve_anchored(anchored, SEARCH).objective
    timed = solve_anchored(anchored, Options("search", time_limit=0))
    monkeypatch.setattr(native, "AUTO_WORK", 2e5)
    budgeted = solve_anchored(anchored)
    for result, reason in (timed, "time limit"), (budgeted, "`solver='search'`"):
        assert result.status == "feasible"
        assert reason in result.message
        assert result.bound <= optimum <= result.objective + 1e-9


def test_too_many_features_for_the_memory_are_refused_unless_the_centres_must_stay():
    small = Options("search", memory_limit=1e-5)
    assert "too many" in solve_anchored(wide_critic(), small).message
    assert solve_anchored(wide_critic(alpha=0.002), small).status == "optimal"


def test_the_memory_limit_stops_the_search_with_a_point_and_a_bound(monkeypatch):
    anchored = wide_critic()
    optimum = solve_anchored(anchored, SEARCH).objective
    monkeypatch.setattr(search, "_NODE_BYTES", 10**9)
    result = solve_anchored(anchored, SEARCH)
    assert result.status == "feasible" and "`memory_limit`" in result.message
    assert result.bound <= optimum <= result.objective + 1e-9


@given(
    seed=st.integers(0, 10**6),
    size=st.sampled_from([(5, 2, 2), (4, 2, 3), (5, 3, 2), (8, 3, 1)]),
    alpha=st.sampled_from([0.05, 0.3, 2.0]),
    l1=st.sampled_from([0.3, math.inf]),
    best=st.sampled_from([2, 7, 300]),
)
def test_the_best_supports_agree_with_enumeration(seed, size, alpha, l1, best):
    d, s, horizon = size
    anchored = frozen(random_critic(seed, 14, d, horizon, s, alpha=alpha, l1=l1))
    ranked = solve_anchored(anchored, Options("search", best=best)).alternatives
    assert [value for value, _ in ranked] == pytest.approx(ranked_values(anchored)[:best], abs=2e-6)


@pytest.mark.parametrize("seed", range(4))
def test_the_presolve_keeps_the_optimum(seed):
    anchored = frozen(random_critic(seed, d=6, horizon=3, alpha=[0.1, 0.3][seed % 2]))
    claim, tree = native.search(anchored, Budget(Clock()))

    def inside(point, boxes):
        pairs = zip(point.weights, boxes, strict=True)
        return all(((box.lower <= w) & (w <= box.upper)).all() for w, box in pairs)

    optimum = solve_anchored(anchored, SEARCH).objective
    assert anchored.objective(claim.point) == pytest.approx(optimum, abs=1e-6)
    assert inside(claim.point, tree.boxes())
    assert all(len(box.live) <= 2 for box in tree.boxes())


@pytest.mark.parametrize("seed", [3, 4, 8])
def test_supports_far_from_feasible_do_not_leave_a_gap(seed):
    log = random_log(seed, n=10, d=3)
    log.features[..., 2] = log.features[..., 1]
    copied = log.features[np.arange(10)[:, None], np.arange(2), log.actions, 1]
    log = Log(log.features, log.actions, log.rewards + 2 * copied)
    anchored = frozen(critic_of(log, 1, 0.0, ridge=1e-6, alpha=1e-3, l1=0.3))
    result = solve_anchored(anchored, SEARCH)
    assert result.status == "optimal"
    assert result.objective == pytest.approx(enumerate_critic(anchored), abs=1e-6)
