"""SRLE2's cost as a quadratic that the binaries of features and of rows can strengthen.

A row's error e = residual + shift has one part or the other, so e² = residual² + shift², and each
square has its perspective. With a ridge to pay for it, that is the relaxation of Gómez and Neto,
"Outlier detection in regression: conic quadratic formulations".

It gives nothing along a direction that no ridge holds, such as the intercept, since shifts can
follow the fit there. Only K of them are nonzero, though, so two more facts limit how far they can.
Both are about f, the change in the fitted values from a good fit, and are tight at that fit.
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


@dataclass(frozen=True, eq=False)
class _Errors:
    """Each row's error is `before` − `design`·x, where x is the change from the good fit."""

    before: Array
    design: Array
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
    errors = _Errors(before / noise, design / size, kept, np.isin(data.rows, list(m.shift.J)))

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
    facts = _row_facts(m, data, errors, noise) if m.shift.J else []
    ceiling = b.cost - (sum(b.if_kept.values()) / n if m.shift.J else 0)
    m.to_split = LimitedQuadratic([*b.x.values()], form, ceiling, switches, pairs, facts)
    declare_order_one(b)


def _row_facts(m: pyo.ConcreteModel, data: Data, errors: _Errors, noise: float) -> list[Fact]:
    b, rows, trimmed, n = m.lifted, m.shift.J, m.shift.on, len(data.problem.y)
    b.kept = pyo.Var(rows, bounds=(0, 1))
    b.kept_is = pyo.Constraint(rows, rule=lambda b, i: b.kept[i] + trimmed[i] == 1)
    b.if_kept = pyo.Var(rows, domain=pyo.NonNegativeReals, doc="residual²/kept")
    b.if_trimmed = pyo.Var(rows, domain=pyo.NonNegativeReals, doc="shift²/trimmed")
    b.kept_cone = pyo.Constraint(
        rows, rule=lambda b, i: m.residual[i] ** 2 / noise**2 <= b.if_kept[i] * b.kept[i]
    )
    b.trimmed_cone = pyo.Constraint(
        rows, rule=lambda b, i: m.shift.x[i] ** 2 / noise**2 <= b.if_trimmed[i] * trimmed[i]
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
        - dot(2 * before / noise, m.shift.x.values())
        + dot(before**2, trimmed.values())
    )
    facts += _by_leverage(errors, data.trim, followed, n)
    if data.problem.intercept and data.weights.screens:
        was_kept = errors.kept[errors.trimmable]
        differs = (t if k else 1 - t for t, k in zip(trimmed.values(), was_kept, strict=True))
        facts.append(_by_best_intercept(errors, data, followed, dot(before**2, differs)))
    return facts


def _by_leverage(errors: _Errors, trim: int, followed: Any, n: int) -> list[Fact]:
    """K rows hold at most the share θ of ‖f‖², where θ sums the K largest leverages."""
    basis = np.linalg.svd(errors.design, full_matrices=False)[0]
    theta = np.sort((basis**2).sum(axis=1))[-trim:].sum()
    gram = np.pad(errors.design.T @ errors.design, (0, 1))
    return [Fact(theta * gram / n, followed / n)] if theta < 1 else []


def _by_best_intercept(errors: _Errors, data: Data, followed: Any, exchanged: Any) -> Fact:
    """At the best intercept the kept errors sum to 0, as they do at the good fit.

    So Σf is its part on the K trimmed rows, plus `before` summed over the at most 2K rows whose
    fate has changed. `exchanged` is the sum of those squares, and Cauchy–Schwarz does the rest.
    """
    total = data.ones @ data.ones or 1.0
    mean = np.append(data.ones @ errors.design, 0.0)
    most = np.sort(data.ones**2)[-data.trim :].sum()
    scale = 1 / (total * len(data.problem.y))
    return Fact(-scale * np.outer(mean, mean), -scale * 2 * most * (followed + 2 * exchanged))
