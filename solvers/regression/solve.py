"""Solve a regression problem with any oracle and back end."""

from dataclasses import replace
from functools import partial

from pessopt.clock import Clock
from pessopt.errors import require
from pessopt.problems.regression import Fit, RegressionProblem
from pessopt.problems.result import Result
from pessopt.solvers.certify import Claim, certify
from pessopt.solvers.options import Options
from pessopt.solvers.regression import native
from pessopt.solvers.regression.refit import refit

_DEFAULTS = Options()


def solve_regression(
    problem: RegressionProblem, options: Options = _DEFAULTS, start: Fit | None = None
) -> Result[Fit]:
    """A checked answer. A `start` near the optimum makes the heuristic much quicker."""
    options, oracle, clock = options.resolved(), options.estimator, Clock()
    require(
        oracle.exact or options.solver in ("auto", "heuristic"),
        f"{oracle.name} is an iteration that `solver={options.solver!r}` cannot run; "
        "use `solver='auto'`, or srle2",
    )
    plain = not (problem.include or problem.groups) and problem.row_weights is None
    require(
        oracle.exact or (plain and options.best == 1),
        f"{oracle.name} takes no `include`, `groups`, `sample_weight` or `best`; use srle2",
    )
    found = oracle.estimate(problem, options, start)
    claim = found if isinstance(found, Claim) else Claim(oracle.name, found)
    if oracle.exact:
        return certify(problem, claim, clock, partial(refit, problem))
    judged = problem if oracle.sparse else replace(problem, sparsity=problem.X.shape[1])
    return certify(judged, replace(claim, bound=None), clock)


def srle2(problem: RegressionProblem, options: Options, start: Fit | None) -> Claim[Fit]:
    if options.native:
        return native.solve(problem, options, start)
    from pessopt.solvers.regression import mip

    return mip.solve(problem, options, start)
