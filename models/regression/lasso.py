"""Problem (20) of "Sparse Offline Reinforcement Learning with Corruption Robustness".

    min  ‖y − b − Zw‖²/N + λ‖w‖²                                         cost
    s.t. ‖w‖₁ ≤ B                                                        ball

This is the convex problem that SRLE1 and SRLE3 descend on. Their robustness and sparsity come from
the iteration, so the model ignores `trim` and `sparsity`.
"""

import numpy as np
import pyomo.environ as pyo

from pessopt.models.scaling import round_unit, set_unit, set_units
from pessopt.models.sparsity import dot, l1_ball, squared_norm
from pessopt.problems.regression import Fit, RegressionProblem


def lasso_model(problem: RegressionProblem) -> pyo.ConcreteModel:
    ones = problem.row_scale
    Z, y = problem.X.dense() * ones[:, None], problem.y * ones
    N, d = Z.shape
    m = pyo.ConcreteModel("lasso")
    m.B = pyo.Param(initialize=problem.l1, mutable=True, doc="radius of the ℓ1 ball")
    m.lam = pyo.Param(initialize=problem.ridge, mutable=True, doc="λ, the ridge")
    m.rows = pyo.RangeSet(0, N - 1)
    m.w = pyo.Block()
    m.w.J = pyo.RangeSet(0, d - 1)
    m.w.x = pyo.Var(m.w.J, initialize=0.0)
    m.b = pyo.Var(bounds=(None, None) if problem.intercept else (0, 0), initialize=0.0)
    m.intercept = pyo.Expression(expr=m.b)
    m.residual = pyo.Var(m.rows)
    m.fit = pyo.Constraint(
        m.rows,
        rule=lambda m, i: ones[i] * m.b + dot(Z[i], m.w.x.values()) + m.residual[i] == y[i],
    )
    m.cost = pyo.Objective(
        expr=squared_norm(m.residual.values()) / N + m.lam * squared_norm(m.w.x.values())
    )
    m.ball = l1_ball(m.w, m.B)

    size = float(round_unit(float(np.sqrt(np.mean(y**2)))))
    set_units(m.w.x, round_unit(np.minimum(size / round_unit(np.abs(Z).max(axis=0)), problem.l1)))
    for part in m.b, m.residual, m.fit:
        set_unit(part, size)
    set_unit(m.cost, size**2)
    return m


def read_lasso(m: pyo.ConcreteModel) -> Fit:
    return Fit(np.array([w.value for w in m.w.x.values()]), pyo.value(m.b))
