"""The sparse vector that every model shares, and the constraints on its norms."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyomo.environ as pyo

from pessopt.arrays import Array, Index
from pessopt.models.box import Box


def sparse_vector(box: Box) -> pyo.Block:
    """A vector x in the box, with a binary for each entry. Its index set J is `box.live`.

    `on[j]` = 0 is to mean x[j] = 0. Formulations differ in how they say so: each adds its link.
    """
    v, forced = pyo.Block(concrete=True), box.forced
    v.J = pyo.Set(initialize=box.live.tolist())
    v.x = pyo.Var(v.J, bounds=lambda _, j: (float(box.lower[j]), float(box.upper[j])))
    v.on = pyo.Var(
        v.J, domain=pyo.Binary, bounds=lambda _, j: (int(forced[j]), 1), doc="0 holds x[j] at 0"
    )
    v.count = pyo.Expression(expr=pyo.quicksum(v.on.values()), doc="‖x‖₀")
    return v


def count_groups(v: pyo.Block, group_of: Index, forced: Index) -> None:
    """Make entries enter by groups, and make `count` count groups. The `forced` ones always do."""
    first: dict[int, int] = {}
    leader = {j: first.setdefault(int(group_of[j]), j) for j in v.J}
    followers = [j for j in v.J if leader[j] != j]
    v.together = pyo.Constraint(followers, rule=lambda v, j: v.on[j] == v.on[leader[j]])
    for j in v.J:
        if group_of[j] in forced:
            v.on[j].setlb(1)
    absent = len(set(forced.tolist()) - set(first))
    v.count.expr = pyo.quicksum(v.on[j] for j in first.values()) + absent


def at_most(v: pyo.Block, nonzeros: Any) -> pyo.Constraint:
    """‖x‖₀ ≤ nonzeros."""
    return pyo.Constraint(expr=v.count <= nonzeros if v.J else pyo.Constraint.Skip)


def l1_ball(v: pyo.Block, radius: Any) -> pyo.Constraint:
    """‖x‖₁ ≤ radius, through size[j] ≥ |x[j]|. It is empty where the ball cannot bind."""
    if pyo.value(radius) >= sum(map(reach, v.x.values())):
        return pyo.Constraint(expr=pyo.Constraint.Skip)
    v.size = pyo.Var(v.J, domain=pyo.NonNegativeReals, doc="at least |x[j]|")
    v.above = pyo.Constraint(v.J, rule=lambda v, j: v.size[j] >= v.x[j])
    v.below = pyo.Constraint(v.J, rule=lambda v, j: v.size[j] >= -v.x[j])
    return pyo.Constraint(expr=pyo.quicksum(v.size.values()) <= radius)


def reach(variable: Any) -> float:
    """The largest absolute value that a variable's bounds allow."""
    return float(max(np.inf if end is None else abs(end) for end in variable.bounds))


def dot(coefficients: Array, terms: Iterable[Any]) -> Any:
    return pyo.quicksum(a * term for a, term in zip(coefficients.tolist(), terms, strict=True) if a)


def times(row: Array, v: pyo.Block) -> Any:
    """row·x, for a row over all features."""
    return dot(row[list(v.J)], v.x.values())


def squared_norm(terms: Iterable[Any]) -> Any:
    return pyo.quicksum(term**2 for term in terms)


def read_vector(v: pyo.Block, length: int) -> Array:
    """The vector that the block's values stand for. An entry that is switched off is zero."""
    values = np.zeros(length)
    for j in v.J:
        if v.on[j].value > 0.5:
            values[j] = v.x[j].value
    return values


def choose(v: pyo.Block, support: Index) -> None:
    """Set the binaries to a support, for a warm start."""
    chosen = set(support.tolist())
    for j in v.J:
        v.on[j].value = int(j in chosen or v.on[j].lb == 1)
