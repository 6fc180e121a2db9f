"""The sparse bonus (8) of "Sparse Offline Reinforcement Learning with Corruption Robustness"."""

import math
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from pessopt.arrays import Array, Index
from pessopt.errors import require, require_choice
from pessopt.problems.critic import CriticProblem
from pessopt.problems.labels import Labels
from pessopt.problems.matrix import Matrix

READINGS = ("sparse", "tight")
MAX_COVARIANCE_FEATURES = 1000


@dataclass(frozen=True, eq=False)
class Bonus:
    """Γ(φ) = α·max over |S| ≤ size of √(φ_Sᵀ A_S φ_S), with Σ = factorᵀfactor + regulariser·I.

    A_S is (Σ⁻¹)_SS in the `sparse` reading, and (Σ_SS)⁻¹, which is never larger, in the `tight`.
    """

    factor: Array  # (at most d, d)
    regulariser: float  # λ + ε
    alpha: float
    size: int  # 2s
    reading: str

    def __post_init__(self) -> None:
        require_choice("`bonus`", self.reading, READINGS)
        require(
            self.regulariser > 0, "the bonus is unbounded; give `ridge` or `corruption` above 0"
        )
        require(0 <= self.alpha < math.inf, f"`alpha` is {self.alpha}; give a radius, 0 or more")
        require(self.size >= 0, "`sparsity` is negative; give a whole number, 0 or more")
        require(np.isfinite(self.factor).all(), "the bonus's covariance is not finite")
        object.__setattr__(self, "size", min(int(self.size), self.factor.shape[1]))

    @classmethod
    def of(cls, Z: Matrix, floor: float, alpha: float, sparsity: int, reading: str) -> "Bonus":
        """For logged features Z, with `floor` as the regulariser.

        Past the limit on features, Σ is lowered to the regulariser alone, which only raises Γ.
        """
        n, d = Z.shape
        factor = np.empty((0, d))
        if d <= MAX_COVARIANCE_FEATURES:
            factor = Z.dense() / math.sqrt(n)
            factor = np.asarray(np.linalg.qr(factor, mode="r")) if n > d else factor
        return cls(factor, floor, alpha, 2 * sparsity, reading)

    @cached_property
    def covariance(self) -> Array:
        return self.factor.T @ self.factor + self.regulariser * np.eye(self.factor.shape[1])

    @cached_property
    def precision(self) -> Array:
        inverse = np.linalg.inv(self.covariance)
        return (inverse + inverse.T) / 2

    def on(self, phi: Array, support: Index) -> float:
        """The bonus if this were the only support."""
        block, part = np.ix_(support, support), phi[support]
        if self.reading == "tight":
            return self.alpha * math.sqrt(part @ np.linalg.solve(self.covariance[block], part))
        return self.alpha * math.sqrt(part @ self.precision[block] @ part)


@dataclass(frozen=True, eq=False)
class BonusProblem:
    """The maximum in (8) for one φ. A point is a support, and −Γ is what is minimised."""

    bonus: Bonus
    phi: Array
    labels: Labels = field(default_factory=Labels)

    def __post_init__(self) -> None:
        d = self.bonus.factor.shape[1]
        require(self.phi.shape == (d,), f"φ has shape {self.phi.shape}; give {d} features")
        require(
            d <= MAX_COVARIANCE_FEATURES,
            f"{d} features is over the exact bonus's limit of {MAX_COVARIANCE_FEATURES}; use fewer",
        )

    @classmethod
    def of(cls, critic: CriticProblem, step: int, episode: int, reading: str) -> "BonusProblem":
        """The bonus of the state and action that one episode logged at one step."""
        n = critic.shape[0]
        require(0 <= step < critic.horizon, f"the step is {step}; give 0 to {critic.horizon - 1}")
        require(0 <= episode < n, f"the episode's position is {episode}; give 0 to {n - 1}")
        Z, alpha = critic.steps[step].Z, critic.steps[step].alpha
        bonus = Bonus.of(Z, critic.regulariser, alpha, critic.sparsity, reading)
        return cls(bonus, Z.correlate(np.eye(1, n, episode)[0]), critic.labels)

    def objective(self, support: Index) -> float:
        return -self.bonus.on(self.phi, support)

    def violation(self, support: Index) -> str | None:
        if len(np.unique(support)) < len(support) or len(support) > self.bonus.size:
            return f"the support is not a set of at most {self.bonus.size} features"
        return None

    def tolerance(self, objective: float) -> float:
        return 1e-6 * abs(objective)
