"""Convex hulls over a sparse vector's binaries, from which the stronger formulations are made."""

import math
from collections.abc import Iterable
from itertools import combinations
from typing import Any

import pyomo.environ as pyo

from pessopt.arrays import Index
from pessopt.models.limits import require_small_hull


def perspective(x: dict[int, Any], on: dict[int, Any]) -> pyo.Block:
    """square[j] ≥ x[j]²/on[j]: the convex hull of a square whose argument a binary switches off."""
    b = pyo.Block(concrete=True)
    b.square = pyo.Var(list(x), domain=pyo.NonNegativeReals)
    b.cone = pyo.Constraint(list(x), rule=lambda b, j: x[j] ** 2 <= b.square[j] * on[j])
    return b


def shares_of(parts: Iterable[tuple[Any, Any, Any]]) -> pyo.ConstraintList:
    """For each (part, variable, share), the part lies in the variable's bounds times the share."""
    rows = pyo.ConstraintList()
    rows.construct()
    for part, variable, share in parts:
        lower, upper = variable.bounds
        if lower is not None and lower == upper:
            rows.add(part == lower * share)
            continue
        if lower is not None:
            rows.add(part >= lower * share)
        if upper is not None:
            rows.add(part <= upper * share)
    return rows


def by_support(
    v: pyo.Block, nonzeros: int, variables_each: int, group_of: Index | None = None
) -> pyo.Block:
    """The disjunctive hull of a sparse vector: a weighted sum of one copy for each support.

    `case[k]` has the support `S`, its weight `share`, and its copy `x`, already times the weight.
    `variables_each` is how many variables the caller will have given each case in the end.
    """
    groups: dict[int, list[int]] = {}
    for j in v.J:
        groups.setdefault(j if group_of is None else int(group_of[j]), []).append(j)
    forced = [group for group in groups.values() if any(v.on[j].lb == 1 for j in group)]
    free = [group for group in groups.values() if group not in forced]
    # With too many entries forced in, the one case left breaks the budget, as it should.
    spare = max(0, nonzeros - len(forced))
    require_small_hull(
        sum(math.comb(len(free), size) for size in range(spare + 1)) * variables_each
    )
    supports = [
        sorted(j for group in (*forced, *chosen) for j in group)
        for size in range(spare + 1)
        for chosen in combinations(free, size)
    ]

    def case(c: pyo.Block, k: int) -> None:
        c.S = pyo.Set(initialize=supports[k])
        c.share = pyo.Var(bounds=(0, 1))
        c.x = pyo.Var(c.S)
        c.bounded = shares_of((c.x[j], v.x[j], c.share) for j in c.S)

    b = pyo.Block(concrete=True)
    b.case = pyo.Block(range(len(supports)), rule=case)
    using = {j: [c for c in b.case.values() if j in c.S] for j in v.J}
    b.whole = pyo.Constraint(expr=sum(c.share for c in b.case.values()) == 1)
    b.x = pyo.Constraint(v.J, rule=lambda _, j: v.x[j] == sum(c.x[j] for c in using[j]))
    b.on = pyo.Constraint(v.J, rule=lambda _, j: v.on[j] == sum(c.share for c in using[j]))
    return b
