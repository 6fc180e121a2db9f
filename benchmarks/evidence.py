"""Redraw the figures of docs/evidence.md and print its tables.

python -m benchmarks.evidence [SECTION ...]

Runs are kept in build/evidence. Delete that folder after changing a learner.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

import pessopt
from pessopt.experiments.rates import estimator_errors, plot_rates, slopes
from pessopt.experiments.regret import plot_regret, summarise
from pessopt.logs.writing import write_table

ROOT = Path(__file__).parents[1]
RUNS = ROOT / "build" / "evidence"
FIRST_SEED = 100  # every default was set on seeds below 60
BASELINES = ("cloning", "dense-lsvi", "lasso-fqi")
EVERYONE = ("default", *BASELINES)


def run(seeds: int, learner: Any = EVERYONE, **grid: Any) -> pd.DataFrame:
    output = pessopt.sweep(out=RUNS, seed=FIRST_SEED, seeds=seeds, learner=learner, **grid)
    if output.interrupted or output.refused:
        sys.exit(output.summary())
    return output.table.fillna({"expertise": 0.0})


def _cell(value: object) -> str:
    if pd.isna(value):
        return "–"
    return f"{round(value, 3):g}" if isinstance(value, float) else str(value)


def show(table: pd.DataFrame) -> None:
    """In Markdown, as the page has it."""
    cells = table.astype(object).map(_cell).to_numpy().tolist()
    header = [str(name).replace("_", " ") for name in table]
    for row in (header, ["---"] * len(header), *cells):
        print("|", " | ".join(row), "|")
    print(flush=True)


def compare(*tables: pd.DataFrame) -> None:
    """Our summary for each setting, then the other learners' mean regrets."""
    summary = summarise(pd.concat(tables, ignore_index=True))
    keys = list(summary.columns[: summary.columns.get_loc("learner")])
    shown = summary[summary.learner == "default"].drop(columns=["learner", "seconds"])
    for name, part in summary[summary.learner != "default"].groupby("learner", sort=False):
        shown = shown.merge(part[[*keys, "regret"]].rename(columns={"regret": name}), "left", keys)
    show(shown)


def save(figure: Figure, name: str) -> None:
    figure.savefig(ROOT / "docs" / "figures" / f"{name}.png", dpi=90)


def defaults() -> None:
    compare(
        run(20, attack=["none", "flipped", "gross", "lure"]),
        run(20, attack="lure", expertise=0.7),
    )
    show(summarise(run(20, "lsvi", attack="gross")).drop(columns="seconds"))


def dimension() -> None:
    table = run(4, attack=["none", "lure"], features=[10, 30, 100, 300, 1000, 3000])
    compare(table)
    names = ("pessopt", "behaviour cloning", "dense pessimistic LSVI", "lasso fitted Q")
    table["learner"] = table.learner.map(dict(zip(EVERYONE, names, strict=True)))
    figure = plot_regret(table, "features")
    for axes, title in zip(figure.axes, ("clean log", "10% of episodes poisoned"), strict=True):
        axes.set_title(title)
        axes.axvspan(300, 3600, color="0.95", zorder=0)
        axes.text(650, 0.2, "d > N", color="0.35", transform=axes.get_xaxis_transform())
        axes.set_xlim(8, 3600)
    save(figure, "regret")


def held_out() -> None:
    generators = ["correlated", "bernoulli", "table"]
    compare(
        run(5, instance=["sparse", *generators], attack="none", corruption=0),
        run(5, instance=generators, attack=["gross", "lure"]),
        run(5, instance=generators, attack="thin", expertise=0.7),
        run(5, attack=["actions", "transitions", "leverage", "decoy"]),
        run(5, attack="thin", expertise=0.7),
    )


def adaptive() -> None:
    compare(run(2, attack="adaptive", features=100, expertise=[0, 0.7], trials=8))


def through_csv(log: pd.DataFrame, corruption: float, seed: int) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        write_table(log, path := Path(folder, "log.csv"))
        return pessopt.learn(path, corruption=corruption, seed=seed, threads=1)


def public() -> None:
    size = {"episodes": 4000, "corruption": 0.02}
    toys = {"instance": ["FrozenLake-v1", "Taxi-v4"], "expertise": 0.7, "attack": "lure", **size}
    table = pd.concat(
        [
            run(
                2, [through_csv], instance="icu-sepsis", attack=["gross", "flipped", "lure"], **size
            ),
            run(1, BASELINES, instance="icu-sepsis", attack="lure", **size),
            run(1, [through_csv], **toys),
            run(1, BASELINES, **toys),
        ]
    )
    table["learner"] = table.learner.replace("through_csv", "default")
    values = [name for name in table if name.endswith("value")]
    show(table[["instance", "attack", "learner", "seed", *values, "origin"]])


def rates() -> None:
    errors = estimator_errors(
        {"rows": 800, "features": 400, "corruption": 0.02},
        {
            "rows": (100, 200, 400, 800, 1600, 3200),
            "corruption": (0.01, 0.02, 0.05, 0.1, 0.2),
            "features": (25, 100, 400, 1600),
        },
        range(FIRST_SEED, FIRST_SEED + 3),
        RUNS / "rates",
    )
    show(slopes(errors))
    save(plot_rates(errors), "evidence-rates")


def coverage() -> None:
    """The two algorithms as published, with one oracle, ridge and radius; then the defaults."""
    grid = {"attack": ["none", "lure"], "expertise": 0.9, "sparsity": 3, "features": [20, 600]}
    shared = "preset=paper:ridge=0.01:sparsity=3:solver=heuristic"
    algorithms = {
        "actor–critic": f"default:{shared}:iterations=6:step_size=20",
        "LSVI": f"lsvi-sparse:{shared}",
    }
    tables = []
    for alpha in (0.03, 0.1, 0.3, 1.0):
        names = {f"{learner}:alpha={alpha}": name for name, learner in algorithms.items()}
        table = run(3, names, **grid)
        tables.append(table.assign(alpha=alpha, learner=table.learner.map(names)))
    table = pd.concat(tables)
    means = table.pivot_table("regret", ["features", "attack", "learner"], "alpha")
    show(means.reset_index())
    figure = plot_regret(table, "alpha")
    save(figure, "evidence-coverage")
    compare(run(3, [*EVERYONE, "lsvi"], **grid))


def variants() -> None:
    learners = ["default", "unscreened", "non-robust", "lsvi"]
    learners += [f"lsvi:screen=false:oracle=srle{k}" for k in (1, 2, 3)]
    table = pd.concat(
        [
            run(3, learners, attack="gross"),
            run(3, learners, attack="lure", expertise=0.7),
            run(1, ["srle1", "srle3", "paper"], attack="gross"),
        ]
    )
    show(summarise(table).drop(columns="seconds"))


SECTIONS = {
    section.__name__: section
    for section in (defaults, dimension, held_out, adaptive, public, rates, coverage, variants)
}


def main() -> None:
    parser = argparse.ArgumentParser(description="Redraw the evidence.")
    parser.add_argument("sections", nargs="*", help=f"of {', '.join(SECTIONS)}; default: all")
    chosen = parser.parse_args().sections or list(SECTIONS)
    if unknown := set(chosen) - set(SECTIONS):
        parser.error(f"no section {', '.join(unknown)}; choose from {', '.join(SECTIONS)}")
    for name in chosen:
        print(f"== {name}", flush=True)
        SECTIONS[name]()
    print(f"{time.process_time():.0f} CPU seconds")


if __name__ == "__main__":
    main()
