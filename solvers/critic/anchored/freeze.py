"""The plain backward pass, which freezes each regression's pattern."""

from dataclasses import dataclass, replace

import numpy as np

from pessopt.arrays import Array, Index
from pessopt.clock import Clock
from pessopt.problems.critic import Anchor, AnchoredCritic, CriticPoint, CriticProblem
from pessopt.problems.regression import FEASIBILITY, Fit, RegressionProblem
from pessopt.problems.result import Result
from pessopt.solvers.critic.huge_targets import huge_targets_message, with_targets_shrunk
from pessopt.solvers.options import Options
from pessopt.solvers.regression.solve import solve_regression

_DEFAULTS = Options()


@dataclass(frozen=True, eq=False)
class Frozen:
    anchored: AnchoredCritic
    regressions: tuple[Result[Fit], ...]  # the oracle's answers, first step first

    @property
    def proved(self) -> bool:
        return all(result.status == "optimal" for result in self.regressions)

    @property
    def unprovable(self) -> str:
        """Why no proof can fix some centre, or nothing."""
        reasons = (
            r.message
            for h, r in enumerate(self.regressions)
            if r.message == huge_targets_message(h)
        )
        return next(reasons, "")

    @property
    def interrupted(self) -> bool:
        return any(result.interrupted for result in self.regressions)


def freeze(
    problem: CriticProblem, options: Options = _DEFAULTS, previous: Frozen | None = None
) -> Frozen:
    """Run the oracle from the last step to the first, with w_h = c_h.

    One unproved pattern leaves the critic unproved, so the heuristic takes the steps before it.
    `previous`, the same log under another policy, supplies starts and the last step's answer.
    """
    clock = Clock(options.time_limit)
    if previous is not None and not _same_size(previous.anchored.critic, problem):
        previous = None
    anchors: list[Anchor] = []
    results: list[Result[Fit]] = []
    w_next = None
    for h in reversed(range(problem.horizon)):
        regression = problem.regression(h, w_next)
        if previous is not None and w_next is None and _answers_last(previous, problem, options):
            result = replace(previous.regressions[h], seconds=0.0, interrupted=False)
        else:
            start = None if previous is None else previous.regressions[h].point
            result = _centre(regression, h, within(options, clock), start)
        if result.status != "optimal":
            options = unproving(options)
        fit = result.point
        assert fit is not None
        anchors.append(anchor(problem, h, fit, regression.trimmed(fit), w_next))
        results.append(result)
        w_next = fit.weights
    return Frozen(AnchoredCritic(problem, tuple(anchors[::-1])), tuple(results[::-1]))


def _centre(
    regression: RegressionProblem, h: int, options: Options, start: Fit | None
) -> Result[Fit]:
    """The oracle's answer, never worse than the heuristic's and proved only if it fixes the centre.

    The clock stops proofs alone: a poor pattern would change the critic itself, and its value.
    """
    heuristic = replace(unproving(options), time_limit=None)
    proving = options.solver != "heuristic"
    result = solve_regression(regression, options if proving else heuristic, start)
    timed = proving and options.time_limit is not None and not result.interrupted
    if result.point is None or (timed and result.status != "optimal"):
        other = solve_regression(regression, heuristic, start)
        assert other.objective is not None
        if result.objective is None or other.objective < result.objective:
            result = replace(
                result, status="feasible", point=other.point, objective=other.objective
            )
        result = replace(result, interrupted=result.interrupted or other.interrupted)
    assert result.point is not None
    milder = with_targets_shrunk(regression, result.point)
    if milder is None:
        return result
    other = solve_regression(milder, heuristic)
    assert other.point is not None
    return replace(
        other,
        objective=regression.objective(other.point),
        interrupted=result.interrupted or other.interrupted,
        message=huge_targets_message(h),
    )


def anchor(
    problem: CriticProblem, h: int, fit: Fit, trimmed: Index, w_next: Array | None
) -> Anchor:
    """The affine map from w_{h+1} to the centre that keeps the fit's support, rows and ℓ1 face."""
    step, support = problem.steps[h], fit.support
    centre = fit.weights[support]
    n, d = problem.shape
    if step.Psi is None or w_next is None or not len(support):
        return Anchor(support, trimmed, centre, np.zeros((len(support), d)), fit)
    design = step.Z.columns(support)
    design[trimmed] = 0.0
    moves = np.eye(len(support))
    if np.abs(centre).sum() >= step.l1 * (1 - FEASIBILITY):
        # On a face, the smallest column's weight makes up for the moves of the others.
        slack = np.argmin(np.abs(design).max(axis=0))
        moves[slack] = -np.sign(centre) * np.sign(centre[slack])
        moves = np.delete(moves, slack, axis=1)
    stacked = np.vstack([design @ moves, np.sqrt(n * problem.ridge) * moves])
    # Unit columns make the rank decision independent of the features' units.
    norms = np.linalg.norm(stacked, axis=0)
    norms[norms == 0] = 1.0
    response = (moves / norms) @ np.linalg.pinv(stacked / norms, rcond=1e-12)[:, :n]
    response[:, trimmed] = 0.0
    slope = np.ascontiguousarray(step.Psi.correlate(response.T).T)
    return Anchor(support, trimmed, centre - slope @ w_next, slope, fit)


def plain_point(anchored: AnchoredCritic) -> CriticPoint:
    """Every weight at its centre. The oracle keeps to the same norms, so this is feasible."""
    weights, w_next = [], None
    for frozen in reversed(anchored.anchors):
        w_next = frozen.centre(w_next)
        weights.append(w_next)
    return anchored.point(np.array(weights[::-1]))


def is_consistent(problem: CriticProblem, point: CriticPoint, options: Options) -> bool | None:
    """Whether the oracle, rerun at the point, finds nothing better than its centres.

    None if the oracle was stopped before it could say.
    """
    clock = Clock(options.time_limit)
    # The last regression is the one that was frozen.
    regressions = [problem.regression(h, w) for h, w in enumerate(point.weights[1:])]
    centres = [Fit(centre) for centre in point.centres]
    if any(r.violation(c) for r, c in zip(regressions, centres, strict=False)):
        return False
    # A descent from the centre refutes most inconsistent points, at no cost of a proof.
    for oracle in dict.fromkeys([unproving(options), options]):
        for regression, centre in zip(regressions, centres, strict=False):
            result = solve_regression(regression, within(oracle, clock), centre)
            cost = regression.objective(centre)
            if (
                result.objective is not None
                and cost - regression.tolerance(cost) > result.objective
            ):
                return False
            if result.status != "optimal" and (result.interrupted or clock.expired):
                return None
    return True


def unproving(options: Options) -> Options:
    return replace(options, solver="heuristic", formulation=None)


def within(options: Options, clock: Clock) -> Options:
    """The options, with the time that is left."""
    return options if options.time_limit is None else replace(options, time_limit=clock.remaining)


def _same_size(a: CriticProblem, b: CriticProblem) -> bool:
    return (a.horizon, a.shape) == (b.horizon, b.shape)


def _answers_last(previous: Frozen, problem: CriticProblem, options: Options) -> bool:
    old, result = previous.anchored.critic, previous.regressions[-1]
    a, b = old.steps[-1], problem.steps[-1]
    return (
        (result.status == "optimal" or (options.solver == "heuristic" and result.point is not None))
        and a.Z is b.Z
        and (old.sparsity, old.trim, old.ridge, a.l1)
        == (problem.sparsity, problem.trim, problem.ridge, b.l1)
        and np.array_equal(a.rewards, b.rewards)
    )
