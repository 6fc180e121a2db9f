import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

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


@given(st.integers(0, 10**6), st.integers(1, 4), st.integers(0, 3), st.sampled_from([0.01, 1.0]))
def test_the_listing_agrees_with_enumeration(seed, sparsity, trim, ridge):
    problem = noisy(seed, sparsity, trim, ridge)
    result, truth = listed_proof(problem, Options()), enumerate_regression(problem)
    assert result.bound <= problem.objective(truth)
    assert result.point.weights == pytest.approx(truth.weights, abs=1e-9)


def outlier(X, y):
    y[0] = 1e12


def dominant(X, y):
    y[:] = X[:, 1] + 1e-7 * y


def twins(X, y):
    X[:, 2] = X[:, 1]


@pytest.mark.parametrize(
    "awkward", [{"l1": 0.1}, {"edit": outlier}, {"edit": dominant}, {"edit": twins}]
)
def test_what_it_cannot_prove_goes_to_the_general_search(awkward):
    problem = noisy(0, ridge=0.0, **awkward)
    assert listed_proof(problem, Options()) is None
    truth = problem.objective(enumerate_regression(problem))
    assert solve_centre(problem, Options()).objective == pytest.approx(truth, rel=1e-6, abs=0)
