"""How to solve, as opposed to what."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import TYPE_CHECKING, Any

from pessopt.errors import require
from pessopt.files import FilePath
from pessopt.solvers.oracles import Oracle, oracle_of

if TYPE_CHECKING:
    from pessopt.models.formulations import Formulation

NATIVE_SOLVERS = ("auto", "search", "heuristic")


@dataclass(frozen=True)
class Options:
    solver: str = "auto"  # a native solver, a MIP back end, or any installed Pyomo solver
    formulation: str | Formulation | None = None
    time_limit: float | None = None
    seed: int = 0
    oracle: str | Oracle = "srle2"  # as it was given; `estimator` is the object
    threads: int | None = None  # None uses every core; the answer never depends on it
    best: int = 1  # how many of the best distinct supports to return
    memory_limit: float = 1.0  # gigabytes that a native search may hold in open nodes
    # For a MIP back end. Unless `warm_start` says otherwise, only a presolved model has a start.
    warm_start: bool | None = None
    solver_options: Mapping[str, Any] | None = field(default=None, hash=False)
    solver_log: FilePath | None = None

    def __post_init__(self) -> None:
        oracle_of(self.oracle)
        require(
            isinstance(self.best, Integral) and self.best >= 1,
            f"`best` is {self.best}; give a whole number, 1 or more",
        )
        require(self.memory_limit > 0, f"`memory_limit` is {self.memory_limit}; give gigabytes")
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
    def estimator(self) -> Oracle:
        return oracle_of(self.oracle)

    @property
    def native(self) -> bool:
        return self.solver in NATIVE_SOLVERS

    def as_given(self) -> Options:
        """The user's own options, refused if a native solver would have to ignore one of them."""
        for name in "warm_start", "solver_options", "solver_log":
            require(
                getattr(self, name) is None or not self.resolved().native,
                f"`{name}` is for a MIP back end; drop it, or name one, such as `solver='scip'`",
            )
        return self

    def resolved(self) -> Options:
        """A formulation is a Pyomo model, so it sends `auto` to SCIP."""
        if self.solver == "auto" and self.formulation is not None:
            return replace(self, solver="scip")
        require(
            self.formulation is None or not self.native,
            f"`solver={self.solver!r}` takes no `formulation`; drop it, or use `solver='scip'`",
        )
        return self
