"""Weights as probabilities, and as JSON."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pessopt.arrays import Array, Mask
from pessopt.errors import require


def softmax(scores: Array) -> Array:
    scores = np.asfortranarray(scores)  # NumPy is slow to reduce along short rows
    odds = np.exp(scores - scores.max(axis=1, keepdims=True))
    probabilities: Array = odds / odds.sum(axis=1, keepdims=True)
    return probabilities


def narrowed(actions: Mask, preferred: Mask) -> Mask:
    """Those of each row's actions that are preferred, or all of them if none is."""
    if preferred.all():
        return actions
    both = actions & preferred
    return np.where(both.any(axis=1, keepdims=True), both, actions)


def sparse_json(weights: Array) -> list[dict[str, Any]]:
    """Each row as its positions and nonzero values."""
    return [{"features": np.flatnonzero(w).tolist(), "values": w[w != 0].tolist()} for w in weights]


def dense_from_json(steps: Sequence[dict[str, Any]], n_features: int) -> Array:
    weights = np.zeros((len(steps), n_features))
    for w, step in zip(weights, steps, strict=True):
        w[step["features"]] = step["values"]
    require(np.isfinite(weights).all(), "a weight is not finite")
    return weights
