"""Seeded regression problems, plain and awkward."""

from dataclasses import replace

import numpy as np

from pessopt.problems.matrix import DenseMatrix
from pessopt.problems.regression import RegressionProblem

KINDS = (
    "plain", "correlated", "duplicate", "near-singular", "ties", "rare", "scales", "leverage",
    "dummies", "zeros",
)  # fmt: skip


def regression(X, y, *arguments, **keywords):
    X, y = np.asarray(X, float), np.asarray(y, float)
    return RegressionProblem(DenseMatrix(X), y, *arguments, **keywords)


def planted(seed, n, d, s, noise=0.1, correlation=0.0):
    """X, y, and the weights behind them."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d))
    for j in range(1, d):
        X[:, j] = correlation * X[:, j - 1] + np.sqrt(1 - correlation**2) * X[:, j]
    w = np.zeros(d)
    w[rng.choice(d, s, replace=False)] = rng.uniform(0.5, 1, s) * rng.choice([-1, 1], s)
    return X, X @ w + noise * rng.normal(size=n), w


def awkward(seed, kind, n, d, sparsity, trim):
    """A problem of this kind, with a random ridge, ball, intercept, noise and size of outlier."""
    rng = np.random.default_rng([seed, KINDS.index(kind)])
    X = rng.normal(size=(n, d))
    if kind == "correlated":
        X += 3 * rng.normal(size=(n, 1))
    elif kind == "duplicate":
        X[:, -1] = X[:, 0] * rng.choice([1, 2])
    elif kind == "near-singular":
        X[:, -1] = X[:, 0] + 10.0 ** -rng.integers(3, 8) * rng.normal(size=n)
    elif kind == "ties":
        X = X.round()
    elif kind == "rare":
        X[:, 0] = np.arange(n) < 3
    elif kind == "dummies":
        X[:, :3] = np.eye(3)[rng.integers(3, size=n)]
    elif kind == "zeros":
        X *= rng.random((n, d)) < 0.4
    y = X @ (rng.normal(size=d) * (rng.random(d) < 0.5)) + rng.choice([0, 3])
    y += rng.choice([0.03, 0.3, 2]) * rng.normal(size=n)
    if kind == "ties":
        y = y.round()
    elif kind == "scales":
        X *= 10.0 ** rng.integers(-6, 7, size=d)
    bad = rng.integers(trim + 1)
    y[n - bad :] += rng.choice([0, 5, 1e3, 1e12]) * rng.normal(size=bad)
    if kind == "leverage":
        X[n - bad :] *= rng.choice([30, 1e6])
    ridge, l1 = rng.choice([0, 0, 1e-3, 0.1]), rng.choice([np.inf, np.inf, 0.5, 3])
    return regression(X, y, sparsity, trim, ridge, l1, bool(rng.integers(2)))


def constrained(problem, seed):
    """The same data with some of: a forced column, two groups, and row weights with a zero."""
    rng, (n, d) = np.random.default_rng(seed), problem.X.shape
    columns = rng.permutation(d).tolist()
    weights = rng.uniform(0.1, 5, n) * (np.arange(n) != rng.integers(n))
    extras = {
        "include": (int(rng.integers(d)),),
        "groups": (tuple(columns[:2]), tuple(columns[2 : min(5, d - 1)])),
        "row_weights": weights,
    }
    chosen = {
        name: value for i, (name, value) in enumerate(extras.items()) if (seed % 7 + 1) >> i & 1
    }
    return replace(problem, **chosen)
