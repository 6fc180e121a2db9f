"""The policy that LSVI returns: greedy in a linear Q less a bonus."""

import base64
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pessopt.arrays import Array, Mask
from pessopt.errors import require
from pessopt.logs.encoders import Encoder, TableEncoder, encoder_from_json
from pessopt.logs.states import States
from pessopt.policies.base import FeaturePolicy
from pessopt.policies.version1 import Version1Policy
from pessopt.policies.weights import dense_from_json, narrowed, sparse_json
from pessopt.problems.bonus import Bonus


def among_open(states: States, q: Array, offered: Mask) -> Array:
    """`q` with −∞ for the actions that are unavailable, or not offered while another is."""
    available = np.ones(q.shape, bool) if states.allowed is None else states.allowed
    return np.where(narrowed(available, offered), q, -np.inf)


def lower_q(states: States, weights: Array, bonus: Bonus | None, allowed: Mask) -> Array:
    """φ·w − Γ(φ) as (m, A), and −∞ for the actions that are not allowed."""
    q = among_open(states, states.scores(weights), allowed)
    if bonus is not None:
        from pessopt.solvers.bonus import upper_bounds

        distinct = states.distinct()
        m = distinct.shape[0]
        for action in np.flatnonzero(np.isfinite(q).any(axis=0)):
            rows = distinct.chosen(np.full(m, action), np.ones(m, bool)).dense()
            q[:, action] -= states.by_row(upper_bounds(bonus, rows))
    return q


@dataclass(frozen=True, eq=False)
class GreedyPolicy(FeaturePolicy):
    """Takes the allowed action of largest φ·w_h − Γ_h(φ), sharing exact ties equally.

    That action also maximises the clipped Q, whose own ties would hide what the log does say.
    """

    encoder: Encoder
    weights: Array  # (H, d)
    bonuses: tuple[Bonus | None, ...]
    allowed: Mask  # (H, A)
    later: Version1Policy | None = None  # in a file of version 1, acts at any steps after these H

    @property
    def horizon(self) -> int:
        return len(self.weights) if self.later is None else self.later.horizon

    def rule(self, step: int, states: States) -> Array:
        if self.later is not None and step >= len(self.weights):
            return self.later.rule(step, states)
        q = lower_q(states, self.weights[step], self.bonuses[step], self.allowed[step])
        best = q == q.max(axis=1, keepdims=True)
        probabilities: Array = best / best.sum(axis=1, keepdims=True)
        return probabilities

    def pruned(self) -> "GreedyPolicy":
        """The same policy, knowing only the columns and labels that it uses. A bonus uses all."""
        if not isinstance(self.encoder, TableEncoder) or any(self.bonuses):
            return self
        blocks = self.weights.reshape(len(self.weights), len(self.actions) + 1, -1)
        encoder, kept = self.encoder.keeping(np.abs(blocks).sum(axis=(0, 1)) > 0)
        return replace(self, encoder=encoder, weights=blocks[:, :, kept].reshape(len(blocks), -1))

    def as_json(self) -> dict[str, Any]:
        return {
            "kind": "greedy",
            "encoder": self.encoder.as_json(),
            "weights": sparse_json(self.weights),
            "allowed": self.allowed.tolist(),
            "later": self.later and self.later.as_json(),
            "bonuses": [bonus and _bonus_json(bonus) for bonus in self.bonuses],
        }

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "GreedyPolicy":
        encoder = encoder_from_json(saved["encoder"])
        d = len(encoder.names)
        weights = dense_from_json(saved["weights"], d)
        bonuses = tuple(bonus and _bonus_from_json(bonus, d) for bonus in saved["bonuses"])
        allowed = np.array(saved["allowed"], bool).reshape(len(weights), len(encoder.actions))
        require(len(bonuses) == len(weights), "a step has no bonus")
        require(allowed.any(axis=1).all(), "a step allows no action")
        later = saved["later"] and Version1Policy.from_json(saved["later"])
        return cls(encoder, weights, bonuses, allowed, later)


def _bonus_json(bonus: Bonus) -> dict[str, Any]:
    return {
        "reading": bonus.reading,
        "alpha": bonus.alpha,
        "size": bonus.size,
        "floor": bonus.regulariser,
        "factor": base64.b64encode(bonus.factor.astype("<f8").tobytes()).decode(),
    }


def _bonus_from_json(saved: dict[str, Any], d: int) -> Bonus:
    factor = np.frombuffer(base64.b64decode(saved["factor"]), "<f8").reshape(-1, d)
    return Bonus(factor, saved["floor"], saved["alpha"], saved["size"], saved["reading"])
