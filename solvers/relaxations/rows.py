"""One line of a comparison."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from pessopt.arrays import Array
from pessopt.problems.result import Result, Status

Kind = Literal["lower", "exact", "upper"]
KINDS: tuple[Kind, ...] = ("lower", "exact", "upper")


@dataclass(frozen=True)
class Row:
    """`value` is a proved bound in a lower row, and a checked point's objective in the others."""

    name: str
    kind: Kind
    status: Status
    value: float | None = None
    gap: float | None = None  # a solver's value less its own bound; else the way to the optimum
    seconds: float = 0.0
    nonzeros: int | None = None  # the most at any step
    nodes: int | None = None
    bound: float | None = None  # what this row itself proves from below
    solver: str | None = None
    note: str = ""
    formulation: str | None = None
    presolved: bool | None = None  # whether the native search had tightened the model
    root_bound: float | None = None
    cpu_seconds: float = 0.0
    at: float | None = None  # the swept setting
    proves: bool = field(default=False, repr=False, metadata={"json": False})  # it seeks a proof
    log: str = field(default="", repr=False, metadata={"json": False})  # the solver's own


def nonzeros_of(weights: Array) -> int:
    return int(np.count_nonzero(np.atleast_2d(weights), axis=1).max())


def row_of(name: str, result: Result[Any]) -> Row:
    """A checked answer is exact only if it is proved."""
    return Row(
        name,
        "exact" if result.status == "optimal" else "upper",
        result.status,
        result.objective,
        nonzeros=None if result.point is None else nonzeros_of(result.point.weights),
        nodes=result.nodes,
        bound=result.bound,
        solver=result.solver,
        note=result.message,
        formulation=result.formulation,
        presolved=result.presolved,
        root_bound=result.root_bound,
    )


def cross_checked(rows: Sequence[Row], tolerance: Callable[[float], float]) -> list[Row]:
    """The rows from below to above, with their gaps. A bound above any checked point is dropped."""
    best = min((r.value for r in rows if r.kind != "lower" and r.value is not None), default=None)
    if best is not None:
        rows = [_not_above(row, best, tolerance(best)) for row in rows]
    optimum = best if any(row.kind == "exact" for row in rows) else None

    def gap(row: Row) -> float | None:
        """A relaxation or a heuristic has only one side, so only a proved optimum measures it."""
        other = row.bound if row.proves else optimum
        return None if row.value is None or other is None else abs(row.value - other)

    return sorted((replace(row, gap=gap(row)) for row in rows), key=lambda r: KINDS.index(r.kind))


def _not_above(row: Row, best: float, tolerance: float) -> Row:
    if row.bound is None or row.bound <= best:
        return row
    lower = row.kind == "lower"
    if row.bound <= best + tolerance:
        return replace(row, bound=best, value=best) if lower else row
    note = f"its bound {row.bound:.9g} exceeds a checked point; dropped it"
    if lower:
        return replace(row, status="unknown", value=None, bound=None, note=note)
    return replace(row, kind="upper", status="feasible", bound=None, note=note)
