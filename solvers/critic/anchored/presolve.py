"""What the native search can hand to a MIP model: a start, and boxes on the weights."""

from dataclasses import dataclass

import numpy as np

from pessopt.arrays import Array
from pessopt.clock import Clock
from pessopt.models.box import Box
from pessopt.problems.critic import AnchoredCritic, CriticPoint
from pessopt.solvers.critic.anchored.geometry import Geometry
from pessopt.solvers.critic.anchored.native import search
from pessopt.solvers.critic.budget import Budget

_WORK = 2e8  # a fifth of a second or so


@dataclass(frozen=True, eq=False)
class Presolved:
    """[0, 0] screens a feature out, and a range without 0 forces it in."""

    start: CriticPoint
    weights: tuple[Box, ...]  # hold at the start, and at a point within the proof's gap of the best


def presolve(anchored: AnchoredCritic, start: CriticPoint | None, clock: Clock) -> Presolved:
    """Run the search briefly, and screen out the features that no open node can still use."""
    claim, tree = search(anchored, Budget(clock, _WORK), start=start)
    assert claim.point is not None
    critic = anchored.critic
    if tree is None:
        unbounded = (Box.around(np.zeros(critic.shape[1]), np.inf),) * critic.horizon
        return Presolved(claim.point, unbounded)
    feasible = tuple(_box(tree.polytopes.geometry, h) for h in range(critic.horizon))
    screened = tuple(
        Box(np.where(live, box.lower, 0.0), np.where(live, box.upper, 0.0))
        for box, live in zip(feasible, tree.live_features(), strict=True)
    )
    return Presolved(claim.point, screened)


def _box(geometry: Geometry, h: int) -> Box:
    t, order = geometry.size[h], geometry.order[h]
    middle: Array = np.zeros(len(order))
    half: Array = np.zeros(len(order))
    middle[order[:t]] = geometry.middle[h, :t]
    half[order[:t]] = geometry.half[h, :t] + geometry.reach(h, np.eye(t, len(order)))
    if geometry.outsiders(h):  # α² ≥ w_Oᵀ Σ̃_OO w_O ≥ δ_j w_j²
        half[order[t:]] = geometry.alpha[h] / np.sqrt(geometry.minorant[h, t:])
    return Box.around(middle, half * (1 + 1e-8) + 1e-12 * np.abs(middle))
