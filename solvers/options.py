"""How to solve, as opposed to what."""

from dataclasses import dataclass, replace
from numbers import Integral

from pessopt.errors import require, require_choice

NATIVE_SOLVERS = ("auto", "search", "heuristic")
ORACLES = ("srle2", "srle1", "srle3")


@dataclass(frozen=True)
class Options:
    solver: str = "auto"  # a native solver, a MIP back end, or any installed Pyomo solver
    formulation: str | None = None
    time_limit: float | None = None
    seed: int = 0
    oracle: str = "srle2"
    threads: int | None = None  # None uses every core; the answer never depends on it

    def __post_init__(self) -> None:
        require_choice("`oracle` or `method`", self.oracle, ORACLES)
        require(
            self.time_limit is None or self.time_limit >= 0,
            f"`time_limit` is {self.time_limit}; give seconds, 0 or more",
        )
        require(
            isinstance(self.seed, Integral) and self.seed >= 0,
            f"`seed` is {self.seed}; give a whole number, 0 or more",
        )
        require(self.threads is None or self.threads >= 1, "`threads` must be at least 1")

    @property
    def native(self) -> bool:
        return self.solver in NATIVE_SOLVERS

    def resolved(self) -> "Options":
        """A formulation is a Pyomo model, so it sends `auto` to SCIP."""
        if self.solver == "auto" and self.formulation is not None:
            return replace(self, solver="scip")
        require(
            self.formulation is None or not self.native,
            f"`solver={self.solver!r}` takes no `formulation`; drop it, or use `solver='scip'`",
        )
        return self
