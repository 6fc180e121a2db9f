"""Name the episodes whose rewards stand apart from those of all the others."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import chdtri

from pessopt.arrays import Array, Index, Mask
from pessopt.clock import Clock
from pessopt.evaluation.anova import totals
from pessopt.evaluation.states import MOST_ROWS, columns, pick, pick_repeated, sample
from pessopt.logs.rows import Rows
from pessopt.logs.states import States
from pessopt.problems.regression import Fit
from pessopt.problems.screening import ScreeningProblem, StepRegression, without_largest
from pessopt.solvers.regression.forward import feature_price
from pessopt.solvers.regression.screening import concentrate, fit_steps

SPARSITY = 30  # at most: what a larger model would explain only counts as noise
_FALSE_ALARMS = 0.1  # honest episodes that a log with Gaussian noise should expect to see accused
_CLEARANCE = 1.5  # over the (K+1)-th misfit, so that honest outcomes that look alike all stay
_RESOLUTION = 1e-3  # of the rewards' spread: a smaller residual is no evidence
_ATTACK_SHARE = 0.2  # of K: so many suspects are likely the tip of poison that hides better


@dataclass(frozen=True, eq=False)
class RewardModel:
    """A sparse regression of the rewards: one fit for all steps, or one for each."""

    fits: Sequence[Fit]

    def predict(self, states: States, state: Index, step: Index) -> Array:
        """(m, A) rewards at these positions of `states`."""
        if len(self.fits) == 1:
            return (states.scores(self.fits[0].weights) + self.fits[0].intercept)[state]
        rewards = np.empty((len(state), states.shape[1]))
        for fit, here in zip(self.fits, by_step(step, len(self.fits)), strict=True):
            rewards[here] = pick_repeated(states, state[here]).scores(fit.weights) + fit.intercept
        return rewards


@dataclass(frozen=True, eq=False)
class Screening:
    scores: Array  # (N,): above 1, an episode stands apart; ∞ if it is impossible
    trim: int  # K, the impossible episodes included
    expected: Array  # each row's reward, by the fit without the trimmed episodes
    fits: int  # of the reward model: 1, or H if rewards depend on the step

    @cached_property
    def suspect(self) -> Mask:
        return ~without_largest(self.scores, self.trim) & (self.scores > 1)

    @cached_property
    def left_out(self) -> Mask:
        """The suspects, or all K worst where the suspects show an attack."""
        impossible = int(np.isinf(self.scores).sum())
        attacked = self.suspect.sum() - impossible >= max(
            _ATTACK_SHARE * (self.trim - impossible), 3
        )
        return ~without_largest(self.scores, self.trim) if attacked else self.suspect


def by_step(step: Index, horizon: int) -> list[Index]:
    """The positions of each step's entries."""
    ends = np.cumsum(np.bincount(step, minlength=horizon))
    return np.split(np.argsort(step, kind="stable"), ends[:-1])


def screening_problem(
    rows: Rows, trim: int, fits: int = 1, sparsity: int = SPARSITY
) -> ScreeningProblem:
    """The problem on these rows' episodes, with one regression or one for each step."""
    labels, episode = np.unique(rows.episode, return_inverse=True)
    steps = [
        StepRegression(
            pick_repeated(rows.states, rows.state[here]).chosen(rows.action[here], here >= 0),
            rows.reward[here].clip(-1e100, 1e100),  # so that squares stay finite
            episode[here],
        )
        for here in by_step(rows.step * (fits > 1), fits)
    ]
    return ScreeningProblem(steps, len(labels), sparsity, trim)


def fit_rewards(rows: Rows, chosen: Mask, fits: int, sparsity: int) -> RewardModel:
    """The model of the chosen rows, with no trimming."""
    part = rows.where(np.isin(np.arange(len(rows)), sample(chosen), kind="table"))
    problem = screening_problem(part, 0, fits, sparsity)
    return RewardModel(fit_steps(problem, np.ones(problem.n_episodes, bool)))


def _suspicions(rows: Rows) -> Iterator[Array]:
    """Poison may pay too much, too little or both, or lie far out in the features."""
    episode = np.unique(rows.episode, return_inverse=True)[1]
    surplus = rows.reward - np.median(rows.reward)
    yield totals(episode, np.abs(surplus))
    yield totals(episode, surplus)
    yield -totals(episode, surplus)
    distinct, position = np.unique(rows.state, return_inverse=True)
    size = np.abs(columns(pick(rows.states, distinct))).max(axis=1)
    yield totals(episode, size[position]) / np.bincount(episode)


def _trimmed_model(rows: Rows, trim: int, horizon: int, clock: Clock) -> RewardModel:
    """Each step gets weights of its own only if they explain more than they cost."""
    pooled = screening_problem(rows, trim)
    shared = concentrate(pooled, _suspicions(rows), clock)
    if horizon == 1 or clock.expired:
        return RewardModel(shared)
    separate = screening_problem(rows, trim, horizon)
    kept = without_largest(pooled.misfits(shared), trim)
    least = (_RESOLUTION * np.ptp(rows.reward[kept[pooled.steps[0].episode]])) ** 2 + 1e-300

    def criterion(problem: ScreeningProblem, fits: Sequence[Fit]) -> float:
        size = sum(len(fit.support) + 1 for fit in fits)
        loss = len(rows) * math.log(problem.misfits(fits)[kept].mean() + least)
        return loss + feature_price(rows.states.shape[2]) * size

    if criterion(separate, fit_steps(separate, kept)) >= criterion(pooled, shared):
        return RewardModel(shared)
    return RewardModel(concentrate(separate, _suspicions(rows), clock))


def _standing(misfits: Array, lengths: Index, trim: int, least_variance: float) -> Array:
    """Each misfit over the largest that an honest episode of its length should show.

    The noise is measured by the (2K+1)-th largest, which K episodes cannot inflate much, as if it
    were Gaussian. So at most K episodes score above 1.
    """
    n, rank = len(misfits), min(2 * trim, len(misfits) * 3 // 4)
    distinct, position = np.unique(lengths.clip(min=1), return_inverse=True)
    usual, extreme = (
        chdtri(distinct, count / n)[position] for count in (rank + 0.5, _FALSE_ALARMS)
    )
    variance = max(-np.sort(-misfits / usual)[rank], least_variance)
    scores: Array = misfits / extreme
    return scores / max(variance, _CLEARANCE * float(-np.sort(-scores)[trim]))


def screen(rows: Rows, possible: Mask, trim: int, horizon: int, clock: Clock) -> Screening:
    """Up to `trim` of the `possible` episodes may be poisoned; the others are known to be."""
    n, lengths = int(possible.sum()), np.bincount(rows.episode, minlength=len(possible))
    drawn = sample(possible & (lengths > 0), max(MOST_ROWS * n // len(rows), 200))
    part = rows.take(np.isin(np.arange(len(possible)), drawn))
    # A sample may hold more than its share of the poison, by up to three standard deviations.
    due = trim * len(drawn) / n
    trimmed = min(trim, math.ceil(due + 3 * math.sqrt(due)), len(drawn) - 1)
    model = _trimmed_model(part, trimmed, horizon, clock)
    expected = model.predict(rows.states, rows.state, rows.step)[np.arange(len(rows)), rows.action]
    squares = (rows.reward - expected).clip(-1e100, 1e100) ** 2
    misfits = totals(rows.episode, squares, len(possible))[possible]
    trusted = np.flatnonzero(possible)[without_largest(misfits, trim)]
    spread = float(np.ptp(rows.reward[np.isin(rows.episode, trusted)]))
    least = max(_RESOLUTION * spread, 1e-9 * float(np.median(np.abs(rows.reward))), 1e-50)
    scores = np.full(len(possible), np.inf)
    scores[possible] = _standing(misfits, lengths[possible], trim, least**2)
    return Screening(scores, trim + len(possible) - n, expected, len(model.fits))
