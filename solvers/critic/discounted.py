"""The discounted critic: one step whose regression answers to the step's own weights.

Its pattern is frozen where fitted evaluation settles. The centre is then c = a + M·w, so that
w − c = (I − M)(w − w*) with w* the fixed point. That is a one-step critic around w*, in the metric
(I − M)ᵀΣ(I − M), and the searches solve it as one.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache

import numpy as np

from pessopt.arrays import Array, Index
from pessopt.errors import require
from pessopt.problems.critic import Anchor, AnchoredCritic, CriticProblem
from pessopt.problems.matrix import DenseMatrix
from pessopt.problems.regression import Fit, norm_violation

MAX_FEATURES = 3000  # the metric is a dense d × d matrix
_MOST_PATTERNS = 100


def settled_anchor(problem: CriticProblem, anchor_at: Callable[[Array], Anchor]) -> Anchor:
    """Jump to each pattern's own fixed point, and refit there, until a pattern comes back.

    `anchor_at(w)` runs the oracle on the targets of w. If patterns cycle, no w equals its centre;
    the last is frozen then, and `consistent` tells whether the optimum agrees with the oracle.
    """
    d = problem.shape[1]
    require(
        d <= MAX_FEATURES,
        f"{d:,} features is over the discounted critic's limit of {MAX_FEATURES:,}; use fewer",
    )
    w, seen = np.zeros(d), set[tuple[bytes, bytes]]()
    for _ in range(_MOST_PATTERNS):
        anchor = anchor_at(w)
        fixed = _fixed_point(problem, anchor)
        pattern = anchor.support.tobytes(), np.sort(anchor.trimmed).tobytes()
        if fixed is not None and pattern in seen:
            break
        seen.add(pattern)
        w = anchor.fit.weights if fixed is None else fixed
    require(
        fixed is not None,
        "the policy's fitted values diverge on this log; lower `discount`, or raise `ridge`",
    )
    assert fixed is not None
    return replace(anchor, fit=Fit(fixed))


def _fixed_point(problem: CriticProblem, anchor: Anchor) -> Array | None:
    """The w = a + M·w that iterating reaches, if it does, and if that lies in the ℓ1 ball."""
    M = anchor.slope[:, anchor.support]
    if np.abs(np.linalg.eigvals(M)).max(initial=0.0) >= 1:
        return None
    w = np.zeros(problem.shape[1])
    w[anchor.support] = np.linalg.solve(np.eye(len(M)) - M, anchor.offset)
    return None if norm_violation(w, problem.sparsity, problem.steps[0].l1) else w


@lru_cache(maxsize=1)
def as_one_step(anchored: AnchoredCritic) -> AnchoredCritic:
    """A critic with the same feasible weights and objective, whose centre is constant."""
    problem, (anchor,) = anchored.critic, anchored.anchors
    (step,), d = problem.steps, problem.shape[1]
    away = np.eye(d)
    away[anchor.support] -= anchor.slope
    root = np.linalg.cholesky(problem.covariance(0, np.arange(d))).T @ away
    _, sizes, axes = np.linalg.svd(root)
    # The metric's least eigenvalue is the regulariser, and d rows of features carry the rest.
    rows = math.sqrt(d) * np.sqrt(sizes**2 - sizes[-1] ** 2)[:, None] * axes
    only = replace(step, Z=DenseMatrix(rows), rewards=np.zeros(d), Psi=None)
    critic = replace(problem, steps=(only,), trim=0, regulariser=float(sizes[-1] ** 2))
    none: Index = np.arange(0)
    centre = anchor.fit.weights[anchor.support]
    still = Anchor(anchor.support, none, centre, np.zeros_like(anchor.slope), anchor.fit)
    return AnchoredCritic(critic, (still,))
