"""From a table with a row for each step to a `Log`."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pessopt.arrays import Array, Index, Mask
from pessopt.errors import require
from pessopt.logs.availability import allowed_columns, read_allowed
from pessopt.logs.cells import Label
from pessopt.logs.encoders import (
    FeatureFunction,
    FunctionEncoder,
    TableEncoder,
    fit_transforms,
    named_features,
)
from pessopt.logs.episodes import SortedRows, arrange
from pessopt.logs.features import require_one_spelling, transformed, typed, without_ids
from pessopt.logs.log import Log, TableFeatures, require_steps
from pessopt.logs.roles import Named, Roles
from pessopt.logs.tables import Places, Table, require_size
from pessopt.progress import logger

MAX_ACTIONS = 1000
MAX_FEATURES = 2_000_000


def table_log(
    table: Table,
    named: Named,
    horizon: int | None,
    categories: Sequence[str],
    drop_incomplete: bool,
    function: FeatureFunction | None,
) -> Log:
    roles = Roles.find(table, named)
    if roles.action not in categories and table.is_text(roles.action):
        require_one_spelling(table, roles.action)
    ordered = SortedRows(table, roles)
    switches = list(allowed_columns(table, table.distinct(roles.action)[1]))
    states = roles.states(table).without(switches)
    if function is None:
        states = without_ids(states, ordered.owners, categories, dates=True)
    states = _without_empty(typed(states, categories))
    episodes = arrange(ordered, roles, states, horizon, drop_incomplete)
    shape = (len(episodes.lengths), episodes.horizon)
    require_steps(*shape)
    observed = np.arange(episodes.horizon) < episodes.lengths[:, None]
    alive = np.arange(episodes.horizon) < (episodes.lengths - episodes.observed_end)[:, None]
    rows = episodes.rows()
    decisions = rows[alive[observed]]

    def padded(values: NDArray[Any], where: Mask = alive) -> NDArray[Any]:
        full = np.zeros(shape + values.shape[1:], values.dtype)
        full[where] = values
        return full

    actions, labels = _actions(table.only([roles.action]).take(decisions), roles.action)
    rewards = table.numbers(roles.reward)[decisions]
    chances = table.numbers(roles.propensity)[decisions] if roles.propensity else None
    allowed = read_allowed(table.only(switches).take(rows), labels)
    visited = states.take(rows)
    representatives, index = _distinct(visited, allowed)
    # The switches stay beside the states, for policies that are applied to this log.
    distinct = states.replacing({name: table.data[name] for name in switches})
    distinct = distinct.take(rows[representatives])
    features: TableFeatures | Array
    if function is None:
        steps = (roles.step or "step", ordered.first_step, ordered.step_values)
        encoder = TableEncoder(fit_transforms(visited), labels, roles.action, *steps)
        _require_width(encoder, min(len(visited), len(distinct) * episodes.horizon))
        values = transformed(distinct, encoder.transforms)
        available = None if allowed is None else allowed[representatives]
        features = TableFeatures(values, padded(index, observed), encoder, distinct, available)
    else:
        values, names = named_features(function, distinct, labels)
        require_size(alive.size, values[0].size, "the features", "return fewer")
        features = values[padded(index, observed)]
    log = Log(
        features,
        padded(actions),
        padded(rewards if named.cost is None else 0.0 - rewards),
        episodes.lengths,
        truncated=episodes.truncated,
        episodes=episodes.labels,
        observed_end=episodes.observed_end,
        propensities=None if chances is None else padded(chances),
        allowed=None if allowed is None else padded(allowed, observed),
        is_cost=named.cost is not None,
    )
    log.propensity_column = roles.propensity
    if function is not None:
        log.encoder = FunctionEncoder(names, labels, function)
    if roles.episode is None:
        unit = table.unit if ordered.counts.max() == 1 else f"the episode from {table.unit}"
        log.places = Places(unit, table.places[episodes.order[episodes.first]])
    return log


def _without_empty(states: Table) -> Table:
    empty = states.data.columns[states.data.count() == 0].tolist()
    if empty:
        logger.warning("left out %d column(s) with no values, such as %r", len(empty), empty[0])
    return states.without(empty)


def _actions(decisions: Table, name: str) -> tuple[Index, list[Label]]:
    (codes,), labels = decisions.labels(name)
    require(
        len(labels) <= MAX_ACTIONS,
        f"column {name!r} holds {len(labels):,} different actions, over the limit of "
        f"{MAX_ACTIONS:,}; group them into a few choices, or name another column with `action`",
    )
    require(
        len(labels) <= max(20, len(codes) // 2)
        or decisions.is_text(name)
        or not (decisions.numbers(name) % 1).any(),
        f"column {name!r} holds continuous actions; round them to a few choices",
    )
    return codes, labels


def _distinct(states: Table, allowed: Mask | None) -> tuple[Index, Index]:
    """A row for each distinct state, sorted by content, and each row's place among them."""
    rank = np.zeros(len(states), np.int64)
    for values in _sort_keys(states, allowed):
        levels, codes = np.unique(values, return_inverse=True)
        seen, rank = np.unique(rank * len(levels) + codes, return_inverse=True)
        if len(seen) == len(states):
            break
    representatives = np.empty(rank.max() + 1, np.int64)
    representatives[rank] = np.arange(len(states))
    return representatives, rank


def _sort_keys(states: Table, allowed: Mask | None) -> Iterator[NDArray[Any]]:
    for name, column in states.data.items():
        yield (
            column.cat.codes.to_numpy() if column.dtype == "category" else states.numbers(str(name))
        )
    yield from () if allowed is None else allowed.T


def _require_width(encoder: TableEncoder, held: int) -> None:
    """The learners hold each step's distinct states, at most `held` in all."""
    width, n_actions = len(encoder.state_names), len(encoder.actions)
    require_size(held, width, "the states", "lower `horizon`, or `drop` columns with many labels")
    require(
        width * (n_actions + 1) <= MAX_FEATURES,
        f"{width:,} state features by {n_actions:,} actions is over the limit of "
        f"{MAX_FEATURES:,} features; `drop` columns with many labels",
    )
