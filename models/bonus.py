"""The maximum over supports in the bonus (8). Either model's optimum is Γ(φ) itself."""

from itertools import combinations

import numpy as np
import pyomo.environ as pyo

from pessopt.errors import require
from pessopt.models.box import Box
from pessopt.models.links import big_m
from pessopt.models.scaling import set_unit, set_units
from pessopt.models.sparsity import at_most, dot, sparse_vector, squared_norm
from pessopt.problems.bonus import BonusProblem

MAX_MODEL_FEATURES = 300


def bonus_model(problem: BonusProblem) -> pyo.ConcreteModel:
    """`v.on[j]` says whether feature j is in the support."""
    d = len(problem.phi)
    require(
        d <= MAX_MODEL_FEATURES,
        f"{d} features is over this model's limit of {MAX_MODEL_FEATURES}; use `solver='search'`",
    )
    return _tight(problem) if problem.bonus.reading == "tight" else _as_printed(problem)


def _tight(problem: BonusProblem) -> pyo.ConcreteModel:
    """max α·φ·v  s.t.  ‖v‖_Σ ≤ 1, ‖v‖₀ ≤ 2s: the most that a sparse error can move Q."""
    bonus = problem.bonus
    reach = np.sqrt(np.diag(bonus.precision))  # the ellipsoid's own extent along each axis
    root = np.linalg.cholesky(bonus.covariance).T.astype(float)

    m = pyo.ConcreteModel("tight_bonus")
    m.v = sparse_vector(Box(-reach, reach))
    m.u = pyo.Var(m.v.J, bounds=(-1, 1))
    m.image = pyo.Constraint(m.v.J, rule=lambda m, i: m.u[i] == dot(root[i], m.v.x.values()))
    m.ellipsoid = pyo.Constraint(expr=squared_norm(m.u.values()) <= 1)
    m.sparsity = at_most(m.v, bonus.size)
    m.bonus = pyo.Objective(expr=dot(bonus.alpha * problem.phi, m.v.x.values()), sense=pyo.maximize)
    set_units(m.v.x, reach)
    set_unit(m.image, 1.0)
    big_m(m.v)
    return m


def _as_printed(problem: BonusProblem) -> pyo.ConcreteModel:
    """max α·t  s.t.  t² ≤ Σᵢⱼ φᵢ(Σ⁻¹)ᵢⱼφⱼ·onᵢ·onⱼ,  Σⱼ onⱼ ≤ 2s, with `both` for each product."""
    bonus, phi = problem.bonus, problem.phi
    terms = bonus.precision * np.outer(phi, phi)
    unit = float(terms.max()) or 1.0
    terms /= unit

    m = pyo.ConcreteModel("sparse_bonus")
    m.v = pyo.Block()
    m.v.J = pyo.RangeSet(0, len(phi) - 1)
    m.v.on = on = pyo.Var(m.v.J, domain=pyo.Binary)
    m.v.budget = pyo.Constraint(expr=sum(on.values()) <= bonus.size)
    m.pairs = pyo.Set(initialize=list(combinations(m.v.J, 2)), dimen=2)
    m.both = pyo.Var(m.pairs, bounds=(0, 1))
    m.first = pyo.Constraint(m.pairs, rule=lambda m, i, j: m.both[i, j] <= on[i])
    m.second = pyo.Constraint(m.pairs, rule=lambda m, i, j: m.both[i, j] <= on[j])
    m.together = pyo.Constraint(m.pairs, rule=lambda m, i, j: m.both[i, j] >= on[i] + on[j] - 1)
    # The budget times on[j]: it cuts off no support, and tightens the relaxation.
    m.partners = pyo.Constraint(
        m.v.J,
        rule=lambda m, j: (
            sum(m.both[min(i, j), max(i, j)] for i in m.v.J if i != j) + on[j] <= bonus.size * on[j]
        ),
    )
    m.square = pyo.Var(domain=pyo.NonNegativeReals)
    m.form = pyo.Constraint(
        expr=m.square
        == dot(np.diag(terms), on.values())
        + dot(2 * terms[np.triu_indices(len(phi), 1)], m.both.values())
    )
    m.t = pyo.Var(bounds=(0, bonus.size))  # no term exceeds 1
    m.root = pyo.Constraint(expr=m.t**2 <= m.square)
    m.bonus = pyo.Objective(expr=bonus.alpha * unit**0.5 * m.t, sense=pyo.maximize)
    return m
