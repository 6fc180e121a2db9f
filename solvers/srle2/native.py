"""The native back ends for SRLE2."""

from pessopt.clock import Clock
from pessopt.problems.regression import Fit, RegressionProblem
from pessopt.solvers.certify import Claim
from pessopt.solvers.options import Options
from pessopt.solvers.srle2.heuristic import Heuristic


def solve(problem: RegressionProblem, options: Options, start: Fit | None) -> Claim[Fit]:
    heuristic = Heuristic(problem, Clock(options.time_limit))
    try:
        heuristic.resume(start)
        if start is None or not start.weights.any():
            heuristic.explore(options.seed)
    except KeyboardInterrupt:
        return Claim("heuristic", heuristic.fit, interrupted=True)
    return Claim("heuristic", heuristic.fit)
