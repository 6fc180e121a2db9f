"""The critic's regressions for dynamics that do not depend on the step."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from functools import cache

import numpy as np

from pessopt.errors import require
from pessopt.evaluation.states import pick_repeated
from pessopt.learning import calibration
from pessopt.logs.log import Log
from pessopt.logs.rows import Rows
from pessopt.logs.steps import CriticSettings, Regressions, Rule
from pessopt.problems.critic import CriticProblem, Step
from pessopt.problems.labels import Labels
from pessopt.problems.matrix import Matrix
from pessopt.problems.regression import poisoned_count
from pessopt.solvers.critic.anchored.freeze import freeze
from pessopt.solvers.options import Options


class PooledRegressions(Regressions):
    """Every step's regression has a row for each transition of the log, so all share Z and Σ.

    With a discount there is a single step, which follows itself.
    """

    def __init__(self, log: Log, discount: float | None = None) -> None:
        require(
            discount is None or 0 <= discount < 1,
            f"`discount` is {discount}; give a number from 0 to below 1",
        )
        rows = Rows.of(log)
        # Episodes stop at the horizon whatever the dynamics, so that step shows no transition.
        self.rows = rows.where(~rows.cut_off & (rows.step < max(log.horizon - 1, 1)))
        require(len(self.rows), "no row of the log shows what came next; log longer episodes")
        self.log, self.discount = log, discount
        self.horizon = log.horizon if discount is None else 1
        self.kept = np.ones(log.n_episodes, bool)
        self.present = np.ones((len(self.rows), self.horizon), bool)
        self.rewards = self.present * self.rows.reward[:, None]
        self.states = [log.states(0)]
        here = pick_repeated(rows.states, self.rows.state)
        self.Z = [here.chosen(self.rows.action, self.present[:, 0])] * self.horizon
        places = zip(self.rows.episode.tolist(), self.rows.step.tolist(), strict=True)
        name = cache(log.episode_name)
        self.labels = Labels(log.names, [f"{name(n)} step {h + 1}" for n, h in places])

    def trim(self, corruption: float) -> int:
        """The rows of the longest episodes that may be poisoned."""
        lengths = np.sort(np.bincount(self.rows.episode))[::-1]
        count = int(lengths[: poisoned_count(corruption, self.log.n_episodes)].sum())
        require(
            2 * count < len(self.rows),
            "the episodes that may be poisoned could hold half of the transitions; lower "
            "`corruption`, or use the critic of each step",
        )
        return count

    def critic(self, policy: Rule, settings: CriticSettings) -> CriticProblem:
        following = pick_repeated(self.rows.states, self.rows.following.clip(0))
        goes_on = (self.rows.following >= 0)[:, None]

        def next_features(h: int) -> Matrix | None:
            if self.discount is not None:
                return following.averaged(self.discount * goes_on * policy(0, following))
            last = h + 1 == self.horizon
            return None if last else following.averaged(goes_on * policy(h + 1, following))

        steps = [
            Step(Z, self.rows.reward, next_features(h), settings.alpha[h], settings.l1[h])
            for h, Z in enumerate(self.Z)
        ]
        return self._critic_of(steps, policy, settings)


def pooled_critic(
    data: PooledRegressions,
    policy: Rule,
    sparsity: int,
    corruption: float,
    ridge: float | None,
    alpha: float | Sequence[float] | None,
    l1: float | None,
) -> CriticProblem:
    """The critic, with what was left out calibrated as it is for the critic of each step."""
    settings = calibration.plain_settings(data, sparsity, corruption, ridge, l1)
    settings = replace(settings, trim=data.trim(corruption))
    if data.discount is not None:  # a discounted sum has as many steps left as this, in effect
        settings = replace(settings, l1=[settings.l1[0] / (1 - data.discount)])
    if alpha is not None:
        return data.critic(policy, calibration.with_radii(settings, alpha, data.horizon))
    fitted = copy(data)
    if data.discount is not None:  # the noise is that of the targets at the fixed point
        plain = data.critic(policy, settings)
        (settled,) = freeze(plain, Options("heuristic")).anchored.anchors
        targets = plain.regression(0, settled.fit.weights).y
        fitted.rows = replace(data.rows, reward=targets)
    return data.critic(policy, calibration.calibrate_radii(fitted, policy, settings, seed=0))
