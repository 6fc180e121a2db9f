"""A log's states, in the forms that the models of its logger and its values need."""

from dataclasses import replace
from functools import cache

import numpy as np

from pessopt.arrays import Array, Index, Mask
from pessopt.logs.encoders import TableEncoder
from pessopt.logs.features import Indicators
from pessopt.logs.log import Log
from pessopt.logs.rows import Rows
from pessopt.logs.states import ArrayStates, States, TableStates
from pessopt.logs.tables import read_table

MOST_ROWS = 20_000  # that a model of the rewards, the logger or the cells is fitted to


def pick(states: States, positions: Index) -> States:
    """The states at these positions."""
    allowed = None if states.allowed is None else states.allowed[positions]
    if isinstance(states, ArrayStates):
        return ArrayStates(states.features[positions], allowed)
    assert isinstance(states, TableStates)
    rows, whole = states.by_row(np.arange(len(states.values)))[positions], states.frame
    frame = whole and cache(lambda: whole().iloc[rows].reset_index(drop=True))
    return TableStates(states.values[rows], states.n_actions, None, frame, allowed)


def pick_repeated(states: States, positions: Index) -> States:
    """As `pick`, but a table's repeated state is stored once."""
    if not isinstance(states, TableStates):
        return pick(states, positions)
    distinct, index = np.unique(positions, return_inverse=True)
    picked = pick(states, distinct)
    assert isinstance(picked, TableStates)
    return replace(picked, index=index)


def columns(states: States) -> Array:
    """(m, p): each state as one row of numbers."""
    if isinstance(states, ArrayStates):
        return states.features.reshape(len(states.features), -1)
    assert isinstance(states, TableStates)
    return states.by_row(states.values)


def fingerprints(states: States) -> Array:
    """A number for each state, which only equal states share."""
    values = columns(states)
    rng = np.random.default_rng(0)
    prints: Array = np.einsum("ij,j->i", values, rng.normal(size=values.shape[1]))
    if states.allowed is not None:
        prints += np.einsum("ij,j->i", ~states.allowed, rng.normal(size=states.shape[1]))
    return prints


def _joined(first: States, second: States) -> States:
    """The states of both. A table's given start states may lack the columns of `allowed`."""
    allowed = None
    if first.allowed is not None:
        theirs = np.ones(second.shape[:2], bool) if second.allowed is None else second.allowed
        allowed = np.vstack([first.allowed, theirs])
    if isinstance(first, ArrayStates) and isinstance(second, ArrayStates):
        return ArrayStates(np.concatenate([first.features, second.features]), allowed)
    import pandas as pd

    parts = [pick(each, np.arange(each.shape[0])) for each in (first, second)]
    frames = [part.frame for part in parts if isinstance(part, TableStates) and part.frame]
    frame = cache(lambda: pd.concat([make() for make in frames], ignore_index=True))
    return TableStates(np.vstack(list(map(columns, parts))), first.shape[1], None, frame, allowed)


def new_labels(log: Log) -> Mask:
    """Which of the given start states have a label that the log does not."""
    start, encoder = log.start, log.encoder
    assert start is not None
    new = np.zeros(start.shape[0], bool)
    if isinstance(start, TableStates) and start.frame and isinstance(encoder, TableEncoder):
        table = read_table(start.frame())
        for transform in encoder.transforms:
            if isinstance(transform, Indicators):
                new |= start.by_row(transform.unseen(table))
    return new


def rows_of(log: Log) -> tuple[Rows, Index | None]:
    """The log's rows with equal states merged, and the positions of its given start states."""
    rows, start = Rows.of(log), None
    if log.start is not None:
        start = rows.states.shape[0] + np.arange(log.start.shape[0])
        rows = replace(rows, states=_joined(rows.states, log.start))
    elif isinstance(rows.states, TableStates):
        return rows, None
    prints = fingerprints(rows.states)
    if start is not None:
        prints[start] += new_labels(log)  # which may be encoded as an old one is
    _, first, number = np.unique(prints, return_index=True, return_inverse=True)
    if len(first) == len(number):
        return rows, start
    following = np.append(number, -1)[rows.following]
    states = pick(rows.states, first)
    merged = replace(rows, states=states, state=number[rows.state], following=following)
    return merged, None if start is None else number[start]


def states_recur(rows: Rows) -> bool:
    """Whether most rows are in a state that another episode also visits."""
    first, last = np.zeros((2, rows.states.shape[0]), np.int64)
    first[rows.state[::-1]], last[rows.state] = rows.episode[::-1], rows.episode
    return bool((first != last)[rows.state].mean() >= 0.9)


def sample(chosen: Mask, most: int = MOST_ROWS) -> Index:
    """The positions of at most `most` of the chosen entries, drawn at random."""
    positions = np.flatnonzero(chosen)
    if len(positions) <= most:
        return positions
    return np.sort(np.random.default_rng(0).choice(positions, most, replace=False))


def telling_columns(values: Array, targets: Array, most: int) -> Index:
    """The at most `most` columns that are most correlated with any of the targets."""
    spread = values.std(axis=0)
    varying = np.flatnonzero(spread > 0)
    if len(varying) <= most:
        return varying
    standard = (targets - targets.mean(axis=0)) / targets.std(axis=0).clip(min=1e-300)
    strength = np.abs(standard.T @ values[:, varying]).max(axis=0) / spread[varying]
    return np.sort(varying[np.argsort(-strength, kind="stable")[:most]])
