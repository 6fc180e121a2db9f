"""The paper's two families on which every learner must sometimes lose."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pessopt.arrays import Index
from pessopt.errors import require
from pessopt.instances.average.mdp import TabularMDP


class HardInstance(NamedTuple):
    mdp: TabularMDP
    visits: Index  # (S, A): the log that the lower bound allows
    optimal: Index  # an action for each state


def transient_instance(
    radius: float, size: int, staying: int = 0, returning: int = 0, delta: float = math.exp(-9)
) -> HardInstance:
    """State 0 pays 1 and state 1 pays 0. Covering the stationary law, all on 0, is not enough.

    `radius` is T and `size` is m. In state 0 action `staying` stays and the other of 0 and 1
    leaves rarely. In state 1 only action `returning` returns at a useful rate.
    """
    require(radius >= 4 and size >= 1, "give a radius of 4 or more and a size of 1 or more")
    actions = math.ceil(48 * (size + radius) / radius)
    require(
        staying in (0, 1) and 0 <= returning < actions,
        f"give 0 or 1 for staying, and an action below {actions} for returning",
    )
    leave, back = np.ones(actions), np.full(actions, 1 / (actions * radius))
    leave[staying], leave[1 - staying], back[returning] = 0, 1 / (3 * (size + radius)), 1 / radius
    transitions = np.array([[1 - leave, leave], [back, 1 - back]]).transpose(0, 2, 1)
    rewards = np.array([np.ones(actions), np.zeros(actions)])
    visits = np.zeros((2, actions), np.int64)
    visits[1] = math.ceil(radius / 6 * math.log(1 / delta))
    visits[0, :2] = size + visits[1, 0]
    mdp = TabularMDP.from_dense(transitions, rewards)
    return HardInstance(mdp, visits, np.array([staying, returning]))


def rate_instance(radius: float, size: int, bits: Sequence[int]) -> HardInstance:
    """State 0 pays nothing. State s falls to it a little more slowly under action `bits[s − 1]`.

    `radius` is T, `size` is m, and S is one more than the number of bits.
    """
    n = len(bits) + 1
    require(n >= 33 and set(bits) <= {0, 1}, "give 32 or more bits, each 0 or 1")
    require(radius >= 4 and size >= radius * n, "give a radius of 4 or more and size ≥ radius·S")
    q, epsilon = 1 / (radius - 2), math.sqrt(radius * n / size) / 256
    at, spread = np.eye(n), np.append(0, np.full(n - 1, 1 / (n - 1)))
    transitions, rewards = np.empty((n, n, n)), np.zeros((n, n))
    transitions[0] = at[0] + q / 2 * (spread - at[0])
    transitions[0, 0] = at[0] + q * (spread - at[0])
    for s, bit in enumerate(bits, start=1):
        transitions[s] = (spread + at[np.where(np.arange(n) == s, 1, np.arange(n))]) / 2
        transitions[s, bit] = at[s] + (1 - epsilon) * q * (at[0] - at[s])
        transitions[s, 1 - bit] = at[s] + q * (at[0] - at[s])
    rewards[1:, :2] = 1
    visits = np.zeros((n, n), np.int64)
    visits[0, 0], visits[1:, :2] = size, math.ceil(2 * size / (n - 1))
    return HardInstance(TabularMDP.from_dense(transitions, rewards), visits, np.array([0, *bits]))
