"""The plain backward pass, which freezes each regression's pattern."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg.lapack import dposv

from pessopt.arrays import Array, Index
from pessopt.clock import Clock, stoppable
from pessopt.errors import require
from pessopt.problems.critic import Anchor, AnchoredCritic, CriticPoint, CriticProblem
from pessopt.problems.regression import FEASIBILITY, Fit, RegressionProblem
from pessopt.problems.result import Result
from pessopt.solvers.backward import backward_pass
from pessopt.solvers.critic.budget import unproving
from pessopt.solvers.critic.discounted import settled_anchor
from pessopt.solvers.critic.huge_targets import huge_targets_message, shrunk_fit
from pessopt.solvers.critic.small_oracle import listed_proof, solve_centre
from pessopt.solvers.options import Options

_DEFAULTS = Options()
_STRONG_RIDGE = 1e-5  # of the Gram matrix's trace: its inverse then keeps eleven digits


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
        huge = map(huge_targets_message, range(len(self.regressions)))
        return next((m for m, r in zip(huge, self.regressions, strict=True) if r.message == m), "")


@stoppable()
def freeze(
    problem: CriticProblem, options: Options = _DEFAULTS, previous: Frozen | None = None
) -> Frozen:
    """Run the oracle from the last step to the first, with w_h = c_h.

    One unproved pattern leaves the critic unproved, so the heuristic takes the steps before it.
    `previous`, the same log under another policy, supplies starts and the last step's answer.
    """
    clock = Clock(options.time_limit)
    options = options if options.best == 1 else replace(options, best=1)
    old = problem if previous is None else previous.anchored.critic
    if (old.horizon, old.shape) != (problem.horizon, problem.shape):
        previous = None
    results: list[Result[Fit] | None] = [None] * problem.horizon
    results[:] = results if previous is None else previous.regressions

    def oracle(h: int, regression: RegressionProblem) -> Result[Fit]:
        nonlocal options
        known, last = results[h], problem.successor(h) is None
        if previous and known and last and _answers_last(previous, problem, options):
            result = replace(known, seconds=0.0, interrupted=False)
        else:
            result = _centre(regression, h, options, clock, known.point if known else None)
        if result.status != "optimal":
            options = unproving(options)
        results[h] = result
        return result

    def anchor_at(w: Array) -> Anchor:
        (backup,) = backward_pass(1, lambda *_: problem.regression(0, w), oracle)
        return anchor(problem, 0, backup.fit, backup.trimmed, w)

    if problem.discounted:
        anchors = [settled_anchor(problem, anchor_at)]
    else:
        backups = backward_pass(problem.horizon, problem.regression, oracle)
        following = [*(backup.weights for backup in backups[1:]), None]
        anchors = [
            anchor(problem, h, b.fit, b.trimmed, following[h]) for h, b in enumerate(backups)
        ]
    return Frozen(AnchoredCritic(problem, tuple(anchors)), tuple(filter(None, results)))


def _centre(
    regression: RegressionProblem, h: int, options: Options, clock: Clock, start: Fit | None
) -> Result[Fit]:
    """The oracle's answer, never worse than the heuristic's and proved only if it fixes the centre.

    The clock stops proofs alone: a poor pattern would change the critic itself, and its value.
    """

    def heuristic() -> Result[Fit]:
        found = solve_centre(regression, unproving(options), Clock(), start)
        require(found.point is not None, f"at step {h + 1}, {found.message}; mend the `oracle`")
        return found

    proving = options.solver != "heuristic"
    result = solve_centre(regression, options, clock, start) if proving else heuristic()
    timed = proving and options.time_limit is not None
    if result.point is None or (timed and result.status != "optimal"):
        other = heuristic()
        if result.objective is None or (other.objective or 0.0) < result.objective:
            result = replace(
                result, status="feasible", point=other.point, objective=other.objective
            )
    if (fit := shrunk_fit(regression, result.point, options)) is None:
        return result
    objective, message = regression.objective(fit), huge_targets_message(h)
    return replace(
        result, status="feasible", point=fit, objective=objective, bound=None, message=message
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
    moves, gram = np.eye(len(support)), design.T.dot(design)
    on_face = sum(map(abs, centre.tolist())) >= step.l1 * (1 - FEASIBILITY)
    if not on_face and n * problem.ridge > _STRONG_RIDGE * sum(gram.diagonal().tolist()):
        response = dposv(gram + n * problem.ridge * moves, design.T)[1].T
    else:
        if on_face:  # the smallest column's weight makes up for the moves of the others
            slack = np.argmin(np.abs(design).max(axis=0))
            moves[slack] = -np.sign(centre) * np.sign(centre[slack])
            moves = np.delete(moves, slack, axis=1)
        stacked = np.concatenate([design @ moves, math.sqrt(n * problem.ridge) * moves])
        # Unit columns make the rank decision independent of the features' units.
        norms = np.sqrt(np.einsum("ij,ij->j", stacked, stacked))
        norms[norms == 0] = 1.0
        response = np.linalg.lstsq((stacked / norms).T, (moves / norms).T, rcond=1e-12)[0][:n]
        response[trimmed] = 0.0
    slope = np.ascontiguousarray(step.Psi.correlate(response).T)
    return Anchor(support, trimmed, centre - slope.dot(w_next), slope, fit)


def plain_point(anchored: AnchoredCritic) -> CriticPoint:
    """Every weight at its centre. The oracle keeps to the same norms, so this is feasible."""
    if anchored.critic.discounted:
        return anchored.point(anchored.anchors[0].fit.weights[None])
    centres, w_next = [], None
    for frozen in reversed(anchored.anchors):
        w_next = frozen.centre(w_next)
        centres.append(w_next)
    weights = np.array(centres[::-1])
    return CriticPoint(weights, weights.copy(), tuple(a.trimmed for a in anchored.anchors))


@stoppable()
def is_consistent(problem: CriticProblem, point: CriticPoint, options: Options) -> bool | None:
    """Whether the oracle, rerun at the point, finds nothing better than its centres.

    None if the oracle was stopped before it could say.
    """
    clock, options = Clock(options.time_limit), replace(options, best=1)
    # The last regression is the one that was frozen.
    following = enumerate(problem.following(point.weights))
    regressions = [problem.regression(h, w) for h, w in following if w is not None]
    centres = [Fit(centre) for centre in point.centres]
    if any(r.violation(c) for r, c in zip(regressions, centres, strict=False)):
        return False
    # A descent from the centre refutes most inconsistent points, at no cost of a proof.
    for oracle in dict.fromkeys([unproving(options), options]):
        for regression, centre in zip(regressions, centres, strict=False):
            result = None if clock.expired else listed_proof(regression, options)
            result = result or solve_centre(regression, oracle, clock, centre)
            cost = regression.objective(centre)
            if (
                result.objective is not None
                and cost - regression.tolerance(cost) > result.objective
            ):
                return False
            if result.status != "optimal" and clock.expired:
                return None
    return True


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
