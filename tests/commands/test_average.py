import json

import numpy as np
import pandas as pd
import pytest

import pessopt
from pessopt.cli import run
from pessopt.experiments import average as experiments
from pessopt.experiments.average_baselines import plan
from pessopt.instances.average.chain import PolicyChain
from pessopt.instances.average.families import garnet

COLUMNS = ["state", "action", "reward", "next_state"]


def table_of(*rows, times=500):
    return pd.DataFrame(list(rows) * times, columns=COLUMNS)


@pytest.fixture
def cycle():
    """Going round earns 5 a step, with period 2; resting earns 3."""
    return table_of(
        ("home", "rest", 3, "home"), ("home", "go", 0, "away"), ("away", "go", 10, "home")
    )


def test_the_command_prints_json_and_saves_a_policy(cycle, tmp_path, capsys):
    path, saved = tmp_path / "log.csv", tmp_path / "policy.json"
    cycle.rename(columns={"reward": " Reward", "next_state": "to"}).to_csv(
        path, sep=";", index=False
    )
    assert run(["average", str(path), "--next-state", "to", "--out", str(saved), "--json"]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert (printed["status"], printed["policy"]) == ("optimal", {"away": "go", "home": "go"})
    assert 4.5 < printed["gain_bound"] < printed["pessimistic_gain"] < 5
    policy = pessopt.load_policy(saved)
    assert policy == printed["policy"]
    assert policy.probabilities(9, ["home", "elsewhere"]).tolist() == [[1, 0], [1, 0]]
    assert pessopt.act(saved, cycle.head(3)).chosen == ["go"] * 3


def test_numbers_stay_numbers_in_a_saved_policy(tmp_path):
    result = pessopt.average(garnet(6).sample(20).table(), out=tmp_path / "policy.json")
    loaded = pessopt.load_policy(tmp_path / "policy.json")
    assert loaded == result.policy
    chosen = loaded.probabilities(0, pd.DataFrame({"State": [5, 0]})).argmax(axis=1)
    assert chosen.tolist() == [result.policy[5], result.policy[0]]


def test_order_labels_and_reward_scale_change_only_the_units():
    table = garnet(10).sample(200).table()
    plain = pessopt.average(table)
    shuffled = table.sample(frac=1, random_state=0)
    names = {column: "s" + shuffled[column].astype(str) for column in ("state", "next_state")}
    changed = pessopt.average(shuffled.assign(reward=1e9 * shuffled.reward - 4e9, **names))
    assert changed.policy == {f"s{state}": action for state, action in plain.policy.items()}
    assert changed.gain_bound / 1e9 + 4 == pytest.approx(plain.gain_bound)
    assert changed.pessimistic_gain / 1e9 + 4 == pytest.approx(plain.pessimistic_gain)


def test_a_state_seen_only_as_a_successor_is_avoided_and_named():
    result = pessopt.average(
        table_of(("a", "safe", 0.5, "a"), ("a", "risky", 1, "b"), ("a", "idle", 0, "a"))
    )
    assert (result.status, result.policy["a"]) == ("optimal", "safe")
    assert (result.gain_bound, result.pessimistic_gain) == (0, 0)
    assert (result.limiting_states[0].state, result.limiting_states[0].visits) == ("b", 0)


def test_one_stray_successor_does_not_turn_the_policy_into_a_copy_of_the_log():
    mdp = garnet(10)
    table = mdp.sample(np.tile([4000, 500, 500, 500], (10, 1))).table()
    table.loc[0, "next_state"] = 10
    best = PolicyChain(mdp, plan(mdp)).gain[0]
    default, fixed = (pessopt.average(table, alpha=alpha).policy for alpha in (None, 0.3))
    assert PolicyChain(mdp, [default[s] for s in range(10)]).gain[0] > best - 0.01
    assert PolicyChain(mdp, [fixed[s] for s in range(10)]).gain[0] < best - 0.1


def test_separate_classes_each_get_their_best_action_and_the_worse_one_bounds():
    rows = [(s, a, r, s) for s, a, r in [(0, 0, 0), (0, 1, 0.4), (1, 0, 1), (1, 1, 0.6)]]
    result = pessopt.average(table_of(*rows))
    assert result.policy == {0: 1, 1: 0}
    assert 0.37 < result.gain_bound < 0.4


def test_an_action_is_not_chosen_where_it_was_never_logged():
    result = pessopt.average(table_of((0, "b", -5, 1), (1, "a", 9, 0)))
    assert result.policy == {0: "b", 1: "a"}


@pytest.mark.parametrize("penalty", [-1e3, -1e6, -1e12])
def test_a_huge_penalty_does_not_hide_the_other_rewards(cycle, penalty):
    result = pessopt.average(pd.concat([cycle, table_of(("home", "crash", penalty, "home"))]))
    assert (result.status, result.policy["home"]) == ("optimal", "go")


def test_a_reward_that_never_varied_is_not_taken_as_certain():
    assert 0.5 < pessopt.average(table_of((0, 0, 1, 0), times=20)).gain_bound < 0.9


def test_a_wider_reward_range_or_smaller_delta_lowers_the_bound(cycle):
    default = pessopt.average(cycle).gain_bound
    assert pessopt.average(cycle, reward_range=(-100, 10)).gain_bound < default - 1
    assert pessopt.average(cycle, delta=1e-9).gain_bound < default - 0.1


def test_the_papers_alpha(cycle):
    expected = 8 * np.log(6 * 2**2 * 2 * 1500**2 / 0.1)
    assert pessopt.average(cycle, alpha="paper", delta=0.1).alpha == pytest.approx(expected)


def test_a_missed_tolerance_is_reported(cycle):
    early, exact = pessopt.average(cycle, time_limit=0), pessopt.average(cycle)
    assert (early.status, exact.status) == ("feasible", "optimal")
    assert early.pessimistic_gain < exact.pessimistic_gain < early.pessimistic_gain + early.error
    assert "feasible: error" in early.summary()


def test_incomplete_rows_are_refused_or_left_out(cycle):
    blank = pd.concat([cycle, table_of(("home", "go", 1, None), times=1)])
    with pytest.raises(pessopt.InputError, match=r"row 1500.*`drop_incomplete=True`"):
        pessopt.average(blank)
    assert pessopt.average(blank, drop_incomplete=True).transitions == 1500


def test_two_spellings_are_refused_unless_meant():
    table = table_of((0, "left", 0, 0), (0, "Left", 1, 0))
    with pytest.raises(pessopt.InputError, match="`categories`"):
        pessopt.average(table)
    assert pessopt.average(table, categories=["action"]).policy == {0: "Left"}


@pytest.mark.parametrize(
    "flags",
    [
        "--alpha=-1",
        "--alpha=nan",
        "--alpha=big",
        "--corruption=0.5",
        "--cost=missing",
        "--delta=0",
        "--delta=1",
        "--reward-range=0,1",
        "--reward-range=3",
        "--state=missing",
        "--state=action",
        "--solver=nothing",
        "--formulation=sos1",
    ],
)
def test_bad_flags_exit_2_naming_the_flag(cycle, tmp_path, capsys, flags):
    cycle.to_csv(tmp_path / "log.csv", index=False)
    assert run(["average", str(tmp_path / "log.csv"), flags]) == 2
    assert flags.partition("=")[0] in capsys.readouterr().err


def test_the_default_loses_less_than_its_rivals_on_held_out_families():
    runs = experiments.losses_by_size(experiments.HELD_OUT, [1000], range(6))
    assert runs[list(experiments.LEARNERS)].mean().idxmin() == "pessopt"
    assert (runs.gain_bound <= runs.gain).all()


def test_a_count_stands_for_repeated_rows(caplog):
    table = garnet(5).sample(40).table()
    counted = table.value_counts().reset_index()
    never = pd.DataFrame([(0, 0, 99.0, 7, 0)], columns=counted.columns)
    for corruption in (0, 0.01):
        long, short = (
            pessopt.average(each, corruption=corruption)
            for each in (table, pd.concat([counted, never]))
        )
        assert (short.policy, short.transitions) == (long.policy, 800)
        assert short.gain_bound == pytest.approx(long.gain_bound)
        assert short.pessimistic_gain == pytest.approx(long.pessimistic_gain)
    assert "did not use" not in caplog.text
    with pytest.raises(pessopt.InputError, match=r"column 'count' is '0\.5'"):
        pessopt.average(counted.assign(count=0.5))


def test_columns_that_are_not_used_are_named(cycle, caplog):
    pessopt.average(cycle.assign(done=cycle.state == "away", weight=2, episode=0))
    assert "column 'done' ends episodes" in caplog.text and "column(s) 'weight'\n" in caplog.text


def test_costs_mirror_rewards(cycle, tmp_path):
    gains = pessopt.average(cycle, reward_range=(-2, 10))
    table = cycle.assign(spend=20 - cycle.reward).drop(columns="reward")
    costs = pessopt.average(table, cost="spend", reward_range=(10, 22))
    assert (costs.policy, costs.reward_range) == (gains.policy, (10, 22))
    assert costs.gain_bound == pytest.approx(20 - gains.gain_bound)
    assert costs.pessimistic_gain == pytest.approx(20 - gains.pessimistic_gain)
    assert "cost bound" in costs.summary() and "no cost is above 22" in costs.summary()


def test_an_action_that_is_not_always_allowed_is_not_relied_on(cycle):
    closed = (cycle.state == "home") & (cycle.action == "rest") & (cycle.index < 30)
    assert pessopt.average(cycle.assign(allowed_go=~closed)).policy["home"] == "rest"
    assert pessopt.average(cycle.assign(allowed_go=~closed), corruption=0.01).policy["home"] == "go"
    with pytest.raises(pessopt.InputError, match="no action logged in state 'away'"):
        pessopt.average(cycle.assign(allowed_go=cycle.index > 5))
    states = {"state": ["home", "home", None], "allowed_go": [True, False, True]}
    assert pessopt.act(pessopt.average(cycle).policy, states).chosen == ["go", "rest", "go"]


def test_a_saved_policy_holds_no_id_and_acts_the_same(cycle, tmp_path, caplog):
    people = [(f"user{i}@example.com", ["go", "rest"][i % 2], 1, "home") for i in range(200)]
    table = pd.concat([cycle, table_of(*people, times=1)])
    policy = pessopt.average(table, out=tmp_path / "policy.json").policy
    assert "@example.com" not in (tmp_path / "policy.json").read_text()
    assert "holds the labels of 2 of the log's states" in caplog.text
    loaded = pessopt.load_policy(tmp_path / "policy.json")
    assert all(loaded[state] == action for state, action in policy.items())
    np.testing.assert_equal(loaded.probabilities(0, table), policy.probabilities(0, table))
