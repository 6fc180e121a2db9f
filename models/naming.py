"""The names by which a user's own constraints reach a model's variables."""

from typing import Any

import pyomo.environ as pyo

from pessopt.problems.labels import Labels


def name_regression(m: pyo.ConcreteModel, labels: Labels, rows: int) -> None:
    """`weight[feature]`, `selected[feature]` and `trimmed[row]`."""
    _name_weights(m, {labels.feature(j): (m.w, j) for j in m.w.J})
    # A row that the problem itself never trims has no binary, so it gets one that stays 0.
    if never := [i for i in range(rows) if i not in m.shift.J]:
        m.shift.never = pyo.Var(never, domain=pyo.Binary, bounds=(0, 0), initialize=0)
    binaries = (m.shift.on[i] if i in m.shift.J else m.shift.never[i] for i in range(rows))
    m.trimmed = pyo.Reference({labels.position(i): on for i, on in enumerate(binaries)})


def name_critic(m: pyo.ConcreteModel, labels: Labels) -> None:
    """`weight[step, feature]` and `selected[step, feature]`."""
    _name_weights(m, {(h, labels.feature(j)): (b.w, j) for h, b in m.step.items() for j in b.w.J})


def _name_weights(m: pyo.ConcreteModel, places: dict[Any, tuple[pyo.Block, int]]) -> None:
    m.weight = pyo.Reference({key: v.x[j] for key, (v, j) in places.items()}, ctype=pyo.Var)
    m.selected = pyo.Reference({key: v.on[j] for key, (v, j) in places.items()}, ctype=pyo.Var)
