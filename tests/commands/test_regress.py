import json

import numpy as np
import pandas as pd
import pytest

from pessopt import InputError, regress
from pessopt.cli import run
from tests.solvers.regression.enumeration import enumerate_regression

SETTINGS = {"target": "y", "sparsity": 2, "trim": 2}


def table(n=14, d=4):
    rng = np.random.default_rng(1)
    frame = pd.DataFrame(rng.normal(size=(n, d))).add_prefix("x")
    frame["y"] = 1 + 2 * frame["x0"] - frame["x2"] + 0.1 * rng.normal(size=n)
    frame.loc[[3, 5], "y"] += 20
    return frame


def proved(frame, **changes):
    output = regress(frame, **(SETTINGS | changes))
    assert output.status == "optimal"
    return output


def weights(output):
    return output.as_json()["weights"]


def assert_enumerated(output):
    best = output.problem.objective(enumerate_regression(output.problem))
    assert output.objective == pytest.approx(best, rel=1e-6, abs=1e-12)


def test_arrays_dataframes_and_files_agree(tmp_path):
    frame = table()
    frame.to_csv(tmp_path / "t.csv", sep=";", decimal=",", index=False)
    X, y = frame.drop(columns="y"), frame["y"]
    reference = proved(frame)
    assert_enumerated(reference)
    assert (list(weights(reference)), reference.trimmed) == (["x0", "x2"], [3, 5])
    for given in (
        (X, y),
        (X.to_numpy(), y.to_numpy()),
        (X.values.tolist(), list(y)),
        (tmp_path / "t.csv", "Y"),
    ):
        np.testing.assert_allclose(regress(*given, sparsity=2, trim=2).weights, reference.weights)


def test_people_get_lines_and_programs_get_positions(tmp_path, capsys):
    frame = table()
    frame.loc[1, "y"] = np.nan
    (tmp_path / "t.csv").write_text("A title\n\n" + frame.to_csv(index=False))
    command = [
        "regress",
        str(tmp_path / "t.csv"),
        "--target",
        "y",
        "--sparsity",
        "2",
        "--trim",
        "2",
    ]
    assert run(command) == 0
    text = capsys.readouterr().out
    assert "13 rows" in text and "trimmed: line 7, line 9" in text and "value: line 5" in text
    assert run([*command, "--json"]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert (printed["trimmed"], printed["omitted"]) == ([3, 5], [1])
    assert printed["objective"] == pytest.approx(proved(frame.dropna()).objective)


@pytest.mark.parametrize("extra", [{"one": 1.0}, {"zero": 0.0}, {"copy": lambda f: f["x0"]}])
def test_constant_and_repeated_columns_change_nothing(extra):
    first, second = (proved(table().assign(**extra)) for _ in range(2))
    assert first.objective == pytest.approx(proved(table()).objective)
    assert weights(first) == weights(second)
    assert set(weights(first)) in ({"x0", "x2"}, {"copy", "x2"})


def test_text_and_a_rare_indicator_are_features():
    frame = table().assign(site=["a", "b"] * 7, rare=[0] * 11 + [1] * 3)
    frame["y"] = 4 * (frame["site"] == "b") + 3 * frame["rare"] + 0.01 * frame["x0"]
    output = proved(frame)
    assert_enumerated(output)
    assert weights(output)["rare"] == pytest.approx(3, abs=0.05)
    assert output.names[4:6] == ["site=a", "site=b"]


def test_more_columns_than_rows():
    assert_enumerated(proved(table(n=7, d=9), trim=1))


@pytest.mark.parametrize("slope", [0, 2])
def test_an_exact_fit_is_optimal(slope):
    frame = table().assign(y=lambda f: 3 + slope * f["x1"])
    frame.loc[0, "y"] = 9
    assert proved(frame).objective == pytest.approx(0, abs=1e-20)


def test_scales_and_huge_outliers_change_nothing():
    frame, reference = table(), proved(table())
    frame.loc[3, "y"] = 1e12
    scales = np.array([1e6, 1, 1e-6, 1e6])
    output = proved(frame * [*scales, 1])
    np.testing.assert_allclose(output.weights * scales, reference.weights, rtol=1e-7)


def test_sparsity_above_the_column_count_allows_all():
    assert len(weights(proved(table(), sparsity=99))) == 4


def test_corruption_is_rounded_down_without_floating_point_slips():
    output = regress(table(100), target="y", sparsity=1, corruption=0.29, solver="heuristic")
    assert len(output.trimmed) == 29


def test_rows_with_blank_features_go_on_request():
    frame = table()
    frame.loc[0, "x1"] = np.inf
    output = proved(frame, drop_incomplete=True)
    assert (output.omitted, output.trimmed) == ([0], [3, 5])
    assert proved(frame, drop=["X1"]).omitted == []


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--target y --trim 14 --drop x1", "--trim is 14"),
        ("--target y --corruption 1", "--corruption is 1"),
        ("--target y --trim 1 --corruption 0.1", "not both"),
        ("--target z", "name one of them with --target"),
        ("--trim 1", "--target"),
        ("--target y --drop z", "with --drop"),
        ("--target y --method srle9", "--method"),
        (
            "--target y",
            "line 4, column 'x1' is blank or not finite; fill it in, or leave such rows",
        ),
    ],
)
def test_bad_input_exits_2_with_one_line(tmp_path, capsys, flags, message):
    frame = table()
    frame.loc[2, "x1"] = np.nan
    frame.to_csv(tmp_path / "t.csv", index=False)
    assert run(["regress", str(tmp_path / "t.csv"), "--sparsity", "2", *flags.split()]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        (np.ones(3), np.ones(3), "X has shape"),
        (np.ones((3, 2)), np.ones(4), "y has shape"),
        (np.array([[1, 2], [3, np.nan]]), np.ones(2), "row 1, column 'x1'"),
        (np.ones((2, 2)), [1, np.inf], "row 1, column 'y' is infinite"),
        (np.ones((2, 2)), ["a", "b"], "y must hold numbers"),
    ],
)
def test_bad_arrays_are_refused(X, y, message):
    with pytest.raises(InputError, match=message):
        regress(X, y, sparsity=1)


def with_text(n=40):
    frame = table(n)
    frame["site"] = np.resize(["north", "south", "east"], n)
    frame["y"] += 3 * (frame["site"] == "north") - 2 * (frame["site"] == "east")
    return frame


def test_included_columns_go_by_name_or_position_and_take_a_place():
    frame = table()
    output = proved(frame, include=["X3"], trim=0)
    assert len(weights(output)) == 2 and "x3" in weights(output)
    assert_enumerated(output)
    arrays = regress(frame.to_numpy()[:, :4], frame["y"], sparsity=2, include=[3])
    assert arrays.weights == pytest.approx(output.weights)


def test_a_text_column_can_be_one_group():
    frame = with_text().drop([3, 5])
    output = proved(frame, sparsity=3, trim=0, group_text=True)
    assert {name.partition("=")[0] for name in weights(output)} == {"x0", "x2", "site"}
    assert output.objective < 0.02 < proved(frame, sparsity=3, trim=0).objective
    assert proved(frame, sparsity=3, trim=0, groups=[["site"]]).objective == output.objective


def test_weights_are_a_column_or_an_array_and_follow_omitted_rows():
    frame, counts = table(), np.arange(14) % 3
    frame.loc[1, "y"] = np.nan
    output = proved(frame.assign(w=counts), sample_weight="w", trim=0)
    copies = proved(frame.loc[frame.index.repeat(counts)], trim=0)
    assert output.names == ["x0", "x1", "x2", "x3"]
    assert output.weights == pytest.approx(copies.weights)
    assert proved(frame, sample_weight=counts, trim=0).objective == output.objective
    assert output.predict(frame) == pytest.approx(copies.predict(frame))


def test_predictions_and_residuals_line_up_with_the_input():
    frame = with_text()
    frame.loc[[0, 7], "y"] = np.nan
    output = proved(frame, sparsity=4)
    expected = frame["y"] - output.predict(frame[["site", "x3", "x2", "x1", "x0"]])
    np.testing.assert_allclose(output.residuals, expected, atol=1e-12)
    assert {3, 5} <= set(output.outliers) and output.scale == pytest.approx(0.1, rel=0.4)


def test_the_command_line_takes_constraints_and_lists_alternatives(tmp_path, capsys):
    table().assign(w=2).to_csv(tmp_path / "t.csv", index=False)
    flags = "--target y --sparsity 2 --include x3 --groups x0+x2 --sample-weight w --best 5 --json"
    run(["regress", str(tmp_path / "t.csv"), *flags.split()])
    answer = json.loads(capsys.readouterr().out)
    supports = [list(other["weights"]) for other in answer["alternatives"]]
    assert sorted(supports) == [["x0", "x2", "x3"], ["x1", "x3"]]
    assert answer["alternatives"][0]["objective"] == pytest.approx(answer["objective"])
    assert len(answer["residuals"]) == 14 and answer["formulation"] is None


@pytest.mark.parametrize(
    ("keywords", "cause"),
    [
        ({"include": ["y"]}, "no feature"),
        ({"include": [9]}, "no feature"),
        ({"include": ["x0", "x1", "x2"]}, "takes 3 places"),
        ({"groups": [["x0", "x1"], ["x1"]]}, "repeats x1"),
        ({"groups": ["x0", "x1"]}, "alone"),
        ({"sample_weight": [1, 2]}, "one weight for each row"),
        ({"sample_weight": "x1"}, "negative"),
        ({"sample_weight": "site"}, "text column"),
        ({"include": ["x0"], "method": "srle1"}, "use srle2"),
        ({"best": 2, "solver": "heuristic"}, "takes a search"),
    ],
)
def test_bad_constraints_are_refused_with_their_cause(keywords, cause):
    with pytest.raises(InputError, match=cause):
        regress(with_text(), **(SETTINGS | keywords))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("factor", [1e-200, 1e200])
@pytest.mark.parametrize("column", ["x1", "y"])
def test_numbers_whose_squares_do_not_fit_are_refused(column, factor):
    frame = table().assign(zeros=0.0)
    frame[column] *= factor
    with pytest.raises(InputError, match="rescale"):
        regress(frame, **SETTINGS)
