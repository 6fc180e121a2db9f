"""One line of a comparison."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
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
    gap: float | None = None  # to the best row on the other side: the optimum, once it is proved
    seconds: float = 0.0
    nonzeros: int | None = None  # the most at any step
    nodes: int | None = None
    bound: float | None = None  # what this row proves from below
    solver: str | None = None
    note: str = ""
    at: float | None = None  # the swept setting


def nonzeros_of(weights: Array) -> int:
    return int(np.count_nonzero(np.atleast_2d(weights), axis=1).max())


def row_of(name: str, result: Result[Any]) -> Row:
    """A checked answer is exact only if it is proved."""
    return Row(
        name,
        "exact" if result.status == "optimal" else "upper",
        result.status,
        result.objective,
        seconds=result.seconds,
        nonzeros=None if result.point is None else nonzeros_of(result.point.weights),
        nodes=result.nodes,
        bound=result.bound,
        solver=result.solver,
        note=result.message,
    )


def with_gaps(rows: Sequence[Row], tolerance: Callable[[float], float]) -> list[Row]:
    """The rows from below to above, with their bounds checked against the best point."""
    best = min((r.value for r in rows if r.kind != "lower" and r.value is not None), default=None)
    if best is not None:
        rows = [_below(row, best, tolerance(best)) for row in rows]
    floor = max((row.bound for row in rows if row.bound is not None), default=None)

    def gap(row: Row) -> float | None:
        high, low = (best, row.value) if row.kind == "lower" else (row.value, floor)
        return None if high is None or low is None else high - low

    return sorted((replace(row, gap=gap(row)) for row in rows), key=lambda r: KINDS.index(r.kind))


def _below(row: Row, best: float, tolerance: float) -> Row:
    if row.bound is None or row.bound <= best:
        return row
    lower = row.kind == "lower"
    if row.bound <= best + tolerance:
        return replace(row, bound=best, value=best if lower else row.value)
    note = f"its bound {row.bound:.9g} exceeds a checked point; dropped it"
    if lower:
        return replace(row, status="unknown", value=None, bound=None, note=note)
    return replace(row, kind="upper", status="feasible", bound=None, note=note)
