"""The actor's policy class, and the mixture of its iterates."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pessopt.arrays import Array, Index, Mask
from pessopt.errors import require
from pessopt.logs.encoders import Encoder, TableEncoder, encoder_from_json
from pessopt.logs.states import States, TableStates
from pessopt.policies.base import FeaturePolicy
from pessopt.policies.dictionary import Dictionary
from pessopt.policies.recurring import StateTable
from pessopt.policies.version1 import Version1Policy
from pessopt.policies.weights import dense_from_json, narrowed, softmax, sparse_json


@dataclass(frozen=True, eq=False)
class LogLinearPolicy(FeaturePolicy):
    """π_h(a | x) ∝ logger(a | x)·exp(φ(x, a)·weights[h]), over the actions that are open.

    φ is the dictionary's terms under each action, or with no dictionary the encoder's features.
    The logger is a softmax of φ·imitation, which `table` refines in the states that it lists. An
    array with a single row holds at every step.
    """

    encoder: Encoder
    steps: int
    weights: Array  # (H or 1, d)
    imitation: Array  # (d,)
    offered: Mask  # (H or 1, A): false where the log shows that an action is not taken
    rarest: float = 0.0  # an action that the logger takes more rarely in a state is not open there
    dictionary: Dictionary | None = None
    table: StateTable | None = None
    any_step: bool = False

    @classmethod
    def uniform(cls, encoder: Encoder, horizon: int) -> "LogLinearPolicy":
        weights = np.zeros((horizon, len(encoder.names)))
        return cls(encoder, horizon, weights, weights[0], np.ones((1, len(encoder.actions)), bool))

    @property
    def horizon(self) -> int:
        return self.steps

    @property
    def stationary(self) -> bool:
        planned = 1 if self.table is None else len(self.table.ranks)
        return len(self.weights) == len(self.offered) == planned == 1

    def rule(self, step: int, states: States) -> Array:
        distinct = states.distinct()
        if self.dictionary is None:
            return states.by_row(self.choose(step, distinct))
        assert isinstance(distinct, TableStates)
        listed = None if self.table is None else self.table.states.find(distinct.values)
        return states.by_row(self.choose(step, self.dictionary.expand(distinct), listed))

    def choose(self, step: int, features: States, listed: Index | None = None) -> Array:
        """The probabilities at states given by their φ, and by their places in the table."""
        logger = self.logger(features, listed)
        scores = features.scores(self.weights[step % len(self.weights)])
        return softmax(self.prior(step, features, logger, listed) + scores)

    def logger(self, features: States, listed: Index | None) -> Array:
        shares = softmax(features.masked(features.scores(self.imitation)))
        if self.table is None or listed is None:
            return shares
        return features.restricted(self.table.refined(shares, listed))

    def prior(self, step: int, features: States, logger: Array, listed: Index | None) -> Array:
        """The logarithm of `logger`, and −∞ for the actions that are not open."""
        is_open = np.ones(logger.shape, bool) if features.allowed is None else features.allowed
        is_open = narrowed(is_open, self.offered[step % len(self.offered)])
        is_open = narrowed(is_open, logger >= self.rarest)
        if self.table is not None and listed is not None:
            is_open = self.table.planned(step, is_open, listed)
        return np.where(is_open, np.log(np.maximum(logger, 1e-300)), -np.inf)

    def without_preferences(self) -> "LogLinearPolicy":
        """With a logger that takes every open action equally often."""
        return replace(self, imitation=np.zeros_like(self.imitation), table=None)

    def with_used_terms(self, also: Array | None = None) -> "LogLinearPolicy":
        """Without the terms that have no weight here, nor in `also`."""
        if self.dictionary is None:
            return self
        stacked = np.vstack(
            [self.imitation, self.weights, self.imitation if also is None else also]
        )
        blocks = stacked.reshape(len(stacked), len(self.actions), -1)
        dictionary, terms = self.dictionary.keeping(np.abs(blocks).sum(axis=(0, 1)) > 0)
        stacked = blocks[:-1, :, terms].reshape(len(stacked) - 1, len(self.actions) * len(terms))
        return replace(self, imitation=stacked[0], weights=stacked[1:], dictionary=dictionary)

    def pruned(self, also: Array | None = None) -> "LogLinearPolicy":
        policy = self.with_used_terms(also)
        if (dictionary := policy.dictionary) is None or not isinstance(self.encoder, TableEncoder):
            return self
        used = np.isin(range(len(self.encoder.state_names)), dictionary.columns)
        if self.table is not None:
            used |= self.table.states.telling(self.encoder)
        encoder, kept = self.encoder.keeping(used)
        table = None if self.table is None else self.table.keeping(kept)
        return replace(policy, encoder=encoder, dictionary=dictionary.renumbered(kept), table=table)

    def as_json(self) -> dict[str, Any]:
        return {
            "kind": "log-linear",
            "encoder": self.encoder.as_json(),
            "horizon": self.steps,
            "any_step": self.any_step,
            "dictionary": None if self.dictionary is None else self.dictionary.as_json(),
            "imitation": sparse_json(self.imitation[None]),
            "weights": sparse_json(self.weights),
            "offered": self.offered.tolist(),
            "rarest": self.rarest,
            "table": None if self.table is None else self.table.as_json(),
        }

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> FeaturePolicy:
        if "habits" in saved:
            return Version1Policy.from_json(saved)
        encoder, steps = encoder_from_json(saved["encoder"]), int(saved["horizon"])
        d, n_actions = len(encoder.names), len(encoder.actions)
        dictionary = table = None
        if saved["dictionary"] is not None:
            require(isinstance(encoder, TableEncoder), "only a table has a dictionary")
            width = d // (n_actions + 1)
            dictionary = Dictionary.from_json(saved["dictionary"], width)
            table = saved["table"] and StateTable.from_json(saved["table"], width, n_actions)
            d = n_actions * len(dictionary)
        weights, (imitation,) = (dense_from_json(saved[key], d) for key in ("weights", "imitation"))
        offered = np.array(saved["offered"], bool).reshape(-1, n_actions)
        lengths = {len(weights), len(offered), 1 if table is None else len(table.ranks)}
        require(steps > 0 and lengths <= {1, steps}, "a step is missing")
        rarest, any_step = float(saved["rarest"]), bool(saved["any_step"])
        return cls(encoder, steps, weights, imitation, offered, rarest, dictionary, table, any_step)


class MixturePolicy(FeaturePolicy):
    """Draw one of `components` at the start of each episode, and follow it to the end."""

    def __init__(self, components: Sequence[FeaturePolicy]) -> None:
        self.components = tuple(components)
        self.encoder = components[0].encoder

    @property
    def horizon(self) -> int:
        return self.components[0].horizon

    def pruned(self) -> "MixturePolicy":
        parts = [part for part in self.components if isinstance(part, LogLinearPolicy)]
        if not parts:
            return self
        used = np.sum([np.abs(part.weights).sum(axis=0) for part in parts], axis=0)
        return MixturePolicy([part.pruned(used) for part in parts])

    def draw(self, rng: np.random.Generator) -> FeaturePolicy:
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
        """What all components share is written once."""
        parts = [part.as_json() for part in self.components]
        shared = {
            key: value for key, value in parts[0].items() if all(p[key] == value for p in parts)
        }
        own = [{key: part[key] for key in part if key not in shared} for part in parts]
        return {**shared, "kind": "mixture", "components": own}

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "MixturePolicy":
        shared = {key: value for key, value in saved.items() if key != "components"}
        return cls([LogLinearPolicy.from_json(shared | part) for part in saved["components"]])
