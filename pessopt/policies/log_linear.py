"""The actor's policy class, and the mixture of its iterates."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pessopt.arrays import Array, Mask
from pessopt.errors import require
from pessopt.logs.encoders import Encoder, encoder_from_json
from pessopt.logs.states import States
from pessopt.policies.base import FeaturePolicy


def softmax(scores: Array) -> Array:
    odds = np.exp(scores - scores.max(axis=1, keepdims=True))
    probabilities: Array = odds / odds.sum(axis=1, keepdims=True)
    return probabilities


def sparse_json(weights: Array) -> list[dict[str, Any]]:
    """(H, d) weights as each step's positions and nonzero values."""
    return [{"features": np.flatnonzero(w).tolist(), "values": w[w != 0].tolist()} for w in weights]


def dense_from_json(steps: Sequence[dict[str, Any]], n_features: int) -> Array:
    weights = np.zeros((len(steps), n_features))
    for w, step in zip(weights, steps, strict=True):
        w[step["features"]] = step["values"]
    require(np.isfinite(weights).all(), "a weight is not finite")
    return weights


@dataclass(frozen=True, eq=False)
class LogLinearPolicy(FeaturePolicy):
    """π_h(a | x) ∝ exp(φ(x, a)·weights[h]) over the actions allowed at step h."""

    encoder: Encoder
    weights: Array  # (H, d)
    allowed: Mask  # (H, A)

    @property
    def horizon(self) -> int:
        return len(self.weights)

    def rule(self, step: int, states: States) -> Array:
        return softmax(np.where(self.allowed[step], states.scores(self.weights[step]), -np.inf))

    def as_json(self) -> dict[str, Any]:
        return {
            "kind": "log-linear",
            "encoder": self.encoder.as_json(),
            "weights": sparse_json(self.weights),
            "allowed": self.allowed.tolist(),
        }

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "LogLinearPolicy":
        encoder = encoder_from_json(saved["encoder"])
        weights = dense_from_json(saved["weights"], len(encoder.names))
        allowed = np.array(saved["allowed"], bool).reshape(len(weights), len(encoder.actions))
        require(allowed.any(axis=1).all(), "a step allows no action")
        return cls(encoder, weights, allowed)


class MixturePolicy(FeaturePolicy):
    """Draw one of `components` at the start of each episode, and follow it to the end."""

    def __init__(self, components: Sequence[LogLinearPolicy]) -> None:
        self.components = tuple(components)
        self.encoder = components[0].encoder

    @property
    def horizon(self) -> int:
        return self.components[0].horizon

    def draw(self, rng: np.random.Generator) -> LogLinearPolicy:
        return self.components[rng.integers(len(self.components))]

    def rule(self, step: int, states: States) -> Array:
        # After the first step the action's law depends on the episode so far, not the state alone.
        require(
            step == 0,
            "a mixture follows one component for a whole episode; "
            "call policy.draw(rng) at its start, or use policy.components",
        )
        mean: Array = np.mean([part.rule(0, states) for part in self.components], axis=0)
        return mean

    def as_json(self) -> dict[str, Any]:
        parts = [part.as_json() for part in self.components]
        encoders = [part.pop("encoder") for part in parts]
        return {"kind": "mixture", "encoder": encoders[0], "components": parts}

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "MixturePolicy":
        shared = {"encoder": saved["encoder"]}
        return cls([LogLinearPolicy.from_json(part | shared) for part in saved["components"]])
