"""The keywords that say how to read a log."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, TypedDict

from pessopt.files import FilePath

if TYPE_CHECKING:
    from pandas import DataFrame

    from pessopt.arrays import Array
    from pessopt.logs.encoders import FeatureFunction


class ReadingKeywords(TypedDict, total=False):
    """The keywords of `read_log`.

    Args:
        log: A table with a row for each step (text, Parquet, Excel), an NPZ file, or minari:ID.
        episode: The episode column (default: episode or episode_id). Without one, end flags split
            the rows into episodes, or else each row is an episode.
        step: The column of step numbers or times (default: step). Without one, the file's order
            holds.
        action: The action column (default: action).
        reward: The reward column (default: reward).
        cost: A column of costs, in place of rewards: lower is better.
        propensity: The column with the logger's probability of the logged action (default: found
            by its usual names).
        horizon: Steps to plan for (default: the longest episode).
        start: Start states, as a table or NPZ (default: the episodes' first states).
        drop: Columns to leave out.
        drop_incomplete: Cut an episode off at its first row with a blank or infinite value.
        categories: Columns whose values are labels, even if they look like numbers.
        features: A function from a DataFrame of m states and an action to (m, d) features.
    """

    episode: str | None
    step: str | None
    action: str | None
    reward: str | None
    cost: str | None
    propensity: str | None
    horizon: int | None
    start: FilePath | DataFrame | Array | None
    drop: Sequence[str]
    drop_incomplete: bool
    categories: Sequence[str]
    features: FeatureFunction | None
