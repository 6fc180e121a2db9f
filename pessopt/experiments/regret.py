"""A sweep's table, its summary over seeds, and its plots."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pessopt.errors import InputError, require
from pessopt.experiments.engine import saved_records
from pessopt.files import FilePath, replacing

_COUNTS = ("episodes", "features", "horizon", "sparsity")
_NUMERIC = (*_COUNTS, "corruption", "expertise")
_SETTINGS = ("instance", "attack", *_NUMERIC)
_VALUES = ("value", "pessimistic_value", "critic_value", "behaviour_value", "optimal_value")
_COLUMNS = (
    *(*_SETTINGS, "trials", "learner", "seed", "regret", *_VALUES),
    *("origin", "suspects", "seconds", "found", "warnings", "error"),
)
_TYPES = {
    **dict.fromkeys((*_COUNTS, "trials", "suspects"), "Int64"),
    **dict.fromkeys(("corruption", "expertise", "regret", *_VALUES, "seconds"), "float64"),
}
_LABELS = {
    "alpha": "radius α",
    "episodes": "episodes N",
    "features": "features d",
    "corruption": "poisoned share ε",
}
_MAX_PANELS = 24
_MARKERS = "os^Dv<>"


def tidy(rows: Sequence[Mapping[str, Any]]) -> pd.DataFrame:
    """A row for each run. A setting left to the instance is missing."""
    return pd.DataFrame(list(rows), columns=list(_COLUMNS)).astype(_TYPES)


def read_sweep(path: FilePath) -> pd.DataFrame:
    """A saved `sweep.csv`; or every run that a sweep's folder holds, each with its `release`."""
    if Path(path).is_dir():
        runs = [record for record in saved_records(path) if "regret" in record]
        require(runs, f"{path} holds no runs; give the folder that `sweep` wrote")
        table = tidy(runs).assign(release=[run["release"] for run in runs])
        return table.sort_values(["release", "seed", *_SETTINGS, "learner"], ignore_index=True)
    try:
        table = pd.read_csv(path)[list(_COLUMNS)]
    except (OSError, ValueError, KeyError) as error:
        raise InputError(f"cannot read {path} as a sweep's table: {error}") from error
    return table.astype(_TYPES)


def _varying(table: pd.DataFrame) -> list[str]:
    names = table.columns.intersection(["release", *_SETTINGS], sort=False)
    return [name for name in names if table[name].nunique(dropna=False) > 1]


def summarise(table: pd.DataFrame) -> pd.DataFrame:
    """Over seeds: mean and worst regret, and how often and by how much the bound is below."""
    slack = table["value"] - table["pessimistic_value"]
    marked = table.assign(slack=slack, held=(slack >= -1e-9).astype(float).where(slack.notna()))
    groups = marked.groupby([*_varying(table), "learner"], sort=False, dropna=False)
    return groups.agg(
        runs=("regret", "count"),
        regret=("regret", "mean"),
        worst=("regret", "max"),
        bound_held=("held", "mean"),
        slack=("slack", "mean"),
        seconds=("seconds", "mean"),
    ).reset_index()


def draw_regret(axes: Axes, table: pd.DataFrame, by: str, learners: Sequence[str]) -> None:
    """Each learner's mean regret and its standard error, along one column."""
    numeric = pd.api.types.is_numeric_dtype(table[by])
    levels = sorted(table[by].unique()) if numeric else list(table[by].unique())
    places = np.array(levels, float) if numeric else np.arange(len(levels))
    for k, learner in enumerate(learners):
        regrets = table[table["learner"] == learner].groupby(by)["regret"]
        axes.errorbar(
            places if numeric else places + 0.7 * ((k + 0.5) / len(learners) - 0.5),
            regrets.mean().reindex(levels),
            regrets.sem().reindex(levels).fillna(0),
            color=f"C{k}",
            marker=_MARKERS[k % len(_MARKERS)],
            markersize=4,
            linestyle="-" if numeric else "",
            elinewidth=0.8,
            label=learner,
        )
    if numeric and places[-1] >= 8 * places[0] > 0:
        axes.set_xscale("log")
        axes.minorticks_off()
    crowded = not numeric and len(levels) > 4
    axes.set_xticks(places, [str(level) for level in levels], rotation=30 * crowded)
    axes.set_xlabel(_LABELS.get(by, by))
    axes.grid(axis="y", color="0.92")
    axes.spines[["top", "right"]].set_visible(False)


def plot_regret(table: pd.DataFrame, by: str, panels: Sequence[str] | None = None) -> Figure:
    """Regret along one column, with a panel for each mix of the other settings that vary."""
    keys = [name for name in _varying(table) if name != by] if panels is None else list(panels)
    parts = list(table.groupby(keys, sort=False, dropna=False)) if keys else [((), table)]
    shown = parts[:_MAX_PANELS]
    columns = len(shown) if len(shown) <= 4 else 3 if len(shown) <= 9 else 4
    rows = math.ceil(len(shown) / columns)
    learners = list(table["learner"].unique())
    size = (0.8 + 0.08 * max(map(len, learners)) + 3.2 * columns, 3.2 * rows + len(learners) / 12)
    figure = Figure(size, layout="constrained")
    grid = figure.subplots(rows, columns, sharey=True, squeeze=False)
    for axes, (values, part) in zip(grid.flat, shown, strict=False):
        draw_regret(axes, part, by, learners)
        title = ", ".join(f"{key} {value}" for key, value in zip(keys, values, strict=True))
        axes.set_title(title, fontsize="medium", wrap=True)
    for axes in grid.flat[len(shown) :]:
        axes.set_visible(False)
    for axes in grid[:, 0]:
        axes.set_ylabel("regret (0 optimal, 1 uniform)")
    if len(shown) < len(parts):
        figure.suptitle(f"the first {len(shown)} of {len(parts)} settings")
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside right upper", frameon=False)
    return figure


def plot_path(folder: FilePath, by: str) -> Path:
    return Path(folder, f"regret-by-{by}.png")


def save_plots(table: pd.DataFrame, folder: FilePath) -> list[str]:
    """One plot for each number that varies or, if none does, one by attack."""
    files = []
    for by in [name for name in _varying(table) if name in _NUMERIC] or ["attack"]:
        files.append(str(plot_path(folder, by)))
        with replacing(files[-1]) as scratch:
            plot_regret(table, by).savefig(scratch, dpi=100)
    return files
