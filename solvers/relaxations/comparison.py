"""Bounds, optima and points of one problem, each found within its own time limit."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from pessopt.arrays import Array
from pessopt.clock import Clock
from pessopt.errors import InputError
from pessopt.problems.critic import CriticProblem
from pessopt.problems.regression import RegressionProblem
from pessopt.problems.result import Result
from pessopt.solvers.critic import solve_critic
from pessopt.solvers.critic.anchored.freeze import freeze
from pessopt.solvers.critic.coupling import is_bilevel
from pessopt.solvers.options import Options
from pessopt.solvers.relaxations.cases import AnchoredCase, Case, ExactCase, RegressionCase
from pessopt.solvers.relaxations.rows import Kind, Row, nonzeros_of, row_of, with_gaps


@dataclass(frozen=True)
class Plan:
    """The rows to make. `options` holds each row's time limit, and the formulations' back end."""

    relaxations: Sequence[str]
    formulations: Sequence[str]
    options: Options

    def native(self, solver: str) -> Options:
        return replace(self.options, solver=solver, oracle="srle2")


class Comparison:
    """Gathers the rows of one problem. Ctrl-C keeps those so far, and sets `interrupted`."""

    def __init__(self, plan: Plan, show: Callable[[str], None]) -> None:
        self._plan, self._show = plan, show
        self.interrupted = False

    def of_regression(self, problem: RegressionProblem) -> list[Row]:
        case, options = RegressionCase(problem), self._plan.options

        def by_descent() -> Row:
            result = case.solve(replace(options, solver="auto"))
            if result.point is not None and problem.violation(result.point) is not None:
                cut = case.rounded(result.point.weights[None])
                result = replace(cut, seconds=result.seconds, message="rounded to the sparsity")
            return row_of(options.oracle, result)

        return self._gather(case, {} if options.oracle == "srle2" else {options.oracle: by_descent})

    def of_critic(self, problem: CriticProblem, coupling: str) -> list[Row]:
        search = self._plan.native("search")
        if is_bilevel(problem, coupling):
            return self._gather(
                ExactCase(problem), {"anchored": partial(_anchored, problem, search)}
            )
        self._show("the oracle")
        frozen = freeze(problem, search)
        self.interrupted |= frozen.interrupted
        rows = self._gather(AnchoredCase(frozen.anchored), {})
        return rows if frozen.proved else [_on_unproved_patterns(row) for row in rows]

    def _gather(self, case: Case, extras: dict[str, Callable[[], Row]]) -> list[Row]:
        rows: list[Row] = []
        try:
            for name, kind, make in self._makers(case, extras):
                if self.interrupted:
                    break
                self._show(name)
                clock = Clock()
                try:
                    rows.append(make())
                except InputError as refusal:
                    rows.append(
                        Row(name, kind, "unknown", seconds=clock.elapsed, note=str(refusal))
                    )
        except KeyboardInterrupt:
            self.interrupted = True
        return with_gaps(rows, case.tolerance)

    def _makers(
        self, case: Case, extras: dict[str, Callable[[], Row]]
    ) -> Iterator[tuple[str, Kind, Callable[[], Row]]]:
        plan, relaxed = self._plan, dict[str, Array]()

        def solved(name: str, options: Options) -> tuple[str, Kind, Callable[[], Row]]:
            return name, "upper", lambda: self._noted(name, case.solve(options))

        yield solved("heuristic", plan.native("heuristic"))
        yield solved("search", plan.native("search"))
        for name in plan.relaxations:
            yield name, "lower", partial(self._lower, case, name, relaxed)
        if relaxed:
            yield "rounded", "upper", partial(_rounded, case, relaxed)
        for name, make in extras.items():
            yield name, "upper", make
        for formulation in plan.formulations:
            options = replace(plan.options, formulation=formulation, oracle="srle2")
            yield solved(f"{options.solver} {formulation}", options)

    def _noted(self, name: str, result: Result[Any]) -> Row:
        self.interrupted |= result.interrupted
        return row_of(name, result)

    def _lower(self, case: Case, name: str, weights: dict[str, Array]) -> Row:
        clock = Clock(self._plan.options.time_limit)
        found = case.relax(name, clock)
        self.interrupted |= found.interrupted
        row = Row(name, "lower", "unknown", seconds=clock.elapsed)
        if found.weights is None:
            late = "the time limit came before a bound"
            return replace(row, note=late if clock.expired else "the cone solver found no bound")
        weights[name] = found.weights
        return replace(
            row,
            status="optimal" if found.solved else "feasible",
            value=found.bound,
            bound=found.bound,
            nonzeros=None if found.vacuous else nonzeros_of(found.weights),
            note="the relaxed fit leaves no residual" if found.vacuous else "",
        )


def _rounded(case: Case, relaxed: dict[str, Array]) -> Row:
    """The best of the relaxations' roundings; among equals, that of the first."""
    clock = Clock()
    rows = {name: row_of("rounded", case.rounded(weights)) for name, weights in relaxed.items()}
    values = {name: row.value for name, row in rows.items() if row.value is not None}
    if not values:
        note = "no relaxation's largest weights hold a feasible point"
        return Row("rounded", "upper", "unknown", seconds=clock.elapsed, note=note)
    least = min(values.values())
    best = next(name for name, value in values.items() if value <= least + case.tolerance(least))
    return replace(rows[best], seconds=clock.elapsed, note=f"from {best}")


def _anchored(problem: CriticProblem, options: Options) -> Row:
    """The anchored optimum is a point of the exact critic only if the oracle agrees with it."""
    solution = solve_critic(problem, options, "anchored")
    if solution.result.interrupted:
        raise KeyboardInterrupt
    row = replace(row_of("anchored", solution.result), kind="upper", bound=None)
    if solution.consistent and row.value is not None:
        return replace(row, status="feasible", note="consistent, so a point of the exact critic")
    note = f"{row.value:.7g} bounds nothing here: it is not shown to be consistent"
    return replace(row, status="unknown", value=None, nonzeros=None, note=note)


def _on_unproved_patterns(row: Row) -> Row:
    """An unproved pattern may be the wrong one, and then no bound on its critic means anything."""
    if row.value is None:
        return row
    row = replace(row, bound=None, gap=None)
    cause = "the regressions behind the centres are not proved; raise `time_limit`"
    if row.kind == "lower":
        return replace(row, status="unknown", value=None, note=f"{row.value:.7g}, but {cause}")
    return replace(
        row, kind="upper", status="feasible", note=cause if row.kind == "exact" else row.note
    )
