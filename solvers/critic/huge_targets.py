"""Kept targets so large that a regression's cost no longer tells the centres in its ball apart."""

import math
from dataclasses import replace

import numpy as np

from pessopt.arrays import Array
from pessopt.problems.regression import Fit, RegressionProblem
from pessopt.solvers.critic.budget import unproving
from pessopt.solvers.options import Options
from pessopt.solvers.regression.solve import solve_regression

_ORDINARY, _LARGEST = 1e2, 1e4  # targets' sizes, in units of the ball's reach


def huge_targets_message(h: int) -> str:
    return (
        f"at step {h + 1} the kept targets dwarf the ℓ1 radius, which rules out a proof; "
        "raise `l1` or `corruption`"
    )


def fits_within(problem: RegressionProblem, fit: Fit, gap: float) -> bool:
    """Whether the mean square of all that the ℓ1 ball can fit is below this gap in the cost."""
    if problem.l1 == math.inf or problem.sparsity == 0:
        return False
    return 0 < _reach(problem, problem.kept(fit).astype(float)) ** 2 < len(problem.y) * gap


def shrunk_fit(problem: RegressionProblem, fit: Fit | None, options: Options) -> Fit | None:
    """The centre with the huge targets shrunk in proportion; None if a proof fixes it as it is.

    Shrunk, they still press the centre against the ball from the same side.
    """
    if fit is None or problem.l1 == math.inf:
        return None
    if not fits_within(problem, fit, problem.tolerance(problem.objective(fit))):
        return None
    sizes, kept = np.abs(problem.y), problem.kept(fit).astype(float)
    reach = _reach(problem, kept)
    share = min(1.0, _LARGEST * reach / ((sizes * kept).max() or reach))
    shrunk = np.maximum(np.minimum(sizes, _ORDINARY * reach), share * sizes)
    milder = replace(problem, y=np.copysign(shrunk, problem.y))
    return solve_regression(milder, replace(unproving(options), time_limit=None)).point


def _reach(problem: RegressionProblem, kept: Array) -> float:
    """The greatest norm of the fitted values on the kept rows, over the ball."""
    return problem.l1 * math.sqrt(problem.X.squared_norms(kept).max())
