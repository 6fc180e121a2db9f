"""One action for each labelled state, at every step."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from pessopt.arrays import Array, Index
from pessopt.errors import require
from pessopt.files import FilePath
from pessopt.logs.availability import read_allowed
from pessopt.logs.cells import Label, match_labels
from pessopt.logs.states import restricted
from pessopt.logs.tables import Table, is_path, read_table
from pessopt.policies.base import Policy
from pessopt.progress import logger


class StationaryPolicy(Policy, dict[Label, Label]):
    """A dictionary from state to action. A state that it does not list takes `otherwise`.

    The `unsaved` states take `otherwise` too, so a file can leave them out and change nothing.
    """

    def __init__(
        self,
        rule: Mapping[Label, Label],
        actions: Sequence[Label],
        otherwise: Label,
        column: str = "state",
        unsaved: Iterable[Label] = (),
    ) -> None:
        super().__init__(rule)
        self._actions, self.otherwise, self.column = list(actions), otherwise, column
        self._unsaved = set(unsaved)
        require({*rule.values(), otherwise} <= set(actions), "a chosen action is not in `actions`")

    def __missing__(self, state: Label) -> Label:
        return self.otherwise

    @property
    def actions(self) -> Sequence[Label]:
        return self._actions

    def probabilities(self, step: int, states: Any) -> Array:
        """`states` is a list of labels, or a table with the log's state column."""
        is_table = isinstance(states, Table | Mapping) or is_path(states)
        listed = not is_table and (isinstance(states, list) or np.ndim(states) == 1)
        table = read_table({self.column: states} if listed else states)
        codes, labels = table.distinct(table.column(self.column))
        chosen = np.equal.outer(self._choices(labels)[codes], range(len(self.actions)))
        return restricted(chosen.astype(float), read_allowed(table, self.actions))

    def _choices(self, states: Sequence[Label]) -> Index:
        """Each state's action, and last that of a blank."""
        found = match_labels(states, list(self))
        if unknown := [state for state, at in zip(states, found, strict=True) if at < 0]:
            logger.warning(
                "%d states, such as %r, are not in the policy; they take the commonest action, %r",
                len(unknown), unknown[0], self.otherwise,
            )  # fmt: skip
        position = {action: a for a, action in enumerate(self.actions)}
        listed = np.array([position[action] for action in (*self.values(), self.otherwise)])
        return listed[[*found, -1]]

    def _saved(self) -> dict[Label, Label]:
        return {s: a for s, a in self.items() if s not in self._unsaved or a != self.otherwise}

    def save(self, path: FilePath) -> None:
        super().save(path)
        logger.warning("%s holds the labels of %d of the log's states", path, len(self._saved()))

    def as_json(self) -> dict[str, Any]:
        saved = self._saved()
        # Two lists, because the keys of a JSON object would turn numbers into text.
        return {
            "kind": "stationary",
            "column": self.column,
            "actions": self._actions,
            "otherwise": self.otherwise,
            "states": list(saved),
            "chosen": list(saved.values()),
        }

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "StationaryPolicy":
        rule = dict(zip(saved["states"], saved["chosen"], strict=True))
        return cls(rule, saved["actions"], saved["otherwise"], str(saved["column"]))
