"""What learning and evaluation both need from a log, worked out once."""

from dataclasses import dataclass, replace

import numpy as np

from pessopt.arrays import Array
from pessopt.errors import require
from pessopt.evaluation.bound import Bound, Evaluator
from pessopt.evaluation.novelty import array_evidence, strange_starts
from pessopt.evaluation.propensity import count_propensities
from pessopt.learning import calibration, rewards
from pessopt.learning.behaviour import clone_behaviour
from pessopt.learning.recipe import Recipe
from pessopt.learning.rewards import RewardScale
from pessopt.learning.screening import Screening, screen
from pessopt.logs.log import Log
from pessopt.logs.steps import CriticSettings, Regressions, uniform
from pessopt.policies.log_linear import LogLinearPolicy
from pessopt.problems.regression import poisoned_count
from pessopt.progress import progress


@dataclass(frozen=True, eq=False)
class Study:
    scale: RewardScale
    range_estimated: bool
    everything: Regressions  # scaled rewards, on the steps that carry evidence
    screening: Screening
    residuals: Array  # (N, H): each reward less the one expected, in the user's units
    clean: Regressions  # without the episodes that screening left out
    settings: CriticSettings  # for `clean`: no trimming, and no pessimism yet
    behaviour: LogLinearPolicy
    evaluator: Evaluator

    @property
    def log(self) -> Log:
        return self.everything.log

    def value(self, scaled_return: float) -> float:
        """In the user's units."""
        return self.scale.value(scaled_return)

    @property
    def logged_value(self) -> float | None:
        """The kept episodes' mean return, where it is comparable with a policy's value."""
        log, kept = self.log, ~self.screening.suspect
        if log.start is not None or (log.usable != log.observed)[kept].any():
            return None
        return float(log.rewards[kept].sum(axis=1).mean())

    def trails_logger(self, bound: Bound) -> bool:
        """The policy is worse than the logger, beyond doubt."""
        most = self.value(bound.estimate + bound.sampling_margin)
        return bound.judged and self.logged_value is not None and most < self.logged_value


def _steps_with_evidence(log: Log, trim: int) -> int:
    """Where at most 2K episodes reach a step, the poisoned ones could be half of them."""
    steps = int((log.usable.sum(axis=0) > 2 * trim).sum())
    require(
        steps > 0,
        f"only {log.usable[:, 0].sum()} episodes show what follows their first step, and {trim} "
        "may be poisoned; log more, lower `corruption`, or give `horizon=1`",
    )
    return steps


def _scaled_rewards(log: Log, scale: RewardScale, steps: int) -> Array:
    """An episode that goes on past the evidence earns the lowest value from there."""
    scaled = scale.scaled(log.rewards[:, :steps])
    if steps < scale.horizon:
        scaled[:, -1] += log.observed[:, steps] * scale.limits[0] * (scale.horizon - steps)
    return scaled


def study_log(log: Log, recipe: Recipe, seed: int) -> Study:
    """Screen the episodes, then take the reward range, s and the behaviour from those left."""
    sparsity, given = recipe.sparsity, recipe.reward_range
    trim = poisoned_count(recipe.corruption, log.n_episodes)
    steps = _steps_with_evidence(log, trim)
    possible = np.ones(log.n_episodes, bool)
    if given is not None:
        possible = rewards.in_given_range(log, given, trim)
    with progress("Screening episodes", 4) as task:
        guess = rewards.trimmed_scale(log, trim)
        data = Regressions(log, guess.scaled(log.rewards[:, :steps]))
        pilot = min(sparsity or calibration.pilot_sparsity(data), log.n_features)
        settings = calibration.plain_settings(data, pilot, recipe.corruption)
        screening = screen(data, settings, possible, seed)
        task.update(1)
        scale = rewards.honest_scale(log, ~screening.suspect, given)
        data = data.with_rewards(_scaled_rewards(log, scale, steps))
        clean, hidden = data.restricted(~screening.suspect), trim - int(screening.suspect.sum())
        behaviour = clone_behaviour(clean, hidden)
        task.update(2)
        settings = replace(settings, trim=0)
        if sparsity is None:
            chosen = calibration.cross_validate_sparsity(clean, uniform, settings, seed)
            settings = replace(settings, sparsity=min(chosen, log.n_features))
        task.update(3)
        credible = scale.holds(log)
        if given is None:
            credible |= rewards.lone_losses(log, scale)[1]
        evaluator = Evaluator(
            data.restricted(credible & np.isfinite(screening.scores)),
            screening.suspect,
            trim,
            scale,
            count_propensities(clean, behaviour.habits),
            array_evidence(clean, hidden) if isinstance(log.features, np.ndarray) else None,
            None if log.start is None else strange_starts(clean),
        )
    residuals = screening.residuals * guess.unit
    learnable = data.restricted(~screening.left_out)
    return Study(
        scale, given is None, data, screening, residuals, learnable, settings, behaviour, evaluator
    )
