"""Features centred under the logger: φ(x, a) − φ̄(x), which only the choice of action moves."""

from functools import cache, cached_property
from typing import Any

import numpy as np
from scipy import sparse

from pessopt.arrays import Array, Index
from pessopt.evaluation.states import pick
from pessopt.logs.states import ArrayStates, States
from pessopt.policies.dictionary import TermStates

RIDGE = 1.0  # one row's worth of a unit feature: a term seen once cannot take a large weight


def mixed(features: States, support: Index, shares: Array) -> sparse.csc_array:
    """(states, support): Σₐ shares[x, a]·φ(x, a), on these features."""
    if not isinstance(features, TermStates):
        return sparse.csc_array(features.averaged(shares).columns(support))
    action, term = np.divmod(support, features.terms.shape[1])
    columns = features.by_column[:, term]
    columns.data = columns.data * shares[columns.indices, action.repeat(np.diff(columns.indptr))]
    return columns


def taken(features: States, positions: Index) -> States:
    """The states at these sorted positions."""
    if len(positions) == features.shape[0]:
        return features
    return (
        features.take(positions) if isinstance(features, TermStates) else pick(features, positions)
    )


def cross(left: Any, right: Any) -> Array:
    """leftᵀ·right for sparse matrices. BLAS is about a hundred times quicker an entry."""
    n = max(left.shape[0], 1)
    if 100 * left.nnz * right.nnz <= n**2 * left.shape[1] * right.shape[1]:
        return np.asarray((left.T @ right).toarray())
    left, right = left.tocsr(), right.tocsr()
    blocks = (slice(first, first + 8192) for first in range(0, n, 8192))
    return np.asarray(sum(left[rows].toarray().T @ right[rows].toarray() for rows in blocks))


def centred_scores(features: States, logger: Array, w: Array) -> Array:
    """(states, A): each action's advantage over the logger."""
    scores = features.scores(w)
    return np.asarray(scores - np.einsum("xa,xa->x", scores, logger)[:, None])


class Centred:
    """The matrix Z with a row φ(x, a) − φ̄(x) for each of `visits[x, a]`, never built."""

    def __init__(
        self, features: States, logger: Array, visits: Array, ridge: float | None = None
    ) -> None:
        self.features, self.logger, self.visits, self._ridge = features, logger, visits, ridge
        self.gram_column = cache(self._gram_column)

    def correlate(self, totals: Array) -> Array:
        """Zᵀy, from the totals of y by state and action."""
        return self.features.total(totals - self.logger * totals.sum(axis=1, keepdims=True))

    @cached_property
    def norms(self) -> Array:
        """The diagonal of ZᵀZ, ridge included."""
        return self._squares + self.ridge

    @cached_property
    def ridge(self) -> Array:
        if self._ridge is not None:
            return np.asarray(self._ridge * self.visits.sum() * (self._squares > 0))
        unit = (
            1.0
            if isinstance(self.features, TermStates)
            else self._squares / max(self.visits.sum(), 1)
        )
        return np.asarray(RIDGE * unit * (self._squares > 0))

    @cached_property
    def _squares(self) -> Array:
        visits, logger, features = self.visits, self.logger, self.features
        if isinstance(features, TermStates):
            others = visits.sum(axis=1, keepdims=True) - visits
            spread = visits * (1 - logger) ** 2 + others * logger**2
            return np.asarray(features.terms.power(2).T @ spread).T.ravel()
        assert isinstance(features, ArrayStates)
        squares, sizes = np.zeros((2, features.shape[2]))
        state, action = np.nonzero(visits)
        for part in np.array_split(np.arange(len(state)), 1 + len(state) // 256):
            x, a = state[part], action[part]
            taken = features.features[x, a].astype(np.float64)
            squares += (
                visits[x, a]
                @ (taken - np.einsum("xa,xaj->xj", logger[x], features.features[x])) ** 2
            )
            sizes += visits[x, a] @ taken**2
        return np.where(squares > 1e-20 * sizes, squares, 0.0)  # the rest is rounding

    def _gram_column(self, j: int) -> Array:
        features = self.features
        if isinstance(features, TermStates):  # only the states in which the term is not 0 matter
            action, term = divmod(j, features.terms.shape[1])
            entries = slice(*features.by_column.indptr[term : term + 2])
            states, values = features.by_column.indices[entries], features.by_column.data[entries]
            logger = self.logger[states]
            totals = (np.arange(features.n_actions) == action) - logger[:, action, None]
            totals *= self.visits[states] * values[:, None]
            totals -= logger * totals.sum(axis=1, keepdims=True)
            column: Array = (features.terms[states].T @ totals).T.ravel()
        else:
            only = np.eye(1, len(self.norms), j)[0]
            column = self.correlate(self.visits * centred_scores(features, self.logger, only))
        column[j] += self.ridge[j]
        return column
