"""`pessopt compare`."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypedDict, Unpack, overload

from pessopt.choices import (
    Coupling,
    FormulationName,
    OracleName,
    RelaxationName,
    SolverName,
)
from pessopt.commands.base import Output, text_table
from pessopt.commands.critic_problem import CriticKeywords, critic_problem
from pessopt.commands.keywords import require_keywords, with_help_from
from pessopt.commands.regression_problem import RegressionKeywords, regression_problem
from pessopt.commands.solving import SolverKeywords, keywords_of, options_of
from pessopt.errors import require, require_choice
from pessopt.files import FilePath, check_outputs, replacing, require_writable
from pessopt.progress import progress

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from numpy.typing import ArrayLike
    from pandas import DataFrame

    from pessopt.logs.log import Log
    from pessopt.solvers.options import Options
    from pessopt.solvers.oracles import Oracle
    from pessopt.solvers.relaxations.comparison import Comparison, Plan
    from pessopt.solvers.relaxations.rows import Row

_ROW_SECONDS = 10.0
_PICTURES = (".png", ".svg", ".pdf")


@dataclass(frozen=True)
class CompareOutput(Output):
    problem: str
    coupling: str | None
    sweep: str | None  # the setting that each row's `at` gives
    rows: list[Row]
    interrupted: bool

    @property
    def answered(self) -> bool:
        return any(row.value is not None for row in self.rows)

    def frame(self) -> DataFrame:
        from pandas import DataFrame

        frame = DataFrame(map(asdict, self.rows))
        return frame.rename(columns={"at": self.sweep}) if self.sweep else frame.iloc[:, :-1]

    def plot(self) -> Figure:
        from pessopt.report.comparison import plot_comparison, plot_sweep

        if self.sweep is None:
            return plot_comparison(self.rows, self.problem)
        return plot_sweep(self.rows, self.sweep, self.problem)

    def summary(self) -> str:
        head = (
            self.sweep,
            "name",
            "kind",
            "status",
            "value",
            "gap",
            "seconds",
            "nonzeros",
            "nodes",
        )
        table: list[Sequence[object]] = [(*head, "note")]
        for r in self.rows:
            gap, seconds = None if r.gap is None else f"{r.gap:.3g}", f"{r.seconds:.3f}"
            counts = r.nonzeros, r.nodes
            table.append((r.at, r.name, r.kind, r.status, r.value, gap, seconds, *counts, r.note))
        title = self.problem + (", stopped by Ctrl-C" if self.interrupted else "")
        if self.coupling == "exact":
            title += "\nLower rows also relax the oracle; `coupling='anchored'` relaxes ℓ0 alone."
        return f"{title}\n\n{text_table([line[self.sweep is None :] for line in table])}"


@dataclass(frozen=True)
class _Request:
    relaxations: Sequence[str] | None
    formulations: Sequence[str] | None
    sweep: str | None
    values: Sequence[float] | None
    plot: FilePath | None
    out: FilePath | None

    def plan(
        self, options: Options, relaxations: Sequence[str], formulations: Sequence[str]
    ) -> Plan:
        """Check the names against those that this kind of problem has."""
        from pessopt.solvers.mip.solve import require_solver
        from pessopt.solvers.relaxations.comparison import Plan

        for name in self.relaxations or ():
            require_choice("`relaxations`", name, relaxations)
        chosen = formulations if self.formulations == ["all"] else self.formulations
        for name in chosen or ():
            require_choice("`formulation`", name, (*formulations, "all"))
        if options.solver in ("search", "heuristic"):
            require(not chosen, f"`solver={options.solver!r}` takes no `formulation`; drop one")
        elif chosen is None and (self.sweep is None or options.solver != "auto"):
            chosen = formulations[:1]
        solver = "scip" if options.native else options.solver
        require_solver(solver)
        limit = _ROW_SECONDS if options.time_limit is None else options.time_limit
        options = replace(options, solver=solver, time_limit=limit)
        return Plan(
            relaxations if self.relaxations is None else self.relaxations, chosen or (), options
        )

    def problems(self, problem: Any) -> Mapping[Any, Any]:
        from pessopt.solvers.relaxations.sweeps import swept

        return {None: problem} if self.sweep is None else swept(problem, self.sweep, self.values)

    def run(
        self,
        plan: Plan,
        problems: Mapping[Any, Any],
        rows_of: Callable[[Comparison, Any], list[Row]],
        coupling: str | None,
    ) -> CompareOutput:
        from pessopt.logs.writing import write_table
        from pessopt.solvers.relaxations.comparison import Comparison

        rows, done = [], 0
        with progress("Comparing", len(problems)) as task:
            comparison = Comparison(plan, lambda name: task.update(done, name))
            for at, problem in problems.items():
                rows += [replace(row, at=at) for row in rows_of(comparison, problem)]
                done += 1
        title = "SRLE2" if coupling is None else f"the {coupling} critic"
        output = CompareOutput(title, coupling, self.sweep, rows, comparison.interrupted)
        if self.out is not None:
            write_table(output.frame(), self.out)
        if self.plot is not None and output.answered:
            with replacing(self.plot) as scratch:
                output.plot().savefig(scratch, dpi=120)
        return output


def _request(
    *,
    relaxations: Sequence[str] | None = None,
    formulation: Sequence[str] | None = None,
    sweep: str | None = None,
    values: Sequence[float] | None = None,
    plot: FilePath | None = None,
    out: FilePath | None = None,
) -> _Request:
    """The rows to make, and where to put them.

    Args:
        relaxations: The lower rows (default: all of l1, big-m, tight, perspective, hull, and for
            a regression conic).
        formulation: The formulations to solve exactly, or all (default: presolved; none in a
            sweep or for the exact critic).
        solver: Their back end: scip (the default), highs, ortools, or any installed Pyomo solver.
            With search there are no such rows.
        time_limit: Seconds for each row (default: 10).
        sweep: Repeat at several values of alpha, sparsity or features (the first so many).
        values: Those values (default: a few around the problem's own).
        plot: Draw the rows to this .png, .svg or .pdf file.
        out: Write the rows to this .csv, .tsv or .parquet file.
    """
    from pessopt.logs.writing import require_table_path
    from pessopt.solvers.relaxations.sweeps import setting_named

    require(values is None or sweep, "`values` needs `sweep='alpha'`, sparsity or features")
    if out is not None:
        require_table_path(out)
    if plot is not None:
        require_writable(plot)
        known = Path(plot).suffix.lower() in _PICTURES
        require(known, f"cannot tell the format of {plot}; end `plot` in .png, .svg or .pdf")
    setting = None if sweep is None else setting_named(sweep)
    return _Request(_names(relaxations), _names(formulation), setting, values, plot, out)


def _names(given: Sequence[str] | None) -> list[str] | None:
    if isinstance(given, str):
        return [given]
    return None if given is None else list(dict.fromkeys(given))


class CompareKeywords(TypedDict, total=False):
    relaxations: Sequence[RelaxationName] | None
    formulation: FormulationName | Literal["all"] | Sequence[FormulationName] | None
    sweep: Literal["alpha", "sparsity", "features"] | None
    values: Sequence[float] | None
    plot: FilePath | None
    out: FilePath | None
    solver: SolverName
    time_limit: float | None
    seed: int
    threads: int | None


class CompareCritic(CompareKeywords, CriticKeywords, total=False):
    coupling: Coupling | None


class CompareRegress(CompareKeywords, RegressionKeywords, total=False):
    method: OracleName | Oracle


@overload
@with_help_from(_request, critic_problem, SolverKeywords)
def compare(
    kind: Literal["critic"], log: FilePath | DataFrame | Log, **keywords: Unpack[CompareCritic]
) -> CompareOutput:
    """Compare the relaxations of the problem that `critic` solves with the same flags.

    Args:
        coupling: anchored or exact (default: the one that `critic` would solve).
    """


@overload
@with_help_from(_request, regression_problem, SolverKeywords)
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
    kinds: dict[str, tuple[Callable[..., CompareOutput], Any]] = {
        "critic": (_compare_critic, CompareCritic),
        "regress": (_compare_regress, CompareRegress),
    }
    require_choice("the kind of compare", kind, kinds)
    run, known = kinds[kind]
    require_keywords(f"compare({kind!r})", keywords, known)
    outputs = {"`out`": keywords.get("out"), "`plot`": keywords.get("plot")}
    check_outputs(outputs, [*data, keywords.get("start"), keywords.get("policy")])
    return run(*data, **keywords)


def _compare_critic(log: Any, *, coupling: str | None = None, **keywords: Any) -> CompareOutput:
    from pessopt.models.formulations import CRITIC_FORMULATIONS
    from pessopt.solvers.critic.coupling import chosen_coupling
    from pessopt.solvers.relaxations import RELAXATIONS

    request, options = _request(**keywords_of(_request, keywords)), options_of(keywords)
    plan = request.plan(options, RELAXATIONS, CRITIC_FORMULATIONS)
    problems = request.problems(critic_problem(log, **keywords))
    options = replace(options, formulation=next(iter(request.formulations or ()), None))
    # A sweep is of one problem throughout, so it is exact only if `critic` is at every value.
    exact = all(
        chosen_coupling(p, options, coupling) == "exact" for p in reversed([*problems.values()])
    )
    chosen = "exact" if exact else "anchored"
    if exact and options.native and request.formulations is None:
        plan = replace(plan, formulations=())  # SCIP would take longer than all other rows together
    return request.run(plan, problems, lambda c, problem: c.of_critic(problem, chosen), chosen)


def _compare_regress(
    X: Any, y: Any = None, *, method: str = "srle2", **keywords: Any
) -> CompareOutput:
    from pessopt.models.formulations import FORMULATIONS
    from pessopt.solvers.relaxations.comparison import Comparison
    from pessopt.solvers.relaxations.continuous import REGRESSION_RELAXATIONS

    request, options = _request(**keywords_of(_request, keywords)), options_of(keywords)
    plan = request.plan(replace(options, oracle=method), REGRESSION_RELAXATIONS, FORMULATIONS)
    problems = request.problems(regression_problem(X, y, **keywords))
    return request.run(plan, problems, Comparison.of_regression, None)
