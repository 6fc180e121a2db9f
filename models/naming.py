"""The names by which a user's own constraints reach a model's variables."""

from typing import Any

import numpy as np
import pyomo.environ as pyo

from pessopt.problems.critic import CriticProblem
from pessopt.problems.labels import Labels


def name_regression(m: pyo.ConcreteModel, labels: Labels, rows: int) -> None:
    """`weight[feature]`, `selected[feature]` and `trimmed[row]`."""
    _name_weights(m, {labels.feature(j): (m.w, j) for j in m.w.J})
    # A row that the problem itself never trims has no binary, so it gets one that stays 0.
    if never := [i for i in range(rows) if i not in m.shift.J]:
        m.shift.never = pyo.Var(never, domain=pyo.Binary, bounds=(0, 0), initialize=0)
    binaries = (m.shift.on[i] if i in m.shift.J else m.shift.never[i] for i in range(rows))
    m.trimmed = _alias({labels.position(i): on for i, on in enumerate(binaries)}, "shift.on")


def name_critic(m: pyo.ConcreteModel, critic: CriticProblem) -> None:
    """`weight[step, feature]`, `selected[step, feature]`, and each step's `Sigma`."""
    labels = critic.labels
    for h, b in m.step.items():
        Sigma = dict(np.ndenumerate(critic.covariance(h, np.arange(critic.shape[1]))))
        b.Sigma = pyo.Param(b.w.J, b.w.J, initialize=Sigma, doc="Σ = ZᵀZ/N + (λ + ε)·I")
    _name_weights(m, {(h, labels.feature(j)): (b.w, j) for h, b in m.step.items() for j in b.w.J})


def _name_weights(m: pyo.ConcreteModel, places: dict[Any, tuple[pyo.Block, int]]) -> None:
    m.weight = _alias({key: v.x[j] for key, (v, j) in places.items()}, "w.x")
    m.selected = _alias({key: v.on[j] for key, (v, j) in places.items()}, "w.on")


def _alias(variables: dict[Any, Any], original: str) -> pyo.Var:
    """The same variables under other indices. Left alone, Pyomo would print their addresses."""
    alias = pyo.Reference(variables, ctype=pyo.Var)
    alias.referent, alias._index_set = original, pyo.SetOf(list(variables))
    return alias
