"""Redraw the figures of docs/evidence.md and print its tables.

python -m benchmarks.evidence [SECTION ...]

Runs are kept in build/evidence. Delete that folder after changing a learner.
"""

import argparse
import logging
import sys
import time
from functools import lru_cache
from pathlib import Path
from typing import Any

import pandas as pd
from joblib import Memory
from matplotlib.figure import Figure

import pessopt
from benchmarks.ablations import ABLATIONS
from benchmarks.tasks import CORRUPTION, TASKS, Task
from pessopt.experiments.rates import estimator_errors, plot_rates, slopes
from pessopt.experiments.regret import plot_regret, summarise

ROOT = Path(__file__).parents[1]
RUNS = ROOT / "build" / "evidence"
FIRST_SEED = 100  # every default was set on lower seeds
BASELINES = ("cloning", "dense-lsvi", "lasso-fqi")
EVERYONE = ("default", *BASELINES)
SEEDS = range(FIRST_SEED, FIRST_SEED + 3)
WHERE_IT_MATTERS = {
    "screening": ("digits", "gross"),
    "screening the actions": ("CartPole", "hidden"),
    "the dictionary": ("moons", "none"),
    "the baseline": ("CartPole", "none"),
    "pooling the steps": ("ICU-Sepsis", "none"),
    "the per-step critic": ("seasons", "none"),
    "the dense advantage": ("digits", "none"),
    "planning on counts": ("Taxi", "none"),
    "the planner's trust in the logger": ("FrozenLake, expert", "none"),
    "pessimism": ("ICU-Sepsis", "none"),
    "clipping the values": ("CartPole", "none"),
    "sharpening": ("MountainCar", "none"),
    "keeping to logged actions": ("ICU-Sepsis", "none"),
    "dropping the witnesses": ("trial", "hidden"),
    "refitting without them": ("trial", "hidden"),
}


def run(seeds: int, learner: Any = EVERYONE, **grid: Any) -> pd.DataFrame:
    output = pessopt.sweep(out=RUNS, seed=FIRST_SEED, seeds=seeds, learner=learner, **grid)
    if output.interrupted or output.refused:
        sys.exit(output.summary())
    return output.table.fillna({"expertise": 0.0})


def _cell(value: object) -> str:
    if pd.isna(value):
        return "–"
    return f"{round(value, 4):.3g}" if isinstance(value, float) else str(value)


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


@lru_cache(maxsize=2)
def _task(name: str, seed: int) -> Task:
    return TASKS[name](seed)


@Memory(RUNS / "tasks", verbose=0).cache
def score(name: str, attack: str, seed: int, without: str) -> dict[str, Any]:
    """One run of `learn` on a public task, told the reward range, and ε if there is an attack."""
    task, corruption = _task(name, seed), CORRUPTION * (attack != "none")
    log, started = task.attacked(attack, seed), time.process_time()
    with ABLATIONS[without]():
        result = pessopt.learn(
            log,
            corruption=corruption,
            horizon=task.horizon,
            reward_range=task.reward_range,
        )
    seconds = time.process_time() - started
    return {
        "task": name,
        "attack": attack,
        "logger": task.logger_value,
        "value": task.value_of(result.policy),
        "bound": result.pessimistic_value,
        "improves": result.improves,
        "seconds": seconds,
    }


def public() -> None:
    attacks = ("none", "gross", "hidden")
    runs = pd.DataFrame(
        score(name, attack, seed, "nothing")
        for name in TASKS
        for seed in SEEDS
        for attack in attacks
    )
    table = runs.groupby("task", sort=False)[["logger"]].mean()
    for attack in attacks:
        table[attack] = runs[runs.attack == attack].groupby("task").value.mean()
    table["bound, clean"] = runs[runs.attack == "none"].groupby("task").bound.mean()
    table["seconds"] = runs.groupby("task").seconds.max().round(1)
    show(table.reset_index())
    held, wrong = runs.bound <= runs.value, runs.improves & (runs.value <= runs.logger)
    print(f"the bound held in {held.sum()} of {len(runs)} runs")
    print(f"{runs.improves.sum()} runs claimed an improvement, {wrong.sum()} of them wrongly")


def stages() -> None:
    rows = []
    for stage, (name, attack) in WHERE_IT_MATTERS.items():
        whole, ablated = (
            pd.DataFrame(score(name, attack, seed, without) for seed in SEEDS)
            for without in ("nothing", stage)
        )
        values = whole.logger.mean(), whole.value.mean(), ablated.value.mean()
        bounds = whole.bound.mean(), ablated.bound.mean()
        rows.append((stage, name, attack, *values, *bounds))
    names = ["stage", "task", "attack", "logger", "with", "without", "bound with", "bound without"]
    show(pd.DataFrame(rows, columns=names))
    for stage, attack in (("linear values", "none"), ("trimming the imitation", "lure")):
        regrets = [_regret_beside_an_expert(attack, without) for without in ("nothing", stage)]
        print(f"{stage}, {attack}: regret {regrets[0]:.3f} with, {regrets[1]:.3f} without")


def _regret_beside_an_expert(attack: str, without: str) -> float:
    regrets, corruption = [], 0.1 * (attack != "none")
    for seed in range(FIRST_SEED, FIRST_SEED + 10):
        made = pessopt.generate(instance="bernoulli", expertise=0.7, attack=attack, seed=seed)
        with ABLATIONS[without]():
            regrets.append(made.mdp.regret(pessopt.learn(made.log, corruption=corruption).policy))
    return sum(regrets) / len(regrets)


def pessimism() -> None:
    """On rare arms, and then on our own generator."""
    seeds = range(FIRST_SEED, FIRST_SEED + 20)
    table = pd.DataFrame(
        {
            without: [score("rare arms", "none", seed, without)["value"] for seed in seeds]
            for without in ("nothing", "pessimism")
        }
    )
    show(table.agg(["mean", "sem", "min"]).reset_index())
    table = run(3, ["default", "default:alpha=0"], attack="lure", expertise=[0, 0.7])
    show(table.pivot_table("regret", "learner", "expertise").reset_index())


def generators() -> None:
    others, learners = ["correlated", "bernoulli", "table"], ["default", "lasso-fqi"]
    compare(
        run(5, learners, attack=["none", "gross", "lure", "actions", "transitions"]),
        run(5, learners, attack=["leverage", "decoy"]),
        run(5, learners, attack="lure", expertise=0.7),
        run(5, learners, instance=others, attack=["none", "lure"]),
        run(5, learners, instance=others, attack="thin", expertise=0.7),
        run(5, learners, instance="bernoulli", attack="lure", expertise=0.7),
    )


def dimension() -> None:
    table = run(2, attack=["none", "lure"], features=[10, 100, 600, 3000])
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
    """The two algorithms as published, with one oracle, ridge and radius."""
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


SECTIONS = {
    section.__name__: section
    for section in (
        public,
        stages,
        pessimism,
        generators,
        dimension,
        coverage,
        rates,
    )
}


def main() -> None:
    parser = argparse.ArgumentParser(description="Redraw the evidence.")
    parser.add_argument("sections", nargs="*", help=f"of {', '.join(SECTIONS)}; default: all")
    chosen = parser.parse_args().sections or list(SECTIONS)
    if unknown := set(chosen) - set(SECTIONS):
        parser.error(f"no section {', '.join(unknown)}; choose from {', '.join(SECTIONS)}")
    logging.disable(logging.WARNING)
    for name in chosen:
        print(f"== {name}", flush=True)
        SECTIONS[name]()
    print(f"{time.process_time():.0f} CPU seconds")


if __name__ == "__main__":
    main()
