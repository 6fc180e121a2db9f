"""Algorithm 1 of "Sparse Offline Reinforcement Learning with Corruption Robustness"."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pessopt.arrays import Array
from pessopt.logs.states import States
from pessopt.logs.steps import CriticSettings, Regressions
from pessopt.policies.greedy import GreedyPolicy, lower_q
from pessopt.problems.bonus import Bonus
from pessopt.problems.regression import RegressionProblem
from pessopt.solvers.backward import Backup, StepOracle, backward_pass


@dataclass(frozen=True, eq=False)
class LsviResult:
    policy: GreedyPolicy
    value: float  # the clipped Q's value at the start; without a bonus it is no lower bound
    backups: tuple[Backup, ...]  # first step first


def lsvi(
    data: Regressions,
    settings: CriticSettings,
    oracle: StepOracle,
    bonuses: Sequence[Bonus | None] = (),
    reward_range: tuple[float, float] = (0.0, 1.0),
) -> LsviResult:
    """Least-squares value iteration: from the last step to the first,

        w_h = oracle(Z_h, r_h + V_{h+1}),    V_h(x) = clip(maxₐ φ(x, a)·w_h − Γ_h(x, a)),

    over the actions that the log takes at step h. Γ_h is `bonuses[h]`, and by default 0.
    """
    bonuses, offered = tuple(bonuses or [None] * data.horizon), data.logged_actions

    def values(h: int, w: Array, states: States) -> Array:
        return clipped(lower_q(states, w, bonuses[h], offered[h]), data.horizon - h, reward_range)

    def regression(h: int, w_next: Array | None) -> RegressionProblem:
        y = data.rewards[:, h].copy()
        if w_next is not None:
            y += values(h + 1, w_next, data.states[h + 1]) * data.continues[:, h]
        s, K, ridge = settings.sparsity, settings.trim, settings.ridge
        return RegressionProblem(data.Z[h], y, s, K, ridge, settings.l1[h], labels=data.labels)

    backups = backward_pass(data.horizon, regression, oracle)
    weights = np.array([backup.weights for backup in backups])
    first = values(0, weights[0], data.log.start or data.states[0])
    value = float(np.mean(first if data.log.start else first[data.kept]))
    return LsviResult(GreedyPolicy(data.log.encoder, weights, bonuses, offered), value, backups)


def clipped(q: Array, steps_left: int, reward_range: tuple[float, float]) -> Array:
    """Each state's best Q, within what an episode can earn in one step or in all that are left."""
    low, high = reward_range
    return np.asarray(q.max(axis=1).clip(min(low, low * steps_left), max(high, high * steps_left)))
