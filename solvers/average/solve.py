"""The pessimistic fixed point, by any of the three methods."""

from pessopt.clock import Clock, stoppable
from pessopt.errors import require_choice
from pessopt.problems.average import AverageProblem, Values
from pessopt.problems.result import Result
from pessopt.solvers.average import strategy, sweeps
from pessopt.solvers.certify import certify
from pessopt.solvers.options import Options

_DEFAULTS = Options()


@stoppable()
def solve_average(problem: AverageProblem, options: Options = _DEFAULTS) -> Result[Values]:
    """Every method has a point, and a bracket that one more application of F gave it."""
    require_choice("`formulation`", str(options.formulation or "cone"), ["cone"])
    clock = Clock(options.time_limit)
    if options.native:
        claim = strategy.solve(problem, clock)
    elif options.solver == "sweeps":
        claim = sweeps.solve(problem, clock)
    else:
        from pessopt.solvers.average import cone

        claim = cone.solve(problem, options, clock)
    return certify(problem, claim, clock)
