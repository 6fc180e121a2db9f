"""The three problems that can be compared: how each is relaxed, rounded and solved."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from pessopt.arrays import Array, Index
from pessopt.clock import Clock
from pessopt.errors import require
from pessopt.models.critic.bounds import no_bounds, tight_bounds
from pessopt.models.formulations import MAX_HULL_VARIABLES
from pessopt.models.sparsity import choose, support_count
from pessopt.problems.critic import AnchoredCritic, CriticPoint, CriticProblem
from pessopt.problems.matrix import Matrix
from pessopt.problems.regression import Fit, RegressionProblem
from pessopt.problems.result import Result
from pessopt.solvers.certify import Claim, certify
from pessopt.solvers.critic import solve_anchored
from pessopt.solvers.critic.anchored.freeze import plain_point
from pessopt.solvers.critic.anchored.refit import solve_supports
from pessopt.solvers.critic.exact import mip as bilevel
from pessopt.solvers.critic.exact.solve import solve_exact
from pessopt.solvers.options import Options
from pessopt.solvers.regression import mip as regression
from pessopt.solvers.regression.refit import refit
from pessopt.solvers.regression.solve import solve_regression
from pessopt.solvers.relaxations.continuous import (
    Relaxed,
    drop_nonconvex_cuts,
    formulation_of,
    relax_anchored,
    relax_model,
)

# Building a model cannot be cut short, so one that would outlast the row's time is not begun.
_COEFFICIENTS_A_SECOND = 200_000
_HULL_VARIABLES_A_SECOND = 10_000


class Case(ABC):
    @abstractmethod
    def solve(self, options: Options) -> Result[Any]: ...

    @abstractmethod
    def relax(self, relaxation: str, clock: Clock) -> Relaxed: ...

    @abstractmethod
    def rounded(self, weights: Array) -> Result[Any]:
        """The best point on the features that matter most to these dense weights."""

    @abstractmethod
    def tolerance(self, objective: float) -> float: ...


@dataclass(frozen=True)
class RegressionCase(Case):
    problem: RegressionProblem

    def solve(self, options: Options) -> Result[Fit]:
        return solve_regression(self.problem, options)

    def relax(self, relaxation: str, clock: Clock) -> Relaxed:
        problem, (n, d) = self.problem, self.problem.X.shape
        per_support = 2 * (n * bool(problem.trim) + problem.sparsity + 2)
        coefficients = n * d + (n + d) ** 2 * (relaxation == "conic")
        _require_time(relaxation, coefficients, _supports(d, problem.sparsity) * per_support, clock)
        model = regression.build(problem, formulation_of(relaxation))
        relaxed = relax_model(model, [model.w], clock)
        # No cost is negative, and what is left of a zero is the solver's rounding.
        nothing = relaxed.bound is not None and relaxed.bound < 1e-8 * model.unit
        return replace(relaxed, bound=0.0, vacuous=True) if nothing else relaxed

    def rounded(self, weights: Array) -> Result[Fit]:
        problem, kept = self.problem, np.zeros_like(weights[0])
        support = _largest(weights[0], problem.X, 0.0, problem.sparsity, problem.intercept)
        kept[support] = weights[0, support]
        level = float(np.median(problem.y - problem.X.times(kept))) * problem.intercept
        claim = Claim("rounding", Fit(kept, level))
        return certify(problem, claim, Clock(), partial(refit, problem))

    def tolerance(self, objective: float) -> float:
        return self.problem.tolerance(objective)


@dataclass(frozen=True)
class AnchoredCase(Case):
    anchored: AnchoredCritic

    def solve(self, options: Options) -> Result[CriticPoint]:
        return solve_anchored(self.anchored, options)

    def relax(self, relaxation: str, clock: Clock) -> Relaxed:
        anchored, critic = self.anchored, self.anchored.critic
        if relaxation != "l1":
            _require_time_for_critic(critic, relaxation, 0, clock)
        if relaxation == "hull":  # the bounds may force features in, which leaves fewer supports
            bounds = tight_bounds(anchored, [step.weights for step in no_bounds(anchored)])
            supports = sum(support_count(step.weights, critic.sparsity) for step in bounds)
            _require_time_for_critic(critic, relaxation, supports, clock)
        return relax_anchored(anchored, relaxation, clock)

    def rounded(self, weights: Array) -> Result[CriticPoint]:
        """While the supports hold no point, one more step goes back to its centre's own."""
        anchored, clock = self.anchored, Clock()
        supports, own = (
            _supports_of(anchored.critic, weights),
            [a.support for a in anchored.anchors],
        )
        tries = (supports[:h] + own[h:] for h in range(len(own), -1, -1))
        found = next(filter(None, (solve_supports(anchored, s) for s in tries)), None)
        point = plain_point(anchored) if found is None else found.point
        return certify(anchored, Claim("rounding", point), clock)

    def tolerance(self, objective: float) -> float:
        return self.anchored.tolerance(objective)


@dataclass
class ExactCase(Case):
    """Its relaxations keep the choice among candidate patterns, but not that the oracle agrees."""

    problem: CriticProblem
    _charted: bool = field(default=False, init=False)
    _model: Any = field(default=None, init=False)

    def solve(self, options: Options) -> Result[CriticPoint]:
        result = solve_exact(self.problem, options)
        self._charted |= result.bound is not None
        return result

    def relax(self, relaxation: str, clock: Clock) -> Relaxed:
        require(self._charted, "the search did not list the candidate patterns; raise `time_limit`")
        supports = self.problem.horizon * _supports(self.problem.shape[1], self.problem.sparsity)
        _require_time_for_critic(self.problem, relaxation, supports, clock)
        self._model = model = bilevel.build(self.problem, formulation_of(relaxation))
        drop_nonconvex_cuts(model)
        return relax_model(model, [step.w for step in model.step.values()], clock)

    def rounded(self, weights: Array) -> Result[CriticPoint]:
        supports = _supports_of(self.problem, weights)
        for step, support in zip(self._model.step.values(), supports, strict=True):
            choose(step.w, support)
            step.w.x.set_values(dict.fromkeys(step.w.J, 1.0), skip_validation=True)
        return replace(bilevel.read_point(self.problem, self._model), solver="rounding")

    def tolerance(self, objective: float) -> float:
        return self.problem.tolerance(objective)


def _largest(w: Array, X: Matrix, floor: float, count: int, centred: bool = False) -> Index:
    """The features whose terms are largest, whatever their units."""
    share = np.full(X.shape[0], 1 / X.shape[0])
    spread = X.squared_norms(share) - centred * X.correlate(share) ** 2 + floor
    return np.sort(np.argsort(-(w**2) * spread, kind="stable")[:count])


def _supports_of(problem: CriticProblem, weights: Array) -> list[Index]:
    pairs = zip(weights, problem.steps, strict=True)
    return [_largest(w, step.Z, problem.floor, problem.sparsity) for w, step in pairs]


def _supports(d: int, sparsity: int) -> int:
    return sum(math.comb(d, k) for k in range(sparsity + 1))


def _require_time_for_critic(
    problem: CriticProblem, relaxation: str, supports: int, clock: Clock
) -> None:
    d, s, horizon = problem.shape[1], problem.sparsity, problem.horizon
    _require_time(relaxation, horizon * d * d // 2, supports * (4 * s + 1), clock)


def _require_time(relaxation: str, coefficients: int, hull_variables: int, clock: Clock) -> None:
    seconds = coefficients / _COEFFICIENTS_A_SECOND
    if relaxation == "hull":
        require(
            hull_variables <= MAX_HULL_VARIABLES,
            f"the hull over supports needs more than the limit of {MAX_HULL_VARIABLES:,} variables",
        )
        seconds += hull_variables / _HULL_VARIABLES_A_SECOND
    require(
        seconds <= max(clock.remaining, 0.5),
        f"its model takes about {seconds:.2g} s to build; raise `time_limit`",
    )
