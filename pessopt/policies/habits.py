"""A model of the logged behaviour, on which learned policies are built."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from pessopt.arrays import Array
from pessopt.errors import require
from pessopt.logs.encoders import Encoder
from pessopt.logs.states import States, TableStates
from pessopt.policies.weights import dense_from_json, softmax, sparse_json

if TYPE_CHECKING:
    from scipy.spatial import KDTree

_SAME_STATE = 1e-5  # in scaled columns: a state survives being printed and read again


@dataclass(frozen=True, eq=False)
class Habits:
    """A softmax of φ·weights, counted as `strength` visits beside each remembered state's own.

    Only table logs whose states recur are remembered. There a linear rule alone can be far from
    what the logger did.
    """

    weights: Array  # (d,)
    states: Array = field(default_factory=lambda: np.zeros((0, 0)))  # (M, p) scaled columns
    counts: Array = field(default_factory=lambda: np.zeros((0, 0)))  # (M, A)
    strength: float = 1.0

    @cached_property
    def _index(self) -> tuple[Array, "KDTree[None, None]"]:
        from scipy.spatial import KDTree

        projection = np.random.default_rng(0).normal(size=(self.states.shape[1], 6))
        return projection, KDTree(self.states @ projection)

    def log_probabilities(self, states: States) -> Array:
        """Up to a constant in each row."""
        scores = states.scores(self.weights)
        if not len(self.states) or not isinstance(states, TableStates):
            return scores
        projection, tree = self._index
        reach = _SAME_STATE * np.sqrt(projection.size)
        found = np.asarray(tree.query(states.values @ projection, distance_upper_bound=reach)[1])
        counts = np.vstack([self.counts, np.zeros(states.n_actions)])[states.by_row(found)]
        blend: Array = np.log(np.maximum(counts + self.strength * softmax(scores), 1e-300))
        return blend

    def as_json(self) -> dict[str, Any]:
        return {
            "weights": sparse_json(self.weights[None])[0],
            "states": sparse_json(self.states),
            "counts": self.counts.tolist(),
            "strength": self.strength,
        }

    @classmethod
    def from_json(cls, saved: dict[str, Any], encoder: Encoder) -> "Habits":
        d, n_actions = len(encoder.names), len(encoder.actions)
        states = dense_from_json(saved["states"], d // (n_actions + 1))
        counts = np.array(saved["counts"], float).reshape(len(states), n_actions)
        require(saved["strength"] > 0 and (counts >= 0).all(), "a count is negative")
        return cls(dense_from_json([saved["weights"]], d)[0], states, counts, saved["strength"])
