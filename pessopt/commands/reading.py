"""The flags that say how to read a log."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from pessopt.files import FilePath

if TYPE_CHECKING:
    from pandas import DataFrame

    from pessopt.arrays import Array
    from pessopt.logs.encoders import FeatureFunction
    from pessopt.logs.log import Log


def load_log(
    log: Any,
    *,
    episode: str | None = None,
    step: str | None = None,
    action: str | None = None,
    reward: str | None = None,
    horizon: int | None = None,
    start: FilePath | DataFrame | Array | None = None,
    drop: Sequence[str] = (),
    drop_incomplete: bool = False,
    categories: Sequence[str] = (),
    features: FeatureFunction | None = None,
) -> Log:
    """Read a log.

    Args:
        log: A table with a row for each step (CSV, TSV, Parquet), an NPZ file, or minari:ID.
        episode: The episode column (default: episode). Without one, each row is an episode.
        step: The step column (default: step). Without one, the file's order holds.
        action: The action column (default: action).
        reward: The reward column (default: reward).
        horizon: Steps to plan for (default: the longest episode).
        start: Start states, as a table or NPZ (default: the episodes' first states).
        drop: Columns to leave out.
        drop_incomplete: Cut an episode off at its first row with a blank or infinite value.
        categories: Columns whose values are labels, even if they look like numbers.
        features: A function from a DataFrame of m states and an action to (m, d) features.
    """
    from pessopt.logs.reading import read_log

    return read_log(
        log,
        episode=episode,
        step=step,
        action=action,
        reward=reward,
        horizon=horizon,
        start=start,
        drop=drop,
        drop_incomplete=drop_incomplete,
        categories=categories,
        features=features,
    )
