"""A quick local search for the screening problem. It proves nothing."""

import math
from collections.abc import Iterable

from pessopt.arrays import Array, Mask
from pessopt.clock import Clock
from pessopt.problems.regression import Fit
from pessopt.problems.screening import ScreeningProblem, without_largest
from pessopt.solvers.regression.forward import forward_fit

_ROUNDS = 4  # from each start; the kept set has nearly always settled by the third


def fit_steps(problem: ScreeningProblem, kept: Mask) -> list[Fit]:
    return [forward_fit(s.X, s.y, kept[s.episode], problem.sparsity) for s in problem.steps]


def concentrate(problem: ScreeningProblem, suspicions: Iterable[Array], clock: Clock) -> list[Fit]:
    """Alternate between fitting the kept episodes and keeping the best fitted.

    Each suspicion ranks the episodes, and gives a start that leaves out its highest. Once the clock
    has run out, the best fits so far are returned; the first fit is always made.
    """
    best: list[Fit] = []
    least, tried = math.inf, set()
    for scores in suspicions:
        for _ in range(_ROUNDS):
            kept = without_largest(scores, problem.trim)
            if best and (clock.expired or kept.tobytes() in tried):
                break
            tried.add(kept.tobytes())
            fits = fit_steps(problem, kept)
            scores = problem.misfits(fits)
            if (cost := problem.objective(fits)) < least or not best:
                best, least = fits, cost
    return best
