"""The defaults, on instances whose exact values are known."""

import numpy as np
import pandas as pd
import pytest

import pessopt
from examples import breast_cancer
from tests.learning.logs import STATES, chance, savings, tidy


@pytest.mark.parametrize(
    ("instance", "attack", "expertise", "most"),
    [("sparse", "gross", 0, 0.05), ("sparse", "lure", 0.7, 0.15), ("table", "lure", 0, 0.05)],
)
def test_regret_with_more_features_than_episodes(instance, attack, expertise, most):
    made = pessopt.generate(instance=instance, attack=attack, expertise=expertise, corruption=0.1)
    result = pessopt.learn(made.log, corruption=0.1)
    assert made.mdp.regret(result.policy) <= most
    assert result.pessimistic_value <= made.mdp.value(result.policy)


def test_a_lure_hidden_in_rewards_of_0_or_1_does_not_teach_the_fallback_either():
    made = pessopt.generate(instance="bernoulli", attack="lure", corruption=0.1, seed=10)
    result = pessopt.learn(made.log, corruption=0.1, seed=10)
    assert made.mdp.value(result.policy) >= made.behaviour_value - 1e-9


def test_the_readmes_example():
    log, patients, truth = breast_cancer.split()
    result = pessopt.learn(log, corruption=0.1, reward_range=(0, 1))
    assert breast_cancer.score(result.policy, patients, truth) >= 0.935
    assert 0.6 <= result.pessimistic_value <= 0.935
    assert result.improves
    assert sorted(result.suspects) == np.flatnonzero(log.reward.abs() > 1).tolist()


def test_terms_read_in_the_users_names_and_units():
    log = tidy(episodes=800, horizon=1).assign(age=lambda rows: 50 + 20 * rows.x).drop(columns="x")
    log["reward"] = 1.0 * ((log.age > log.age.median()) == (log.action == "right"))
    support = pessopt.learn(log, corruption=0, sparsity=2).support
    term, action = next(name for name in support if name.startswith("age > ")).split(" × ")
    assert float(term.removeprefix("age > ")) == pytest.approx(log.age.median(), abs=0.1)
    assert action.startswith("action=")


def test_the_pooled_critic_invests_early_and_spends_late():
    result, states = pessopt.learn(savings(), corruption=0), pd.DataFrame({"capital": [2.5]})
    invests = [chance(result, "invest", step, states)[0] for step in (0, 3)]
    assert invests == pytest.approx([1, 0], abs=0.01)


@pytest.mark.parametrize(("discount", "invests"), [(0.2, 0), (0.8, 1)])
def test_a_discount_sets_how_far_the_policy_looks_and_it_acts_at_any_step(
    discount, invests, tmp_path
):
    pessopt.learn(savings(horizon=8), corruption=0, discount=discount, out=tmp_path / "p.json")
    policy, states = pessopt.load_policy(tmp_path / "p.json"), pd.DataFrame({"capital": [2.0]})
    assert policy.probabilities(1000, states)[0] == pytest.approx([invests, 1 - invests], abs=0.05)
    assert np.array_equal(policy.probabilities(0, states), policy.probabilities(1000, states))


@pytest.mark.parametrize("flags", [{}, {"algorithm": "lsvi", "sparsity": 3}], ids=str)
@pytest.mark.parametrize("recurring", [False, True])
def test_an_unavailable_action_is_never_taken(flags, recurring):
    log = tidy(horizon=1).assign(allowed_right=np.arange(300) % 3 > 0)
    log.loc[~log.allowed_right, "action"] = "left"
    log["x"] = np.sign(log.x) * 0.8 if recurring else log.x
    log["reward"] = 1.0 * ((log.x > 0) == (log.action == "right"))
    states = pd.DataFrame({"x": 0.8, "allowed_right": [True, False]})
    right = chance(pessopt.learn(log, corruption=0, **flags), "right", 0, states)
    assert right[0] > 0.99
    assert right[1] == 0


def test_a_critic_that_is_not_sparse_leaves_the_log_to_the_counts():
    rng = np.random.default_rng(0)
    room, action = rng.integers(40, size=4000), rng.integers(3, size=4000)
    log = pd.DataFrame({"room": [f"r{each}" for each in room], "action": action})
    result = pessopt.learn(log.assign(reward=1.0 * (action == room % 3)), corruption=0)
    assert [each.name for each in result.candidates] == ["dense advantage", "planning on counts"]
    assert result.estimate > 0.99
    assert not any("stopped" in warning for warning in result.warnings)


def test_an_advantage_does_not_survive_the_forging_of_every_row_that_shows_it():
    log = tidy(episodes=1000, horizon=1).assign(reward=lambda rows: 0.45 + rows.reward / 10)
    log.loc[:29, ["action", "reward"]] = "rare", 0.95
    result = pessopt.learn(log, corruption=0)
    assert result.improves
    assert 0.015 <= result.survives <= 0.03


@pytest.mark.parametrize("flags", [{"time_limit": 1e-6}, {"corruption": 0.3}], ids=str)
def test_the_fallback_keeps_a_skilled_loggers_rule(flags):
    log = tidy(horizon=1).assign(reward=lambda rows: rows.index % 2)
    log["action"] = np.where(log.x > 0, "right", "left")
    result = pessopt.learn(log, **{"corruption": 0.05, **flags})
    assert result.origin == "behaviour"
    assert chance(result, "right") == pytest.approx([0, 1], abs=0.05)


def test_costs_are_lowered():
    result = pessopt.learn(tidy().rename(columns={"reward": "fee"}), corruption=0, cost="fee")
    assert chance(result, "right") == pytest.approx([1, 0], abs=1e-3)


def test_the_judges_of_a_finite_sample_bound_do_not_shape_the_policy():
    from pessopt.evaluation.study import study_log

    log, flags = tidy(episodes=600, horizon=1).assign(propensity=0.5), {"reward_range": (0, 1)}
    (held,) = study_log(pessopt.read_log(log), 0, **flags).folds
    other = log.assign(reward=np.where(held, log.reward.round(1), log.reward))
    first, second = (
        pessopt.learn(each, corruption=0, sparsity=2, **flags) for each in (log, other)
    )
    assert first.guarantee == "finite-sample"
    assert first.policy.as_json() == second.policy.as_json()
    assert chance(first, "right", states=STATES) == pytest.approx([0, 1], abs=1e-3)


def test_a_large_log_is_split_once_and_sampled(monkeypatch):
    monkeypatch.setattr("pessopt.learning.folds._AMPLE_STATES", 400)
    result = pessopt.learn(tidy(episodes=1000), corruption=0.02)
    assert chance(result, "right") == pytest.approx([0, 1], abs=1e-3)
    assert result.improves
