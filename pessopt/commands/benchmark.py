"""`pessopt benchmark`: instances × formulations × solvers."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Required, Unpack, overload

from pessopt.choices import Coupling
from pessopt.commands.base import PYTHON_ONLY
from pessopt.commands.critic_problem import CriticKeywords, critic_problem
from pessopt.commands.keywords import require_keywords, with_help_from
from pessopt.commands.kinds import input_files, read_cases
from pessopt.commands.lineup import Request, RowKeywords, write_logs
from pessopt.commands.regression_problem import RegressionKeywords, regression_problem
from pessopt.commands.runs import RunsOutput
from pessopt.commands.solving import SolverKeywords
from pessopt.errors import require
from pessopt.files import FilePath, replacing

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

    from pessopt.solvers.cases import Case


@dataclass(frozen=True, eq=False)
class BenchmarkOutput(RunsOutput):
    """What each solver did on each instance.

    Attributes:
        planned: How many runs were asked for.
        finished: How many of them are in the table.
        resumed: How many of those were found in the folder.
        interrupted: Whether Ctrl-C left runs out.
        solvers: Each solver and formulation, summarised over the instances.
        table_file: The table, as CSV.
        plot_file: The performance profile.
        table: A row for each run, with the keys of `compare`'s rows and its `instance`.
    """

    solvers: list[dict[Any, Any]]
    table_file: str
    plot_file: str | None
    table: DataFrame = field(metadata=PYTHON_ONLY, repr=False)

    def profile(self) -> DataFrame:
        """For each ratio, the share of instances proved within that multiple of the quickest."""
        from pessopt.experiments.solvers import performance_profile

        return performance_profile(self.table)

    def plot(self) -> Figure:
        """The performance profile."""
        from pessopt.experiments.solvers import plot_profile

        return plot_profile(self.table)

    def summary(self) -> str:
        refused = self.table[self.table["value"].isna()].value_counts(["name", "note"], sort=False)
        counted = refused.reset_index().itertuples(index=False)
        refusals = (f"{name} gave nothing on {count}: {note}" for name, note, count in counted)
        return self._summary(self.solvers, refusals, self.table_file, self.plot_file)


class BenchmarkKeywords(RowKeywords, total=False):
    """What to run, and where.

    Args:
        instances: The data files. In Python also a dict from names to data, or to pairs of data
            and that instance's own keywords.
        out: A folder for the runs, the table benchmark.csv and the plot profile.png.
        solver: The solvers: search, scip, highs, ortools, or any installed Pyomo solver (default:
            search and scip).
        relaxations: Relaxations to add as rows (default: none).
        threads: Cores for each run (default: 1).
        jobs: Runs at a time; -1 for one on each core (default: 1, or the whole Dask cluster).
        scheduler: Run on the Dask cluster at this address.
    """

    out: Required[FilePath]
    jobs: int | None
    scheduler: str | None


class BenchmarkCritic(BenchmarkKeywords, CriticKeywords, total=False):
    coupling: Coupling


class BenchmarkRegress(BenchmarkKeywords, RegressionKeywords, total=False):
    pass


_KEYWORDS = {"critic": BenchmarkCritic, "regress": BenchmarkRegress}


@overload
@with_help_from(BenchmarkKeywords, RowKeywords, critic_problem, SolverKeywords)
def benchmark(
    kind: Literal["critic"],
    instances: Sequence[FilePath] | Mapping[str, Any],
    **keywords: Unpack[BenchmarkCritic],
) -> BenchmarkOutput:
    """Solve the critic of each log with each solver and formulation.

    Args:
        coupling: anchored (the default) or exact.
    """


@overload
@with_help_from(BenchmarkKeywords, RowKeywords, regression_problem, SolverKeywords)
def benchmark(
    kind: Literal["regress"],
    instances: Sequence[FilePath] | Mapping[str, Any],
    **keywords: Unpack[BenchmarkRegress],
) -> BenchmarkOutput:
    """Solve the SRLE2 problem of each table with each solver and formulation."""


def benchmark(kind: str, instances: Any, **keywords: Any) -> BenchmarkOutput:
    """Run instances × formulations × solvers, for a table and a performance profile.

    Each finished run is kept in `out`, so the same command resumes, and a wider one runs only what
    is new.

    Args:
        kind: critic or regress. The other arguments are those of `pessopt benchmark KIND`.
    """
    from pessopt.experiments.engine import prepare_folder, run_all
    from pessopt.experiments.solvers import plot_profile, runs_of, summarise_solvers, table_of
    from pessopt.logs.writing import write_table

    named = _named(instances)
    for _, own in named.values():
        require_keywords("benchmark", kind, keywords | own, _KEYWORDS)
        for key in own.keys() & {"coupling", *BenchmarkKeywords.__annotations__}:
            raise TypeError(f"an instance of benchmark({kind!r}) has no keyword {key!r} of its own")
    out, jobs, scheduler = (keywords.pop(key, None) for key in ("out", "jobs", "scheduler"))
    table_file, plot_file = Path(out, "benchmark.csv"), Path(out, "profile.png")
    log = keywords.get("solver_log")
    inputs = [file for data, own in named.values() for file in input_files([data], keywords | own)]
    prepare_folder(
        out, {"its table": table_file, "its plot": plot_file, "`solver_log`": log}, inputs
    )

    request, rest = Request.of({"threads": 1, "coupling": "anchored", **keywords})
    cases: dict[str, Case[Any]] = {}
    for name, (data, own) in named.items():
        for at, case in read_cases(kind, [data], request.options, **rest | own).items():
            cases[name if at is None else f"{name} {rest['sweep']}={at}"] = case
    native = ["search"] if request.solvers == ["auto"] else request.native
    formulations = dict.fromkeys(f for case in cases.values() for f in case.default_formulations)
    runs = runs_of(cases, request.lineup(cases.values(), native, (), list(formulations)))

    done = run_all(runs, out, jobs, scheduler)
    table = table_of(done.records, cases)
    write_table(table, table_file)
    write_logs(log, ((f"{r['instance']}: {r['name']}", r["log"]) for r in done.records))
    solvers = summarise_solvers(table)
    if len(solvers):
        with replacing(plot_file) as scratch:
            plot_profile(table).savefig(scratch, dpi=120)
    return BenchmarkOutput(
        planned=len(runs),
        finished=len(table),
        resumed=done.resumed,
        interrupted=done.interrupted,
        solvers=solvers.to_dict("records"),
        table_file=str(table_file),
        plot_file=str(plot_file) if len(solvers) else None,
        table=table,
    )


def _named(instances: Any) -> dict[str, tuple[Any, dict[str, Any]]]:
    """Each instance's data and its own keywords. A file is known by its path."""
    if not isinstance(instances, Mapping):
        files = [instances] if isinstance(instances, str | PathLike) else list(instances)
        require(
            all(isinstance(file, str | PathLike) for file in files),
            "`instances` that are not files need names; give a dict from names to data",
        )
        instances = {str(file): file for file in files}
    require(instances, "there are no `instances`; give at least one")
    named = {}
    for name, given in instances.items():
        data, own = given if isinstance(given, tuple) and len(given) == 2 else (given, {})
        named[str(name)] = data, dict(own) if isinstance(own, Mapping) else {"y": own}
    return named
