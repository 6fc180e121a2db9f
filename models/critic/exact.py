"""The exact critic: problem (14) with each centre an optimum of its regression, SRLE2.

A pattern P is a support, a set of trimmed rows, and perhaps a face of the ℓ1 ball. On a pattern the
regression has a closed form in v = w_{h+1}: an affine centre, and a quadratic cost. Each step has

    Σ_P chosen_P = 1                                                     one_pattern
    chosen_P ⇒ c_h = centre_P(v)                                         centre_below, centre_above
    chosen_P ⇒ conditions_P(v) ≤ 0                                       applies
    chosen_P ⇒ cost_P(v) ≤ least                                         attains
    least ≤ cost_R(v)  for every rival support and rows R                rival[R].cut

The last two say that no pattern costs less than the chosen one. They are not convex.
"""

from collections.abc import Sequence

import pyomo.environ as pyo

from pessopt.models.critic.exact_bounds import Candidates
from pessopt.models.critic.exact_terms import Terms, stay_in_range
from pessopt.models.critic.pessimistic import pessimistic_critic
from pessopt.problems.critic import CriticProblem


def exact_critic(critic: CriticProblem, steps: Sequence[Candidates]) -> pyo.ConcreteModel:
    m = pessimistic_critic(critic, [step.bounds for step in steps])
    m.name = "exact_critic"
    for h, b in m.step.items():
        v = m.step[h + 1].w if h + 1 in m.step else None
        _centre_is_optimal(b, Terms(critic, h, steps[h], v))
        stay_in_range(b, steps[h], v)  # implied, but it tightens the relaxation
    return m


def _centre_is_optimal(b: pyo.Block, t: Terms) -> None:
    """Each term comes with its least and greatest value, from which its big-M is read."""
    b.P = pyo.RangeSet(0, len(t.patterns) - 1)
    b.pattern = pyo.Param(b.P, initialize=dict(enumerate(t.patterns)), within=pyo.Any)
    b.chosen = pyo.Var(b.P, domain=pyo.Binary)
    b.one_pattern = pyo.Constraint(expr=sum(b.chosen.values()) == 1)
    b.centre_below, b.centre_above = pyo.Constraint(b.P, b.T), pyo.Constraint(b.P, b.T)
    b.applies = pyo.ConstraintList()
    for p, chosen in b.chosen.items():
        for j, (centre, least, most) in t.centre(p).items():
            c = b.centre[j]
            b.centre_below[p, j] = c - centre <= (c.ub - least) * (1 - chosen)
            b.centre_above[p, j] = c - centre >= (c.lb - most) * (1 - chosen)
        for condition, _, most in t.conditions(p):
            b.applies.add(condition <= most * (1 - chosen))
    if t.is_contested:
        b.least = pyo.Var(bounds=t.cost_range, doc="the least cost, less that of pattern 0")
        b.attains = pyo.Constraint(b.P)
        for p, chosen in b.chosen.items():
            cost, _, most = t.cost(p)
            b.attains[p] = cost <= b.least + (most - b.least.lb) * (1 - chosen)
        b.rival = pyo.Block(range(len(t.rivals)))
        for k, rival in b.rival.items():
            rival.cut = pyo.Constraint(expr=b.least <= t.rival_cost(k, rival, b.chosen))


def drop_nonconvex_cuts(model: pyo.ConcreteModel) -> None:
    """Let an exact critic choose any candidate pattern, even one that the oracle would beat."""
    for step in (model.component("step") or {}).values():
        for name in "attains", "rival":
            if (cuts := step.component(name)) is not None:
                cuts.deactivate()
