"""Feature matrices that answer products without being stored whole."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from pessopt.arrays import Array, Index, Mask
from pessopt.errors import require

MAX_DENSE_ENTRIES = 500_000_000
_CACHED_ENTRIES = 1 << 15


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
        support = w.nonzero()[0]
        return self.columns(support) @ w[support]

    def dense(self) -> Array:
        n, d = self.shape
        require(
            n * d <= MAX_DENSE_ENTRIES,
            f"{n} rows by {d} features is over the limit of {MAX_DENSE_ENTRIES:,} entries; "
            "use `solver='heuristic'`",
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

    def times(self, w: Array) -> Array:
        return self.values.dot(w) if self.values.size < _CACHED_ENTRIES else super().times(w)

    def correlate(self, v: Array) -> Array:
        if v.ndim == 2 and v.shape[1] <= 3:  # BLAS first copies a matrix that it multiplies
            return np.array([column @ self.values for column in np.ascontiguousarray(v.T)]).T
        return (v.T @ self.values).T

    def squared_norms(self, row_weights: Array) -> Array:
        if (row_weights == 1).all():
            return np.asarray(np.einsum("ij,ij->j", self.values, self.values))
        norms, step = np.zeros(self.shape[1]), 1 + _CACHED_ENTRIES // (self.shape[1] + 1)
        for first in range(0, len(row_weights), step):  # einsum with weights is far slower
            norms += row_weights[first : first + step] @ self.values[first : first + step] ** 2
        return norms

    def dense(self) -> Array:
        return self.values


@dataclass(frozen=True, eq=False)
class SparseMatrix(Matrix):
    values: Any  # one of SciPy's, in CSC format

    @property
    def shape(self) -> tuple[int, int]:
        return self.values.shape[0], self.values.shape[1]

    def columns(self, index: Index) -> Array:
        return np.asarray(self.values[:, index].toarray())

    def correlate(self, v: Array) -> Array:
        return np.asarray(self.values.T @ v)

    def squared_norms(self, row_weights: Array) -> Array:
        return np.asarray(self.values.power(2).T @ row_weights)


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
        by_action = v.T.reshape(-1, len(v)) * self.weights.T[:, None] @ self.features.swapaxes(0, 1)
        return np.asarray(by_action.sum(axis=0).T.reshape(-1, *v.shape[1:]))

    def squared_norms(self, row_weights: Array) -> Array:
        return DenseMatrix(self.dense()).squared_norms(row_weights)


@dataclass(frozen=True, eq=False)
class ProductMatrix(Matrix):
    """Column k·p + j is factors[:, k]·states[index, j]: state × action products, never expanded."""

    states: Array  # (U, p): each distinct state once
    factors: Array  # (N, B)
    index: Index | None = None  # (N,) into `states`; None if they are listed row by row

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.factors), self.factors.shape[1] * self.states.shape[1]

    @cached_property
    def _rows(self) -> Index:
        return np.arange(len(self.factors)) if self.index is None else self.index

    @cached_property
    def _transposed(self) -> tuple[Array, Array]:
        return np.ascontiguousarray(self.states.T), np.ascontiguousarray(self.factors.T)

    @cached_property
    def _gather(self) -> Any:
        """A sparse (U·B, N) matrix that adds up the rows that share a state, block by block."""
        from scipy.sparse import csr_array

        n, blocks = self.factors.shape
        row, block = np.nonzero(self.factors)
        entries = (self.factors[row, block], (self._rows[row] * blocks + block, row))
        return csr_array(entries, shape=(len(self.states) * blocks, n))

    def columns(self, index: Index) -> Array:
        block, column = np.divmod(index, self.states.shape[1])
        states, factors = self._transposed
        products = np.empty((len(index), len(self.factors)))
        for out, k, j in zip(products, block, column, strict=True):
            np.multiply(states[j].take(self._rows), factors[k], out=out)
        return products.T

    def correlate(self, v: Array) -> Array:
        distinct, p = self.states.shape
        sums = self.states.T @ np.reshape(self._gather @ v, (distinct, -1))
        by_block: Array = sums.reshape(p, self.factors.shape[1], -1).swapaxes(0, 1)
        return by_block.reshape(self.shape[1], *v.shape[1:])

    def squared_norms(self, row_weights: Array) -> Array:
        mass = np.reshape(self._gather.power(2) @ row_weights, (len(self.states), -1))
        norms: Array = mass.T @ self.states**2
        return norms.ravel()


@dataclass(frozen=True, eq=False)
class MaskedMatrix(Matrix):
    """`full` with zeros in the rows that are not kept."""

    full: Matrix
    kept: Mask

    @property
    def shape(self) -> tuple[int, int]:
        return self.full.shape

    def columns(self, index: Index) -> Array:
        columns = self.full.columns(index)
        columns *= self.kept[:, None]
        return columns

    def correlate(self, v: Array) -> Array:
        return self.full.correlate((v.T * self.kept).T)

    def squared_norms(self, row_weights: Array) -> Array:
        return self.full.squared_norms(row_weights * self.kept)
