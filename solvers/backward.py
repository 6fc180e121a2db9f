"""The backward pass that every critic and value iteration share: one regression for each step."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from pessopt.arrays import Array, Index
from pessopt.clock import Clock
from pessopt.problems.critic import CriticPoint
from pessopt.problems.regression import Fit, RegressionProblem
from pessopt.problems.result import Result
from pessopt.solvers.options import Options
from pessopt.solvers.regression.solve import solve_regression

StepOracle = Callable[[int, RegressionProblem], Result[Fit]]  # answers step h's regression


@dataclass(frozen=True, eq=False)
class Backup:
    """One step of a backward pass."""

    regression: RegressionProblem
    result: Result[Fit]  # the oracle's answer
    fit: Fit  # its point, or zero if it has none
    weights: Array  # what the step before was given

    @property
    def trimmed(self) -> Index:
        return self.regression.trimmed(self.fit)


def backward_pass(
    horizon: int,
    regression: Callable[[int, Array | None], RegressionProblem],
    oracle: StepOracle,
    choose: Callable[[int, Fit], Array] = lambda _, fit: fit.weights,
) -> tuple[Backup, ...]:
    """Fit the steps from the last to the first, and return them first step first.

    Step h solves `regression(h, w_next)`, with None for `w_next` at the last step. Its own weights
    are `choose(h, fit)`: by default the fit itself, with no pessimism.
    """
    backups: list[Backup] = []
    for h in reversed(range(horizon)):
        problem = regression(h, backups[-1].weights if backups else None)
        result = oracle(h, problem)
        fit = result.point or Fit(np.zeros(problem.X.shape[1]))
        backups.append(Backup(problem, result, fit, choose(h, fit)))
    return tuple(reversed(backups))


def point_from(backups: Sequence[Backup]) -> CriticPoint:
    """A critic's point, with the fits as its centres."""
    weights = np.array([backup.weights for backup in backups])
    centres = np.array([backup.fit.weights for backup in backups])
    return CriticPoint(weights, centres, tuple(backup.trimmed for backup in backups))


def step_oracle(
    options: Options, start: Callable[[int], Fit | None] = lambda _: None
) -> StepOracle:
    """The oracle that `options` names, for one pass. The steps still to fit share the time left."""
    clock = Clock(options.time_limit)

    def solve(h: int, problem: RegressionProblem) -> Result[Fit]:
        share = None if options.time_limit is None else clock.remaining / (h + 1)
        return solve_regression(problem, replace(options, time_limit=share), start(h))

    return solve
