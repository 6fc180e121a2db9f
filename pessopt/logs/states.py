"""A batch of states, seen through the feature map φ."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pessopt.arrays import Array, Index, Mask
from pessopt.problems.matrix import AveragedMatrix, DenseMatrix, Matrix, ProductMatrix


def restricted(probabilities: Array, allowed: Mask | None) -> Array:
    """The probabilities rescaled over the allowed actions, or even if those have none."""
    if allowed is None:
        return probabilities
    shares = probabilities * allowed
    shares = np.where(shares.any(axis=1, keepdims=True), shares, allowed)
    return np.asarray(shares / shares.sum(axis=1, keepdims=True))


class States(ABC):
    """m states, each with a feature vector for each of A actions."""

    @property
    @abstractmethod
    def shape(self) -> tuple[int, int, int]:
        """(m, A, d)."""

    @property
    @abstractmethod
    def allowed(self) -> Mask | None:
        """(m, A): false where an action is unavailable. None if all are available everywhere."""

    def masked(self, scores: Array) -> Array:
        """(m, A) scores with −∞ for unavailable actions, ready for a softmax or an argmax."""
        allowed = self.allowed
        return scores if allowed is None else np.where(allowed, scores, -np.inf)

    def restricted(self, probabilities: Array) -> Array:
        return restricted(probabilities, self.allowed)

    @abstractmethod
    def scores(self, w: Array) -> Array:
        """φ(x, a)·w, as (m, A)."""

    @abstractmethod
    def averaged(self, weights: Array) -> Matrix:
        """Rows Σₐ weights[i, a]·φ(xᵢ, a)."""

    def distinct(self) -> "States":
        """Each state once, where repeats are known. `by_row` spreads results back."""
        return self

    def by_row(self, results: NDArray[Any]) -> NDArray[Any]:
        return results

    def total(self, weights: Array) -> Array:
        """Σᵢ Σₐ weights[i, a]·φ(xᵢ, a)."""
        return self.averaged(weights).correlate(np.ones(len(weights)))

    def chosen(self, actions: Index, present: Mask) -> Matrix:
        """Rows φ(xᵢ, actions[i]), and zeros where not present."""
        return self.averaged(np.eye(self.shape[1])[actions] * present[:, None])


@dataclass(frozen=True, eq=False)
class ArrayStates(States):
    features: Array  # (m, A, d)
    available: Mask | None = None  # (m, A)

    @property
    def allowed(self) -> Mask | None:
        return self.available

    @property
    def shape(self) -> tuple[int, int, int]:
        m, actions, d = self.features.shape
        return m, actions, d

    def scores(self, w: Array) -> Array:
        support = np.flatnonzero(w)
        if len(support) > len(w) // 16:
            return self.features @ w
        return self.features[:, :, support] @ w[support]

    def averaged(self, weights: Array) -> Matrix:
        return AveragedMatrix(self.features, weights)

    def chosen(self, actions: Index, present: Mask) -> Matrix:
        rows = self.features[np.arange(len(actions)), actions].astype(np.float64, copy=False)
        rows[~present] = 0.0
        return DenseMatrix(rows)


@dataclass(frozen=True, eq=False)
class TableStates(States):
    """φ is A + 1 blocks of the state's p values: one shared, then one for each action.

    The first value is the constant 1, which gives the intercept and the action indicators.
    """

    values: Array  # (U, p)
    n_actions: int
    index: Index | None = None  # (m,) into `values`; None if the states are listed one by one
    frame: Callable[[], Any] | None = None  # makes a DataFrame of the columns behind `values`
    available: Mask | None = None  # (U, A)

    @property
    def allowed(self) -> Mask | None:
        return None if self.available is None else self.by_row(self.available)

    @property
    def shape(self) -> tuple[int, int, int]:
        m = len(self.values if self.index is None else self.index)
        return m, self.n_actions, (self.n_actions + 1) * self.values.shape[1]

    def scores(self, w: Array) -> Array:
        blocks = w.reshape(self.n_actions + 1, -1)
        return self.by_row(self.values @ (blocks[0] + blocks[1:]).T)

    def distinct(self) -> States:
        return replace(self, index=None)

    def by_row(self, results: NDArray[Any]) -> NDArray[Any]:
        return results if self.index is None else results[self.index]

    def averaged(self, weights: Array) -> Matrix:
        factors = np.column_stack([weights.sum(axis=1), weights])
        return ProductMatrix(self.values, factors, self.index)

    def total(self, weights: Array) -> Array:
        if self.index is not None:
            return super().total(weights)
        by_action = weights.T @ self.values
        return np.concatenate([by_action.sum(axis=0), by_action.ravel()])
