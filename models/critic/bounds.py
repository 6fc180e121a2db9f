"""Bounds that every feasible point of the anchored critic meets: the source of its big-Ms."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular

from pessopt.arrays import Array, Index
from pessopt.models.box import Box
from pessopt.problems.critic import AnchoredCritic, CriticProblem

SLACK = 1e-9  # relative room for rounding


@dataclass(frozen=True, eq=False)
class Bounds:
    weights: Box
    support: Index  # where the centre may be nonzero
    centre: Box  # on that support

    @property
    def centre_by_feature(self) -> tuple[dict[int, float], dict[int, float]]:
        lower, upper = (
            dict(zip(self.support.tolist(), ends.tolist(), strict=True))
            for ends in (self.centre.lower, self.centre.upper)
        )
        return lower, upper


def covariance_root(critic: CriticProblem, h: int, features: Index, regulariser: float) -> Array:
    """A triangular R with RᵀR = Z_hᵀZ_h/N + regulariser·I on the given features."""
    Z = critic.steps[h].Z.columns(features) / math.sqrt(critic.shape[0])
    stacked = np.vstack([Z, math.sqrt(regulariser) * np.eye(len(features))]) if regulariser else Z
    return np.asarray(np.linalg.qr(stacked, mode="r"))


def no_bounds(anchored: AnchoredCritic, _: Sequence[Box] = ()) -> list[Bounds]:
    zeros = np.zeros(anchored.critic.shape[1])
    return [
        Bounds(Box.around(zeros, step.l1), anchor.support, Box.around(anchor.offset, math.inf))
        for step, anchor in zip(anchored.critic.steps, anchored.anchors, strict=True)
    ]


def textbook_bounds(anchored: AnchoredCritic, _: Sequence[Box] = ()) -> list[Bounds]:
    """One M for each step: Σ ⪰ (λ + ε)·I, so no weight is beyond α/√(λ + ε) of its centre."""
    critic, bounds = anchored.critic, list[Bounds]()
    zeros = np.zeros(critic.shape[1])
    weights = Box(zeros, zeros)
    for step, anchor in zip(critic.steps[::-1], anchored.anchors[::-1], strict=True):
        centre = Box.around(anchor.offset, weights.image(anchor.slope, critic.sparsity).reach)
        M = centre.reach.max(initial=0.0) + step.alpha / math.sqrt(critic.regulariser)
        weights = Box.around(zeros, min(M * (1 + SLACK), step.l1))
        bounds.insert(0, Bounds(weights, anchor.support, centre))
    return bounds


def tight_bounds(anchored: AnchoredCritic, known: Sequence[Box]) -> list[Bounds]:
    """A range for each weight, within the `known` boxes, last step first.

    Along a direction q, w_h moves at most α_h·‖q‖_{Σ⁻¹} from its centre, and the centre moves as
    w_{h+1} does along slopeᵀq. Sparsity and the later boxes bound the centre a second way.
    """
    critic, anchors, bounds = anchored.critic, anchored.anchors, list[Bounds]()
    d = critic.shape[1]
    used = [np.union1d(box.live, a.support) for box, a in zip(known, anchors, strict=True)]
    roots = [covariance_root(critic, h, index, critic.regulariser) for h, index in enumerate(used)]

    def play(h: int, Q: Array) -> Array:
        whitened = solve_triangular(roots[h], Q.T, trans="T") if Q.size else Q.T
        radius: Array = critic.steps[h].alpha * np.linalg.norm(whitened, axis=0)
        return radius

    def along(first: int, Q: Array) -> Box:
        middle, radius = np.zeros(len(Q)), np.zeros(len(Q))
        for h in range(first, critic.horizon):
            radius += play(h, Q[:, used[h]])
            middle += Q[:, anchors[h].support] @ anchors[h].offset
            Q = Q[:, anchors[h].support] @ anchors[h].slope
        return Box.around(middle, radius)

    weights = Box(np.zeros(d), np.zeros(d))
    for h in reversed(range(critic.horizon)):
        offset, slope, support = anchors[h].offset, anchors[h].slope, anchors[h].support
        moved = weights.image(slope, critic.sparsity) & along(h + 1, slope)
        ends = offset + moved.lower, offset + moved.upper  # rounding may cross them
        centre = Box(np.minimum(*ends), np.maximum(*ends))
        radius = np.zeros(d)
        radius[used[h]] = play(h, np.eye(len(used[h]))) * (1 + SLACK)
        radius[support] += SLACK * centre.reach
        lower, upper = -radius, radius.copy()
        lower[support] += centre.lower
        upper[support] += centre.upper
        weights = Box(lower, upper) & known[h]
        bounds.insert(0, Bounds(weights, support, centre))
    return bounds
