"""Limiting what forged rows can do to the policy and to its bound.

The policy takes the most extreme rows for forged, unless believing them risks little. The bound
takes every unfavourable row for real. docs/guide/average-reward.md gives the reasons.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pessopt.algorithms.average.alpha import problem_at
from pessopt.arrays import Array, Index
from pessopt.clock import Clock
from pessopt.logs.transitions import TransitionLog, TransitionRows, worst_reward
from pessopt.problems.average import AverageProblem, Values, among_highest
from pessopt.progress import logger
from pessopt.solvers.average import strategy

ODDS = 20  # the gain that a plan must promise for each unit that it risks
_STEP = 8  # each reading doubts this many times fewer rows, down to one


class _Reading(NamedTuple):
    """The log with some number of its rows doubted, and the best plan for that."""

    problem: AverageProblem
    log: TransitionLog
    values: Values

    @property
    def actions(self) -> Index:
        return self.problem.counts.action[self.values.choice]

    @property
    def most_gain(self) -> float:
        """The best pair's mean reward, above the lowest reward."""
        return float(self.problem.counts.reward.max()) * abs(self.log.reward_unit)

    def lead_over(self, other: "_Reading", clock: Clock) -> float:
        """How much more this plan earns than the other's, in this reading, from a logged state."""
        counts = self.problem.counts
        followed = counts.action == other.actions[counts.state]
        rewarded = replace(counts, reward=counts.reward * followed)
        rival = _solved(replace(self.problem, counts=rewarded, allowed=followed), clock)
        ahead = (self.values.relative - rival.relative)[counts.state] @ counts.visits / counts.total
        lead = self.values.low - rival.high + self.problem.leak * float(ahead)
        return lead * abs(self.log.reward_unit)


def robust_problem(
    log: TransitionLog, alpha: float | str | None, delta: float, clock: Clock
) -> tuple[AverageProblem, TransitionLog]:
    """The problem that doubts every row that may be forged, or fewer if that is a good bet.

    A more trusting plan gains something if the rows that it believes are real, and risks something
    if they are not. With no stated range a forger can promise any gain. A promise above all that
    the rows believed so far could pay is then refused, unless those rows pay nothing.
    """
    if not log.forged:
        return problem_at(alpha, log.counts, delta), log
    doubted, clipped, refused = log.forged, _clipper(log), (0.0, 0.0)
    taken = [_read(clipped(doubted), doubted, alpha, delta, clock)]
    while doubted > 1 and not clock.expired:
        doubted = max(doubted // _STEP, 1)
        trusting = _read(clipped(doubted), doubted, alpha, delta, clock)
        if (trusting.actions == taken[-1].actions).all():
            continue
        gain = trusting.lead_over(taken[-1], clock)
        risk = max(reading.lead_over(trusting, clock) for reading in taken)
        if clock.expired:  # a solve that was cut short understates the risk
            break
        credible = log.range_given or not 0 < taken[-1].most_gain < gain
        if credible and gain > ODDS * max(risk, 0):
            taken.append(trusting)
            refused = 0.0, 0.0
        elif gain > max(risk, refused[0]):
            refused = gain, risk
    _explain(log, taken[-1].problem.forged, *refused)
    return taken[-1].problem, taken[-1].log


def _read(
    log: TransitionLog, doubted: int, alpha: float | str | None, delta: float, clock: Clock
) -> _Reading:
    def planned(log: TransitionLog) -> _Reading:
        problem = problem_at(alpha, log.counts, delta, doubted)
        return _Reading(problem, log, _solved(problem, clock))

    reading = planned(log)
    if not (fatal := _fatal_rows(reading.log, reading.values)).any():
        return reading
    rows = reading.log.counted
    return planned(replace(reading.log, counted=rows._replace(repeats=rows.repeats - fatal)))


def _explain(log: TransitionLog, doubted: int, gain: float, risk: float) -> None:
    if gain:
        range_helps = not log.range_given and gain >= ODDS * risk
        logger.warning(
            "another policy would gain %.3g if some rare rows are real, and lose %.3g if they are "
            "forged; to believe them, lower `corruption`%s",
            *(gain, risk, " or give `reward_range`" * range_helps),
        )
    if doubted < log.forged:
        logger.warning(
            "the policy doubts only %d of %d rows, as believing the others risks little; "
            "its bound allows for them all",
            *(doubted, log.forged),
        )
    elif thin := np.count_nonzero(log.counts.most_visits <= 2 * doubted):
        logger.warning(
            "in %d state(s) no action has over %d rows, so forged rows could decide the choice "
            "there; the bound allows for that",
            *(thin, 2 * doubted),
        )


def without_best_rewards(log: TransitionLog) -> TransitionLog:
    """With each pair's highest rewards, as many as may be forged, at the lowest possible one."""
    rows, low = log.rows, log.stated_limits[0]
    pair = rows.state * len(log.actions) + rows.action
    doubted = among_highest(pair, rows.reward, rows.repeats, log.forged)
    kept = rows.repeats - doubted
    honest = rows._replace(reward=np.where(kept > 0, rows.reward, low), repeats=kept)
    lowered = rows._replace(reward=np.full(len(kept), low), repeats=doubted)
    both = TransitionRows._make(map(np.concatenate, zip(honest, lowered, strict=True)))
    return log.counting(both, low)


def _solved(problem: AverageProblem, clock: Clock) -> Values:
    values = strategy.solve(problem, clock).point
    assert values is not None
    return values


def _after_highest(group: Index, values: Array, repeats: Index) -> Callable[[Index | int], Array]:
    """A function of k: each group's highest value once its k highest are gone, or −∞."""
    order = np.lexsort((-values, group))
    passed, falling = np.cumsum(repeats[order]), np.append(values[order], -np.inf)
    sizes = np.bincount(group, repeats).astype(np.int64)
    before = np.cumsum(sizes) - sizes
    return lambda k: falling[np.where(k < sizes, np.searchsorted(passed, before + k, "right"), -1)]


def _clipper(log: TransitionLog) -> Callable[[int], TransitionLog]:
    """A function of the rows to doubt: the log with its extreme rewards moved to the next in order.

    Those are the log's lowest and highest, and each pair's highest. The rows are sorted only once.
    """
    rows, counts = log.rows, log.counts
    pair = counts.pairs_of(rows.state, rows.action)
    of_log = _after_highest(0 * pair, rows.reward, rows.repeats)
    of_pair = _after_highest(pair, rows.reward, rows.repeats)

    def clipped(doubted: int) -> TransitionLog:
        low = float(of_log(max(counts.total - 1 - doubted, 0))[0])
        high = np.minimum(of_pair(counts.doubted(doubted)[: pair.max() + 1]), of_log(doubted))
        reward = np.minimum(rows.reward, high[pair]).clip(low)
        # A pair whose rows are all doubted may pay the least that is possible.
        worst = log.stated_limits[0] if log.range_given else worst_reward(low, reward.max())
        reward[high[pair] == -np.inf] = worst
        return log.counting(rows._replace(reward=reward), worst)

    return clipped


def _fatal_rows(log: TransitionLog, values: Values) -> Index:
    """The copies of each row to leave out: of those that enter traps, all that may be forged.

    A move that can be undone lowers V by a mixing time, and one that cannot by a share of N.
    √N lies between the two.
    """
    rows, counts, h = log.counted, log.counts, values.relative
    fall = counts.expected(h)[counts.pairs_of(rows.state, rows.action)] - h[rows.next_state]
    fatal = rows.repeats * (fall > math.sqrt(counts.total))
    return among_highest(0 * rows.state, fall, fatal, log.forged) if fatal.any() else fatal
