"""Regression problems with a planted support."""

from typing import NamedTuple

import numpy as np

from pessopt.problems.matrix import DenseMatrix
from pessopt.problems.regression import RegressionProblem


class Case(NamedTuple):
    """Features are normal with deviation ½, clipped to ±1; planted weights are ±(½ to 1)."""

    rows: int
    features: int
    sparsity: int
    trim: int
    noise: float = 0.1
    correlation: float = 0.0  # between neighbouring features
    gross: bool = False  # poisoned targets are huge, rather than reversed
    ridge: float = 1e-3

    def __str__(self) -> str:
        size = f"N={self.rows} d={self.features} s={self.sparsity} K={self.trim} noise={self.noise}"
        extras = f" ρ={self.correlation}" * (self.correlation > 0) + " gross" * self.gross
        return size + extras + " no ridge" * (self.ridge == 0)

    def draw(self, seed: int) -> tuple[RegressionProblem, np.ndarray]:
        """The problem, in which `trim` rows are poisoned, and the planted weights."""
        rng = np.random.default_rng([seed, *self[:4]])
        X = rng.normal(scale=0.5, size=(self.features, self.rows))
        for j in range(1, self.features if self.correlation else 0):
            X[j] = self.correlation * X[j - 1] + np.sqrt(1 - self.correlation**2) * X[j]
        X = np.ascontiguousarray(X.clip(-1, 1).T)
        weights = np.zeros(self.features)
        support = rng.choice(self.features, self.sparsity, replace=False)
        weights[support] = rng.uniform(0.5, 1, self.sparsity) * rng.choice([-1, 1], self.sparsity)
        y = X @ weights + self.noise * rng.normal(size=self.rows)
        poisoned = rng.choice(self.rows, self.trim, replace=False)
        y[poisoned] *= -50 if self.gross else -1.5
        return RegressionProblem(DenseMatrix(X), y, self.sparsity, self.trim, self.ridge), weights
