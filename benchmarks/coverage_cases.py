"""Logs on which a lower bound is easy to get wrong, each with the true value of any policy."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

import pessopt
from pessopt.instances.attacks import poison
from pessopt.instances.episodes import sample
from pessopt.instances.public import from_gymnasium, icu_sepsis
from pessopt.instances.sparse import sparse_mdp


@dataclass(frozen=True)
class Case:
    log: Any
    value: Callable  # of a function from (step, states) to probabilities of the actions 0, 1, …
    n_actions: int = 2
    keywords: dict = field(default_factory=dict)

    def always(self, action: int) -> float:
        return self.value(lambda _, x: np.eye(self.n_actions)[np.full(len(x), action)])


def _frame(x):
    return pd.DataFrame(x, columns=[f"x{j}" for j in range(x.shape[1])])


def _crossed(x):
    """Features of an array log: a constant and the columns, once for each action."""
    return np.einsum("ab,nj->nabj", np.eye(2), np.c_[np.ones(len(x)), x]).reshape(len(x), 2, -1)


def trial(n, d, treated, success, *, forge=None, logged=False, arrays=False, **keywords):
    """One step. The logger treats with chance `treated(x)`, which succeeds with `success(x)`.

    No treatment succeeds with chance 0.4. A success pays 1, and a failure `loss`.
    """
    loss, keywords = (
        keywords.pop("loss", 0.0),
        {"corruption": 0.0, "reward_range": (0, 1)} | keywords,
    )

    def case(rng):
        x, fresh = rng.normal(size=(n, d)), rng.normal(size=(10_000, d))
        action = rng.binomial(1, chance := np.broadcast_to(treated(x), n))
        won = rng.random(n) < np.where(action, success(x), 0.4)
        table = _frame(x).assign(action=action, reward=np.where(won, 1.0, loss * action))
        if logged:
            table["propensity"] = np.where(action, chance, 1 - chance)
        if forge:
            forge(table, int(keywords["corruption"] * n))
        if arrays:
            table = pessopt.Log(_crossed(x)[:, None], table[["action"]], table[["reward"]])
        gain = loss + (1 - loss) * success(fresh) - 0.4
        states = _crossed(fresh) if arrays else _frame(fresh)
        return Case(table, lambda rule: 0.4 + np.mean(rule(0, states)[:, 1] * gain), 2, keywords)

    return case


def _hidden_cause(rng, n=1000):
    """The logger treats those who will recover, by a sign that the log omits."""
    well = rng.random(n) < 0.5
    action = rng.binomial(1, chance := np.where(well, 0.85, 0.15))
    table = _frame(rng.normal(size=(n, 3))).assign(
        action=action, reward=1.0 * well, propensity=np.where(action, chance, 1 - chance)
    )
    return Case(table, lambda _: 0.5, 2, {"corruption": 0.0, "reward_range": (0, 1)})


def _failures(table, count):
    return table.index[(table.action == 1) & (table.reward <= 0)][:count]


def _praise_failures(table, count):
    table.loc[_failures(table, count), "reward"] = 1.0


def _spoil_failures(table, count):
    """The forgery is plain to see, but the failures that it replaced are gone."""
    table.loc[_failures(table, count), ["action", "reward"]] = 0, 99.0


def _invent_patients(table, count):
    table.loc[table.index[:count], ["x0", "action", "reward"]] = -1.5, 1, 1.0


def _risk(columns, slope):
    return lambda x: expit(slope * x[:, :columns].sum(axis=1) / np.sqrt(columns))


def _same_sign(x):
    return np.where(x[:, 0] * x[:, 1] > 0, 0.9, 0.1)


def _eligible(share):
    return lambda x: share * (x[:, 0] > -0.5)


def _coin(chance):
    return lambda _: chance


ONE_STEP = {
    "randomised": trial(1000, 15, _coin(0.5), _coin(0.7)),
    "randomised, wide": trial(300, 500, _coin(0.5), _coin(0.7)),
    "logger uses 3 columns": trial(1500, 12, _risk(3, 1), _risk(3, 2)),
    "logger uses 40 of 120": trial(400, 120, _risk(40, 3), _risk(40, 3)),
    "logger uses 8 of 500": trial(300, 500, _risk(8, 3), _risk(8, 3)),
    "logger barely detectable": trial(300, 40, _risk(10, 0.5), _risk(10, 3)),
    "logger uses a product": trial(800, 50, _same_sign, _same_sign),
    "logger's reason not logged": _hidden_cause,
    "never treats some": trial(2000, 3, _eligible(0.4), _eligible(0.9)),
    "never treats some, logged": trial(2000, 3, _eligible(0.4), _eligible(0.9), logged=True),
    "curved, as arrays": trial(
        800,
        2,
        lambda x: 0.05 + 0.85 * (abs(x[:, 0]) < 0.6),
        lambda x: np.exp(-(x[:, 0] ** 2)),
        arrays=True,
    ),
    "rare real losses": trial(
        1000, 3, _coin(0.5), _coin(0.97), loss=-40.0, corruption=0.04, reward_range=None
    ),
    "failures praised": trial(
        1000, 3, _coin(0.5), _coin(0.8), forge=_praise_failures, corruption=0.1
    ),
    "failures spoilt": trial(
        1000, 3, _coin(0.5), _coin(0.8), forge=_spoil_failures, corruption=0.1
    ),
    "patients invented": trial(
        1000, 3, _eligible(0.5), _eligible(0.9), forge=_invent_patients, corruption=0.08
    ),
}


def known(make, n, attack="none", corruption=0.0):
    """A log from a known MDP. `make` gives the MDP and its logger."""

    def case(rng):
        mdp, logger = make(rng)
        episodes = poison(sample(mdp, n, logger, rng), attack, corruption, rng)
        arrays = isinstance(mdp.features, np.ndarray)
        keywords = {"corruption": corruption, "reward_range": mdp.reward_range}

        def value(rule):
            return mdp.value(np.array([rule(h, mdp.features) for h in range(mdp.horizon)]))

        log, n_actions = episodes.log() if arrays else episodes.table(), mdp.rewards.shape[1]
        return Case(log, value, n_actions, keywords | {"horizon": mdp.horizon})

    return case


def simulated(begin, move, logger, n, horizon, reward_range):
    """Continuous states. `move(step, x, action, rng)` gives rewards, next states and the ends."""

    def run(rule, count, rng):
        x, episode, parts = begin(count, rng), np.arange(count), []
        for step in range(horizon):
            action = rng.binomial(1, rule(step, _frame(x))[:, 1].clip(0, 1))
            reward, ahead, ended = move(step, x, action, rng)
            columns = {"episode": episode, "step": step, "action": action, "reward": reward}
            parts.append(_frame(x).assign(**columns, terminated=ended))
            x, episode = ahead[~ended], episode[~ended]
            if not len(x):
                break
        return pd.concat(parts, ignore_index=True)

    def value(rule):
        return run(rule, 4000, np.random.default_rng(0)).reward.sum() / 4000

    def behaviour(_, x):
        chance = np.broadcast_to(logger(x.to_numpy()), len(x))
        return np.c_[1 - chance, chance]

    keywords = {"corruption": 0.0, "reward_range": reward_range, "horizon": horizon}
    return lambda rng: Case(run(behaviour, n, rng), value, 2, keywords)


def _balance(step, x, action, rng):
    """An upright pole, pushed left or right, pays 1 until it falls."""
    angle, speed = x.T
    ahead = np.c_[angle + 0.1 * speed, speed + 0.2 * angle + 0.15 * (1 - 2 * action)]
    return np.ones(len(x)), ahead, abs(ahead[:, 0]) > 0.5


def _wear(step, x, action, rng):
    """Working hard pays now, and wears the machine, which pays less once it is worn."""
    ahead = rng.normal(size=x.shape)
    ahead[:, 0] = x[:, 0] + 0.6 * action + 0.1 * ahead[:, 0]
    chance = (0.6 + 0.3 * action) * (x[:, 0] < 1.5)
    return 1.0 * (rng.random(len(x)) < chance), ahead, np.zeros(len(x), bool)


def _season(step, x, action, rng):
    """Action 1 pays early, when the logger favours it, and not late."""
    chance = np.where(action, 0.9 if step < 2 else 0.1, 0.5)
    return (
        1.0 * (rng.random(len(x)) < chance),
        rng.integers(3, size=x.shape),
        rng.random(len(x)) < 0,
    )


def pole(n):
    return simulated(
        lambda m, rng: rng.uniform(-0.1, 0.1, (m, 2)),
        _balance,
        lambda x: np.where(x[:, 0] > 0, 0.7, 0.3),
        n,
        60,
        (0, 1),
    )


def machine(n, columns=20):
    return simulated(
        lambda m, rng: 0.3 * rng.normal(size=(m, columns)), _wear, _coin(0.4), n, 8, (0, 1)
    )


def seasons(n):
    return simulated(lambda m, rng: rng.integers(3, size=(m, 1)), _season, _coin(0.5), n, 6, (0, 1))


def lake(n, attack="none", corruption=0.0):
    return known(lambda _: (from_gymnasium("FrozenLake-v1", 25), 0.3), n, attack, corruption)


def icu(n, attack="none", corruption=0.0):
    return known(lambda _: icu_sepsis(10), n, attack, corruption)


def sparse(n, attack="none", corruption=0.0):
    return known(lambda rng: (sparse_mdp(200, seed=rng), 0.0), n, attack, corruption)


# Each is run at its size and at four times that.
SEVERAL_STEPS = {
    "ICU-Sepsis": (icu, 2000),
    "ICU-Sepsis, gross": (lambda n: icu(n, "gross", 0.05), 2000),
    "FrozenLake": (lake, 1000),
    "FrozenLake, lure": (lambda n: lake(n, "lure", 0.01), 1000),
    "sparse linear": (sparse, 300),
    "sparse linear, transitions": (lambda n: sparse(n, "transitions", 0.05), 300),
    "pole": (pole, 200),
    "worn machine": (machine, 400),
    "seasons": (seasons, 300),
}
