import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pyomo.environ as pyo
import pytest
from pytest import approx

import pessopt
from pessopt.cli import run
from pessopt.commands.critic_problem import critic_problem
from pessopt.problems.bonus import BonusProblem
from pessopt.solvers.bonus import solve_bonus
from pessopt.solvers.critic.uniform import solve_uniform_critic
from pessopt.solvers.export import writers
from pessopt.solvers.export.solutions import read_solution
from tests.solvers.critic.cases import random_log
from tests.solvers.export.outside import cbc, glpk, gurobi, highs, program, scip
from tests.solvers.relaxations.cases import AWKWARD, CRITIC, REGRESS, table

READERS = [("lp", scip), ("mps", scip), ("nl", scip), ("lp", gurobi), ("mps", gurobi)]


def side_file(output):
    with open(output.side_file, encoding="utf-8") as file:
        return json.load(file)


@pytest.mark.parametrize(("suffix", "solver"), READERS)
def test_a_regression_with_awkward_names_reads_back(tmp_path, suffix, solver):
    out = tmp_path / f"m.{suffix}"
    pessopt.export("regress", table(), out=out, formulation="sos1", **REGRESS)
    assert solver(out) == approx(pessopt.regress(table(), **REGRESS).objective, rel=1e-6)


@pytest.mark.parametrize("scale", [1e-2, 1e4])
def test_the_optimum_keeps_the_users_units(tmp_path, scale):
    frame = table(scale=scale)
    pessopt.export("regress", frame, out=tmp_path / "m.lp", **REGRESS)
    expected = pessopt.regress(frame, **REGRESS).objective
    assert scip(tmp_path / "m.lp") == approx(expected, rel=1e-6, abs=1e-9)  # SCIP's own zero


@pytest.mark.parametrize(
    ("suffix", "solver", "formulation"),
    [("lp", scip, "rank-one"), ("nl", scip, None), ("mps", gurobi, "perspective")],
)
def test_an_anchored_critic_reads_back(tmp_path, suffix, solver, formulation):
    log, out = random_log(1, d=4), tmp_path / f"m.{suffix}"
    flags = CRITIC | {"coupling": "anchored", "l1": 0.5}
    pessopt.export("critic", log, out=out, formulation=formulation, **flags)
    assert solver(out) == approx(pessopt.critic(log, **flags).value, abs=2e-6)


def test_the_default_critic_is_the_one_that_critic_solves(tmp_path, switching_log):
    exact = pessopt.critic(switching_log, **CRITIC)
    assert exact.coupling == "exact" and abs(exact.value - exact.anchored_value) > 1e-3
    output = pessopt.export("critic", switching_log, out=tmp_path / "m.lp", **CRITIC)
    assert output.coupling == "exact" and "exact critic" in output.summary()
    assert scip(output.path) == approx(exact.value, abs=2e-6)
    assert gurobi(output.path) == approx(exact.value, abs=2e-5)  # its integers are 1e-5 loose
    patterns = [v for v in side_file(output)["variables"].values() if v["role"] == "pattern"]
    assert exact.stages[0].trimmed in [p["trimmed"] for p in patterns if p["step"] == 0]

    hurried = CRITIC | {"time_limit": 0}
    assert pessopt.critic(switching_log, **hurried).coupling == "anchored"
    output = pessopt.export("critic", switching_log, out=tmp_path / "m.lp", **hurried)
    assert output.coupling == "anchored"


def test_a_one_step_critic_is_exported_and_compared_as_critic_solves_it(tmp_path):
    log = random_log(1, n=10, d=4, horizon=1)
    ours = pessopt.critic(log, **CRITIC)
    output = pessopt.export("critic", log, out=tmp_path / "m.lp", **CRITIC)
    assert output.coupling == ours.coupling and scip(output.path) == approx(ours.value, abs=2e-6)
    rows = pessopt.compare("critic", log, relaxations="l1", solver="search", **CRITIC).rows
    assert rows[0].value < ours.value == approx(rows[1].value, abs=2e-6)


def test_the_side_file_turns_a_solution_into_weights_and_rows(tmp_path):
    output = pessopt.export(
        "regress", table(), out=tmp_path / "m.lp", formulation="tight", **REGRESS
    )
    scip(output.path, tmp_path / "m.sol")
    values, side = read_solution(tmp_path / "m.sol").values, side_file(output)
    ours = pessopt.regress(table(), **REGRESS)
    assert side["version"] == 1 and side["features"] == list(ours.names)
    assert len(side["variables"]) == output.variables
    assert all(re.fullmatch(r"[a-z]\w*", name, re.ASCII) for name in side["variables"])
    known = [(facts, values.get(name, 0.0)) for name, facts in side["variables"].items()]
    weights = {f["feature"]: f["scale"] * x for f, x in known if f["role"] == "weight"}
    assert [weights.get(name, 0) for name in ours.names] == approx(ours.weights, abs=1e-3)
    assert [f["position"] for f, x in known if f["role"] == "trim" and x > 0.5] == [3]
    assert values["fitted_intercept"] == approx(ours.intercept, abs=1e-3)
    assert "weight_4_script" in side["variables"]


@pytest.mark.parametrize(("suffix", "solver"), READERS)
def test_any_model_is_written_under_distinct_safe_names(tmp_path, suffix, solver):
    m = pyo.ConcreteModel()
    m.st, m.e1, m.infinite = (pyo.Var(bounds=(k, 9)) for k in (1, 2, 3))
    m.x = pyo.Var([*AWKWARD, "é" * 300], bounds=(1, 2))
    m.only_squared, m.held = pyo.Var(bounds=(2, 3)), pyo.Var()
    m.held.fix(5)
    m.end = pyo.Constraint(expr=m.only_squared**2 <= m.st)
    m.cost = pyo.Objective(expr=m.st + m.e1 + m.infinite + sum(m.x.values()) + m.held + 0.5)
    writers.write_model(m, tmp_path / f"m.{suffix}")
    assert solver(tmp_path / f"m.{suffix}") == approx(4 + 2 + 3 + 7 + 5.5)


@pytest.mark.parametrize("suffix", ["lp", "mps"])
def test_a_quadratic_objective_keeps_its_cross_terms(tmp_path, suffix):
    m, out = pyo.ConcreteModel(), tmp_path / f"m.{suffix}"
    m.x, m.y = pyo.Var(bounds=(0, 9)), pyo.Var(bounds=(0, 9))
    m.enough = pyo.Constraint(expr=m.x + m.y >= 2)
    m.cost = pyo.Objective(expr=m.x**2 + m.x * m.y + m.y**2)
    assert writers.write_model(m, out).solvers == ["SCIP", "Gurobi", "HiGHS"]
    assert [scip(out), gurobi(out), highs(out)] == approx([3] * 3, rel=1e-5)


def test_an_unused_column_after_a_binary_stays_continuous(tmp_path):
    m = pyo.ConcreteModel()
    m.on, m.unused = pyo.Var(domain=pyo.Binary), pyo.Var(bounds=(0.25, 0.75))
    m.some, m.cost = pyo.Constraint(expr=m.on >= 0.5), pyo.Objective(expr=m.on)
    writers.write_model(m, tmp_path / "m.mps")
    assert [solver(tmp_path / "m.mps") for solver in (glpk, cbc, highs, scip)] == approx([1] * 4)


def test_outer_approximations_are_linear_bounds(tmp_path, switching_log):
    out = tmp_path / "m.mps"
    for kind, data, flags, key, slack in [
        ("regress", table(), REGRESS, "objective", 1e-2),
        ("critic", random_log(1, d=4), CRITIC | {"coupling": "anchored"}, "value", 1e-2),
        ("critic", switching_log, CRITIC, "value", 1.0),
    ]:
        output = pessopt.export(kind, data, out=out, outer=True, **flags)
        optimum = getattr(getattr(pessopt, kind)(data, **flags), key)
        assert optimum - slack <= highs(out) <= optimum + 1e-6
        assert [cbc(out), glpk(out)] == approx([highs(out)] * 2, rel=1e-4)
        assert output.bound == side_file(output)["bound"] == "lower"
        assert "only a lower bound" in output.summary() and "linear_bound" in out.read_text()


@pytest.mark.parametrize("suffix", ["lp", "mps"])
def test_plain_milp_solvers_agree_on_a_maximum(tmp_path, suffix):
    log, out = random_log(2, d=4), tmp_path / f"m.{suffix}"
    flags = CRITIC | {"sparsity": 1, "bonus": "tight"}
    output = pessopt.export("bonus", log, out=out, outer=True, **flags)
    pessopt.export("bonus", log, out=tmp_path / "exact.lp", **flags)
    bonus, sign = scip(tmp_path / "exact.lp"), -1 if output.negated else 1
    assert output.negated == (suffix == "mps") == ("sign changed" in output.summary())
    assert side_file(output)["sense"] == ("minimise" if output.negated else "maximise")
    assert output.solvers == ["SCIP", "Gurobi", "HiGHS", "CBC", "GLPK"]
    optima = [sign * solver(out) for solver in (scip, gurobi, highs, cbc, glpk)]
    assert optima == approx([optima[0]] * 5, rel=1e-6) and bonus - 1e-6 <= optima[0] <= 1.1 * bonus


@pytest.mark.parametrize("suffix", ["lp", "mps"])
@pytest.mark.parametrize("more", [{}, {"method": "srle3", "l1": 1.5}], ids=["srle2", "lasso"])
def test_cbc_refuses_a_quadratic_file_or_solves_it_rightly(tmp_path, suffix, more):
    out, solution = tmp_path / f"m.{suffix}", tmp_path / "m.sol"
    output = pessopt.export("regress", table(), out=out, **REGRESS | more)
    assert "CBC" not in output.solvers and "`outer=True`" in output.summary()
    program("cbc", out, "solve", "solution", solution)
    assert not solution.exists() or cbc(out) == approx(scip(out), rel=1e-5)


def test_the_average_reward_model_reads_back(tmp_path):
    rng = np.random.default_rng(0)
    state, action = rng.integers(2, size=(2, 300))
    moves = pd.DataFrame({"state": np.array(["st", "a b"])[state], "action": action})
    moves["next_state"] = np.array(["st", "a b"])[action ^ (rng.random(300) < 0.2)]
    moves["reward"] = 30.0 * state - 4 * action + 7
    gain = pessopt.average(moves, alpha=1.0).pessimistic_gain
    for suffix, solver in ("lp", scip), ("mps", gurobi), ("nl", scip):
        output = pessopt.export("average", moves, alpha=1.0, out=tmp_path / f"m.{suffix}")
        assert solver(output.path) == approx(gain, rel=1e-5)
    assert {"st", "a b"} < {v.get("state") for v in side_file(output)["variables"].values()}
    output = pessopt.export("average", moves, alpha=1.0, out=tmp_path / "m.lp", outer=True)
    assert output.bound == "upper" and highs(output.path) >= gain - 1e-5
    assert cbc(tmp_path / "m.lp") == approx(highs(output.path), rel=1e-5)


@pytest.mark.parametrize("reading", ["sparse", "tight"])
def test_the_bonus_reads_back(tmp_path, reading):
    log, flags = random_log(2, d=4), CRITIC | {"sparsity": 1}
    problem = BonusProblem.of(critic_problem(log, **flags), 1, 3, reading)
    out = tmp_path / "m.mps"
    pessopt.export("bonus", log, at_step=1, at_episode=3, bonus=reading, out=out, **flags)
    assert [scip(out), gurobi(out)] == approx([-solve_bonus(problem).objective] * 2, rel=1e-5)


def test_the_uniform_critic_reads_back(tmp_path):
    log, flags = random_log(2, n=40), CRITIC | {"l1": 0.2}
    point = solve_uniform_critic(critic_problem(log, oracle="srle1", **flags)).result.point
    distance = np.abs(point.weights - point.centres).sum()
    pessopt.export("uniform", log, out=tmp_path / "m.lp", **flags)
    assert distance > 0.01 and highs(tmp_path / "m.lp") == approx(distance)
    assert [cbc(tmp_path / "m.lp"), glpk(tmp_path / "m.lp")] == approx([distance] * 2)


def test_the_lasso_reads_back_and_verifies(tmp_path):
    out, flags = tmp_path / "m.lp", REGRESS | {"l1": 1.5, "method": "srle3"}
    pessopt.export("regress", table(), out=out, **flags)
    lasso = pessopt.regress(table(), target="y", sparsity=6, ridge=0.01, l1=1.5).objective
    assert [scip(out), highs(out, tmp_path / "m.sol")] == approx([lasso] * 2, rel=1e-5)
    checked = pessopt.verify("regress", table(), solution=tmp_path / "m.sol", **flags)
    assert checked.status == "optimal" and checked.objective == approx(lasso)


def test_the_reference_cases_fit_gurobis_free_licence(tmp_path):
    cases = Path(__file__).parents[1] / "reference_cases"
    answers = json.loads((cases / "answers.json").read_text())
    for kind, name, key, more in [
        ("regress", "regress-20x10-noise0.1.csv", "objective", {"target": "y", "intercept": False}),
        ("critic", "critic-00-d8.npz", "anchored", {}),
    ]:
        optimum, data = answers[name].pop(key), cases / name
        output = pessopt.export(kind, data, out=tmp_path / "m.lp", **answers[name], **more)
        assert output.variables < 200 and gurobi(output.path) == approx(optimum, rel=1e-6)


def test_a_failed_write_leaves_the_old_files(tmp_path, monkeypatch):
    out = tmp_path / "m.nl"
    pessopt.export("regress", table(), out=out, **REGRESS)
    before = {file.name: file.read_bytes() for file in tmp_path.iterdir()}
    assert set(before) == {"m.nl", "m.nl.json", "m.col", "m.row"}

    def full(*_, **__):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(writers.json, "dumps", full)
    with pytest.raises(pessopt.InputError, match="No space"):
        pessopt.export("regress", table(seed=1), out=out, **REGRESS)
    assert {file.name: file.read_bytes() for file in tmp_path.iterdir()} == before


@pytest.mark.parametrize(
    ("flags", "remedy"),
    [
        ("--out m.txt", ".lp, .mps or .nl"),
        ("--out missing/m.lp", "missing first"),
        ("--out m.lp --formulation indicator", "--formulation sos1"),
        ("--out m.lp --formulation indicator --outer", "--formulation tight"),
        ("--out m.lp --formulation sos1 --outer", "--formulation tight"),
        ("", "--out"),
    ],
)
def test_bad_flags_exit_2_and_write_nothing(tmp_path, monkeypatch, capsys, flags, remedy):
    monkeypatch.chdir(tmp_path)
    table().to_csv("t.csv", index=False)
    assert run(f"export regress t.csv --target y --sparsity 2 {flags}".split()) == 2
    assert remedy in capsys.readouterr().err
    assert [file.name for file in tmp_path.iterdir()] == ["t.csv"]


@pytest.mark.parametrize(("noise", "warned"), [(3e-3, True), (1.0, False)])
def test_export_warns_of_an_optimum_near_solvers_tolerances(tmp_path, caplog, noise, warned):
    rng = np.random.default_rng(0)
    x = rng.normal(size=20)
    pd.DataFrame({"x": x, "y": x + noise * rng.normal(size=20)}).to_csv(
        tmp_path / "t.csv", index=False
    )
    flags = ["--target", "y", "--sparsity", "1", "--out", str(tmp_path / "m.nl")]
    assert run(["export", "regress", str(tmp_path / "t.csv"), *flags]) == 0
    assert ("absolute tolerances" in caplog.text) == warned


def test_the_data_and_the_memory_limit_can_be_given_by_name(tmp_path):
    X = np.random.default_rng(0).normal(size=(8, 2))
    out = tmp_path / "m.lp"
    assert pessopt.export("regress", X=X, y=X[:, 0], sparsity=1, memory_limit=2, out=out).variables
    with pytest.raises(pessopt.InputError, match="which is an input"):
        pessopt.export("regress", X=out, target="y", sparsity=1, out=out)
