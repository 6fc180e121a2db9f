"""The native back ends of the anchored critic."""

from pessopt.clock import Clock
from pessopt.problems.critic import AnchoredCritic, CriticPoint
from pessopt.solvers.anchored.freeze import plain_point
from pessopt.solvers.anchored.heuristic import local_search
from pessopt.solvers.anchored.refit import solve_supports
from pessopt.solvers.certify import Claim
from pessopt.solvers.options import Options


def solve(anchored: AnchoredCritic, options: Options) -> Claim[CriticPoint]:
    return Claim("heuristic", heuristic_point(anchored, Clock(options.time_limit)))


def heuristic_point(anchored: AnchoredCritic, clock: Clock) -> CriticPoint:
    """Local search from the centres' own supports."""
    if not any(step.alpha for step in anchored.critic.steps):
        return plain_point(anchored)
    start = solve_supports(anchored, [anchor.support for anchor in anchored.anchors])
    return plain_point(anchored) if start is None else local_search(anchored, start, clock).point
