"""From a table with a row for each step to a `Log`."""

from collections.abc import Sequence
from itertools import chain

import numpy as np

from pessopt.arrays import Array, Index, Mask
from pessopt.errors import require
from pessopt.logs.availability import allowed_columns, read_allowed
from pessopt.logs.cells import Label
from pessopt.logs.columns import Text
from pessopt.logs.encoders import (
    FeatureFunction,
    FunctionEncoder,
    TableEncoder,
    fit_transforms,
    named_features,
)
from pessopt.logs.episodes import Roles, arrange
from pessopt.logs.features import require_one_spelling, typed
from pessopt.logs.log import Log, TableFeatures, require_steps
from pessopt.logs.tables import Places, Table, require_size
from pessopt.progress import logger

MAX_ACTIONS = 1000
MAX_FEATURES = 2_000_000


def table_log(
    table: Table,
    roles: Roles,
    horizon: int | None,
    categories: Sequence[str],
    drop_incomplete: bool,
    function: FeatureFunction | None,
    is_cost: bool,
) -> Log:
    if roles.episode is None and roles.step is not None:
        logger.warning("there is no episode column, so each row is an episode; see `episode`")
    if roles.action not in categories and table.is_text(roles.action):
        require_one_spelling(table, roles.action)
    taken = table.only([roles.action]).take(~table.blank(roles.action)).labels(roles.action)[1]
    switches = list(allowed_columns(table, taken))
    states = typed(roles.states(table).without(switches), categories)
    episodes = arrange(table, roles, states, horizon, drop_incomplete)
    shape = (len(episodes.lengths), episodes.horizon)
    require_steps(*shape)
    observed = np.arange(episodes.horizon) < episodes.lengths[:, None]
    alive = np.arange(episodes.horizon) < (episodes.lengths - episodes.observed_end)[:, None]
    rows = episodes.rows()

    actions, rewards = np.zeros(shape, np.int64), np.zeros(shape)
    decisions = table.only([roles.action, roles.reward]).take(rows[alive[observed]])
    actions[alive], labels = _actions(decisions, roles.action)
    rewards[alive] = decisions.numbers(roles.reward) * (-1 if is_cost else 1) + 0.0
    propensities = None
    if roles.propensity is not None:
        propensities = np.ones(shape)
        propensities[alive] = table.numbers(roles.propensity)[rows[alive[observed]]]

    visited = states.take(rows)
    permitted = read_allowed(table.only(switches).take(rows), labels)
    index = np.zeros(shape, np.int64)
    representatives, index[observed] = _distinct(visited, permitted)
    distinct = visited.take(representatives)
    allowed = None
    if permitted is not None:
        allowed = np.ones((*shape, len(labels)), bool)
        allowed[observed] = permitted
    features: TableFeatures | Array
    if function is None:
        first = int(table.numbers(roles.step).min()) if roles.step and roles.episode else 0
        step = roles.step or "step"
        encoder = TableEncoder(fit_transforms(visited), labels, roles.action, step, first)
        _require_width(encoder, min(len(visited), len(distinct) * episodes.horizon))
        available = None if permitted is None else permitted[representatives]
        features = TableFeatures(
            encoder.encode(distinct).values, index, encoder, distinct, available
        )
    else:
        values, names = named_features(function, distinct, labels)
        require_size(index.size, values[0].size, "the features", "return fewer")
        features = values[index]
    log = Log(
        features,
        actions,
        rewards,
        episodes.lengths,
        truncated=episodes.truncated,
        episodes=episodes.labels,
        observed_end=episodes.observed_end,
        propensities=propensities,
        allowed=allowed,
        is_cost=is_cost,
    )
    log.propensity_column = roles.propensity
    if function is not None:
        log.encoder = FunctionEncoder(names, labels, function)
    if roles.episode is None:
        log.places = Places(table.unit, table.places[rows])
    return log


def _actions(decisions: Table, name: str) -> tuple[Index, list[Label]]:
    (codes,), labels = decisions.labels(name)
    require(
        len(labels) <= MAX_ACTIONS,
        f"column {name!r} holds {len(labels):,} different actions, over the limit of "
        f"{MAX_ACTIONS:,}; group them into a few choices, or name another column with `action`",
    )
    require(
        len(labels) <= max(20, len(codes) // 2) or not any(isinstance(x, float) for x in labels),
        f"column {name!r} holds continuous actions; round them to a few choices",
    )
    return codes, labels


def _distinct(states: Table, allowed: Mask | None) -> tuple[Index, Index]:
    """A row for each distinct state, sorted by content, and each row's place among them."""
    rank = np.zeros(len(states), np.int64)
    columns = (
        states.labels(name)[0][0] if isinstance(column, Text) else column
        for name, column in states.columns.items()
    )
    for values in chain(columns, () if allowed is None else allowed.T):
        levels, codes = np.unique(values, return_inverse=True)
        seen, rank = np.unique(rank * len(levels) + codes, return_inverse=True)
        if len(seen) == len(states):
            break
    representatives = np.empty(rank.max() + 1, np.int64)
    representatives[rank] = np.arange(len(states))
    return representatives, rank


def _require_width(encoder: TableEncoder, held: int) -> None:
    """The learners hold each step's distinct states, at most `held` in all."""
    width, n_actions = len(encoder.state_names), len(encoder.actions)
    require_size(held, width, "the states", "lower `horizon`, or `drop` columns with many labels")
    require(
        width * (n_actions + 1) <= MAX_FEATURES,
        f"{width:,} state features by {n_actions:,} actions is over the limit of "
        f"{MAX_FEATURES:,} features; `drop` columns with many labels",
    )
