"""Kept targets so large that a regression's cost no longer tells the centres in its ball apart."""

import math
from dataclasses import replace

import numpy as np

from pessopt.arrays import Array
from pessopt.problems.regression import Fit, RegressionProblem

_ORACLE_PRECISION = 1e-6  # the share of its cost to which a regression is proved
_ORDINARY, _LARGEST = 1e2, 1e4  # targets' sizes, in units of the ball's reach


def huge_targets_message(h: int) -> str:
    return (
        f"at step {h + 1} the kept targets dwarf the ℓ1 radius, which rules out a proof; "
        "raise `l1` or `corruption`"
    )


def has_huge_targets(problem: RegressionProblem, fit: Fit, precision: float) -> bool:
    """Whether this share of the cost exceeds the square of all that the ball can fit."""
    if problem.l1 == math.inf or problem.sparsity == 0:
        return False
    reach = _reach(problem, _kept(problem, fit))
    return 0 < reach**2 < precision * len(problem.y) * problem.objective(fit)


def with_targets_shrunk(problem: RegressionProblem, fit: Fit) -> RegressionProblem | None:
    """The problem with its giant targets shrunk in proportion; None if the oracle copes with them.

    Shrunk, they still press the centre against the ball from the same side.
    """
    if not has_huge_targets(problem, fit, _ORACLE_PRECISION):
        return None
    sizes, kept = np.abs(problem.y), _kept(problem, fit)
    reach = _reach(problem, kept)
    share = min(1.0, _LARGEST * reach / ((sizes * kept).max() or reach))
    shrunk = np.maximum(np.minimum(sizes, _ORDINARY * reach), share * sizes)
    return replace(problem, y=np.copysign(shrunk, problem.y))


def _kept(problem: RegressionProblem, fit: Fit) -> Array:
    kept = np.ones(len(problem.y))
    kept[problem.trimmed(fit)] = 0.0
    return kept


def _reach(problem: RegressionProblem, kept: Array) -> float:
    """The greatest norm of the fitted values on the kept rows, over the ball."""
    return problem.l1 * math.sqrt(problem.X.squared_norms(kept).max())
