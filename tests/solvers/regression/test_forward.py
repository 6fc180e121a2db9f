import numpy as np
import pytest

from pessopt.problems.matrix import DenseMatrix
from pessopt.solvers.regression.forward import forward_fit

RNG = np.random.default_rng(0)
X = RNG.normal(size=(400, 600))
EVERY = np.ones(400, bool)


def test_it_takes_as_many_features_as_matter_and_fits_them_by_least_squares():
    y = 3 + X[:, :45] @ np.geomspace(1, 30, 45) + RNG.normal(size=400)
    fit = forward_fit(DenseMatrix(X), y, EVERY)
    assert set(range(45)) <= set(fit.support)
    assert len(fit.support) <= 47
    exact = np.linalg.lstsq(np.c_[np.ones(400), X[:, fit.support]], y)[0]
    assert [fit.intercept, *fit.weights[fit.support]] == pytest.approx(exact)
    assert len(forward_fit(DenseMatrix(X), y, EVERY, most=7).support) == 7


def test_noise_earns_few_features():
    sizes = [len(forward_fit(DenseMatrix(X), y, EVERY).support) for y in RNG.normal(size=(20, 400))]
    assert np.mean(sizes) < 0.6


def test_repeated_rows_can_be_given_once():
    index = RNG.integers(50, size=400)
    y, kept = X[index, 3] + RNG.normal(size=400), RNG.random(400) < 0.8
    once = forward_fit(DenseMatrix(X[:50]), y, kept, index=index)
    assert once.weights == pytest.approx(forward_fit(DenseMatrix(X[index]), y, kept).weights)
    assert 3 in once.support
