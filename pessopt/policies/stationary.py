"""One action for each labelled state, at every step."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from pessopt.arrays import Array, Index
from pessopt.errors import require
from pessopt.logs.cells import Label
from pessopt.logs.features import match_labels
from pessopt.logs.tables import Table, read_table
from pessopt.policies.base import Policy
from pessopt.progress import logger


class StationaryPolicy(Policy, dict[Label, Label]):
    """A dictionary from state to action. A state that the log lacked takes `otherwise`."""

    def __init__(
        self,
        rule: Mapping[Label, Label],
        actions: Sequence[Label],
        otherwise: Label,
        column: str = "state",
    ) -> None:
        super().__init__(rule)
        self._actions, self.otherwise, self.column = list(actions), otherwise, column
        require({*rule.values(), otherwise} <= set(actions), "a chosen action is not in `actions`")

    @property
    def actions(self) -> Sequence[Label]:
        return self._actions

    def probabilities(self, step: int, states: Any) -> Array:
        """`states` is a list of labels, or a table with the log's state column."""
        listed = not isinstance(states, Table | Mapping) and np.ndim(states) == 1
        table = read_table({self.column: states} if listed else states)
        (codes,), labels = table.labels(table.column(self.column))
        return np.equal.outer(self._choices(labels)[codes], range(len(self.actions))).astype(float)

    def _choices(self, states: Sequence[Label]) -> Index:
        found = match_labels(states, list(self))
        if unknown := [state for state, at in zip(states, found, strict=True) if at < 0]:
            logger.warning(
                "%d states, such as %r, were not in the log; they take its commonest action, %r",
                len(unknown), unknown[0], self.otherwise,
            )  # fmt: skip
        position = {action: a for a, action in enumerate(self.actions)}
        return np.array([position[action] for action in (*self.values(), self.otherwise)])[found]

    def as_json(self) -> dict[str, Any]:
        # Two lists, because the keys of a JSON object would turn numbers into text.
        return {
            "kind": "stationary",
            "column": self.column,
            "actions": self._actions,
            "otherwise": self.otherwise,
            "states": list(self),
            "chosen": list(self.values()),
        }

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "StationaryPolicy":
        rule = dict(zip(saved["states"], saved["chosen"], strict=True))
        return cls(rule, saved["actions"], saved["otherwise"], str(saved["column"]))
