"""Learners without pessimism, for comparison on small logs. Each gives an action for each state."""

import numpy as np

from pessopt.arrays import Array, Index
from pessopt.instances.average.mdp import TabularMDP
from pessopt.problems.average import Counts

_DISCOUNT = 1 - 1e-7
_LEAST_IMPROVEMENT = 1e-7


def _policy_iteration(transitions: Array, rewards: Array) -> Index:
    states, policy = np.arange(len(rewards)), rewards.argmax(axis=1)
    tried = set()
    while policy.tobytes() not in tried:
        tried.add(policy.tobytes())
        system = np.eye(len(states)) - _DISCOUNT * transitions[states, policy]
        v = np.linalg.solve(system, rewards[states, policy])
        q = rewards + _DISCOUNT * transitions @ (v - v.max())
        improves = q.max(axis=1) > q[states, policy] + _LEAST_IMPROVEMENT
        policy = np.where(improves, q.argmax(axis=1), policy)
    return np.asarray(policy)


def plan(mdp: TabularMDP) -> Index:
    """The best policy of a small known MDP, at a discount next to 1."""
    rewards = (mdp.rewards - mdp.rewards.min()) / (np.ptp(mdp.rewards) or 1)
    return _policy_iteration(mdp.transitions.toarray().reshape(*rewards.shape, -1), rewards)


def plug_in(counts: Counts, logged_only: bool) -> Index:
    """Plan on the logged frequencies. An unvisited pair pays 0 and jumps uniformly.

    With `logged_only`, it is chosen only in a state that has no visited pair.
    """
    shape = counts.n_states, counts.n_actions
    pair = counts.pair_of_entry
    frequencies = np.zeros((*shape, counts.n_states))
    entries = counts.state[pair], counts.action[pair], counts.successor
    frequencies[entries] = counts.count / counts.visits[pair]
    frequencies[frequencies.sum(axis=2) == 0] = 1 / counts.n_states
    rewards = np.full(shape, -np.inf if logged_only else 0.0)
    rewards[counts.state, counts.action] = counts.reward
    return _policy_iteration(frequencies, rewards)


def cloned(counts: Counts) -> Index:
    """The most logged action in each state."""
    return counts.action[counts.first_pair[:-1]]
