"""A saved policy holds no one's data, and acts as it did before it was saved."""

import base64
import json

import numpy as np
import pandas as pd
import pytest

import pessopt

WAYS = [{}, {"mixture": True, "sparsity": 2}, {"algorithm": "lsvi", "sparsity": 2}]


def saved(log, folder, **flags):
    """The result and the file's contents, having checked that saving changed nothing."""
    result = pessopt.learn(log, corruption=0, out=folder / "policy.json", **flags)
    loaded = pessopt.load_policy(folder / "policy.json")
    states = log.features[:, 0] if isinstance(log, pessopt.Log) else log
    assert np.array_equal(loaded.probabilities(0, states), result.policy.probabilities(0, states))
    return result, (folder / "policy.json").read_text()


def people(n=300):
    rng = np.random.default_rng(0)
    log = pd.DataFrame({"x": rng.uniform(-1, 1, n), "action": rng.integers(2, size=n)})
    log["email"] = [f"user{i}@example.com" for i in range(n)]
    log["doctor"] = ["Dr Once", *rng.choice(["Dr A", "Dr B", "Dr C"], n - 1)]
    return log.assign(reward=log.x * (log.action - 0.5) + rng.normal(0, 0.05, n))


@pytest.mark.parametrize("flags", WAYS, ids=str)
def test_no_identifier_and_no_unused_label_is_saved(flags, tmp_path):
    result, text = saved(people(), tmp_path, **flags)
    assert "@example.com" not in text
    assert "Dr Once" not in text
    if flags:
        assert "doctor" not in text
        assert result.policy.probabilities(0, pd.DataFrame({"x": [0.9]}))[0, 1] > 0.8


def test_only_states_that_five_episodes_share_are_listed(tmp_path):
    rng = np.random.default_rng(0)
    kinds = rng.normal(size=(40, 2))
    kind = np.r_[rng.integers(20, size=900), np.repeat(np.arange(20, 40), 4)]
    log = pd.DataFrame(kinds[kind], columns=["u", "v"]).assign(reward=0.0)
    log["action"] = rng.random(len(kind)) < np.where(kind % 2, 0.9, 0.1)
    result, text = saved(log, tmp_path)
    listed = result.policy.table.states
    found = listed.find(result.policy.encoder.encode(log).values) < len(listed)
    assert found.tolist() == (kind < 20).tolist()
    assert len(json.loads(text)["table"]["states"]) == 20
    assert any("lists 20 states" in warning for warning in result.warnings)


def test_no_bump_is_centred_on_one_episode(tmp_path):
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, (600, 2))
    x[:3] = [[3, 3], [-3, 3], [3, -3]]  # far enough to be cells of their own
    log = pd.DataFrame(x, columns=["u", "v"]).assign(action=rng.integers(2, size=600))
    log["reward"] = 1.0 * (log.action == (np.sin(4 * log.u) * np.sin(4 * log.v) > 0))
    policy = saved(log, tmp_path)[0].policy
    bumps = policy.dictionary.bumps
    points = policy.encoder.encode(log).values[:, bumps.columns] / bumps.units
    distances = np.linalg.norm(points[:, None] - bumps.centres, axis=2)
    assert len(bumps.centres) > 20
    assert distances[:3].min() > 1
    assert np.bincount(distances.argmin(axis=1)).min() >= 5


def test_a_bonus_holds_no_row_of_a_log_with_more_features_than_episodes(tmp_path):
    rng = np.random.default_rng(0)
    features, actions = rng.normal(size=(12, 1, 2, 15)), rng.integers(2, size=(12, 1))
    log = pessopt.Log(features, actions, rng.random((12, 1)))
    text = saved(log, tmp_path, algorithm="lsvi", bonus="tight", sparsity=1)[1]
    factor = np.frombuffer(base64.b64decode(json.loads(text)["bonuses"][0]["factor"]))
    factor, rows = factor.reshape(-1, 15), features[np.arange(12), 0, actions[:, 0]]
    assert factor.T @ factor == pytest.approx(rows.T @ rows / 12)
    assert np.abs(np.corrcoef(factor, rows)[:12, 12:]).max() < 0.99


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "not JSON"),
        ("[1]", "not a saved policy"),
        ('{"format": "pessopt-policy", "version": 99, "kind": "mixture"}', "upgrade"),
        ('{"format": "pessopt-policy", "version": 1, "kind": "mixture"}', "damaged"),
        ('{"format": "pessopt-policy", "version": 2, "kind": "log-linear"}', "damaged"),
    ],
)
def test_bad_policy_files_name_the_cause(text, cause, tmp_path):
    (tmp_path / "p.json").write_text(text)
    with pytest.raises(pessopt.InputError, match=cause):
        pessopt.load_policy(tmp_path / "p.json")
