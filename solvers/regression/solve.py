"""Solve a regression problem with any oracle and back end."""

from dataclasses import replace
from functools import partial

from pessopt.clock import Clock
from pessopt.errors import require
from pessopt.problems.regression import Fit, RegressionProblem
from pessopt.problems.result import Result
from pessopt.solvers.certify import certify
from pessopt.solvers.options import Options
from pessopt.solvers.regression import native
from pessopt.solvers.regression.refit import refit

_DEFAULTS = Options()


def solve_regression(
    problem: RegressionProblem, options: Options = _DEFAULTS, start: Fit | None = None
) -> Result[Fit]:
    """A checked answer. A `start` near the optimum makes the heuristic much quicker."""
    options = options.resolved()
    if options.oracle != "srle2":
        return _by_mirror_descent(problem, options, start)
    if options.native:
        solve = native.solve
    else:
        from pessopt.solvers.regression import mip as regression

        solve = regression.solve
    clock = Clock()
    return certify(problem, solve(problem, options, start), clock, partial(refit, problem))


def _by_mirror_descent(
    problem: RegressionProblem, options: Options, start: Fit | None
) -> Result[Fit]:
    from pessopt.solvers.regression import mirror_descent

    require(
        options.solver in ("auto", "heuristic"),
        f"{options.oracle} is an iteration that `solver={options.solver!r}` cannot run; "
        "use `solver='auto'`, or srle2",
    )
    clock = Clock()
    claim = replace(mirror_descent.solve(problem, options, start), bound=None)
    if options.oracle == "srle3":  # it keeps to the ℓ1 ball alone
        problem = replace(problem, sparsity=problem.X.shape[1])
    return certify(problem, claim, clock)
