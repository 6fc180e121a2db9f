"""Dominant columns, large offsets and bad conditioning, judged in exact arithmetic."""

from fractions import Fraction

import numpy as np
import pytest

from pessopt.solvers.options import Options
from pessopt.solvers.regression.solve import solve_regression
from tests.solvers.regression.cases import planted, regression
from tests.solvers.regression.enumeration import rational_optimum

pytestmark = pytest.mark.usefixtures("either_search")


def lopsided(seed, kind, n, d):
    """Noise of 0.3, beside numbers that are up to a billion times as large."""
    rng = np.random.default_rng(seed)
    X, y, _ = planted(seed, n, d, 2, noise=0.3)
    start = 1.7e9 + rng.uniform(0, 10.0 ** (3 + seed % 5), n).round()
    if kind == "offsets":
        return X + 1e9 * rng.random(d), y + 1e9 * (seed % 2)
    if kind == "difference":  # a duration, from its start and its end
        return np.c_[X[:, 2:], start, start + (10 * y).round()], y + 0.1 * rng.normal(size=n)
    if kind == "twins":
        return np.c_[X[:, 2:], start, start + X[:, 0]], y + start
    return np.c_[X[:, 1:], start], y + start


KINDS = ["dominant", "offsets", "difference", "twins"]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(6))
def test_the_optimum_is_met_to_a_relative_error(seed, kind):
    trim = seed // 4
    problem = regression(*lopsided(seed, kind, 9, 6 - trim), 3, trim, intercept=True)
    optimum, result = rational_optimum(problem), solve_regression(problem, Options("search"))
    assert result.status == "optimal"
    assert result.objective == pytest.approx(optimum, rel=1e-6)
    assert result.bound <= optimum * (1 + 1e-6)


@pytest.mark.parametrize("solver", ["search", "heuristic"])
@pytest.mark.parametrize("trim", [0, 3])
def test_a_dominant_column_hides_nothing_and_costs_few_nodes(solver, trim):
    X, y, w = planted(0, 60, 25, 3, noise=0.1)
    start = 1.7e9 + np.random.default_rng(0).uniform(0, 3e7, 60)
    y[:trim] += 10
    problem = regression(np.c_[X, start], y + start, 4, trim, intercept=True)
    result = solve_regression(problem, Options(solver))
    assert list(result.point.support) == [*np.flatnonzero(w), 25]
    assert trim or solver == "heuristic" or result.nodes < 50


def test_the_allowed_gap_ignores_the_spread_of_the_target_and_its_outliers():
    y = np.append(np.linspace(0, 3e7, 9), 1e30)
    assert regression(np.eye(10), y, 1, 1).tolerance(0.1) < 2e-7


def exact_least_squares(A, y):
    table = np.vectorize(Fraction)(np.c_[A, y])
    system = table[:, :-1].T @ table
    for k in range(len(system)):
        row = system[k] / system[k, k]
        system -= np.outer(system[:, k], row)
        system[k] = row
    return system[:, -1].astype(float)


def polynomial(name):
    """The designs of NIST's Wampler and Filip problems, with noise of our own."""
    rng = np.random.default_rng(0)
    if name == "Filip":
        x = rng.uniform(-8.8, -3.1, 82)
        return x[:, None] ** np.arange(1, 11), 0.85 + 0.07 * np.tanh(x + 6) + 3e-3 * rng.normal(
            size=82
        )
    X = np.arange(21.0)[:, None] ** np.arange(1, 6)
    noise = np.diff(np.pad(rng.integers(-9, 10, 15), 6), 6)  # orthogonal to every quintic
    return X, 1 + X.sum(axis=1) + {"Wampler 1": 0, "Wampler 4": 1e3, "Wampler 5": 1e5}[name] * noise


@pytest.mark.parametrize("solver", ["search", "heuristic"])
@pytest.mark.parametrize("name", ["Wampler 1", "Wampler 4", "Wampler 5", "Filip"])
def test_polynomials_get_as_many_digits_as_qr(name, solver):
    X, y = polynomial(name)
    A = np.c_[X, np.ones(len(y))]
    exact, (q, r) = exact_least_squares(A, y), np.linalg.qr(A)
    result = solve_regression(regression(X, y, X.shape[1], intercept=True), Options(solver))
    ours, by_qr = (
        np.append(result.point.weights, result.point.intercept),
        np.linalg.solve(r, q.T @ y),
    )
    assert np.abs(ours / exact - 1).max() <= 3 * np.abs(by_qr / exact - 1).max()
    assert result.status == {"search": "optimal", "heuristic": "feasible"}[solver]
