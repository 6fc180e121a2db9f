"""What learning and evaluation both need from a log, worked out once."""

from dataclasses import dataclass, replace

import numpy as np

from pessopt.algorithms import calibration, rewards
from pessopt.algorithms.behaviour import clone_behaviour
from pessopt.algorithms.evaluation import Evaluator
from pessopt.algorithms.propensity import count_propensities
from pessopt.algorithms.recipe import Recipe
from pessopt.algorithms.rewards import RewardScale
from pessopt.algorithms.screening import Screening, screen
from pessopt.arrays import Array
from pessopt.errors import require
from pessopt.logs.log import Log
from pessopt.logs.steps import CriticSettings, Regressions, uniform
from pessopt.policies.log_linear import LogLinearPolicy
from pessopt.progress import progress


@dataclass(frozen=True, eq=False)
class Study:
    scale: RewardScale
    everything: Regressions  # scaled rewards, on the steps that carry evidence
    screening: Screening
    residuals: Array  # (N, H): each reward less the one expected, in the user's units
    clean: Regressions  # without the suspects
    settings: CriticSettings  # for `clean`: no trimming, and no pessimism yet
    behaviour: LogLinearPolicy
    evaluator: Evaluator

    @property
    def log(self) -> Log:
        return self.everything.log

    def value(self, scaled_return: float) -> float:
        """In the user's units."""
        return self.scale.value(scaled_return, self.log.horizon)


def _steps_with_evidence(log: Log, trim: int) -> int:
    """Where at most 2K episodes reach a step, the poisoned ones could be half of them."""
    steps = int((log.usable.sum(axis=0) > 2 * trim).sum())
    require(
        steps > 0,
        f"only {log.usable[:, 0].sum()} episodes show what follows their first step, and {trim} "
        "may be poisoned; log more, lower --corruption, or give --horizon 1",
    )
    return steps


def _scaled_rewards(log: Log, scale: RewardScale, steps: int) -> Array:
    """An episode that goes on past the evidence earns the lowest value from there."""
    scaled = scale.scaled(log.rewards[:, :steps]).clip(-1e100, 1e100)
    if steps < log.horizon:
        scaled[:, -1] += log.observed[:, steps] * scale.limits[0] * (log.horizon - steps)
    return scaled


def study_log(log: Log, recipe: Recipe, seed: int) -> Study:
    """Screen the episodes, then take the reward range, s and the behaviour from those left."""
    corruption, sparsity, reward_range = recipe.corruption, recipe.sparsity, recipe.reward_range
    trim = calibration.poisoned_count(corruption, log.n_episodes)
    steps = _steps_with_evidence(log, trim)
    possible = np.ones(log.n_episodes, bool)
    if reward_range is None:
        scale = rewards.trimmed_scale(log, trim)
    else:
        scale = rewards.given_scale(log, reward_range, trim)
        possible = scale.holds(log)
    with progress("Screening episodes", 4) as task:
        data = Regressions(log, _scaled_rewards(log, scale, steps))
        pilot = calibration.pilot_sparsity(data) if sparsity is None else sparsity
        settings = calibration.plain_settings(data, pilot, corruption)
        screening = screen(data, settings, possible, seed)
        residuals = screening.residuals * scale.unit
        task.update(1)
        if reward_range is None:
            scale = rewards.observed_scale(log, ~screening.suspect)
            data = data.with_rewards(_scaled_rewards(log, scale, steps))
        clean = data.restricted(~screening.suspect)
        behaviour = clone_behaviour(clean, hidden=trim - int(screening.suspect.sum()))
        task.update(2)
        settings = replace(settings, trim=0)
        if sparsity is None:
            chosen = calibration.cross_validate_sparsity(clean, uniform, settings, seed)
            settings = replace(settings, sparsity=chosen)
        task.update(3)
        propensities = count_propensities(clean, behaviour.habits)
    credible = scale.holds(log)
    if reward_range is None:
        credible |= rewards.possible_disasters(log, scale)
    evaluator = Evaluator(
        data.restricted(credible & np.isfinite(screening.scores)),
        propensities,
        screening.suspect,
        trim,
        scale.limits,
    )
    return Study(scale, data, screening, residuals, clean, settings, behaviour, evaluator)
