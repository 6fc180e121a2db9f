"""A tidy table log, and what two logs must share to count as the same."""

import numpy as np
import pandas as pd


def tidy(n=12, horizon=3):
    rng = np.random.default_rng(0)
    rows = n * horizon
    return pd.DataFrame(
        {
            "episode": np.repeat(np.arange(n), horizon),
            "step": np.tile(np.arange(horizon), n),
            "heat": rng.normal(50, 10, rows).round(2),
            "zone": rng.choice(["north", "south", "east"], rows),
            "action": rng.integers(3, size=rows),
            "reward": rng.random(rows).round(3),
        }
    )


def contents(log):
    states = log.features.values[log.features.index]
    return states, log.actions, log.rewards, log.lengths, log.usable


def assert_same(log, other):
    np.testing.assert_equal(contents(log), contents(other))
