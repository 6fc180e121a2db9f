"""The native back ends of the anchored critic."""

import math
from dataclasses import replace

from pessopt.clock import Clock, interrupted
from pessopt.problems.critic import AnchoredCritic, CriticPoint
from pessopt.progress import progress
from pessopt.solvers.certify import Claim
from pessopt.solvers.critic.anchored.freeze import plain_point
from pessopt.solvers.critic.anchored.heuristic import local_search
from pessopt.solvers.critic.anchored.refit import solve_supports
from pessopt.solvers.critic.anchored.search import AnchoredSearch
from pessopt.solvers.critic.budget import Budget, NoProof, reason
from pessopt.solvers.critic.discounted import as_one_step
from pessopt.solvers.critic.incumbents import Incumbents
from pessopt.solvers.options import Options

AUTO_WORK = 1e9  # about a second


def solve(anchored: AnchoredCritic, options: Options) -> Claim[CriticPoint]:
    clock = Clock(options.time_limit)
    if anchored.critic.discounted:
        claim = solve(as_one_step(anchored), options)
        points = [anchored.point(p.weights) for p in (claim.point, *claim.alternatives) if p]
        return replace(claim, point=points[0], alternatives=tuple(points[1:]))
    if options.solver == "heuristic":
        return Claim("heuristic", _heuristic_point(anchored, clock), interrupted=interrupted())
    work = AUTO_WORK * options.best if options.solver == "auto" else math.inf
    return search(anchored, Budget(clock, work, options.memory_limit), options.best)[0]


def _heuristic_point(anchored: AnchoredCritic, clock: Clock) -> CriticPoint:
    """Local search from the centres' own supports."""
    moves = any(step.alpha for step in anchored.critic.steps)
    start = moves and solve_supports(anchored, [anchor.support for anchor in anchored.anchors])
    return local_search(anchored, start, clock).point if start else plain_point(anchored)


def _max_features(anchored: AnchoredCritic, budget: Budget) -> int:
    """The largest d whose d×d matrices, and two more to work in, fit in the budget."""
    critic = anchored.critic
    by_work = budget.work / (10 + critic.shape[0] / 20) / critic.horizon
    return math.isqrt(int(min(budget.gigabytes * 1e9 / 8 / (critic.horizon + 2), by_work, 1e18)))


def search(
    anchored: AnchoredCritic, budget: Budget, best: int = 1, start: CriticPoint | None = None
) -> tuple[Claim[CriticPoint], AnchoredSearch | None]:
    """What the exact search reaches within the budget, and its tree if it began."""
    incumbents, tree, message = Incumbents(anchored.critic, best), None, ""

    def pause() -> None:
        assert tree is not None
        budget.spend(tree.polytopes.work - budget.spent)
        budget.hold(tree.nbytes)
        task.update(note=f"value {incumbents.value:.7g}, bound {tree.bound:.7g}")

    if start is not None and anchored.violation(start) is None:
        incumbents.offer(start)
    try:
        with progress("critic") as task:
            tree = AnchoredSearch(anchored, _max_features(anchored, budget), incumbents, pause)
            tree.run()
    except (NoProof, MemoryError) as stop:
        message = reason(stop, best)
        incumbents.offer(_heuristic_point(anchored, budget.clock))
    if tree is None:
        return replace(incumbents.claim(None, None, message), solver="heuristic"), None
    return incumbents.claim(tree.bound, tree.nodes, message), tree
