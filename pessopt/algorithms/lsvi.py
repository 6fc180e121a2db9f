"""Sparse robust least-squares value iteration: Algorithm 1 of the first paper."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from pessopt.arrays import Array, Mask
from pessopt.clock import Clock
from pessopt.errors import require_choice
from pessopt.logs.states import States
from pessopt.logs.steps import CriticSettings, Regressions
from pessopt.policies.greedy import GreedyPolicy, lower_q
from pessopt.problems.bonus import READINGS, Bonus
from pessopt.problems.regression import Fit, RegressionProblem
from pessopt.problems.result import Result
from pessopt.progress import progress
from pessopt.solvers.options import Options
from pessopt.solvers.regression.solve import solve_regression

BONUSES = ("none", *READINGS)
QFunction = Callable[[States], Array]  # to (m, A), with −∞ for the actions that are not allowed


@dataclass(frozen=True, eq=False)
class LsviResult:
    policy: GreedyPolicy
    value: float  # the clipped Q's value at the start; without a bonus it is no lower bound
    problems: tuple[RegressionProblem, ...]  # first step first
    fits: tuple[Result[Fit], ...]

    @property
    def interrupted(self) -> bool:
        return any(fit.interrupted for fit in self.fits)


def lsvi(
    regressions: Regressions,
    settings: CriticSettings,
    options: Options,
    bonus: str = "none",
    reward_range: tuple[float, float] = (0.0, 1.0),
    allowed: Mask | None = None,
) -> LsviResult:
    """Fit one Q-function for each step, last first. `settings.alpha` scales the bonus.

    `allowed` is (H, A); by default it holds the actions that the log takes at each step. The time
    limit covers all the regressions, and after Ctrl-C the remaining ones are only brief.
    """
    require_choice("`bonus`", bonus, BONUSES)
    log, horizon, clock = regressions.log, regressions.horizon, Clock(options.time_limit)
    permitted = logged_actions(regressions) if allowed is None else allowed[:horizon]
    weights = np.zeros((horizon, log.n_features))
    bonuses: list[Bonus | None] = [None] * horizon
    problems, fits = [], []

    def fit_step(h: int, targets: Array) -> QFunction:
        nonlocal options, clock
        Z = regressions.Z[h]
        problem = RegressionProblem(
            Z,
            targets,
            settings.sparsity,
            settings.trim,
            settings.ridge,
            settings.l1[h],
            labels=regressions.labels,
        )
        if options.time_limit is not None:
            options = replace(options, time_limit=clock.remaining / (h + 1))
        fit = solve_regression(problem, options)
        if fit.interrupted:
            options, clock = replace(options, time_limit=0.0), Clock(0.0)
        problems.append(problem)
        fits.append(fit)
        if fit.point is not None:
            weights[h] = fit.point.weights
        if bonus != "none":
            bonuses[h] = Bonus.of(Z, settings.floor, settings.alpha[h], settings.sparsity, bonus)
        return lambda states: lower_q(states, weights[h], bonuses[h], permitted[h])

    value = iterate_values(regressions, fit_step, reward_range)
    policy = GreedyPolicy(log.encoder, weights, tuple(bonuses), permitted)
    return LsviResult(policy, value, tuple(problems[::-1]), tuple(fits[::-1]))


def iterate_values(
    regressions: Regressions,
    fit_step: Callable[[int, Array], QFunction],
    reward_range: tuple[float, float],
) -> float:
    """Fit each step to its reward plus the next state's best Q. Returns the value at the start."""
    log, horizon = regressions.log, regressions.horizon
    low, high = reward_range
    future = np.zeros(log.n_episodes)
    with progress("LSVI", horizon) as task:
        for h in reversed(range(horizon)):
            q, steps_left = fit_step(h, regressions.rewards[:, h] + future), horizon - h
            values = q(regressions.states[h] if h or log.start is None else log.start).max(axis=1)
            # An episode may end after one step, or last for all that are left.
            values = values.clip(min(low, low * steps_left), max(high, high * steps_left))
            if h:
                future = values * regressions.continues[:, h - 1]
            task.update(steps_left)
    return float(np.mean(values[regressions.kept] if log.start is None else values))


def logged_actions(regressions: Regressions) -> Mask:
    """Every action, at a step that no episode reaches."""
    taken = regressions.log.action_counts(regressions.present) > 0
    allowed: Mask = taken | ~taken.any(axis=1, keepdims=True)
    return allowed
