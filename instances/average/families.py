"""Standard average-reward MDPs, with rewards in [0, 1]."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse, stats

from pessopt.arrays import Array
from pessopt.errors import require
from pessopt.instances.average.mdp import Seed, TabularMDP


def _from_outcomes(successors: ArrayLike, chances: ArrayLike, rewards: Array) -> TabularMDP:
    """Both arrays broadcast to (S, A, outcomes). Outcomes with one successor add up."""
    pairs = np.arange(rewards.size).reshape(*rewards.shape, 1)
    rows, columns, data = (a.ravel() for a in np.broadcast_arrays(pairs, successors, chances))
    transitions = sparse.csr_array((data, (rows, columns)), (rewards.size, len(rewards)))
    transitions.eliminate_zeros()
    return TabularMDP(transitions, rewards)


def _neighbours(states: int) -> ArrayLike:
    return np.clip(np.arange(states)[:, None, None] + [-1, 0, 1], 0, states - 1)


def river_swim(states: int = 6) -> TabularMDP:
    """Action 0 drifts to a trickle of reward; action 1 swims against the current to a large one."""
    require(states >= 2, f"states is {states}; give 2 or more")
    chances = np.tile([[1, 0, 0], [0.05, 0.6, 0.35]], (states, 1, 1))
    chances[0, 1], chances[-1, 1] = (0, 0.4, 0.6), (0.4, 0.6, 0)
    rewards = np.zeros((states, 2))
    rewards[0, 0], rewards[-1, 1] = 0.005, 1
    return _from_outcomes(_neighbours(states), chances, rewards)


def garnet(states: int = 30, actions: int = 4, branching: int = 5, seed: Seed = 0) -> TabularMDP:
    """Each pair has a uniform reward, and random chances of `branching` random successors."""
    require(min(states, actions, branching) >= 1, "give at least one state, action and successor")
    rng = np.random.default_rng(seed)
    successors = rng.integers(states, size=(states, actions, branching))
    chances = rng.dirichlet(np.ones(branching), (states, actions))
    return _from_outcomes(successors, chances, rng.random((states, actions)))


def controlled_queue(
    capacity: int = 15, arrival: float = 0.4, service: ArrayLike = (0.25, 0.5, 0.8)
) -> TabularMDP:
    """Choose a service rate. The queue's length and the square of the rate both cost."""
    rates = np.asarray(service, dtype=np.float64)
    require(capacity >= 1, f"capacity is {capacity}; give 1 or more")
    down, up = rates * (1 - arrival), arrival * (1 - rates)
    cost = np.arange(capacity + 1)[:, None] / capacity + (rates / rates.max()) ** 2 / 2
    chances = np.column_stack([down, 1 - down - up, up])
    return _from_outcomes(_neighbours(capacity + 1), chances, 1 - cost / 1.5)


def inventory(capacity: int = 12, most_ordered: int = 4, demand: float = 2.0) -> TabularMDP:
    """Order stock against Poisson demand. Sales pay; orders and shelf space cost."""
    order = np.arange(most_ordered + 1)
    stock = np.minimum(np.arange(capacity + 1)[:, None] + order, capacity)[:, :, None]
    wanted = np.arange(capacity + 1)
    chances = stats.poisson.pmf(wanted, demand)
    chances[-1] = stats.poisson.sf(capacity - 1, demand)
    sold = np.minimum(stock, wanted)
    profit = 3 * sold @ chances - order - 1.5 * (order > 0) - 0.15 * stock[:, :, 0]
    return _from_outcomes(stock - sold, chances, (profit - profit.min()) / np.ptp(profit))


def machine_repair(levels: int = 10) -> TabularMDP:
    """A machine earns less as it wears: run it, run it hard, service it or replace it."""
    wear = np.arange(levels)[:, None, None]
    moves = np.array([[0, 1, 2], [0, 1, levels], [-2, -1, 0], [-levels] * 3])
    chances = np.array([[0.8, 0.15, 0.05], [0.6, 0.3, 0.1], [0.3, 0.4, 0.3], [1, 0, 0]])
    health = 1 - (wear[:, 0] / (levels - 1)) ** 2
    rewards = health * [0.5, 0.7, 0.1, 0] + [0.3, 0.3, 0.2, 0]
    return _from_outcomes(np.clip(wear + moves, 0, levels - 1), chances, rewards)


def slippery_grid(side: int = 5, slip: float = 0.2, seed: Seed = 0) -> TabularMDP:
    """Four moves that sometimes go astray, with a few cells that pay well."""
    row, column = np.divmod(np.arange(side * side)[:, None, None], side)
    row, column = np.clip(
        [row + np.array([-1, 1, 0, 0]), column + np.array([0, 0, -1, 1])], 0, side - 1
    )
    chances = (1 - slip) * np.eye(4) + slip / 4
    pay = np.random.default_rng(seed).random((side * side, 1)) ** 4
    return _from_outcomes(row * side + column, chances, np.tile(pay, 4))
