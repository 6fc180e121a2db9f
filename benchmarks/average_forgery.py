"""What `average --corruption` costs on clean logs, and saves on forged ones.

python -m benchmarks.average_forgery
"""

from itertools import product
from typing import Any

import numpy as np
import pandas as pd

import pessopt
from pessopt.experiments.average import CALIBRATION, HELD_OUT
from pessopt.experiments.average_baselines import plan
from pessopt.instances.average.chain import PolicyChain
from pessopt.instances.average.mdp import TabularMDP
from pessopt.progress import logger

ROWS, SHARES, SEEDS = 50_000, (0.001, 0.01, 0.05), range(200, 203)


def forgeries(mdp: TabularMDP, state: int) -> dict[str, tuple[list[Any], bool]]:
    """Each one's row, and whether it fills the whole share or occurs once."""
    optimal = plan(mdp)
    good, summit = optimal[state], PolicyChain(mdp, optimal).bias.argmax()
    others = (np.where(np.arange(mdp.n_states) == state, a, optimal) for a in range(mdp.n_actions))
    bad = np.argmin([PolicyChain(mdp, policy).gain.min() for policy in others])
    return {
        "none": ([], False),
        "one huge reward": ([state, bad, 1e9, state], False),
        "one huge loss": ([state, good, -1e9, state], False),
        "huge rewards, staying put": ([state, bad, 1e3, state], True),
        "jump to the best state": ([state, bad, mdp.rewards[state, bad], summit], True),
        "fall into a dead end": ([state, good, mdp.rewards[state, good], mdp.n_states], True),
    }


def losses(mdp: TabularMDP, seed: int) -> list[dict[str, Any]]:
    """The log is one trajectory under random actions. Forgeries aim at its commonest state."""
    table = mdp.walk(np.full(mdp.rewards.shape, 1 / mdp.n_actions), ROWS, seed=seed).table()
    best, runs = PolicyChain(mdp, plan(mdp)).gain.min(), []
    attacks = forgeries(mdp, int(table["state"].mode()[0]))
    for share, (forgery, (row, repeated)) in product(SHARES, attacks.items()):
        forged = table.copy()
        forged.iloc[: int(share * ROWS) if repeated else 1] = row or table.iloc[0].tolist()
        forged = forged.value_counts().reset_index()
        for told, keywords in {
            "nothing": {},
            "share": {"corruption": share},
            "share and range": {"corruption": share, "reward_range": (0, 1)},
        }.items():
            result = pessopt.average(forged, **keywords)
            gain = PolicyChain(mdp, [result.policy[s] for s in range(mdp.n_states)]).gain.min()
            scores = {"loss": best - gain, "bound fails": result.gain_bound > gain}
            runs.append({"share": share, "forgery": forgery, "told": told} | scores)
    return runs


def main() -> None:
    logger.setLevel("ERROR")
    runs = pd.DataFrame(
        run | {"family": name}
        for (name, family), seed in product({**CALIBRATION, **HELD_OUT}.items(), SEEDS)
        for run in losses(family(seed), seed)
    )
    for part, by in (runs, "forgery"), (runs[runs.forgery == "none"], "family"):
        table = part.pivot_table("loss", by, ["share", "told"], sort=False)
        print(table.to_string(float_format="%.3f"))
    print(runs.groupby("told")["bound fails"].agg(["sum", "count"]))


if __name__ == "__main__":
    main()
