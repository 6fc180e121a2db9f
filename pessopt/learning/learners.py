"""A recipe as a learner that can be run on the whole log, and again on parts of it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from pessopt.algorithms.actor_critic import Iterate, actor_critic
from pessopt.algorithms.lsvi import lsvi
from pessopt.clock import Clock
from pessopt.learning import calibration
from pessopt.learning.recipe import Recipe
from pessopt.learning.study import Study
from pessopt.logs.steps import CriticSettings, Regressions
from pessopt.policies.log_linear import LogLinearPolicy
from pessopt.problems.critic import CriticPoint, CriticProblem
from pessopt.problems.result import Result
from pessopt.solvers.critic import CriticSolution, solve_critic
from pessopt.solvers.options import Options

_ITERATIONS = 8
_FIRST_STEP, _LAST_STEP = 0.25, 16.0  # from a nudge to nearly greedy, in units of the advantages
_PROVABLE_SUPPORTS = 2e5  # over all steps; with more, `auto` does not try for proofs


@dataclass(frozen=True, eq=False)
class Learner:
    recipe: Recipe
    data: Regressions
    settings: CriticSettings
    step_sizes: tuple[float, ...]
    normalise: bool
    uniform_coverage: bool
    limits: tuple[float, float]  # of one step's scaled reward

    @classmethod
    def of(cls, study: Study, recipe: Recipe, options: Options) -> "Learner":
        sparsity, eps, ridge, l1 = (
            study.settings.sparsity,
            recipe.corruption,
            recipe.ridge,
            recipe.l1,
        )
        data, count, step_size = study.everything, recipe.iterations, recipe.step_size
        uniform_coverage = False
        if recipe.preset == "paper":
            theorem = calibration.theorem(
                data, options.oracle, sparsity, eps, ridge, l1, recipe.delta
            )
            settings, uniform_coverage = theorem.settings, theorem.uniform_coverage
            count, step_size = count or theorem.iterations, step_size or theorem.step_size
        else:
            settings = calibration.plain_settings(data, sparsity, eps, ridge, l1)
            settings = replace(settings, floor=max(settings.floor, 1 / len(data.rewards)))
            if recipe.screen:
                data, settings = study.clean, replace(settings, trim=0)
            if recipe.alpha is None:
                settings = calibration.calibrate_radii(
                    data, study.behaviour.rule, settings, options.seed
                )
        if recipe.alpha is not None:
            settings = calibration.with_radii(settings, recipe.alpha, study.log.horizon)
        moves = 0 if recipe.algorithm == "lsvi" else (count or _ITERATIONS) - 1
        growing = np.geomspace(_LAST_STEP, _FIRST_STEP, moves)[::-1].tolist()
        step_sizes = growing if step_size is None else [step_size] * moves
        return cls(
            recipe,
            data,
            settings,
            tuple(step_sizes),
            step_size is None,
            uniform_coverage,
            study.scale.limits,
        )

    def run(
        self, data: Regressions, behaviour: LogLinearPolicy, options: Options
    ) -> Iterator[Iterate]:
        """Every iterate, until the time limit. The first always finishes."""
        log = data.log
        supports = data.horizon * math.comb(log.n_features, self.settings.sparsity)
        if options.solver == "auto" and not options.formulation and supports > _PROVABLE_SUPPORTS:
            options = replace(options, solver="heuristic")
        if self.recipe.algorithm == "lsvi":
            yield self._lsvi(data, behaviour, options)
            return
        clock, calls_left = Clock(options.time_limit), len(self.step_sizes) + 1

        def critic(problem: CriticProblem, previous: CriticSolution | None) -> CriticSolution:
            share = None if options.time_limit is None else clock.remaining / calls_left
            return self._critic(problem, replace(options, time_limit=share), previous)

        if not self.recipe.guarded:
            blank = LogLinearPolicy.uniform(log.encoder, log.horizon)
            behaviour = behaviour if data.horizon < log.horizon else blank
        for iterate in actor_critic(
            data, behaviour, self.settings, critic, self.step_sizes, self.normalise
        ):
            yield iterate
            calls_left -= 1
            if clock.expired:
                return

    def _critic(
        self, problem: CriticProblem, options: Options, previous: CriticSolution | None
    ) -> CriticSolution:
        if self.recipe.relaxation is not None:
            from pessopt.solvers.relaxations import solve_relaxed_critic

            return solve_relaxed_critic(problem, self.recipe.relaxation, options, previous)
        if self.uniform_coverage:
            from pessopt.solvers.critic.uniform import solve_uniform_critic

            return solve_uniform_critic(problem, options, previous)
        coupling = self.recipe.coupling or ("anchored" if options.oracle == "srle2" else None)
        return solve_critic(problem, options, coupling, previous, check_consistency=False)

    def _lsvi(self, data: Regressions, behaviour: LogLinearPolicy, options: Options) -> Iterate:
        clock = Clock()
        found = lsvi(
            data,
            self.settings,
            options,
            self.recipe.bonus,
            self.limits,
            behaviour.allowed & ~behaviour.thin,
        )
        weights = found.policy.weights
        trimmed = tuple(np.arange(0) for _ in weights)
        proved = all(fit.status == "optimal" for fit in found.fits)
        result = Result(
            "optimal" if proved else "feasible",
            CriticPoint(weights, weights, trimmed),
            found.value,
            None,
            clock.elapsed,
            found.fits[0].solver,
            interrupted=found.interrupted,
        )
        later = behaviour if data.horizon < data.log.horizon else None
        return Iterate(replace(found.policy, later=later), result, None)
