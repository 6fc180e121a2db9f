"""The ways to say that on[j] = 0 holds x[j] at 0. Each adds constraints to a sparse vector."""

import math
from collections.abc import Callable

import pyomo.environ as pyo
from pyomo.gdp import Disjunct

from pessopt.errors import require
from pessopt.models.scaling import unit_of
from pessopt.models.sparsity import reach

Link = Callable[[pyo.Block], None]

LARGEST_M = 1e9  # in its variable's units
LARGEST_SAFE_M = 1e4  # a binary at 1e-7 passes for 0, and lets x reach 1e-7·M


def big_m(v: pyo.Block) -> None:
    """lower·on ≤ x ≤ upper·on."""
    require_bounds(v)
    require(
        _largest_m(v) <= LARGEST_M,
        f"a big-M here would be over {LARGEST_M:.0e} times its variable's typical size, where "
        "solvers go wrong; give a smaller `l1`, or use `formulation='presolved'`",
    )
    v.upper = pyo.Constraint(switched(v), rule=lambda v, j: v.x[j] <= v.x[j].ub * v.on[j])
    v.lower = pyo.Constraint(switched(v), rule=lambda v, j: v.x[j] >= v.x[j].lb * v.on[j])


def sos1(v: pyo.Block) -> None:
    """At most one of x and 1 − on is nonzero. Needs no bounds."""
    J = switched(v)
    v.off = pyo.Var(J, domain=pyo.Binary)
    v.flip = pyo.Constraint(J, rule=lambda v, j: v.on[j] + v.off[j] == 1)
    v.either = pyo.SOSConstraint(J, rule=lambda v, j: [v.x[j], v.off[j]], sos=1)


def indicator(v: pyo.Block) -> None:
    """on = 0 ⇒ x = 0. Needs no bounds."""
    J = switched(v)
    v.unused = Disjunct(J)
    for j in J:
        v.unused[j].zero = pyo.Constraint(expr=v.x[j] == 0)
    v.flip = pyo.Constraint(J, rule=lambda v, j: v.on[j] + v.unused[j].binary_indicator_var == 1)


def big_m_where_safe(v: pyo.Block) -> None:
    """Big-M if the bounds are small enough not to leak, and otherwise SOS1."""
    (big_m if _largest_m(v) <= LARGEST_SAFE_M else sos1)(v)


NEEDING_NO_BOUNDS = sos1, indicator, big_m_where_safe


def require_bounds(v: pyo.Block) -> None:
    require(
        _largest_m(v) < math.inf,
        "this `formulation` needs bounds on the weights and residuals, and none follow from these "
        "data; give `l1` or `ridge`, or use `formulation='sos1'`",
    )


def switched(v: pyo.Block) -> list[int]:
    """The entries that may be off. One that is always on needs no link."""
    return [j for j in v.J if v.on[j].lb == 0]


def _largest_m(v: pyo.Block) -> float:
    return max((reach(v.x[j]) / unit_of(v.x[j]) for j in switched(v)), default=0.0)
