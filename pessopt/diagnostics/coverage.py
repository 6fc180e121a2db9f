"""Uniform coverage ξ and sparse concentrability κ: Assumptions 2.2 and 2.3 of the first paper."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
from scipy.linalg import eigh

from pessopt.arrays import Array, Index
from pessopt.errors import require
from pessopt.instances.mdp import MDP
from pessopt.logs.states import States

MAX_FEATURES = 3000
MAX_SUPPORTS = 50_000
_JITTER = 1e-12  # added to a unit diagonal, so that a direction the data lack has a finite ratio
_UNBOUNDED = 1e8  # a ratio above this is the jitter's doing


@dataclass(frozen=True)
class Bracket:
    lower: float  # attained on `support`
    upper: float
    support: tuple[int, ...]

    @property
    def exact(self) -> bool:
        return self.upper <= self.lower * (1 + 1e-6)


def occupied_rows(mdp: MDP, features: Array, policy: Any) -> Iterator[Array]:
    """For each step, a matrix R with RᵀR = Σ_h = E[φφᵀ] under the policy."""
    for visits in mdp.occupancy(policy):
        yield features[visits > 0] * np.sqrt(visits[visits > 0])[:, None]


def acted_rows(states: States, probabilities: Array) -> Array:
    """Such an R for equally likely states, at which actions have these probabilities."""
    m, n_actions, d = states.shape
    _require_features(d)
    root = np.empty((0, d))
    for action in range(n_actions):
        odds = probabilities[:, action]
        rows = states.chosen(np.full(m, action), odds > 0).dense() * np.sqrt(odds / m)[:, None]
        root = np.vstack([root, rows[odds > 0]])
        root = np.asarray(np.linalg.qr(root, mode="r")) if len(root) > 4 * d else root
    return root


def uniform_coverage(rows: Array) -> float:
    """ξ, the least eigenvalue of RᵀR. It is 0 whenever there are fewer rows than features."""
    if len(rows) < rows.shape[1]:
        return 0.0
    eigenvalues = np.linalg.eigvalsh(second_moment(rows))
    rounding = len(eigenvalues) * np.finfo(float).eps * eigenvalues[-1]
    return float(eigenvalues[0]) if eigenvalues[0] > rounding else 0.0


def _require_features(d: int) -> None:
    require(
        d <= MAX_FEATURES, f"{d} features is over diagnose's limit of {MAX_FEATURES}; use fewer"
    )


def second_moment(rows: Array) -> Array:
    _require_features(rows.shape[1])
    return rows.T @ rows


def concentrability(target: Array, data: Array, sparsity: int) -> Bracket:
    """κ = max of zᵀ·target·z / zᵀ·data·z over the z with at most 2s nonzeros.

    Exact up to `MAX_SUPPORTS` supports. Beyond, local search attains the lower end, and the upper
    end drops the limit on nonzeros.
    """
    require(sparsity >= 1, f"`sparsity` is {sparsity}; give 1 or more")
    d = len(data)
    size = min(2 * sparsity, d)
    spread = np.sqrt(np.diag(data) + np.diag(target))
    scale = 1 / np.where(spread > 0, spread, 1.0)
    target, data = (matrix * np.outer(scale, scale) for matrix in (target, data))
    data += _JITTER * np.eye(d)
    if math.comb(d, size) <= MAX_SUPPORTS:
        lower, support = _best(target, data, np.array(list(combinations(range(d), size))))
        upper = lower
    else:
        lower, support = _local_search(target, data, size)
        upper = max(lower, float(eigh(target, data, eigvals_only=True)[-1]))
    lower, upper = (math.inf if end > _UNBOUNDED else end for end in (lower, upper))
    return Bracket(lower, upper, tuple(sorted(support.tolist())))


def _best(target: Array, data: Array, supports: Index) -> tuple[float, Index]:
    """The support with the largest generalised eigenvalue."""
    blocks = supports[:, :, None], supports[:, None, :]
    whiten = np.linalg.inv(np.linalg.cholesky(data[blocks]))
    ratios = np.linalg.eigvalsh(whiten @ target[blocks] @ whiten.mT)[:, -1]
    return float(ratios.max()), supports[ratios.argmax()]


def _local_search(target: Array, data: Array, size: int) -> tuple[float, Index]:
    """Add the best feature until the support is full, then let each member be replaced once."""
    support, ratio = np.empty(0, np.int64), 0.0
    for _ in range(2 * size):
        held = support[1:] if len(support) == size else support
        others = np.setdiff1d(np.arange(len(data)), held)
        ratio, support = _best(
            target, data, np.column_stack([np.tile(held, (len(others), 1)), others])
        )
    return ratio, support
