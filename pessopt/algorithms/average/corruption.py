"""Limiting what forged rows can do to the policy and to its bound.

The policy takes the most extreme rows for forged. The bound takes every unfavourable row for real.
docs/guide/average-reward.md gives the reasons.
"""

import math

import numpy as np

from pessopt.algorithms.average.alpha import problem_at
from pessopt.arrays import Array, Index
from pessopt.clock import Clock
from pessopt.logs.transitions import TransitionLog, TransitionRows
from pessopt.problems.average import AverageProblem, Values, among_highest
from pessopt.progress import logger
from pessopt.solvers.average import strategy


def robust_problem(
    log: TransitionLog, alpha: float | str | None, delta: float, clock: Clock
) -> tuple[AverageProblem, TransitionLog]:
    """The problem whose policy doubts as many rows as the log can spare, and its counts.

    Doubting more rows than the pairs have leaves nothing to learn from. So their number is halved
    until the plan still earns half of what the log did, measured from the lowest reward.
    """
    forged = log.forged
    if not forged:
        return problem_at(alpha, log.counts, delta), log
    while True:
        limited = _with_clipped_rewards(log, forged)
        values = _solved(problem_at(alpha, limited.counts, delta, forged), clock)
        if (fatal := _fatal_rows(limited, values)).any():
            rows = limited.counted._replace(repeats=limited.counted.repeats - fatal)
            limited = limited.counting(rows, limited.limits[0])
            values = _solved(problem_at(alpha, limited.counts, delta, forged), clock)
        problem = problem_at(alpha, limited.counts, delta, forged)
        if forged == 1 or clock.expired or _earns_enough(problem, values, limited):
            break
        forged //= 2
    _explain(limited, forged)
    return problem, limited


def _explain(log: TransitionLog, doubted: int) -> None:
    rows, (low, high) = log.rows, log.limits
    if doubted < log.forged:
        logger.warning(
            "doubting %d rows leaves too little to learn from, so the policy doubts %d; "
            "its bound allows for them all",
            *(log.forged, doubted),
        )
    elif thin := np.count_nonzero(log.counts.most_visits <= 2 * doubted):
        logger.warning(
            "in %d state(s) no action has over %d rows, so forged rows could decide the choice "
            "there; the bound allows for that",
            *(thin, 2 * doubted),
        )
    outside = (rows.reward < low) | (rows.reward > high)
    sizes = np.abs(rows.reward - low) / (log.stated_limits[1] - log.stated_limits[0] or 1.0)
    if 2 * (sizes * rows.repeats)[outside].sum() > sizes @ rows.repeats:
        logger.warning(
            "the policy takes %d extreme reward(s), which outweigh all the others, for forged; "
            "if they are real, lower `corruption`",
            rows.repeats[outside].sum(),
        )


def without_best_rewards(log: TransitionLog) -> TransitionLog:
    """With each pair's highest rewards, as many as may be forged, at the lowest possible one."""
    rows, low = log.rows, log.stated_limits[0]
    doubted = among_highest(_pairs(log), rows.reward, rows.repeats, log.forged)
    kept = rows.repeats - doubted
    honest = rows._replace(reward=np.where(kept > 0, rows.reward, low), repeats=kept)
    lowered = rows._replace(reward=np.full(len(kept), low), repeats=doubted)
    both = TransitionRows._make(map(np.concatenate, zip(honest, lowered, strict=True)))
    return log.counting(both, low)


def _pairs(log: TransitionLog) -> Index:
    return log.rows.state * len(log.actions) + log.rows.action


def _solved(problem: AverageProblem, clock: Clock) -> Values:
    values = strategy.solve(problem, clock).point
    assert values is not None
    return values


def _after_highest(group: Index, values: Array, repeats: Index, most: Index | int) -> Array:
    """For each row, the highest value in its group once the `most` highest are gone, or −∞."""
    remains = among_highest(group, values, repeats, most) < repeats
    highest = np.full(group.max() + 1, -np.inf)
    np.maximum.at(highest, group[remains], values[remains])
    return highest[group]


def _with_clipped_rewards(log: TransitionLog, forged: int) -> TransitionLog:
    """Raise the log's lowest rewards, and lower each pair's highest, to the next one in order."""
    rows, counts = log.rows, log.counts
    low = -float(_after_highest(0 * rows.state, -rows.reward, rows.repeats, forged)[0])
    pair = counts.pairs_of(rows.state, rows.action)
    high = _after_highest(pair, rows.reward, rows.repeats, counts.doubted(forged)[pair])
    top = _after_highest(0 * rows.state, rows.reward, rows.repeats, forged)
    return log.counting(
        rows._replace(reward=np.minimum(rows.reward, np.minimum(high, top)).clip(low)), low
    )


def _fatal_rows(log: TransitionLog, values: Values) -> Index:
    """The copies of each row to leave out: of those that enter traps, all that may be forged.

    A move that can be undone lowers V by a mixing time, and one that cannot by a share of N.
    √N lies between the two.
    """
    rows, counts, h = log.counted, log.counts, values.relative
    fall = counts.expected(h)[counts.pairs_of(rows.state, rows.action)] - h[rows.next_state]
    fatal = rows.repeats * (fall > math.sqrt(counts.total))
    return among_highest(0 * rows.state, fall, fatal, log.forged)


def _earns_enough(problem: AverageProblem, values: Values, log: TransitionLog) -> bool:
    counts, rows = problem.counts, log.rows
    planned = values.low + problem.leak * np.average(
        values.relative[counts.state], weights=counts.visits
    )
    low, high = log.limits
    logged = np.average(rows.reward.clip(low, high), weights=rows.repeats) - low
    return bool(planned * (high - low) > logged / 2)
