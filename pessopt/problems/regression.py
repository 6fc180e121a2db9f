"""SRLE2: best subset with trimming, a ridge and an ℓ1 ball."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Integral

import numpy as np

from pessopt.arrays import Array, Index
from pessopt.errors import require
from pessopt.problems.labels import Labels
from pessopt.problems.matrix import Matrix

FEASIBILITY = 1e-8  # relative slack that a checked point may take in a norm constraint


def trim_count(corruption: float, n: int) -> int:
    """K = ⌊εN⌋, with 0.29 × 100 counting as 29."""
    return math.floor(round(corruption * n, 9))


def poisoned_count(corruption: float, n: int) -> int:
    """K for a log."""
    require(
        0 <= corruption < 0.5,
        f"`corruption` is {corruption}; give a share from 0 to below 0.5, "
        "so that most episodes are honest",
    )
    return trim_count(corruption, n)


def norm_violation(weights: Array, sparsity: int, l1: float) -> str | None:
    if not np.isfinite(weights).all():
        return "a weight is not finite"
    if np.count_nonzero(weights) > sparsity:
        return f"{np.count_nonzero(weights)} weights are nonzero, but the sparsity is {sparsity}"
    if np.abs(weights).sum() > l1 * (1 + FEASIBILITY):
        return f"the ℓ1 norm {np.abs(weights).sum():.9g} exceeds {l1:.9g}"
    return None


@dataclass(frozen=True, eq=False)
class Fit:
    weights: Array  # (d,)
    intercept: float = 0.0

    @property
    def support(self) -> Index:
        return np.flatnonzero(self.weights)


@dataclass(frozen=True, eq=False)
class RegressionProblem:
    """Problem (22) of "Sparse Offline Reinforcement Learning with Corruption Robustness":

    min (1/N)·(sum of the N − trim smallest (yᵢ − b − xᵢ·w)²) + ridge·‖w‖²
    s.t. ‖w‖₀ ≤ sparsity, ‖w‖₁ ≤ l1, and b = 0 unless `intercept`.
    """

    X: Matrix
    y: Array
    sparsity: int
    trim: int = 0
    ridge: float = 0.0
    l1: float = math.inf
    intercept: bool = False
    labels: Labels = field(default_factory=Labels)

    def __post_init__(self) -> None:
        n, d = self.X.shape
        require(n > 0, "there are no rows to fit; give at least one")
        require(self.y.shape == (n,), f"y has shape {self.y.shape}; give one target per row, {n}")
        require(np.isfinite(self.y).all(), "a target is not finite; remove that row")
        require(
            isinstance(self.sparsity, Integral) and self.sparsity >= 0,
            f"`sparsity` is {self.sparsity}; give a whole number, 0 or more",
        )
        require(
            isinstance(self.trim, Integral) and 0 <= self.trim < n,
            f"`trim` is {self.trim}; give a whole number from 0 to {n - 1}, so that a row is left",
        )
        require(0 <= self.ridge < math.inf, f"`ridge` is {self.ridge}; give a number, 0 or more")
        require(self.l1 >= 0, f"`l1` is {self.l1}; give a radius, 0 or more, or inf")
        object.__setattr__(self, "sparsity", min(int(self.sparsity), d))

    def residuals(self, fit: Fit) -> Array:
        return self.y - fit.intercept - self.X.times(fit.weights)

    def trimmed(self, fit: Fit) -> Index:
        """The rows that the fit leaves out, in order; among equal residuals, the later rows."""
        by_size = np.argsort(np.abs(self.residuals(fit)), kind="stable")
        return np.sort(by_size[len(self.y) - self.trim :])

    def objective(self, fit: Fit) -> float:
        n = len(self.y)
        kept = np.sort(np.abs(self.residuals(fit)))[: n - self.trim]
        return float(kept @ kept / n + self.ridge * (fit.weights @ fit.weights))

    def violation(self, fit: Fit) -> str | None:
        if fit.intercept != 0 and not self.intercept:
            return "the fit has an intercept, but the problem has none"
        return norm_violation(fit.weights, self.sparsity, self.l1)

    @cached_property
    def target_scale(self) -> float:
        """The target's median absolute deviation; where most targets agree, its kept size."""
        deviation = float(np.median(np.abs(self.y - np.median(self.y))))
        return deviation or float(np.sort(np.abs(self.y))[len(self.y) - self.trim - 1])

    def tolerance(self, objective: float) -> float:
        return 1e-6 * abs(objective) + 1e-12 * self.target_scale**2
