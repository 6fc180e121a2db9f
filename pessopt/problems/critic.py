"""PessOpt, problem (14) of "Sparse Offline Reinforcement Learning with Corruption Robustness"."""

import math
from dataclasses import dataclass, field

import numpy as np

from pessopt.arrays import Array, Index
from pessopt.errors import require
from pessopt.problems.labels import Labels
from pessopt.problems.matrix import Matrix
from pessopt.problems.regression import FEASIBILITY, Fit, RegressionProblem, norm_violation


@dataclass(frozen=True, eq=False)
class Step:
    """One step of a log under a policy. An episode that has ended is a row of zeros."""

    Z: Matrix  # logged features
    rewards: Array
    Psi: Matrix | None  # next states' features averaged over the policy; None at the last step
    alpha: float
    l1: float = math.inf


@dataclass(frozen=True, eq=False)
class CriticPoint:
    weights: Array  # (H, d)
    centres: Array  # (H, d)
    trimmed: tuple[Index, ...]  # the rows behind each centre that its regression left out


@dataclass(frozen=True, eq=False)
class CriticProblem:
    """min start·w₀  s.t.  ‖w_h − c_h‖_{Σ_h} ≤ α_h,  ‖w_h‖₁ ≤ l1_h,  ‖w_h‖₀ ≤ sparsity.

    Σ_h = Z_hᵀZ_h/N + regulariser·I, and c_h answers `regression(h, w_{h+1})`. Steps count from 0.
    `violation` takes the centres as given: the coupling ties them to the regressions.
    """

    steps: tuple[Step, ...]
    start: Array  # (d,) start features averaged over the policy
    sparsity: int
    trim: int
    ridge: float
    regulariser: float  # λ + ε in the paper
    labels: Labels = field(default_factory=Labels)

    def __post_init__(self) -> None:
        require(self.steps, "the critic needs at least one step; raise `horizon`")
        last = self.regression(self.horizon - 1, None)
        object.__setattr__(self, "sparsity", last.sparsity)
        require(
            self.regulariser > 0,
            "the ellipsoids are unbounded; give `ridge` or `corruption` above 0",
        )
        for step in self.steps:
            require(
                0 <= step.alpha < math.inf, f"`alpha` is {step.alpha}; give a radius, 0 or more"
            )

    @property
    def horizon(self) -> int:
        return len(self.steps)

    @property
    def shape(self) -> tuple[int, int]:
        """Episodes and features."""
        return self.steps[0].Z.shape

    @property
    def discounted(self) -> bool:
        """The only step follows itself, and its Ψ holds the discount."""
        return self.steps[-1].Psi is not None

    def successor(self, h: int) -> int | None:
        """The step whose weights set step h's targets."""
        return h + 1 if h + 1 < self.horizon else h if self.discounted else None

    def following(self, weights: Array) -> list[Array | None]:
        """For each step, its successor's row of these (H, d) weights."""
        return [None if g is None else weights[g] for g in map(self.successor, range(self.horizon))]

    def regression(self, h: int, w_next: Array | None) -> RegressionProblem:
        """The inner problem of step h: y = r_h + Ψ_{h+1}·w_next."""
        step = self.steps[h]
        future = 0.0 if step.Psi is None or w_next is None else step.Psi.times(w_next)
        return RegressionProblem(
            step.Z,
            step.rewards + future,
            self.sparsity,
            self.trim,
            self.ridge,
            step.l1,
            labels=self.labels,
        )

    def covariance(self, h: int, index: Index) -> Array:
        """Σ_h on the given features."""
        columns = self.steps[h].Z.columns(index)
        return columns.T @ columns / len(columns) + self.regulariser * np.eye(len(index))

    def distance(self, h: int, w: Array, centre: Array) -> float:
        """‖w − centre‖ in the norm of Σ_h."""
        move = w - centre
        image = self.steps[h].Z.times(move)
        return math.sqrt(image.dot(image) / len(image) + self.regulariser * move.dot(move))

    def objective(self, point: CriticPoint) -> float:
        return float(self.start.dot(point.weights[0]))

    def violation(self, point: CriticPoint) -> str | None:
        for h, step in enumerate(self.steps):
            w, c = point.weights[h], point.centres[h]
            if broken := norm_violation(w, self.sparsity, step.l1):
                return f"at step {h + 1}, {broken}"
            distance = self.distance(h, w, c)
            excess = distance - step.alpha * (1 + FEASIBILITY)
            if not (excess <= 0 or excess <= 1e-11 * self.distance(h, c, np.zeros_like(c))):
                return f"at step {h + 1}, the distance {distance:.9g} exceeds α = {step.alpha:.9g}"
        return None

    def tolerance(self, objective: float) -> float:
        return 1e-6 * max(1.0, abs(objective))


@dataclass(frozen=True, eq=False)
class Anchor:
    """A frozen pattern of one step's regression: c[support] = offset + slope·w_next."""

    support: Index  # (t,)
    trimmed: Index
    offset: Array  # (t,)
    slope: Array  # (t, d); zeros at the last step
    fit: Fit  # the plain backward pass's centre, where the pattern was frozen

    def centre(self, w_next: Array | None) -> Array:
        c = np.zeros(self.slope.shape[1])
        c[self.support] = self.offset if w_next is None else self.offset + self.slope.dot(w_next)
        return c


@dataclass(frozen=True, eq=False)
class AnchoredCritic:
    """The critic with every pattern frozen: a mixed-integer second-order cone program."""

    critic: CriticProblem
    anchors: tuple[Anchor, ...]

    def point(self, weights: Array) -> CriticPoint:
        following = self.critic.following(weights)
        centres = [anchor.centre(w) for anchor, w in zip(self.anchors, following, strict=True)]
        return CriticPoint(weights, np.array(centres), tuple(a.trimmed for a in self.anchors))

    def objective(self, point: CriticPoint) -> float:
        return self.critic.objective(point)

    def violation(self, point: CriticPoint) -> str | None:
        return self.critic.violation(self.point(point.weights))

    def tolerance(self, objective: float) -> float:
        return self.critic.tolerance(objective)
