"""Strategy iteration: choose greedily, solve that concave equation, repeat.

The first rounds take a single rough Newton step each, which is usually enough but can cycle.
Later rounds solve their equation, so values rise, and there are finitely many strategies.
"""

from functools import partial

import numpy as np

from pessopt.arrays import Array
from pessopt.clock import Clock
from pessopt.problems.average import AverageProblem, Values
from pessopt.progress import progress
from pessopt.solvers.average.greedy import Bellman, Strategy
from pessopt.solvers.average.linear import relative_value
from pessopt.solvers.average.newton import descend, span
from pessopt.solvers.average.wide import moved, widened
from pessopt.solvers.certify import Claim

_HASTY_ROUNDS = 20


def solve(problem: AverageProblem, clock: Clock) -> Claim[Values]:
    bellman = Bellman(problem)
    strategy = bellman.greedy(np.zeros(problem.counts.n_states))
    best = bellman.bracket(strategy)
    rounds = 0
    interrupted = False
    try:
        with progress("Strategy iteration") as task:
            while best.high - best.low > problem.tolerance() and not clock.expired:
                h, error = strategy.h, span(strategy.residual)
                if error <= _goal(bellman, h):
                    if h.ndim == 2:
                        break
                    h = widened(h)
                elif rounds < _HASTY_ROUNDS:
                    h = _hasty_step(bellman, strategy, error)
                else:
                    h = evaluate(bellman, strategy, clock)
                strategy = bellman.greedy(h)
                best = min(bellman.bracket(strategy), best, key=lambda v: v.high - v.low)
                rounds += 1
                task.update(note=f"round {rounds}, residual {error:.1e}")
    except KeyboardInterrupt:
        interrupted = True
    return Claim("search", best, -best.high, nodes=rounds, interrupted=interrupted)


def evaluate(bellman: Bellman, strategy: Strategy, clock: Clock) -> Array:
    """The strategy's own relative values."""
    linearise, leak = partial(bellman.linearise, strategy), bellman.problem.leak
    return descend(linearise, strategy.h, leak, lambda h: _goal(bellman, h) / 2, clock)


def _goal(bellman: Bellman, h: Array) -> float:
    """The span of the residual that meets the tolerance, or the least that h's precision shows."""
    rounding = bellman.rounding(h)
    return max(bellman.problem.tolerance() - 2 * rounding, 4 * rounding)


def _hasty_step(bellman: Bellman, strategy: Strategy, error: float) -> Array:
    residual, chain = bellman.linearise(strategy, strategy.h)
    accuracy = max(_goal(bellman, strategy.h) / 4, error * min(error, 0.05))
    step = relative_value(chain, residual - residual[0], bellman.problem.leak, accuracy)
    return moved(strategy.h, step)
