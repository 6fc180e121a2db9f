"""Sparse linear MDPs that meet Assumption 2.1 by construction.

With φ₀ = 1 and live features φⱼ in [−1, 1],

    P(x′ | x, a) = μ₀(x′)·(1 + Σⱼ φⱼ(x, a)·gⱼ(x′)),      r(x, a) = ½ + Σⱼ θⱼ·φⱼ(x, a).

Each gⱼ has mean zero under μ₀, so P sums to 1; Σⱼ|gⱼ| ≤ 1 keeps it nonnegative; Σ|θⱼ| ≤ ½ keeps r
in [0, 1]. For V in [0, c], the weights of E[V(x′) | x, a] have ℓ1 norm at most
E V + Σⱼ|E (c − V)·gⱼ| ≤ E V + E (c − V) = c, which is the radius that the critic assumes.
"""

from dataclasses import replace

import numpy as np

from pessopt.arrays import Array
from pessopt.errors import require
from pessopt.instances.episodes import Seed
from pessopt.instances.mdp import MDP, Features

MAX_ENTRIES = 250_000_000  # in the transitions, and in the features
_REWARD_SPREAD = 0.4  # Σ|θⱼ|
_NOISE = 0.1


def sparse_mdp(
    features: int = 600,
    sparsity: int = 4,
    horizon: int = 4,
    actions: int = 4,
    states: int = 200,
    seed: Seed = 0,
) -> MDP:
    """One start state, uniform μ₀, independent idle features and uniform reward noise.

    Feature 0 is the constant. A live one is ±0.5 by state plus ±(0.2 to 0.5) by state and action.
    """
    rng = _checked_generator(features, sparsity, actions, states, seed)
    by_state = rng.choice([-0.5, 0.5], (states, sparsity - 1))
    by_action = _signed(rng, 0.2, 0.5, (states, actions, sparsity - 1))
    live = by_state[:, None] + by_action
    phi = rng.uniform(-1, 1, (states, actions, features))
    phi[:, :, 0] = 1
    phi[:, :, 1 + rng.choice(features - 1, sparsity - 1, replace=False)] = live
    base = np.full(states, 1 / states)
    return _assemble(phi, live, by_state, base, np.eye(1, states)[0], horizon, rng)


def correlated_mdp(
    features: int = 600,
    sparsity: int = 4,
    horizon: int = 4,
    actions: int = 3,
    states: int = 500,
    seed: Seed = 0,
) -> MDP:
    """Many start states, uneven μ₀, continuous live features, and idle ones that echo them.

    Every idle feature is a blend of one live feature, one of ten shared factors and its own noise.
    """
    rng = _checked_generator(features, sparsity, actions, states, seed)
    by_state = rng.uniform(-0.5, 0.5, (states, sparsity - 1))
    live = by_state[:, None] + rng.uniform(-0.5, 0.5, (states, actions, sparsity - 1))
    factors = rng.uniform(-1, 1, (states, actions, 10))
    echo = rng.uniform(0, 0.5, features)
    phi = rng.uniform(-1, 1, (states, actions, features)) * (0.7 - echo)
    phi += 0.3 * factors[:, :, rng.integers(10, size=features)]
    phi += echo * live[:, :, rng.integers(sparsity - 1, size=features)]
    positions = rng.choice(features, sparsity, replace=False)
    phi[:, :, positions[0]] = 1
    phi[:, :, positions[1:]] = live
    base, start = rng.dirichlet(np.full(states, 2.0), 2)
    return _assemble(phi, live, by_state, base, start, horizon, rng)


def bernoulli_mdp(
    features: int = 600,
    sparsity: int = 4,
    horizon: int = 4,
    actions: int = 2,
    states: int = 60,
    seed: Seed = 0,
) -> MDP:
    """Few states, ±1 features, five start states, and rewards of 0 or 1."""
    rng = _checked_generator(features, sparsity, actions, states, seed)
    phi = rng.choice([-1.0, 1.0], (states, actions, features))
    phi[:, :, 0] = 1
    live = phi[:, :, 1 + rng.choice(features - 1, sparsity - 1, replace=False)]
    start = (np.arange(states) < 5) / min(5, states)
    base = np.full(states, 1 / states)
    mdp = _assemble(phi, live, live.mean(axis=1), base, start, horizon, rng)
    return replace(mdp, noise=0.0, bernoulli=True)


def table_mdp(
    features: int = 100,
    sparsity: int = 4,
    horizon: int = 4,
    actions: int = 3,
    states: int = 300,
    seed: Seed = 0,
) -> MDP:
    """States are rows of `features` columns; a live feature is one column under one action.

    It is sparse and linear in the features that a table log builds. Centring those columns costs
    further weights, on the action indicators.
    """
    import pandas as pd

    rng = _checked_generator(features, sparsity, actions, states, seed)
    columns = rng.uniform(-1, 1, (states, features)).round(3)
    by_state = columns[:, rng.choice(features, sparsity - 1, replace=False)]
    live = by_state[:, None] * np.eye(actions)[:, np.arange(sparsity - 1) % actions]
    table = pd.DataFrame(columns, columns=[f"x{j}" for j in range(features)])
    base = np.full(states, 1 / states)
    return _assemble(table, live, by_state, base, base, horizon, rng)


GENERATORS = {
    "sparse": sparse_mdp,
    "correlated": correlated_mdp,
    "bernoulli": bernoulli_mdp,
    "table": table_mdp,
}


def _checked_generator(
    features: int, sparsity: int, actions: int, states: int, seed: Seed
) -> np.random.Generator:
    require(sparsity >= 2, f"`sparsity` is {sparsity}; give 2 or more, as it counts the constant")
    require(features >= sparsity, f"`features` is {features}; give at least `sparsity`, {sparsity}")
    require(actions >= 2, f"`actions` is {actions}; give 2 or more")
    require(states >= 2, f"`states` is {states}; give 2 or more")
    require(
        states * actions * max(states, features) <= MAX_ENTRIES,
        f"the MDP is over the limit of {MAX_ENTRIES:,} entries; lower `states` or `features`",
    )
    return np.random.default_rng(seed)


def _signed(rng: np.random.Generator, low: float, high: float, shape: tuple[int, ...]) -> Array:
    values: Array = rng.choice([-1.0, 1.0], shape) * rng.uniform(low, high, shape)
    return values


def _assemble(
    features: Features,
    live: Array,
    by_state: Array,
    base: Array,
    start: Array,
    horizon: int,
    rng: np.random.Generator,
) -> MDP:
    """Each gⱼ follows one column of `by_state`, so that an action now moves later rewards."""
    count = live.shape[2]
    centred = by_state - base @ by_state
    tilt = centred / np.abs(centred).max(axis=0).clip(min=1e-3) / count
    tilt = tilt[:, rng.permutation(count)] * rng.choice([-1.0, 1.0], count)
    theta = _signed(rng, 0.5, 1.0, (count,))
    theta *= _REWARD_SPREAD / np.abs(theta).sum()
    return MDP(
        transitions=(base * (1 + live @ tilt.T)).clip(min=0),  # the clip only undoes rounding
        payoffs=(0.5 + live @ theta)[:, :, None],
        start=start,
        horizon=horizon,
        features=features,
        terminal=np.zeros(len(base), bool),
        noise=_NOISE,
    )
