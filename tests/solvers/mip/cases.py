"""Small problems, and checked answers to them on any back end."""

import numpy as np
import pytest

from pessopt.problems.matrix import DenseMatrix
from pessopt.problems.regression import RegressionProblem
from pessopt.solvers.critic.anchored.freeze import freeze
from pessopt.solvers.options import Options
from tests.solvers.critic.cases import random_critic

BACK_ENDS = ("scip", "highs", "ortools")


def data(seed, n=9, d=4, noise=0.2):
    """Two live features, and one outlier in the first row."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d))
    y = X[:, :2] @ [1.5, -1.0] + noise * rng.normal(size=n)
    y[0] += 6
    return X, y


def regression(X, y, sparsity=2, trim=1, **settings):
    return RegressionProblem(DenseMatrix(X), y, sparsity, trim, **settings)


def anchored(seed, **settings):
    return freeze(
        random_critic(seed, **{"n": 12, "d": 4} | settings), Options("heuristic")
    ).anchored


def assert_proves(result, problem, optimum):
    assert result.status == "optimal", result.message
    assert result.objective == pytest.approx(optimum, abs=problem.tolerance(optimum))
