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
VERSION = 2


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
        saved = {"format": FORMAT, **self.as_json(), "version": VERSION}
        write_text(path, json.dumps(saved, allow_nan=False) + "\n")


class FeaturePolicy(Policy):
    """A policy over H steps that sees states through a feature map."""

    encoder: Encoder
    any_step: bool = False  # it was learned with a discount, and also acts past its horizon

    @property
    def stationary(self) -> bool:
        """Whether it is known to be the same at every step."""
        return False

    @property
    @abstractmethod
    def horizon(self) -> int: ...

    @abstractmethod
    def rule(self, step: int, states: States) -> Array:
        """The probabilities at states that are already encoded."""

    def pruned(self) -> "FeaturePolicy":
        """The same policy, knowing only the columns and labels that it uses."""
        return self

    @property
    def actions(self) -> Sequence[Label]:
        return self.encoder.actions

    def probabilities(self, step: int, states: Any) -> Array:
        valid = step >= 0 and (self.any_step or step < self.horizon)
        last = "or more" if self.any_step else f"to {self.horizon - 1}"
        require(valid, f"step is {step}; give 0 {last}")
        return self.rule(step, self.encoder.encode(states))
