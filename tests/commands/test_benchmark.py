import json
import signal

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import pessopt
from pessopt.cli import run
from pessopt.experiments.solvers import performance_profile, summarise_solvers
from pessopt.solvers.regression_cases import RegressionCase
from tests.solvers.critic.cases import random_log
from tests.solvers.relaxations.cases import CRITIC, table

FLAGS = {"target": "y", "sparsity": 2, "ridge": 0.01}


def test_every_instance_meets_every_solver_and_a_wider_run_resumes(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for seed in 0, 1:
        table(seed).iloc[:, 3:].to_csv(f"{seed}.csv", index=False)

    def command(more):
        words = "benchmark regress 0.csv 1.csv --target y --sparsity 2 --ridge 0.01 --out o --json"
        assert run(f"{words} {more}".split()) == 0
        return json.loads(capsys.readouterr().out)

    first = command("")
    assert [s["name"] for s in first["solvers"]] == ["search", "scip presolved", "scip big-m"]
    rows = pd.read_csv(first["table_file"])
    optima = [pessopt.regress(table(seed).iloc[:, 3:], **FLAGS).objective for seed in (0, 1)]
    assert rows.value.tolist() == approx(np.repeat(optima, 3)) and set(rows.status) == {"optimal"}
    assert rows.gap.tolist() == approx((rows.value - rows.bound).tolist(), abs=1e-12)
    unaided = rows[rows.formulation == "big-m"]
    assert not unaided.presolved.any() and (unaided.root_bound <= unaided.value).all()
    assert (rows.cpu_seconds > 0).all() and (tmp_path / first["plot_file"]).stat().st_size

    table(2).iloc[:, 3:].to_csv("1.csv", index=False)
    wider = command("--solver scip,highs --formulation big-m --relaxations l1")
    assert (wider["planned"], wider["finished"], wider["resumed"]) == (6, 6, 1)


def test_instances_have_their_own_keywords_and_logs_are_kept(tmp_path):
    logs = {"narrow": random_log(0, d=3), "dense": (random_log(1, d=3), {"sparsity": 3})}
    how = {"solver": "scip", "formulation": "tight", "solver_log": tmp_path / "log.txt"}
    output = pessopt.benchmark("critic", logs, out=tmp_path, **how, **CRITIC)
    dense = pessopt.critic(logs["dense"][0], coupling="anchored", **CRITIC | {"sparsity": 3})
    assert output.table.set_index("instance").value["dense"] == approx(dense.value, abs=2e-6)
    text = (tmp_path / "log.txt").read_text()
    assert "===== narrow: scip tight" in text and text.count("SCIP Status") >= 2


def test_ctrl_c_keeps_the_finished_runs(tmp_path, monkeypatch):
    solve = RegressionCase.solve

    def stopped_at_three(case, options):
        if case.problem.sparsity == 3:
            signal.raise_signal(signal.SIGINT)
        return solve(case, options)

    how = FLAGS | {"out": tmp_path, "solver": "search", "sweep": "s", "values": [1, 2, 3, 4]}
    with monkeypatch.context() as patch:
        patch.setattr(RegressionCase, "solve", stopped_at_three)
        first = pessopt.benchmark("regress", {"t": table()}, **how)
    second = pessopt.benchmark("regress", {"t": table()}, **how)
    assert (first.interrupted, first.finished, second.resumed, second.finished) == (True, 2, 2, 4)


def test_a_users_own_formulation_is_never_resumed(tmp_path):
    how = FLAGS | {"out": tmp_path, "solver": "scip", "relaxations": ["l1"]}
    how["formulation"] = ["tight", pessopt.Formulation("mine")]
    runs = [pessopt.benchmark("regress", {"t": table().iloc[:, 3:]}, **how) for _ in range(2)]
    assert [(each.finished, each.resumed) for each in runs] == [(3, 0), (3, 2)]


def test_runs_travel_to_a_dask_cluster(tmp_path, dask_cluster):
    X, y = table().iloc[:, :4].to_numpy(), table().y.to_numpy()
    how = {"sparsity": 2, "formulation": "tight", "scheduler": dask_cluster.scheduler_address}
    output = pessopt.benchmark("regress", {"arrays": (X, y)}, out=tmp_path, **how)
    assert output.table.value.tolist() == approx([pessopt.regress(X, y, sparsity=2).objective] * 2)
    assert dask_cluster.workers[0].state.executed_count >= 2


def test_the_profile_counts_an_unproved_instance_against_a_solver():
    times = {"a": [1.0, 4.0, 9.0], "b": [2.0, 1.0, 9.0]}
    rows = [
        {
            "instance": k,
            "name": name,
            "cpu_seconds": t,
            "status": "optimal" if t < 9 else "feasible",
        }
        for name, each in times.items()
        for k, t in enumerate(each)
    ]
    runs = pd.DataFrame(rows).assign(kind="exact", value=1.0, bound=0.0, gap=1.0, nodes=1)
    profile = performance_profile(runs)
    assert profile.index.tolist() == [1, 2, 4]
    assert (3 * profile).to_dict("list") == {"a": [1, 1, 2], "b": [1, 2, 2]}
    summary = summarise_solvers(runs).set_index("name")
    assert summary.proved.tolist() == [2, 2]
    assert summary.cpu_seconds["a"] == approx(36 ** (1 / 3), rel=0.01)


@pytest.mark.parametrize(
    ("instances", "more", "cause"),
    [
        (["benchmark.csv"], {}, "would overwrite"),
        ([], {}, "at least one"),
        ([table()], {}, "need names"),
        ({"t": table()}, {"solver": "ipopt"}, "integer variables|not an installed"),
        ({"t": table()}, {"formulation": "enumerated"}, "is for the exact critic"),
    ],
)
def test_bad_requests_are_refused_before_any_run(tmp_path, monkeypatch, instances, more, cause):
    monkeypatch.chdir(tmp_path)
    table().to_csv("benchmark.csv", index=False)
    with pytest.raises(pessopt.InputError, match=cause):
        pessopt.benchmark("regress", instances, out=".", **FLAGS, **more)
    assert not list(tmp_path.glob("runs/*"))
