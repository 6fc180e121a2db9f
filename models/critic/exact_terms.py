"""The closed forms of one step's regression, as expressions in the next step's weights."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyomo.environ as pyo

from pessopt.arrays import Array
from pessopt.models.box import Box
from pessopt.models.critic.exact_bounds import ROUNDING, Candidates
from pessopt.models.critic.patterns import Pattern, PatternForms, pattern_forms
from pessopt.models.sparsity import dot
from pessopt.problems.critic import CriticProblem


class Term(NamedTuple):
    expression: Any
    least: float  # over all feasible points
    most: float


class Terms:
    """`v` holds the next step's weights; after the last step there are none.

    Costs are measured from that of the first pattern, since only their differences matter.
    """

    def __init__(
        self, critic: CriticProblem, h: int, step: Candidates, v: pyo.Block | None
    ) -> None:
        self._critic, self._h, self._step, self._cells = critic, h, step, step.following
        self._index = [*([] if v is None else v.J), -1]
        self._terms = [*([] if v is None else v.x.values()), 1.0]
        self._together = self._cells.together
        self._origin = step.forms[0].cost
        self._spans = [self._cells.quadratic(f.cost - self._origin) for f in step.forms]
        self.patterns = step.patterns
        self.rivals = list(dict.fromkeys(Pattern(p.support, p.trimmed) for p in step.patterns))
        self.is_contested = v is not None and len(step.patterns) > 1
        room = ROUNDING * self._cells.quadratic(self._origin)[1]
        self.cost_range = float(np.min(self._spans) - room), float(np.max(self._spans) + room)

    def centre(self, p: int) -> dict[int, Term]:
        """By feature. Elsewhere the pattern's own range holds the centre at zero."""
        rows = self._step.forms[p].centre
        entries = zip(self.patterns[p].support, rows, self._affine(rows), strict=True)
        held = set(self._step.bounds.support.tolist())
        return {j: term for j, row, term in entries if row.any() and j in held}

    def conditions(self, p: int) -> list[Term]:
        """Those of the pattern's sign and multiplier conditions that can fail."""
        return [t for t in self._affine(self._step.forms[p].conditions) if t.most > ROUNDING / 10]

    def cost(self, p: int) -> Term:
        return Term(self._quadratic(self._step.forms[p].cost - self._origin), *self._spans[p])

    def rival_cost(self, k: int, block: pyo.Block, chosen: pyo.Var) -> Any:
        """The least cost on a rival's support and rows. `block` takes the variables it needs."""
        rival = self.rivals[k]
        free = pattern_forms(self._critic, self._h, rival)
        cost = self._quadratic(free.cost - self._origin)
        if not (self._cells.affine(free.conditions).upper > 0).any():
            return cost
        # Where a pattern's own conditions imply the cut, it would pin g to a single point.
        implied = sum(chosen[p] for p in chosen if _nested(self.patterns[p], rival))
        room = self.cost_range[1] - self._cells.quadratic(free.cost - self._origin)[0]
        return cost + self._price_of_ball(block, free) + room * implied

    def _price_of_ball(self, r: pyo.Block, free: PatternForms) -> Any:
        """What the ℓ1 ball adds to a rival's cost: max over g of 2g·c − gᵀG⁻¹g − 2B·‖g‖∞.

        c is the rival's centre without the ball. By duality the best g makes the cut exact,
        whichever face the rival is on, and ‖g‖∞ ≤ ‖Gc‖∞ there. g is measured in that bound.
        """
        B, centre = self._critic.steps[self._h].l1, self._affine(free.centre)
        most = float(self._cells.affine(free.gram @ free.centre).reach.max())
        r.T = pyo.RangeSet(0, len(centre) - 1)
        r.centre = pyo.Var(r.T, bounds=lambda _, j: centre[j][1:])
        r.centre_is = pyo.Constraint(r.T, rule=lambda r, j: r.centre[j] == centre[j].expression)
        r.g, r.size = pyo.Var(r.T, bounds=(-1, 1)), pyo.Var(bounds=(0, 1))
        r.above = pyo.Constraint(r.T, rule=lambda r, j: r.size >= r.g[j])
        r.below = pyo.Constraint(r.T, rule=lambda r, j: r.size >= -r.g[j])
        gain = sum(r.g[j] * r.centre[j] for j in r.T) - B * r.size
        inverse = np.linalg.inv(free.gram)
        curve = sum(dot(inverse[j], (r.g[j] * g for g in r.g.values())) for j in r.T)
        return 2 * most * gain - most**2 * curve

    def _affine(self, rows: Array) -> list[Term]:
        span = self._cells.affine(rows)
        return [
            Term(dot(row[self._index], self._terms), least, most)
            for row, least, most in zip(rows, span.lower.tolist(), span.upper.tolist(), strict=True)
        ]

    def _quadratic(self, form: Array) -> Any:
        """Products of weights that are never nonzero together are left out."""
        kept = (form * self._together)[np.ix_(self._index, self._index)]
        upper = np.triu(2 * kept - np.diag(kept.diagonal()))
        rows = zip(upper, self._terms, strict=True)
        return pyo.quicksum(dot(row, (x * y for y in self._terms)) for row, x in rows if row.any())


def stay_in_range(b: pyo.Block, step: Candidates, v: pyo.Block | None) -> None:
    """The centre and the next step's weights lie in the ranges of the chosen pattern."""
    b.centre_range = _within(b.centre, step.centres, b.chosen)
    if v is not None and len(step.patterns) > 1:
        b.next_range = _within(v.x, [home.box for home in step.homes], b.chosen)


def _within(x: pyo.Var, boxes: Sequence[Box], chosen: pyo.Var) -> pyo.ConstraintList:
    lower, upper = np.array([box.lower for box in boxes]), np.array([box.upper for box in boxes])
    limits = pyo.ConstraintList()
    limits.construct()
    for j in x:
        limits.add(x[j] >= dot(lower[:, j], chosen.values()))
        limits.add(x[j] <= dot(upper[:, j], chosen.values()))
    return limits


def _nested(a: Pattern, b: Pattern) -> bool:
    common = set(a.support) & set(b.support)
    return a.trimmed == b.trimmed and len(common) == min(len(a.support), len(b.support))
