import signal

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pessopt.models.regression.lasso import lasso_model, read_lasso
from pessopt.problems.matrix import DenseMatrix
from pessopt.problems.regression import Fit, RegressionProblem
from pessopt.solvers.mip.solve import solve_model
from pessopt.solvers.options import Options
from pessopt.solvers.regression import mirror_descent_kernels as kernels
from pessopt.solvers.regression.solve import solve_regression

both = pytest.mark.parametrize("oracle", ["srle1", "srle3"])


def planted(n, d, sparsity=3, outliers=0, noise=0.1, size=1e3, seed=0):
    rng = np.random.default_rng(seed)
    X, w = rng.choice([-1.0, 1.0], (n, d)), np.zeros(d)
    w[:sparsity] = rng.choice([-1, 1], sparsity) * rng.uniform(0.5, 1, sparsity)
    y = X @ w + noise * rng.normal(size=n)
    y[:outliers] = size
    return X, y, w


def fit(oracle, X, y, sparsity, **keywords):
    problem = RegressionProblem(DenseMatrix(X), y, sparsity, **keywords)
    result = solve_regression(problem, Options(oracle=oracle))
    assert result.status == "feasible"
    assert problem.violation(result.point) is None
    return result.point


@given(st.integers(1, 40), st.integers(0, 19), st.integers(0, 99))
def test_winsorising_clips_to_the_order_statistics(n, k, seed):
    rng, k = np.random.default_rng(seed), min(k, (n - 1) // 2)
    x, r = rng.choice([-1.0, 2.0], n), rng.integers(-3, 4, n) * 1.0
    ordered = np.sort(x * r)
    expected = ordered.clip(ordered[k], ordered[n - 1 - k]).mean()
    assert kernels.winsorised_mean(x, r, k, np.inf, np.empty(n)) == pytest.approx(expected)


@given(st.integers(0, 999), st.sampled_from([2.0, 4.0, 8.0]))
def test_the_prox_beats_every_rival_in_the_ball(seed, q):
    rng, p = np.random.default_rng(seed), q / (q - 1)
    target, costs = rng.normal(size=5) * 2, rng.uniform(0.3, 3, 5)
    centre = rng.normal(size=5) * (rng.random(5) < 0.6)
    radius = costs @ np.abs(centre) + rng.uniform(0.01, 0.3)
    w, _ = kernels.prox(target, centre, costs, radius, q)
    assert costs @ np.abs(w) <= radius * (1 + 1e-9)
    moves = rng.normal(size=(3000, 5)) * (rng.random((3000, 5)) < 0.5)
    rivals = np.vstack([w, w + moves * 10 ** rng.uniform(-3, 0, (3000, 1))])
    rivals *= np.minimum(1, radius / (np.abs(rivals) @ costs))[:, None]
    values = np.linalg.norm(rivals - centre, p, axis=1) ** 2 / 2 - rivals @ target
    assert values[0] <= values.min() + 1e-9


@both
@pytest.mark.parametrize(
    ("n", "d", "l1", "ridge", "intercept"),
    [
        (40, 12, 1.0, 0.0, False),
        (30, 60, 1.5, 0.0, True),
        (40, 8, np.inf, 0.0, True),
        (25, 40, 2.0, 0.05, False),
        (10, 1, 0.2, 0.0, False),
        (10, 2, 0.5, 0.0, True),
    ],
)
def test_without_winsorising_or_thresholding_it_solves_20(oracle, n, d, l1, ridge, intercept):
    X, y, _ = planted(n, d, min(d, 3), noise=0.5)
    X = X * np.geomspace(0.5, 3, d) + 0.3
    problem = RegressionProblem(DenseMatrix(X), y, d, ridge=ridge, l1=l1, intercept=intercept)
    model = lasso_model(problem)
    outcome = solve_model(model, "clarabel")
    assert problem.objective(read_lasso(model)) == pytest.approx(outcome.objective, rel=1e-6)
    found = solve_regression(problem, Options(oracle=oracle))
    assert found.objective == pytest.approx(outcome.objective, rel=1e-6)


@pytest.mark.parametrize(("oracle", "limit"), [("srle1", 0.1), ("srle3", 0.3)])
def test_error_with_more_features_than_rows(oracle, limit):
    X, y, w = planted(1500, 2000, 5, outliers=30, noise=1.0)
    assert np.linalg.norm(fit(oracle, X, y, 5, trim=30).weights - w) <= limit * np.linalg.norm(w)


def test_srle3_as_published_is_dense_and_still_close():
    X, y, w = planted(400, 500, 5, outliers=8, noise=0.5)
    found = fit("srle3", X, y, 500, trim=8, l1=np.abs(w).sum())
    assert len(found.support) > 5
    assert np.linalg.norm(found.weights - w) <= 0.3 * np.linalg.norm(w)


@both
def test_units_and_the_size_of_an_outlier_do_not_matter(oracle):
    X, y, w = planted(120, 30, outliers=10)
    plain = fit(oracle, X, y + 5, 3, trim=10, intercept=True)
    assert np.allclose(plain.weights, w, atol=0.05)
    assert plain.intercept == pytest.approx(5, abs=0.05)
    units = np.geomspace(1e6, 1e-6, 30)
    y[:10] = 1e12
    rescaled = fit(oracle, (X + 3) * units, y + 5, 3, trim=10, intercept=True)
    assert np.allclose(rescaled.weights * units, plain.weights, atol=0.01)


@both
def test_an_indicator_rarer_than_the_trim_is_learned(oracle):
    X, y, _ = planted(200, 20, outliers=10)
    X[:, 7] = np.arange(200) >= 185
    found = fit(oracle, X, y + 2 * X[:, 7], 4, trim=20)
    assert found.weights[7] == pytest.approx(2, abs=0.2)


@both
def test_degenerate_columns_and_targets(oracle):
    X, y, w = planted(60, 6)
    padded = np.column_stack([X, X[:, :3], np.zeros(60), np.full(60, 0.1)])
    found = fit(oracle, padded, y, 3, trim=3, intercept=True)
    assert np.allclose(padded @ found.weights, X @ w, atol=0.15)
    constant = fit(oracle, X, np.full(60, 4.0), 2, trim=3, intercept=True)
    assert (constant.intercept, len(constant.support)) == (4, 0)
    assert not fit(oracle, X, y, 0).weights.any()
    assert not fit(oracle, X, y, 3, l1=0.0).weights.any()
    assert fit(oracle, X[:1], y[:1], 3).weights @ X[0] == pytest.approx(y[0])


@both
def test_a_binding_ball_survives_recentring(oracle):
    X, y, w = planted(150, 40, outliers=10)
    found = fit(oracle, X, y, 3, trim=10, l1=1.5)
    assert np.abs(found.weights).sum() == pytest.approx(1.5, rel=1e-3)
    assert np.array_equal(np.sign(found.weights), np.sign(w))


def test_ctrl_c_keeps_the_best_point(monkeypatch):
    X, y, _ = planted(100, 50)
    problem = RegressionProblem(DenseMatrix(X), y, 3, trim=5)
    descend, calls = kernels.descend, iter(range(99))

    def interrupted(*arguments, **keywords):
        if next(calls) == 3:
            signal.raise_signal(signal.SIGINT)
        return descend(*arguments, **keywords)

    monkeypatch.setattr(kernels, "descend", interrupted)
    result = solve_regression(problem, Options(oracle="srle1"))
    assert result.interrupted
    assert result.objective < problem.objective(Fit(np.zeros(50))) / 2
