"""SRLE2, problem (22) of "Sparse Offline Reinforcement Learning with Corruption Robustness".

    min  ‖y_C − b − Z_C·w‖²/N + λ‖w‖²                                    cost
    s.t. ‖w‖₀ ≤ s                                                        sparsity
         ‖w‖₁ ≤ B                                                        ball
         |C| ≥ N − K                                                     trimming

C is the set of rows that are kept. Trimming is sparsity again: a row leaves C by taking a nonzero
shift, which absorbs its residual. The intercept b is 0 in the paper.
"""

import pyomo.environ as pyo

from pessopt.models.regression.data import Data
from pessopt.models.sparsity import at_most, dot, l1_ball, sparse_vector, squared_norm


def srle2(data: Data) -> pyo.ConcreteModel:
    problem, N = data.problem, len(data.problem.y)
    m = pyo.ConcreteModel("srle2")
    m.s = pyo.Param(initialize=problem.sparsity, mutable=True, doc="most nonzero weights")
    m.B = pyo.Param(initialize=problem.l1, mutable=True, doc="radius of the ℓ1 ball")
    m.K = pyo.Param(initialize=data.trim, mutable=True, doc="most trimmed rows")
    m.lam = pyo.Param(initialize=problem.ridge, mutable=True, doc="λ, the ridge")
    m.rows = pyo.Set(initialize=data.rows.tolist())

    m.w = sparse_vector(data.weights)
    m.b = pyo.Var(bounds=(None, None) if problem.intercept else (0, 0), doc="intercept")
    m.shift = sparse_vector(data.shifts)
    m.residual = pyo.Var(m.rows, bounds=(-data.largest_residual, data.largest_residual))

    def fit(m: pyo.ConcreteModel, i: int) -> object:
        z, one, y = data.row(i)
        shift = m.shift.x[i] if i in m.shift.J else 0
        return one * m.b + dot(z, m.w.x.values()) + shift + m.residual[i] == y

    m.fit = pyo.Constraint(m.rows, rule=fit, doc="b + z·w + shift + residual = y")
    m.loss = pyo.Expression(expr=squared_norm(m.residual.values()) / N)
    m.penalty = pyo.Expression(expr=m.lam * squared_norm(m.w.x.values()))
    m.cost = pyo.Objective(expr=m.loss + m.penalty)
    m.sparsity = at_most(m.w, m.s)
    m.ball = l1_ball(m.w, m.B)
    m.trimming = at_most(m.shift, m.K)
    return m
