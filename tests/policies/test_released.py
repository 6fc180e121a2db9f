"""Files that release 0.1.0 saved give the answers that it gave."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import pessopt

FOLDER = Path(__file__).parents[1] / "released" / "0.1.0"
EXPECTED = json.loads((FOLDER / "probabilities.json").read_text())


def probabilities(name, policy):
    states = pd.read_csv(FOLDER / "states.csv")
    states = np.load(FOLDER / "features.npy") if name in ("arrays", "bonus") else states
    states = ["new", "worn"] if name == "average" else states
    steps = range(len(EXPECTED[name][0]))
    parts = getattr(policy, "components", [policy])
    return np.array([[part.probabilities(step, states) for step in steps] for part in parts])


@pytest.mark.parametrize("name", EXPECTED)
def test_a_policy_opens_and_can_be_saved_again(name, tmp_path):
    policy = pessopt.load_policy(FOLDER / f"{name}.json")
    assert probabilities(name, policy) == pytest.approx(np.array(EXPECTED[name]), abs=1e-8)
    policy.save(tmp_path / "again.json")
    again = pessopt.load_policy(tmp_path / "again.json")
    assert np.array_equal(probabilities(name, again), probabilities(name, policy))


def test_the_known_mdp_opens_and_scores_a_policy():
    mdp = pessopt.load_mdp(FOLDER / "log.mdp.npz")
    assert mdp.optimal_value == pytest.approx(1.324615337)
    assert mdp.value(pessopt.load_policy(FOLDER / "arrays.json")) == pytest.approx(1.324505008)
    assert pessopt.read_log(FOLDER / "log.npz").n_actions == mdp.n_actions
