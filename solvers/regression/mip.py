"""SRLE2 on a MIP back end, in any formulation."""

from dataclasses import replace

from pessopt.clock import Clock, stoppable
from pessopt.models.built import Built
from pessopt.models.formulations import Formulation, formulation_for
from pessopt.models.limits import require_buildable
from pessopt.models.regression.bounds import narrowed, no_bounds, null_fit
from pessopt.models.regression.build import build_srle2
from pessopt.problems.regression import Fit, RegressionProblem
from pessopt.solvers.certify import Claim
from pessopt.solvers.mip.proof import presolve_clock, prove, require_mip
from pessopt.solvers.options import Options
from pessopt.solvers.regression import native
from pessopt.solvers.regression.refit import refit
from pessopt.solvers.regression.search.presolve import presolve
from pessopt.solvers.relaxations.semidefinite import with_best_cuts

_DEFAULTS = Options()
_CONSTRAINED_COST = 1e-3  # added constraints may push the cost towards that of no fit at all


def formulate(
    problem: RegressionProblem,
    formulation: str | Formulation | None = None,
    options: Options = _DEFAULTS,
    start: Fit | None = None,
    *,
    keep_all: bool = False,
) -> Built[Fit]:
    """The model, whose binaries hold the best fit known. Its units come from that fit's cost.

    With `keep_all` the model may be given more constraints, so its bounds do not rely on that fit.
    """
    chosen, clock = formulation_for(formulation, "regress"), presolve_clock(options)
    whole = Clock(options.time_limit)
    require_buildable(problem.X.shape[0] * problem.X.shape[1])
    quick = Options("heuristic", None, clock.limit, options.seed, threads=options.threads)
    fit = refit(problem, native.solve(problem, quick, start).point or null_fit(problem))
    if keep_all:
        null = null_fit(problem)
        bounds = (no_bounds if chosen.presolve else chosen.bounds.regression)(problem, null)
        bounds = replace(bounds, weights=bounds.weights.unscreened())
        cost = max(problem.objective(fit), _CONSTRAINED_COST * problem.objective(null))
        return with_best_cuts(build_srle2(problem, chosen, bounds, fit, cost), whole)
    if chosen.presolve:
        found = presolve(problem, fit, clock)
        fit = found.start
        bounds = chosen.bounds.regression(problem, fit)
        bounds = narrowed(problem, bounds, found.weights, found.intercept)
    else:
        bounds = chosen.bounds.regression(problem, fit)
    cost = problem.objective(fit)
    built = build_srle2(problem, chosen, bounds, fit, cost, presolved=chosen.presolve)
    return with_best_cuts(built, whole)


@stoppable()
def solve(problem: RegressionProblem, options: Options, start: Fit | None = None) -> Claim[Fit]:
    """By default only a presolved model, or a given `start`, hands the solver a first point."""
    clock = Clock(options.time_limit)
    require_mip(options)
    built = formulate(problem, options.formulation, options, start)
    assert built.incumbent is not None
    cost = problem.objective(built.incumbent)
    if built.presolved and cost <= problem.tolerance(cost):  # an exact fit leaves nothing to prove
        name = built.formulation
        return Claim(
            options.solver, built.incumbent, 0.0, nodes=0, formulation=name, presolved=True
        )
    if start is not None and options.warm_start is None:
        options = replace(options, warm_start=True)
    return prove(built, problem, options, clock, lambda m: refit(problem, built.read(m)))
