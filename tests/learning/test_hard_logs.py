import signal

import numpy as np
import pandas as pd
import pytest

import pessopt
from pessopt.learning.dense import DenseAdvantage
from tests.learning.logs import chance, tidy


def learn(table, corruption=0.05, **flags):
    return pessopt.learn(table, corruption=corruption, **flags)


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
    assert dollars.iterations[-1].value == pytest.approx(5000 * plain.iterations[-1].value - 18000)


def test_the_size_of_an_outlier_does_not_matter():
    table = tidy()
    results = []
    for size in (1e3, 1e12):
        table.loc[[10, 51], "reward"] = size, -size
        results.append(learn(table))
    assert sorted(results[0].suspects) == sorted(results[1].suspects) == [5, 25]
    assert results[0].policy.as_json() == results[1].policy.as_json()


def test_a_late_step_that_three_episodes_reach_spoils_nothing():
    late = pd.DataFrame(
        {"episode": [0, 1, 2], "step": 2, "x": 0.8, "action": "left", "reward": 1.0}
    )
    result = learn(pd.concat([tidy(), late]))
    assert chance(result, "right") == pytest.approx([0, 1], abs=1e-2)


def test_an_action_never_taken_at_a_step_is_not_preferred_there():
    table = tidy()
    table.loc[table.step == 1, "action"] = "left"
    assert chance(learn(table.assign(reward=table.reward - 5)), "right", step=1).max() == 0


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


def test_one_forged_reward_is_not_called_the_signal_where_lengths_differ():
    table = tidy(episodes=100, horizon=4).assign(reward=-1.0)
    table = table[table.step <= table.episode % 4]
    table.loc[0, "reward"] = 0.0
    assert not any("erase the signal" in warning for warning in learn(table).warnings)


def test_poison_does_not_make_the_logger_trail_itself():
    table = tidy(episodes=6000, horizon=1).assign(reward=lambda rows: 1.0 * (rows.index % 50 == 0))
    table.loc[:299, ["action", "reward"]] = "left", 1.0
    result = learn(table, reward_range=(0, 1))
    assert result.origin == "behaviour"
    assert not any("behind the logger" in warning for warning in result.warnings)


def test_a_policy_that_trails_the_logger_is_reported():
    table = tidy(episodes=600, horizon=1)
    knows = np.random.default_rng(1).random(600) < 0.9
    table["action"] = np.where(knows == (table.x > 0), "right", "left")
    table["reward"] = 1.0 * knows
    # One weight cannot express the logger's rule, and LSVI is returned however it fares.
    result = pessopt.learn(table, corruption=0, algorithm="lsvi", sparsity=1)
    assert any("behind the logger" in warning for warning in result.warnings)


def test_with_no_evidence_the_policy_stays_near_the_behaviour():
    rng = np.random.default_rng(2)
    table = tidy(episodes=500)
    table["action"] = rng.choice(["left", "right"], 1000, p=[0.75, 0.25])
    result = learn(table.assign(reward=rng.random(1000)))
    assert chance(result, "left") == pytest.approx(0.75, abs=0.15)
    assert not result.improves
    assert "imitates the logger" in result.warnings[-1]


@pytest.mark.parametrize("episodes", [1, 2, 5])
def test_tiny_logs_promise_nothing(episodes):
    table = tidy(episodes=episodes)
    result = learn(table, corruption=0, reward_range=(0, 1))
    assert result.origin == "behaviour"
    assert 0 <= result.pessimistic_value <= 0.8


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
        ({"discount": 0.9, "preset": "paper"}, "`preset`"),
        ({"alpha": -1}, "`alpha`"),
        ({"out": "no/such/folder/policy.json"}, "create"),
    ],
)
def test_bad_flags_name_their_remedy(flags, named):
    with pytest.raises(pessopt.InputError, match=named):
        learn(tidy(episodes=30), **flags)


def test_the_best_of_many_actions_is_found():
    rng = np.random.default_rng(0)
    table = tidy(episodes=1500, horizon=1).assign(action=rng.integers(30, size=1500))
    table["reward"] = 0.3 + 0.6 * (table.action == 0) + rng.uniform(-0.1, 0.1, 1500)
    assert chance(learn(table, corruption=0.01), 0).min() > 0.95


def test_a_loose_reward_range_does_not_change_the_policy():
    result = learn(tidy(), reward_range=(-1e6, 1e6))
    assert chance(result, "right") == pytest.approx([0, 1], abs=1e-3)


def test_one_forged_long_episode_does_not_change_the_policy():
    table = tidy().assign(reward=lambda rows: rows.reward - 1)
    forged = tidy(episodes=1, horizon=12).assign(episode=999, reward=7.0)
    assert chance(learn(pd.concat([table, forged])), "right") == pytest.approx([0, 1], abs=1e-3)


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
    assert result.pessimistic_value <= value / 300


@pytest.mark.parametrize("flags", [{}, {"screen": False}, {"algorithm": "lsvi"}], ids=str)
def test_with_no_time_there_is_still_a_policy_and_a_valid_bound(flags):
    result = learn(tidy(), time_limit=0, reward_range=(0, 1), **flags)
    assert "stopped early" in result.warnings[-1]
    assert result.pessimistic_value == 0
    assert not result.improves
    assert chance(result, "right")[1] >= 0.5


def test_ctrl_c_keeps_the_candidates_that_were_judged(monkeypatch):
    fit = DenseAdvantage.fit_residuals

    def interrupted(*arguments):
        signal.raise_signal(signal.SIGINT)
        return fit(*arguments)

    monkeypatch.setattr(DenseAdvantage, "fit_residuals", interrupted)
    result = learn(tidy(horizon=1))
    assert [candidate.name for candidate in result.candidates] == ["sparse advantage"]
    assert chance(result, "right") == pytest.approx([0, 1], abs=1e-3)
    assert "stopped early" in result.warnings[-1]


@pytest.mark.parametrize(
    "change",
    [
        lambda table: table.drop(columns="x"),
        lambda table: table.assign(action="left"),
        lambda table: table.assign(reward=3.0),
        lambda table: table.assign(x=1.0, blank=[np.nan, 2.0] * 60),
        lambda table: table[table.step == 0].assign(truncated=lambda rows: rows.episode > 0),
    ],
    ids=["no state", "one action", "one reward", "constant columns", "cut off at once"],
)
def test_logs_with_little_in_them(change):
    table = change(tidy(episodes=60))
    result = learn(table, horizon=2)
    assert result.policy.probabilities(1, table).sum(axis=1) == pytest.approx(1)
