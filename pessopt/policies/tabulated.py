"""A policy given as an array of probabilities."""

import numpy as np
from numpy.typing import ArrayLike

from pessopt.arrays import Array
from pessopt.errors import require
from pessopt.logs.log import Log, numeric
from pessopt.logs.states import States
from pessopt.logs.steps import Rule


def tabulated_rule(probabilities: ArrayLike, log: Log) -> Rule:
    """From (A,) for every state, (H, A) for each step, or (N, H, A) for each logged state."""
    table = np.asarray(numeric("`policy`", probabilities), dtype=np.float64)
    shape = log.n_episodes, log.horizon, log.n_actions
    require(
        table.ndim and table.shape == shape[-table.ndim :],
        f"`policy` has shape {table.shape}; give probabilities of shape {shape[2:]}, "
        f"{shape[1:]} for each step, or {shape} for each logged state",
    )
    used = table[log.observed] if table.ndim == 3 else table
    require(
        (used >= 0).all() and np.allclose(used.sum(axis=-1), 1),
        "`policy` holds numbers that are not probabilities; make each row sum to 1",
    )

    def everywhere(step: int, states: States) -> Array:
        row = table if table.ndim == 1 else table[step]
        return states.restricted(np.tile(row, (states.shape[0], 1)))

    def at_logged_states(step: int, states: States) -> Array:
        require(
            log.start is None and states.shape[0] == log.n_episodes,
            "`policy` gives probabilities for the logged states at their own steps, and others "
            "are needed here; give a function of (step, states)",
        )
        return states.restricted(np.where(log.observed[:, step, None], table[:, step], 0.0))

    return at_logged_states if table.ndim == 3 else everywhere
