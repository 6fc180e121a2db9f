"""Public environments whose dynamics are published, as exactly solvable MDPs with table states."""

from importlib import metadata
from typing import Any

import numpy as np
import pandas as pd

from pessopt.arrays import Array
from pessopt.errors import InputError, require
from pessopt.instances.mdp import MDP

_DEATH, _SURVIVAL = 713, 714  # ICU-Sepsis's states from the first of these on are terminal


def from_gymnasium(name: str, horizon: int, **options: Any) -> MDP:
    """A toy-text environment such as FrozenLake-v1, Taxi-v4 or CliffWalking-v1.

    `options` go to `gymnasium.make`. Outcomes of one action that share a next state pay their mean.
    """
    try:
        import gymnasium
    except ImportError as error:
        raise InputError("Gymnasium is missing; run pip install gymnasium") from error
    try:
        env: Any = gymnasium.make(name, **options).unwrapped
    except (gymnasium.error.Error, ImportError) as error:
        raise InputError(f"`instance={name!r}`: {' '.join(str(error).split())}") from error
    require(hasattr(env, "P"), f"{name} does not publish its dynamics; choose a toy-text one")
    n_states = len(env.P)
    transitions = np.zeros((n_states, len(env.P[0]), n_states))
    paid = np.zeros_like(transitions)
    terminal = np.zeros(n_states, bool)
    rewards = set()
    for state, by_action in env.P.items():
        for action, outcomes in by_action.items():
            for probability, following, reward, ends in outcomes:
                transitions[state, action, following] += probability
                paid[state, action, following] += probability * reward
                terminal[following] |= ends
                rewards.add(float(reward))
    if name.startswith("Taxi"):
        decoded = [tuple(env.decode(state)) for state in range(n_states)]
        columns = {
            "taxi": [f"r{row}c{column}" for row, column, _, _ in decoded],
            "passenger": [(*"RGYB", "aboard")[place] for _, _, place, _ in decoded],
            "destination": ["RGYB"[place] for _, _, _, place in decoded],
        }
    else:
        columns = {"state": [f"s{state}" for state in range(n_states)]}
    return MDP(
        transitions=transitions,
        payoffs=np.divide(paid, transitions, out=paid, where=transitions > 0).round(12),
        start=np.asarray(env.initial_state_distrib, dtype=np.float64),
        horizon=horizon,
        features=pd.DataFrame(columns),
        terminal=terminal,
        reward_range=(min(rewards), max(rewards)),
    )


def icu_sepsis(horizon: int = 10) -> tuple[MDP, Array]:
    """The MDP that the `icu-sepsis` package estimated from hospital records, and the clinicians'
    policy as (S, A). Survival pays 1. A state's columns are its cluster's 47 measurements."""
    try:
        # Importing the package would also load the retired `gym`; only its data file is needed.
        path = metadata.distribution("icu-sepsis").locate_file(
            "icu_sepsis/envs/assets/dynamics.npz"
        )
    except metadata.PackageNotFoundError as error:
        raise InputError("ICU-Sepsis is missing; run pip install icu-sepsis") from error
    with np.load(str(path)) as data:
        centres, clinicians = data["state_cluster_centers"], data["expert_policy"]
        states = np.arange(len(centres))
        mdp = MDP(
            transitions=data["tx_mat"],
            payoffs=(states == _SURVIVAL)[None, None] * 1.0,
            start=data["d_0"],
            horizon=horizon,
            features=pd.DataFrame(centres, columns=[f"x{j}" for j in range(centres.shape[1])]),
            terminal=states >= _DEATH,
        )
    clinicians[mdp.terminal] = 1 / mdp.n_actions
    return mdp, clinicians
