"""The anchored and the exact critic as a `Case`."""

from abc import abstractmethod
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import pyomo.environ as pyo

from pessopt.arrays import Array
from pessopt.clock import Clock
from pessopt.models.built import Built
from pessopt.models.formulations import Formulation
from pessopt.models.naming import name_critic
from pessopt.problems.critic import CriticPoint, CriticProblem
from pessopt.problems.result import Problem, Result
from pessopt.solvers.cases import Case, Choices, Chosen, largest_of, require_free, term_sizes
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
from pessopt.solvers.export.meanings import critic_meanings, pattern_facts
from pessopt.solvers.export.names import Facts, Meanings
from pessopt.solvers.options import Options
from pessopt.solvers.relaxations.continuous import (
    Relaxed,
    without_a_model,
)


@dataclass(eq=False)
class _CriticCase(Case[CriticPoint]):
    source: CriticProblem

    @property
    def shape(self) -> tuple[int, int]:
        return self.source.horizon, self.source.shape[1]

    @property
    def coefficients(self) -> int:
        return self.source.horizon * self.source.shape[1] ** 2 // 2

    def name_parts(self, model: pyo.ConcreteModel) -> None:
        name_critic(model, self.source)

    def _at_radii(self, built: Built[CriticPoint], moved: set[str]) -> CriticProblem:
        steps = list(zip(built.model.step.values(), self.source.steps, strict=True))
        require_free(moved, {b.alpha.name for b, step in steps if b.alpha.value < step.alpha})
        return replace(self.source, steps=tuple(replace(s, alpha=b.alpha.value) for b, s in steps))

    def largest(self, weights: Array) -> Choices:
        critic, share = self.source, np.full(self.source.shape[0], 1 / self.source.shape[0])
        sizes = [
            term_sizes(w, step.Z, share) + critic.regulariser * w**2
            for w, step in zip(weights, critic.steps, strict=True)
        ]
        return Choices([largest_of(size, critic.sparsity) for size in sizes])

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
        self, formulation: Chosen, options: Options, keep_all: bool = False
    ) -> Built[CriticPoint]:
        return anchored_mip.formulate(self.frozen.anchored, formulation, options, keep_all=keep_all)

    def with_parameters(self, built: Built[CriticPoint], moved: set[str]) -> "AnchoredCase":
        case = copy(self)
        case.source = self._at_radii(built, moved)
        case.frozen = replace(
            self.frozen, anchored=replace(self.frozen.anchored, critic=case.source)
        )
        return case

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
        self, formulation: Chosen, options: Options, keep_all: bool = False
    ) -> Built[CriticPoint]:
        return exact_mip.formulate(self.source, formulation, options, keep_all=keep_all)

    def with_parameters(self, built: Built[CriticPoint], moved: set[str]) -> "ExactCase":
        return ExactCase(self._at_radii(built, moved))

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
