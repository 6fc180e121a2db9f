"""What a policy does, in the user's own columns: "takes this action in 82%, mostly where…"."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.tree import DecisionTreeRegressor

from pessopt.arrays import Array, Index, Mask
from pessopt.evaluation.states import columns, pick, telling_columns
from pessopt.evaluation.study import Study
from pessopt.logs.encoders import TableEncoder
from pessopt.logs.states import TableStates

_MOST_COLUMNS = 60
_LEAST_PART = 0.03  # of the decisions, for a condition to be worth stating
_LEAST_CONTRAST = 0.15  # between the action's share where the condition holds, and elsewhere


@dataclass(frozen=True)
class Trait:
    """A column of numbers or dates, or one label of a column of text."""

    column: str
    label: object = None
    is_date: bool = False

    def words(self, values: Array, low: float, high: float) -> str:
        """The condition low < value ≤ high, with limits that occur among the values."""
        if self.label is not None:
            return f"{self.column} is {'' if low > -np.inf else 'not '}{self.label}"
        inside = values[(values > low) & (values <= high)]
        least, most = self._shown(inside.min()), self._shown(inside.max())
        if least == most:
            return f"{self.column} is {least}"
        if np.isfinite([low, high]).all():
            return f"{self.column} is between {least} and {most}"
        return f"{self.column} is " + (f"at least {least}" if low > -np.inf else f"at most {most}")

    def _shown(self, value: float) -> str:
        if self.is_date:
            return str(pd.Timestamp(value, unit="D").date())
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"


@dataclass(frozen=True)
class Subgroup:
    """Where an action is commoner than elsewhere."""

    conditions: Sequence[str]
    inside: float
    outside: float
    holds_most: bool  # of the decisions in which the policy takes it


def state_frame(study: Study, at: Index) -> pd.DataFrame | None:
    """The columns that the log's features come from, at these rows; None for arrays."""
    states, encoder = pick(study.rows.states, study.rows.state[at]), study.log.encoder
    if not (isinstance(states, TableStates) and states.frame and isinstance(encoder, TableEncoder)):
        return None
    frame: pd.DataFrame = states.frame()
    return frame[list(dict.fromkeys(transform.column for transform in encoder.transforms))]


def _table_traits(frame: pd.DataFrame, labelled: set[str]) -> Iterator[tuple[Trait, Any]]:
    for name in map(str, frame.columns):
        column = frame[name]
        if pd.api.types.is_datetime64_any_dtype(column):
            days = (column.dt.tz_localize(None) - pd.Timestamp(0)) / pd.Timedelta(days=1)
            yield Trait(name, is_date=True), days.fillna(days.median())
        elif name not in labelled and pd.api.types.is_numeric_dtype(column):
            yield Trait(name), column.astype(float).fillna(column.astype(float).median())
        else:
            shares = column.value_counts(normalize=True)
            for label in shares.index[shares >= _LEAST_PART]:
                yield Trait(name, label), column.isin([label])
        if column.isna().any():
            yield Trait(name, "blank"), column.isna()


def traits_of(study: Study, at: Index, probabilities: Array) -> tuple[list[Trait], Array]:
    """The traits that say most about the policy's choice, and their values at these rows."""
    log, frame = study.log, state_frame(study, at)
    if frame is None:
        values = columns(pick(study.rows.states, study.rows.state[at]))
        used = telling_columns(values, probabilities, _MOST_COLUMNS)
        names = (divmod(int(j), log.n_features) for j in used)
        found: list[tuple[Trait, Any]] = [
            (Trait(f"{log.names[j]} of action {log.encoder.actions[a]}"), column)
            for (a, j), column in zip(names, values[:, used].T, strict=True)
        ]
    else:
        transforms = getattr(log.encoder, "transforms", ())
        found = list(_table_traits(frame, {t.column for t in transforms if hasattr(t, "levels")}))
    found.append((Trait("the step"), study.rows.step[at] + 1))
    values = np.nan_to_num(np.column_stack([np.asarray(column, float) for _, column in found]))
    used = telling_columns(values, probabilities, _MOST_COLUMNS)
    return [found[j][0] for j in used], values[:, used]


def find_subgroup(traits: Sequence[Trait], values: Array, share: Array) -> Subgroup | None:
    """The node of a two-level tree in which the action most exceeds its usual share."""
    if not traits or np.ptp(share) < _LEAST_CONTRAST:
        return None
    ranks = np.column_stack([np.unique(column, return_inverse=True)[1] for column in values.T])
    model = DecisionTreeRegressor(max_depth=2, min_samples_leaf=_LEAST_PART, random_state=0)
    tree = model.fit(ranks, share).tree_

    def nodes(node: int, inside: Mask, limits: dict[int, tuple[float, float]]) -> Iterator[Any]:
        if (j := int(tree.feature[node])) < 0:
            return
        below = ranks[:, j] <= tree.threshold[node]
        (low, high), cut = limits.get(j, (-np.inf, np.inf)), float(values[below, j].max())
        for child, side, span in (
            (tree.children_left[node], below, (low, cut)),
            (tree.children_right[node], ~below, (cut, high)),
        ):
            yield inside & side, limits | {j: span}
            yield from nodes(child, inside & side, limits | {j: span})

    excess = share - share.mean()
    every = list(nodes(0, np.ones(len(share), bool), {}))
    if not every:
        return None
    # A second condition must be worth a tenth more than one alone.
    inside, limits = max(every, key=lambda node: excess[node[0]].sum() / 1.1 ** len(node[1]))
    there, elsewhere = float(share[inside].mean()), float(share[~inside].mean())
    if there - elsewhere < _LEAST_CONTRAST:
        return None
    conditions = [traits[j].words(values[:, j], *span) for j, span in limits.items()]
    return Subgroup(conditions, there, elsewhere, bool(share[inside].sum() > share.sum() / 2))
