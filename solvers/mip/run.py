"""What one run of a back end is given and gives back."""

import math
import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Literal

from pessopt.arrays import Array
from pessopt.clock import Clock
from pessopt.progress import Task, progress

Ending = Literal["optimal", "feasible", "infeasible", "unbounded", "unknown"]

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


def ending(finished: bool, x: Array | None) -> Ending:
    return "unknown" if x is None else "optimal" if finished else "feasible"


def allowed_gap(objective: float) -> float:
    return GAP * max(OBJECTIVE_SIZE, abs(objective))


@dataclass
class Run:
    clock: Clock
    task: Task
    feasibility: float
    interrupted: bool = False

    @property
    def over(self) -> bool:
        return self.interrupted or self.clock.expired

    def show(self, objective: float, bound: float) -> None:
        gap = (objective - bound) / max(OBJECTIVE_SIZE, abs(objective))
        known = max(abs(objective), abs(bound)) < 1e19
        self.task.update(note=f"gap {gap:.2%}" if known else "no gap yet")


@contextmanager
def running(solver: str, clock: Clock, feasibility: float) -> Iterator[Run]:
    """Turn Ctrl-C into a flag that the solver's callbacks read, so that its best point survives."""
    with progress(solver) as task, ExitStack() as stack:
        run = Run(clock, task, feasibility)
        if threading.current_thread() is threading.main_thread():
            before = signal.signal(signal.SIGINT, lambda *_: setattr(run, "interrupted", True))
            stack.callback(signal.signal, signal.SIGINT, before)
        yield run
