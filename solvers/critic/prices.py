"""What each constraint of a solved critic costs: the multipliers at its point."""

from dataclasses import dataclass, replace

import numpy as np

from pessopt.arrays import Array, Index
from pessopt.clock import Clock
from pessopt.problems.critic import AnchoredCritic, CriticPoint, CriticProblem
from pessopt.problems.regression import Fit
from pessopt.solvers.critic.anchored.freeze import anchor
from pessopt.solvers.critic.anchored.refit import solve_supports
from pessopt.solvers.critic.budget import Budget, NoProof

_NEAR = 1e-4  # a rival within this share of the centre's cost may be what holds the point
_ROOM = 1e-9  # of the weights' size: lets a point that rounding put past a tie stay where it is
_SMALL = 1e-6  # of the centre's size: the radius that stands for 0, where only one side has a slope


@dataclass(frozen=True)
class Prices:
    """One step's. The multipliers are for the constraints as problem (14) writes them."""

    alpha: float | None  # the derivative of the value in α
    ellipsoid: float | None  # of ‖w − c‖²_Σ ≤ α²; it has none at α = 0
    l1: float  # of ‖w‖₁ ≤ radius
    tie: float  # summed over "the centre's pattern costs no more than this other"


def prices(
    problem: CriticProblem, point: CriticPoint, anchored: AnchoredCritic | None
) -> list[Prices] | None:
    """From the cone program on the point's supports; None if the point is not its optimum.

    With no `anchored`, the point is the exact critic's. Its own patterns are frozen, and each
    rival that ties with one adds the tangent of their boundary, so the point stays stationary.
    """
    supports, limits = [np.flatnonzero(w) for w in point.weights], list[Array]()
    if anchored is None:
        following = enumerate(problem.following(point.weights))
        anchors = [
            anchor(problem, h, Fit(point.centres[h]), point.trimmed[h], w) for h, w in following
        ]
        anchored = AnchoredCritic(problem, tuple(anchors))
        try:
            limits = [_boundaries(anchored, point, h) for h in range(problem.horizon)]
        except NoProof:
            return None
    sizes = [problem.distance(h, c, 0 * c) or 1.0 for h, c in enumerate(point.centres)]
    steps = [
        replace(t, alpha=t.alpha or _SMALL * c) for t, c in zip(problem.steps, sizes, strict=True)
    ]
    widened = replace(anchored, critic=replace(problem, steps=tuple(steps)))
    found, value = solve_supports(widened, supports, limits), problem.objective(point)
    if found is None:
        return None
    pull, ball, limit = found.multipliers
    slopes = 0.0 - pull * [step.alpha for step in steps]
    moved = sum(
        g * (a.alpha - b.alpha) for g, a, b in zip(slopes, steps, problem.steps, strict=True)
    )
    if abs(found.value - moved - value) > 10 * problem.tolerance(value):
        return None
    ties = np.append(limit[1:], 0.0)
    return [
        Prices(
            # At α = 0, a support with room to spare would take in a feature that it now lacks.
            float(slopes[h]) if step.alpha or len(supports[h]) == problem.sparsity else None,
            float(pull[h] / 2) if step.alpha else None,
            float(ball[h]),
            float(ties[h]),
        )
        for h, step in enumerate(problem.steps)
    ]


def _boundaries(anchored: AnchoredCritic, point: CriticPoint, g: int) -> Array:
    """Rows on (w_g, 1) that are ≤ 0 where the pattern of the step before goes on winning."""
    from pessopt.models.critic.patterns import Pattern, pattern_forms
    from pessopt.solvers.critic.exact.regions import Lister, pattern_of
    from pessopt.solvers.critic.exact.steps import point_slice

    problem, h, w = anchored.critic, g - 1, point.weights[g]
    if g == 0 or not w.any():
        return np.empty((0, len(w) + 1))
    ours, at, l1 = anchored.anchors[h], np.append(w, 1.0), problem.steps[h].l1
    centre = ours.fit.weights[ours.support]
    signs: Index = np.sign(centre if np.abs(centre).sum() >= l1 * (1 - 1e-8) else []).astype(int)
    pattern = Pattern(*(tuple(part.tolist()) for part in (ours.support, ours.trimmed, signs)))
    forms, here = pattern_forms(problem, h, pattern), point_slice(problem, h, w)
    here.slacks[:] += _NEAR * (at @ forms.cost @ at)
    lister = Lister(problem, h, ours.support, Budget(Clock()))
    near = lister.regions(here, 0, lister.supports, None)
    rows = [forms.conditions]
    for r in range(len(near.owners)):
        rival = pattern_forms(problem, h, pattern_of(near, r))
        row = 2 * (forms.cost - rival.cost) @ at
        row[-1] -= row @ at / 2
        differs = np.abs(row[:-1] @ np.diag(w)).max() > 1e-10 * np.abs(at) @ np.abs(forms.cost @ at)
        if differs and (rival.conditions @ at <= 0).all():
            rows.append(row[None])
    limits = np.vstack(rows)
    limits[:, -1] -= np.maximum(limits @ at, 0) + _ROOM * np.abs(limits[:, :-1]) @ np.abs(w)
    return limits
