"""SRLE2 with its trimming shared across steps."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pessopt.arrays import Array, Index, Mask
from pessopt.problems.matrix import Matrix
from pessopt.problems.regression import Fit


@dataclass(frozen=True, eq=False)
class StepRegression:
    """The rows of one step, or of all steps where they share their weights."""

    X: Matrix
    y: Array
    episode: Index  # of each row

    def residuals(self, fit: Fit) -> Array:
        return self.y - fit.intercept - self.X.times(fit.weights)


@dataclass(frozen=True, eq=False)
class ScreeningProblem:
    """min (1/N)·(sum of the N − trim smallest misfits)  s.t. ‖w_h‖₀ ≤ sparsity at each step h.

    An episode's misfit is the sum over its steps of (y − b_h − x·w_h)². Trimming each step alone
    can keep a lure and discard the few honest rows that contradict it. But honest surprises fall on
    different episodes at different steps, and poison on the same ones.
    """

    steps: Sequence[StepRegression]
    n_episodes: int
    sparsity: int
    trim: int

    def misfits(self, fits: Sequence[Fit]) -> Array:
        total = np.zeros(self.n_episodes)
        for step, fit in zip(self.steps, fits, strict=True):
            total += np.bincount(step.episode, step.residuals(fit) ** 2, self.n_episodes)
        return total

    def objective(self, fits: Sequence[Fit]) -> float:
        misfits = self.misfits(fits)
        return float(misfits[without_largest(misfits, self.trim)].sum() / self.n_episodes)


def without_largest(scores: Array, count: int) -> Mask:
    """False for the `count` largest scores; among equal ones, for the first."""
    kept = np.ones(len(scores), bool)
    kept[np.argsort(-scores, kind="stable")[:count]] = False
    return kept
