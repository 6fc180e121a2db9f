"""Bounds, optima and points of one problem, each found within its own time limit."""

import os
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from pessopt.arrays import Array
from pessopt.clock import Clock, interrupted
from pessopt.errors import InputError
from pessopt.models.formulations import Formulation, formulation_for
from pessopt.problems.result import Result
from pessopt.solvers.cases import Case
from pessopt.solvers.options import Options
from pessopt.solvers.relaxations.rows import Row, cross_checked, nonzeros_of, row_of


@dataclass(frozen=True)
class Lineup:
    """The rows to make."""

    relaxations: Sequence[str | Formulation]
    solvers: Sequence[Options]  # each a native solver, or a MIP back end with a formulation
    options: Options  # for the other rows: native, with the time limit of each


def compare_rows(case: Case[Any], lineup: Lineup, show: Callable[[str], None]) -> list[Row]:
    """After Ctrl-C, the rows so far."""
    rows = []
    for name, make in _makers(case, lineup):
        show(name)
        rows.append(make())
        if interrupted():
            break
    return cross_checked(rows, case.problem.tolerance)


def _makers(case: Case[Any], lineup: Lineup) -> Iterator[tuple[str, Callable[[], Row]]]:
    """The quick rows come first."""
    weights: dict[str, Array] = {}
    yield from ((name_of(o), partial(solver_row, case, o)) for o in lineup.solvers if o.native)
    for name in lineup.relaxations:
        yield str(name), partial(relaxed_row, case, name, lineup.options, weights)
    finders = case.other_points(lineup.options)
    if weights:
        finders = {"rounded": partial(_best_rounding, case, weights, lineup.options), **finders}
    for name, find in finders.items():
        yield name, partial(_point_row, case, name, find)
    yield from ((name_of(o), partial(solver_row, case, o)) for o in lineup.solvers if not o.native)


def name_of(options: Options) -> str:
    return options.solver if options.native else f"{options.solver} {options.formulation}"


def solver_row(case: Case[Any], options: Options) -> Row:
    """The solver's log goes into the row, so that rows made anywhere can share one file."""
    name, formulation = name_of(options), None if options.native else str(options.formulation)
    empty = Row(name, "upper", "unknown", solver=options.solver, formulation=formulation)

    def solve(options: Options) -> Row:
        if not options.native and not formulation_for(options.formulation, case.kind).presolve:
            case.require_time_to_build(Clock(options.time_limit))
        return row_of(name, case.solve(options))

    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "solver.log")
        log.touch()
        own = options if options.solver_log is None else replace(options, solver_log=log)
        row = _measured(case, empty, partial(solve, own))
        text = log.read_text(encoding="utf-8", errors="replace")
    if options.warm_start and not row.presolved and row.value is not None:
        row = replace(row, note="; ".join(filter(None, ["from a warm start", row.note])))
    return replace(row, formulation=formulation, proves=options.solver != "heuristic", log=text)


def relaxed_row(
    case: Case[Any], relaxation: str | Formulation, options: Options, weights: dict[str, Array]
) -> Row:
    """The relaxation's weights are added to `weights`, under its name."""
    empty = Row(str(relaxation), "lower", "unknown", formulation=str(relaxation))

    def make() -> Row:
        clock = Clock(options.time_limit)
        found = case.relax(relaxation, options, clock)
        row = replace(empty, presolved=found.presolved)
        if found.weights is None:
            late = "it was stopped before it had a bound"
            return replace(row, note=late if clock.expired else "the cone solver found no bound")
        weights[row.name] = found.weights
        return replace(
            row,
            status="optimal" if found.solved else "feasible",
            value=found.bound,
            bound=found.bound,
            nonzeros=None if found.vacuous else nonzeros_of(found.weights),
            note="the relaxed fit leaves no residual" if found.vacuous else "",
        )

    return _measured(case, empty, make)


def _point_row(case: Case[Any], name: str, find: Callable[[], Result[Any]]) -> Row:
    return _measured(case, Row(name, "upper", "unknown"), lambda: row_of(name, find()))


def _best_rounding(case: Case[Any], weights: dict[str, Array], options: Options) -> Result[Any]:
    """Among equals, that of the first relaxation. The roundings share one time limit."""
    clock, tried, best = Clock(options.time_limit), set(), None
    for name, relaxed in weights.items():
        choices = case.largest(relaxed)
        if (key := repr([support.tolist() for support in choices.supports])) in tried:
            continue
        tried.add(key)
        result = case.rounded(
            choices, replace(options, solver="heuristic", time_limit=clock.remaining)
        )
        if best is None or _beats(result, best, case):
            missed = "no relaxation's largest weights hold a feasible point"
            best = replace(result, message=missed if result.point is None else f"from {name}")
    assert best is not None
    return best


def _beats(result: Result[Any], other: Result[Any], case: Case[Any]) -> bool:
    if result.objective is None or other.objective is None:
        return result.objective is not None
    return result.objective < other.objective - case.problem.tolerance(other.objective)


def _measured(case: Case[Any], empty: Row, make: Callable[[], Row]) -> Row:
    """The row with its times, or `empty` with the reason why there is none."""
    doubt = case.doubt  # settled first, since any work behind it belongs to no row
    clock, wall, cpu = Clock(), time.perf_counter(), _cpu_seconds()
    try:
        row = make()
    except InputError as refusal:
        row = replace(empty, note=str(refusal))
    seconds, cpu = clock.elapsed, _cpu_seconds() - cpu
    cpu *= seconds / (time.perf_counter() - wall)  # a clock stands still while kernels compile
    row = replace(row, seconds=seconds, cpu_seconds=cpu)
    return row if doubt is None else _in_doubt(row, f"{doubt}; raise `time_limit`")


def _cpu_seconds() -> float:
    """Of all threads, and of the programs that a back end has run."""
    times = os.times()
    return time.process_time() + times.children_user + times.children_system


def _in_doubt(row: Row, cause: str) -> Row:
    if row.value is None:
        return row
    row = replace(row, bound=None, root_bound=None)
    if row.kind == "lower":
        return replace(row, status="unknown", value=None, note=f"{row.value:.7g}, but {cause}")
    note = cause if row.kind == "exact" else row.note
    return replace(row, kind="upper", status="feasible", note=note)
