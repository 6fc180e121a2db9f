import numpy as np
import pandas as pd


def tidy(episodes=300, horizon=2, seed=0):
    """The action "right" pays where x is positive, and "left" where it is negative."""
    rng = np.random.default_rng(seed)
    n = episodes * horizon
    x, action = rng.uniform(-1, 1, n), rng.choice(["left", "right"], n)
    reward = 0.5 + 0.4 * x * np.where(action == "right", 1, -1) + rng.uniform(-0.1, 0.1, n)
    episode, step = np.divmod(np.arange(n), horizon)
    columns = {"episode": episode, "step": step, "x": x, "action": action, "reward": reward}
    return pd.DataFrame(columns)


def best(step, states):
    """Worth 0.7 a step."""
    return np.c_[states.x <= 0, states.x > 0] * 1.0
