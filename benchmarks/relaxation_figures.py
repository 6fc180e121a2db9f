"""Redraw the figure of docs/guide/relaxations.md and print its tables.

python -m benchmarks.relaxation_figures
"""

from collections.abc import Iterator
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import pessopt
from pessopt.clock import Clock
from pessopt.instances.attacks import poison
from pessopt.instances.episodes import sample
from pessopt.instances.mdp import MDP
from pessopt.instances.sparse import sparse_mdp
from pessopt.logs.steps import CriticSettings, Regressions, uniform
from pessopt.problems.critic import AnchoredCritic
from pessopt.solvers.critic import solve_anchored
from pessopt.solvers.critic.anchored.freeze import freeze, plain_point
from pessopt.solvers.options import Options
from pessopt.solvers.relaxations.continuous import relax_anchored
from pessopt.solvers.relaxations.dense import Ellipsoid

FIGURE = Path(__file__).parents[1] / "docs" / "figures" / "relaxations.png"
EPISODES, SPARSITY, HORIZON, CORRUPTION = 300, 4, 4, 0.1
SEEDS = range(3)
FEATURES = (10, 40, 160, 640, 2560)
CONE_FEATURES = 40  # the critics that build a cone model at every step are run at this size only


def frozen_critic(mdp: MDP, seed: int) -> AnchoredCritic:
    """The uniform policy's critic on a clean log, with the regulariser that ε = 0.1 gives Σ."""
    settings = CriticSettings(SPARSITY, 0, 1e-4, CORRUPTION, [0.05] * HORIZON, [np.inf] * HORIZON)
    problem = Regressions(sample(mdp, EPISODES, seed=seed).log()).critic(uniform, settings)
    return freeze(problem, Options("heuristic")).anchored


def norms() -> Iterator[dict]:
    """The paper's E‖φ‖ in the norm of Σ⁻¹ under the optimal policy, at the last step."""
    for d, seed in product(FEATURES, SEEDS):
        mdp = sparse_mdp(d, seed=seed)
        anchored = frozen_critic(mdp, seed)
        critic, support = anchored.critic, anchored.anchors[-1].support
        phi = Regressions(sample(mdp, 100, 1.0, seed + 100).log()).Z[-1].dense()
        ellipsoid, inverse = Ellipsoid(critic, -1), np.linalg.inv(critic.covariance(-1, support))
        whole = [-row @ ellipsoid.lowest(row) / ellipsoid.alpha for row in phi]
        sparse = [np.sqrt(row @ inverse @ row) for row in phi[:, support]]
        yield {"d": d, "all features": np.mean(whole), "the support": np.mean(sparse)}


def widths() -> Iterator[dict]:
    """How far below the plain fitted value each critic puts the policy."""
    for d, seed in product(FEATURES, SEEDS):
        anchored = frozen_critic(sparse_mdp(d, seed=seed), seed)
        plain = anchored.objective(plain_point(anchored))
        sparse, dense = solve_anchored(anchored), relax_anchored(anchored, "l1", Clock())
        yield {"d": d, "ℓ0": plain - sparse.objective, "l1": plain - dense.bound}


def regrets() -> Iterator[dict]:
    """The actor–critic on each critic, under the gross attack."""
    for d, seed in product(FEATURES[:-1], SEEDS):
        mdp, row = sparse_mdp(d, seed=seed), {"d": d}
        log = poison(sample(mdp, EPISODES, seed=seed), "gross", CORRUPTION, seed).log()
        for critic in (None, "l1", *("tight", "perspective") * (d == CONE_FEATURES)):
            learned = pessopt.learn(
                log,
                corruption=CORRUPTION,
                reward_range=mdp.reward_range,
                sparsity=SPARSITY,
                alpha=0.1,
                coupling="anchored",
                relaxation=critic,
                solver="heuristic",
            )
            row[critic or "ℓ0"] = mdp.regret(learned.policy)
        yield row


def main() -> None:
    figure = Figure((10, 3.2), layout="constrained")
    panels = [
        (norms, "The paper's norm", "mean ‖φ‖ in Σ⁻¹", {"the support": "k", "all features": "C3"}),
        (widths, "The critic's pessimism", "fitted − critic's value", {"ℓ0": "k", "l1": "C3"}),
        (regrets, "The learned policy", "scaled regret", {"ℓ0": "k", "l1": "C3"}),
    ]
    for axes, (measure, title, label, colours) in zip(figure.subplots(1, 3), panels, strict=True):
        means = pd.DataFrame(measure()).groupby("d").mean()
        print(f"{title}\n{means.T.to_string(float_format='%.3f')}", flush=True)
        for name, colour in colours.items():
            axes.semilogx(means[name], "o-", color=colour, markersize=4, label=name)
        if measure is norms:
            axes.loglog(means.index, np.sqrt(means.index), ":", color="0.5", label="√d")
        else:
            axes.set_ylim(0)
        axes.set(title=title, xlabel="features d", ylabel=label)
        axes.legend(fontsize="small")
    figure.savefig(FIGURE, dpi=80)


if __name__ == "__main__":
    main()
