"""The uniform-coverage critic (12): each step's estimate, moved into its ℓ1 ball."""

from dataclasses import dataclass, replace

import numpy as np

from pessopt.clock import Clock
from pessopt.problems.critic import CriticPoint, CriticProblem
from pessopt.problems.regression import Fit, norm_violation
from pessopt.problems.result import Result
from pessopt.solvers.certify import Claim, certify
from pessopt.solvers.critic import CriticSolution
from pessopt.solvers.options import Options
from pessopt.solvers.regression.solve import solve_regression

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


def solve_uniform_critic(
    problem: CriticProblem, options: Options = _DEFAULTS, previous: CriticSolution | None = None
) -> CriticSolution:
    """Stands in for `solve_critic`. The value is an estimate, not a lower bound.

    The oracle is held only to the first step's ball, the widest. Of the many nearest points in a
    step's own ball, the scaled centre is taken, which keeps its support and its order of actions.
    """
    clock, horizon = Clock(options.time_limit), problem.horizon
    centres, weights = np.zeros((2, horizon, problem.shape[1]))
    widest = max(step.l1 for step in problem.steps)
    fits: list[Result[Fit]] = []
    trimmed = []
    for h in reversed(range(horizon)):
        regression = problem.regression(h, weights[h + 1] if fits else None)
        regression = replace(regression, l1=widest)
        if options.time_limit is not None:
            options = replace(options, time_limit=clock.remaining / (h + 1))
        known = previous.regressions[h] if previous and previous.coupling == "uniform" else None
        if known is not None and not fits:
            fit = known  # no policy changes the last step's regression
        else:
            fit = solve_regression(regression, options, known.point if known else None)
        fits.append(fit)
        if fit.point is None or fit.interrupted:
            stopped = Claim[CriticPoint](
                fit.solver, interrupted=fit.interrupted, message=fit.message
            )
            return CriticSolution(certify(problem, stopped, clock), "uniform", None, None)
        centres[h], radius = fit.point.weights, problem.steps[h].l1
        length = np.abs(centres[h]).sum()
        weights[h] = centres[h] * (radius / length if length > radius else 1.0)
        trimmed.append(regression.trimmed(fit.point))
    claim = Claim(options.oracle, CriticPoint(weights, centres, tuple(trimmed[::-1])))
    result = certify(UniformCritic(problem), claim, clock)
    return CriticSolution(result, "uniform", True, None, tuple(fits[::-1]))
