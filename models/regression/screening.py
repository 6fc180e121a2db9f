"""Screening: SRLE2 at every step, with one set of trimmed episodes for them all.

    min  Σ_h ‖y_h,C − b_h − Z_h,C·w_h‖²/N                                cost
    s.t. ‖w_h‖₀ ≤ s at each step h                                       step[h].sparsity
         |C| ≥ N − K                                                     trimming

C is the set of episodes that are kept. As in SRLE2 a row is trimmed by a shift that absorbs its
residual, but here it may have one only if its whole episode is trimmed.
"""

import numpy as np
import pyomo.environ as pyo

from pessopt.models.box import Box
from pessopt.models.links import Link, sos1
from pessopt.models.sparsity import at_most, read_vector, sparse_vector, squared_norm, times
from pessopt.problems.regression import Fit
from pessopt.problems.screening import ScreeningProblem


def screening(problem: ScreeningProblem, link: Link = sos1) -> pyo.ConcreteModel:
    """With no ridge the data bound no weight, so the `link` must be one that needs no bounds."""
    m = pyo.ConcreteModel("screening")
    m.s = pyo.Param(initialize=problem.sparsity, mutable=True, doc="most nonzero weights")
    m.K = pyo.Param(initialize=problem.trim, mutable=True, doc="most trimmed episodes")
    m.trimmed = pyo.Var(range(problem.n_episodes), domain=pyo.Binary)

    def step(b: pyo.Block, h: int) -> None:
        Z, y, episode = problem.steps[h].X.dense(), problem.steps[h].y, problem.steps[h].episode
        b.w, b.shift = (sparse_vector(Box.around(np.zeros(n), np.inf)) for n in Z.shape[::-1])
        b.b = pyo.Var(doc="intercept")
        b.residual = pyo.Var(b.shift.J)
        b.fit = pyo.Constraint(
            b.shift.J,
            rule=lambda b, i: b.b + times(Z[i], b.w) + b.shift.x[i] + b.residual[i] == float(y[i]),
        )
        b.sparsity = at_most(b.w, m.s)
        b.shared = pyo.Constraint(
            b.shift.J, rule=lambda b, i: b.shift.on[i] == m.trimmed[int(episode[i])]
        )
        link(b.w)
        link(b.shift)

    m.step = pyo.Block(range(len(problem.steps)), rule=step)
    squares = sum(squared_norm(b.residual.values()) for b in m.step.values())
    m.cost = pyo.Objective(expr=squares / problem.n_episodes)
    m.trimming = pyo.Constraint(expr=pyo.quicksum(m.trimmed.values()) <= m.K)
    return m


def read_fits(m: pyo.ConcreteModel) -> list[Fit]:
    return [Fit(read_vector(b.w, len(b.w.J)), float(b.b.value)) for b in m.step.values()]
