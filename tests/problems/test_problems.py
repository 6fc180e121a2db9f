import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pessopt.clock import Clock
from pessopt.files import replacing
from pessopt.problems.matrix import AveragedMatrix, DenseMatrix, MaskedMatrix, ProductMatrix
from pessopt.problems.regression import Fit, RegressionProblem, trim_count
from pessopt.solvers.certify import Claim, certify


@given(st.integers(0, 10**6))
def test_every_matrix_acts_like_its_entries(seed):
    rng = np.random.default_rng(seed)
    features, weights = rng.normal(size=(7, 2, 6)), rng.normal(size=(7, 2)).clip(min=0)
    states, index, kept = rng.normal(size=(4, 3)), rng.integers(4, size=7), rng.random(7) < 0.6
    products = (weights[:, :, None] * states[index][:, None]).reshape(7, 6)
    for matrix, entries in [
        (DenseMatrix(products), products),
        (AveragedMatrix(features, weights), (weights[:, :, None] * features).sum(axis=1)),
        (ProductMatrix(states, weights, index), products),
        (MaskedMatrix(ProductMatrix(states[index], weights), kept), products * kept[:, None]),
    ]:
        v, w = rng.normal(size=(7, 2)), rng.normal(size=6).clip(min=0)
        assert matrix.dense() == pytest.approx(entries)
        assert matrix.times(w) == pytest.approx(entries @ w)
        assert matrix.correlate(v) == pytest.approx(entries.T @ v)
        assert matrix.correlate(v[:, 0]) == pytest.approx(entries.T @ v[:, 0])
        assert matrix.squared_norms(v[:, 0]) == pytest.approx(v[:, 0] @ entries**2)


def test_trim_count_forgives_rounding():
    assert trim_count(0.29, 100) == 29
    assert trim_count(0.299, 100) == 29


@pytest.mark.parametrize(
    ("weights", "bound", "status", "reported"),
    [
        ([0, 2], 0.5, "optimal", 0.5),
        ([0, 2], 0.4, "feasible", 0.4),
        ([0, 2], None, "feasible", None),
        ([0, 2], 0.6, "feasible", None),  # a bound above a checked point is false
        ([1, 2], 0.0, "unknown", 0.0),  # too many nonzeros
    ],
)
def test_certify_trusts_no_claim(weights, bound, status, reported):
    problem = RegressionProblem(DenseMatrix(np.eye(2)), np.array([1.0, 2.0]), sparsity=1)
    result = certify(problem, Claim("test", Fit(np.array(weights, float)), bound), Clock())
    assert (result.status, result.bound) == (status, reported)
    assert ("gap of 0.1" in result.message) == (bound == 0.4)


def test_a_failed_write_keeps_the_old_file(tmp_path):
    (tmp_path / "kept").write_text("old")
    with pytest.raises(RuntimeError), replacing(tmp_path / "kept") as scratch:
        scratch.write_text("half")
        raise RuntimeError
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
