"""What a back end is, what one run of it is given, and what it gives back."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from pessopt.arrays import Array
from pessopt.clock import Clock
from pessopt.progress import Task
from pessopt.solvers.mip.program import Program

Ending = Literal["optimal", "feasible", "infeasible", "unbounded", "unknown"]
Feature = Literal["integers", "sos1", "sos2", "indicators", "convex", "nonconvex", "nonlinear"]

OBJECTIVE_SIZE = 100.0  # at this size the gap is wider than the sum of the absolute tolerances
GAP = 2e-7  # relative to the objective, or to its typical size; a fifth of what a proof allows
FEASIBILITY = 1e-7


@dataclass(frozen=True, eq=False)
class Answer:
    """In the program's own columns and scale."""

    status: Ending
    x: Array | None = None
    bound: float = -math.inf
    nodes: int | None = None
    root_bound: float = -math.inf
    reason: str = ""  # why it stopped short, in the solver's own words


@dataclass(frozen=True)
class Run:
    clock: Clock  # Ctrl-C makes it expire
    task: Task
    feasibility: float = FEASIBILITY
    threads: int | None = None
    options: Mapping[str, Any] = field(default_factory=dict)  # by the solver's own names
    log: Path | None = None  # the solver's log is added to this file

    def show(self, objective: float, bound: float) -> None:
        known = max(abs(objective), abs(bound)) < 1e19
        gap = (objective - bound) / max(OBJECTIVE_SIZE, abs(objective)) if known else None
        self.task.update(note="no gap yet" if gap is None else f"gap {gap:.2%}")

    def record(self, text: str) -> None:
        if self.log is not None:
            with self.log.open("a", encoding="utf-8") as file:
                file.write(text)


@dataclass(frozen=True)
class BackEnd:
    """A solver, with what it takes beside linear constraints. Pass your own to `solve_model`.

    `solve(program, start, run)` gets a start that is whole, or NaN but for integers, or None.
    """

    name: str
    takes: frozenset[Feature]
    solve: Callable[[Program, Array | None, Run], Answer]
    smallest: float = 1e-9  # it takes a coefficient of this size or less for zero


def ending(finished: bool, x: Array | None) -> Ending:
    return "unknown" if x is None else "optimal" if finished else "feasible"


def allowed_gap(objective: float) -> float:
    return GAP * max(OBJECTIVE_SIZE, abs(objective))
