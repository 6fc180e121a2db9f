"""Each formulation with its binaries relaxed: a cone program whose optimum is a lower bound."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from pessopt.arrays import Array
from pessopt.clock import Clock
from pessopt.problems.critic import AnchoredCritic
from pessopt.solvers.options import Options
from pessopt.solvers.relaxations import dense

if TYPE_CHECKING:
    from pessopt.models.built import Built
    from pessopt.models.formulations import Formulation, Kind

WITHOUT_L0 = "l1"  # the relaxation that drops the sparsity altogether

_ZERO = 1e-6  # of the largest variable: an interior-point method never reaches 0 itself
_UNITS = (1.0, 10.0, 0.1, 100.0)  # a solve that stalls on one scale of the objective tries the next
_MOST_FEATURES_FOR_CONES = 60  # with more, ADMM is quicker than an interior-point method


@dataclass(frozen=True, eq=False)
class Relaxed:
    bound: float | None = None
    weights: Array | None = None  # (H, d), possibly dense; a regression has one row
    solved: bool = False  # the bound is the relaxation's optimum
    vacuous: bool = False  # the bound needs no solver, which leaves the weights to rounding errors
    presolved: bool = False


def relaxations_for(kind: Kind) -> tuple[str, ...]:
    """A formulation with no bounds has no big-Ms, so each of those relaxes to the first here."""
    from pessopt.models.formulations import FORMULATIONS, NO_BOUNDS, names_for

    formulations = (FORMULATIONS[name] for name in names_for(kind))
    plain = (f for f in formulations if not (f.presolve or f.all_patterns))
    return (WITHOUT_L0, *(f.name for f in plain if f.bounds is not NO_BOUNDS))


def formulation_of(relaxation: str | Formulation) -> str | Formulation:
    return "sos1" if relaxation == WITHOUT_L0 else relaxation


def relax_model(built: Built[Any], features: int, clock: Clock) -> Relaxed:
    """Solve the model with its binaries in [0, 1], and without any cuts that are not convex."""
    from pessopt.models.critic.exact import drop_nonconvex_cuts
    from pessopt.models.scaling import unit_of
    from pessopt.solvers.mip.compiling import objective_of
    from pessopt.solvers.mip.solve import solve_model

    model, in_time = built.model, not clock.expired
    drop_nonconvex_cuts(model)
    typical = unit_of(objective_of(model))
    for unit in typical * np.array(_UNITS):
        outcome = solve_model(model, "clarabel", relax=True, unit=unit, time_limit=clock.remaining)
        if outcome.bound is not None or clock.expired:
            break
    if outcome.bound is None or outcome.objective is None:
        return Relaxed(presolved=built.presolved)
    weights = np.zeros((len(built.vectors), features))
    for w, vector in zip(weights, built.vectors, strict=True):
        x = np.array([x.value or 0.0 for x in vector.x.values()])
        sizes = np.abs(x) / [unit_of(x) for x in vector.x.values()]
        w[list(vector.J)] = np.where(sizes > _ZERO * sizes.max(initial=0.0), x, 0.0)
    vacuous = outcome.bound < built.lowest + _ZERO * typical
    bound = built.lowest if vacuous else outcome.bound
    return Relaxed(bound, weights, in_time, vacuous, built.presolved)


def relax_anchored(
    anchored: AnchoredCritic, relaxation: str | Formulation, clock: Clock, gap: float = 1e-6
) -> Relaxed:
    if (direct := without_a_model(anchored, relaxation, clock, gap)) is not None:
        return direct
    from pessopt.solvers.critic.anchored.mip import formulate

    built = formulate(anchored, formulation_of(relaxation), Options(time_limit=clock.remaining))
    return relax_model(built, anchored.critic.shape[1], clock)


def without_a_model(
    anchored: AnchoredCritic, relaxation: str | Formulation, clock: Clock, gap: float = 1e-6
) -> Relaxed | None:
    """The anchored critic without ℓ0, where that is quicker than building its model."""
    if relaxation != WITHOUT_L0 or anchored.critic.discounted:
        return None
    critic, (weights, bound) = anchored.critic, dense.closed_form(anchored)
    if all(np.abs(w).sum() <= step.l1 for w, step in zip(weights, critic.steps, strict=True)):
        return Relaxed(bound, weights, True)
    if critic.shape[1] <= _MOST_FEATURES_FOR_CONES:
        return None
    weights, bound = dense.by_admm(anchored, gap, clock)
    return Relaxed(bound, weights, critic.start @ weights[0] - bound <= critic.tolerance(bound))
