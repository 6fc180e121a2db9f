"""The states that a policy lists one by one, and what it knows of each."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from pessopt.arrays import Array, Index, Mask
from pessopt.errors import require
from pessopt.logs.encoders import TableEncoder
from pessopt.logs.features import Indicators
from pessopt.policies.weights import dense_from_json, sparse_json

if TYPE_CHECKING:
    from scipy.spatial import KDTree

_SAME_STATE = 1e-5  # in scaled columns: a state survives being printed and read again


@dataclass(frozen=True, eq=False)
class RecurringStates:
    values: Array  # (M, p), as the encoder gives them

    def __len__(self) -> int:
        return len(self.values)

    @cached_property
    def _index(self) -> tuple[Array, "KDTree[None, None]"]:
        from scipy.spatial import KDTree

        projection = np.random.default_rng(0).normal(size=(self.values.shape[1], 6))
        return projection, KDTree(self.values @ projection)

    def find(self, values: Array) -> Index:
        """Each row's position in the list, or M if it is not there."""
        projection, tree = self._index
        reach = _SAME_STATE * np.sqrt(projection.size)
        return np.asarray(tree.query(values @ projection, distance_upper_bound=reach)[1])

    def telling(self, encoder: TableEncoder) -> Mask:
        """The values needed to recognise these states: all but the labels that none of them has."""
        labels = [
            isinstance(transform, Indicators) and not transform.skipped
            for transform in encoder.transforms
            for _ in transform.names
        ]
        return np.asarray(self.values.any(axis=0) | ~np.array([False, *labels]))


@dataclass(frozen=True, eq=False)
class StateTable:
    """`counts` and `ranks` have a last row of zeros, which stands for every other state."""

    states: RecurringStates
    counts: Array  # (M + 1, A): the logger's actions, in units of the weight of its softmax
    ranks: NDArray[Any]  # (H or 1, M + 1, A): a planner's order of preference, the highest first

    def refined(self, shares: Array, listed: Index) -> Array:
        blend = shares + self.counts[listed]
        return np.asarray(blend / blend.sum(axis=1, keepdims=True))

    def planned(self, step: int, is_open: Mask, listed: Index) -> Mask:
        """The open actions of the highest rank."""
        ranks = np.where(is_open, self.ranks[step % len(self.ranks)][listed], -1)
        return np.asarray(ranks == ranks.max(axis=1, keepdims=True))

    def keeping(self, columns: Index) -> "StateTable":
        return replace(self, states=RecurringStates(self.states.values[:, columns]))

    def as_json(self) -> dict[str, Any]:
        """Each step's ranks are written as their changes from the step before."""
        return {
            "states": sparse_json(self.states.values),
            "counts": sparse_json(self.counts.reshape(1, -1)),
            "ranks": sparse_json(
                np.diff(self.ranks, axis=0, prepend=0).reshape(len(self.ranks), -1)
            ),
        }

    @classmethod
    def from_json(cls, saved: dict[str, Any], width: int, n_actions: int) -> "StateTable":
        states = RecurringStates(dense_from_json(saved["states"], width))
        shape = (len(states) + 1, n_actions)
        (counts,), changes = (
            dense_from_json(saved[key], shape[0] * n_actions).reshape(-1, *shape)
            for key in ("counts", "ranks")
        )
        ranks = changes.cumsum(axis=0)
        require((counts >= 0).all() and (ranks >= 0).all(), "a count or a rank is negative")
        return cls(states, counts, ranks)
