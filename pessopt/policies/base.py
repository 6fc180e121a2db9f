"""What every policy offers."""

import json
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from pessopt.arrays import Array
from pessopt.errors import require
from pessopt.files import FilePath, write_text
from pessopt.logs.encoders import Encoder, Label
from pessopt.logs.states import States

FORMAT = "pessopt-policy"
VERSION = 1


class Policy(ABC):
    @property
    @abstractmethod
    def actions(self) -> Sequence[Label]: ...

    @abstractmethod
    def probabilities(self, step: int, states: Any) -> Array:
        """(m, A), in the order of `actions`. Steps count from 0."""

    @abstractmethod
    def as_json(self) -> dict[str, Any]:
        """A JSON object whose "kind" names its reader in `pessopt.policies.storage`."""

    def save(self, path: FilePath) -> None:
        saved = {"format": FORMAT, "version": VERSION, **self.as_json()}
        write_text(path, json.dumps(saved, indent=1, allow_nan=False) + "\n")


class FeaturePolicy(Policy):
    """A policy over H steps that sees states through a feature map."""

    encoder: Encoder

    @property
    @abstractmethod
    def horizon(self) -> int: ...

    @abstractmethod
    def rule(self, step: int, states: States) -> Array:
        """The probabilities at states that are already encoded."""

    @property
    def actions(self) -> Sequence[Label]:
        return self.encoder.actions

    def probabilities(self, step: int, states: Any) -> Array:
        require(0 <= step < self.horizon, f"step is {step}; give 0 to {self.horizon - 1}")
        return self.rule(step, self.encoder.encode(states))
