"""The ℓ0 critic over an oracle with no finite pattern: a fixed-point iteration on the centres."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from pessopt.arrays import Array
from pessopt.clock import Clock, interrupted
from pessopt.errors import require
from pessopt.problems.critic import Anchor, AnchoredCritic, CriticPoint, CriticProblem
from pessopt.problems.matrix import SparseMatrix
from pessopt.problems.regression import Fit, RegressionProblem
from pessopt.problems.result import Result
from pessopt.solvers.backward import backward_pass, point_from
from pessopt.solvers.certify import Claim
from pessopt.solvers.critic.anchored.freeze import anchor
from pessopt.solvers.critic.anchored.heuristic import directions, local_search
from pessopt.solvers.critic.anchored.refit import Refit, solve_supports, without_dust
from pessopt.solvers.critic.budget import NoProof, reason, within
from pessopt.solvers.critic.small_oracle import listed_proof
from pessopt.solvers.options import Options
from pessopt.solvers.oracles import SRLE2
from pessopt.solvers.regression.solve import solve_regression
from pessopt.solvers.regression.thresholding import largest

_PASSES = 4
_HEADROOM = 1.01  # an earlier centre moves a little with the later radii


@dataclass
class _Shortfall(Exception):
    step: int
    radius: float  # the distance from the centre to the nearest allowed weights found
    proved: bool


def solve(problem: CriticProblem, options: Options) -> Claim[CriticPoint]:
    """Alternate backward passes with updates of the direction that each step pushes against.

    A pass takes each centre from the oracle at the weights it has just chosen, so every completed
    pass is a point of (14). The first has no directions yet, and stays nearest to the centres.
    """
    clock, name = Clock(options.time_limit), options.estimator.name
    rates = [problem.start, *np.zeros((problem.horizon - 1, problem.shape[1]))]
    best: CriticPoint | None = None
    try:
        last = _oracle(problem.regression(problem.horizon - 1, None), options)
        for _ in range(_PASSES if problem.horizon > 1 else 1):
            try:
                found, anchored = _one_pass(problem, options, clock, last, rates)
            except _Shortfall as short:
                if best is not None:
                    break
                enough = _common_radius(problem, options, clock, last, rates, short)
                return _without_point(problem, name, short, enough)
            gain = math.inf if best is None else problem.objective(best) - found.value
            best = found.point if gain > 0 else best
            if gain <= problem.tolerance(found.value) or clock.expired:
                break
            rates = directions(anchored, found)
    except (NoProof, MemoryError) as stop:
        return Claim(name, best, interrupted=interrupted(), message=reason(stop))
    return Claim(name, best, interrupted=interrupted(), message=f"{name} allows no proof")


def _oracle(regression: RegressionProblem, options: Options) -> Result[Fit]:
    """Always from a cold start and to the end, so that the centre depends on the targets alone.

    Given a ball, an oracle that need not be sparse is not asked to be, as SRLE3 was published.
    """
    if not options.estimator.sparse and regression.l1 < math.inf:
        regression = replace(regression, sparsity=regression.X.shape[1])
    result = listed_proof(regression, Options(oracle=options.oracle))
    result = result or solve_regression(regression, replace(options, time_limit=None))
    if interrupted():
        raise NoProof("Ctrl-C stopped the oracle")
    require(result.point is not None, f"{result.message}; mend the `oracle`")
    return result


def _one_pass(
    problem: CriticProblem, options: Options, clock: Clock, last: Result[Fit], rates: list[Array]
) -> tuple[Refit, AnchoredCritic]:
    """Also returns least squares on each centre's largest weights, as the oracle's response."""
    steps: list[Refit] = []

    def oracle(h: int, regression: RegressionProblem) -> Result[Fit]:
        return last if problem.successor(h) is None else _oracle(regression, options)

    def choose(h: int, fit: Fit) -> Array:
        support, centre = fit.support, fit.weights[fit.support]
        no_slope = np.broadcast_to(0.0, (len(support), problem.shape[1]))
        alone = AnchoredCritic(
            replace(problem, steps=(replace(problem.steps[h], Psi=None),), start=rates[h]),
            (Anchor(support, support[:0], centre, no_slope, fit),),
        )
        start = solve_supports(alone, [support[largest(centre, problem.sparsity)]])
        if start is None:
            nearest, proved = _nearest(problem, h, fit.weights, within(options, clock))
            start = solve_supports(alone, [nearest.support])
            if start is None:
                raise _Shortfall(h, problem.distance(h, nearest.weights, fit.weights), proved)
        steps.insert(0, local_search(alone, start, clock))
        weights: Array = (without_dust(alone, steps[0].point) or steps[0].point).weights[0]
        return weights

    point = point_from(backward_pass(problem.horizon, problem.regression, oracle, choose))
    anchors = []
    for h, w_next in enumerate(problem.following(point.weights)):
        weights = np.zeros(problem.shape[1])
        leading = largest(point.centres[h], problem.sparsity)
        weights[leading] = point.centres[h, leading]
        anchors.append(anchor(problem, h, Fit(weights), point.trimmed[h], w_next))
    supports = [step.supports[0] for step in steps]
    multipliers = np.concatenate([step.multipliers for step in steps], axis=1)
    found = Refit(point, problem.objective(point), supports, multipliers)
    return found, AnchoredCritic(problem, tuple(anchors))


def _nearest(problem: CriticProblem, h: int, centre: Array, options: Options) -> tuple[Fit, bool]:
    """The allowed weights nearest to the centre, and whether they are proved to be too far."""
    step, (n, d) = problem.steps[h], problem.shape
    ridge = math.sqrt(problem.regulariser) * sparse.eye_array(d, format="csc")
    blocks = [sparse.csc_array(step.Z.dense() / math.sqrt(n)), ridge]
    root = SparseMatrix(math.sqrt(n + d) * sparse.vstack(blocks, format="csc"))
    regression = RegressionProblem(root, root.times(centre), problem.sparsity, l1=step.l1)
    result = solve_regression(regression, replace(options, oracle=SRLE2))
    assert result.point is not None, result.message
    out_of_reach = result.bound is not None and result.bound > step.alpha**2
    return result.point, result.status == "optimal" and out_of_reach


def _rounded_up(radius: float) -> float:
    return float(f"{radius * (1 + 1e-5):.6g}")


def _common_radius(
    problem: CriticProblem,
    options: Options,
    clock: Clock,
    last: Result[Fit],
    rates: list[Array],
    short: _Shortfall,
) -> float | None:
    """A radius with which a whole pass succeeds, since the earlier steps may need more."""
    radius = _rounded_up(short.radius)
    for _ in range(2 * problem.horizon):
        if clock.expired:
            break
        steps = tuple(replace(step, alpha=radius) for step in problem.steps)
        try:
            _one_pass(replace(problem, steps=steps), options, clock, last, rates)
        except _Shortfall as again:
            radius = _rounded_up(_HEADROOM * max(radius, again.radius))
        else:
            return radius
    return None


def _without_point(
    problem: CriticProblem, name: str, short: _Shortfall, enough: float | None
) -> Claim[CriticPoint]:
    # An earlier centre moves with the later weights, so only the last step's shortfall is a proof.
    proved = short.proved and short.step == problem.horizon - 1
    message = (
        f"at step {short.step + 1}, {'there are no' if proved else 'found no'} weights with "
        f"{problem.sparsity} nonzeros in the ℓ1 ball within α = "
        f"{problem.steps[short.step].alpha:.6g} of the centre; the smallest radius "
        f"{'that would do' if proved else 'found to do'} there is "
        f"{_rounded_up(short.radius):.6g}"
    )
    message += "; raise `alpha`" if enough is None else f"; `alpha` {enough:.6g} does at every step"
    return Claim(name, infeasible=proved, message=message)
