"""Logs and states, from wherever users keep them."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np

from pessopt.errors import require
from pessopt.logs.archives import is_archive, is_flat, read_archive, read_arrays, read_flat
from pessopt.logs.encoders import FeatureFunction
from pessopt.logs.log import Log, numeric, require_horizon
from pessopt.logs.minari_datasets import is_minari, minari_table
from pessopt.logs.roles import Named
from pessopt.logs.states import ArrayStates
from pessopt.logs.tables import Table, as_list, is_path, read_table
from pessopt.logs.tabular import table_log


def read_log(
    source: Any,
    *,
    episode: str | None = None,
    step: str | None = None,
    action: str | None = None,
    reward: str | None = None,
    cost: str | None = None,
    propensity: str | None = None,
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
    named = Named(episode, step, action, reward, cost, propensity)
    if is_minari(source):
        source = minari_table(source)
    elif is_archive(source) and is_flat(source):
        source = read_flat(source)
    if isinstance(source, Log) or is_archive(source):
        require(
            named == Named() and not (len(drop) or drop_incomplete or len(categories) or features),
            "the flags that name or drop columns apply to tables only; leave them out for this log",
        )
        log = source if isinstance(source, Log) else read_archive(source)
        log = log if horizon in (None, log.horizon) else log.with_horizon(horizon)
    else:
        labelled = [*named.labels, *as_list(categories)]
        table = read_table(source, labelled).prepared(drop, labelled)
        categories = table.listed(categories, "`categories`")
        log = table_log(table, named, horizon, categories, drop_incomplete, features)
    if start is not None:
        log = copy(log)
        log.start = log.encoder.encode(read_states(start)[0])
    return log


def read_states(source: Any) -> tuple[Any, Table]:
    """What a policy takes, a table or (m, A, d) features, and a table with a row for each state.

    An NPZ file holds `features`, and may give each state's `step`, `episode` and `allowed` actions.
    """
    if is_archive(source) and not is_flat(source):
        arrays = read_arrays(source, ["features"], ["step", "episode", "allowed"])
    elif isinstance(source, np.ndarray) or (isinstance(source, list) and np.ndim(source[:1]) == 3):
        arrays = {"features": numeric("features", source)}
    else:
        table = read_flat(source) if is_archive(source) else read_table(source)
        return table, table
    features = numeric("features", arrays.pop("features"))
    require(
        features.ndim == 3 and features.size,
        f"the states have shape {features.shape}; give (m, A, d) features, or a table",
    )
    states: Any = features
    if "allowed" in arrays:
        allowed = numeric("allowed", arrays.pop("allowed"), features.shape[:2]) != 0
        require(allowed.any(axis=1).all(), f"{source}: a state allows no action; allow one")
        states = ArrayStates(features, allowed)
    for name, values in arrays.items():
        require(values.shape == features.shape[:1], f"{source}: give one {name} for each state")
    table = read_table(arrays or np.empty((len(features), 0)))
    return states, replace(
        table, source=str(source) if is_path(source) else "the array", unit="state"
    )
