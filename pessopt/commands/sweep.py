"""`pessopt sweep`: learners against instances and attacks, scored exactly."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from numbers import Integral, Real
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pessopt.commands.base import PYTHON_ONLY
from pessopt.commands.keywords import one_or_several
from pessopt.commands.runs import RunsOutput
from pessopt.errors import InputError, require, require_choice
from pessopt.files import FilePath

if TYPE_CHECKING:
    from pandas import DataFrame

    from pessopt.commands.sweep_runs import Named

OwnLearner = Callable[..., Any]  # (log, corruption=, seed=) to a policy, or to what `learn` returns

MAX_RUNS = 100_000
_DEFAULT_LEARNERS = ("default", "cloning", "dense-lsvi", "lasso-fqi")
_COUNTS = ("episodes", "features", "horizon", "sparsity")


@dataclass(frozen=True, eq=False)
class SweepOutput(RunsOutput):
    """Each learner's regret on each instance.

    Attributes:
        planned: How many runs were asked for.
        finished: How many of them gave a policy.
        resumed: How many of those were found in the folder.
        interrupted: Whether Ctrl-C left runs out.
        refused: How many runs were refused, by the reason given.
        groups: Each setting and learner, summarised over its seeds.
    """

    refused: dict[str, int]
    groups: list[dict[Any, Any]]
    table_file: str | None
    plot_files: list[str]
    table: DataFrame = field(metadata=PYTHON_ONLY, repr=False)

    def summary(self) -> str:
        refusals = (f"{count} refused: {reason}" for reason, count in self.refused.items())
        return self._summary(self.groups, refusals, self.table_file, *self.plot_files)


def sweep(
    *,
    out: FilePath,
    instance: Sequence[str] = ("sparse",),
    attack: Sequence[str] = ("gross", "lure"),
    learner: Sequence[str | OwnLearner] | OwnLearner = _DEFAULT_LEARNERS,
    episodes: int | Sequence[int] = 300,
    features: int | Sequence[int] | None = None,
    horizon: int | Sequence[int] | None = None,
    sparsity: int | Sequence[int] | None = None,
    corruption: float | Sequence[float] = 0.1,
    expertise: float | Sequence[float] | None = None,
    seeds: int = 5,
    seed: int = 0,
    trials: int = 10,
    jobs: int | None = None,
    scheduler: str | None = None,
) -> SweepOutput:
    """Run learners on a grid of instances and attacks, and tabulate and plot their regret.

    Every combination runs, on the log that `generate` gives for it. Each finished run is kept in
    `out`, so the same command resumes, and a wider grid runs only what is new.

    Args:
        out: A folder for the runs, the table sweep.csv and the plots.
        instance: Instances, as named by `generate`.
        attack: Attacks, as named by `generate`, or adaptive, which searches against each learner.
        learner: default, paper, unscreened, srle1, srle3, lsvi, lsvi-sparse, lsvi-tight,
            non-robust, cloning, dense-lsvi or lasso-fqi. Add keywords of `learn` as
            default:alpha=0.1:sparsity=4. In Python, also functions of (log, corruption, seed).
        episodes: Sizes of the log.
        features: Numbers of features (default: the instance's).
        horizon: Steps in an episode (default: the instance's).
        sparsity: How many features matter (default: 4). The learners are not told.
        corruption: Shares of poisoned episodes. The learners are given it as their bound.
        expertise: Shares of logged actions that are optimal (default: as in `generate`).
        seeds: Runs of each combination.
        seed: The first seed.
        trials: Steps of the adaptive attack's search, after it has tried the fixed attacks.
        jobs: Runs at a time; -1 for one on each core (default: 1, or the whole Dask cluster).
        scheduler: Run on the Dask cluster at this address.
    """
    from pessopt.commands.sweep_runs import measure
    from pessopt.experiments.engine import Run, prepare_folder, run_all
    from pessopt.experiments.regret import plot_path, save_plots, summarise, tidy
    from pessopt.logs.writing import write_table

    learners = _learners(_listed("learner", learner))
    axes = {
        "instance": _listed("instance", instance),
        "attack": _listed("attack", attack),
        "episodes": _numbers("episodes", episodes),
        "features": _numbers("features", features),
        "horizon": _numbers("horizon", horizon),
        "sparsity": _numbers("sparsity", sparsity),
        "corruption": _numbers("corruption", corruption),
        "expertise": _numbers("expertise", expertise),
        "learner": list(learners),
    }
    for flag, count, least in (("seeds", seeds, 1), ("seed", seed, 0), ("trials", trials, 0)):
        valid = isinstance(count, Integral) and count >= least
        require(valid, f"`{flag}` is {count}; give a whole number, {least} or more")
    cases = _grid(axes, range(seed, seed + seeds), int(trials))
    table_path = Path(out, "sweep.csv")
    plots = {f"the plot by {name}": plot_path(out, name) for name in axes}
    prepare_folder(out, {"the sweep's table": table_path, **plots})
    runs = run_all([Run(case, partial(measure, learners)) for case in cases], out, jobs, scheduler)
    table = tidy(runs.records)
    finished = table[table["error"].isna()]
    if finished.empty and not runs.interrupted:
        raise InputError(table["error"].iloc[0])
    table_file, plot_files = None, []
    if not finished.empty:
        table_file = str(table_path)
        write_table(table, table_file)
        plot_files = save_plots(finished, out)
    return SweepOutput(
        planned=len(cases),
        finished=len(finished),
        resumed=runs.resumed,
        refused={str(reason): n for reason, n in table["error"].value_counts().items()},
        interrupted=runs.interrupted,
        groups=summarise(finished).to_dict("records"),
        table_file=table_file,
        plot_files=plot_files,
        table=table,
    )


def _listed(name: str, given: Any) -> list[Any]:
    require(values := one_or_several(given), f"`{name}` is empty; give at least one value")
    return values


def _numbers(name: str, given: Any) -> list[Any]:
    """As plain ints or floats, so that 0 and 0.0 name the same run."""
    if given is None:
        return [None]
    values = _listed(name, given)
    for value in values:
        if name in _COUNTS:
            valid, wanted = isinstance(value, Integral) and int(value) >= 1, "counts of 1 or more"
        elif name == "corruption":
            valid, wanted = isinstance(value, Real) and 0 <= float(value) < 0.5, "shares below 0.5"
        else:
            valid, wanted = isinstance(value, Real) and 0 <= float(value) <= 1, "shares from 0 to 1"
        require(valid, f"`{name}` has {value}; give {wanted}")
    return list(map(int if name in _COUNTS else float, values))


def _learners(given: Sequence[Any]) -> dict[str, Named | OwnLearner]:
    from pessopt.commands.sweep_runs import LEARNERS, Named

    learners: dict[str, Named | OwnLearner] = {}
    for learner in given:
        if not callable(learner):
            learners[str(learner)] = Named.parse(str(learner))
            continue
        name = getattr(learner, "__name__", "")
        require(
            name.isidentifier() and name not in (*learners, *LEARNERS),
            f"runs are kept under the learner's name, and {name!r} will not do; "
            "define it with def, under a name of its own",
        )
        learners[name] = learner
    return learners


def _grid(axes: dict[str, list[Any]], seeds: range, trials: int) -> list[dict[str, Any]]:
    """Seeds vary slowest, so that an interrupted sweep has some of everything."""
    from pessopt.instances.attacks import ATTACKS
    from pessopt.instances.sparse import GENERATORS

    for name in axes["attack"]:
        require_choice("`attack`", name, ("none", *ATTACKS, "adaptive"))
    for name in axes["instance"]:
        if not str(name)[:1].isupper():  # as Gymnasium's names are
            require_choice("`instance`", name, (*GENERATORS, "icu-sepsis"))
    count = len(seeds) * math.prod(map(len, axes.values()))
    require(count <= MAX_RUNS, f"{count:,} runs is over the limit of {MAX_RUNS:,}; split the grid")
    return [
        case | {"trials": trials if case["attack"] == "adaptive" else None, "seed": seed}
        for seed in seeds
        for values in itertools.product(*axes.values())
        for case in [dict(zip(axes, values, strict=True))]
    ]
