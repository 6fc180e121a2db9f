"""Applying a policy to many states, each at its own step."""

from hashlib import blake2b
from numbers import Integral
from typing import Any

import numpy as np

from pessopt.arrays import Array, Index
from pessopt.errors import InputError, require
from pessopt.logs.cells import Label
from pessopt.logs.encoders import TableEncoder
from pessopt.logs.features import Scaled
from pessopt.logs.roles import EPISODE, STEP
from pessopt.logs.states import ArrayStates
from pessopt.logs.tables import Table
from pessopt.policies.base import FeaturePolicy, Policy
from pessopt.policies.log_linear import MixturePolicy


def steps_of(policy: Policy, table: Table, step: int | str | None, episode: str | None) -> Index:
    """Each row's step from 0. A column counts steps as the policy's log did."""
    if not isinstance(policy, FeaturePolicy) or policy.any_step:
        return np.zeros(len(table), np.int64)
    last = policy.horizon - 1
    if step is not None and not isinstance(step, str):
        require(
            isinstance(step, Integral) and 0 <= step <= last,
            f"`step` is {step}; give 0 (the first) to {last}, or a column's name",
        )
        return np.full(len(table), step)
    if step is None and last == 0:
        return np.zeros(len(table), np.int64)
    encoder = policy.encoder if isinstance(policy.encoder, TableEncoder) else TableEncoder((), ())
    name = table.find_any([encoder.step_column, *STEP]) if step is None else step
    if name is None and policy.stationary:
        return np.zeros(len(table), np.int64)
    if name is None:
        raise InputError(
            f"the policy differs by step, and {table.source} has no column "
            f"{encoder.step_column!r}; {_give_step(last)}"
        )
    name = table.column(name, "`step`")
    values, first = table.finite(name), encoder.first_step
    if first is None and name != table.find(encoder.step_column):
        first = 0  # another column than the log's own is a plain count
    if first is not None:
        table.refuse(values % 1 != 0, name, "is not a whole number; count the steps by ones")
        steps, known = values - first, f"{first} to {first + last}"
    elif len(encoder.step_values):
        found = np.searchsorted(encoder.step_values, values)
        steps = np.where(np.isin(values, encoder.step_values), found, -1.0)
        known = "which are those of its log"
    else:
        steps, known = _ranks(table, values, episode, last), f"{last + 1} for each episode"
    fault = f"is outside the policy's steps, {known}; remove the row"
    table.refuse((steps < 0) | (steps > last), name, fault)
    return steps.astype(np.int64)


def _give_step(last: int) -> str:
    return f"give `step` with a number from 0 (the first) to {last}, or a column's name"


def _episodes(table: Table, episode: str | None) -> tuple[Index, list[Label]] | None:
    name = table.find_any(EPISODE) if episode is None else table.column(episode, "`episode`")
    if name is None:
        return None
    (codes,), labels = table.labels(name)
    return codes, labels


def _ranks(table: Table, times: Array, episode: str | None, last: int) -> Array:
    """A time tells a row's step only beside the earlier rows of its episode."""
    found = _episodes(table, episode)
    if found is None or len(found[1]) == len(table):
        raise InputError(
            "the log's steps were times, which do not say how far an episode has come; "
            f"give each episode's rows from its start, or {_give_step(last)}"
        )
    by_episode = table.data.iloc[:, :0].assign(time=times).groupby(found[0])["time"]
    return by_episode.rank(method="dense").to_numpy() - 1


def measured_columns(policy: Policy) -> list[str]:
    """The columns that the policy reads as numbers."""
    if not isinstance(policy, FeaturePolicy) or not isinstance(policy.encoder, TableEncoder):
        return []
    return [each.column for each in policy.encoder.transforms if isinstance(each, Scaled)]


def components_of(policy: MixturePolicy, table: Table, episode: str | None, seed: int) -> Index:
    """A draw for each row that depends only on the seed and its episode, so later calls agree."""
    codes, labels = _episodes(table, episode) or (np.zeros(len(table), np.int64), [""])
    digests = (blake2b(f"{seed} {label}".encode(), digest_size=8).digest() for label in labels)
    return np.array([int.from_bytes(each) % len(policy.components) for each in digests])[codes]


def probabilities_at(policy: Policy, states: Any, steps: Index, components: Index | None) -> Array:
    """(m, A) for a `Table` or an array of states. A mixture follows `components`."""
    parts = policy.components if isinstance(policy, MixturePolicy) else [policy]
    groups = steps * len(parts) + (0 if components is None else components)
    probabilities = np.empty((len(steps), len(policy.actions)))
    for group in np.unique(groups).tolist():
        rows = np.flatnonzero(groups == group)
        step, part = divmod(group, len(parts))
        probabilities[rows] = parts[part].probabilities(step, _take(states, rows))
    return probabilities


def _take(states: Any, rows: Index) -> Any:
    if isinstance(states, ArrayStates):
        allowed = None if states.allowed is None else states.allowed[rows]
        return ArrayStates(states.features[rows], allowed)
    return states.take(rows) if isinstance(states, Table) else states[rows]


def drawn_actions(probabilities: Array, seed: int) -> Index:
    cumulative = probabilities.cumsum(axis=1)
    levels = np.random.default_rng(seed).random((len(cumulative), 1)) * cumulative[:, -1:]
    drawn: Index = (cumulative > levels).argmax(axis=1)
    return drawn
