"""Run the native search on the exact critic, within its limits."""

from dataclasses import replace
from itertools import islice
from math import comb, isfinite

from pessopt.clock import Clock
from pessopt.errors import require
from pessopt.problems.critic import CriticPoint, CriticProblem
from pessopt.problems.regression import Fit
from pessopt.progress import progress
from pessopt.solvers.certify import Claim
from pessopt.solvers.critic.exact.atlas import ROUNDING, Stage, chart
from pessopt.solvers.critic.exact.check import ExactCritic, backward_pass
from pessopt.solvers.critic.exact.regions import Imprecise
from pessopt.solvers.critic.exact.search import Search
from pessopt.solvers.critic.huge_targets import has_huge_targets, huge_targets_message

MOST_ROW_SETS = 10**12
MOST_SUPPORTS = 50_000
MOST_FEATURES = 1_000
MOST_SPARSITY = 8


def limit_exceeded(problem: CriticProblem) -> str | None:
    (n, d), s = problem.shape, problem.sparsity
    if d > MOST_FEATURES or s > MOST_SPARSITY:
        return f"{MOST_FEATURES:,} features and `sparsity={MOST_SPARSITY}`"
    if comb(d, s) > MOST_SUPPORTS:
        return f"{MOST_SUPPORTS:,} supports, and {s} of {d} features give more"
    if comb(n, problem.trim) > MOST_ROW_SETS:
        return f"{MOST_ROW_SETS:.0e} ways to trim, and {problem.trim} of {n} episodes give more"
    return None


def require_listable(problem: CriticProblem) -> None:
    excess = limit_exceeded(problem)
    require(not excess, f"the exact critic takes at most {excess}; use `coupling='anchored'`")


def _require_precision(problem: CriticProblem, point: CriticPoint) -> None:
    """Patterns whose costs differ only by rounding would all count as tied."""
    for h, w_next in enumerate([*point.weights[1:], None]):
        if has_huge_targets(problem.regression(h, w_next), Fit(point.centres[h]), ROUNDING):
            raise Imprecise(huge_targets_message(h))


def search(
    exact: ExactCritic, stages: list[Stage], clock: Clock, chains: int | None = None
) -> Claim[CriticPoint]:
    """Chart the problem into `stages`, then search them, visiting at most `chains` chains."""
    claim, tree = Claim[CriticPoint]("search"), None
    try:
        claim = replace(claim, point=backward_pass(exact.critic))
        if claim.point is not None:
            _require_precision(exact.critic, claim.point)
        with progress("exact critic: listing patterns", 1.0) as task:
            for share in chart(exact.critic, stages):
                task.update(share)
                if clock.expired:
                    return replace(claim, message="the time ran out while listing patterns")
        tree = Search(exact, stages, claim.point)
        with progress("exact critic") as task:
            for _ in islice(tree.steps(), chains):
                task.update(note=f"value {tree.value:.7g}, gap {tree.value - tree.bound:.2g}")
                if clock.expired:
                    claim = replace(claim, message="stopped at the time limit")
                    break
    except Imprecise as error:
        claim = replace(claim, message=str(error))
    except KeyboardInterrupt:
        claim = replace(claim, interrupted=True, message="stopped by Ctrl-C")
    if tree is None:
        return claim
    # Unclipped, so that a search that has lost a feasible point shows it and proves nothing.
    bound = tree.bound if isfinite(tree.bound) else None
    return replace(claim, point=tree.point, bound=bound, nodes=tree.nodes)
