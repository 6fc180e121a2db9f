"""Regression problems with a planted support: our own, and two recipes from the literature."""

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


def _autoregressive(rng: np.random.Generator, n: int, d: int, correlation: float) -> np.ndarray:
    X = rng.normal(size=(d, n))
    for j in range(1, d):
        X[j] = correlation * X[j - 1] + np.sqrt(1 - correlation**2) * X[j]
    return np.ascontiguousarray(X.T)


class Spaced(NamedTuple):
    """Evenly spaced, equal weights on correlated features, with columns and target of length 1.

    After Hastie, Tibshirani and Tibshirani, "Best Subset, Forward Stepwise or Lasso?", in the units
    of Hazimeh, Mazumder and Saab, "Sparse Regression at Scale".
    """

    rows: int
    features: int
    sparsity: int
    correlation: float
    ridge: float = 0.08  # on the sum of squares
    signal_to_noise: float = 5.0

    def __str__(self) -> str:
        return "N={} d={} s={} ρ={} ridge={} SNR={}".format(*self)

    def draw(self, seed: int) -> RegressionProblem:
        rng = np.random.default_rng([seed, *self[:3]])
        X = _autoregressive(rng, self.rows, self.features, self.correlation)
        signal = X[:, :: self.features // self.sparsity][:, : self.sparsity].sum(axis=1)
        y = signal + rng.normal(size=self.rows) * signal.std() / np.sqrt(self.signal_to_noise)
        X, y = ((a - a.mean(axis=0)) / (a.std(axis=0) * np.sqrt(self.rows)) for a in (X, y))
        return RegressionProblem(DenseMatrix(X), y, self.sparsity, 0, self.ridge / self.rows)


class HalfLive(NamedTuple):
    """Independent features, of which half have weight 1, with an intercept and no ridge.

    After Hofmann, Gatu, Kontoghiorghes, Colubi and Zeileis, "lmSubsets: Exact Variable-Subset
    Selection in Linear Regression for R".
    """

    features: int
    sparsity: int
    noise: float
    rows: int = 1000

    def __str__(self) -> str:
        return f"N={self.rows} d={self.features} s={self.sparsity} σ={self.noise}"

    def draw(self, seed: int) -> RegressionProblem:
        rng = np.random.default_rng([seed, *self[:2]])
        X = rng.normal(size=(self.rows, self.features))
        live = rng.permutation(self.features) < self.features // 2
        y = 1 + X @ live + self.noise * rng.normal(size=self.rows)
        return RegressionProblem(DenseMatrix(X), y, self.sparsity, intercept=True)
