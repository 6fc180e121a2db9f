import csv
import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from pessopt import InputError, Log, act, read_log
from pessopt.cli import run
from pessopt.policies.log_linear import LogLinearPolicy, MixturePolicy

LOG = pd.DataFrame(
    {
        "episode": [0, 0, 1, 1],
        "day": [1, 2, 1, 2],
        "x": [0, 1, 1, 0],
        "action": ["=1+1", "wait", "wait", "=1+1"],
        "reward": [0, 1, 0, 1],
    }
)
LIKELY = 1 / (1 + np.exp(-2))


def policy(sign=1):
    """Waits where x is 1 at the first step, and where x is 0 at the second."""
    log = read_log(LOG, step="day")
    weights = np.zeros(log.n_features)
    weights[[log.names.index("action=wait"), log.names.index("x × action=wait")]] = -2, 4
    return replace(
        LogLinearPolicy.uniform(log.encoder, 2), weights=sign * np.array([weights, -weights])
    )


def test_a_step_column_counts_as_the_log_did(tmp_path, capsys):
    policy().save(tmp_path / "policy.json")
    LOG.to_csv(tmp_path / "states.csv", index=False)
    command = ["act", str(tmp_path / "policy.json"), str(tmp_path / "states.csv")]
    assert run([*command, "--json"]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert printed["chosen"] == ["=1+1", "=1+1", "wait", "wait"]
    np.testing.assert_allclose(np.max(printed["probabilities"], axis=1), LIKELY)
    assert run([*command, "--step", "1"]) == 0
    assert capsys.readouterr().out.splitlines()[1].split() == ["2", "wait", "0.119", "0.881"]


def test_written_text_is_never_a_formula(tmp_path):
    states = pd.DataFrame({"x": [0], "@note": ["-2+3"], "debt": [-5]})
    act(policy(), states, step=0, out=tmp_path / "out.csv")
    header, row = csv.reader((tmp_path / "out.csv").read_text().splitlines())
    assert header == ["x", "'@note", "debt", "chosen_action", "p(=1+1)", "p(wait)"]
    assert row[:4] == ["0", "'-2+3", "-5", "'=1+1"]
    act(policy(), states, step=0, out=tmp_path / "out.parquet")
    assert pd.read_parquet(tmp_path / "out.parquet")["chosen_action"].tolist() == ["=1+1"]


def test_carried_columns_are_unchanged(tmp_path):
    rows = [
        ["", "customer", "order", "code", "n", "x"],
        ["a", "000123", "123456789012345678", "1.10", "-5", "1.000"],
        ["b", "004500", "", "1.1", "7", ""],
    ]
    (tmp_path / "in.csv").write_text("".join(",".join(row) + "\n" for row in rows))
    result = act(policy(), tmp_path / "in.csv", step=0, out=tmp_path / "out.csv")
    written = list(csv.reader((tmp_path / "out.csv").read_text().splitlines()))
    assert [row[:6] for row in written[1:]] == rows[1:]
    assert result.chosen == ["wait", "=1+1"]
    act(policy(), tmp_path / "in.csv", step=0, out=tmp_path / "out.parquet")
    first = pd.read_parquet(tmp_path / "out.parquet").iloc[0].tolist()
    assert first[:6] == ["a", "000123", 123456789012345678, "1.10", -5, 1.0]


@pytest.mark.parametrize(
    "days", [[0, 4, 0, 4], ["2024-01-03", "2024-02-01", "2024-01-20", "2024-01-21"]]
)
def test_uneven_steps_are_read_as_in_the_log(days):
    log = LOG.assign(day=days)
    uneven = replace(policy(), encoder=read_log(log, step="day").encoder)
    assert act(uneven, log[::-1]).steps.tolist() == [1, 0, 1, 0]
    if days[1] == 4:
        assert act(uneven, {"x": [0], "day": [4]}).steps.tolist() == [1]
    with pytest.raises(InputError, match=r"outside the policy's steps|how far an episode"):
        act(uneven, log[:1].assign(day=2))


def test_a_policy_that_is_the_same_at_every_step_needs_none():
    same = replace(policy(), weights=0 * policy().weights[:1])
    assert act(same, {"x": [1]}).probabilities.tolist() == [[0.5, 0.5]]


def test_sampling_follows_the_probabilities():
    chosen = act(policy(), {"x": [1] * 2000}, step=0, sample=True).chosen
    assert chosen.count("wait") / 2000 == pytest.approx(LIKELY, abs=0.03)


def test_a_mixture_follows_one_component_through_an_episode_and_across_calls():
    mixture = MixturePolicy([policy(), policy(-1)])
    states = pd.DataFrame({"episode": range(60), "x": 1})
    first, second = act(mixture, states, step=0), act(mixture, states[::-1], step=1)
    assert 15 < first.components.sum() < 45
    assert [a == "wait" for a in first.chosen] == [a != "wait" for a in second.chosen[::-1]]


def test_array_states_come_from_an_npz_file(tmp_path):
    features = np.tile(np.eye(2), (2, 2, 1, 1))
    log = Log(features, np.zeros((2, 2)), np.zeros((2, 2)))
    switching = replace(LogLinearPolicy.uniform(log.encoder, 2), weights=np.eye(2))
    np.savez(tmp_path / "states.npz", features=features[0], step=[1, 0])
    assert act(switching, tmp_path / "states.npz", out=tmp_path / "out.tsv").chosen == [1, 0]
    assert pd.read_csv(tmp_path / "out.tsv", sep="\t")["chosen_action"].tolist() == [1, 0]
    with pytest.raises(InputError, match=r"give \(m, 2, 2\) features"):
        act(switching, LOG, step=0)


@pytest.mark.parametrize(
    ("states", "keywords", "message"),
    [
        ({"x": [1]}, {}, "give `step`"),
        ({"x": [1]}, {"step": 2}, "`step` is 2"),
        ({"x": [1], "day": [0]}, {}, "outside the policy's steps, 1 to 2"),
        ({"z": [1]}, {"step": 0}, "no column 'x'"),
        ({"x": [1, np.inf], "day": [1, 2]}, {}, "row 1, column 'x'"),
        ({"x": [1]}, {"step": 0, "out": "out.xlsx"}, "end it in .csv"),
    ],
)
def test_faults_name_their_remedy(states, keywords, message):
    with pytest.raises(InputError, match=message):
        act(policy(), states, **keywords)
