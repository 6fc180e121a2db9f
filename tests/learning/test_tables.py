import numpy as np
import pandas as pd
import pytest

from pessopt import act, feature_array, learn, load_policy

SETTINGS = {"corruption": 0.05, "sparsity": 3}
PATIENTS = pd.DataFrame({"pressure": [90, 150], "ward": "east"})


@pytest.fixture
def tidy():
    """Treating pays when the pressure is high, and waiting when it is low."""
    rng = np.random.default_rng(0)
    episode, step = np.divmod(np.arange(300), 2)
    frame = pd.DataFrame({"episode": episode, "step": step, "pressure": rng.normal(120, 20, 300)})
    frame["ward"] = rng.choice(["east", "west", "north"], 300)
    frame["action"] = rng.integers(2, size=300)
    return frame.assign(reward=((frame["pressure"] > 120) == frame["action"]) * 1.0)


def test_a_messy_file_gives_the_tidy_logs_policy(tidy, tmp_path):
    messy = tidy.sample(frac=1, random_state=0).rename(columns=str.title)
    messy["Step"] += 1
    messy["Episode"] = "p" + messy["Episode"].astype(str)
    messy["Action"] = messy["Action"].map({0: "rest", 1: "treat"})
    text = "\ufeffWard log\n\n" + messy.to_csv(sep=";", decimal=",", index=False)
    (tmp_path / "log.txt").write_text(text, encoding="utf-8")
    learn(tmp_path / "log.txt", out=tmp_path / "policy.json", **SETTINGS)
    acted = act(tmp_path / "policy.json", PATIENTS.assign(step=1))
    assert acted.chosen == ["rest", "treat"]
    expected = learn(tidy, **SETTINGS).policy.probabilities(0, PATIENTS)
    np.testing.assert_allclose(acted.probabilities, expected)


def test_a_policy_on_a_feature_function_loads_without_it(tidy, tmp_path):
    def features(states, action):
        high = (states["pressure"] - 120) / 60
        return pd.DataFrame({"one": 1.0, "treated": action, "high": high, "both": high * action})

    policy = learn(tidy, features=features, out=tmp_path / "policy.json", **SETTINGS).policy
    assert act(policy, PATIENTS, step=0).chosen == [0, 1]
    loaded = load_policy(tmp_path / "policy.json")
    values = feature_array(features, PATIENTS, loaded.actions)
    np.testing.assert_allclose(loaded.probabilities(0, values), policy.probabilities(0, PATIENTS))
