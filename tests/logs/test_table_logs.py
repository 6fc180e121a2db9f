import json

import numpy as np
import pandas as pd
import pytest

from pessopt import InputError, feature_array, read_log
from pessopt.logs.encoders import encoder_from_json
from pessopt.logs.steps import Regressions
from tests.logs.cases import assert_same, contents, tidy


def small(*rows, columns="episode x action reward terminated truncated"):
    return pd.DataFrame(rows, columns=columns.split()[: len(rows[0])])


LONG = [(9, x, x % 2, 1.0, x == 3, False) for x in range(4)]  # sets the horizon to 4


def test_phi_is_an_intercept_the_state_and_their_products_with_each_action():
    log = read_log({"x": [10, 20, 30.5, 41], "action": list("abab"), "reward": [1, 2, 3, 4]})
    assert log.names == ["intercept", "x", "action=a", "x × action=a", "action=b", "x × action=b"]
    x = np.array([-10, 0, 10.5, 21]) / 21
    a = np.array([1, 0, 1, 0])
    expected = np.column_stack([np.ones(4), x, a, x * a, 1 - a, x * (1 - a)])
    np.testing.assert_allclose(Regressions(log).Z[0].dense(), expected)
    assert (log.n_episodes, log.horizon, log.episode_name(2)) == (4, 1, "row 2")


def test_shuffled_rows_steps_from_one_and_text_labels_give_the_tidy_log(tmp_path):
    messy = tidy().sample(frac=1, random_state=0)
    messy["step"] += 1
    messy["episode"] = "patient " + messy["episode"].astype(str)
    messy["action"] = messy["action"].map({0: "dose 2", 1: "dose 10", 2: "dose 11"})
    messy = messy.rename(columns={"reward": " Reward ", "episode": "Who"})
    messy.to_csv(tmp_path / "log.csv", sep=";", decimal=",", encoding="utf-8-sig")
    log = read_log(tmp_path / "log.csv", episode="who")
    assert_same(log, read_log(tidy()))
    assert log.episode_name(10) == "episode patient 10"


def test_without_a_step_column_the_files_order_holds():
    interleaved = tidy().sort_values(["step", "episode"]).drop(columns="step")
    assert_same(read_log(interleaved), read_log(tidy()))


def test_a_step_counter_may_run_through_the_whole_log():
    assert_same(read_log(tidy().assign(step=range(36))), read_log(tidy()))


@pytest.mark.parametrize(
    "extra",
    [
        {"constant": 7.0, "zero": 0, "site": "main", "notes": None},
        {"next_heat": np.arange(36.0), "nextState": np.arange(36), "propensity": np.arange(36.0)},
        {"terminated": [0, 0, 1] * 12, "truncated": ["no", "no", "yes"] * 12},
        {"done": [False, False, True] * 12},
    ],
)
def test_columns_that_are_no_state_leave_the_log_unchanged(extra):
    assert_same(read_log(tidy().assign(**extra)), read_log(tidy()))


def test_a_timestamp_on_every_row_is_left_out():
    stamped = tidy(30).assign(at=pd.date_range("2024-01-01", periods=90, freq="h"))
    assert_same(read_log(stamped), read_log(tidy(30)))


def test_a_poisoned_value_does_not_flatten_its_column():
    logs = []
    for outlier in (1e3, 1e12):
        frame = tidy().assign(rare=[1.0] * 3 + [0.0] * 33)
        frame.loc[[7, 8], ["heat", "rare"]] = outlier
        logs.append(read_log(frame))
    states = [contents(log)[0].reshape(36, -1) for log in logs]
    np.testing.assert_equal(*states)
    assert np.abs(states[0]).max() == 1 and states[0][9:, 1].std() > 0.25
    assert states[0][:7, -1].tolist() == [1, 1, 1, 0, 0, 0, 0]


def test_units_do_not_matter():
    rescaled = tidy().assign(heat=lambda frame: frame["heat"] * 1e6 - 3)
    states = [contents(read_log(frame))[0] for frame in (tidy(), rescaled)]
    np.testing.assert_allclose(*states, atol=1e-12)


def test_state_numbers_act_like_state_names_and_share_an_index():
    numbered = tidy().drop(columns=["heat", "zone"]).assign(state=[0, 14, 5, 14] * 9)
    log = read_log(numbered)
    assert log.names[:4] == ["intercept", "state=0", "state=5", "state=14"]
    assert log.features.index.ravel().tolist() == [0, 2, 1, 2] * 9
    assert_same(log, read_log(numbered.assign(state="s" + numbered["state"].astype(str))))


def test_numbers_become_labels_on_request():
    log = read_log(tidy().assign(ward=[1, 2, 3] * 12), categories=["Ward"], drop=["heat", "zone"])
    assert log.names[:4] == ["intercept", "ward=1", "ward=2", "ward=3"]


@pytest.mark.parametrize(
    ("rows", "alive", "usable", "observed"),
    [
        ([(0, 5, 1, 2.0, False, False), (0, 6, 0, 3.0, True, False)], 2, 2, 2),
        ([(0, 5, 1, 2.0, False, False), (0, 6, 0, 3.0, True, True)], 2, 2, 2),
        ([(0, 5, 1, 2.0, False, False), (0, 6, 0, 3.0, False, True)], 2, 1, 2),
        ([(0, 5, 1, 2.0, False, False), (0, 6, 0, 3.0, False, False)], 2, 1, 2),
        ([(0, 5, 1, 2.0, True, False), (0, 6, None, None, None, None)], 1, 1, 1),
        ([(0, 5, 1, 2.0, False, False), (0, 6, None, None, True, False)], 1, 1, 1),
        ([(0, 5, 1, 2.0, False, True), (0, 6, None, None, None, None)], 1, 1, 2),
        ([(0, 5, 1, 2.0, False, False), (0, 6, 1, None, False, False)], 1, 1, 2),
        ([(0, 5, 1, 2.0, True, False), *[(0, 6, 0, 0.0, True, False)] * 5], 1, 1, 1),
        ([*[(0, 5, 1, 2.0, False, False)] * 3, (0, 6, None, None, False, True)], 3, 3, 4),
        ([*[(0, 5, 1, 2.0, False, False)] * 4, (0, 6, None, None, False, True)], 4, 4, 4),
    ],
    ids=[
        "terminated",
        "terminated wins",
        "cut off",
        "unfinished",
        "final observation",
        "flag on the final observation",
        "cut off with a successor",
        "reward still to come",
        "padding",
        "successor at the last step",
        "cut off at the horizon",
    ],
)
def test_endings(rows, alive, usable, observed):
    log = read_log(small(*rows, *LONG))
    assert (log.horizon, list(log.encoder.actions)) == (4, [0, 1])
    assert [mask[0].sum() for mask in (log.alive, log.usable, log.observed)] == [
        alive,
        usable,
        observed,
    ]
    assert Regressions(log).continues[0].sum() == min(usable, observed - 1)


def test_without_flags_a_short_episode_has_ended():
    log = read_log(small((0, 5, 1, 2.0), (0, 6, None, None), *[row[:4] for row in LONG]))
    assert log.usable.sum(axis=1).tolist() == [1, 4] and not log.truncated.any()


def test_horizon_cuts_or_pads():
    assert_same(read_log(tidy(), horizon=2), read_log(tidy().query("step < 2")))
    assert_same(read_log(read_log(tidy()), horizon=5), read_log(tidy(), horizon=5))
    assert read_log(tidy(), horizon=5).lengths.tolist() == [3] * 12


def test_dropping_incomplete_rows_cuts_their_episodes_off():
    frame = tidy()
    frame.loc[0, "heat"], frame.loc[5, "heat"], frame.loc[7, "reward"] = np.nan, np.inf, np.nan
    log = read_log(frame, drop_incomplete=True)
    assert list(log.episodes[:3]) == [1, 2, 3]
    assert log.alive.sum(axis=1)[:3].tolist() == [2, 1, 3]
    assert log.usable.sum(axis=1)[:3].tolist() == [1, 1, 3]


def with_cell(row, column, value):
    frame = tidy().astype({column: object})
    frame.loc[row, column] = value
    return frame


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (with_cell(4, "step", 0), "line 6: episode 1 repeats step 0 of line 5"),
        (tidy().drop(index=4), "episode 1 has no step 1 before step 2"),
        (tidy().drop(index=3), "episode 1 has no step 0"),
        (with_cell(4, "step", "soon"), "line 6, column 'step' is 'soon'"),
        (with_cell(4, "heat", np.inf), "line 6, column 'heat' .* `drop_incomplete"),
        (with_cell(4, "heat", "warm"), "line 6, column 'heat' is 'warm'.* `categories`"),
        (
            with_cell(35, "zone", "North"),
            "line 37, column 'zone' is 'North', and elsewhere 'north'",
        ),
        (with_cell(4, "reward", None), "line 6, column 'reward'"),
        (with_cell(4, "action", None), "line 6, column 'action'"),
        (with_cell(4, "episode", None), "line 6, column 'episode'"),
        (tidy().assign(terminated=1), "line 3: episode 0 goes on after its end"),
        (tidy().assign(terminated="maybe"), "neither true nor false"),
        (tidy().assign(action=np.arange(36) / 7), "continuous actions"),
        (tidy().rename(columns={"reward": "pay"}), "no column 'reward'.* `reward`"),
        (tidy().rename(columns={"heat": "reward"}), "'reward' and 'reward.2'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_faults_name_their_place(tmp_path, frame, message):
    frame.to_csv(tmp_path / "log.csv", index=False)
    with pytest.raises(InputError, match=message):
        read_log(tmp_path / "log.csv")


def test_oversized_logs_are_refused():
    with pytest.raises(InputError, match="lower `horizon`"):
        read_log(tidy(), horizon=10**9)
    with pytest.raises(InputError, match="1,001 different actions"):
        read_log({"action": range(1001), "reward": 0})


def test_a_saved_encoder_encodes_new_states(caplog):
    log = read_log(tidy())
    encoder = encoder_from_json(json.loads(json.dumps(log.encoder.as_json())))
    assert encoder.names == log.names
    expected = contents(log)[0].reshape(36, -1)
    np.testing.assert_equal(encoder.encode(tidy().rename(columns=str.upper)).values, expected)
    unseen = encoder.encode({"heat": [1e9, -1e9], "zone": ["west", "East"]})
    assert unseen.values.tolist() == [[1, 1, 0, 0, 0], [1, -1, 1, 0, 0]]
    encoder.encode({"heat": [0], "zone": ["west"]})
    assert caplog.text.count("'west'") == 1
    with pytest.raises(InputError, match="no column 'zone'"):
        encoder.encode({"heat": [1]})


def test_start_states_come_from_a_file(tmp_path):
    tidy().loc[[4], ["zone", "heat"]].to_csv(tmp_path / "start.csv", index=False)
    log = read_log(tidy(), start=tmp_path / "start.csv")
    np.testing.assert_equal(log.start.values, contents(log)[0][1, [1]])


def test_a_feature_function_replaces_phi():
    def features(states, action):
        return pd.DataFrame({"one": 1.0, "match": states["heat"] * (action == 2)})

    log = read_log(tidy(), features=features)
    assert list(log.names) == ["one", "match"]
    assert log.features[1, 1].tolist() == [[1, 0], [1, 0], [1, tidy()["heat"][4]]]
    np.testing.assert_equal(log.encoder.encode(tidy()[:3]).features, log.features[0])
    restored = encoder_from_json(log.encoder.as_json())
    given = feature_array(features, tidy()[:3], restored.actions)
    np.testing.assert_equal(restored.encode(given).features, log.features[0])
    with pytest.raises(InputError, match="returned shape"):
        read_log(tidy(), features=lambda states, action: np.ones(3))


def test_blank_states_are_kept_and_marked(tmp_path):
    frame = tidy().assign(lab=[np.nan, 1.5, 3.5, 5.5] * 9, coupon=[None, "spring"] * 18)
    frame.to_csv(tmp_path / "log.csv", index=False, na_rep="")
    log = read_log(frame.drop(columns=["heat", "zone"]))
    assert log.encoder.state_names == ["intercept", "lab", "lab is blank", "coupon is blank"]
    assert contents(log)[0][0].tolist() == [[1, 0, 1, 1], [1, -1, 0, 0], [1, 0, 0, 1]]
    assert_same(read_log(tmp_path / "log.csv"), read_log(frame))
    restored = encoder_from_json(json.loads(json.dumps(log.encoder.as_json())))
    new = restored.encode({"lab": ["NA", "5.5"], "coupon": ["NA", " "]})
    assert new.values.tolist() == [[1, 0, 1, 0], [1, 1, 0, 1]]


def test_a_final_row_with_no_state_is_no_successor():
    log = read_log(small((0, 5, 1, 2.0, False, True), (0, None, None, None, None, None), *LONG))
    assert (log.lengths[0], log.usable[0].sum()) == (1, 0)


CODES = ["01", "1", "250.1", "250.10", "09:00", "250", "250.0", "1e3", "1000"]


@pytest.mark.parametrize("codes", [CODES, CODES[:2], CODES[2:4], ["09:00", "10:30"], CODES[5:7]])
def test_codes_stay_as_typed(tmp_path, codes):
    frame = tidy().assign(action=np.resize(codes, 36), zone=np.resize(codes, 36))
    frame.to_csv(tmp_path / "log.csv", index=False)
    log = read_log(tmp_path / "log.csv", categories=["zone"])
    assert sorted(log.encoder.actions) == sorted(log.encoder.transforms[1].levels) == sorted(codes)
    frame[1:2].to_csv(tmp_path / "one.csv", index=False)
    np.testing.assert_equal(
        log.encoder.encode(tmp_path / "one.csv").values, contents(log)[0][0, [1]]
    )


@pytest.mark.parametrize(
    ("typed", "labels"), [("0 1", [0, 1]), ("0.0 1.0", [0, 1]), ("2 0.5", [0.5, 2])]
)
def test_plain_numbers_are_number_labels(tmp_path, typed, labels):
    tidy().assign(action=typed.split() * 18).to_csv(tmp_path / "log.csv", index=False)
    assert repr(read_log(tmp_path / "log.csv").encoder.actions) == repr(labels)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("email", lambda n: "user" + n.astype(str) + "@example.com"),
        ("email", lambda n: ("user" + n.astype(str)).astype("category")),
        ("customer_id", lambda n: n + 10**17),
        ("CustomerID", lambda n: n.map("{:06}".format)),
        ("joined", lambda n: pd.to_datetime(n, unit="D")),
    ],
)
def test_an_id_is_left_out_though_it_repeats_within_its_episode(caplog, name, values):
    frame = tidy(60)
    assert_same(read_log(frame.assign(**{name: values(frame["episode"])})), read_log(frame))
    assert f"left out column {name!r}" in caplog.text


def test_numbers_and_labels_that_recur_are_no_ids():
    frame = tidy(120).drop(columns=["heat", "zone"])
    town = "town " + (frame["episode"] // 2).astype(str)
    log = read_log(frame.assign(age=frame["episode"], paid=frame["episode"], town=town))
    assert [each.column for each in log.encoder.transforms] == ["age", "paid", "town"]


def test_vectors_become_columns_but_a_tuple_may_be_an_action():
    plain = tidy().assign(**{"at[0]": range(36), "at[1]": ["a", "b"] * 18})
    packed = tidy().assign(at=list(zip(range(36), "ab" * 18, strict=True)), junk=[[1], []] * 18)
    packed["action"] = [(a, 0) for a in packed["action"]]
    log = read_log(packed, drop=["junk"])
    assert_same(log, read_log(plain))
    assert log.encoder.actions == ["(0, 0)", "(1, 0)", "(2, 0)"]
    np.testing.assert_equal(log.encoder.encode(packed).values, log.encoder.encode(plain).values)
    assert_same(read_log(packed, drop=["junk", "at[0]", "at[1]"]), read_log(tidy()))
    with pytest.raises(InputError, match="'junk' holds neither"):
        read_log(packed)


def test_costs_are_negated_rewards():
    log = read_log(tidy().assign(spend=lambda frame: -frame["reward"]), cost="spend")
    assert_same(log, read_log(tidy()))
    assert log.is_cost and not read_log(tidy()).is_cost
    with pytest.raises(InputError, match="not both"):
        read_log(tidy(), cost="heat", reward="reward")


def test_an_encoder_forgets_unused_labels_and_keeps_its_values(caplog):
    frame = tidy().assign(zone=["01", "1", "x"] * 12)
    encoder = read_log(frame, categories=["zone"]).encoder
    smaller, kept = encoder.keeping(np.equal(encoder.state_names, "zone=1"))
    saved = json.dumps(smaller.as_json())
    assert not any(word in saved for word in ("heat", '"01"', '"x"'))
    values = encoder_from_json(json.loads(saved)).encode(frame[["zone"]]).values
    np.testing.assert_equal(values, encoder.encode(frame).values[:, kept])
    assert "did not" not in caplog.text


def test_an_encoder_saved_by_the_first_release_reads_the_cells_that_it_respelled(tmp_path):
    columns = [
        {"column": "code", "levels": [1, 250.1], "skipped": 1},
        {"column": "at", "levels": ["09:00:00", "10:30:00"], "skipped": 1},
        {"column": "day", "levels": ["2024-01-01 09:00:00", "2024-01-02 00:00:00"], "skipped": 0},
        {"column": "allowed_a", "centre": 0.0, "scale": 1.0},
    ]
    roles = {"action_column": "action", "step_column": "step", "first_step": 0}
    encoder = encoder_from_json({"kind": "table", "columns": columns, "actions": ["a"], **roles})
    (tmp_path / "new.csv").write_text("code,at,day,allowed_a\n250.10,10:30,2024-01-01T09:00,0\n")
    states = encoder.encode(tmp_path / "new.csv")
    assert (states.values.tolist(), states.allowed) == ([[1, 1, 1, 1, 0, 0]], None)
