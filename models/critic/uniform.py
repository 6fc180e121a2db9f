"""Problem (12) of "Sparse Offline Reinforcement Learning with Corruption Robustness"."""

import math
from collections.abc import Sequence

import pyomo.environ as pyo

from pessopt.arrays import Array


def uniform_critic_model(centres: Array, radii: Sequence[float]) -> pyo.ConcreteModel:
    """min ‖w_h − c_h‖₁  s.t.  ‖w_h‖₁ ≤ radii[h], at each step h.

    With the (H, d) centres given, the steps are independent, so one linear program sums them.
    """
    horizon, d = centres.shape
    m = pyo.ConcreteModel("uniform_critic")
    m.H, m.J = pyo.RangeSet(0, horizon - 1), pyo.RangeSet(0, d - 1)
    m.w = pyo.Var(m.H, m.J)
    m.size = pyo.Var(m.H, m.J, domain=pyo.NonNegativeReals)
    m.move = pyo.Var(m.H, m.J, domain=pyo.NonNegativeReals)
    m.above = pyo.Constraint(m.H, m.J, rule=lambda m, h, j: m.size[h, j] >= m.w[h, j])
    m.below = pyo.Constraint(m.H, m.J, rule=lambda m, h, j: m.size[h, j] >= -m.w[h, j])
    m.up = pyo.Constraint(m.H, m.J, rule=lambda m, h, j: m.move[h, j] >= m.w[h, j] - centres[h, j])
    m.down = pyo.Constraint(
        m.H, m.J, rule=lambda m, h, j: m.move[h, j] >= centres[h, j] - m.w[h, j]
    )
    limited = [h for h in m.H if radii[h] < math.inf]
    m.ball = pyo.Constraint(limited, rule=lambda m, h: sum(m.size[h, j] for j in m.J) <= radii[h])
    m.distance = pyo.Objective(expr=pyo.quicksum(m.move.values()))
    return m
