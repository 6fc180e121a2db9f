"""A relaxed critic that stands in for the ℓ0 one."""

from dataclasses import replace

from pessopt.clock import Clock
from pessopt.errors import require, require_choice
from pessopt.problems.critic import CriticProblem
from pessopt.solvers.certify import Claim, certify
from pessopt.solvers.critic import CriticSolution
from pessopt.solvers.critic.anchored.freeze import Frozen, freeze, plain_point
from pessopt.solvers.options import Options
from pessopt.solvers.relaxations.continuous import WITHOUT_L0, relax_anchored, relaxations_for
from pessopt.solvers.relaxations.dense import inside

MAX_WEIGHTS = 1_000  # over all steps, where a cone model is built at every actor step

_DEFAULTS = Options()
_ACTOR_GAP = 1e-4  # of the value; the actor cannot tell weights apart that are this close


def solve_relaxed_critic(
    problem: CriticProblem,
    relaxation: str,
    options: Options = _DEFAULTS,
    previous: CriticSolution | None = None,
) -> CriticSolution:
    """The anchored critic's relaxation, around the same sparse centres.

    The weights are checked against the ellipsoids and the ℓ1 balls, but may be dense, so the status
    is never `optimal`. `options` choose the oracle's back end; `previous` warms it.
    """
    if relaxation != WITHOUT_L0:  # which may need no model, and so no Pyomo
        require_choice("`relaxation`", relaxation, relaxations_for("anchored"))
    require(
        options.estimator.exact,
        f"{options.estimator.name} has no pattern to anchor; drop `relaxation`, or use "
        "`oracle='srle2'`",
    )
    count = problem.horizon * problem.shape[1]
    require(
        relaxation == WITHOUT_L0 or count <= MAX_WEIGHTS,
        f"the {relaxation} relaxation would have {count:,} weights, over the limit of "
        f"{MAX_WEIGHTS:,}; use `relaxation='l1'`",
    )
    clock, warm = Clock(options.time_limit), None
    if previous is not None and previous.anchored is not None and previous.regressions:
        warm = Frozen(previous.anchored, previous.regressions)
        if options.solver == "auto" and not warm.proved:
            options = replace(options, solver="heuristic", formulation=None)
    frozen = freeze(problem, options, warm)
    anchored = frozen.anchored
    relaxed = relax_anchored(anchored, relaxation, clock, _ACTOR_GAP)

    without_l0 = replace(problem, sparsity=problem.shape[1])
    point = None if relaxed.weights is None else anchored.point(inside(anchored, relaxed.weights))
    message = f"the {relaxation} relaxation"
    if point is None or without_l0.violation(point) is not None:
        point, message = plain_point(anchored), f"{message} was not solved; these are the centres"
    bound = relaxed.bound if frozen.proved else None
    claim = Claim(relaxation, point, bound, message=message)
    result = certify(without_l0, claim, clock)
    if result.status == "optimal":
        result = replace(result, status="feasible")
    return CriticSolution(result, "anchored", None, anchored, frozen.regressions)
