"""Algorithm 2 of "Sparse Offline Reinforcement Learning with Corruption Robustness"."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from pessopt.arrays import Array
from pessopt.logs.steps import CriticSettings, Regressions
from pessopt.policies.base import FeaturePolicy
from pessopt.policies.log_linear import LogLinearPolicy
from pessopt.problems.critic import CriticPoint, CriticProblem
from pessopt.problems.result import Result
from pessopt.solvers.critic import CriticSolution

Critic = Callable[[CriticProblem, CriticSolution | None], CriticSolution]  # with its last answer


@dataclass(frozen=True, eq=False)
class Iterate:
    """A policy, and its critic's verdict."""

    policy: FeaturePolicy
    result: Result[CriticPoint]
    coupling: str | None


def advantage_scale(data: Regressions, weights: Array) -> float:
    """The root mean square of how far these values differ between a state's actions."""
    spreads = [states.scores(w).var(axis=1) for states, w in zip(data.states, weights, strict=True)]
    return float(np.sqrt(np.column_stack(spreads)[data.present].mean()))


def actor_critic(
    data: Regressions,
    policy: LogLinearPolicy,
    settings: CriticSettings,
    critic: Critic,
    step_sizes: Sequence[float],
    normalise: bool,
) -> Iterator[Iterate]:
    """Yield `policy` and one more for each step size: v ← v + η·w, with w the critic's weights.

    With `normalise`, η is in units of the critic's `advantage_scale`. A critic with no point, or
    one that was interrupted, ends the run.
    """
    solution = None
    for step_size in (*step_sizes, 0.0):
        solution = critic(data.critic(policy.rule, settings), solution)
        yield Iterate(policy, solution.result, solution.coupling)
        if solution.result.point is None or solution.result.interrupted:
            return
        learned = solution.result.point.weights
        if normalise:
            # Below a thousandth of the reward range, a difference may be the ridge's own doing.
            step_size /= max(advantage_scale(data, learned), 1e-3)
        weights = policy.weights.copy()
        weights[: data.horizon] += step_size * learned
        policy = replace(policy, weights=weights)
