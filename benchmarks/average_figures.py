"""Redraw the figures of docs/guide/average-reward.md and print its tables.

python -m benchmarks.average_figures
"""

from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from pessopt.experiments import average as experiments
from pessopt.experiments.average_baselines import plan
from pessopt.instances.average.chain import PolicyChain
from pessopt.instances.average.families import machine_repair
from pessopt.report.chain import draw_chain, draw_losses, draw_transient_losses

FOLDER = Path(__file__).parents[1] / "docs" / "figures"
SIZES = (100, 1_000, 10_000, 100_000)
SEEDS = range(100, 130)


def save(figure: Figure, name: str) -> None:
    figure.savefig(FOLDER / f"average-{name}.png", dpi=80)


def show(runs: pd.DataFrame) -> None:
    runs = runs.assign(failures=runs.gain_bound > runs.gain, slack=runs.gain - runs.gain_bound)
    columns = [*experiments.LEARNERS, "failures", "slack", "every_state_logged"]
    print(runs.groupby("size")[columns].mean().to_string(float_format="%.5f"))
    print(runs.groupby(["family", "size"])[columns].mean().to_string(float_format="%.5f"))
    print(f"the bound failed in {runs.failures.sum()} of {len(runs)} runs")


def main() -> None:
    runs = experiments.losses_by_size(experiments.HELD_OUT, SIZES, SEEDS)
    show(runs)
    figure = Figure((11, 3.4), layout="constrained")
    for axes, (family, rows) in zip(
        figure.subplots(1, 3, sharey=True), runs.groupby("family"), strict=True
    ):
        draw_losses(axes, rows)
        axes.set_title(family)
    save(figure, "losses")

    figure = Figure((5, 3.4), layout="constrained")
    runs = experiments.losses_by_transient_visits((1, 3, 10, 30, 100), (30, 100, 300), range(40))
    print(runs.pivot_table("pessopt", "visits", "size").to_string(float_format="%.3f"))
    draw_transient_losses(figure.subplots(), runs)
    save(figure, "transient")

    figure, mdp = Figure((5, 4.4), layout="constrained"), machine_repair(8)
    draw_chain(figure.subplots(), PolicyChain(mdp, plan(mdp)))
    save(figure, "chain")


if __name__ == "__main__":
    main()
