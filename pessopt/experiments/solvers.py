"""Solvers on many instances: the runs, their table, a summary and the performance profile.

The profile is that of Dolan and Moré, "Benchmarking optimization software with performance
profiles".
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, fields
from functools import partial
from typing import Any

import joblib
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from pessopt.experiments.engine import Record, Run, Settings
from pessopt.models.formulations import FORMULATIONS, Formulation
from pessopt.solvers.cases import Case
from pessopt.solvers.options import Options
from pessopt.solvers.relaxations.comparison import Lineup, name_of, relaxed_row, solver_row
from pessopt.solvers.relaxations.rows import Row, cross_checked

_NUMBERS = ("value", "bound", "root_bound", "gap", "cpu_seconds", "seconds")
_COUNTS = ("nodes", "nonzeros")
_NAMES = ("instance", "name", "solver", "formulation", "presolved", "kind", "status")
_SHIFT = 0.01  # seconds added before a geometric mean, so that the clock's noise cannot rule it
_LINES = ("-", "--", "-.", ":")


def runs_of(cases: Mapping[str, Case[Any]], lineup: Lineup) -> list[Run]:
    """A run is known by its problem's numbers too, so an edited file is solved afresh."""
    runs = []
    for instance, case in cases.items():
        known = {"instance": instance, "problem": joblib.hash([case.title, case.source])}
        for options in lineup.solvers:
            settings = known | {"name": name_of(options), "options": _written(options)}
            measure = partial(_record, solver_row, case, options)
            runs.append(Run(settings, measure, _is_ours(options.formulation)))
        for name in lineup.relaxations:
            settings = known | {"name": str(name), "options": _written(lineup.options)}
            measure = partial(_record, relaxed_row, case, name, lineup.options, {})
            runs.append(Run(settings, measure, _is_ours(name)))
    return runs


def _is_ours(formulation: str | Formulation | None) -> bool:
    """A user's formulation may have been edited under the same name, so it is always run again."""
    f = FORMULATIONS.get(formulation) if isinstance(formulation, str) else formulation
    if f is None:
        return True
    hooks = filter(None, (f.link, f.regression, f.critic, f.bounds.regression, f.bounds.critic))
    homes = (getattr(hook, "func", hook).__module__ for hook in hooks)
    return f is FORMULATIONS.get(f.name) and all(home.startswith("pessopt.") for home in homes)


def _written(options: Options) -> dict[str, str]:
    """Only whether a log is kept matters, and not where."""
    given = {field.name: getattr(options, field.name) for field in fields(options)}
    given |= {"oracle": options.estimator.name, "solver_log": options.solver_log is not None}
    return {name: str(value) for name, value in given.items()}


def _record(make: Callable[..., Row], *arguments: Any) -> Record:
    *own, _settings = arguments
    return asdict(make(*own))


def table_of(records: Sequence[Settings], cases: Mapping[str, Case[Any]]) -> pd.DataFrame:
    """Each instance's rows are checked against each other, as those of `compare` are."""
    keys, lines = [field.name for field in fields(Row)], []
    for instance, case in cases.items():
        own = [Row(**{k: r[k] for k in keys}) for r in records if r["instance"] == instance]
        checked = {row.name: row for row in cross_checked(own, case.source.tolerance)}
        lines += [{"instance": instance, **asdict(checked[row.name])} for row in own]
    table = pd.DataFrame(lines, columns=[*_NAMES, *_NUMBERS, *_COUNTS, "note"])
    types = dict.fromkeys(_NUMBERS, "float64") | dict.fromkeys(_COUNTS, "Int64")
    return table.astype(types | {"presolved": "boolean"})


def _solver_rows(table: pd.DataFrame) -> pd.DataFrame:
    return table[table["kind"] != "lower"]


def summarise_solvers(table: pd.DataFrame) -> pd.DataFrame:
    """For each solver and formulation. A run that was stopped counts with what it had used."""
    rows = _solver_rows(table)
    ran = rows["value"].notna() | rows["bound"].notna()
    marked = rows.assign(
        proved=rows["status"] == "optimal", ran=ran, cpu_seconds=rows["cpu_seconds"].where(ran)
    )
    return (
        marked.groupby("name", sort=False)
        .agg(
            instances=("instance", "count"),
            ran=("ran", "sum"),
            proved=("proved", "sum"),
            cpu_seconds=("cpu_seconds", lambda s: np.exp(np.log(s + _SHIFT).mean()) - _SHIFT),
            nodes=("nodes", lambda nodes: nodes.astype(float).median()),
            worst_gap=("gap", "max"),
        )
        .reset_index()
    )


def performance_profile(table: pd.DataFrame) -> pd.DataFrame:
    """For each ratio τ, the share of instances that each row proves within τ times the quickest."""
    rows = _solver_rows(table)
    times = rows.assign(time=rows["cpu_seconds"].where(rows["status"] == "optimal", np.inf))
    grid = times.pivot_table("time", "instance", "name", "min", sort=False).fillna(np.inf)
    ratios = grid.div(grid.min(axis=1), axis=0).fillna(np.inf).to_numpy()
    steps = np.union1d([1.0], ratios[np.isfinite(ratios)])
    shares = (ratios <= steps[:, None, None]).mean(axis=1)
    return pd.DataFrame(shares, pd.Index(steps, name="ratio"), grid.columns)


def plot_profile(table: pd.DataFrame) -> Figure:
    profile = performance_profile(table)
    profile.loc[2 * profile.index[-1]] = profile.iloc[-1]
    figure = Figure((7.5, 3.8), layout="constrained")
    axes = figure.subplots()
    for k, name in enumerate(profile):
        style = _LINES[k % len(_LINES)]
        axes.step(profile.index, profile[name], where="post", linestyle=style, label=str(name))
    axes.set(xscale="log", xlim=(1, profile.index[-1]), ylim=(-0.02, 1.02))
    axes.set(xlabel="CPU time, as a multiple of the quickest", ylabel="share of instances proved")
    axes.grid(color="0.92")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside right upper", frameon=False)
    return figure
