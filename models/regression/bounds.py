"""Bounds on every fit that costs at most a ceiling: the source of SRLE2's big-Ms."""

import math
from dataclasses import dataclass

import numpy as np

from pessopt.arrays import Array
from pessopt.models.box import Box
from pessopt.problems.regression import Fit, RegressionProblem

SLACK = 1e-6  # relative room for rounding, so that the fit that set the ceiling stays inside
_ROUNDING = 16 * np.finfo(float).eps  # of a projection, for each unit of its condition number


@dataclass(frozen=True, eq=False)
class Bounds:
    weights: Box
    residuals: Box  # of every row, kept or trimmed, times the root of the row's weight
    ceiling: float = math.inf  # the boxes hold for fits that cost no more than this


def null_fit(problem: RegressionProblem) -> Fit:
    return Fit(np.zeros(problem.X.shape[1]), float(np.median(problem.y)) * problem.intercept)


def _centred(problem: RegressionProblem, X: Array) -> tuple[Array, Array]:
    """X and y about their medians, which a free intercept absorbs."""
    if not problem.intercept:
        return X, problem.y
    return X - np.median(X, axis=0), problem.y - np.median(problem.y)


def no_bounds(problem: RegressionProblem, _: Fit) -> Bounds:
    n, d = problem.X.shape
    return Bounds(Box.around(np.zeros(d), problem.l1), Box.around(np.zeros(n), math.inf))


def textbook_bounds(problem: RegressionProblem, _: Fit) -> Bounds:
    """One M for all weights, from the cost of w = 0, and one symmetric M for each row."""
    ceiling = _ceiling(problem, null_fit(problem))
    M = _radius(problem, ceiling)
    if math.inf == M:
        M = float(_ellipsoid_box(problem, ceiling).reach.max(initial=0.0))
    weights = Box.around(np.zeros(problem.X.shape[1]), M)
    residuals = _residual_box(problem, weights, ceiling)
    return Bounds(weights, Box.around(np.zeros(len(problem.y)), residuals.reach), ceiling)


def tight_bounds(problem: RegressionProblem, incumbent: Fit) -> Bounds:
    """A range for each weight and each row, from the cost of a known fit."""
    ceiling = _ceiling(problem, incumbent)
    ball = Box.around(np.zeros(problem.X.shape[1]), _radius(problem, ceiling))
    weights = ball & _ellipsoid_box(problem, ceiling)
    return Bounds(weights, _residual_box(problem, weights, ceiling), ceiling)


def narrowed(
    problem: RegressionProblem, bounds: Bounds, weights: Box, intercept: tuple[float, float]
) -> Bounds:
    """Add what a presolve knows about an optimal fit."""
    weights = weights & bounds.weights
    fitted = _fitted(problem, weights, problem.X.columns(weights.live))
    direct = _weighted(
        problem, problem.y - intercept[1] - fitted.upper, problem.y - intercept[0] - fitted.lower
    )
    residuals = bounds.residuals & direct & _residual_box(problem, weights, bounds.ceiling)
    return Bounds(weights, residuals, bounds.ceiling)


def _ceiling(problem: RegressionProblem, fit: Fit) -> float:
    cost = problem.objective(fit)
    return cost * (1 + SLACK) + problem.tolerance(cost)


def _radius(problem: RegressionProblem, ceiling: float) -> float:
    """‖w‖₂ is at most ‖w‖₁, and ridge·‖w‖₂² at most the cost."""
    return min(problem.l1, math.sqrt(ceiling / problem.ridge) if problem.ridge else math.inf)


def _ellipsoid_box(problem: RegressionProblem, ceiling: float) -> Box:
    """Bounds from the fit ŵ on all rows and columns, whose Gram matrix is G and whose cost is R.

    If the `trim` largest leverages sum to θ < 1, the kept rows' Gram matrix is at least (1 − θ)G,
    so ‖w − ŵ‖_G ≤ (√(N·ceiling) + √R)/√(1 − θ). With nothing trimmed, ‖w − ŵ‖²_G ≤ N·ceiling − R.
    """
    n, d = problem.X.shape
    unknown = Box.around(np.zeros(d), math.inf)
    if d + problem.intercept > n or d == 0:
        return unknown
    X, y = _centred(problem, problem.X.dense())
    X, y = X * problem.row_scale[:, None], y * problem.row_scale
    A = np.vstack([X, math.sqrt(n * problem.ridge) * np.eye(d)])
    if problem.intercept:
        A = np.column_stack([A, np.pad(problem.row_scale, (0, d))])
    norms = np.linalg.norm(A, axis=0)
    norms[norms == 0] = 1
    U, singular, Vt = np.linalg.svd(A / norms, full_matrices=False)
    theta = np.sort((U[:n] ** 2).sum(axis=1))[n - problem.trim :].sum()
    if singular[-1] < SLACK * singular[0] or theta > 1 - SLACK:
        return unknown
    root = (Vt.T / singular / norms[:, None])[:d]  # G⁻¹ = root·rootᵀ
    projected = y @ U[:n]
    R = float(np.sum((np.pad(y, (0, d)) - U @ projected) ** 2))
    if problem.trim:
        radius = (math.sqrt(n * ceiling) + math.sqrt(R)) / math.sqrt(1 - theta)
    else:
        radius = math.sqrt(max(0.0, n * ceiling - R))
    radius = radius * (1 + SLACK) + _ROUNDING / singular[-1] * float(np.linalg.norm(y))
    return Box.around(root @ projected, radius * np.linalg.norm(root, axis=1))


def _residual_box(problem: RegressionProblem, weights: Box, ceiling: float) -> Box:
    X, y = _centred(problem, problem.X.columns(weights.live))
    fitted = _fitted(problem, weights, X)
    lower, upper = y - fitted.upper, y - fitted.lower
    if problem.intercept:
        # N − trim rows are kept, and each of them has a residual of at most √(N·ceiling).
        most, scale = np.full(len(y), math.inf), problem.row_scale
        np.divide(math.sqrt(len(y) * ceiling), scale, out=most, where=scale > 0)
        least_level = np.sort(lower - most)[-1 - problem.trim]
        most_level = np.sort(upper + most)[problem.trim]
        lower, upper = lower - most_level, upper - least_level
    return _weighted(problem, lower, upper)


def _fitted(problem: RegressionProblem, weights: Box, X: Array) -> Box:
    """The range of Xw, where X holds the live columns and w at most the largest groups allowed."""
    sizes = np.sort(np.bincount(problem.group_of[weights.live]))[::-1]
    return weights[weights.live].image(X, int(sizes[: problem.sparsity].sum()))


def _weighted(problem: RegressionProblem, lower: Array, upper: Array) -> Box:
    counted = Box(lower, upper).only(problem.row_scale > 0)
    return Box(counted.lower * problem.row_scale, counted.upper * problem.row_scale)
