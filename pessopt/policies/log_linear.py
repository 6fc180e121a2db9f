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
from pessopt.policies.habits import Habits
from pessopt.policies.weights import dense_from_json, softmax, sparse_json


@dataclass(frozen=True, eq=False)
class LogLinearPolicy(FeaturePolicy):
    """π_h(a | x) ∝ habits(a | x)^lean[h] · exp(φ(x, a)·weights[h]), over the allowed actions.

    A thin action never gets more probability than the habits alone would give it.
    """

    encoder: Encoder
    weights: Array  # (H, d)
    habits: Habits
    lean: Array  # (H,): above 1, the logger's usual actions become more usual still
    allowed: Mask  # (H, A)
    thin: Mask  # (H, A)

    @classmethod
    def uniform(cls, encoder: Encoder, horizon: int) -> "LogLinearPolicy":
        weights = np.zeros((horizon, len(encoder.names)))
        allowed = np.ones((horizon, len(encoder.actions)), bool)
        return cls(encoder, weights, Habits(weights[0]), np.ones(horizon), allowed, ~allowed)

    @property
    def horizon(self) -> int:
        return len(self.weights)

    def rule(self, step: int, states: States) -> Array:
        return states.by_row(self._at(step, states.distinct()))

    def _at(self, step: int, states: States) -> Array:
        prior = np.where(self.allowed[step], self.habits.log_probabilities(states), -np.inf)
        leaning = self.lean[step] * prior
        scores = leaning + states.scores(self.weights[step])
        if not (thin := self.thin[step]).any():
            return softmax(scores)
        capped = np.minimum(softmax(scores), softmax(leaning)) * thin
        rest = np.maximum(1 - capped.sum(axis=1, keepdims=True), 0)
        probabilities: Array = capped + rest * softmax(np.where(thin, -np.inf, scores))
        return probabilities

    def as_json(self) -> dict[str, Any]:
        return {
            "kind": "log-linear",
            "encoder": self.encoder.as_json(),
            "habits": self.habits.as_json(),
            "weights": sparse_json(self.weights),
            "lean": self.lean.tolist(),
            "allowed": self.allowed.tolist(),
            "thin": self.thin.tolist(),
        }

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "LogLinearPolicy":
        encoder = encoder_from_json(saved["encoder"])
        weights = dense_from_json(saved["weights"], len(encoder.names))
        shape = (len(weights), len(encoder.actions))
        lean = np.array(saved["lean"], float).reshape(len(weights))
        allowed, thin = (np.array(saved[key], bool).reshape(shape) for key in ("allowed", "thin"))
        require((allowed & ~thin).any(axis=1).all() and (lean > 0).all(), "a step has no action")
        return cls(
            encoder, weights, Habits.from_json(saved["habits"], encoder), lean, allowed, thin
        )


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
        shared = [{key: part.pop(key) for key in ("encoder", "habits")} for part in parts]
        return {"kind": "mixture", **shared[0], "components": parts}

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "MixturePolicy":
        shared = {"encoder": saved["encoder"], "habits": saved["habits"]}
        return cls([LogLinearPolicy.from_json(part | shared) for part in saved["components"]])
