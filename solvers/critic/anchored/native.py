"""The native back ends of the anchored critic."""

import math

from pessopt.clock import Clock
from pessopt.problems.critic import AnchoredCritic, CriticPoint
from pessopt.progress import progress
from pessopt.solvers.certify import Claim
from pessopt.solvers.critic.anchored.freeze import plain_point
from pessopt.solvers.critic.anchored.geometry import OutOfReach, geometry_of
from pessopt.solvers.critic.anchored.heuristic import local_search
from pessopt.solvers.critic.anchored.refit import solve_supports
from pessopt.solvers.critic.anchored.search import AnchoredSearch
from pessopt.solvers.options import Options

AUTO_WORK = 1e9  # about a second
_MAX_ENTRIES = 200_000_000  # in the steps' d×d matrices
_START_AFTER = 5e7  # work after which the heuristic is worth its cost


class _Stop(Exception):
    pass


def solve(anchored: AnchoredCritic, options: Options) -> Claim[CriticPoint]:
    clock = Clock(options.time_limit)
    if options.solver == "heuristic":
        try:
            return Claim("heuristic", heuristic_point(anchored, clock))
        except KeyboardInterrupt:
            return Claim("heuristic", plain_point(anchored), interrupted=True)
    return search(anchored, clock, AUTO_WORK if options.solver == "auto" else math.inf)[0]


def heuristic_point(anchored: AnchoredCritic, clock: Clock) -> CriticPoint:
    """Local search from the centres' own supports."""
    if not any(step.alpha for step in anchored.critic.steps):
        return plain_point(anchored)
    start = solve_supports(anchored, [anchor.support for anchor in anchored.anchors])
    return plain_point(anchored) if start is None else local_search(anchored, start, clock).point


def _max_features(anchored: AnchoredCritic, budget: float) -> int:
    """The largest d whose d×d matrices fit in memory and in the budget."""
    critic = anchored.critic
    entries = min(_MAX_ENTRIES, budget / (10 + critic.shape[0] / 20))
    return math.isqrt(int(entries / critic.horizon))


def search(
    anchored: AnchoredCritic, clock: Clock, budget: float, start: CriticPoint | None = None
) -> tuple[Claim[CriticPoint], AnchoredSearch | None]:
    """What the exact search reaches within the clock and the budget, and its tree if it began."""
    tree, message, interrupted, seeded = None, "", False, False

    def pause() -> None:
        nonlocal seeded
        assert tree is not None
        work = tree.polytopes.work
        out_of_time, spent = clock.expired, work > budget
        if not seeded and (out_of_time or spent or work > _START_AFTER):
            seeded = True
            tree.offer(heuristic_point(anchored, clock))
        if out_of_time:
            raise _Stop("the time limit came before the proof")
        if spent:
            raise _Stop("best point found: a proof would be slow; `solver='search'` keeps going")
        if seeded:
            task.update(note=f"value {tree.value:.6g}, gap {tree.value - tree.bound:.2g}")

    point = None
    try:
        try:
            with progress("critic") as task:
                geometry = geometry_of(anchored, _max_features(anchored, budget))
                tree = AnchoredSearch(anchored, geometry, pause)
                if start is not None:
                    tree.offer(start)
                tree.run()
        except _Stop as stop:
            message = str(stop)
        except OutOfReach as reason:
            message = f"best point found: {reason}"
            point = heuristic_point(anchored, clock)
    except KeyboardInterrupt:
        interrupted = True
    if tree is None:
        point = point or plain_point(anchored)
        return Claim("heuristic", point, interrupted=interrupted, message=message), None
    if point is not None:
        tree.offer(point)
    return Claim("search", tree.point, tree.bound, False, tree.nodes, interrupted, message), tree
