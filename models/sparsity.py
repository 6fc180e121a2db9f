"""The sparse vector that every model shares, and the ways to tie its entries to its binaries.

Variables are of order one, because solvers' tolerances are absolute. Expressions restore the
user's units.
"""

import math
from collections.abc import Callable, Iterable
from itertools import combinations
from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.gdp import Disjunct

from pessopt.arrays import Array, Index
from pessopt.errors import require
from pessopt.models.box import Box
from pessopt.models.formulations import DEFAULT

Link = Callable[[pyo.Block], None]

LARGEST_M = 1e9
LARGEST_SAFE_M = 1e4  # a binary at 1e-7 passes for 0, and lets x reach 1e-7·M


def big_m(b: pyo.Block) -> None:
    """lower·on ≤ x ≤ upper·on."""
    require(
        _largest_bound(b) <= LARGEST_M,
        f"a big-M here would be over {LARGEST_M:.0e} times its variable's typical size, where "
        "solvers go wrong; give a smaller `l1`, or use `formulation='presolved'`",
    )
    b.upper = pyo.Constraint(b.J, rule=lambda b, j: b.x[j] <= b.x[j].ub * b.on[j])
    b.lower = pyo.Constraint(b.J, rule=lambda b, j: b.x[j] >= b.x[j].lb * b.on[j])


def sos1(b: pyo.Block) -> None:
    """At most one of x and 1 − on is nonzero. Needs no bounds."""
    b.off = pyo.Var(b.J, domain=pyo.Binary)
    b.flip = pyo.Constraint(b.J, rule=lambda b, j: b.on[j] + b.off[j] == 1)
    b.either = pyo.SOSConstraint(b.J, rule=lambda b, j: [b.x[j], b.off[j]], sos=1)


def indicator(b: pyo.Block) -> None:
    """on = 0 ⇒ x = 0. Needs no bounds."""
    b.unused = Disjunct(b.J)
    for j in b.J:
        b.unused[j].zero = pyo.Constraint(expr=b.x[j] == 0)
    b.flip = pyo.Constraint(b.J, rule=lambda b, j: b.on[j] + b.unused[j].binary_indicator_var == 1)


def big_m_where_safe(b: pyo.Block) -> None:
    """Big-M if the bounds are small enough not to leak, and otherwise SOS1."""
    (big_m if _largest_bound(b) <= LARGEST_SAFE_M else sos1)(b)


def _largest_bound(b: pyo.Block) -> float:
    return max(math.inf if end is None else abs(end) for x in b.x.values() for end in x.bounds)


LINKS: dict[str, Link] = {"sos1": sos1, "indicator": indicator, DEFAULT: big_m_where_safe}


def sparse_vector(
    box: Box, nonzeros: int, link: Link, unit: Array | float = 1.0, l1: float = math.inf
) -> pyo.Block:
    """A vector v in the box with ‖v‖₀ ≤ nonzeros and ‖v‖₁ ≤ l1.

    Entry j is `entry[j]` = unit[j]·x[j], and `link` zeroes it unless `on[j]`. Entries that the box
    holds at zero are not in `J`.
    """
    b = pyo.Block(concrete=True)
    b.unit = np.broadcast_to(unit, box.lower.shape)
    b.J = pyo.Set(initialize=box.live.tolist())
    lower, upper, forced = box.lower / b.unit, box.upper / b.unit, box.forced
    b.x = pyo.Var(b.J, bounds=lambda _, j: (float(lower[j]), float(upper[j])))
    b.on = pyo.Var(b.J, domain=pyo.Binary, bounds=lambda _, j: (int(forced[j]), 1))
    b.entry = pyo.Expression(b.J, rule=lambda b, j: float(b.unit[j]) * b.x[j])
    if not b.J:
        return b
    b.budget = pyo.Constraint(expr=sum(b.on.values()) <= nonzeros)
    link(b)
    if l1 < box.reach.sum():
        b.size = pyo.Var(b.J, domain=pyo.NonNegativeReals)
        b.above = pyo.Constraint(b.J, rule=lambda b, j: b.size[j] >= b.x[j])
        b.below = pyo.Constraint(b.J, rule=lambda b, j: b.size[j] >= -b.x[j])
        b.ball = pyo.Constraint(expr=dot(b.unit[list(b.J)] / l1, b.size.values()) <= 1)
    return b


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
        if variable.lb == variable.ub:
            rows.add(part == variable.lb * share)
        else:
            rows.add(part >= variable.lb * share)
            rows.add(part <= variable.ub * share)
    return rows


def support_count(box: Box, nonzeros: int) -> int:
    forced = int(box.forced.sum())
    return sum(math.comb(len(box.live) - forced, k) for k in range(nonzeros - forced + 1))


def by_support(v: pyo.Block, nonzeros: int) -> pyo.Block:
    """The disjunctive hull of a sparse vector: a weighted sum of one copy for each support.

    `case[k]` has the support `S`, its weight `share`, and its copy `x`, already times the weight.
    """
    forced = [j for j in v.J if v.on[j].lb == 1]
    free = [j for j in v.J if v.on[j].lb == 0]
    # With too many entries forced in, the one case left breaks the budget, as it should.
    sizes = range(max(0, nonzeros - len(forced)) + 1)
    supports = [sorted([*forced, *S]) for k in sizes for S in combinations(free, k)]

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


def dot(coefficients: Array, terms: Iterable[Any]) -> Any:
    return pyo.quicksum(a * term for a, term in zip(coefficients.tolist(), terms, strict=True) if a)


def squared_norm(terms: Iterable[Any]) -> Any:
    return pyo.quicksum(term**2 for term in terms)


def round_unit(size: Array | float) -> Array:
    """The nearest power of ten, so that data of order one keep their own units."""
    return np.asarray(10.0 ** np.round(np.log10(np.where(np.asarray(size) > 0, size, 1.0))))


def read_vector(v: pyo.Block) -> Array:
    """The vector that the block's values stand for. An entry that is switched off is zero."""
    values = np.zeros(len(v.unit))
    for j in v.J:
        if v.on[j].value > 0.5:
            values[j] = v.unit[j] * v.x[j].value
    return values


def choose(v: pyo.Block, support: Index) -> None:
    """Set the binaries to a support, for a warm start."""
    chosen = set(support.tolist())
    for j in v.J:
        v.on[j].value = int(j in chosen or v.on[j].lb == 1)
