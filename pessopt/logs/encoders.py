"""Feature maps: what turns a user's states into `States`. A policy carries and saves its own."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pessopt.errors import require
from pessopt.logs.states import ArrayStates, States

Label = str | int | float


class Encoder(ABC):
    names: Sequence[str]  # one for each feature
    actions: Sequence[Label]

    @abstractmethod
    def encode(self, states: Any) -> States: ...

    @abstractmethod
    def as_json(self) -> dict[str, Any]:
        """A JSON object with a "kind", which `encoder_from_json` restores."""


@dataclass(frozen=True)
class ArrayEncoder(Encoder):
    """States arrive as their features, an (m, A, d) array."""

    names: Sequence[str]
    actions: Sequence[Label]

    def encode(self, states: Any) -> States:
        features = np.asarray(states, dtype=np.float64)
        expected = (len(self.actions), len(self.names))
        require(
            features.shape[1:] == expected,
            f"states have shape {features.shape}; give (m, {expected[0]}, {expected[1]}) features",
        )
        return ArrayStates(features)

    def as_json(self) -> dict[str, Any]:
        return {"kind": "array", "names": list(self.names), "actions": list(self.actions)}


def encoder_from_json(saved: dict[str, Any]) -> Encoder:
    require(saved["kind"] == "array", f"unknown feature map {saved['kind']!r}; upgrade pessopt")
    return ArrayEncoder(tuple(saved["names"]), tuple(saved["actions"]))
