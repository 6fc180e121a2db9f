"""The anchored critic on a MIP back end, in any formulation."""

import pyomo.environ as pyo

from pessopt.clock import Clock
from pessopt.errors import require, require_choice
from pessopt.models import sparsity
from pessopt.models.critic import anchored as models
from pessopt.models.critic.bounds import no_bounds, textbook_bounds, tight_bounds
from pessopt.models.formulations import (
    CRITIC_FORMULATIONS,
    DEFAULT,
    WITHOUT_BOUNDS,
    require_buildable,
    require_small_hull,
)
from pessopt.problems.critic import AnchoredCritic, CriticPoint
from pessopt.solvers.certify import Claim
from pessopt.solvers.critic.anchored.freeze import plain_point
from pessopt.solvers.critic.anchored.presolve import presolve
from pessopt.solvers.critic.anchored.refit import refit
from pessopt.solvers.mip.proof import presolve_seconds, prove
from pessopt.solvers.mip.solve import require_solver
from pessopt.solvers.options import Options

_ELLIPSOIDS = {"perspective": models.perspective_ellipsoid, "hull": models.hull_ellipsoid}
_DEFAULTS = Options()


def require_formulation(formulation: str | None) -> None:
    require(
        formulation != "conic",
        "`formulation='conic'` strengthens a regression's trimming, which the critic has frozen; "
        "use `formulation='perspective'`",
    )
    require_choice("`formulation`", formulation or DEFAULT, CRITIC_FORMULATIONS)


def blocks(formulation: str | None) -> tuple[sparsity.Link, models.Ellipsoid]:
    """How a formulation writes ‖w‖₀ ≤ s and the ellipsoid."""
    name = formulation or DEFAULT
    return sparsity.LINKS.get(name, sparsity.big_m), _ELLIPSOIDS.get(name, models.plain_ellipsoid)


def build(
    anchored: AnchoredCritic,
    formulation: str | None = None,
    options: Options = _DEFAULTS,
    start: CriticPoint | None = None,
    *,
    adaptable: bool = False,
) -> pyo.ConcreteModel:
    """The model, whose binaries hold a feasible point, `model.incumbent`.

    An `adaptable` model may be given more constraints, so it keeps every feasible point.
    """
    require_formulation(formulation)
    formulation = formulation or DEFAULT
    critic, bounds = anchored.critic, no_bounds(anchored)
    boxes, start = [step.weights for step in bounds], start or plain_point(anchored)
    if formulation == DEFAULT:
        found = presolve(anchored, start, Clock(presolve_seconds(options)))
        known, start = found.feasible if adaptable else found.weights, found.start
        boxes = [ours & theirs for ours, theirs in zip(boxes, known, strict=True)]
    require_buildable(sum(len(box.live) ** 2 // 2 for box in boxes))
    if formulation == "big-m":
        bounds = textbook_bounds(anchored)
    elif formulation not in WITHOUT_BOUNDS:
        bounds = tight_bounds(anchored, boxes)
    if formulation == "hull":
        cases = sum(sparsity.support_count(step.weights, critic.sparsity) for step in bounds)
        require_small_hull(cases * (4 * critic.sparsity + 1))
    model = models.anchored_critic(anchored, bounds, *blocks(formulation))
    model.incumbent = start
    models.start_from(model, start)
    return model


def read_point(model: pyo.ConcreteModel, anchored: AnchoredCritic) -> CriticPoint:
    return anchored.point(models.read_weights(model))


def solve(
    anchored: AnchoredCritic, options: Options, start: CriticPoint | None = None
) -> Claim[CriticPoint]:
    """Only the default formulation, or a given `start`, hands the solver a first point."""
    clock = Clock(options.time_limit)
    require_solver(options.solver, options.formulation)

    def read(solved: pyo.ConcreteModel) -> CriticPoint:
        point = read_point(solved, anchored)
        return refit(anchored, point) or point

    try:
        model = build(anchored, options.formulation, options, start)
    except KeyboardInterrupt:
        return Claim(options.solver, start or plain_point(anchored), interrupted=True)
    warm = start is not None or options.formulation in (None, DEFAULT)
    return prove(model, anchored, read, options, clock, warm_start=warm, known=model.incumbent)
