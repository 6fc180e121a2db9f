"""A critic's regressions. It solves many small ones, so it gives the short listing more time."""

from pessopt.clock import Clock
from pessopt.problems.regression import Fit, RegressionProblem
from pessopt.problems.result import Result
from pessopt.solvers.certify import certify
from pessopt.solvers.critic.budget import within
from pessopt.solvers.options import Options
from pessopt.solvers.oracles import SRLE2
from pessopt.solvers.regression.search.short_listing import short_listing
from pessopt.solvers.regression.solve import solve_regression

_QUOTA = 5e7  # up to this much work, the listing was measured to rival the general search


def solve_centre(
    problem: RegressionProblem, options: Options, clock: Clock, start: Fit | None = None
) -> Result[Fit]:
    """As `solve_regression`, for a critic's step, in the time that the clock has left."""
    listed = None if clock.expired else listed_proof(problem, options)
    return listed or solve_regression(problem, within(options, clock), start)


def listed_proof(problem: RegressionProblem, options: Options) -> Result[Fit] | None:
    """None unless the options ask for a native proof, and a short listing gives it."""
    clock, proving = Clock(), options.solver in ("auto", "search") and options.formulation is None
    claim = short_listing(problem, _QUOTA) if proving and options.estimator is SRLE2 else None
    result = claim and certify(problem, claim, clock)
    return result if result and result.status == "optimal" else None
