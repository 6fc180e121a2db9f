import json
from pathlib import Path

import numpy as np
import pytest
from pytest import approx

import pessopt
from pessopt.cli import run
from pessopt.solvers.export.solutions import read_solution
from tests.solvers.critic.cases import random_log
from tests.solvers.export.outside import cbc, glpk, glpk_raw, gurobi, highs, ipopt, program, scip
from tests.solvers.relaxations.cases import CRITIC, REGRESS, table


@pytest.mark.parametrize(
    ("suffix", "solver"),
    [
        ("nl", scip),
        ("mps", gurobi),
        ("lp", highs),
        ("lp", cbc),
        ("mps", cbc),
        ("mps", glpk),
        ("lp", glpk_raw),
    ],
)
def test_each_solvers_file_verifies_as_our_own_answer(tmp_path, suffix, solver):
    out, sol, outer = tmp_path / f"m.{suffix}", tmp_path / "m.sol", solver not in (scip, gurobi)
    pessopt.export("regress", table(), out=out, outer=outer, **REGRESS)
    solver(out, sol)
    theirs = pessopt.verify("regress", table(), solution=sol, **REGRESS)
    ours = pessopt.regress(table(), **REGRESS)
    assert (theirs.status, theirs.trimmed, theirs.solver) == ("optimal", ours.trimmed, "m.sol")
    assert theirs.weights == approx(ours.weights, abs=1e-9)

    log, flags = random_log(1), CRITIC | {"coupling": "anchored"}
    pessopt.export("critic", log, out=out, outer=outer, **flags)
    solver(out, sol)
    theirs, ours = (
        pessopt.verify("critic", log, solution=sol, **flags),
        pessopt.critic(log, **flags),
    )
    assert (theirs.status, theirs.consistent) == ("optimal", ours.consistent)
    assert theirs.value == approx(ours.value, abs=1e-7) and "step 2 of 2" in theirs.summary()


def test_an_ampl_solvers_file_closes_the_nl_round_trip(tmp_path):
    flags = REGRESS | {"l1": 1.5, "method": "srle3"}
    assert "Ipopt" in pessopt.export("regress", table(), out=tmp_path / "m.nl", **flags).solvers
    optimum = ipopt(tmp_path / "m.nl")
    values = read_solution(tmp_path / "m.sol").values
    checked = pessopt.verify("regress", table(), solution=tmp_path / "m.sol", **flags)
    assert checked.status == "optimal" and checked.objective == approx(optimum, rel=1e-5)
    assert values["fitted_intercept"] == approx(checked.intercept, abs=1e-4)

    moved = (tmp_path / "m.sol").rename(tmp_path / "moved.sol")
    with pytest.raises(pessopt.InputError, match="give `model_file` the"):
        read_solution(moved)
    assert read_solution(moved, tmp_path / "m.nl").values == values


def test_binaries_that_a_solver_relaxed_are_reported(tmp_path):
    flags = REGRESS | {"formulation": "tight"}
    assert "Ipopt" not in pessopt.export("regress", table(), out=tmp_path / "m.nl", **flags).solvers
    program("ipopt", tmp_path / "m.nl", "-AMPL")
    checked = pessopt.verify("regress", table(), solution=tmp_path / "m.sol", **flags)
    assert "not 0 or 1" in checked.message


def test_forced_columns_groups_and_row_weights_make_the_round_trip(tmp_path):
    flags = REGRESS | {"include": ["a b"], "groups": [["st", "x[1]"]], "trim": 0}
    flags["sample_weight"] = np.arange(10) % 4
    pessopt.export("regress", table(), out=tmp_path / "m.lp", formulation="tight", **flags)
    ours = pessopt.regress(table(), **flags)
    assert scip(tmp_path / "m.lp", tmp_path / "m.sol") == approx(ours.objective, rel=1e-6)
    theirs = pessopt.verify("regress", table(), solution=tmp_path / "m.sol", **flags)
    assert theirs.status == "optimal" and theirs.weights == approx(ours.weights, abs=1e-9)


@pytest.mark.parametrize("name", ["regress", "outer", "anchored", "exact"])
def test_solutions_of_files_from_an_earlier_release_verify(name):
    saved = Path(__file__).parent / "saved_by_0.1.0"
    solution = saved / f"{name}.sol"
    if name in ("regress", "outer"):
        flags = REGRESS | {"trim": 2, "ridge": 1e-4}
        checked = pessopt.verify("regress", saved / "table.csv", solution=solution, **flags)
        assert (
            checked.trimmed == json.loads((saved / "regress.lp.json").read_text())["always_trimmed"]
        )
        value = checked.objective
    else:
        checked = pessopt.verify(
            "critic", saved / "log.npz", solution=solution, coupling=name, **CRITIC
        )
        value = checked.value
    assert checked.status == "optimal" and value == approx(
        read_solution(solution).objective, rel=1e-5
    )


def test_an_exact_critics_solution_verifies(tmp_path, switching_log):
    pessopt.export("critic", switching_log, out=tmp_path / "m.lp", **CRITIC)
    gurobi(tmp_path / "m.lp", tmp_path / "m.sol")
    checked = pessopt.verify("critic", switching_log, solution=tmp_path / "m.sol", **CRITIC)
    assert (checked.status, checked.coupling) == ("optimal", "exact")
    assert checked.value == approx(pessopt.critic(switching_log, **CRITIC).value, abs=1e-6)


@pytest.fixture
def verify(tmp_path, monkeypatch, capsys):
    """Verify a file with this text: the exit code, and the JSON or the error."""
    monkeypatch.chdir(tmp_path)
    table().to_csv("t.csv", index=False)

    def call(text):
        if text is not None:
            (tmp_path / "m.sol").write_text(text)
        flags = "--target y --sparsity 2 --trim 1 --ridge 0.01 --formulation tight --json"
        code = run(f"verify regress t.csv {flags} --solution m.sol".split())
        printed = capsys.readouterr()
        return code, printed.err if code == 2 else json.loads(printed.out)

    return call


def test_a_poor_point_is_scored_afresh_whatever_the_file_claims(verify):
    code, shown = verify("objective value: 0\nuse_1_a_b 1\nweight_1_a_b 0.5\nweight_0_st 2\n")
    assert (code, shown["status"], list(shown["weights"])) == (0, "feasible", ["a b"])
    assert shown["objective"] > 10 * shown["bound"] > 0
    assert "better one" in shown["message"] and "weight_0_st is nonzero but" in shown["message"]


def test_too_many_weights_fail_the_check(verify):
    names = "0_st", "1_a_b", "2_a_b"
    code, shown = verify("".join(f"use_{name} 1\nweight_{name} 1\n" for name in names))
    assert (code, shown["status"]) == (1, "unknown") and "3 weights" in shown["message"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (None, "cannot read"),
        ("", "holds no solution"),
        ("solution status: infeasible\nno solution available\n", "holds no solution"),
        ("Infeasible - objective value 2\n 0 use_0_st 1 0\n", "holds no solution"),
        (
            "Stopped on time (no integer solution - continuous used) - objective value 0\n",
            "no solution",
        ),
        ("c Status: INTEGER EMPTY\ns mip 1 1 n 0\ni 1 0\nj 1 0\n", "holds no solution"),
        ("infeasible\n\nOptions\n3\n1\n1\n0\n1\n0\n1\n1\n0.5\nobjno 0 200\n", "holds no solution"),
        ("cut short\n\nOptions\n3\n1\n1\n0\n1\n0\n2\n2\n0.5\n", "holds no solution"),
        ("weight_0_st nan\n", "the value nan"),
        ("use_0_st 1\nweight_9_age 1\n", "weight_9_age"),
        ("objective value: 3\nx1 1\nx2 4\n", "x1"),
        ("step_0_u_1 0.3\n", "exported with"),
    ],
)
def test_a_file_that_is_not_this_models_solution_exits_2(verify, text, cause):
    code, error = verify(text)
    assert code == 2 and cause in error
