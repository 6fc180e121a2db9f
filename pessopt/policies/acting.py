"""Applying a policy to many states, each at its own step."""

from hashlib import blake2b
from numbers import Integral
from typing import Any

import numpy as np

from pessopt.arrays import Array, Index
from pessopt.errors import require
from pessopt.logs.encoders import TableEncoder
from pessopt.logs.episodes import whole_steps
from pessopt.logs.tables import Table
from pessopt.policies.base import FeaturePolicy, Policy
from pessopt.policies.log_linear import MixturePolicy


def steps_of(policy: Policy, table: Table, step: int | str | None) -> Index:
    """Each row's step from 0. A column counts steps as the policy's log did."""
    if not isinstance(policy, FeaturePolicy):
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
    name, first = "step", 0
    if isinstance(policy.encoder, TableEncoder):
        name, first = policy.encoder.step_column, policy.encoder.first_step
    require(
        step is not None or table.find(name) is not None,
        f"the policy differs by step, and {table.source} has no column {name!r}; "
        f"give `step` with a number from 0 (the first) to {last}, or a column's name",
    )
    name = table.column(step or name, "`step`")
    steps = whole_steps(table, name) - first
    fault = f"is outside the policy's steps, {first} to {first + last}; remove the row"
    table.refuse((steps < 0) | (steps > last), name, fault)
    return steps.astype(np.int64)


def components_of(policy: MixturePolicy, table: Table, episode: str | None, seed: int) -> Index:
    """A draw for each row that depends only on the seed and its episode, so later calls agree."""
    name = table.find("episode") if episode is None else table.column(episode, "`episode`")
    (codes,), labels = (
        ([np.zeros(len(table), np.int64)], [""]) if name is None else table.labels(name)
    )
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
        chosen = states.take(rows) if isinstance(states, Table) else states[rows]
        probabilities[rows] = parts[part].probabilities(step, chosen)
    return probabilities


def drawn_actions(probabilities: Array, seed: int) -> Index:
    cumulative = probabilities.cumsum(axis=1)
    levels = np.random.default_rng(seed).random((len(cumulative), 1)) * cumulative[:, -1:]
    drawn: Index = (cumulative > levels).argmax(axis=1)
    return drawn
