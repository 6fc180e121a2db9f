"""Small problems, and checked answers to them on any back end."""

import numpy as np
import pyomo.environ as pyo
import pytest

from pessopt.problems.matrix import DenseMatrix
from pessopt.problems.regression import RegressionProblem
from pessopt.solvers.critic.anchored.freeze import freeze
from pessopt.solvers.mip.back_ends import installed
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


def needing(solver):
    """A solver that does not install with pessopt, as a parameter that is skipped without it."""
    return pytest.param(solver, marks=pytest.mark.skipif(not installed(solver), reason="absent"))


CBC, GLPK, IPOPT, GUROBI, CPLEX = map(needing, ["cbc", "glpk", "ipopt", "gurobi", "cplex_direct"])


def plane(whole=False):
    m = pyo.ConcreteModel()
    m.x = pyo.Var(bounds=(-10, 10), domain=pyo.Integers if whole else pyo.Reals)
    m.y = pyo.Var(bounds=(-10, 10))
    m.t = pyo.Var(bounds=(0, 2))
    m.z = pyo.Var(bounds=(0, 8))
    m.goal = pyo.Objective(expr=m.x + m.y + 7, sense=pyo.maximize)
    return m


def market_split(squared=True):
    """Far too hard to finish. Choosing nothing is feasible, and the relaxation is worth 0."""
    weights = np.random.default_rng(0).integers(100, size=(5, 40)).tolist()
    m = pyo.ConcreteModel()
    m.x = pyo.Var(range(40), domain=pyo.Binary, initialize=0)
    m.miss = pyo.Var(range(5), domain=pyo.NonNegativeReals)
    m.split = pyo.Constraint(
        range(5),
        rule=lambda m, i: (
            sum(a * m.x[j] for j, a in enumerate(weights[i])) + m.miss[i] == sum(weights[i]) // 2
        ),
    )
    m.goal = pyo.Objective(expr=sum(miss ** (1 + squared) for miss in m.miss.values()))
    return m
