import json

import numpy as np
import pytest

import pessopt
from benchmarks.coverage_cases import lake, pole, seasons
from tests.evaluation.logs import best, tidy


def test_costs_are_reported_as_costs():
    table = tidy()
    costly = table.assign(spent=10 - table.reward).drop(columns="reward")
    plain = pessopt.evaluate(table, policy=best, corruption=0.02, reward_range=(0, 1))
    cost = pessopt.evaluate(
        costly, policy=best, cost="spent", corruption=0.02, reward_range=(9, 10)
    )
    for key in ("pessimistic_value", "estimate", "logged_value"):
        assert getattr(cost, key) == pytest.approx(20 - getattr(plain, key), abs=1e-3)
    assert (cost.floor, cost.reward_range) == (10, (9, 10))
    assert "an upper bound" in cost.summary()


@pytest.mark.parametrize(
    ("family", "logger"),
    [
        (pole(300), lambda _, x: np.where(x[["x0"]] > 0, [0.3, 0.7], [0.7, 0.3])),
        (seasons(100), "uniform"),
    ],
)
def test_the_loggers_own_policy_gets_its_mean_return_and_no_warning(family, logger):
    case = family(np.random.default_rng(0))
    result = pessopt.evaluate(case.log, policy=logger, **case.keywords)
    assert result.estimate == pytest.approx(result.logged_value, rel=0.05)
    assert result.warnings == []


def test_a_rare_reward_is_reported_only_if_poison_could_explain_it():
    table = tidy(1000, 1).assign(reward=lambda rows: 1.0 * (rows.index % 100 == 0))
    erased, kept = (pessopt.evaluate(table, policy="uniform", corruption=c) for c in (0.05, 0.002))
    assert "erase the signal" in erased.warnings[0]
    assert (erased.pessimistic_value, kept.warnings) == (0, [])


def test_an_array_is_the_policy_that_it_tabulates():
    table = tidy()
    by_row = best(0, table).reshape(300, 2, 2)
    for array, policy in ((by_row, best), ([0.5, 0.5], "uniform")):
        first, second = (pessopt.evaluate(table, policy=p, corruption=0) for p in (array, policy))
        assert first.estimate == pytest.approx(second.estimate, abs=0.02)


def test_a_saved_policy_is_judged_on_a_fresh_log(tmp_path):
    first, second = (lake(1500)(np.random.default_rng(seed)) for seed in (0, 1))
    learned = pessopt.learn(first.log, out=tmp_path / "policy.json", **first.keywords)
    result = pessopt.evaluate(second.log, policy=tmp_path / "policy.json", **second.keywords)
    truth = second.value(learned.policy.probabilities)
    assert result.logged_value < result.pessimistic_value < truth
    keys = json.loads(json.dumps(result.as_json(), allow_nan=False))
    assert {"guarantee", "assumptions", "floor", "value_if_forged", "charges"} <= set(keys)


@pytest.mark.parametrize("episodes", [1, 2, 3, 5])
@pytest.mark.parametrize("horizon", [1, 3])
def test_tiny_logs_promise_little(episodes, horizon):
    table = tidy(episodes, horizon)
    result = pessopt.evaluate(table, policy="uniform", corruption=0.3, reward_range=(0, 1))
    assert 0 <= result.pessimistic_value <= 0.3 * horizon


@pytest.mark.parametrize("size", [1e12, 1e300])
@pytest.mark.parametrize("horizon", [1, 3])
def test_a_huge_forged_gain_changes_nothing(size, horizon):
    values = []
    for reward in (1e3, size):
        table = tidy(horizon=horizon)
        table.loc[:2, "reward"] = reward
        values.append(pessopt.evaluate(table, policy=best, corruption=0.02).pessimistic_value)
    assert values[0] == pytest.approx(values[1], rel=0.01)
    assert 0.4 < values[0] / horizon < 0.7


@pytest.mark.parametrize(
    "keywords",
    [
        {"corruption": 0.5},
        {"delta": 1},
        {"discount": 1.0},
        {"sparsity": 0},
        {"seed": -1},
        {"reward_range": (0.6, 0.7)},
        {"reward_range": (1,)},
        {"policy": "always:up"},
    ],
)
def test_bad_keywords_are_named(keywords):
    with pytest.raises(pessopt.InputError, match=f"`{next(iter(keywords))}"):
        pessopt.evaluate(tidy(30), **{"policy": "uniform", "corruption": 0.05} | keywords)
