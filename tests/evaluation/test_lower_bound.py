import numpy as np
import pandas as pd
import pytest

import pessopt
from benchmarks import coverage
from benchmarks.coverage_cases import ONE_STEP, SEVERAL_STEPS, lake, pole, seasons
from pessopt.evaluation import methods
from tests.evaluation.logs import best, tidy


def slacks(family, seeds):
    return np.array([coverage.evaluated(family(np.random.default_rng(s))) for s in range(seeds)])


def evaluate(table, policy=best, corruption=0.0, reward_range=(0, 1), **keywords):
    return pessopt.evaluate(
        table, policy=policy, corruption=corruption, reward_range=reward_range, **keywords
    )


@pytest.mark.parametrize("name", ONE_STEP)
def test_it_holds_on_one_step(name):
    assert slacks(ONE_STEP[name], 1).min() >= 0


@pytest.mark.parametrize("name", ["FrozenLake, lure", "sparse linear", "worn machine", "seasons"])
def test_it_holds_on_several_steps(name):
    family, n = SEVERAL_STEPS[name]
    assert slacks(family(n), 1).min() >= 0


@pytest.mark.parametrize("stage", sorted(set(coverage.STAGES) - {"marginal weights"}))
def test_it_fails_without_each_stage(stage):
    removed, name = coverage.STAGES[stage]
    with removed():
        found = (coverage.evaluated(ONE_STEP[name](np.random.default_rng(s))) for s in range(8))
        assert any(slack < 0 for slack in found)


@pytest.mark.parametrize(("family", "n"), [(seasons, 150), (lake, 500), (pole, 50)])
def test_it_tightens_with_more_data(family, n):
    assert 0 <= slacks(family(8 * n), 1)[0] < 0.7 * slacks(family(n), 1)[0]


def test_a_long_horizon_needs_marginal_weights():
    result = evaluate(tidy(150, 40))
    assert 0.9 * 28 < result.pessimistic_value < 28
    assert result.estimate == pytest.approx(28, rel=0.02)


def test_what_cells_hide_is_charged(monkeypatch):
    def swing(step, x):
        return np.c_[x.x0 <= 0, x.x0 > 0] * 1.0

    case = pole(400)(np.random.default_rng(0))
    result, truth = pessopt.evaluate(case.log, policy=swing, **case.keywords), case.value(swing)
    assert result.pessimistic_value < truth
    monkeypatch.setattr(methods.MarginalWeights, "_blur", 0.0)
    trusting = pessopt.evaluate(case.log, policy=swing, **case.keywords)
    assert trusting.pessimistic_value > result.pessimistic_value + 0.1 * truth


def test_a_model_fitted_to_poison_cannot_vouch_for_it():
    """Only forged episodes take the lure, on a few steps each, and stay in a state of their own."""
    table = tidy(400, 6).assign(x="a", reward=0.5)
    forged = table.episode < 20
    table.loc[forged & (table.step % 2 == 0), "action"] = "lure"
    assert evaluate(table, "always:lure").pessimistic_value > 2
    assert evaluate(table, "always:lure", 0.05).pessimistic_value == 0


@pytest.mark.parametrize("horizon", [1, 4])
def test_the_charges_add_up(horizon):
    result = evaluate(tidy(horizon=horizon), corruption=0.02)
    charges = list(vars(result.charges).values())
    assert min(charges) >= 0 < result.charges.poison
    assert result.estimate - sum(charges) == pytest.approx(result.pessimistic_value)


def test_the_guarantee_needs_propensities_and_a_range():
    table = tidy(horizon=1)
    logged = table.assign(propensity=0.5)
    assert evaluate(logged).guarantee == "finite-sample"
    assert (
        evaluate(table).guarantee == evaluate(logged, reward_range=None).guarantee == "asymptotic"
    )
    learned = pessopt.learn(logged, corruption=0.01, reward_range=(0, 1))
    assert learned.guarantee == "finite-sample"
    assert any("held out" in line for line in learned.assumptions)


@pytest.mark.parametrize(("horizon", "guarantee"), [(2, "finite-sample"), (12, "asymptotic")])
def test_the_guarantee_is_kept_over_several_steps_while_it_is_of_use(horizon, guarantee):
    result = evaluate(tidy(horizon=horizon).assign(propensity=0.5))
    assert result.guarantee == guarantee
    assert 0.45 < result.pessimistic_value / horizon < 0.7


def test_a_loss_is_real_until_the_range_rules_it_out():
    table = tidy(1000, 1)
    table.loc[:9, "reward"] = -50.0
    open_ended, ruled_out = (
        evaluate(table, corruption=0.01, reward_range=r) for r in (None, (0, 1))
    )
    assert (open_ended.floor, ruled_out.floor) == (-50, 0)
    assert open_ended.pessimistic_value < 0 < 0.55 < ruled_out.pessimistic_value < 0.7
    assert open_ended.value_if_forged == pytest.approx(ruled_out.pessimistic_value)
    assert "`reward_range`" in open_ended.warnings[0]


@pytest.mark.parametrize(
    ("given", "ragged", "floor"), [((5, 9), False, 5), ((5, 9), True, 0), (None, False, 0)]
)
def test_the_floor(given, ragged, floor):
    table = tidy().assign(reward=lambda rows: rows.reward + 6).iloc[: 600 - ragged]
    assert evaluate(table, reward_range=given).floor == floor


def test_a_discount_near_1_counts_the_whole_future():
    table = tidy(100, 20).assign(terminated=False)
    assert evaluate(table, discount=0.9999).estimate == pytest.approx(0.7 / 0.0001, rel=0.03)


@pytest.mark.parametrize("ends", [False, True])
def test_discounted_values(ends):
    table = tidy(400, 8).assign(reward=lambda rows: rows.reward - 2)
    table["terminated" if ends else "truncated"] = table.step == 7
    result = evaluate(table, reward_range=(-2, -1), discount=0.8)
    truth = -1.3 * (1 - ends * 0.8**8) / 0.2
    assert result.estimate == pytest.approx(truth, rel=0.02)
    assert truth - 0.5 < result.pessimistic_value < truth


def test_a_cut_off_is_not_read_as_an_end():
    table = tidy(600, 3)
    table["truncated"] = (table.episode % 2 == 0) & (table.step == 1)
    cut = table[(table.episode % 2 == 1) | (table.step < 2)]
    assert evaluate(cut).estimate == pytest.approx(3 * 0.7, abs=0.05)
    assert evaluate(cut.drop(columns="truncated")).estimate == pytest.approx(2.5 * 0.7, abs=0.05)


def test_start_states_change_the_value():
    table = tidy(900, 1)
    near, far, outside = (evaluate(table, start=pd.DataFrame({"x": [x]})) for x in (0.1, 0.8, 9))
    assert 0.4 < near.pessimistic_value < 0.54 < far.pessimistic_value < 0.82
    assert outside.pessimistic_value == 0


def test_a_start_label_that_the_log_never_held_promises_nothing():
    table = tidy(horizon=1).assign(x=lambda rows: np.where(rows.x > 0, "a", "b"), reward=0.9)
    known, new = (evaluate(table, "uniform", start=pd.DataFrame({"x": [x]})) for x in "az")
    assert known.pessimistic_value > 0.8
    assert new.pessimistic_value == 0
    assert any("`start`" in warning for warning in new.warnings)


@pytest.mark.parametrize("horizon", [1, 3])
def test_an_action_that_an_array_log_never_took_promises_nothing(horizon):
    rng = np.random.default_rng(0)
    features = np.broadcast_to(np.c_[np.ones(3), np.eye(3)], (300, horizon, 3, 4))
    actions = rng.integers(2, size=(300, horizon))
    log = pessopt.Log(features, actions, 0.7 + 0.1 * actions)
    assert evaluate(log, "always:1").pessimistic_value > 0.6 * horizon
    untried = evaluate(log, "always:2")
    assert untried.pessimistic_value == 0
    assert "seldom or never" in untried.warnings[0]
