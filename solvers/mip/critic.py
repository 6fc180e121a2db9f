"""The anchored critic on a MIP back end, in any formulation."""


import pyomo.environ as pyo

from pessopt.clock import Clock
from pessopt.errors import require, require_choice
from pessopt.models import critic as models
from pessopt.models import sparsity
from pessopt.models.box import Box
from pessopt.models.critic_bounds import no_bounds, textbook_bounds, tight_bounds
from pessopt.models.formulations import (
    CRITIC_FORMULATIONS,
    DEFAULT,
    WITHOUT_BOUNDS,
    require_buildable,
    require_small_hull,
)
from pessopt.problems.critic import AnchoredCritic, CriticPoint
from pessopt.solvers.anchored.refit import refit
from pessopt.solvers.certify import Claim
from pessopt.solvers.mip.proof import prove
from pessopt.solvers.mip.solve import require_solver
from pessopt.solvers.options import Options

_ELLIPSOIDS = {"perspective": models.perspective_ellipsoid, "hull": models.hull_ellipsoid}
_DEFAULTS = Options()


def require_formulation(formulation: str | None) -> None:
    require(
        formulation != "conic",
        "--formulation conic strengthens a regression's trimming, which the critic has frozen; "
        "use --formulation perspective",
    )
    require_choice("--formulation", formulation or DEFAULT, CRITIC_FORMULATIONS)


def build(
    anchored: AnchoredCritic,
    formulation: str | None = None,
    options: Options = _DEFAULTS,
    start: CriticPoint | None = None,
    *,
    adaptable: bool = False,
) -> pyo.ConcreteModel:
    """The model, whose binaries hold `model.incumbent`: the presolve's point, `start`, or None.

    An `adaptable` model is one that may be given more constraints, so it keeps every feasible point.
    """
    require_formulation(formulation)
    formulation = formulation or DEFAULT
    critic, bounds = anchored.critic, no_bounds(anchored)
    boxes = [step.weights for step in bounds]
    require_buildable(sum(_coefficients(box, critic.shape[0]) for box in boxes))
    if formulation == "big-m":
        bounds = textbook_bounds(anchored)
    elif formulation not in WITHOUT_BOUNDS:
        bounds = tight_bounds(anchored, boxes)
    if formulation == "hull":
        cases = sum(sparsity.support_count(step.weights, critic.sparsity) for step in bounds)
        require_small_hull(cases * (4 * critic.sparsity + 1))
    link = getattr(sparsity, formulation) if formulation in WITHOUT_BOUNDS else sparsity.big_m
    ellipsoid = _ELLIPSOIDS.get(formulation, models.plain_ellipsoid)
    model = models.anchored_critic(anchored, bounds, link, ellipsoid)
    model.incumbent = start
    if start is not None:
        models.start_from(model, start)
    return model


def read_point(model: pyo.ConcreteModel, anchored: AnchoredCritic) -> CriticPoint:
    return anchored.point(models.read_weights(model))


def solve(
    anchored: AnchoredCritic, options: Options, start: CriticPoint | None = None
) -> Claim[CriticPoint]:
    clock = Clock(options.time_limit)
    require_solver(options.solver, options.formulation)
    model = build(anchored, options.formulation, options, start)

    def read(solved: pyo.ConcreteModel) -> CriticPoint:
        point = read_point(solved, anchored)
        return refit(anchored, point) or point

    known = model.incumbent
    return prove(model, anchored, read, options, clock, warm_start=known is not None, known=known)


def _coefficients(box: Box, episodes: int) -> int:
    features = len(box.live)
    return features * (features + 1) // 2
