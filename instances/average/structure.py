"""How well a known MDP's states connect when any action may be taken."""

import math

import networkx as nx
import numpy as np
from scipy import sparse
from scipy.optimize import linprog

from pessopt.errors import require
from pessopt.instances.average.chain import graph_of
from pessopt.instances.average.mdp import TabularMDP


def _any_action_graph(mdp: TabularMDP) -> "nx.DiGraph[int]":
    return graph_of(mdp.under(np.full(mdp.rewards.shape, 1 / mdp.n_actions))[0])


def is_communicating(mdp: TabularMDP) -> bool:
    return nx.is_strongly_connected(_any_action_graph(mdp))


def is_weakly_communicating(mdp: TabularMDP) -> bool:
    """One closed class, and no policy that can stay outside it for ever."""
    closed, *others = nx.attracting_components(_any_action_graph(mdp))
    drained = np.isin(np.arange(mdp.n_states), list(closed))
    while not others and not drained.all():
        leaving = (mdp.transitions @ drained > 0).reshape(mdp.rewards.shape).all(axis=1)
        if not (leaving & ~drained).any():
            return False
        drained |= leaving
    return not others


def diameter(mdp: TabularMDP) -> float:
    """The longest, over two states, of the least expected time from one to the other."""
    if not is_communicating(mdp):
        return math.inf
    state = np.arange(mdp.rewards.size) // mdp.n_actions
    descent = sparse.eye_array(mdp.n_states, format="csr")[state] - mdp.transitions
    longest = 0.0
    for target in range(mdp.n_states):
        # The times are the greatest x with x(target) = 0 and x ≤ 1 + Px elsewhere.
        rows = descent[np.flatnonzero(state != target)]
        bounds = [(0, 0 if s == target else None) for s in range(mdp.n_states)]
        times = linprog(-np.ones(mdp.n_states), rows, np.ones(rows.shape[0]), bounds=bounds).x
        require(times is not None, f"the time to reach state {target} is too long to compute")
        longest = max(longest, float(np.max(np.asarray(times))))
    return longest
