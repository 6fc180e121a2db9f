"""A convex quadratic, split so that the binaries can strengthen its parts.

Let ‖Rx‖² be limited by a ceiling, and let each binary hold one entry of x at a known rest value
when it is off. For matrices D_g ⪰ 0 on small sets g of entries,

    ‖Rx‖² = xᵀ(RᵀR − Σ D_g)x + Σ x_gᵀ D_g x_g,

and each term of the sum can be replaced by its convex hull over "some binary of g is on" and "all
are off". Sets of one entry give the optimal perspective (Dong, Chen and Linderoth, "Regularization
vs. Relaxation: A conic optimization perspective of statistical variable selection"). Pairs give
the rank-one relaxation (Atamtürk and Gómez, "Rank-one convexification for sparse regression").

The cut holds at every integer point for any D that leaves the first term convex. A semidefinite
program only picks the best D, so its accuracy affects the cut's strength and not its validity.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import pyomo.environ as pyo

from pessopt.arrays import Array
from pessopt.errors import require
from pessopt.models.limits import MAX_COEFFICIENTS
from pessopt.models.scaling import set_unit
from pessopt.models.sparsity import dot, squared_norm

Subset = tuple[int, ...]

MAX_ENTRIES = 100  # an iteration then factorises a dense matrix of 5,000 rows
# Curvature below this, in a form whose diagonal is about 1, is an interior-point method's noise.
NOISE = 1e-8


@dataclass(frozen=True, eq=False)
class Switch:
    """While the binary `on` is 0, its entry equals `rest`, which always lies in [lower, upper]."""

    on: Any
    rest: Any
    lower: float
    upper: float
    group: int  # switches of one group are on together


@dataclass(frozen=True, eq=False)
class Fact:
    """(x, 1)ᵀ·form·(x, 1) ≥ `linear` at every integer point, with equality if `exact`."""

    form: Array
    linear: Any
    exact: bool = False


@dataclass(frozen=True, eq=False)
class LimitedQuadratic:
    """(x, 1)ᵀ·form·(x, 1) ≤ ceiling, where x and the ceiling are affine and of order one."""

    x: Sequence[Any]
    form: Array
    ceiling: Any
    switches: Mapping[int, Switch]  # by position in x
    pairs: bool  # whether subsets of two entries are used, beside those of one
    facts: Sequence[Fact] = ()

    @property
    def subsets(self) -> list[Subset]:
        return [g for size in range(1, 2 + self.pairs) for g in combinations(self.switches, size)]


@dataclass(frozen=True, eq=False)
class Split:
    """What is taken out of a quadratic: D_g for each subset, and a multiple of each fact."""

    parts: Mapping[Subset, Array]
    multipliers: Array


def require_small_split(entries: int, facts: int = 0) -> None:
    require(
        entries <= MAX_ENTRIES and facts * entries**2 // 2 <= MAX_COEFFICIENTS,
        f"its semidefinite program is over the limit of {MAX_ENTRIES} features at a time, or of "
        f"{MAX_COEFFICIENTS:,} coefficients; use `formulation='perspective'`",
    )


def declare_order_one(b: pyo.Block) -> None:
    for part in b.component_objects((pyo.Var, pyo.Constraint)):
        set_unit(part, 1.0)


def on_and_off(quadratic: LimitedQuadratic, subsets: Sequence[Subset]) -> pyo.Block:
    """A `case` for each subset: its entries are `when_on` + `when_off`, and `on` + `off` = 1.

    The subset is off only if all of its binaries are, and then its entries are at rest.
    """

    def case(c: pyo.Block, k: int) -> None:
        switches = {j: quadratic.switches[j] for j in subsets[k]}
        binaries = {s.group: s.on for s in switches.values()}.values()
        c.on, c.off = pyo.Var(bounds=(0, 1)), pyo.Var(bounds=(0, 1))
        c.whole = pyo.Constraint(expr=c.on + c.off == 1)
        c.needs_one = pyo.Constraint(
            expr=c.on == sum(binaries) if len(binaries) == 1 else c.on <= sum(binaries)
        )
        c.copy = pyo.Var([j for j, switch in switches.items() if switch.lower < switch.upper])
        c.ranges = pyo.ConstraintList()
        for j, copy in c.copy.items():
            for part, share in (copy, c.off), (switches[j].rest - copy, c.on):
                c.ranges.add(part >= switches[j].lower * share)
                c.ranges.add(part <= switches[j].upper * share)
        c.when_off = [c.copy[j] if j in c.copy else s.lower * c.off for j, s in switches.items()]
        c.when_on = [quadratic.x[j] - part for j, part in zip(switches, c.when_off, strict=True)]
        c.rests_at_zero = not any(s.lower or s.upper for s in switches.values())

    b = pyo.Block(concrete=True)
    b.case = pyo.Block(range(len(subsets)), rule=case)
    return b


def cut(quadratic: LimitedQuadratic, split: Split) -> pyo.Block:
    """remainder(x) + Σ hull of x_gᵀ D_g x_g + Σ multiplier·fact ≤ ceiling."""
    roots = {g: root for g, D in split.parts.items() if (root := _root(D)).size}
    taken = np.zeros_like(quadratic.form)
    for g, root in roots.items():
        taken[np.ix_(g, g)] += root.T @ root
    for multiplier, fact in zip(split.multipliers, quadratic.facts, strict=True):
        taken += multiplier * fact.form
    share = _share_that_stays_convex(quadratic.form[:-1, :-1], taken[:-1, :-1])
    remainder = quadratic.form - share * taken

    b = on_and_off(quadratic, list(roots))
    hulls = []
    for c, root in zip(b.case.values(), roots.values(), strict=True):
        c.if_on = _square_over(root, c.when_on, c.on)
        hulls.append(c.if_on.square)
        if not c.rests_at_zero:
            c.if_off = _square_over(root, c.when_off, c.off)
            hulls.append(c.if_off.square)
    root = _root(remainder[:-1, :-1], least=0.0)
    b.u = pyo.Var(range(len(root)))
    b.u_is = pyo.Constraint(range(len(root)), rule=lambda b, k: b.u[k] == dot(root[k], quadratic.x))
    linear = dot(2 * remainder[-1, :-1], quadratic.x) + float(remainder[-1, -1])
    facts = dot(split.multipliers, (fact.linear for fact in quadratic.facts))
    b.room = pyo.Var(domain=pyo.NonNegativeReals)
    b.remainder = pyo.Constraint(expr=squared_norm(b.u.values()) <= b.room)
    b.cut = pyo.Constraint(expr=b.room + linear + share * (sum(hulls) + facts) <= quadratic.ceiling)
    return b


def _square_over(root: Array, x: Sequence[Any], share: Any) -> pyo.Block:
    """square ≥ ‖root·x‖²/share."""
    b, rows = pyo.Block(concrete=True), range(len(root))
    b.u, b.square = pyo.Var(rows), pyo.Var(domain=pyo.NonNegativeReals)
    b.u_is = pyo.Constraint(rows, rule=lambda b, k: b.u[k] == dot(root[k], x))
    b.cone = pyo.Constraint(expr=squared_norm(b.u.values()) <= b.square * share)
    return b


def _root(matrix: Array, least: float = NOISE) -> Array:
    """Rows R with RᵀR = matrix, but for the curvatures that are not above `least`."""
    curvatures, axes = np.linalg.eigh(matrix)
    kept = curvatures > least
    root: Array = np.sqrt(curvatures[kept])[:, None] * axes.T[kept]
    return root


def _share_that_stays_convex(form: Array, taken: Array) -> float:
    """A share τ ≤ 1 with form − τ·taken ⪰ 0, since the least eigenvalue is concave in τ.

    Where the form itself is flat, no share would do if noise counted, so there it is excused.
    """
    before, after = np.linalg.eigvalsh(form)[0], np.linalg.eigvalsh(form - taken)[0]
    return float(max(before, NOISE) / max(before - after, before, NOISE))
