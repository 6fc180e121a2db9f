"""What rounding can do to an ellipsoid."""

import math

from pessopt.problems.critic import CriticProblem


def rounding_share(problem: CriticProblem) -> float:
    """Rounding in Σ and its factors moves entry (i, j) by at most this share of √(Σ_ii Σ_jj) / 2s.

    Taking it off the diagonal can only enlarge the ellipsoid, so every bound stays valid.
    """
    return problem.sparsity * (problem.shape[0] + 8 * problem.sparsity) * math.ulp(1.0)


def collinear(h: int) -> str:
    return (
        f"the features of step {h + 1} are collinear to rounding error; "
        "raise `ridge`, or remove rows with huge feature values"
    )
