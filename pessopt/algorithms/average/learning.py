"""From counted transitions to a policy and a bound on its gain."""

from itertools import compress
from typing import NamedTuple

import numpy as np

from pessopt.algorithms.average.bound import GainBound, bound_gain
from pessopt.algorithms.average.corruption import without_best_rewards
from pessopt.arrays import Index
from pessopt.clock import Clock
from pessopt.logs.transitions import TransitionLog
from pessopt.policies.stationary import StationaryPolicy
from pessopt.problems.average import AverageProblem, Values
from pessopt.problems.result import Result
from pessopt.solvers.average.solve import solve_average
from pessopt.solvers.options import Options


class Learned(NamedTuple):
    result: Result[Values]
    values: Values
    policy: StationaryPolicy
    gain_bound: float  # in the log's own units
    bound: GainBound
    visits: Index  # to each state's chosen action


def learn_average(
    problem: AverageProblem, log: TransitionLog, delta: float, options: Options
) -> Learned:
    """A run that is cut short still has a policy, and a valid if looser bound."""
    clock = Clock(options.time_limit)
    result = solve_average(problem, options)
    values = result.point
    assert values is not None, result.message
    counts = log.counts
    commonest = int(np.bincount(counts.action, counts.visits).argmax())
    chosen = np.where(log.identifying, commonest, counts.action[values.choice])

    evidence = without_best_rewards(log) if log.forged else log
    pairs = evidence.counts.pairs_of(np.arange(counts.n_states), chosen)
    logged = np.where(pairs >= 0, pairs, evidence.counts.first_pair[:-1])
    bound = bound_gain(evidence.counts, logged, delta, clock, log.forged)
    gain = bound.gain if (pairs >= 0).all() else 0.0  # nothing is known of an action never taken
    visits = evidence.counts.visits[logged] * (pairs >= 0)

    rule = dict(zip(log.states, [log.actions[a] for a in chosen.tolist()], strict=True))
    unlisted = compress(log.states, ~log.recurring & (chosen == commonest))
    policy = StationaryPolicy(rule, log.actions, log.actions[commonest], log.state_column, unlisted)
    return Learned(result, values, policy, evidence.in_user_units(gain), bound, visits)
