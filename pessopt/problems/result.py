"""What every problem offers, and what every back end returns."""

from dataclasses import dataclass
from typing import Generic, Literal, Protocol, TypeVar

Status = Literal["optimal", "feasible", "infeasible", "unknown"]
Point = TypeVar("Point")
Checked = TypeVar("Checked", contravariant=True)


class Problem(Protocol[Checked]):
    """A minimisation that can judge a point without trusting whoever found it."""

    def objective(self, point: Checked, /) -> float: ...

    def violation(self, point: Checked, /) -> str | None:
        """The first constraint that the point breaks, in words, or None."""

    def tolerance(self, objective: float, /) -> float:
        """The largest gap that still counts as a proof."""


@dataclass(frozen=True)
class Result(Generic[Point]):
    status: Status
    point: Point | None
    objective: float | None
    bound: float | None
    seconds: float
    solver: str
    nodes: int | None = None
    interrupted: bool = False
    message: str = ""
    formulation: str | None = None  # the Pyomo model that a MIP back end solved
    presolved: bool | None = None  # whether the native search had tightened that model
    root_bound: float | None = None  # the MIP back end's own bound after its root node
    alternatives: tuple[tuple[float, Point], ...] = ()  # the best distinct supports, best first

    @property
    def gap(self) -> float | None:
        if self.objective is None or self.bound is None:
            return None
        return self.objective - self.bound
