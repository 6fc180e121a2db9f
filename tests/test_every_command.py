"""One short tour of the product, which CI also runs from a wheel at the lowest versions."""

import json

import numpy as np
import pandas as pd
import pytest

from pessopt.cli import run

CRITIC = "log.npz --sparsity 2 --corruption 0.05 --ridge 0.01 --alpha 0.2 --coupling anchored"


@pytest.fixture
def answer(tmp_path, monkeypatch, capsys):
    def of(command):
        assert run([*command.split(), "--json"]) == 0, capsys.readouterr().err
        return json.loads(capsys.readouterr().out)

    monkeypatch.chdir(tmp_path)
    return of


@pytest.mark.parametrize("solver", ["search", "scip", "highs", "ortools"])
def test_regress(answer, solver):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(12, 3)), columns=["a", "b", "c"])
    table["y"] = 2 * table.b + 0.1 * rng.normal(size=12) + 30 * (table.index == 3)
    table.to_csv("table.csv", index=False)
    fit = answer(f"regress table.csv --target y --sparsity 1 --trim 1 --solver {solver}")
    assert (fit["status"], list(fit["weights"]), fit["trimmed"]) == ("optimal", ["b"], [3])


def test_critic_compare_and_export(answer):
    answer("generate --out log.npz --episodes 20 --features 5 --sparsity 2 --horizon 2")
    critic = answer(f"critic {CRITIC}")
    assert critic["status"] == "optimal"
    rows = answer(f"compare critic {CRITIC}")["rows"]
    assert min(row["value"] for row in rows) <= critic["value"] + 1e-6
    assert answer(f"export critic {CRITIC} --out critic.lp")["integers"]


def test_learn_act_evaluate_and_diagnose(answer):
    made = answer("generate --out log.csv --features 5 --horizon 2 --attack gross")
    learned = answer("learn log.csv --corruption 0.1 --out policy.json --report report.html")
    worth = answer("diagnose log.mdp.npz --policy policy.json")["values"]["policy's"]
    assert max(made["behaviour_value"], learned["pessimistic_value"]) < worth
    assert len(answer("act policy.json log.csv")["chosen"]) == 600
    uniform = answer("evaluate log.csv --policy uniform --corruption 0.1")
    assert uniform["pessimistic_value"] < made["uniform_value"]


def test_average(answer):
    rows = [("new", "run", 1, "worn"), ("worn", "run", 0.1, "worn"), ("worn", "repair", 0, "new")]
    table = pd.DataFrame(rows * 300, columns=["state", "action", "reward", "next_state"])
    table.to_csv("table.csv", index=False)
    assert answer("average table.csv")["policy"] == {"new": "run", "worn": "repair"}
