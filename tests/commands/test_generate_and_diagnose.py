import json

import numpy as np
import pytest

import pessopt
from pessopt.cli import run
from pessopt.policies.log_linear import LogLinearPolicy

SMALL = ["--episodes", "40", "--features", "6", "--states", "20"]


def output(capsys, *arguments):
    assert run([*map(str, arguments), "--json"]) == 0
    return json.loads(capsys.readouterr().out)


@pytest.mark.parametrize("suffix", ["npz", "csv", "tsv", "parquet"])
def test_a_saved_policy_is_scored_in_the_generated_mdp(suffix, tmp_path, capsys):
    path, saved = tmp_path / f"log.{suffix}", tmp_path / "policy.json"
    made = output(capsys, "generate", "--out", path, "--attack", "lure", *SMALL)
    log = pessopt.read_log(path)
    assert np.flatnonzero((log.rewards == 1).all(axis=1)).tolist() == made["poisoned"]
    assert pessopt.load_mdp(made["mdp_file"]).optimal_value == made["optimal_value"]
    LogLinearPolicy.uniform(log.encoder, log.horizon).save(saved)
    found = output(capsys, "diagnose", made["mdp_file"], "--policy", saved)
    assert found["regret"] == pytest.approx(1)
    assert all(check["holds"] for check in found["checks"])
    assert 1 < found["kappa"][0] <= found["kappa"][1]


def test_text_states_survive_saving(tmp_path):
    made = pessopt.generate(instance="FrozenLake-v1", out=tmp_path / "lake.csv", episodes=20)
    restored = pessopt.load_mdp(made.mdp_file)
    assert restored.features.equals(made.mdp.features)
    assert "20 episodes" in str(made)


def test_the_seed_decides_the_log():
    a, b, c = (pessopt.generate(features=5, corruption=0.1, seed=s).log.rewards for s in (1, 1, 2))
    assert np.array_equal(a, b)
    assert not np.array_equal(a, c)


def test_diagnose_on_a_log():
    made = pessopt.generate(instance="correlated", features=5, episodes=2000, corruption=0.01)
    policy = LogLinearPolicy.uniform(made.log.encoder, 4)
    found = pessopt.diagnose(made.log, sparsity=2, policy=policy)
    assert [check.holds for check in found.checks] == [True, False]
    assert found.xi == pytest.approx(pessopt.diagnose(made.mdp).xi, rel=0.2)
    assert found.kappa == pytest.approx((1, 1), abs=0.2)
    assert "FAILS" in str(found)


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        ("--out log.txt", "--out"),
        ("--out log.csv --instance sparse", "--out"),
        ("--instance nothing", "--instance"),
        ("--instance Nothing-v0", "--instance"),
        ("--instance FrozenLake-v1 --features 3", "--features"),
        ("--attack nothing", "--attack"),
        ("--corruption 0.5", "--corruption"),
        ("--expertise 2", "--expertise"),
        ("--episodes 0", "--episodes"),
        ("--episodes 100000000", "--episodes"),
        ("--horizon 0", "--horizon"),
        ("--features 2", "--features"),
        ("--states 1000000", "--states"),
        ("--seed -1", "--seed"),
    ],
)
def test_bad_flags_exit_2_and_write_nothing(flags, named, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert run(["generate", *flags.split()]) == 2
    assert named in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_files_that_are_not_mdps_are_refused(tmp_path):
    made = pessopt.generate(out=tmp_path / "log.npz", features=5, episodes=5)
    with pytest.raises(pessopt.InputError, match="not a saved MDP"):
        pessopt.load_mdp(made.log_file)
    arrays = dict(np.load(made.mdp_file))
    for change, message in ({"version": 2}, "upgrade"), ({"start": np.ones(3)}, "damaged"):
        np.savez(made.mdp_file, **arrays | change)
        with pytest.raises(pessopt.InputError, match=message):
            pessopt.load_mdp(made.mdp_file)
