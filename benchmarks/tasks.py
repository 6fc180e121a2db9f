"""Public problems as logs, each with a way to find a policy's true value, and two attacks."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn import datasets

from pessopt.arrays import Array
from pessopt.instances.episodes import sample
from pessopt.instances.mdp import MDP
from pessopt.instances.public import from_gymnasium, icu_sepsis

CORRUPTION = 0.05
Rule = Callable[[int, pd.DataFrame], Array]  # to the probabilities of the actions 0, 1, …


@dataclass(frozen=True)
class Task:
    log: pd.DataFrame
    value: Callable[[Rule], float]
    logger_value: float
    horizon: int
    reward_range: tuple[float, float]

    def value_of(self, policy: Any) -> float:
        order = np.argsort(policy.actions)
        return self.value(lambda step, states: policy.probabilities(step, states)[:, order])

    def attacked(self, attack: str, seed: int) -> pd.DataFrame:
        """`gross` reverses rewards and takes them far out of range. `hidden` stays within it, and
        shows the worst action earning the most."""
        log, (low, high) = self.log.astype({"reward": float}), self.reward_range
        episodes = log.episode.unique()
        victims = np.random.default_rng(seed).permutation(episodes)
        forged = log.episode.isin(victims[: int(CORRUPTION * len(episodes))])
        if attack == "gross":
            log.loc[forged, "reward"] = 50 * ((low + high) / 2 - log.reward[forged] + 1e-3)
        elif attack == "hidden":
            only = np.eye(log.action.max() + 1)
            values = [self.value(lambda _, x, p=p: np.tile(p, (len(x), 1))) for p in only]  # type: ignore[misc]
            log.loc[forged, "action"], log.loc[forged, "reward"] = np.argmin(values), high
        return log


def _draw(probabilities: Array, rng: np.random.Generator) -> Any:
    return (probabilities.cumsum(axis=1)[:, :-1] < rng.random((len(probabilities), 1))).sum(axis=1)


def one_step(columns: Array, means: Array, logger: Array, seed: int) -> Task:
    """Rewards are 0 or 1 with these means. The last third of the states finds the true values."""
    rng, states = np.random.default_rng(seed), pd.DataFrame(columns).add_prefix("x")
    logged, unseen = np.split(rng.permutation(len(states)), [len(states) * 2 // 3])
    action = _draw(np.tile(logger, (len(logged), 1)), rng)
    reward = 1.0 * (rng.random(len(logged)) < means[logged, action])
    log = states.iloc[logged].assign(episode=logged, step=0, action=action, reward=reward)

    def value(rule: Rule) -> float:
        return float(np.mean((rule(0, states.iloc[unseen]) * means[unseen]).sum(axis=1)))

    return Task(log, value, value(lambda *_: logger), 1, (0, 1))


def guessing(columns: Array, labels: Any, seed: int) -> Task:
    """A class is guessed at random, and the right guess pays 1."""
    right = np.eye(labels.max() + 1)[labels]
    return one_step(columns, right, np.full(right.shape[1], 1 / right.shape[1]), seed)


def trial(means: Any, shares: Any, rows: int, seed: int, width: int = 10) -> Task:
    """A randomised trial whose columns say nothing."""
    columns = np.random.default_rng(seed).normal(size=(rows * 3 // 2, width))
    return one_step(
        columns, np.tile(means, (len(columns), 1)), np.divide(shares, sum(shares)), seed
    )


def seasons(seed: int) -> Task:
    """Two steps of guessing a column's sign, which at the first step must be reversed."""
    column = np.random.default_rng(seed).normal(size=(3000, 1))
    steps = [guessing(column, (sign * column[:, 0] > 0) * 1, seed + sign + 1) for sign in (-1, 1)]
    log = pd.concat(task.log.assign(episode=range(2000), step=h) for h, task in enumerate(steps))

    def value(rule: Rule) -> float:
        return sum(task.value(lambda _, x, h=h: rule(h, x)) for h, task in enumerate(steps))  # type: ignore[misc]

    return Task(log.reset_index(drop=True), value, 1.0, 2, (0, 1))


def known(mdp: MDP, logger: Any, episodes: int, seed: int) -> Task:
    def value(rule: Rule) -> float:
        assert isinstance(mdp.features, pd.DataFrame)
        return mdp.value(np.array([rule(h, mdp.features) for h in range(mdp.horizon)]))

    logger = mdp.behaviour(logger) if isinstance(logger, float) else logger
    log = sample(mdp, episodes, logger, seed).table()
    low, high = mdp.reward_range
    return Task(log, value, mdp.value(logger), mdp.horizon, (min(low, 0), max(high, 0)))


def control(
    name: str, watched: int, noise: float, size: tuple[int, int], reward: int, seed: int
) -> Task:
    """The logger pushes the way that the `watched` column points, or else acts at random."""
    import gymnasium

    episodes, horizon = size

    def roll_out(rule: Rule, count: int, seed: int) -> pd.DataFrame:
        world = gymnasium.make_vec(name, count, "sync", max_episode_steps=horizon)
        rng, going, steps = np.random.default_rng(seed), np.ones(count, bool), []
        seen: Any = world.reset(seed=seed * count)[0]
        while going.any() and len(steps) < horizon:
            states = pd.DataFrame(seen.astype(float)).add_prefix("x")
            action = _draw(rule(len(steps), states), rng)
            seen, paid, ended, *_ = world.step(action)
            roles = {"step": len(steps), "action": action, "reward": paid, "terminated": ended}
            steps.append(states.assign(episode=states.index, **roles)[going])
            going = going & ~ended
        return pd.concat(steps, ignore_index=True)

    n_actions = int(gymnasium.make(name).action_space.n)  # type: ignore[attr-defined]

    def logger(_: int, states: pd.DataFrame) -> Array:
        pushed = np.eye(n_actions)[np.where(states.iloc[:, watched] > 0, -1, 0)]
        return np.asarray((1 - noise) * pushed + noise / n_actions)

    def value(rule: Rule) -> float:
        return float(roll_out(rule, 50, 10**4).reward.sum() / 50)

    log = roll_out(logger, episodes, seed)
    logged = float(log.reward.sum() / episodes)
    return Task(log, value, logged, horizon, (min(reward, 0), max(reward, 0)))


TASKS: dict[str, Callable[[int], Task]] = {
    "digits": lambda seed: guessing(*datasets.load_digits(return_X_y=True), seed=seed),
    "moons": lambda seed: guessing(
        *datasets.make_moons(3000, noise=0.2, random_state=0), seed=seed
    ),
    "trial": lambda seed: trial([0.01, 0.02, 0.03], [1, 1, 1], 10_000, seed),
    "rare arms": lambda seed: trial([0.05, 0.85] + [0.7] * 20, [130, 50] + [1] * 20, 2000, seed, 1),
    "seasons": seasons,
    "ICU-Sepsis": lambda seed: known(*icu_sepsis(10), 4000, seed),
    "FrozenLake": lambda seed: known(from_gymnasium("FrozenLake-v1", 30), 0.0, 5000, seed),
    "FrozenLake, expert": lambda seed: known(from_gymnasium("FrozenLake-v1", 30), 0.8, 100, seed),
    "Taxi": lambda seed: known(from_gymnasium("Taxi-v4", 40), 0.0, 3000, seed),
    "CartPole": lambda seed: control("CartPole-v1", 2, 0.5, (500, 100), 1, seed),
    "MountainCar": lambda seed: control("MountainCar-v0", 1, 0.4, (200, 200), -1, seed),
    "Acrobot": lambda seed: control("Acrobot-v1", 5, 0.5, (200, 200), -1, seed),
}
