"""`pessopt compare`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Unpack, overload

from pessopt.choices import Coupling, OracleName
from pessopt.clock import interrupted, stoppable
from pessopt.commands.base import Output, json_fields, text_table
from pessopt.commands.critic_problem import CriticKeywords, critic_problem
from pessopt.commands.keywords import require_keywords, with_help_from
from pessopt.commands.kinds import input_files, read_cases
from pessopt.commands.lineup import Request, RowKeywords, write_logs
from pessopt.commands.regression_problem import RegressionKeywords, regression_problem
from pessopt.commands.solving import SolverKeywords
from pessopt.errors import require
from pessopt.files import FilePath, check_outputs, replacing
from pessopt.progress import progress

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from numpy.typing import ArrayLike
    from pandas import DataFrame

    from pessopt.logs.log import Log
    from pessopt.solvers.cases import Case
    from pessopt.solvers.oracles import Oracle
    from pessopt.solvers.relaxations.comparison import Lineup
    from pessopt.solvers.relaxations.rows import Row

_PICTURES = (".png", ".svg", ".pdf")


@dataclass(frozen=True)
class CompareOutput(Output):
    """One problem's relaxations, optimum and heuristic points.

    Attributes:
        problem: Which problem it is, in words.
        coupling: A critic's: anchored or exact.
        sweep: The setting that each row's `at` gives.
        rows: From below to above. The guide to relaxations explains their keys.
        interrupted: Whether Ctrl-C left rows out.
    """

    problem: str
    coupling: str | None
    sweep: str | None
    rows: list[Row]
    interrupted: bool

    @property
    def answered(self) -> bool:
        return any(row.value is not None for row in self.rows)

    def frame(self) -> DataFrame:
        from pandas import DataFrame

        frame = DataFrame(map(json_fields, self.rows))
        return frame.rename(columns={"at": self.sweep}) if self.sweep else frame.drop(columns="at")

    def plot(self) -> Figure:
        from pessopt.report.comparison import plot_comparison, plot_sweep

        if self.sweep is None:
            return plot_comparison(self.rows, self.problem)
        return plot_sweep(self.rows, self.sweep, self.problem)

    def summary(self) -> str:
        head = "name kind status value gap root_bound nodes presolved cpu_seconds nonzeros note"
        table: list[Sequence[object]] = [(self.sweep, *head.split())]
        for r in self.rows:
            gap = None if r.gap is None else f"{r.gap:.3g}"
            presolved = None if r.presolved is None else "yes" if r.presolved else "no"
            search = r.root_bound, r.nodes, presolved, f"{r.cpu_seconds:.3f}"
            table.append(
                (r.at, r.name, r.kind, r.status, r.value, gap, *search, r.nonzeros, r.note)
            )
        title = self.problem + (", stopped by Ctrl-C" if self.interrupted else "")
        if self.coupling == "exact":
            title += "\nLower rows also relax the oracle; `coupling='anchored'` relaxes ℓ0 alone."
        return f"{title}\n\n{text_table([line[self.sweep is None :] for line in table])}"


class CompareKeywords(RowKeywords, total=False):
    """The rows to make, and where to put them.

    Args:
        relaxations: The lower rows: l1, or any formulation with big-Ms (default: all of them).
        solver: The MIP solvers: scip (the default), highs, ortools, or any installed Pyomo solver.
            With search, or by default in a sweep, there are no MIP rows.
        plot: Draw the rows to this .png, .svg or .pdf file.
        out: Write the rows to this .csv, .tsv or .parquet file.
    """

    plot: FilePath | None
    out: FilePath | None


class CompareCritic(CompareKeywords, CriticKeywords, total=False):
    coupling: Coupling | None


class CompareRegress(CompareKeywords, RegressionKeywords, total=False):
    method: OracleName | Oracle


_KEYWORDS = {"critic": CompareCritic, "regress": CompareRegress}


@overload
@with_help_from(CompareKeywords, RowKeywords, critic_problem, SolverKeywords)
def compare(
    kind: Literal["critic"], log: FilePath | DataFrame | Log, **keywords: Unpack[CompareCritic]
) -> CompareOutput:
    """Compare the relaxations of the problem that `critic` solves with the same flags.

    Args:
        coupling: anchored or exact (default: the one that `critic` would solve).
    """


@overload
@with_help_from(CompareKeywords, RowKeywords, regression_problem, SolverKeywords)
def compare(
    kind: Literal["regress"],
    X: FilePath | DataFrame | ArrayLike,
    y: ArrayLike | None = None,
    **keywords: Unpack[CompareRegress],
) -> CompareOutput:
    """Compare the relaxations of the SRLE2 problem that `regress` solves with the same flags.

    Args:
        method: srle1 or srle3 adds that estimator's point as a row.
    """


def compare(kind: str, *data: Any, **keywords: Any) -> CompareOutput:
    """Set a problem's relaxations, optimum and heuristic points side by side.

    Args:
        kind: critic or regress. The other arguments are those of `pessopt compare KIND`.
    """
    from pessopt.logs.writing import require_table_path, write_table
    from pessopt.solvers.relaxations.sweeps import setting_named

    require_keywords("compare", kind, keywords, _KEYWORDS)
    out, plot = keywords.pop("out", None), keywords.pop("plot", None)
    log = keywords.get("solver_log")
    check_outputs({"`out`": out, "`plot`": plot, "`solver_log`": log}, input_files(data, keywords))
    if out is not None:
        require_table_path(out)
    require(
        plot is None or Path(plot).suffix.lower() in _PICTURES,
        f"cannot tell the format of {plot}; end `plot` in .png, .svg or .pdf",
    )
    sweep = keywords.get("sweep") and setting_named(keywords["sweep"])
    request, rest = Request.of(keywords)
    with stoppable():
        cases = read_cases(kind, data, request.reading, **rest)
        first, rows = next(iter(cases.values())), _rows(cases, request)
        output = CompareOutput(first.title, first.coupling, sweep, rows, interrupted())
    write_logs(log, ((row.name + f" at {row.at}" * bool(sweep), row.log) for row in rows))
    if out is not None:
        write_table(output.frame(), out)
    if plot is not None and output.answered:
        with replacing(plot) as scratch:
            output.plot().savefig(scratch, dpi=120)
    return output


def _rows(cases: Mapping[float | None, Case[Any]], request: Request) -> list[Row]:
    from pessopt.solvers.relaxations.comparison import compare_rows

    lineups = {at: _lineup(case, request, swept=at is not None) for at, case in cases.items()}
    rows: list[Row] = []
    with progress("Comparing", len(cases)) as task:
        for done, (at, case) in enumerate(cases.items()):
            found = compare_rows(case, lineups[at], partial(task.update, done))
            rows += [replace(row, at=at) for row in found]
            if interrupted():
                break
    return rows


def _lineup(case: Case[Any], request: Request, swept: bool) -> Lineup:
    from pessopt.solvers.relaxations.continuous import relaxations_for

    unasked = swept and request.solvers == ["auto"]  # MIP rows would take most of a sweep's time
    formulations = () if unasked else case.default_formulations
    return request.lineup([case], ("heuristic", "search"), relaxations_for(case.kind), formulations)
