"""The log-linear policy of format version 1, which release 0.1.0 saved."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pessopt.arrays import Array, Mask
from pessopt.errors import require
from pessopt.logs.encoders import Encoder, encoder_from_json
from pessopt.logs.states import States, TableStates
from pessopt.policies.base import FeaturePolicy
from pessopt.policies.recurring import RecurringStates
from pessopt.policies.weights import dense_from_json, softmax


@dataclass(frozen=True, eq=False)
class Version1Policy(FeaturePolicy):
    """π_h(a | x) ∝ logger(a | x)^lean[h] · exp(φ(x, a)·weights[h]), over the offered actions.

    The logger is a softmax of φ·imitation, counted as `strength` visits beside a recurring state's
    own `counts`. A thin action never gets more probability than the logger alone would give it.
    """

    encoder: Encoder
    weights: Array  # (H, d)
    imitation: Array  # (d,)
    recurring: RecurringStates
    counts: Array  # (M, A)
    strength: float
    lean: Array  # (H,)
    offered: Mask  # (H, A)
    thin: Mask  # (H, A)
    saved: dict[str, Any]

    @property
    def horizon(self) -> int:
        return len(self.weights)

    def rule(self, step: int, states: States) -> Array:
        return states.restricted(states.by_row(self._at(step, states.distinct())))

    def _at(self, step: int, states: States) -> Array:
        logger = states.scores(self.imitation)
        if len(self.recurring) and isinstance(states, TableStates):
            counts = np.pad(self.counts, ((0, 1), (0, 0)))[self.recurring.find(states.values)]
            logger = np.log(np.maximum(counts + self.strength * softmax(logger), 1e-300))
        leaning = self.lean[step] * np.where(self.offered[step], logger, -np.inf)
        scores, thin = leaning + states.scores(self.weights[step]), self.thin[step]
        capped = np.minimum(softmax(scores), softmax(leaning)) * thin
        rest = np.maximum(1 - capped.sum(axis=1, keepdims=True), 0)
        probabilities: Array = capped + rest * softmax(np.where(thin, -np.inf, scores))
        return probabilities

    def as_json(self) -> dict[str, Any]:
        return self.saved

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "Version1Policy":
        encoder, logger = encoder_from_json(saved["encoder"]), saved["habits"]
        d, n_actions = len(encoder.names), len(encoder.actions)
        weights = dense_from_json(saved["weights"], d)
        states = dense_from_json(logger["states"], d // (n_actions + 1))
        counts = np.array(logger["counts"], float).reshape(len(states), n_actions)
        lean = np.array(saved["lean"], float).reshape(len(weights))
        offered, thin = (
            np.array(saved[key], bool).reshape(len(weights), n_actions)
            for key in ("allowed", "thin")
        )
        require(logger["strength"] > 0 and (counts >= 0).all(), "a count is negative")
        require((offered & ~thin).any(axis=1).all() and (lean > 0).all(), "a step has no action")
        imitation = dense_from_json([logger["weights"]], d)[0]
        parts = RecurringStates(states), counts, logger["strength"], lean, offered, thin
        return cls(encoder, weights, imitation, *parts, saved)
