"""From a log and a policy to the critic's problem."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from pessopt.arrays import Array, Mask
from pessopt.logs.log import Log
from pessopt.logs.states import States
from pessopt.problems.critic import CriticProblem, Step
from pessopt.problems.labels import Labels
from pessopt.problems.matrix import MaskedMatrix

Rule = Callable[[int, States], Array]  # (step, states) to (m, A) probabilities


def uniform(step: int, states: States) -> Array:
    m, n_actions, _ = states.shape
    return states.restricted(np.full((m, n_actions), 1 / n_actions))


@dataclass(frozen=True)
class CriticSettings:
    sparsity: int
    trim: int
    ridge: float
    regulariser: float  # λ + ε
    alpha: Sequence[float]  # one for each step
    l1: Sequence[float]  # one for each step


class Regressions:
    """The parts of a log's regressions that no policy changes, built once.

    `rewards` replaces the log's own, and may stop short of its horizon.
    """

    def __init__(self, log: Log, rewards: Array | None = None) -> None:
        rewards = log.rewards if rewards is None else rewards
        self.log = log
        self.horizon = int(rewards.shape[1])
        self.kept: Mask = np.ones(log.n_episodes, bool)
        self.present: Mask = log.usable[:, : self.horizon]
        self.rewards: Array = np.where(self.present, rewards, 0.0)
        self.states = [log.states(h) for h in range(self.horizon)]
        self.Z = [
            s.chosen(log.actions[:, h], self.present[:, h]) for h, s in enumerate(self.states)
        ]
        self.labels = Labels(log.names, [log.episode_name(n) for n in range(log.n_episodes)])

    def restricted(self, kept: Mask) -> "Regressions":
        """The same regressions with rows of zeros for the other episodes. No feature is copied."""
        part = copy.copy(self)
        part.kept = self.kept & kept
        part.present = self.present & kept[:, None]
        part.rewards = self.rewards * kept[:, None]
        unmasked = [Z.full if isinstance(Z, MaskedMatrix) else Z for Z in self.Z]
        part.Z = unmasked if part.kept.all() else [MaskedMatrix(Z, part.kept) for Z in unmasked]
        return part

    @property
    def logged_actions(self) -> Mask:
        """(H, A): the actions taken at each step, or all of them at a step that none reaches."""
        taken = self.log.action_counts(self.present) > 0
        return np.asarray(taken | ~taken.any(axis=1, keepdims=True))

    @property
    def continues(self) -> Mask:
        """(N, H − 1): the episode is present at this step and has a state at the next."""
        return self.log.observed[:, 1 : self.horizon] & self.present[:, :-1]

    def start(self, policy: Rule) -> Array:
        """The start features, averaged over the start states and the policy."""
        states = self.log.start or self.states[0]
        share = self.kept * 1.0 if self.log.start is None else np.ones(states.shape[0])
        return states.averaged(policy(0, states)).correlate(share / share.sum())

    def critic(self, policy: Rule, settings: CriticSettings) -> CriticProblem:
        steps, continues = [], self.continues
        for h, Z in enumerate(self.Z):
            Psi = None
            if h + 1 < self.horizon:
                following = self.states[h + 1]
                Psi = following.averaged(policy(h + 1, following) * continues[:, h, None])
            rewards = np.ascontiguousarray(self.rewards[:, h])
            steps.append(Step(Z, rewards, Psi, settings.alpha[h], settings.l1[h]))
        return self._critic_of(steps, policy, settings)

    def _critic_of(
        self, steps: Sequence[Step], policy: Rule, settings: CriticSettings
    ) -> CriticProblem:
        return CriticProblem(
            tuple(steps),
            self.start(policy),
            settings.sparsity,
            settings.trim,
            settings.ridge,
            settings.regulariser,
            self.labels,
        )
