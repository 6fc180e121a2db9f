"""The default critics. Each maps the actor's weights to a pessimistic sparse advantage."""

from abc import ABC, abstractmethod

import numpy as np
from scipy import sparse
from scipy.linalg import lu_factor, lu_solve

from pessopt.algorithms.actor_critic import Verdict
from pessopt.arrays import Array, Index, Mask
from pessopt.learning.advantage import Advantage, AdvantageFit
from pessopt.learning.basis import Basis
from pessopt.learning.centred import cross
from pessopt.learning.recipe import Recipe
from pessopt.logs.rows import Rows
from pessopt.policies.log_linear import LogLinearPolicy

_LOOK_AHEAD = 33  # steps, of the default discount; with more, small errors add up
_SHARPENING = 10.0


class Critic(ABC):
    """`regressions` and `fits` have an entry for each row of the actor's weights."""

    coupling: str
    iterations: int  # of Algorithm 2, by default
    regressions: list[Advantage]

    def __init__(
        self,
        basis: Basis,
        actor: LogLinearPolicy,
        recipe: Recipe,
        episodes: Mask,
        kind: type[Advantage],
    ) -> None:
        self.basis, self.actor, self.recipe, self.kind = basis, actor, recipe, kind
        experience, self.horizon = basis.experience.take(episodes), basis.study.log.horizon
        self.rows, self.moves = experience.rows, experience.moves
        self.start, self.scale = experience.start, experience.scale
        self.fits: dict[int, AdvantageFit] = {}
        self.prepare()

    @abstractmethod
    def prepare(self) -> None:
        """Set up the regressions."""

    @abstractmethod
    def __call__(self, v: Array) -> Verdict: ...

    @abstractmethod
    def strides(self, count: int) -> Array:
        """The actor's steps, in units of the advantage's root mean square."""

    @abstractmethod
    def pick(self, iterates: list[Array], verdicts: list[Verdict]) -> tuple[int, Array]:
        """The iterate to return, and the policy's weights."""

    def regression(self, chosen: Mask, states: Index, discount: float = 1.0) -> Advantage:
        """On the chosen rows, with values at their own states and at `states`."""
        rows = self.rows.where(chosen)
        outcomes = rows.reward[:, None]
        if self.horizon > 1:
            outcomes = np.column_stack([outcomes, _returns_from(self.rows, discount)[chosen]])
        states = np.union1d(rows.state, states[states >= 0])
        return self.kind(self.basis, self.actor, self.recipe, rows, states, outcomes)

    def clipped(self, values: Array, steps: float) -> Array:
        """No estimate may exceed what the steps left can earn, or it would feed on itself."""
        return values.clip(self.scale.low * steps, self.scale.high * steps)


def _returns_from(rows: Rows, discount: float) -> Array:
    """What each row's episode earned from that row on."""
    table = np.zeros((rows.step.max() + 2, rows.episode.max() + 1))
    table[rows.step, rows.episode] = rows.reward
    for h in reversed(range(len(table) - 1)):
        table[h] += discount * table[h + 1]
    return table[rows.step, rows.episode]


class PerStepCritic(Critic):
    """A backward pass, in which each step's regression has that step's rows."""

    coupling, iterations = "per-step", 8

    def strides(self, count: int) -> Array:
        """From a nudge to nearly greedy."""
        return np.geomspace(32, 0.5, count)[::-1]

    def pick(self, iterates: list[Array], verdicts: list[Verdict]) -> tuple[int, Array]:
        best = int(np.argmax([verdict.value or 0.0 for verdict in verdicts]))
        return best, iterates[best]

    def prepare(self) -> None:
        rows, arrivals, self.regressions = self.rows, self.start, []
        for h in range(self.horizon):
            here = rows.step == h
            known = here if h == self.horizon - 1 else here & self.moves
            self.regressions.append(self.regression(known, arrivals))
            arrivals = rows.following[known]

    def __call__(self, v: Array) -> Verdict:
        weights, values = np.zeros_like(v), np.zeros(self.basis.features.shape[0])
        radii = self.recipe.radii(self.horizon)
        for h in reversed(range(self.horizon)):
            regression = self.regressions[h]
            if h < self.horizon - 1:
                b, self.fits[h] = regression.fit(
                    regression.rows.reward + regression.rows.ahead(values)
                )
            elif h not in self.fits:  # the last step's targets are the same for every policy
                b, self.fits[h] = self._last = regression.fit(regression.rows.reward)
            else:
                b = self._last[0]
            policy = regression.policy(h, v[h])
            weights[h] = regression.pessimistic(self.fits[h], policy, radii[h])
            lowered = b + regression.gain(weights[h], policy)
            values[regression.states] = self.clipped(lowered, self.horizon - h)
        value = self.scale.value(float(values[self.start].mean()), self.horizon)
        return Verdict(weights, value, coupling=self.coupling)


class PooledCritic(PerStepCritic):
    """The same pass, in which every step's regression has the rows of all steps."""

    coupling = "pooled"

    def prepare(self) -> None:
        states = np.r_[self.rows.state, self.rows.following, self.start]
        last = self.regression(np.ones(len(self.rows), bool), states)
        self.regressions = [self.regression(self.moves, states)] * (self.horizon - 1) + [last]


class DiscountedCritic(Critic):
    """One w for all steps, at the fixed point of the pooled regression on r + γ·V(next state).

    Each call holds the last call's advantage, solves for the baseline, and fits the advantage
    again.
    """

    coupling, iterations = "discounted", 12

    def strides(self, count: int) -> Array:
        """Small and even, so that the errors of successive critics average out."""
        return np.full(count, 6.5 / max(count, 1))

    def pick(self, iterates: list[Array], verdicts: list[Verdict]) -> tuple[int, Array]:
        """The last, made nearly greedy. The values lag the policy, so they cannot rank iterates."""
        return len(iterates) - 1, iterates[-1] * (1.0 if self.recipe.step_size else _SHARPENING)

    def prepare(self) -> None:
        study = self.basis.study
        self.discount = study.discount or 1 - 1 / min(self.horizon, _LOOK_AHEAD)
        states = np.r_[self.rows.following, self.start]
        regression = self.regression(self.moves, states, self.discount)
        self.regressions, rows, B = [regression], regression.rows, regression.B
        goes_on = rows.following >= 0
        self._following = np.where(goes_on, regression.states.searchsorted(rows.following), -1)
        moved = (rows.state[goes_on], self._following[goes_on])
        self._moves = sparse.csr_array(
            (np.full(goes_on.sum(), self.discount), moved), (B.shape[0],) * 2
        )
        self._earned = np.bincount(rows.state, rows.reward, B.shape[0])
        # The logger's own values solve a linear system, which is stable as the rows are its own.
        self._system = lu_factor(regression.gram - cross(B, self._moves @ B))
        self._w = np.zeros(self.basis.features.shape[2])

    def __call__(self, v: Array) -> Verdict:
        (regression,), steps = self.regressions, 1 / (1 - self.discount)
        policy = regression.policy(0, v[0])
        gain = regression.gain(self._w, policy)
        totals = regression.B.T @ (self._earned + self._moves @ gain)
        values = self.clipped(regression.B @ lu_solve(self._system, totals) + gain, steps)
        ahead = np.append(values, 0.0)[self._following]
        _, self.fits[0] = regression.fit(regression.rows.reward + self.discount * ahead)
        self._w = regression.pessimistic(self.fits[0], policy, self.recipe.radii(self.horizon)[0])
        value = float(values[regression.states.searchsorted(self.start)].mean())
        return Verdict(self._w[None], self.scale.value(value, steps), coupling=self.coupling)
