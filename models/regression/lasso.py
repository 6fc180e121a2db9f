"""Problem (20) of "Sparse Offline Reinforcement Learning with Corruption Robustness"."""

import math

import numpy as np
import pyomo.environ as pyo

from pessopt.models.sparsity import dot, round_unit, squared_norm
from pessopt.problems.regression import Fit, RegressionProblem


def lasso_model(problem: RegressionProblem) -> pyo.ConcreteModel:
    """min ‖y − b − Xw‖²/N + ridge·‖w‖²  s.t.  ‖w‖₁ ≤ l1.

    This is the convex problem that SRLE1 and SRLE3 descend on. Their robustness and sparsity come
    from the iteration, so the model ignores `trim` and `sparsity`. Variables are of order one, and
    `weight` and `intercept` are in the user's units.
    """
    X, y = problem.X.dense(), problem.y
    n, d = X.shape
    size = float(round_unit(float(np.sqrt(np.mean(y**2)))))
    unit = round_unit(np.minimum(size / round_unit(np.abs(X).max(axis=0)), problem.l1))

    m = pyo.ConcreteModel("lasso")
    m.J, m.I = pyo.RangeSet(0, d - 1), pyo.RangeSet(0, n - 1)
    m.w = pyo.Var(m.J, initialize=0.0)
    m.b = pyo.Var(bounds=(None, None) if problem.intercept else (0, 0), initialize=0.0)
    m.residual = pyo.Var(m.I)
    m.weight = pyo.Expression(m.J, rule=lambda m, j: float(unit[j]) * m.w[j])
    m.intercept = pyo.Expression(expr=size * m.b)
    m.fit = pyo.Constraint(
        m.I,
        rule=lambda m, i: (
            dot(X[i] * unit / size, m.w.values()) + m.b + m.residual[i] == y[i] / size
        ),
    )
    if problem.l1 < math.inf:
        m.size = pyo.Var(m.J, domain=pyo.NonNegativeReals)
        m.above = pyo.Constraint(m.J, rule=lambda m, j: m.size[j] >= m.w[j])
        m.below = pyo.Constraint(m.J, rule=lambda m, j: m.size[j] >= -m.w[j])
        m.ball = pyo.Constraint(
            expr=dot(unit / unit.max(), m.size.values()) <= problem.l1 / unit.max()
        )
    loss = size**2 / n * squared_norm(m.residual.values())
    m.cost = pyo.Objective(expr=loss + problem.ridge * squared_norm(m.weight.values()))
    return m


def read_lasso(m: pyo.ConcreteModel) -> Fit:
    return Fit(np.array([pyo.value(w) for w in m.weight.values()]), pyo.value(m.intercept))
