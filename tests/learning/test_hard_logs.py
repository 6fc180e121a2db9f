import numpy as np
import pandas as pd
import pytest

import pessopt

STATES = pd.DataFrame({"x": [-0.8, 0.8]})


def tidy(episodes=300, horizon=2, seed=0):
    """The action "right" pays where x is positive, and "left" where it is negative."""
    rng = np.random.default_rng(seed)
    n = episodes * horizon
    x, action = rng.uniform(-1, 1, n), rng.choice(["left", "right"], n)
    reward = 0.5 + 0.4 * x * np.where(action == "right", 1, -1) + rng.uniform(-0.1, 0.1, n)
    episode, step = np.divmod(np.arange(n), horizon)
    return pd.DataFrame(
        {"episode": episode, "step": step, "x": x, "action": action, "reward": reward}
    )


def learn(table, corruption=0.05, **flags):
    return pessopt.learn(table, corruption=corruption, solver="heuristic", **flags)


def chance(result, action, step=0):
    return result.policy.probabilities(step, STATES)[:, list(result.policy.actions).index(action)]


def test_row_order_and_labels_do_not_matter():
    table = tidy()
    messy = table.assign(step=table.step + 1, episode="e" + table.episode.astype(str))
    messy = messy.sample(frac=1, random_state=0)
    assert chance(learn(table), "right") == pytest.approx([0, 1], abs=1e-3)
    assert learn(messy).pessimistic_value == pytest.approx(learn(table).pessimistic_value)


def test_rewards_in_dollars_give_the_same_policy_and_values_in_dollars():
    table = tidy()
    plain, dollars = learn(table), learn(table.assign(reward=5000 * table.reward - 9000))
    assert dollars.policy.weights == pytest.approx(plain.policy.weights, rel=1e-5, abs=1e-6)
    assert dollars.pessimistic_value == pytest.approx(5000 * plain.pessimistic_value - 2 * 9000)


def test_the_size_of_an_outlier_does_not_matter():
    table = tidy()
    results = []
    for size in (1e3, 1e12):
        table.loc[[10, 51], "reward"] = size, -size
        results.append(learn(table))
    assert sorted(results[0].suspects) == sorted(results[1].suspects) == [5, 25]
    assert results[0].pessimistic_value == pytest.approx(results[1].pessimistic_value)


def test_a_late_step_that_three_episodes_reach_keeps_the_behaviour():
    late = pd.DataFrame(
        {"episode": [0, 1, 2], "step": 2, "x": 0.8, "action": "left", "reward": 1.0}
    )
    result = learn(pd.concat([tidy(), late]))
    assert chance(result, "left", step=2) == pytest.approx([1, 1])
    assert chance(result, "right") == pytest.approx([0, 1], abs=1e-2)
    assert "from step 3 on" in result.warnings[0]


def test_an_action_never_taken_at_a_step_is_not_preferred_there():
    table = tidy()
    table.loc[table.step == 1, "action"] = "left"
    assert chance(learn(table.assign(reward=table.reward - 5)), "right", step=1).max() == 0


def test_an_action_known_only_from_poison_is_not_preferred():
    table = tidy(horizon=1)
    table.loc[:14, ["action", "reward"]] = "lure", 0.95
    result = learn(table)
    assert chance(result, "lure").max() <= 0.1
    assert result.pessimistic_value <= 0.7
    forged = pessopt.evaluate(table, policy="always:lure", corruption=0.05)
    assert forged.pessimistic_value < 0.2


def test_a_cut_off_is_not_read_as_zero_future_reward():
    table = tidy(episodes=600, horizon=3)
    table["truncated"] = (table.episode % 2 == 0) & (table.step == 1)
    cut = table[(table.episode % 2 == 1) | (table.step < 2)]
    assert learn(cut).estimate == pytest.approx(3 * 0.7, abs=0.1)
    assert learn(cut.drop(columns="truncated")).estimate == pytest.approx(2.5 * 0.7, abs=0.1)


@pytest.mark.parametrize("rare", [1.0, -1.0])
def test_a_rare_reward_is_reported(rare):
    table = tidy(episodes=1000, horizon=1).assign(reward=0.0)
    table.loc[::100, "reward"] = rare
    result = learn(table)
    assert "erase the signal" in result.warnings[0]
    assert "`corruption`" in result.warnings[0]
    assert result.pessimistic_value <= rare / 100


@pytest.mark.parametrize(("disaster", "known"), [(0.0, None), (-10.0, None), (-50.0, (-50, 2))])
def test_rare_disasters_that_look_like_poison_are_charged(disaster, known):
    rng = np.random.default_rng(1)
    table = tidy(episodes=2000, horizon=1)
    risky = table.action == "right"
    table["reward"] = 1 + 0.03 * risky + rng.uniform(-0.02, 0.02, 2000)
    table.loc[risky & (rng.random(2000) < 0.06), "reward"] = disaster
    result = learn(table, reward_range=known)
    share = chance(result, "right").mean()
    assert result.pessimistic_value <= (1 - share) + share * (0.94 * 1.03 + 0.06 * disaster)


def test_with_no_evidence_the_policy_stays_near_the_behaviour():
    rng = np.random.default_rng(2)
    table = tidy(episodes=500)
    table["action"] = rng.choice(["left", "right"], 1000, p=[0.75, 0.25])
    result = learn(table.assign(reward=rng.random(1000)))
    assert chance(result, "left") == pytest.approx(0.75, abs=0.15)
    assert not result.improves
    assert "stays close to the logged behaviour" in result.warnings[-1]


@pytest.mark.parametrize("episodes", [1, 2, 5])
def test_tiny_logs_promise_nothing(episodes):
    table = tidy(episodes=episodes)
    result = learn(table, corruption=0, reward_range=(0, 1))
    assert result.origin == "behaviour"
    assert 0 <= result.pessimistic_value <= 0.8


def test_start_states_change_the_value():
    table = tidy(episodes=900, horizon=1)
    near, far = (learn(table, start=pd.DataFrame({"x": [x]})) for x in (0.1, 0.8))
    assert near.pessimistic_value <= 0.54
    assert 0.54 < far.pessimistic_value <= 0.82


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        ({"corruption": 0.5}, "`corruption`"),
        ({"sparsity": 0}, "`sparsity`"),
        ({"reward_range": (0.6, 0.7)}, "`reward_range`"),
        ({"reward_range": (1,)}, "`reward_range`"),
        ({"alpha": [1, 2, 3]}, "`alpha`"),
        ({"algorithm": "lsvi", "mixture": True}, "`mixture`"),
        ({"bonus": "sparse"}, "`algorithm='lsvi'`"),
        ({"out": "no/such/folder/policy.json"}, "create"),
    ],
)
def test_bad_flags_name_their_remedy(flags, named):
    with pytest.raises(pessopt.InputError, match=named):
        learn(tidy(episodes=30), **flags)


def test_a_logger_that_is_not_linear_does_not_inflate_the_bound():
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, (2000, 2))
    good = x[:, 0] * x[:, 1] > 0
    action = rng.random(2000) < np.where(good, 0.9, 0.1)
    reward = np.where(action, np.where(good, 0.9, 0.1), 0.5) + rng.uniform(-0.05, 0.05, 2000)
    table = pd.DataFrame({"u": x[:, 0], "v": x[:, 1], "action": action * 1, "reward": reward})
    result = learn(table, corruption=0.01)
    second = result.policy.probabilities(0, table[["u", "v"]])[:, 1]
    assert result.pessimistic_value <= np.mean(0.5 + second * np.where(good, 0.4, -0.4))
    assert "worse than the logged behaviour" in result.warnings[-1]


def test_the_best_of_many_actions_is_found():
    rng = np.random.default_rng(0)
    table = tidy(episodes=5000, horizon=1).assign(action=rng.integers(50, size=5000))
    table["reward"] = 0.3 + 0.6 * (table.action == 0) + rng.uniform(-0.1, 0.1, 5000)
    assert chance(learn(table, corruption=0.01), 0).min() > 0.95


def test_a_loose_reward_range_does_not_change_the_policy():
    result = learn(tidy(), reward_range=(-1e6, 1e6))
    assert chance(result, "right") == pytest.approx([0, 1], abs=1e-3)


def test_one_forged_long_episode_does_not_set_the_horizon():
    table = tidy().assign(reward=lambda rows: rows.reward - 1)
    forged = tidy(episodes=1, horizon=40).assign(episode=999, reward=7.0)
    plain = learn(table).pessimistic_value
    assert learn(pd.concat([table, forged])).pessimistic_value == pytest.approx(plain, abs=0.05)


def test_a_start_state_that_the_log_never_held_promises_nothing():
    table = tidy(horizon=1).assign(x=lambda rows: np.where(rows.x > 0, "a", "b"), reward=0.9)
    start = {ward: pd.DataFrame({"x": [ward]}) for ward in "az"}
    assert learn(table, reward_range=(0, 1), start=start["a"]).pessimistic_value > 0.7
    assert learn(table, reward_range=(0, 1), start=start["z"]).pessimistic_value == 0


def test_features_that_an_array_log_never_used_promise_nothing():
    rng = np.random.default_rng(0)
    features = np.broadcast_to(np.c_[np.ones(3), np.eye(3)], (300, 1, 3, 4))
    actions = rng.integers(2, size=(300, 1))
    log = pessopt.Log(features, actions, 0.7 + 0.1 * actions + rng.uniform(-0.1, 0.1, (300, 1)))
    flags = {"corruption": 0.02, "reward_range": (0, 1)}
    assert pessopt.evaluate(log, policy="always:1", **flags).pessimistic_value > 0.7
    assert pessopt.evaluate(log, policy="always:2", **flags).pessimistic_value == 0


def test_array_features_need_no_constant():
    rng = np.random.default_rng(0)
    features, actions = rng.uniform(-1, 1, (300, 3, 4, 30)), rng.integers(4, size=(300, 3))
    means = features[..., :2] @ [0.4, -0.3]
    rewards = np.take_along_axis(means, actions[..., None], 2)[..., 0]
    result = learn(pessopt.Log(features, actions, rewards + rng.normal(0, 0.05, (300, 3))))
    value = sum(
        (result.policy.probabilities(h, features[:, h]) * means[:, h]).sum() for h in range(3)
    )
    assert value / 300 >= 0.9 * means.max(axis=2).sum(axis=1).mean()
    assert 0 < result.pessimistic_value <= value / 300


def test_a_long_horizon_does_not_hide_a_plain_improvement():
    result = learn(tidy(episodes=150, horizon=60), corruption=0, sparsity=3, iterations=3)
    assert chance(result, "right", step=30) == pytest.approx([0, 1], abs=1e-3)
    assert 0.5 * 60 < result.pessimistic_value <= 0.7 * 60
