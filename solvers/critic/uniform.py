"""The uniform-coverage critic (12): each step's estimate, moved into its ℓ1 ball."""

from dataclasses import dataclass, replace

import numpy as np

from pessopt.arrays import Array
from pessopt.clock import Clock, interrupted, stoppable
from pessopt.errors import require
from pessopt.problems.critic import CriticPoint, CriticProblem
from pessopt.problems.regression import Fit, RegressionProblem, norm_violation
from pessopt.problems.result import Result
from pessopt.solvers.backward import backward_pass, point_from, step_oracle
from pessopt.solvers.certify import Claim, certify
from pessopt.solvers.critic import CriticSolution
from pessopt.solvers.options import Options

_DEFAULTS = Options(oracle="srle1")


@dataclass(frozen=True, eq=False)
class UniformCritic:
    """Judges a point of (12). It has no ellipsoids, so α plays no part."""

    critic: CriticProblem

    def objective(self, point: CriticPoint) -> float:
        return self.critic.objective(point)

    def violation(self, point: CriticPoint) -> str | None:
        for h, step in enumerate(self.critic.steps):
            w, centre = point.weights[h], point.centres[h]
            if broken := norm_violation(w, len(w), step.l1):
                return f"at step {h + 1}, {broken}"
            # By the triangle inequality, no point of the ball is nearer than the centre's excess.
            length = np.abs(centre).sum()
            if np.abs(w - centre).sum() > max(0.0, length - step.l1) + 1e-9 * length:
                return f"at step {h + 1}, the ℓ1 ball holds a point nearer to the centre"
        return None

    def tolerance(self, objective: float) -> float:
        return self.critic.tolerance(objective)


@stoppable()
def solve_uniform_critic(
    problem: CriticProblem, options: Options = _DEFAULTS, previous: CriticSolution | None = None
) -> CriticSolution:
    """Stands in for `solve_critic`. The value is an estimate, not a lower bound.

    The oracle is held only to the first step's ball, the widest. Of the many nearest points in a
    step's own ball, the scaled centre is taken, which keeps its support and its order of actions.
    """
    require(not problem.discounted, "a discounted critic is always anchored; drop `preset`")
    clock, widest = Clock(options.time_limit), max(step.l1 for step in problem.steps)
    known = previous.regressions if previous and previous.coupling == "uniform" else ()
    solve = step_oracle(options, lambda h: known[h].point if known else None)

    def oracle(h: int, regression: RegressionProblem) -> Result[Fit]:
        if known and problem.successor(h) is None:
            return known[h]  # no policy changes the last step's regression
        return solve(h, replace(regression, l1=widest))

    def scaled(h: int, fit: Fit) -> Array:
        length, radius = np.abs(fit.weights).sum(), problem.steps[h].l1
        return fit.weights * (radius / length) if length > radius else fit.weights

    backups = backward_pass(problem.horizon, problem.regression, oracle, scaled)
    results = tuple(backup.result for backup in backups)
    failed = next((result.message for result in results if result.point is None), None)
    point = point_from(backups) if failed is None and not interrupted() else None
    claim = Claim(options.estimator.name, point, interrupted=interrupted(), message=failed or "")
    result = certify(UniformCritic(problem), claim, clock)
    if result.point is None:
        return CriticSolution(result, "uniform", None, None)
    return CriticSolution(result, "uniform", True, None, results)
