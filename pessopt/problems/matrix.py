"""Feature matrices that answer products without being stored whole."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from pessopt.arrays import Array, Index
from pessopt.errors import require

MAX_DENSE_ENTRIES = 500_000_000


class Matrix(ABC):
    """An (N, d) matrix X."""

    @property
    @abstractmethod
    def shape(self) -> tuple[int, int]: ...

    @abstractmethod
    def columns(self, index: Index) -> Array:
        """X[:, index], as a new (N, k) array."""

    @abstractmethod
    def correlate(self, v: Array) -> Array:
        """XᵀV: (d,) for v of shape (N,), and (d, m) for (N, m)."""

    @abstractmethod
    def squared_norms(self, row_weights: Array) -> Array:
        """Σᵢ row_weights[i]·X[i, j]² for every column j."""

    def times(self, w: Array) -> Array:
        """Xw, reading only the columns where w is not zero."""
        support = np.flatnonzero(w)
        return self.columns(support) @ w[support]

    def dense(self) -> Array:
        n, d = self.shape
        require(
            n * d <= MAX_DENSE_ENTRIES,
            f"{n} rows by {d} features is over the limit of {MAX_DENSE_ENTRIES:,} entries; "
            "use --solver heuristic",
        )
        return self.columns(np.arange(d))


@dataclass(frozen=True, eq=False)
class DenseMatrix(Matrix):
    values: Array

    @property
    def shape(self) -> tuple[int, int]:
        return self.values.shape[0], self.values.shape[1]

    def columns(self, index: Index) -> Array:
        return self.values[:, index]

    def correlate(self, v: Array) -> Array:
        return (v.T @ self.values).T

    def squared_norms(self, row_weights: Array) -> Array:
        norms: Array = np.einsum("i,ij,ij->j", row_weights, self.values, self.values)
        return norms

    def dense(self) -> Array:
        return self.values


@dataclass(frozen=True, eq=False)
class AveragedMatrix(Matrix):
    """Row i is Σₐ weights[i, a]·features[i, a, :]."""

    features: Array  # (N, A, d)
    weights: Array  # (N, A)

    @property
    def shape(self) -> tuple[int, int]:
        return self.features.shape[0], self.features.shape[2]

    def columns(self, index: Index) -> Array:
        averaged: Array = np.einsum("ia,iaj->ij", self.weights, self.features[:, :, index])
        return averaged

    def correlate(self, v: Array) -> Array:
        by_action = ((v.T * w) @ self.features[:, a] for a, w in enumerate(self.weights.T))
        return np.asarray(sum(by_action)).T

    def squared_norms(self, row_weights: Array) -> Array:
        return DenseMatrix(self.dense()).squared_norms(row_weights)


@dataclass(frozen=True, eq=False)
class ProductMatrix(Matrix):
    """Column k·p + j is factors[:, k]·states[:, j]: state × action products, never expanded."""

    states: Array  # (N, p)
    factors: Array  # (N, B)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.states), self.factors.shape[1] * self.states.shape[1]

    def columns(self, index: Index) -> Array:
        block, column = np.divmod(index, self.states.shape[1])
        products: Array = self.factors[:, block] * self.states[:, column]
        return products

    def correlate(self, v: Array) -> Array:
        vectors = v.reshape(len(v), -1)
        blocks = []
        for factor in self.factors.T:
            rows = np.flatnonzero(factor)  # a logged action touches few rows
            blocks.append(self.states[rows].T @ (factor[rows, None] * vectors[rows]))
        return np.concatenate(blocks).reshape(self.shape[1], *v.shape[1:])

    def squared_norms(self, row_weights: Array) -> Array:
        return ((self.factors**2).T * row_weights @ self.states**2).ravel()

    def times(self, w: Array) -> Array:
        by_block = self.states @ w.reshape(-1, self.states.shape[1]).T
        total: Array = np.einsum("ik,ik->i", self.factors, by_block)
        return total
