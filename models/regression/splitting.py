"""SRLE2's cost as a quadratic that the binaries of features and of rows can strengthen.

A row's error e = residual + shift has one part or the other, so e² = residual² + shift², and each
square has its perspective. With a ridge to pay for it, that is the relaxation of Gómez and Neto,
"Outlier detection in regression: conic quadratic formulations".

It gives nothing along a direction that no ridge holds, such as the intercept, since shifts can
follow the fit there. Only K of them are nonzero, though, and further facts say how far that
lets them follow. In those, f is the change in the fitted values from a good fit.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyomo.environ as pyo

from pessopt.arrays import Array, Mask
from pessopt.models.links import switched
from pessopt.models.regression.data import Data
from pessopt.models.scaling import unit_of
from pessopt.models.sparsity import dot
from pessopt.models.splitting import (
    Fact,
    LimitedQuadratic,
    Switch,
    declare_order_one,
    require_small_split,
)

# A row that would alone cost this many times the good fit is scaled down to that. The cut then
# undercharges for keeping it, which is valid, and its coefficients stay within a solver's range.
_GROSS = 1e4


@dataclass(frozen=True, eq=False)
class _Errors:
    """Each row's error, in units of `noise`, is `before` − `design`·x: x is 0 at the good fit."""

    before: Array
    design: Array
    noise: float
    gross: Mask
    kept: Mask  # by the good fit
    trimmable: Mask


def split_cost(m: pyo.ConcreteModel, data: Data, *, pairs: bool) -> None:
    """The cost moves to a variable, which both the plain quadratic and its cut hold up."""
    problem, n, free = data.problem, len(data.problem.y), set(switched(m.w))
    if not (free or m.shift.J) or not (m.w.J or problem.intercept):
        return
    require_small_split(len(m.w.J) + problem.intercept, len(m.shift.J))
    noise, start = math.sqrt(unit_of(m.cost)), data.near.weights[data.weights.live]
    kept = ~np.isin(data.rows, problem.trimmed(data.near))
    design, changes = data.Z, [w - float(w0) for w, w0 in zip(m.w.x.values(), start, strict=True)]
    before = data.y - design @ start
    if problem.intercept:  # about the kept rows' means, it is independent of the weights
        mean = data.ones * kept / (data.ones**2 @ kept or 1.0)
        changes.append(m.b - float(mean @ before) + dot(mean @ design, changes))
        design = np.column_stack([design - np.outer(data.ones, mean @ design), data.ones])
        before = before - data.ones * (mean @ before)
    ridge = problem.ridge * (np.arange(len(changes)) < len(start))
    size = np.sqrt(kept @ design**2 / n + ridge)
    size[size == 0] = 1.0
    scale = (size / noise).tolist()
    shrink = 1 / np.maximum(1, np.abs(before) / (noise * math.sqrt(_GROSS * n)))
    errors = _Errors(
        shrink * before / noise,
        shrink[:, None] * design / size,
        noise,
        shrink < 1,
        kept,
        np.isin(data.rows, list(m.shift.J)),
    )

    m.lifted = b = pyo.Block()
    b.cost = pyo.Var(domain=pyo.NonNegativeReals)
    b.cost_is = pyo.Constraint(expr=m.cost.expr / noise**2 <= b.cost)
    m.cost.expr = noise**2 * b.cost
    b.x = pyo.Var(range(len(changes)))
    b.x_is = pyo.Constraint(range(len(changes)), rule=lambda b, k: b.x[k] == scale[k] * changes[k])
    rests = -(size / noise)[: len(start)] * start
    switches = {
        k: Switch(m.w.on[j], rest, rest, rest, int(problem.group_of[j]))
        for k, (j, rest) in enumerate(zip(m.w.J, rests.tolist(), strict=True))
        if j in free
    }
    weights = np.column_stack([np.diag(1 / size)[: len(start)], start / noise])
    fixed_rows = np.column_stack([-errors.design, errors.before])[~errors.trimmable]
    form = problem.ridge * weights.T @ weights + fixed_rows.T @ fixed_rows / n
    facts = _row_facts(m, data, errors) if m.shift.J else []
    ceiling = b.cost - (sum(b.if_kept.values()) / n if facts else 0)
    m.to_split = LimitedQuadratic([*b.x.values()], form, ceiling, switches, pairs, facts)
    declare_order_one(b)


def _row_facts(m: pyo.ConcreteModel, data: Data, errors: _Errors) -> list[Fact]:
    b, rows, trimmed, n = m.lifted, m.shift.J, m.shift.on, len(data.problem.y)
    b.kept = pyo.Var(rows, bounds=(0, 1))
    b.kept_is = pyo.Constraint(rows, rule=lambda b, i: b.kept[i] + trimmed[i] == 1)
    b.if_kept = pyo.Var(rows, domain=pyo.NonNegativeReals, doc="residual²/kept")
    b.if_trimmed = pyo.Var(rows, domain=pyo.NonNegativeReals, doc="shift²/trimmed")
    b.residual, b.shift = pyo.Var(rows), pyo.Var(rows)
    b.error_is, b.shift_is = pyo.Constraint(rows), pyo.Constraint(rows)
    for i, k in zip(rows, np.flatnonzero(errors.trimmable), strict=True):
        if errors.gross[k]:  # the model's own shift is far from order one
            error = float(errors.before[k]) - dot(errors.design[k], b.x.values())
        else:
            error = (m.residual[i] + m.shift.x[i]) / errors.noise
            b.shift_is[i] = b.shift[i] == m.shift.x[i] / errors.noise
        b.error_is[i] = b.residual[i] + b.shift[i] == error
    b.kept_cone = pyo.Constraint(
        rows, rule=lambda b, i: b.residual[i] ** 2 <= b.if_kept[i] * b.kept[i]
    )
    b.trimmed_cone = pyo.Constraint(
        rows, rule=lambda b, i: b.shift[i] ** 2 <= b.if_trimmed[i] * trimmed[i]
    )
    each = np.column_stack([-errors.design, errors.before])[errors.trimmable]
    facts = [
        Fact(np.outer(error, error) / n, (b.if_kept[i] + b.if_trimmed[i]) / n, exact=True)
        for i, error in zip(rows, each, strict=True)
    ]
    before = errors.before[errors.trimmable]
    # Σ f² over the trimmed rows, where f = before − shift.
    followed = (
        sum(b.if_trimmed.values())
        - dot(2 * before, b.shift.values())
        + dot(before**2, trimmed.values())
    )
    facts += _by_leverage(errors, data.trim, followed, n)
    if (
        data.problem.intercept and data.weights.screens
    ):  # no added constraint can move the intercept
        facts += _by_best_intercept(m, data, errors, followed)
    return facts


def _by_leverage(errors: _Errors, trim: int, followed: Any, n: int) -> list[Fact]:
    """K rows hold at most the share θ of ‖f‖², where θ sums the K largest leverages."""
    basis = np.linalg.svd(errors.design, full_matrices=False)[0]
    theta = np.sort((basis[errors.trimmable] ** 2).sum(axis=1))[-trim:].sum()
    gram = np.pad(errors.design.T @ errors.design, (0, 1))
    return [Fact(theta * gram / n, followed / n)] if theta < 1 else []


def _by_best_intercept(
    m: pyo.ConcreteModel, data: Data, errors: _Errors, followed: Any
) -> list[Fact]:
    """At the best intercept the kept errors sum to 0, as they do at the good fit.

    So Σe is the sum of K shifts. And Σf is its part on the K trimmed rows, plus `before` summed
    over the at most 2K rows whose fate has changed. Cauchy–Schwarz bounds the square of each.
    """
    n, rows = len(data.problem.y), errors.trimmable
    scale = 1 / (n * (data.ones @ data.ones or 1.0))
    most = np.sort(data.ones[rows] ** 2)[-data.trim :].sum()

    def squared_sum_at_most(total: Array, squares: Any) -> Fact:
        return Fact(-scale * np.outer(total, total), -scale * most * squares)

    fates = zip(m.shift.on.values(), errors.kept[rows], strict=True)
    changed = (trimmed if kept else 1 - trimmed for trimmed, kept in fates)
    # What scaling took from a gross row's error is, if the row is kept, at most √N.
    sizes = (np.abs(errors.before) + math.sqrt(n) * errors.gross)[rows]
    sum_of_f = np.append(data.ones @ errors.design, 0.0)
    facts = [squared_sum_at_most(sum_of_f, 2 * followed + 4 * dot(sizes**2, changed))]
    if not errors.gross.any():
        sum_of_e = np.append(-sum_of_f[:-1], data.ones @ errors.before)
        facts.append(squared_sum_at_most(sum_of_e, sum(m.lifted.if_trimmed.values())))
    return facts
