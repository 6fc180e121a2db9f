"""The optimal gain of a known MDP, as a linear program."""

from typing import Any

import pyomo.environ as pyo
from scipy import sparse

from pessopt.arrays import Array


def optimal_gain_model(transitions: sparse.csr_array, rewards: Array) -> pyo.ConcreteModel:
    """min Σg  s.t.  g ≥ Pₐg  and  g + h ≥ rₐ + Pₐh  for every action. Multichain MDPs are fine.

    Row s·A + a of `transitions` is P(· | s, a).
    """
    n_states, n_actions = rewards.shape
    m = pyo.ConcreteModel("optimal_gain")
    m.S = pyo.RangeSet(0, n_states - 1)
    m.A = pyo.RangeSet(0, n_actions - 1)
    m.g = pyo.Var(m.S, bounds=(rewards.min(), rewards.max()))
    m.h = pyo.Var(m.S)

    def drift(x: pyo.Var, s: int, a: int) -> Any:
        """The terms of (Pₐx − x)(s), as chances and rises."""
        row = slice(*transitions.indptr[s * n_actions + a :][:2])
        moves = zip(transitions.indices[row].tolist(), transitions.data[row].tolist(), strict=True)
        return [(p, x[j] - x[s]) for j, p in moves if j != s and p > 0]

    def no_better_class(m: pyo.ConcreteModel, s: int, a: int) -> Any:
        moves = drift(m.g, s, a)
        rate = sum(p for p, _ in moves)  # divided out, or a slow state's row falls under tolerance
        return sum(p / rate * rise for p, rise in moves) <= 0 if moves else pyo.Constraint.Skip

    m.gain_holds = pyo.Constraint(m.S, m.A, rule=no_better_class)
    m.bias_holds = pyo.Constraint(
        m.S,
        m.A,
        rule=lambda m, s, a: m.g[s] >= rewards[s, a] + sum(p * x for p, x in drift(m.h, s, a)),
    )
    m.objective = pyo.Objective(expr=sum(m.g.values()))
    return m
