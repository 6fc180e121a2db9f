"""Redraw the figure of docs/guide/relaxations.md and print its tables.

python -m benchmarks.relaxation_figures
"""

from collections.abc import Iterator
from contextlib import suppress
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
from pessopt.instances.sparse import correlated_mdp, sparse_mdp
from pessopt.logs.steps import CriticSettings, Regressions, uniform
from pessopt.problems.critic import AnchoredCritic
from pessopt.solvers.critic import solve_anchored
from pessopt.solvers.critic.anchored.freeze import freeze, plain_point
from pessopt.solvers.options import Options
from pessopt.solvers.relaxations.continuous import relax_anchored, relaxations_for
from pessopt.solvers.relaxations.dense import Ellipsoid

FIGURE = Path(__file__).parents[1] / "docs" / "figures" / "relaxations.png"
EPISODES, SPARSITY, HORIZON, CORRUPTION = 300, 4, 4, 0.1
SEEDS = range(3)
FEATURES = (10, 40, 160, 640, 2560)
MDPS = {"one start state": sparse_mdp, "500 start states": correlated_mdp}
RADII = {"default α": None, "α = 0.1": 0.1}


def frozen_critic(mdp: MDP, seed: int) -> AnchoredCritic:
    """The uniform policy's critic on a clean log, with the floor that ε = 0.1 gives Σ."""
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
    for (name, generator), d, seed in product(MDPS.items(), FEATURES, SEEDS):
        anchored = frozen_critic(generator(d, seed=seed), seed)
        plain, sparse = anchored.objective(plain_point(anchored)), solve_anchored(anchored)
        values = {"ℓ0": sparse.objective, "l1": relax_anchored(anchored, "l1", Clock()).bound}
        if d <= 160:
            values["perspective"] = relax_anchored(anchored, "perspective", Clock()).bound
        case = {"mdp": name, "d": d, "proved": sparse.status == "optimal"}
        yield from (case | {"critic": c, "width": plain - value} for c, value in values.items())


def regrets() -> Iterator[dict]:
    """`learn` on each critic. Those that build a cone model at every step stop at d = 160."""
    for d, seed in product(FEATURES, SEEDS):
        mdp = sparse_mdp(d, seed=seed)
        log = poison(sample(mdp, EPISODES, seed=seed), "gross", CORRUPTION, seed).log()
        for (radius, alpha), critic in product(RADII.items(), (None, *relaxations_for("anchored"))):
            if critic not in (None, "l1") and d not in ((40, 160) if alpha else (40,)):
                continue
            with suppress(pessopt.InputError):  # the hull is over its limit at the larger radius
                learned = pessopt.learn(
                    log,
                    corruption=CORRUPTION,
                    sparsity=SPARSITY,
                    alpha=alpha,
                    relaxation=critic,
                    solver="heuristic",
                )
                case = {"radius": radius, "d": d, "critic": critic or "ℓ0"}
                yield case | {"regret": mdp.regret(learned.policy)}


def draw(norm: pd.DataFrame, width: pd.DataFrame, regret: pd.DataFrame) -> Figure:
    figure = Figure((10, 3.2), layout="constrained")
    left, middle, right = figure.subplots(1, 3)
    colours = {"ℓ0": "black", "l1": "C3"}
    means = norm.groupby("d").mean()
    for (label, line), colour in zip(means.items(), ("C3", "black"), strict=True):
        left.loglog(line, "o-", color=colour, markersize=4, label=label)
    left.loglog(means.index, np.sqrt(means.index), ":", color="0.5", label="√d")
    left.set(title="The paper's norm", ylabel="mean ‖φ‖ in Σ⁻¹")
    for axes, rows, group, key in (
        (middle, width, "mdp", "width"),
        (right, regret, "radius", "regret"),
    ):
        for style, (name, part) in zip(("--", "-"), rows.groupby(group), strict=True):
            for critic, colour in colours.items():
                line = part[part.critic == critic].groupby("d")[key].mean()
                axes.semilogx(
                    line, "o" + style, color=colour, markersize=4, label=f"{critic}, {name}"
                )
    middle.set(
        title="The critic's pessimism", ylabel="fitted value − critic's value", ylim=(0, None)
    )
    right.set(title="The learned policy", ylabel="scaled regret")
    for axes in left, middle, right:
        axes.set(xlabel="features d")
        axes.legend(fontsize="small")
    return figure


def show(means: pd.DataFrame) -> None:
    """A row for each series, with its exponent of d over the last step of the grid."""
    last = means.iloc[:, -1] / means.iloc[:, -2]
    exponent = np.log(last) / np.log(FEATURES[-1] / FEATURES[-2])
    print(means.assign(exponent=exponent).to_string(float_format="%.3f"))


def report(norm: pd.DataFrame, width: pd.DataFrame, regret: pd.DataFrame) -> None:
    show(norm.groupby("d").mean().T)
    show(width.pivot_table("width", ["mdp", "critic"], "d"))
    proved = width[width.critic == "ℓ0"].proved
    print(f"{proved.sum()} of the {len(proved)} ℓ0 critics were proved")
    print(regret.pivot_table("regret", ["radius", "critic"], "d").to_string(float_format="%.3f"))
    draw(norm, width, regret).savefig(FIGURE, dpi=80)


if __name__ == "__main__":
    report(pd.DataFrame(norms()), pd.DataFrame(widths()), pd.DataFrame(regrets()))
