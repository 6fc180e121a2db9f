"""Conic rewrites of SRLE2's cost. Each keeps the optimum and raises the continuous relaxation."""

import math

import numpy as np
import pyomo.environ as pyo
from scipy.linalg import solve_triangular

from pessopt.models.hulls import by_support, perspective, shares_of
from pessopt.models.limits import require_buildable
from pessopt.models.regression.data import Data
from pessopt.models.scaling import copy_units, set_unit, unit_of
from pessopt.models.sparsity import dot, squared_norm

CURVATURE_TAKEN = 0.99  # the rest keeps the remaining quadratic positive definite


def perspective_ridge(m: pyo.ConcreteModel, data: Data) -> None:
    """λ·Σ w_j² becomes λ·Σ w_j²/on_j."""
    if data.problem.ridge:
        m.ridge = perspective(dict(m.w.x), dict(m.w.on))
        m.penalty.expr = m.lam * sum(m.ridge.square.values())


def support_hull(m: pyo.ConcreteModel, data: Data) -> None:
    """Each support gets its own weights, shifts and cost, all times its share."""
    problem, noise, shift = data.problem, unit_of(m.residual), m.shift.x
    variables_each = 2 * (len(data.rows) * bool(shift) + problem.sparsity + 2)
    m.hull = by_support(m.w, problem.sparsity, variables_each, problem.group_of)
    cases = list(m.hull.case.values())
    for c in cases:
        c.b = pyo.Var(bounds=m.b.bounds)
        c.shift = pyo.Var(m.shift.J)
        c.shift_bounded = shares_of((c.shift[i], shift[i], c.share) for i in shift)
        table = np.column_stack(
            [data.Z[:, np.isin(data.weights.live, list(c.S))], data.ones, -data.y]
        )
        if not shift:
            table = np.asarray(np.linalg.qr(table, mode="r"))  # the same norm from fewer rows
        rows = dict(zip(m.rows, table, strict=False))
        c.residual, c.fit = pyo.Var(list(rows)), pyo.Constraint(list(rows))
        for i, row in rows.items():
            fitted = dot(row, [*c.x.values(), c.b, c.share])
            c.fit[i] = fitted + (c.shift[i] if i in shift else 0) + c.residual[i] == 0
        c.cost = pyo.Var(domain=pyo.NonNegativeReals)
        loss = squared_norm(c.residual.values()) / len(problem.y)
        c.cone = pyo.Constraint(expr=loss + m.lam * squared_norm(c.x.values()) <= c.cost * c.share)
        for part, unit in (
            (c.residual, noise),
            (c.fit, noise),
            (c.cost, noise**2),
            (c.cone, noise**2),
        ):
            set_unit(part, unit)
        for copies, originals in (c.x, m.w.x), (c.b, m.b), (c.shift, shift):
            copy_units(copies, originals)
    m.hull.shift = pyo.Constraint(
        m.shift.J, rule=lambda _, i: shift[i] == sum(c.shift[i] for c in cases)
    )
    m.hull.b = pyo.Constraint(expr=m.b == sum(c.b for c in cases))
    total = sum(c.cost for c in cases)
    # Implied by the cases, but it stops their many tolerances from adding up.
    m.hull.at_least = pyo.Constraint(expr=m.loss + m.penalty <= total)
    set_unit(m.hull.at_least, noise**2)
    m.cost.expr = total


def conic_trimming(m: pyo.ConcreteModel, data: Data) -> None:
    """The perspective of the shifts, paid for by half of the ridge; the weights keep the rest.

    With H the hat matrix of that half, the cost stays convex without Σ dᵢ·shiftᵢ² as long as
    diag(d) ⪯ I − H, and that sum returns as Σ dᵢ·shiftᵢ²/onᵢ. A free intercept or a zero ridge
    leaves I − H singular, and then the residuals take the perspective instead.
    """
    problem, rows, (n, p) = data.problem, list(m.shift.J), data.Z.shape
    perspective_ridge(m, data)
    if not rows:
        return
    if problem.intercept or not problem.ridge or not p:
        _perspective_residuals(m, len(problem.y))
        return
    require_buildable((len(rows) + p) ** 2 // 2)
    half = math.sqrt(len(problem.y) * problem.ridge / 2) * np.eye(p)
    shifted = np.eye(n)[:, np.isin(data.rows, rows)]
    A = np.block([[data.Z, shifted], [half, np.zeros((p, len(rows)))]])
    R = np.asarray(np.linalg.qr(A, mode="r"))
    left = R[p:, p:].T @ R[p:, p:]  # I − H
    size = np.sqrt(np.diag(left))
    d = CURVATURE_TAKEN * np.linalg.eigvalsh(left / np.outer(size, size))[0] * size**2
    R[p:, p:] = np.linalg.cholesky(left - np.diag(d)).T
    # ‖A·v − y‖² − Σ dᵢ·shiftᵢ² = ‖R·v − g‖² + constant, for v = (w, shift)
    g = solve_triangular(R, data.y @ A[:n], trans="T")
    constant = float(data.y @ data.y - g @ g)
    v, roots = [*m.w.x.values(), *m.shift.x.values()], dict(zip(rows, np.sqrt(d), strict=True))
    m.rest = pyo.Var(range(len(R)))
    m.rest_is = pyo.Constraint(
        range(len(R)), rule=lambda m, k: dot(R[k], v) - m.rest[k] == float(g[k])
    )
    m.scaled = pyo.Var(rows)
    m.scaled_is = pyo.Constraint(
        rows, rule=lambda m, i: m.scaled[i] == float(roots[i]) * m.shift.x[i]
    )
    for part in m.rest, m.rest_is, m.scaled:
        set_unit(part, unit_of(m.residual))
    m.when_trimmed = perspective(dict(m.scaled), dict(m.shift.on))
    squares = squared_norm(m.rest.values()) + sum(m.when_trimmed.square.values()) + constant
    m.cost.expr = squares / len(problem.y) + m.penalty / 2


def _perspective_residuals(m: pyo.ConcreteModel, n: int) -> None:
    """residualᵢ² becomes residualᵢ²/(1 − onᵢ)."""
    m.kept = pyo.Var(m.shift.J, bounds=(0, 1))
    m.kept_is = pyo.Constraint(m.shift.J, rule=lambda m, i: m.kept[i] + m.shift.on[i] == 1)
    m.when_kept = perspective({i: m.residual[i] for i in m.shift.J}, dict(m.kept))
    squares = (m.when_kept.square[i] if i in m.shift.J else m.residual[i] ** 2 for i in m.rows)
    m.loss.expr = sum(squares) / n
