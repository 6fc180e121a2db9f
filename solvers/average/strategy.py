"""Strategy iteration: choose greedily, solve that concave equation, repeat.

The first rounds take a single rough Newton step each, which is usually enough but can cycle.
Later rounds solve their equation, so values rise, and there are finitely many strategies.
"""

from collections.abc import Iterator
from functools import partial
from itertools import count

import numpy as np

from pessopt.arrays import Array
from pessopt.clock import Clock, interrupted
from pessopt.problems.average import AverageProblem, Values
from pessopt.progress import progress
from pessopt.solvers.average.backup import MIN_V
from pessopt.solvers.average.double_double import extended, moved, rounded
from pessopt.solvers.average.greedy import Bellman, Strategy
from pessopt.solvers.average.linear import relative_value
from pessopt.solvers.average.newton import descend, span
from pessopt.solvers.average.shortest_paths import towards_best_state
from pessopt.solvers.certify import Claim

_PATIENT_ROUNDS = 8  # before helping a log in which most states still see nothing above min V
_MOST_HASTY_ROUNDS = 40
_MOST_SWEEPS = 100
_MOST_SETBACKS = 6  # hasty rounds that fail to shrink the residual


def solve(problem: AverageProblem, clock: Clock) -> Claim[Values]:
    bellman = Bellman(problem)
    strategy = bellman.greedy(np.zeros(problem.counts.n_states))
    best = bellman.bracket(strategy)
    rounds, later = 0, _improvements(bellman, strategy, clock)
    with progress("Strategy iteration") as task:
        while best.width > problem.tolerance() and not clock.expired:
            if (improved := next(later, None)) is None:
                break
            best = min(bellman.bracket(improved), best, key=lambda values: values.width)
            rounds += 1
            task.update(note=f"round {rounds}, error {best.width:.1e}")
    return Claim("search", best, -best.high, nodes=rounds, interrupted=interrupted())


def _improvements(bellman: Bellman, strategy: Strategy, clock: Clock) -> Iterator[Strategy]:
    """Each round's greedy strategy, until even double-double arithmetic can show no more."""
    setbacks = 0
    for round_ in count():
        h, error = strategy.h, span(strategy.residual)
        if error <= _goal(bellman, h):
            if h.ndim == 2:
                return
            h = extended(h)
        elif round_ == _PATIENT_ROUNDS and np.mean(strategy.clip == MIN_V) > 0.5:
            h = _hasty_step(bellman, towards_best_state(bellman, rounded(h)), error=0.0)
        elif round_ < _MOST_HASTY_ROUNDS and setbacks < _MOST_SETBACKS:
            h = _hasty_step(bellman, strategy, error)
        else:
            h = evaluate(bellman, strategy, clock)
            # Sweeps also raise the values, and carry news a state further for much less work.
            for _ in range(min(round_, _MOST_SWEEPS)):
                h = moved(h, bellman.greedy(h).residual)
        strategy = bellman.greedy(h)
        setbacks += span(strategy.residual) >= error
        yield strategy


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
    problem, h = bellman.problem, rounded(strategy.h)
    poorest = (strategy.clip == MIN_V) & (problem.best_reward == problem.least_gain)
    if poorest.any():
        # No state is worth less than these. Letting one sink would drag min V down with it.
        anchor = poorest.argmax()
        step = np.maximum(step, step[anchor] + (h[anchor] - h))
    return moved(strategy.h, step)
