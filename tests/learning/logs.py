"""Small logs whose best policies are known."""

import numpy as np
import pandas as pd

STATES = pd.DataFrame({"x": [-0.8, 0.8]})


def tidy(episodes=300, horizon=2, seed=0):
    """The action "right" pays where x is positive, and "left" where it is negative."""
    rng = np.random.default_rng(seed)
    n = episodes * horizon
    x, action = rng.uniform(-1, 1, n), rng.choice(["left", "right"], n)
    reward = 0.5 + 0.4 * x * np.where(action == "right", 1, -1) + rng.uniform(-0.1, 0.1, n)
    episode, step = np.divmod(np.arange(n), horizon)
    return pd.DataFrame(
        {"episode": episode, "step": step, "x": x, "action": action, "reward": reward}
    )


def chance(result, action, step=0, states=STATES):
    return result.policy.probabilities(step, states)[:, list(result.policy.actions).index(action)]


def savings(episodes=300, horizon=4, seed=0):
    """Spending pays the capital and keeps it. Investing pays nothing and adds 1.5 to it."""
    rng = np.random.default_rng(seed)
    capital, steps = rng.uniform(0.5, 3, episodes), []
    for step in range(horizon):
        invest = rng.random(episodes) < 0.5
        action, reward = np.where(invest, "invest", "spend"), capital * ~invest
        columns = {"capital": capital, "action": action, "reward": reward}
        steps.append(pd.DataFrame({"episode": range(episodes), "step": step, **columns}))
        capital = capital + 1.5 * invest
    return pd.concat(steps).assign(terminated=False)
