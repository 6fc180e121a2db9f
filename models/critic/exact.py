"""PessOpt, problem (14) of "Sparse Offline Reinforcement Learning with Corruption Robustness",
as the bilevel program that it is.

    min  start·w₀
    s.t. ‖w_h − c_h‖²_{Σ_h} ≤ α_h²,  ‖w_h‖₀ ≤ sparsity,  ‖w_h‖₁ ≤ l1_h
         one pattern P is chosen at each step, and then
             c_h = centre_P(w_{h+1}),  conditions_P(w_{h+1}) ≤ 0,  cost_P(w_{h+1}) ≤ least_h
         least_h ≤ value_R(w_{h+1})  for every rival R            (the value-function cuts)

Costs are quadratic in w_{h+1}, so the cuts are not convex.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyomo.environ as pyo

from pessopt.arrays import Array
from pessopt.models.box import Box
from pessopt.models.critic.anchored import Ellipsoid
from pessopt.models.critic.exact_bounds import Candidates, Cells
from pessopt.models.critic.patterns import Pattern, PatternForms, pattern_forms
from pessopt.models.sparsity import Link, dot, round_unit, sparse_vector
from pessopt.problems.critic import CriticProblem

_COST_RANGE = 100.0  # the differences between costs are scaled to about this size


def exact_critic(
    critic: CriticProblem, steps: Sequence[Candidates], link: Link, ellipsoid: Ellipsoid
) -> pyo.ConcreteModel:
    m = pyo.ConcreteModel("exact_critic")
    m.step = pyo.Block(range(critic.horizon))
    following = None
    for h in reversed(range(critic.horizon)):
        b, step = m.step[h], steps[h]
        b.patterns = step.patterns
        forms = [pattern_forms(critic, h, pattern) for pattern in step.patterns]
        centres = [_dense(p, f) for p, f in zip(step.patterns, forms, strict=True)]
        ranges = [home.affine(c) for home, c in zip(step.homes, centres, strict=True)]
        box, centre = step.weights.box, _hull(ranges)
        size = np.maximum(box.reach, centre.reach)
        b.extent = max(critic.distance(h, size, np.zeros_like(size)), critic.steps[h].alpha) or 1.0
        b.w = sparse_vector(box, critic.sparsity, link, round_unit(size), critic.steps[h].l1)
        unit = b.w.unit.tolist()
        b.T = pyo.Set(initialize=centre.live.tolist())
        b.centre = pyo.Var(b.T)  # in the weights' units
        for j in b.T:
            b.centre[j].bounds = centre.lower[j] / unit[j], centre.upper[j] / unit[j]
        ellipsoid(b, critic, h)
        next_ = _Next(following, step.following)
        _choose_pattern(b, next_, forms, centres)
        _stay_within(b, b.centre, ranges, b.w.unit, "centre")
        if following is not None and len(forms) > 1:
            _stay_within(b, following.x, [home.box for home in step.homes], following.unit, "next")
            _be_optimal(b, next_, critic, h, step.patterns, forms)
        following = b.w
    first = m.step[0].w
    coefficients = (critic.start * first.unit)[list(first.J)]
    m.start_value = pyo.Objective(expr=dot(coefficients, first.x.values()))
    m.unit = float(np.abs(coefficients).max(initial=0.0)) or 1.0
    return m


class _Next:
    """Forms of ŵ = (w_{h+1}, 1) as expressions. After the last step the weights are zero."""

    def __init__(self, w: pyo.Block | None, cells: Cells) -> None:
        self.cells = cells
        self._index = [*([] if w is None else w.J), -1]
        self._terms = [*([] if w is None else w.x.values()), 1.0]
        self._unit = np.append([] if w is None else w.unit[list(w.J)], 1.0)
        self._together = cells.together

    def affine(self, row: Array) -> Any:
        return dot(row[self._index] * self._unit, self._terms)

    def quadratic(self, form: Array) -> Any:
        """Products of weights that are never nonzero together are left out."""
        kept = (form * self._together)[np.ix_(self._index, self._index)]
        upper = np.triu(2 * kept - np.diag(kept.diagonal())) * np.outer(self._unit, self._unit)
        rows = zip(upper, self._terms, strict=True)
        return pyo.quicksum(dot(row, (x * y for y in self._terms)) for row, x in rows)


def _choose_pattern(
    b: pyo.Block, next_: _Next, forms: Sequence[PatternForms], centres: Sequence[Array]
) -> None:
    """The chosen pattern gives the centre, and meets its face's sign and multiplier conditions."""
    b.P = pyo.RangeSet(0, len(forms) - 1)
    b.chosen = pyo.Var(b.P, domain=pyo.Binary)
    b.one_pattern = pyo.Constraint(expr=sum(b.chosen.values()) == 1)
    b.centre_is, b.conditions = pyo.ConstraintList(), pyo.ConstraintList()
    for p in b.P:
        other, rows = 1 - b.chosen[p], centres[p] / b.w.unit[:, None]
        span = next_.cells.affine(rows)
        for j in b.T:
            if rows[j].any():  # elsewhere the pattern's own range holds the centre at zero
                c = b.centre[j]
                b.centre_is.add(c - next_.affine(rows[j]) <= float(c.ub - span.lower[j]) * other)
                b.centre_is.add(c - next_.affine(rows[j]) >= float(c.lb - span.upper[j]) * other)
        conditions = forms[p].conditions
        for row, most in zip(
            conditions, next_.cells.affine(conditions).upper.tolist(), strict=True
        ):
            if most > 1e-10:
                b.conditions.add(next_.affine(row) <= most * other)


def _stay_within(b: pyo.Block, x: pyo.Var, boxes: Sequence[Box], unit: Array, name: str) -> None:
    """x lies in the chosen pattern's box."""
    lower = np.array([box.lower / unit for box in boxes])
    upper = np.array([box.upper / unit for box in boxes])
    limits = pyo.ConstraintList()
    b.add_component(f"{name}_range", limits)
    for j in x:
        limits.add(x[j] >= dot(lower[:, j], b.chosen.values()))
        limits.add(x[j] <= dot(upper[:, j], b.chosen.values()))


def _be_optimal(
    b: pyo.Block,
    next_: _Next,
    critic: CriticProblem,
    h: int,
    patterns: Sequence[Pattern],
    forms: Sequence[PatternForms],
) -> None:
    """chosen cost ≤ least ≤ each rival's value, all measured from the first pattern's cost."""
    origin = forms[0].cost
    spans = np.array([next_.cells.quadratic(f.cost - origin) for f in forms])
    unit = float(max(np.abs(spans).max(), 1e-9 * next_.cells.quadratic(origin)[1])) / _COST_RANGE
    unit = unit or 1.0
    lowest, highest = float(spans.min() / unit), float(spans.max() / unit)
    b.least = pyo.Var(bounds=(lowest, highest))
    b.attains = pyo.Constraint(
        b.P,
        rule=lambda b, p: (
            next_.quadratic((forms[p].cost - origin) / unit)
            <= b.least + float(spans[p, 1] / unit - lowest) * (1 - b.chosen[p])
        ),
    )
    rivals = list(dict.fromkeys(Pattern(p.support, p.trimmed) for p in patterns))

    def rival(r: pyo.Block, k: int) -> None:
        free = pattern_forms(critic, h, rivals[k])
        value = next_.quadratic((free.cost - origin) / unit)
        if (next_.cells.affine(free.conditions).upper > 0).any():
            value += _price_of_ball(r, next_, free, critic.steps[h].l1) / unit
            # Where a pattern's own conditions imply the cut, it would pin g to a single point.
            implied = [b.chosen[p] for p in b.P if _nested(patterns[p], rivals[k])]
            room = highest - next_.cells.quadratic(free.cost - origin)[0] / unit
            value += room * sum(implied)
        r.cut = pyo.Constraint(expr=b.least <= value)

    b.rival = pyo.Block(range(len(rivals)), rule=rival)


def _price_of_ball(r: pyo.Block, next_: _Next, free: PatternForms, l1: float) -> Any:
    """What the ℓ1 ball adds to a rival's cost: max over g of 2g·c − gᵀG⁻¹g − 2·l1·‖g‖∞.

    c is the rival's centre without the ball. By duality the best g makes the cut exact, whichever
    face the rival is on, and ‖g‖∞ ≤ ‖Gc‖∞ there.
    """
    most = float(next_.cells.affine(free.gram @ free.centre).reach.max())
    span = next_.cells.affine(free.centre / l1)
    r.T = pyo.RangeSet(0, len(free.centre) - 1)
    r.centre = pyo.Var(r.T, bounds=lambda _, j: (span.lower[j], span.upper[j]))
    r.centre_is = pyo.Constraint(
        r.T, rule=lambda r, j: r.centre[j] == next_.affine(free.centre[j] / l1)
    )
    r.g, r.size = pyo.Var(r.T, bounds=(-1, 1)), pyo.Var(bounds=(0, 1))
    r.above = pyo.Constraint(r.T, rule=lambda r, j: r.size >= r.g[j])
    r.below = pyo.Constraint(r.T, rule=lambda r, j: r.size >= -r.g[j])
    gain = sum(r.g[j] * r.centre[j] for j in r.T) - r.size
    inverse = np.linalg.inv(free.gram)
    curve = sum(dot(inverse[j], (r.g[j] * g for g in r.g.values())) for j in r.T)
    return 2 * most * l1 * gain - most**2 * curve


def _nested(a: Pattern, b: Pattern) -> bool:
    common = set(a.support) & set(b.support)
    return a.trimmed == b.trimmed and len(common) == min(len(a.support), len(b.support))


def _dense(pattern: Pattern, forms: PatternForms) -> Array:
    centre = np.zeros((len(forms.cost) - 1, len(forms.cost)))
    centre[list(pattern.support)] = forms.centre
    return centre


def _hull(boxes: Sequence[Box]) -> Box:
    return Box(np.min([b.lower for b in boxes], axis=0), np.max([b.upper for b in boxes], axis=0))
