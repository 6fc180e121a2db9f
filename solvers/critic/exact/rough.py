"""A bound on the exact critic from norms alone, which stands until its patterns are listed."""

import math

import numpy as np

from pessopt.arrays import Array
from pessopt.problems.critic import CriticProblem
from pessopt.solvers.critic.exact.steps import ListedStep


def rough_bound(problem: CriticProblem, known: ListedStep | None = None) -> float:
    """Carry a bound on ‖w‖ back from the earliest listed step; −inf with no ridge and no ball.

    A centre c beats zero, so ‖Zc‖²/N + λ‖c‖² ≤ ‖Zc‖·‖y‖/N on its kept rows, and ‖c‖ is at most
    ‖y‖/√(4λN). It beats zero on the best rows too, so λ‖c‖² is at most zero's trimmed cost.
    """
    n, s, size = problem.shape[0], problem.sparsity, 0.0
    if known is not None:
        lifts, boxes = known.slices.lifts, known.slices.boxes
        if known.h == 0:
            return float(_corner_values(known).min(axis=1).sum(axis=1).min())
        corners = np.abs(lifts @ boxes.mean(axis=1)[:, :, None])[:, :, 0]
        corners += np.einsum("kij,kj->ki", np.abs(lifts), np.ptp(boxes, axis=1) / 2)
        size = float(np.linalg.norm(corners, axis=1).max())
    for step in reversed(problem.steps[: None if known is None else known.h]):
        moved = 0.0 if step.Psi is None else _sparse_norm(step.Psi.dense(), s) * size
        rewards = np.sort(np.abs(step.rewards))
        every, kept = np.linalg.norm(rewards), np.linalg.norm(rewards[: n - problem.trim])
        fitted = float(min((every + moved) / 2, kept + moved))
        centre = fitted / math.sqrt(problem.ridge * n) if problem.ridge else math.inf
        size = min(step.l1, centre + step.alpha / math.sqrt(problem.regulariser))
        if size == math.inf:
            return -math.inf
    by_ball = float(np.abs(problem.start).max()) * problem.steps[0].l1
    return -min(_sparse_norm(problem.start[None], s) * size, by_ball if by_ball > 0 else math.inf)


def highest_value(first: ListedStep) -> float:
    """No feasible point has a higher value."""
    return float(_corner_values(first).max(axis=1).sum(axis=1).max())


def _corner_values(first: ListedStep) -> Array:
    return first.objective[:, None] * first.slices.boxes


def _sparse_norm(matrix: Array, s: int) -> float:
    """A bound on ‖matrix·w‖ over unit vectors with s nonzeros."""
    return math.sqrt(np.sort(np.square(matrix).sum(axis=0))[-s:].sum())
