"""Plain fitted evaluation, with which the defaults are calibrated."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pessopt.arrays import Array
from pessopt.logs.steps import CriticSettings, Regressions, Rule
from pessopt.problems.regression import Fit, RegressionProblem
from pessopt.solvers.options import Options
from pessopt.solvers.regression.solve import solve_regression


def quick_fit(problem: RegressionProblem, seed: int, start: Fit | None = None) -> Fit:
    result = solve_regression(problem, Options("heuristic", seed=seed), start)
    if result.interrupted:
        raise KeyboardInterrupt
    return result.point or Fit(np.zeros(problem.X.shape[1]))


@dataclass(frozen=True, eq=False)
class BackwardPass:
    fits: Sequence[Fit]
    targets: Array  # (N, H)
    residuals: Array  # (N, H); 0 where an episode is absent


def backward_pass(
    data: Regressions, policy: Rule, settings: CriticSettings, seed: int
) -> BackwardPass:
    """Fit each step's values of `policy`, last step first, with no pessimism."""
    critic = data.critic(policy, settings)
    fits: list[Fit] = []
    targets, residuals = np.zeros((2, *data.rewards.shape))
    for h in reversed(range(data.horizon)):
        problem = critic.regression(h, fits[0].weights if fits else None)
        fits.insert(0, quick_fit(problem, seed))
        targets[:, h], residuals[:, h] = problem.y, problem.residuals(fits[0])
    return BackwardPass(fits, targets, residuals)
