"""SRLE2 on a MIP back end, in any formulation."""

from dataclasses import replace

import pyomo.environ as pyo

from pessopt.clock import Clock
from pessopt.errors import require, require_choice
from pessopt.models import regression_cones, sparsity
from pessopt.models.formulations import (
    DEFAULT,
    FORMULATIONS,
    WITHOUT_BOUNDS,
    require_buildable,
    require_small_hull,
)
from pessopt.models.regression import read_fit, srle2, start_from
from pessopt.models.regression_bounds import (
    Bounds,
    no_bounds,
    null_fit,
    textbook_bounds,
    tight_bounds,
)
from pessopt.problems.regression import Fit, RegressionProblem
from pessopt.solvers.certify import Claim
from pessopt.solvers.mip.proof import prove
from pessopt.solvers.mip.solve import require_solver
from pessopt.solvers.options import Options
from pessopt.solvers.srle2 import native
from pessopt.solvers.srle2.refit import refit

_REWRITES = {
    "perspective": regression_cones.perspective_ridge,
    "hull": regression_cones.support_hull,
    "conic": regression_cones.conic_trimming,
}
_DEFAULTS = Options()


def build(
    problem: RegressionProblem,
    formulation: str | None = None,
    options: Options = _DEFAULTS,
    start: Fit | None = None,
    *,
    adaptable: bool = False,
) -> pyo.ConcreteModel:
    """The model, whose binaries hold the heuristic's fit, `model.incumbent`.

    An `adaptable` model is one that may be given more constraints, so nothing in it relies on that
    fit being allowed.
    """
    formulation = formulation or DEFAULT
    require_choice("--formulation", formulation, FORMULATIONS)
    if adaptable and formulation == DEFAULT:
        formulation = "sos1"  # every other bound here comes from the cost of some fit
    n, d = problem.X.shape
    if formulation != DEFAULT:
        require_buildable(n * d + ((n + d) ** 2 if formulation == "conic" else 0))
    heuristic = replace(options, solver="heuristic", formulation=None)
    incumbent = refit(problem, native.solve(problem, heuristic, start).point or null_fit(problem))

    if formulation in WITHOUT_BOUNDS:
        bounds, link = no_bounds(problem), getattr(sparsity, formulation)
    elif formulation == DEFAULT:
        bounds, link = tight_bounds(problem, incumbent), sparsity.big_m_where_safe
        require_buildable(n * len(bounds.weights.live))
    else:
        bounds, link = (
            _big_ms(problem, formulation, null_fit(problem) if adaptable else incumbent),
            sparsity.big_m,
        )
    cost = problem.objective(incumbent)
    model = srle2(problem, bounds, cost, link, screen_rows=formulation == DEFAULT)
    if formulation in _REWRITES:
        _REWRITES[formulation](model, problem)
    model.incumbent = incumbent
    start_from(model, problem, incumbent)
    return model


def solve(problem: RegressionProblem, options: Options, start: Fit | None = None) -> Claim[Fit]:
    """Only the default formulation, or a given `start`, hands the solver a first point."""
    clock = Clock(options.time_limit)
    require_solver(options.solver, options.formulation)
    model = build(problem, options.formulation, options, start)
    if problem.objective(model.incumbent) <= problem.tolerance(0.0):
        return Claim(options.solver, model.incumbent, 0.0, nodes=0)  # no cost is negative
    claim = prove(
        model,
        problem,
        lambda solved: refit(problem, read_fit(solved)),
        options,
        clock,
        warm_start=start is not None or options.formulation in (None, DEFAULT),
        known=model.incumbent,
    )
    return replace(claim, bound=max(0.0, claim.bound or 0.0))


def _big_ms(problem: RegressionProblem, formulation: str, fit: Fit) -> Bounds:
    bounds = textbook_bounds(problem) if formulation == "big-m" else tight_bounds(problem, fit)
    require(
        bounds.weights.finite,
        f"--formulation {formulation} needs bounds on the weights, and none follow from these "
        "data; give --l1 or --ridge, or use --formulation sos1",
    )
    if formulation == "hull":
        rows = len(problem.y) if problem.trim else 0
        cases = sparsity.support_count(bounds.weights, problem.sparsity)
        require_small_hull(cases * 2 * (rows + problem.sparsity + 2))
    return bounds
