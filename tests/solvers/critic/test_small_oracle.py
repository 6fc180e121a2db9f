import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pessopt.clock import Clock
from pessopt.problems.matrix import DenseMatrix
from pessopt.problems.regression import RegressionProblem
from pessopt.solvers.critic.small_oracle import listed_proof, solve_centre
from pessopt.solvers.options import Options
from tests.solvers.regression.enumeration import enumerate_regression


def noisy(seed, sparsity=2, trim=2, ridge=0.01, l1=math.inf, edit=None):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(9, 4))
    y = X[:, 1] + 0.5 * rng.standard_t(2, 9)
    if edit is not None:
        edit(X, y)
    return RegressionProblem(DenseMatrix(X), y, sparsity, trim, ridge, l1)


def correlated(X, y):
    X[:, 2:] += 2 * X[:, :2]


@given(
    seed=st.integers(0, 10**6),
    sparsity=st.integers(1, 4),
    trim=st.integers(0, 3),
    ridge=st.sampled_from([0.0, 0.01, 1.0]),
    l1=st.sampled_from([0.1, 0.8, 1.5, math.inf]),
    edit=st.sampled_from([None, correlated]),
)
def test_the_listing_agrees_with_enumeration(seed, sparsity, trim, ridge, l1, edit):
    problem = noisy(seed, sparsity, trim, ridge, l1, edit)
    result, truth = listed_proof(problem, Options()), enumerate_regression(problem)
    assert result.bound <= problem.objective(truth)
    assert result.point.weights == pytest.approx(truth.weights, abs=1e-7)


def outlier(X, y):
    y[0] = 1e12


def dominant(X, y):
    y[:] = X[:, 1] + 1e-7 * y


def twins(X, y):
    X[:, 2] = X[:, 1]


@pytest.mark.parametrize("edit", [outlier, dominant, twins])
def test_what_it_cannot_prove_goes_to_the_general_search(edit):
    problem = noisy(0, ridge=0.0, edit=edit)
    assert listed_proof(problem, Options()) is None
    truth = problem.objective(enumerate_regression(problem))
    assert solve_centre(problem, Options(), Clock()).objective == pytest.approx(
        truth, rel=1e-6, abs=0
    )
