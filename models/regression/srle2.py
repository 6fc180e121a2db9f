"""SRLE2, problem (22) of "Sparse Offline Reinforcement Learning with Corruption Robustness".

    min  ‖residual‖²/N + ridge·‖w‖²
    s.t. y = intercept + Xw + shift + residual
         ‖w‖₀ ≤ sparsity,  ‖w‖₁ ≤ l1,  ‖shift‖₀ ≤ trim

Trimming is sparsity again: a nonzero shift absorbs its row's residual.
"""

import math
from typing import Any

import numpy as np
import pyomo.environ as pyo

from pessopt.arrays import Array
from pessopt.models.box import Box
from pessopt.models.regression.bounds import Bounds, centred
from pessopt.models.sparsity import (
    Link,
    choose,
    dot,
    read_vector,
    round_unit,
    sparse_vector,
    squared_norm,
)
from pessopt.problems.regression import Fit, RegressionProblem

MOST_UNPOOLED = 50  # rows, beyond one for each feature
LEAST_NOISE = 1e-3  # of the target's scale; the proof's tolerance stops shrinking there too


def srle2(
    problem: RegressionProblem,
    bounds: Bounds,
    typical_cost: float,
    link: Link,
    *,
    screen_rows: bool = False,
) -> pyo.ConcreteModel:
    """`typical_cost` only sets the units. `screen_rows` settles the rows that the bounds decide."""
    n, d = problem.X.shape
    live = bounds.weights.live
    columns = problem.X.columns(live)
    X, y = centred(problem, columns)
    typical_cost = max(typical_cost, (LEAST_NOISE * problem.target_scale) ** 2)
    noise = float(round_unit(math.sqrt(typical_cost)))
    signal = max(noise, float(_spread(y[:, None])[0]))
    unit = np.ones(d)
    unit[live] = round_unit(np.minimum(signal / _spread(X), bounds.weights.reach[live]))
    shifts, rows = _shifts(problem, bounds, screen_rows)

    m = pyo.ConcreteModel("srle2")
    m.unit, m.ceiling, m.noise = typical_cost or 1.0, bounds.ceiling, noise
    m.rows = pyo.Set(initialize=rows)
    m.w = sparse_vector(bounds.weights, problem.sparsity, link, unit, problem.l1)
    m.shift = sparse_vector(shifts, problem.trim - (n - len(rows)), link, noise)
    most = math.sqrt(n * bounds.ceiling) / noise
    pooled = [i for i in rows if i not in m.shift.J]
    pooled = pooled if len(pooled) > len(live) + MOST_UNPOOLED else []
    single = sorted(set(rows) - set(pooled))
    m.residual = pyo.Var(single, bounds=(-most, most))

    # Row i says design[i]·coefficients + shift + residual = target[i], in units of the noise.
    m.design, m.target, m.coefficients = X * unit[live] / noise, y / noise, list(m.w.x.values())
    m.intercept = pyo.Expression(expr=0.0)
    if problem.intercept:
        m.level = pyo.Var()  # the intercept of the centred data
        m.design = np.column_stack([m.design, np.ones(n)])
        m.coefficients.append(m.level)
        offsets = dot(np.median(columns, axis=0), m.w.entry.values())
        m.intercept.expr = float(np.median(problem.y)) + noise * m.level - offsets

    def fit(m: pyo.ConcreteModel, i: int) -> object:
        shift = m.shift.x[i] if i in m.shift.J else 0
        return dot(m.design[i], m.coefficients) + shift + m.residual[i] == float(m.target[i])

    m.fit = pyo.Constraint(single, rule=fit)
    m.pool = _pool(m.design[pooled], m.target[pooled], m.coefficients)
    squares = squared_norm(m.residual.values()) + m.pool.squares
    m.loss = pyo.Expression(expr=noise**2 / n * squares)
    m.penalty = pyo.Expression(expr=problem.ridge * squared_norm(m.w.entry.values()))
    m.cost = pyo.Objective(expr=m.loss + m.penalty)
    return m


def read_fit(m: pyo.ConcreteModel) -> Fit:
    return Fit(read_vector(m.w), float(pyo.value(m.intercept)))


def start_from(m: pyo.ConcreteModel, problem: RegressionProblem, fit: Fit) -> None:
    choose(m.w, fit.support)
    choose(m.shift, problem.trimmed(fit))


def _pool(design: Array, target: Array, coefficients: list[Any]) -> pyo.Block:
    """Rows that cannot be trimmed matter only through their sum of squares, which QR shortens."""
    R = np.asarray(np.linalg.qr(np.column_stack([design, target]), mode="r"))
    b, rows = pyo.Block(concrete=True), range(max(0, len(R) - 1))
    b.error = pyo.Var(rows)
    b.error_is = pyo.Constraint(
        rows, rule=lambda b, k: dot(R[k, :-1], coefficients) + b.error[k] == float(R[k, -1])
    )
    b.squares = pyo.Expression(expr=squared_norm(b.error.values()) + float(np.sum(R[-1:, -1] ** 2)))
    return b


def _spread(X: Array) -> Array:
    """Each column's median nonzero size."""
    return np.array([np.median(x[x > 0]) if x.any() else 1.0 for x in np.abs(X).T])


def _shifts(problem: RegressionProblem, bounds: Bounds, screen: bool) -> tuple[Box, list[int]]:
    """A trimmed row's shift is its residual. Also gives the rows that stay in the model."""
    n, residuals = len(problem.y), bounds.residuals
    undecided, gone = np.full(n, problem.trim > 0), np.zeros(n, bool)
    if screen and problem.trim:
        least = np.maximum(0.0, np.maximum(residuals.lower, -residuals.upper))
        gone = least**2 > n * bounds.ceiling  # keeping this row alone would cost too much
        outranked = residuals.reach < np.sort(least)[n - problem.trim]
        undecided = ~gone & ~outranked
    lower = np.where(undecided, np.minimum(residuals.lower, 0.0), 0.0)
    upper = np.where(undecided, np.maximum(residuals.upper, 0.0), 0.0)
    return Box(lower, upper), np.flatnonzero(~gone).tolist()
