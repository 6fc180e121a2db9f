"""Inputs that break sparse and robust regressions, and the reference answers."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from pessopt.errors import InputError
from pessopt.solvers.options import Options
from pessopt.solvers.regression.solve import solve_regression
from tests.solvers.regression.cases import planted, regression
from tests.solvers.regression.enumeration import enumerate_regression, rational_optimum

pytestmark = pytest.mark.usefixtures("either_search")

CASES = Path(__file__).parents[2] / "reference_cases"
ANSWERS = json.loads((CASES / "answers.json").read_text())


def proved(*arguments, **keywords):
    result = solve_regression(regression(*arguments, **keywords))
    assert result.status == "optimal"
    return result


@pytest.fixture
def data():
    X, y, _ = planted(0, 30, 6, 2)
    y[:3] += 10
    return X, y


@pytest.mark.parametrize("value", [0, 0.1, 7e9])
def test_a_constant_column_changes_nothing(data, value):
    X, y = data
    plain = proved(X, y, 2, 4, intercept=True).point
    padded = proved(np.c_[np.full(30, value), X], y, 2, 4, intercept=True).point
    assert padded.weights == pytest.approx([0, *plain.weights])


def test_the_first_of_two_identical_columns_is_chosen(data):
    X, y = data
    plain = proved(X, y, 2, 4).point.weights
    assert proved(np.c_[X, X], y, 2, 4).point.weights == pytest.approx([*plain, *np.zeros(6)])


def test_an_indicator_of_three_rows_is_usable(data):
    X, y = data
    assert proved(np.c_[X, np.arange(30) < 3], y, 3, 2, intercept=True).point.weights[-1] > 9


def test_more_columns_than_rows_without_a_ridge():
    X, y, _ = planted(1, 7, 12, 2, noise=0.5)
    problem = regression(X, y, 2, 1)
    optimum = problem.objective(enumerate_regression(problem))
    assert proved(X, y, 2, 1).objective == pytest.approx(optimum)
    assert proved(X, y, 12, 1).objective == pytest.approx(0, abs=1e-20)


@pytest.mark.parametrize("level", [0, 0.1, 5e9])
def test_a_constant_target_costs_nothing(data, level):
    assert proved(data[0], np.full(30, level), 2, 3, intercept=True).objective == 0


def test_most_rows_on_one_line_cost_nothing(data):
    X, y = data
    y[12:] = 0.3 * X[12:, 1] - 2
    assert proved(X, y, 2, 13, intercept=True).objective == pytest.approx(0, abs=1e-25)


@pytest.mark.parametrize("target_scale", [1e-30, 1, 1e30])
def test_units_do_not_change_the_fit(data, target_scale):
    X, y = data
    scales = 10.0 ** np.array([6, -6, 0, 9, -9, 3])
    weights = proved(X * scales, y * target_scale, 2, 4, intercept=True).point.weights
    plain = proved(X, y, 2, 4, intercept=True).point.weights
    assert weights * scales / target_scale == pytest.approx(plain)


@pytest.mark.parametrize("size", [1e12, 1e100])
@pytest.mark.parametrize("in_features", [False, True])
def test_the_size_of_an_outlier_does_not_matter(data, size, in_features):
    def weights(size):
        X, y = (array.copy() for array in data)
        (X[:, 2] if in_features else y)[5] = size
        return proved(X, y, 2, 5, intercept=True).point.weights

    assert weights(size) == pytest.approx(weights(1e3))


@pytest.mark.parametrize("seed", [3, 5, 10, 17])
def test_a_huge_row_is_kept_when_weights_can_cancel_it(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(9, 3))
    y = X[:, 0] + rng.normal(size=9)
    X[: 1 + seed % 2] *= 1e12
    problem = regression(X, y, 2, 2, intercept=True)
    optimum, result = rational_optimum(problem), solve_regression(problem)
    assert optimum * (1 - 1e-6) <= result.bound <= optimum
    assert result.objective == pytest.approx(optimum, rel=1e-5)


def test_nearly_equal_columns_are_used_for_their_difference():
    X, y, _ = planted(3, 25, 5, 1, noise=1)
    X[:, 1] = X[:, 0] + 1e-7 * y + 1e-9 * np.random.default_rng(0).normal(size=25)
    assert list(proved(X, y, 2, 3).point.support) == [0, 1]


def test_no_features_leaves_the_trimmed_mean():
    y = [1, 2, 3, 50, -40]
    for X, sparsity, l1 in [(np.eye(5), 0, np.inf), (np.eye(5), 2, 0), (np.zeros((5, 0)), 1, 1)]:
        assert proved(X, y, sparsity, 2, l1=l1, intercept=True).point.intercept == pytest.approx(2)


def test_a_formulation_needs_a_solver_that_takes_one(data):
    with pytest.raises(InputError, match="`formulation`"):
        solve_regression(regression(*data, 2), Options("search", "big-m"))


@pytest.mark.parametrize("name", [name for name in ANSWERS if name.startswith("regress")])
def test_generated_reference_cases(name):
    table, case = pd.read_csv(CASES / name), ANSWERS[name]
    y = table.pop("y")
    result = proved(table, y, case["sparsity"], case["trim"], case["ridge"])
    assert result.objective == pytest.approx(case["objective"], rel=1e-6)


def test_published_least_trimmed_squares(shared):
    for case in pd.read_csv(shared / "data/lts_answers.csv").itertuples():
        table = pd.read_csv(shared / f"data/{case.dataset}.csv")
        y = table.pop(case.response)
        result = proved(table, y, table.shape[1], case.n - case.h, intercept=True)
        assert case.n * result.objective == pytest.approx(case.trimmed_rss, rel=1e-7)


def test_published_best_subsets(shared):
    prostate = pd.read_csv(shared / "data/prostate.csv")
    training = prostate.pop("train").astype(bool)
    tables = {"prostate": prostate, "prostate_train": prostate[training]}
    tables["diabetes"] = pd.read_csv(shared / "data/diabetes.csv")
    for case in pd.read_csv(shared / "data/subset_answers.csv").itertuples():
        table = tables[case.dataset]
        result = proved(table.iloc[:, :-1], table.iloc[:, -1], case.size, intercept=True)
        assert case.n * result.objective == pytest.approx(case.rss, rel=1e-7)
        assert list(table.columns[result.point.support]) == case.columns.split()
