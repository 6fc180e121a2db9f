"""From counted transitions to a policy and a bound on its gain."""

from typing import NamedTuple

import numpy as np

from pessopt.algorithms.average.bound import GainBound, bound_gain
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
    bound: GainBound
    policy: StationaryPolicy


def learn_average(
    problem: AverageProblem, log: TransitionLog, delta: float, options: Options
) -> Learned:
    """A run that is cut short still has a policy, and a valid if looser bound."""
    clock = Clock(options.time_limit)
    result = solve_average(problem, options)
    values = result.point
    assert values is not None, result.message
    bound = bound_gain(log.counts, values.choice, delta, Clock(0) if result.interrupted else clock)
    return Learned(result, values, bound, policy_of(log, values.choice))


def policy_of(log: TransitionLog, choice: Index) -> StationaryPolicy:
    """The policy that takes pair `choice[s]` in each state, under the log's labels."""
    counts = log.counts
    chosen = [log.actions[a] for a in counts.action[choice].tolist()]
    commonest = log.actions[np.bincount(counts.action, counts.visits).argmax()]
    rule = dict(zip(log.states, chosen, strict=True))
    return StationaryPolicy(rule, log.actions, commonest, log.state_column)
