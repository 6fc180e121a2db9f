"""One step's regression, solved in closed form on a pattern.

Forms act on ŵ = (w_next, 1): a row a is the affine map a·ŵ, and a matrix Q is ŵᵀQŵ.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np

from pessopt.arrays import Array, Index
from pessopt.problems.critic import CriticProblem


@dataclass(frozen=True)
class Pattern:
    support: tuple[int, ...]
    trimmed: tuple[int, ...]
    signs: tuple[int, ...] = ()  # the face signs·c = l1 of the ball; empty for its inside


@dataclass(frozen=True, eq=False)
class PatternForms:
    centre: Array  # (t, d + 1): the centre on the support
    cost: Array  # (d + 1, d + 1): the regression's objective there
    conditions: Array  # (m, d + 1), free of units: the pattern applies where all are ≤ 0
    gram: Array  # (t, t): the kept rows' Gram matrix, ridge included


def sign_vectors(size: int) -> Array:
    """The normals of the ℓ1 ball's facets."""
    return np.array(list(product((1.0, -1.0), repeat=size)))


def targets(problem: CriticProblem, h: int) -> Array:
    """(N, d + 1): step h's targets as affine maps of the next weights."""
    step = problem.steps[h]
    future = np.zeros(problem.shape) if step.Psi is None else step.Psi.dense()
    return np.column_stack([future, step.rewards])


def pattern_forms(problem: CriticProblem, h: int, pattern: Pattern) -> PatternForms:
    (n, d), l1 = problem.shape, problem.steps[h].l1
    support: Index = np.array(pattern.support, dtype=np.int64)
    kept = np.delete(np.arange(n), pattern.trimmed)
    Z, Y = problem.steps[h].Z.dense()[kept], targets(problem, h)[kept]
    X, one = Z[:, support], np.eye(1, d + 1, d)[0]
    gram = X.T @ X / n + problem.ridge * np.eye(len(support))
    centre = np.linalg.solve(gram, X.T @ Y / n).astype(np.float64)
    if pattern.signs:
        signs = np.array(pattern.signs, dtype=np.float64)
        inward = np.linalg.solve(gram, signs)
        multiplier = (signs @ centre - l1 * one) / (signs @ inward)
        centre -= np.outer(inward, multiplier)
    residuals = Y - X @ centre
    if pattern.signs:
        # While the support has room, no feature outside it may pull harder than the multiplier.
        outside = ~np.isin(np.arange(d), support) & (len(support) < problem.sparsity)
        pulls = Z[:, outside].T @ residuals / n
        dual = np.vstack([-multiplier, pulls - multiplier, -pulls - multiplier])
        conditions = np.vstack([-signs[:, None] * centre, dual / gram.diagonal().max()]) / l1
    elif np.isfinite(l1):
        conditions = sign_vectors(len(support)) @ centre / l1 - one
    else:
        conditions = np.empty((0, d + 1))
    cost = residuals.T @ residuals / n + problem.ridge * centre.T @ centre
    return PatternForms(centre, cost, conditions, gram)
