"""What `compare`, `benchmark`, `export`, `verify` and `model` need of a problem: a `Case`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Generic

import numpy as np
import pyomo.environ as pyo

from pessopt.arrays import Array, Index
from pessopt.clock import Clock
from pessopt.errors import require
from pessopt.models.built import Built
from pessopt.models.formulations import DEFAULT, Formulation, Kind
from pessopt.problems.labels import Labels
from pessopt.problems.matrix import Matrix
from pessopt.problems.result import Point, Problem, Result
from pessopt.solvers.certify import Claim, certify
from pessopt.solvers.export.names import Facts, Meanings
from pessopt.solvers.options import Options
from pessopt.solvers.relaxations.continuous import (
    Relaxed,
    formulation_of,
    relax_model,
)

Chosen = str | Formulation | None

# Building a model cannot be cut short, so one that would outlast its time is not begun.
_COEFFICIENTS_A_SECOND = 200_000


@dataclass(frozen=True, eq=False)
class Choices:
    """The discrete part of a point."""

    supports: Sequence[Index]  # one for each vector of weights
    trimmed: Sequence[int] = ()  # some or all of a regression's trimmed rows


class Case(ABC, Generic[Point]):
    """A problem, with the ways to model it, to solve it, and to complete its discrete choices."""

    source: Any  # the problem as it was given
    kind: ClassVar[Kind]  # its name among the formulations' `problems`
    has_binaries: ClassVar[bool] = True
    has_steps: ClassVar[bool] = True  # its variables' names begin with a step
    title: str
    optimum: str  # what its optimum is, in words
    coupling: str | None = None

    @property
    @abstractmethod
    def problem(self) -> Problem[Point]:
        """What checks a point."""

    @property
    @abstractmethod
    def shape(self) -> tuple[int, int]:
        """How many vectors of weights it has, and how many features."""

    @property
    @abstractmethod
    def coefficients(self) -> int:
        """About how many its plainest model holds."""

    @abstractmethod
    def formulate(
        self, formulation: Chosen, options: Options, keep_all: bool = False
    ) -> Built[Point]:
        """With `keep_all` the model keeps every weight, so it may be given more constraints."""

    @abstractmethod
    def name_parts(self, model: pyo.ConcreteModel) -> None:
        """Add the names by which a user's own constraints reach the variables."""

    @abstractmethod
    def with_parameters(self, built: Built[Point], moved: set[str]) -> "Case[Point]":
        """The case at the model's Params, if its bounds allow the ones that were `moved`."""

    @abstractmethod
    def solve(self, options: Options) -> Result[Point]: ...

    @abstractmethod
    def complete(self, choices: Choices, options: Options) -> Point | None:
        """The best point with these choices. It is not checked."""

    @abstractmethod
    def largest(self, weights: Array) -> Choices:
        """The features that matter most to these dense weights, as many as are allowed."""

    @abstractmethod
    def explain(self, built: Built[Point]) -> tuple[Meanings, Facts]:
        """What the model's indices stand for, and what else a side file should say."""

    @property
    def labels(self) -> Labels:
        labels: Labels = self.source.labels
        return labels

    @property
    def default_formulations(self) -> tuple[str, ...]:
        """Those that a comparison shows. The last owes nothing to the native solvers."""
        return DEFAULT.name, "big-m"

    @property
    def doubt(self) -> str | None:
        """Why no bound on this model need hold for the problem that was asked for."""
        return None

    def other_points(self, options: Options) -> dict[str, Callable[[], Result[Point]]]:
        """Ways to get points from methods that are meant for another problem, by name."""
        return {}

    def require_time_to_build(self, clock: Clock) -> None:
        seconds = self.coefficients / _COEFFICIENTS_A_SECOND
        require(
            seconds <= max(clock.remaining, 1.0),
            f"its model takes about {seconds:.2g} s to build; raise `time_limit`",
        )

    def relax(self, relaxation: str | Formulation, options: Options, clock: Clock) -> Relaxed:
        self.require_time_to_build(clock)
        built = self.formulate(formulation_of(relaxation), options)
        return relax_model(built, self.shape[1], clock)

    def rounded(self, choices: Choices, options: Options) -> Result[Point]:
        return certify(self.problem, Claim("rounding", self.complete(choices, options)), Clock())


def require_free(moved: set[str], free: set[str]) -> None:
    require(
        moved <= free,
        f"this model's bounds or centres rest on its first {', '.join(sorted(moved - free))}"
        "; build a new model with the value that you want",
    )


def term_sizes(w: Array, X: Matrix, share: Array, centred: bool = False) -> Array:
    """The mean square of each feature's term, which does not depend on its unit."""
    sizes: Array = w**2 * (X.squared_norms(share) - centred * X.correlate(share) ** 2)
    return sizes


def largest_of(sizes: Array, count: int) -> Index:
    return np.sort(np.argsort(-sizes, kind="stable")[:count])
