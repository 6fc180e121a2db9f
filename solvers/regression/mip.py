"""SRLE2 on a MIP back end, in any formulation."""

from dataclasses import replace

import pyomo.environ as pyo

from pessopt.clock import Clock
from pessopt.errors import require, require_choice
from pessopt.models import sparsity
from pessopt.models.formulations import (
    DEFAULT,
    FORMULATIONS,
    WITHOUT_BOUNDS,
    require_buildable,
    require_small_hull,
)
from pessopt.models.regression import cones as regression_cones
from pessopt.models.regression.bounds import (
    Bounds,
    narrowed,
    no_bounds,
    null_fit,
    textbook_bounds,
    tight_bounds,
)
from pessopt.models.regression.srle2 import read_fit, srle2, start_from
from pessopt.problems.regression import Fit, RegressionProblem
from pessopt.solvers.certify import Claim
from pessopt.solvers.mip.proof import presolve_seconds, prove
from pessopt.solvers.mip.solve import require_solver
from pessopt.solvers.options import Options
from pessopt.solvers.regression import native
from pessopt.solvers.regression.refit import refit
from pessopt.solvers.regression.search.presolve import presolve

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
    """The model, whose binaries hold the best fit known, `model.incumbent`.

    An `adaptable` model may be given more constraints, so it does not rely on that fit.
    """
    _require_possible(problem, formulation)
    clock, heuristic = Clock(presolve_seconds(options)), _heuristic(problem, options, start)
    if heuristic.interrupted:
        raise KeyboardInterrupt
    assert heuristic.point is not None
    return _model(problem, formulation or DEFAULT, heuristic.point, clock, adaptable)


def solve(problem: RegressionProblem, options: Options, start: Fit | None = None) -> Claim[Fit]:
    """Only the default formulation, or a given `start`, hands the solver a first point."""
    clock, presolve_clock = Clock(options.time_limit), Clock(presolve_seconds(options))
    formulation = options.formulation or DEFAULT
    require_solver(options.solver, formulation)
    _require_possible(problem, formulation)
    heuristic = _heuristic(problem, options, start)
    if heuristic.interrupted:
        return heuristic
    assert heuristic.point is not None
    try:
        model = _model(problem, formulation, heuristic.point, presolve_clock, adaptable=False)
    except KeyboardInterrupt:
        return replace(heuristic, interrupted=True)
    cost = problem.objective(model.incumbent)
    if cost <= problem.tolerance(cost):  # an exact fit leaves nothing to prove
        return Claim(options.solver, model.incumbent, 0.0, nodes=0)
    return prove(
        model,
        problem,
        lambda solved: refit(problem, read_fit(solved)),
        options,
        clock,
        warm_start=start is not None or formulation == DEFAULT,
        known=model.incumbent,
        floor=0.0,
    )


def _require_possible(problem: RegressionProblem, formulation: str | None) -> None:
    require_choice("`formulation`", formulation or DEFAULT, FORMULATIONS)
    n, d = problem.X.shape
    require_buildable(n * d + ((n + d) ** 2 // 2 if formulation == "conic" else 0))


def _heuristic(problem: RegressionProblem, options: Options, start: Fit | None) -> Claim[Fit]:
    """Every formulation takes its units from this fit's cost."""
    quick = replace(options, solver="heuristic", time_limit=presolve_seconds(options))
    claim = native.solve(problem, quick, start)
    return replace(claim, point=refit(problem, claim.point or null_fit(problem)))


def _model(
    problem: RegressionProblem, formulation: str, fit: Fit, clock: Clock, adaptable: bool
) -> pyo.ConcreteModel:
    if adaptable and formulation == DEFAULT:
        formulation = "sos1"  # every other bound here comes from the cost of some fit
    if formulation == DEFAULT:
        found = presolve(problem, fit, clock)
        fit = found.start
        bounds = narrowed(problem, tight_bounds(problem, fit), found.weights, found.intercept)
    elif formulation in WITHOUT_BOUNDS:
        bounds = no_bounds(problem)
    else:
        bounds = _big_ms(problem, formulation, null_fit(problem) if adaptable else fit)
    cost = problem.objective(fit)
    if adaptable:  # added constraints may push the cost most of the way to that of no fit at all
        cost = max(cost, 1e-3 * problem.objective(null_fit(problem)))
    link = sparsity.LINKS.get(formulation, sparsity.big_m)
    model = srle2(problem, bounds, cost, link, screen_rows=formulation == DEFAULT)
    if formulation in _REWRITES:
        _REWRITES[formulation](model, problem)
    model.incumbent = fit
    start_from(model, problem, fit)
    return model


def _big_ms(problem: RegressionProblem, formulation: str, fit: Fit) -> Bounds:
    bounds = textbook_bounds(problem) if formulation == "big-m" else tight_bounds(problem, fit)
    require(
        bounds.weights.finite,
        f"`formulation={formulation!r}` needs bounds on the weights, and none follow from these "
        "data; give `l1` or `ridge`, or use `formulation='sos1'`",
    )
    if formulation == "hull":
        rows = len(problem.y) if problem.trim else 0
        cases = sparsity.support_count(bounds.weights, problem.sparsity)
        require_small_hull(cases * 2 * (rows + problem.sparsity + 2))
    return bounds
