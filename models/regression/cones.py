"""Conic rewrites of SRLE2's cost. Each keeps the optimum and raises the continuous relaxation."""

import math

import numpy as np
import pyomo.environ as pyo
from scipy.linalg import solve_triangular

from pessopt.models.sparsity import by_support, dot, perspective, shares_of, squared_norm
from pessopt.problems.regression import RegressionProblem

CURVATURE_TAKEN = 0.99  # the rest keeps the remaining quadratic positive definite


def perspective_ridge(m: pyo.ConcreteModel, problem: RegressionProblem) -> None:
    """ridge·Σ w_j² becomes ridge·Σ w_j²/on_j."""
    if problem.ridge:
        m.ridge = perspective(dict(m.w.x), dict(m.w.on))
        m.penalty.expr = problem.ridge * dot(m.w.unit[list(m.w.J)] ** 2, m.ridge.square.values())


def support_hull(m: pyo.ConcreteModel, problem: RegressionProblem) -> None:
    """Each support gets its own weights, shifts and cost, all times its share."""
    n, position = len(problem.y), {j: k for k, j in enumerate(m.w.J)}
    m.hull = by_support(m.w, problem.sparsity)

    def price(c: pyo.Block) -> None:
        c.level = pyo.Var(range(problem.intercept))
        c.shift = pyo.Var(m.shift.J)
        c.shift_bounded = shares_of((c.shift[i], shift[i], c.share) for i in shift)
        columns = [position[j] for j in c.S] + [-1] * problem.intercept
        rows = np.column_stack([m.design[:, columns], -m.target])
        if not m.shift.J:
            rows = np.asarray(np.linalg.qr(rows, mode="r"))  # the same norm from fewer rows
        terms = [*c.x.values(), *c.level.values(), c.share]
        c.residual = pyo.Var(range(len(rows)))
        c.fit = pyo.Constraint(
            range(len(rows)),
            rule=lambda c, i: (
                dot(rows[i], terms) + (c.shift[i] if i in shift else 0) + c.residual[i] == 0
            ),
        )
        ridge = dot(
            problem.ridge * (m.w.unit[list(c.S)] / m.noise) ** 2, (x**2 for x in terms[: len(c.S)])
        )
        c.cost = pyo.Var(domain=pyo.NonNegativeReals)
        c.cone = pyo.Constraint(
            expr=squared_norm(c.residual.values()) / n + ridge <= c.cost * c.share
        )

    shift, cases = m.shift.x, list(m.hull.case.values())
    for case in cases:
        price(case)
    m.hull.shift = pyo.Constraint(
        m.shift.J, rule=lambda _, i: shift[i] == sum(c.shift[i] for c in cases)
    )
    if problem.intercept:
        m.hull.level = pyo.Constraint(expr=m.level == sum(c.level[0] for c in cases))
    total = sum(c.cost for c in cases)
    # Implied by the cases, but it stops their many tolerances from adding up.
    m.hull.floor = pyo.Constraint(expr=(m.loss + m.penalty) / m.noise**2 <= total)
    m.cost.expr = m.noise**2 * total


def conic_trimming(m: pyo.ConcreteModel, problem: RegressionProblem) -> None:
    """The perspective of the shifts, paid for by half of the ridge; the weights keep the rest.

    With H the hat matrix of that half, the cost stays convex without Σ dᵢ·shiftᵢ² as long as
    diag(d) ⪯ I − H, and that sum returns as Σ dᵢ·shiftᵢ²/onᵢ. A free intercept or a zero ridge
    leaves I − H singular, and then the residuals take the perspective instead.
    """
    perspective_ridge(m, problem)
    if not m.shift.J:
        return
    if problem.intercept or not problem.ridge or not m.w.J:
        _perspective_residuals(m, problem)
        return
    n, rows, p = len(problem.y), list(m.shift.J), len(m.w.J)
    half = np.diag(math.sqrt(n * problem.ridge / 2) * m.w.unit[list(m.w.J)] / m.noise)
    A = np.block([[m.design, np.eye(n)[:, rows]], [half, np.zeros((p, len(rows)))]])
    R = np.asarray(np.linalg.qr(A, mode="r"))
    left = R[p:, p:].T @ R[p:, p:]  # I − H
    size = np.sqrt(np.diag(left))
    d = CURVATURE_TAKEN * np.linalg.eigvalsh(left / np.outer(size, size))[0] * size**2
    R[p:, p:] = np.linalg.cholesky(left - np.diag(d)).T
    # ‖A·v − target‖² − Σ dᵢ·shiftᵢ² = ‖R·v − g‖² + constant, for v = (w, shift)
    g = solve_triangular(R, m.target @ A[:n], trans="T")
    constant = float(m.target @ m.target - g @ g)
    v = [*m.w.x.values(), *m.shift.x.values()]
    m.rest = pyo.Var(range(len(R)))
    m.rest_is = pyo.Constraint(
        range(len(R)), rule=lambda m, k: dot(R[k], v) - m.rest[k] == float(g[k])
    )
    m.scaled = pyo.Var(rows)
    m.scaled_is = pyo.Constraint(
        rows, rule=lambda m, i: m.scaled[i] == math.sqrt(d[rows.index(i)]) * m.shift.x[i]
    )
    m.trimming = perspective(dict(m.scaled), dict(m.shift.on))
    squares = squared_norm(m.rest.values()) + sum(m.trimming.square.values()) + constant
    m.cost.expr = m.noise**2 / n * squares + m.penalty / 2


def _perspective_residuals(m: pyo.ConcreteModel, problem: RegressionProblem) -> None:
    """residualᵢ² becomes residualᵢ²/(1 − onᵢ)."""
    m.kept = pyo.Var(m.shift.J, bounds=(0, 1))
    m.kept_is = pyo.Constraint(m.shift.J, rule=lambda m, i: m.kept[i] + m.shift.on[i] == 1)
    m.trimming = perspective({i: m.residual[i] for i in m.shift.J}, dict(m.kept))
    squares = (m.trimming.square[i] if i in m.shift.J else m.residual[i] ** 2 for i in m.residual)
    m.loss.expr = m.noise**2 / len(problem.y) * (sum(squares) + m.pool.squares)
