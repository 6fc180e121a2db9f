import json
import math
import signal

import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from pytest import approx

import pessopt
from pessopt.cli import run
from pessopt.solvers.critic.anchored.freeze import freeze
from pessopt.solvers.regression_cases import RegressionCase
from pessopt.solvers.relaxations.continuous import Relaxed
from pessopt.solvers.relaxations.rows import Row, cross_checked
from tests.solvers.critic.cases import critic_of, enumerate_critic, random_log
from tests.solvers.regression.enumeration import enumerate_regression
from tests.solvers.relaxations.cases import CRITIC, REGRESS, table

LADDER = ("l1", "big-m", "tight", "perspective", "sdp", "rank-one")


def by_name(output):
    return {row.name: row for row in output.rows}


def assert_brackets(output, optimum, tolerance):
    """A bound that overshoots is dropped, so every lower row must also have kept its value."""
    for row in output.rows:
        if row.kind == "lower":
            assert row.status == "optimal" and row.value <= optimum + tolerance, row
        elif row.value is not None:
            assert row.value >= optimum - tolerance, row
        if row.proves:
            assert row.gap == row.value - row.bound, row
        elif row.value is not None:
            assert row.gap == approx(abs(row.value - optimum), abs=2 * tolerance), row
    search = by_name(output)["search"]
    assert (search.kind, search.solver) == ("exact", "search")
    assert search.value == approx(optimum, abs=tolerance)


@settings(phases=[Phase.generate], max_examples=5)
@given(
    seed=st.integers(0, 999),
    alpha=st.sampled_from([0.0, 0.05, 0.3, 2.0]),
    l1=st.sampled_from([math.inf, 0.4]),
    ragged=st.booleans(),
)
def test_anchored_bounds_rise_in_order_and_never_pass_the_optimum(seed, alpha, l1, ragged):
    log, flags = random_log(seed, d=4, ragged=ragged), CRITIC | {"alpha": alpha, "l1": l1}
    output = pessopt.compare("critic", log, coupling="anchored", solver="search", **flags)
    assert_brackets(output, enumerate_critic(freeze(critic_of(log, **flags)).anchored), 3e-6)
    for ladder in LADDER, ("perspective", "hull"):
        bounds = [by_name(output)[name].value for name in ladder]
        assert bounds == approx(sorted(bounds), abs=1e-5)


@settings(phases=[Phase.generate], max_examples=5)
@given(
    seed=st.integers(0, 999),
    trim=st.integers(0, 1),
    l1=st.sampled_from([None, 2.0]),
    intercept=st.booleans(),
)
def test_regression_bounds_never_pass_the_optimum(seed, trim, l1, intercept):
    frame = table(seed, n=8).iloc[:, 2:]
    flags = REGRESS | {"trim": trim, "l1": l1, "intercept": intercept}
    problem = pessopt.regress(frame, **flags).problem
    optimum = problem.objective(enumerate_regression(problem))
    assert_brackets(
        pessopt.compare("regress", frame, solver="search", **flags), optimum, 1e-6 * optimum
    )


@settings(phases=[Phase.generate], max_examples=2)
@given(seed=st.integers(0, 999), l1=st.sampled_from([math.inf, 0.5]))
def test_exact_bounds_never_pass_the_exact_optimum(seed, l1):
    log = random_log(seed, n=10, d=3)
    exact = pessopt.critic(log, coupling="exact", l1=l1, **CRITIC)
    assert_brackets(
        pessopt.compare("critic", log, l1=l1, solver="search", **CRITIC), exact.value, 3e-6
    )


def test_anchored_bounds_are_not_passed_off_as_exact_ones(switching_log):
    flags = CRITIC | {"relaxations": "hull"}
    exact = pessopt.compare("critic", switching_log, solver="search", **flags)
    anchored = pessopt.compare("critic", switching_log, coupling="anchored", **flags)
    optimum = by_name(exact)["search"].value
    assert exact.coupling == "exact" and by_name(anchored)["hull"].value > optimum + 1e-3
    assert_brackets(exact, optimum, 3e-6)
    mip = [by_name(anchored)[f"scip {name}"] for name in ("presolved", "big-m")]
    assert [(row.kind, row.formulation, row.presolved) for row in mip] == [
        ("exact", "presolved", True),
        ("exact", "big-m", False),
    ]


def test_the_exact_critics_default_mip_row_owes_nothing_to_the_search():
    flags = CRITIC | {"sparsity": 1, "corruption": 0.0, "relaxations": []}
    rows = by_name(pessopt.compare("critic", random_log(0, n=6, d=2), **flags))
    unaided = rows["scip enumerated"]
    assert (unaided.status, unaided.presolved) == ("optimal", False)
    assert unaided.value == approx(rows["search"].value, abs=2e-6)


def test_a_stopped_solver_shows_its_own_gap_and_gets_its_own_options(tmp_path):
    how = {
        "solver": ["scip", "highs"],
        "formulation": "big-m",
        "relaxations": [],
        "warm_start": True,
    }
    how |= {"solver_options": {"scip.limits/nodes": 1}, "solver_log": tmp_path / "log.txt"}
    rows = by_name(pessopt.compare("regress", table(n=8).iloc[:, 3:], **REGRESS, **how))
    stopped = rows["scip big-m"]
    assert (stopped.status, stopped.nodes, rows["highs big-m"].status) == ("feasible", 1, "optimal")
    assert stopped.value == approx(rows["search"].value) and "warm start" in stopped.note
    assert stopped.gap == stopped.value - stopped.bound > 0.1 * stopped.value
    log = (tmp_path / "log.txt").read_text()
    assert "node limit" in log.partition("===== scip big-m")[2] and "===== highs big-m" in log


def test_forced_columns_groups_and_row_weights_reach_every_row():
    frame, flags = table(n=12), {"target": "y", "sparsity": 2, "ridge": 0.01}
    flags |= {"include": ["a b"], "groups": [["st", "x[1]"]], "sample_weight": np.arange(12) % 4}
    optimum = pessopt.regress(frame, **flags).objective
    assert optimum > 1.1 * pessopt.regress(frame, **flags | {"include": []}).objective
    output = pessopt.compare("regress", frame, **flags)
    assert_brackets(output, optimum, 1e-6 * optimum)
    assert all(row.value is not None for row in output.rows)
    assert by_name(output)["rounded"].nonzeros == 3


def test_a_bound_above_a_checked_point_is_dropped():
    lower = Row("hull", "lower", "optimal", 2.0, bound=2.0)
    dropped, _ = cross_checked([Row("heuristic", "upper", "feasible", 1.0), lower], lambda _: 1e-6)
    assert (dropped.status, dropped.value) == ("unknown", None) and "exceeds" in dropped.note


def test_a_row_that_cannot_be_built_says_why():
    flags = {"target": "y", "sparsity": 2, "trim": 1, "solver": "search"}
    rows = by_name(pessopt.compare("regress", table(n=6), **flags))
    assert rows["big-m"].value is None and "`l1`" in rows["big-m"].note
    assert rows["search"].kind == "exact" and rows["l1"].value == 0


def test_rows_without_time_prove_nothing():
    flags = CRITIC | {"sparsity": 4, "coupling": "anchored", "solver": "search", "time_limit": 0}
    output = pessopt.compare(
        "critic", random_log(0, n=80, d=40), relaxations=["l1", "hull"], **flags
    )
    rows = by_name(output)
    assert (rows["search"].kind, rows["search"].status) == ("upper", "feasible")
    assert rows["l1"].value is None and "not proved" in rows["l1"].note
    assert "limit" in rows["hull"].note


def test_a_model_that_would_outlast_its_row_is_not_built():
    flags = CRITIC | {"coupling": "anchored", "corruption": 0.0, "time_limit": 0.1}
    how = {"relaxations": "tight", "formulation": "big-m"}
    rows = by_name(pessopt.compare("critic", random_log(0, d=600), **how, **flags))
    assert all("s to build" in rows[name].note for name in ("tight", "scip big-m"))


def test_ctrl_c_keeps_the_rows_so_far(monkeypatch):
    def interrupt(*_):
        signal.raise_signal(signal.SIGINT)
        return Relaxed()

    monkeypatch.setattr(RegressionCase, "relax", interrupt)
    output = pessopt.compare("regress", table(), sweep="s", **REGRESS)
    assert output.interrupted and [row.name for row in output.rows] == ["l1", "search", "heuristic"]


@pytest.mark.parametrize(("sweep", "values"), [("alpha", [0.1, 0.3]), ("s", [1, 3]), ("d", [3, 4])])
def test_a_sweep_solves_the_problem_at_each_value(sweep, values):
    log, flags = random_log(0), CRITIC | {"coupling": "anchored"}
    output = pessopt.compare("critic", log, sweep=sweep, values=values, relaxations="l1", **flags)
    for row in (row for row in output.rows if row.name == "search"):
        width = row.at if sweep == "d" else None
        cut = pessopt.Log(log.features[..., :width], log.actions, log.rewards)
        changed = {"alpha": {"alpha": row.at}, "s": {"sparsity": row.at}, "d": {}}[sweep]
        assert row.value == approx(pessopt.critic(cut, **flags | changed).value, abs=2e-6)
    assert sorted(set(output.frame()[output.sweep])) == values
    assert output.plot().axes[0].lines[0].get_xdata().tolist() == values


@pytest.fixture
def command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table().to_csv("t.csv", index=False)
    flags = "compare regress t.csv --target y --sparsity 2 --trim 1 --ridge 0.01"
    return lambda more: run(f"{flags} {more}".split())


def test_the_command_prints_plots_and_saves_its_rows(command, tmp_path, capsys):
    more = "--relaxations l1,conic --solver highs --formulation tight --method srle1"
    assert command(f"{more} --json --plot p.svg --out rows.csv") == 0
    rows = json.loads(capsys.readouterr().out)["rows"]
    assert [(row["name"], row["kind"]) for row in rows] == [
        *[("l1", "lower"), ("conic", "lower"), ("search", "exact"), ("highs tight", "exact")],
        *[("heuristic", "upper"), ("rounded", "upper"), ("srle1", "upper")],
    ]
    assert pd.read_csv("rows.csv").value.tolist() == approx([row["value"] for row in rows])
    assert "highs tight" in (tmp_path / "p.svg").read_text()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--relaxations lasso", "choose from l1"),
        ("--formulation lasso", "choose from"),
        ("--solver nobody", "not an installed solver"),
        ("--sweep alpha", "no alpha"),
        ("--sweep d --values 2,99", "from 1 to 6"),
        ("--values 1,2", "--sweep"),
        ("--plot p.doc", ".png"),
        ("--solver search --solver-log log.txt", "for a MIP back end"),
        ("--solver-log t.csv", "would overwrite"),
    ],
)
def test_bad_flags_exit_2(command, capsys, flags, cause):
    assert command(flags) == 2 and cause in capsys.readouterr().err
