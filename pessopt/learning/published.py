"""The first paper's two algorithms on its own problems, for `preset`, `solver` and their like."""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from pessopt.algorithms.actor_critic import Verdict, actor_critic
from pessopt.algorithms.lsvi import lsvi
from pessopt.arrays import Array, Mask
from pessopt.clock import Clock
from pessopt.learning import calibration
from pessopt.learning.basis import Basis
from pessopt.learning.experience import Scale
from pessopt.learning.proposal import Proposal, largest_first, until
from pessopt.learning.recipe import Recipe
from pessopt.logs.steps import CriticSettings, Regressions
from pessopt.policies.base import FeaturePolicy
from pessopt.policies.log_linear import LogLinearPolicy, MixturePolicy
from pessopt.policies.privacy import anonymous_factor
from pessopt.problems.bonus import Bonus
from pessopt.problems.critic import CriticProblem
from pessopt.solvers.backward import step_oracle
from pessopt.solvers.critic import CriticSolution, solve_critic
from pessopt.solvers.options import Options

_ITERATIONS = 8
_FIRST_STEP, _LAST_STEP = 0.25, 16.0  # from a nudge to nearly greedy, in units of the advantages
# With a single start state, every support fits the first step alike, and only the ridge tells them
# apart. A row's worth proves that in a second; a hundredth of it takes minutes.
_RIDGE_ROWS = 1.0
_PROVABLE_SUPPORTS = 2e5  # over all steps; with more, `auto` does not try for proofs


@dataclass(frozen=True, eq=False)
class PublishedLearner:
    basis: Basis
    recipe: Recipe
    scale: Scale
    data: Regressions
    settings: CriticSettings
    step_sizes: list[float]
    normalise: bool  # the step sizes are in units of the critic's spread between actions
    uniform_coverage: bool

    @classmethod
    def of(cls, basis: Basis, recipe: Recipe, episodes: Mask, clock: Clock) -> "PublishedLearner":
        """With the settings that are left open taken from the preset, on these episodes."""
        study, log, seed = basis.study, basis.study.log, recipe.options.seed
        scale = Scale.of(study, episodes, shiftable=calibration.has_constant(log))
        data = Regressions(log, scale.scaled(log.rewards))
        clean, eps = data.restricted(episodes & ~study.left_out), study.corruption
        sparsity = recipe.sparsity or calibration.cross_validate_sparsity(clean, seed, clock)
        count, step_size, uniform_coverage = recipe.iterations, recipe.step_size, False
        if recipe.preset == "paper":
            oracle = recipe.options.estimator
            theorem = calibration.theorem(
                data, oracle, sparsity, eps, recipe.ridge, recipe.l1, recipe.delta
            )
            settings, uniform_coverage = theorem.settings, theorem.uniform_coverage
            count, step_size = count or theorem.iterations, step_size or theorem.step_size
        else:
            settings = calibration.plain_settings(
                data, sparsity, eps, recipe.ridge, recipe.l1, _RIDGE_ROWS
            )
            regulariser = max(settings.regulariser, 1 / log.n_episodes)
            settings = replace(settings, regulariser=regulariser)
            if recipe.screen:
                data, settings = data.restricted(~study.left_out), replace(settings, trim=0)
            if recipe.alpha is None:
                logger = basis.imitate(episodes).rule
                settings = calibration.calibrate_radii(
                    data.restricted(episodes), logger, settings, seed
                )
        if recipe.alpha is not None:
            settings = calibration.with_radii(settings, recipe.alpha, log.horizon)
        moves = 0 if recipe.algorithm == "lsvi" else (count or _ITERATIONS) - 1
        growing = np.geomspace(_LAST_STEP, _FIRST_STEP, moves)[::-1].tolist()
        sizes = growing if step_size is None else [step_size] * moves
        return cls(basis, recipe, scale, data, settings, sizes, step_size is None, uniform_coverage)

    def __call__(self, episodes: Mask, clock: Clock, trial: bool) -> Proposal:
        """A trial run proves nothing."""
        options, data = self.recipe.options, self.data.restricted(episodes)
        supports = data.horizon * math.comb(data.log.n_features, self.settings.sparsity)
        hopeless = (
            options.solver == "auto" and not options.formulation and supports > _PROVABLE_SUPPORTS
        )
        if trial or hopeless:
            options = Options(
                "heuristic", seed=options.seed, oracle=options.oracle, threads=options.threads
            )
        if self.recipe.algorithm == "lsvi":
            return self._lsvi(data, _within(options, clock))
        return self._actor_critic(data, options, clock, None if trial else self.recipe.coupling)

    def _actor_critic(
        self, data: Regressions, options: Options, clock: Clock, coupling: str | None
    ) -> Proposal:
        count = len(self.step_sizes) + 1
        actor = self.basis.imitate(data.kept)
        if not self.recipe.guarded:
            actor = replace(actor.without_preferences(), offered=np.ones_like(actor.offered[:1]))
        policy, solutions = partial(_with_weights, actor), list[CriticSolution]()

        def critic(v: Array) -> Verdict:
            problem = data.critic(policy(v).rule, self.settings)
            share = _within(options, clock, count - len(solutions))
            solutions.append(
                self._solve(problem, share, coupling, solutions[-1] if solutions else None)
            )
            result = solutions[-1].result
            return Verdict(
                None if result.point is None else result.point.weights,
                None
                if result.objective is None
                else self.scale.value(result.objective, data.horizon),
                result.status,
                None if result.gap is None else result.gap * self.scale.unit,
                solutions[-1].coupling,
                result.message,
            )

        def step_size(t: int, weights: Array) -> float:
            # Below a thousandth of the reward range, a difference may be the ridge's own doing.
            return self.step_sizes[t] / (max(_spread(data, weights), 1e-3) if self.normalise else 1)

        start = np.zeros((data.horizon, data.log.n_features))
        iterates, verdicts = until(clock, count, actor_critic(critic, start, step_size))
        values = [verdict.value for verdict in verdicts if verdict.value is not None]
        stopped = len(values) < count
        if not values:
            return self._proposal(None, "iterate", verdicts, 0, stopped)
        if self.recipe.mixture:
            mixture = MixturePolicy([policy(v) for v in iterates[: len(values)]])
            return self._proposal(mixture, "mixture", verdicts, len(values) - 1, stopped)
        best = int(np.argmax(values))
        return self._proposal(policy(iterates[best]), "iterate", verdicts, best, stopped)

    def _solve(
        self,
        problem: CriticProblem,
        options: Options,
        coupling: str | None,
        last: CriticSolution | None,
    ) -> CriticSolution:
        if self.recipe.relaxation is not None:
            from pessopt.solvers.relaxations.critic import solve_relaxed_critic

            return solve_relaxed_critic(problem, self.recipe.relaxation, options, last)
        if self.uniform_coverage:
            from pessopt.solvers.critic.uniform import solve_uniform_critic

            return solve_uniform_critic(problem, options, last)
        coupling = coupling or ("anchored" if options.estimator.exact else None)
        return solve_critic(problem, options, coupling, last, check_consistency=False)

    def _lsvi(self, data: Regressions, options: Options) -> Proposal:
        settings, reading, bonuses = self.settings, self.recipe.bonus, []
        for h, Z in enumerate(data.Z if reading != "none" else ()):
            bonus = Bonus.of(Z, settings.regulariser, settings.alpha[h], settings.sparsity, reading)
            factor = anonymous_factor(bonus.factor, int(data.present[:, h].sum()))
            bonuses.append(replace(bonus, factor=factor))
        found = lsvi(
            data, settings, step_oracle(options), bonuses, (self.scale.low, self.scale.high)
        )
        proved = all(backup.result.status == "optimal" for backup in found.backups)
        value = self.scale.value(found.value, data.horizon)
        verdict = Verdict(found.policy.weights, value, "optimal" if proved else "feasible")
        return self._proposal(found.policy, "iterate", [verdict], 0, False)

    def _proposal(
        self,
        policy: FeaturePolicy | None,
        origin: str,
        verdicts: list[Verdict],
        chosen: int,
        stopped: bool,
    ) -> Proposal:
        settings = {
            "sparsity": self.settings.sparsity,
            "trim": self.settings.trim,
            "ridge": self.settings.ridge,
            "alpha": list(self.settings.alpha),
            "l1": list(self.settings.l1),
            "step_sizes": self.step_sizes,
            "discount": None,
        }
        support = largest_first(verdicts[chosen].weights, self.data.log.names)
        return Proposal(policy, origin, verdicts, chosen, support, settings, stopped)


def _within(options: Options, clock: Clock, calls: int = 1) -> Options:
    """With an even share of the time that is left for so many calls."""
    return replace(options, time_limit=clock.remaining / calls if clock.limit < math.inf else None)


def _with_weights(actor: LogLinearPolicy, v: Array) -> LogLinearPolicy:
    """A table's first block of features is the same for every action, so it sways no choice."""
    return replace(actor, weights=v[:, v.shape[1] - len(actor.imitation) :])


def _spread(data: Regressions, weights: Array) -> float:
    """The root mean square of how far these values differ between a state's actions."""
    spreads = [states.scores(w).var(axis=1) for states, w in zip(data.states, weights, strict=True)]
    return math.sqrt(np.column_stack(spreads)[data.present].sum() / max(data.present.sum(), 1))
