"""Every way to run the learner, and what it saves."""

import json

import numpy as np
import pytest

import pessopt
from pessopt.instances.attacks import poison
from pessopt.instances.episodes import sample
from pessopt.instances.sparse import sparse_mdp
from pessopt.solvers.options import Options
from pessopt.solvers.regression.solve import solve_regression

MDP = sparse_mdp(6, sparsity=2, horizon=2, actions=2, seed=1)
LOG = poison(sample(MDP, 40, seed=1), "gross", 0.05, seed=1).log()
SMALL = {"corruption": 0.05, "sparsity": 2}


@pytest.mark.parametrize("solver", ["scip", "highs", "ortools"])
def test_back_ends_learn_what_the_search_learns(solver):
    native, other = (
        pessopt.learn(LOG, **SMALL, iterations=2, solver=name) for name in ("search", solver)
    )
    assert [it.status for it in other.iterations] == ["optimal"] * 2
    values = [it.value for it in native.iterations]
    assert [it.value for it in other.iterations] == pytest.approx(values, abs=1e-5)
    assert other.policy.weights == pytest.approx(native.policy.weights, abs=1e-2)


@pytest.mark.parametrize(
    "flags",
    [
        {},
        {"mixture": True, "iterations": 3},
        {"coupling": "exact", "iterations": 3},
        {"oracle": "srle1", "screen": False, "iterations": 2},
        {"oracle": "srle3", "iterations": 2},
        {"relaxation": "l1", "iterations": 3},
        {"algorithm": "lsvi"},
        {"algorithm": "lsvi", "bonus": "sparse"},
        {"preset": "paper", "iterations": 4},
        {"preset": "paper", "iterations": 4, "oracle": "srle1"},
    ],
    ids=str,
)
def test_policies_are_bounded_and_survive_saving(flags, tmp_path):
    result = pessopt.learn(LOG, **SMALL, **flags, out=tmp_path / "policy.json")
    value = MDP.value(result.policy)
    assert result.pessimistic_value <= value
    assert value >= MDP.uniform_value - 0.01
    assert MDP.value(pessopt.load_policy(tmp_path / "policy.json")) == value
    assert json.loads(json.dumps(result.as_json(), allow_nan=False))["status"] == result.status


def test_the_actor_adds_the_critics_weights():
    settings = {"ridge": 0.01, "alpha": 0.1, "l1": float("inf"), "sparsity": 2, "corruption": 0}
    log = sample(MDP, 40, seed=1).log()
    log.rewards = (log.rewards - log.rewards.min()) / np.ptp(log.rewards)  # as the learner scales
    first, second = pessopt.learn(
        log,
        **settings,
        preset="paper",
        reward_range=(0, 1),
        iterations=2,
        step_size=3,
        mixture=True,
    ).policy.components
    stages = pessopt.critic(log, **settings, coupling="anchored").stages
    assert not first.weights.any()
    assert second.weights == pytest.approx(3 * np.array([stage.weights for stage in stages]))


def test_a_mixture_is_drawn_once_an_episode():
    policy = pessopt.learn(LOG, **SMALL, mixture=True, iterations=2).policy
    assert policy.draw(np.random.default_rng(0)) in policy.components
    with pytest.raises(pessopt.InputError, match="draw"):
        policy.probabilities(1, MDP.features)


def test_a_users_own_oracle_runs_through_the_actor_critic():
    calls = []

    def best_pair(problem, options, start):
        calls.append(problem.sparsity)
        return solve_regression(problem, Options("heuristic")).point

    own = pessopt.Oracle("mine", best_pair)
    for flags in {}, {"preset": "paper", "iterations": 2}:
        calls.clear()
        result = pessopt.learn(LOG, **SMALL, oracle=own, **flags)
        assert set(calls) == {2}
        assert MDP.value(result.policy) >= MDP.uniform_value - 0.01
