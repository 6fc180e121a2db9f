"""Each formulation with its binaries relaxed: a cone program whose optimum is a lower bound."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from pessopt.arrays import Array
from pessopt.clock import Clock
from pessopt.problems.critic import AnchoredCritic
from pessopt.solvers.relaxations import dense

if TYPE_CHECKING:
    from pyomo.environ import Block, ConcreteModel

RELAXATIONS = ("l1", "big-m", "tight", "perspective", "hull")
REGRESSION_RELAXATIONS = (*RELAXATIONS, "conic")

_ZERO = 1e-6  # of the largest variable: an interior-point method never reaches 0 itself
_UNITS = (1.0, 10.0, 0.1, 100.0)  # a solve that stalls on one scale of the objective tries the next
_MOST_FEATURES_FOR_CONES = 60  # with more, ADMM is far quicker than an interior-point method


@dataclass(frozen=True, eq=False)
class Relaxed:
    bound: float | None
    weights: Array | None  # (H, d), possibly dense; a regression has one row
    solved: bool  # the bound is the relaxation's optimum
    interrupted: bool = False
    vacuous: bool = False  # a regression's bound is 0, which leaves its weights to rounding errors


def formulation_of(relaxation: str) -> str:
    """SOS1 has no big-Ms, so relaxing it leaves nothing of ℓ0."""
    return "sos1" if relaxation == "l1" else relaxation


def drop_nonconvex_cuts(model: "ConcreteModel") -> None:
    """Let an exact critic choose any candidate pattern, even one that the oracle would beat."""
    for step in (model.component("step") or {}).values():
        for name in "attains", "rival":
            if (cuts := step.component(name)) is not None:
                cuts.deactivate()


def relax_model(model: "ConcreteModel", vectors: "Iterable[Block]", clock: Clock) -> Relaxed:
    """Solve the relaxation, and read the weights from the model's sparse `vectors`."""
    from pessopt.solvers.mip.solve import solve_model

    for unit in model.unit * np.array(_UNITS):
        outcome = solve_model(model, "clarabel", relax=True, unit=unit, time_limit=clock.remaining)
        if outcome.status != "unknown" or outcome.interrupted or clock.expired:
            break
    if outcome.status != "optimal":
        return Relaxed(None, None, False, outcome.interrupted)
    return Relaxed(outcome.bound, np.array([_read(v) for v in vectors]), True, outcome.interrupted)


def _read(vector: "Block") -> Array:
    x = np.array([vector.x[j].value if j in vector.J else 0.0 for j in range(len(vector.unit))])
    weights: Array = vector.unit * np.where(np.abs(x) > _ZERO * np.abs(x).max(initial=0), x, 0.0)
    return weights


def relax_anchored(
    anchored: AnchoredCritic, relaxation: str, clock: Clock, gap: float = 1e-6
) -> Relaxed:
    critic = anchored.critic
    if relaxation == "l1":
        weights, bound = dense.closed_form(anchored)
        if all(np.abs(w).sum() <= step.l1 for w, step in zip(weights, critic.steps, strict=True)):
            return Relaxed(bound, weights, True)
        if critic.shape[1] > _MOST_FEATURES_FOR_CONES:
            weights, bound = dense.by_splitting(anchored, gap, clock)
            return Relaxed(
                bound, weights, critic.start @ weights[0] - bound <= critic.tolerance(bound)
            )
    from pessopt.solvers.critic.anchored.mip import build

    model = build(anchored, formulation_of(relaxation))
    return relax_model(model, [step.w for step in model.step.values()], clock)
