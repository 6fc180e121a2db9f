"""The problems that `compare`, `benchmark`, `export` and `verify` take. Each is one `Case`."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, ClassVar, Generic

import numpy as np

from pessopt.arrays import Array, Index
from pessopt.clock import Clock
from pessopt.errors import require
from pessopt.models.built import Built
from pessopt.models.formulations import DEFAULT, Formulation, Kind
from pessopt.models.regression.lasso import lasso_model, read_lasso
from pessopt.problems.critic import CriticPoint, CriticProblem
from pessopt.problems.labels import Labels
from pessopt.problems.matrix import DenseMatrix, Matrix
from pessopt.problems.regression import Fit, RegressionProblem
from pessopt.problems.result import Point, Problem, Result
from pessopt.solvers.certify import Claim, certify
from pessopt.solvers.critic import CriticSolution, solve_anchored, solve_critic
from pessopt.solvers.critic.anchored import mip as anchored_mip
from pessopt.solvers.critic.anchored.freeze import Frozen, freeze, is_consistent, plain_point
from pessopt.solvers.critic.anchored.refit import refit, solve_supports
from pessopt.solvers.critic.coupling import oracle_options
from pessopt.solvers.critic.exact import mip as exact_mip
from pessopt.solvers.critic.exact.check import ExactCritic
from pessopt.solvers.critic.exact.reachable import best_on_supports
from pessopt.solvers.critic.exact.solve import solve_exact
from pessopt.solvers.export.meanings import critic_meanings, pattern_facts, regression_meanings
from pessopt.solvers.export.names import Facts, Meanings
from pessopt.solvers.options import Options
from pessopt.solvers.oracles import SRLE2, Oracle
from pessopt.solvers.regression import mip as regression_mip
from pessopt.solvers.regression.solve import solve_regression
from pessopt.solvers.relaxations.continuous import (
    Relaxed,
    formulation_of,
    relax_model,
    without_a_model,
)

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
        self, formulation: str | Formulation | None, options: Options
    ) -> Built[Point]: ...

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


@dataclass(eq=False)
class RegressionCase(Case[Fit]):
    source: RegressionProblem
    rival: Oracle = SRLE2  # another estimator, whose point is shown too

    kind, has_steps = "regress", False
    title, optimum = "SRLE2", "the objective of `pessopt regress`"

    @property
    def problem(self) -> RegressionProblem:
        return self.source

    @property
    def shape(self) -> tuple[int, int]:
        return 1, self.problem.X.shape[1]

    @property
    def coefficients(self) -> int:
        n, d = self.problem.X.shape
        return d * (n if self.problem.trim else min(n, d))

    @property
    def default_formulations(self) -> tuple[str, ...]:
        """With neither a ridge nor a ball, the textbook has no M to offer."""
        bounded = self.problem.ridge or self.problem.l1 < math.inf
        return DEFAULT.name, "big-m" if bounded else "sos1"

    def formulate(self, formulation: str | Formulation | None, options: Options) -> Built[Fit]:
        return regression_mip.formulate(self.problem, formulation, options)

    def solve(self, options: Options) -> Result[Fit]:
        return solve_regression(self.problem, options)

    def complete(self, choices: Choices, options: Options) -> Fit | None:
        """Rows that the choices leave open are trimmed as best they can be."""
        problem, (support,) = self.problem, choices.supports
        gone = [i for i in choices.trimmed if i < len(problem.y)]
        gone = gone if len(gone) <= problem.trim else []
        rows = np.delete(np.arange(len(problem.y)), gone)
        on_support = RegressionProblem(
            DenseMatrix(problem.X.columns(support)[rows]),
            problem.y[rows],
            len(support),
            problem.trim - len(gone),
            problem.ridge * len(problem.y) / len(rows),  # the loss is a mean over the rows
            problem.l1,
            problem.intercept,
            row_weights=None if problem.row_weights is None else problem.row_weights[rows],
        )
        if (fit := solve_regression(on_support, options).point) is None:
            return None
        weights = np.zeros(self.shape[1])
        weights[support] = fit.weights
        return Fit(weights, fit.intercept)

    def largest(self, weights: Array) -> Choices:
        problem, share = self.problem, self.problem.row_scale**2
        sizes = _term_sizes(weights[0], problem.X, share / share.sum(), centred=problem.intercept)
        by_group = np.bincount(problem.group_of, sizes, problem.group_count).astype(np.float64)
        by_group[problem.forced_groups] = math.inf
        return Choices([problem.columns_of(_top(by_group, problem.sparsity))])

    def explain(self, built: Built[Fit]) -> tuple[Meanings, Facts]:
        trimmed = [] if built.incumbent is None else self.problem.trimmed(built.incumbent).tolist()
        gone = [i for i in trimmed if i not in built.model.rows]
        facts = {"always_trimmed": [self.labels.position(i) for i in gone]}
        return regression_meanings(self.labels, len(self.problem.y)), facts

    def other_points(self, options: Options) -> dict[str, Callable[[], Result[Fit]]]:
        return {} if self.rival.exact else {self.rival.name: partial(self._by_rival, options)}

    def _by_rival(self, options: Options) -> Result[Fit]:
        result = self.solve(replace(options, oracle=self.rival))
        if result.point is not None and self.problem.violation(result.point) is not None:
            result = self.rounded(self.largest(result.point.weights[None]), options)
            result = replace(result, message="rounded to the sparsity")
        return result


class LassoCase(RegressionCase):
    """Problem (20), which SRLE1 and SRLE3 descend on. It has no sparsity and no trimming."""

    has_binaries = False
    optimum = "the least cost over all rows and features, with no trimming or sparsity"

    def __init__(self, regression: RegressionProblem, oracle: Oracle) -> None:
        d = regression.X.shape[1]
        super().__init__(replace(regression, sparsity=d, trim=0, include=(), groups=()))
        self.title = f"the ℓ1-constrained least squares (20) that {oracle.name} descends on"

    def formulate(self, formulation: str | Formulation | None, options: Options) -> Built[Fit]:
        require(formulation is None, "(20) has one model; drop `formulation` or `method`")
        model = lasso_model(self.problem)
        return Built(model, read_lasso, [model.w], "")


@dataclass(eq=False)
class _CriticCase(Case[CriticPoint]):
    source: CriticProblem

    @property
    def shape(self) -> tuple[int, int]:
        return self.source.horizon, self.source.shape[1]

    @property
    def coefficients(self) -> int:
        return self.source.horizon * self.source.shape[1] ** 2 // 2

    def largest(self, weights: Array) -> Choices:
        critic, share = self.source, np.full(self.source.shape[0], 1 / self.source.shape[0])
        sizes = [
            _term_sizes(w, step.Z, share) + critic.regulariser * w**2
            for w, step in zip(weights, critic.steps, strict=True)
        ]
        return Choices([_top(size, critic.sparsity) for size in sizes])

    def explain(self, built: Built[CriticPoint]) -> tuple[Meanings, Facts]:
        radii = [float(step.alpha) for step in self.source.steps]
        return critic_meanings(self.labels), {"coupling": self.coupling, "alpha": radii}

    @abstractmethod
    def solution(self, result: Result[CriticPoint], options: Options) -> CriticSolution:
        """The result as `solve_critic` would give it."""


class AnchoredCase(_CriticCase):
    """A critic of one step has nothing to couple, so this also serves as its exact one."""

    kind = "anchored"

    def __init__(self, critic: CriticProblem, options: Options, coupling: str = "anchored") -> None:
        super().__init__(critic)
        self._options, self.coupling = oracle_options(options), coupling
        self.title, self.optimum = f"the {coupling} critic", f"the value of the {coupling} critic"

    @cached_property
    def frozen(self) -> Frozen:
        return freeze(self.source, self._options)

    @property
    def problem(self) -> Problem[CriticPoint]:
        return self.frozen.anchored

    @property
    def doubt(self) -> str | None:
        return None if self.frozen.proved else "the regressions behind the centres are not proved"

    def formulate(
        self, formulation: str | Formulation | None, options: Options
    ) -> Built[CriticPoint]:
        return anchored_mip.formulate(self.frozen.anchored, formulation, options)

    def solve(self, options: Options) -> Result[CriticPoint]:
        return solve_anchored(self.frozen.anchored, options)

    def relax(self, relaxation: str | Formulation, options: Options, clock: Clock) -> Relaxed:
        direct = without_a_model(self.frozen.anchored, relaxation, clock)
        return direct or super().relax(relaxation, options, clock)

    def complete(self, choices: Choices, options: Options) -> CriticPoint | None:
        found = solve_supports(self.frozen.anchored, choices.supports)
        return None if found is None else refit(self.frozen.anchored, found.point) or found.point

    def rounded(self, choices: Choices, options: Options) -> Result[CriticPoint]:
        """While the supports hold no point, one more step goes back to its centre's own."""
        anchored = self.frozen.anchored
        own = [anchor.support for anchor in anchored.anchors]
        tries = (Choices([*choices.supports[:h], *own[h:]]) for h in range(len(own), -1, -1))
        point = next(filter(None, (self.complete(t, options) for t in tries)), None)
        return certify(anchored, Claim("rounding", point or plain_point(anchored)), Clock())

    def explain(self, built: Built[CriticPoint]) -> tuple[Meanings, Facts]:
        meanings, facts = super().explain(built)
        patterns = [
            pattern_facts(self.labels, anchor.support.tolist(), anchor.trimmed.tolist())
            for anchor in self.frozen.anchored.anchors
        ]
        return meanings, facts | {"patterns_proved": self.frozen.proved, "patterns": patterns}

    def solution(self, result: Result[CriticPoint], options: Options) -> CriticSolution:
        point = None if result.interrupted else result.point
        rerun = oracle_options(options)
        consistent = None if point is None else is_consistent(self.source, point, rerun)
        return CriticSolution(result, self.coupling or "anchored", consistent, self.frozen.anchored)


class ExactCase(_CriticCase):
    """Its relaxations keep the choice among candidate patterns, but not that the oracle agrees."""

    kind, coupling = "exact", "exact"
    title, optimum = "the exact critic", "the value of the exact critic"

    @cached_property
    def problem(self) -> ExactCritic:
        return ExactCritic(self.source)

    @property
    def default_formulations(self) -> tuple[str, ...]:
        """SCIP would take longer on the presolved model than all the other rows together."""
        return ("enumerated",)

    def formulate(
        self, formulation: str | Formulation | None, options: Options
    ) -> Built[CriticPoint]:
        return exact_mip.formulate(self.source, formulation, options)

    def solve(self, options: Options) -> Result[CriticPoint]:
        return solve_exact(self.source, options)

    def complete(self, choices: Choices, options: Options) -> CriticPoint | None:
        used = np.zeros(self.shape)
        for row, support in zip(used, choices.supports, strict=True):
            row[support] = 1.0
        return best_on_supports(self.source, used, Clock(options.time_limit))

    def other_points(self, options: Options) -> dict[str, Callable[[], Result[CriticPoint]]]:
        return {"anchored": partial(self._by_anchoring, options)}

    def _by_anchoring(self, options: Options) -> Result[CriticPoint]:
        """The anchored optimum is a point of the exact critic only if the oracle agrees with it."""
        solution = solve_critic(self.source, options, "anchored")
        result = replace(solution.result, bound=None, status="feasible")
        if solution.consistent:
            return replace(result, message="consistent, so a point of the exact critic")
        note = f"{result.objective:.7g} bounds nothing here: it is not shown to be consistent"
        return replace(result, status="unknown", point=None, objective=None, message=note)

    def solution(self, result: Result[CriticPoint], options: Options) -> CriticSolution:
        return CriticSolution(result, "exact", None if result.point is None else True, None)


def _term_sizes(w: Array, X: Matrix, share: Array, centred: bool = False) -> Array:
    """The mean square of each feature's term, which does not depend on its unit."""
    sizes: Array = w**2 * (X.squared_norms(share) - centred * X.correlate(share) ** 2)
    return sizes


def _top(sizes: Array, count: int) -> Index:
    return np.sort(np.argsort(-sizes, kind="stable")[:count])
