"""The native back ends of the anchored critic."""

import math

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
_START_AFTER = 5e7  # work after which the heuristic is worth its cost


def solve(anchored: AnchoredCritic, options: Options) -> Claim[CriticPoint]:
    clock = Clock(options.time_limit)
    if options.solver == "heuristic":
        return Claim("heuristic", heuristic_point(anchored, clock), interrupted=interrupted())
    work = AUTO_WORK * options.best if options.solver == "auto" else math.inf
    return search(anchored, Budget(clock, work, options.memory_limit), options.best)[0]


def heuristic_point(anchored: AnchoredCritic, clock: Clock) -> CriticPoint:
    """Local search from the centres' own supports."""
    if not any(step.alpha for step in anchored.critic.steps):
        return plain_point(anchored)
    if anchored.critic.discounted:
        return anchored.point(heuristic_point(as_one_step(anchored), clock).weights)
    start = solve_supports(anchored, [anchor.support for anchor in anchored.anchors])
    return plain_point(anchored) if start is None else local_search(anchored, start, clock).point


def _max_features(anchored: AnchoredCritic, budget: Budget) -> int:
    """The largest d whose d×d matrices, and two more to work in, fit in the budget."""
    critic = anchored.critic
    by_work = budget.work / (10 + critic.shape[0] / 20) / critic.horizon
    return math.isqrt(int(min(budget.gigabytes * 1e9 / 8 / (critic.horizon + 2), by_work, 1e18)))


def search(
    anchored: AnchoredCritic, budget: Budget, best: int = 1, start: CriticPoint | None = None
) -> tuple[Claim[CriticPoint], AnchoredSearch | None]:
    """What the exact search reaches within the budget, and its tree if it began."""
    plain = as_one_step(anchored) if anchored.critic.discounted else anchored
    incumbents, tree, message, seeded = Incumbents(plain.critic, best), None, "", False

    def seed() -> None:
        nonlocal seeded
        if not seeded:
            seeded = True
            incumbents.offer(heuristic_point(plain, budget.clock))

    def pause() -> None:
        assert tree is not None
        budget.spend(tree.polytopes.work - budget.spent)
        if budget.spent > _START_AFTER:
            seed()
            task.update(note=f"value {incumbents.value:.7g}, bound {tree.bound:.7g}")
        budget.hold(tree.nbytes)

    if start is not None and anchored.violation(start) is None:
        incumbents.offer(plain.point(start.weights))
    try:
        with progress("critic") as task:
            tree = AnchoredSearch(plain, _max_features(plain, budget), incumbents, pause)
            tree.run()
    except (NoProof, MemoryError) as stop:
        message = reason(stop, best)
        seed()
    points = tuple(p if plain is anchored else anchored.point(p.weights) for p in incumbents.points)
    claim = Claim(
        "heuristic" if tree is None else "search",
        points[0],
        None if tree is None else tree.bound,
        nodes=None if tree is None else tree.nodes,
        interrupted=interrupted(),
        message=message,
        alternatives=points if best > 1 else (),
    )
    return claim, tree
