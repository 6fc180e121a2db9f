"""Exact quantities of the Markov chain that a policy induces."""

import math
from dataclasses import dataclass
from functools import cached_property

import networkx as nx
import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.sparse.linalg import splu

from pessopt.arrays import Array, Index
from pessopt.errors import require
from pessopt.instances.average.mdp import TabularMDP


def graph_of(matrix: sparse.csr_array) -> "nx.DiGraph[int]":
    graph: nx.DiGraph[int] = nx.empty_graph(matrix.shape[0], create_using=nx.DiGraph)
    graph.add_edges_from(np.transpose(matrix.nonzero()).tolist())
    return graph


@dataclass(frozen=True, eq=False)
class Coverage:
    """The theorem's condition: n(s, π(s)) ≥ m·μ(s) + `transient` in every state."""

    transient: float  # α·(576·T_hit)² + 4
    short: Index  # the states with fewer visits than that
    effective_size: float  # the largest m, or 0 where any state is short


class PolicyChain:
    """A policy on a known MDP. Periodic and multichain policies are fine."""

    def __init__(self, mdp: TabularMDP, policy: ArrayLike) -> None:
        self.policy = mdp.probabilities(policy)
        self.matrix, self.rewards = mdp.under(policy)
        self._generator = sparse.csr_array(sparse.eye_array(mdp.n_states) - self.matrix)

    @cached_property
    def recurrent_classes(self) -> list[list[int]]:
        return sorted(sorted(states) for states in nx.attracting_components(graph_of(self.matrix)))

    @property
    def unichain(self) -> bool:
        return len(self.recurrent_classes) == 1

    @cached_property
    def transient(self) -> Index:
        return np.setdiff1d(np.arange(len(self.rewards)), np.concatenate(self.recurrent_classes))

    @cached_property
    def stationary(self) -> Array:
        """Each recurrent class's own stationary law, side by side, and 0 on transient states."""
        law = np.zeros(len(self.rewards))
        for states in self.recurrent_classes:
            law[states] = splu(self._bordered(states).T.tocsc()).solve(np.eye(1, len(states))[0])
        return law.clip(min=0)

    @cached_property
    def gain(self) -> Array:
        """The long-run mean reward from each start."""
        gain = np.zeros(len(self.rewards))
        for states in self.recurrent_classes:
            gain[states] = self.stationary[states] @ self.rewards[states]
        if self.unichain:
            return np.full_like(gain, gain[self.recurrent_classes[0][0]])
        return self._extended(gain, np.zeros_like(gain))

    @cached_property
    def bias(self) -> Array:
        """h = r − ρ + Ph, with mean zero in the long run."""
        bias = np.zeros(len(self.rewards))
        for states in self.recurrent_classes:
            relative = splu(self._bordered(states)).solve(self.rewards[states])
            relative[0] = 0
            bias[states] = relative - self.stationary[states] @ relative
        return self._extended(bias, self.rewards - self.gain)

    @property
    def span(self) -> float:
        return float(np.ptp(self.bias))

    @cached_property
    def hitting_radius(self) -> float:
        """The least, over centres, of the longest expected time to reach the centre."""
        radius = math.inf
        for centre in np.argsort(-self.stationary) if self.unichain else ():
            # A return takes 1/μ steps on average, and at most one more than the longest approach.
            if self.stationary[centre] <= 1 / (radius + 1):
                break
            others = np.delete(np.arange(len(self.rewards)), centre)
            radius = min(
                radius, float(self._until_exit(others, np.ones(len(others))).max(initial=0))
            )
        return radius

    def coverage(self, visits: ArrayLike, alpha: float) -> Coverage:
        """Whether `visits[s, a]` meets the condition under which the paper bounds the loss."""
        require(
            self.unichain and (self.policy.max(axis=1) == 1).all(),
            "the theorem covers deterministic unichain policies only; give one",
        )
        transient = alpha * (576 * self.hitting_radius) ** 2 + 4
        spare = (self.policy * np.asarray(visits)).sum(axis=1) - transient
        recurrent = self.stationary > 0
        size = float((spare[recurrent] / self.stationary[recurrent]).min())
        return Coverage(transient, np.flatnonzero(spare < 0), size if spare.min() >= 0 else 0.0)

    def _bordered(self, states: list[int]) -> sparse.csc_array:
        """I − P on a class, where the first state's value is 0 and its column carries the gain."""
        rest = self._generator[states][:, states[1:]]
        return sparse.hstack([sparse.csr_array(np.ones((len(states), 1))), rest], format="csc")

    def _until_exit(self, states: Index, pay: Array) -> Array:
        """The expected total of `pay` before leaving `states`."""
        return splu(self._generator[states][:, states].tocsc()).solve(pay) if len(states) else pay

    def _extended(self, values: Array, pay: Array) -> Array:
        """Fill in the transient states, where `values` is 0, so that x = pay + Px on them."""
        arriving = (pay + self.matrix @ values)[self.transient]
        values[self.transient] = self._until_exit(self.transient, arriving)
        return values
