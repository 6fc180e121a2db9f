"""Feature maps: what turns a user's states into `States`. A policy carries and saves its own."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from pessopt.arrays import Array, Index, Mask
from pessopt.errors import InputError, require
from pessopt.logs.availability import read_allowed
from pessopt.logs.cells import Label as Label
from pessopt.logs.cells import distinct_names
from pessopt.logs.features import (
    FEW_LABELS,
    STATE_NAMES,
    Indicators,
    Missing,
    Scaled,
    Transform,
    indicators,
    robust_scale,
    spread_for,
    transformed,
    typed,
)
from pessopt.logs.states import ArrayStates, States, TableStates
from pessopt.logs.tables import Table, name_key, read_table, require_size

FeatureFunction = Callable[[Any, Label], Any]  # (DataFrame of m states, an action) to (m, d)

_MOST_LEVELS_OF_A_COUNT = 1000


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
        expected = (len(self.actions), len(self.names))
        remedy = f"give (m, {expected[0]}, {expected[1]}) features, as an array or an NPZ file"
        require(not isinstance(states, Table), f"these features cannot come from a table; {remedy}")
        allowed = None
        if isinstance(states, ArrayStates):
            states, allowed = states.features, states.allowed
        try:
            features = np.asarray(states, dtype=np.float64)
        except (TypeError, ValueError) as error:
            raise InputError(f"the states are not an array of numbers; {remedy}") from error
        require(features.shape[1:] == expected, f"states have shape {features.shape}; {remedy}")
        finite = np.isfinite(features.sum(axis=(1, 2)))
        if not finite.all():
            raise InputError(
                f"state {finite.argmin()} has a feature that is not finite; fill it in"
            )
        return ArrayStates(features, allowed)

    def as_json(self) -> dict[str, Any]:
        return {"kind": "array", "names": list(self.names), "actions": list(self.actions)}


@dataclass(frozen=True)
class FunctionEncoder(ArrayEncoder):
    """A user's own feature function. It saves as an `ArrayEncoder`: a file holds no code."""

    function: FeatureFunction

    def encode(self, states: Any) -> States:
        if isinstance(states, np.ndarray | ArrayStates):
            return super().encode(states)
        table = read_table(states)
        features = feature_array(self.function, table, self.actions)
        return super().encode(ArrayStates(features, read_allowed(table, self.actions)))


def feature_array(function: FeatureFunction, states: Any, actions: Sequence[Label]) -> Array:
    """The (m, A, d) array of `function(states, action)` for each action."""
    return named_features(function, states, actions)[0]


def named_features(
    function: FeatureFunction, states: Any, actions: Sequence[Label]
) -> tuple[Array, list[str]]:
    frame = typed(read_table(states).spread(), ()).frame()
    for a, action in enumerate(actions):
        block = function(frame.copy(), action)
        if a == 0:
            d = np.shape(block)[-1] if np.ndim(block) == 2 else 0
            require_size(len(frame), len(actions) * d, "the features", "return fewer")
            features = np.empty((len(frame), len(actions), d))
            columns = getattr(block, "columns", [f"x{j}" for j in range(d)])
        require(
            d > 0 and np.shape(block) == (len(frame), d),
            f"the feature function returned shape {np.shape(block)} for action {action!r}; "
            f"return one row for each of the {len(frame)} states, and the same columns every time",
        )
        features[:, a] = block
    return features, distinct_names(map(str, columns))


@dataclass(frozen=True)
class TableEncoder(Encoder):
    """States arrive as a table. φ is laid out as `TableStates` describes."""

    transforms: Sequence[Transform]
    actions: Sequence[Label]
    action_column: str = "action"
    step_column: str = "step"
    first_step: int | None = 0  # what the log called its first step, if it counted them by ones
    step_values: Sequence[float] = ()  # otherwise each step's value, if all episodes shared them

    @cached_property
    def state_names(self) -> list[str]:
        return ["intercept", *(name for transform in self.transforms for name in transform.names)]

    @cached_property
    def names(self) -> Sequence[str]:  # type: ignore[override]
        names = list(self.state_names)
        for action in self.actions:
            taken = f"{self.action_column}={action}"
            names += [taken, *(f"{name} × {taken}" for name in self.state_names[1:])]
        return distinct_names(names)

    def encode(self, states: Any) -> TableStates:
        columns = [transform.column for transform in self.transforms]
        table = spread_for(read_table(states), columns)
        require_size(len(table), len(self.state_names), "the states", "give fewer at a time")
        values = transformed(table, self.transforms)
        # A policy saved by 0.1.0 may use a column such as `allowed_x` as a feature.
        allowed = read_allowed(table, self.actions, features=columns)
        return TableStates(values, len(self.actions), None, table.frame, allowed)

    def keeping(self, used: Mask) -> tuple["TableEncoder", Index]:
        """An encoder that knows only the columns and labels behind the `used` of `state_names`.

        Its values are this encoder's at the returned positions, of which the first is the constant.
        """
        edges = np.cumsum([1, *(len(transform.names) for transform in self.transforms)])
        parts = zip(self.transforms, np.split(used, edges)[1:-1], strict=True)
        transforms = [
            transform.keeping(part) if isinstance(transform, Indicators) else transform
            for transform, part in parts
            if part.any()
        ]
        return replace(self, transforms=transforms), np.flatnonzero(np.r_[True, used[1:]])

    def as_json(self) -> dict[str, Any]:
        return {
            "kind": "table",
            "columns": [asdict(transform) for transform in self.transforms],
            "actions": list(self.actions),
            "action_column": self.action_column,
            "step_column": self.step_column,
            "first_step": self.first_step,
            "step_values": list(self.step_values),
        }


def fit_transforms(states: Table) -> list[Transform]:
    """For a `typed` table without infinite values."""
    varying: dict[str, list[Transform]] = {}
    marks: dict[str, list[Transform]] = {}
    for name in states.names:
        if is_text := states.is_text(name):
            blank, levels = states.blank(name), _levels(states, name)
            if len(levels.levels) > 1:
                varying[name] = [levels]
        else:
            blank = np.isnan(values := states.numbers(name))
            if len(values := values[~blank]) and values.min() < values.max():
                varying[name] = [robust_scale(name, values)]
        if blank.any() and not blank.all():
            marks[name] = [Missing(name, not is_text)]
    for name, (transform,) in varying.items():
        if isinstance(transform, Scaled) and (len(varying) == 1 or name_key(name) in STATE_NAMES):
            varying[name] = _for_state_numbers(states, transform)
    return [each for name in states.names for each in varying.get(name, []) + marks.get(name, [])]


def _for_state_numbers(states: Table, scaled: Scaled) -> list[Transform]:
    """Whole numbers may count something or number the states. A lone column is offered as both."""
    name = scaled.column
    if states.kind(name) == "dates" or (states.numbers(name) % 1 > 0).any():
        return [scaled]
    levels = _levels(states, name)
    if len(levels.levels) > max(FEW_LABELS, len(states) // 2):
        return [scaled]
    if name_key(name) in STATE_NAMES:
        return [levels]
    return [scaled, levels] if 2 < len(levels.levels) <= _MOST_LEVELS_OF_A_COUNT else [scaled]


def _levels(states: Table, name: str) -> Indicators:
    """Two labels give one indicator, just as a column of 0 and 1 does."""
    every = indicators(states, name)
    return replace(every, skipped=int(len(every.levels) == 2))


def encoder_from_json(saved: dict[str, Any]) -> Encoder:
    actions = tuple(saved["actions"])
    if saved["kind"] == "array":
        return ArrayEncoder(tuple(saved["names"]), actions)
    require(saved["kind"] == "table", f"unknown feature map {saved['kind']!r}; upgrade pessopt")
    transforms = [_transform_from_json(each) for each in saved["columns"]]
    first = saved["first_step"]
    return TableEncoder(
        transforms,
        actions,
        str(saved["action_column"]),
        str(saved["step_column"]),
        None if first is None else int(first),
        [float(value) for value in saved.get("step_values", ())],
    )


def _transform_from_json(saved: dict[str, Any]) -> Transform:
    if "scale" not in saved:
        return Indicators(**saved) if "levels" in saved else Missing(**saved)
    scaled = Scaled(**saved)
    valid = math.isfinite(scaled.centre) and 0 < scaled.scale < math.inf
    require(valid, f"column {scaled.column!r} has no valid scale")
    return scaled
