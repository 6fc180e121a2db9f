"""Logs and states, from wherever users keep them."""

from collections.abc import Sequence
from copy import copy
from typing import Any

from pessopt.errors import require
from pessopt.logs.archives import is_archive, read_archive, read_arrays
from pessopt.logs.encoders import FeatureFunction
from pessopt.logs.episodes import Roles
from pessopt.logs.log import Log, require_horizon
from pessopt.logs.minari_datasets import is_minari, minari_table
from pessopt.logs.tables import is_path, read_table
from pessopt.logs.tabular import table_log


def read_log(
    source: Any,
    *,
    episode: str | None = None,
    step: str | None = None,
    action: str | None = None,
    reward: str | None = None,
    horizon: int | None = None,
    start: Any = None,
    drop: Sequence[str] = (),
    drop_incomplete: bool = False,
    categories: Sequence[str] = (),
    features: FeatureFunction | None = None,
) -> Log:
    """A log from an NPZ file, a table with a row for each step, a Minari dataset or a `Log`.

    The keywords are the log flags of `pessopt learn`. `features(states, action)` replaces the
    table's default φ: it takes a DataFrame of m states and returns (m, d) values.
    """
    if horizon is not None:
        require_horizon(horizon)
    if isinstance(source, Log) or is_archive(source):
        for_tables = [
            episode,
            step,
            action,
            reward,
            len(drop),
            drop_incomplete,
            len(categories),
            features,
        ]
        require(
            not any(for_tables),
            "the flags that name or drop columns apply to tables only; leave them out for this log",
        )
        log = source if isinstance(source, Log) else read_archive(source)
        log = log if horizon in (None, log.horizon) else log.with_horizon(horizon)
    else:
        table = minari_table(source) if is_minari(source) else read_table(source)
        table = table.without(table.listed(drop, "--drop"))
        roles = Roles.find(table, episode, step, action or "action", reward or "reward")
        categories = table.listed(categories, "--categories")
        log = table_log(table, roles, horizon, categories, drop_incomplete, features)
    if start is not None:
        log = copy(log)
        log.start = log.encoder.encode(read_states(start))
        require(log.start.shape[0], "--start holds no states; give at least one")
    return log


def read_states(source: Any) -> Any:
    """What a policy takes: a table, or the (m, A, d) array `features` of an NPZ file."""
    if is_archive(source):
        return read_arrays(source, ["features"])["features"]
    return read_table(source) if is_path(source) else source
