"""PessOpt, problem (14) of "Sparse Offline Reinforcement Learning with Corruption Robustness",
with each regression's pattern frozen.

    min  start·w₀
    s.t. c_h = offset_h + slope_h·w_{h+1}    on the anchor's support, and 0 elsewhere
         ‖w_h − c_h‖²_{Σ_h} ≤ α_h²
         ‖w_h‖₀ ≤ sparsity,  ‖w_h‖₁ ≤ l1_h
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyomo.environ as pyo

from pessopt.arrays import Array
from pessopt.models.critic.bounds import Bounds, covariance_root
from pessopt.models.sparsity import (
    Link,
    by_support,
    choose,
    dot,
    perspective,
    read_vector,
    round_unit,
    shares_of,
    sparse_vector,
    squared_norm,
)
from pessopt.problems.critic import AnchoredCritic, CriticPoint, CriticProblem

Ellipsoid = Callable[[pyo.Block, CriticProblem, int], None]

LEAST_ROW_UNIT = 1e-3  # of the centre's size: smaller would blow up a tiny ellipsoid's rows


def anchored_critic(
    anchored: AnchoredCritic, bounds: Sequence[Bounds], link: Link, ellipsoid: Ellipsoid
) -> pyo.ConcreteModel:
    critic = anchored.critic
    m = pyo.ConcreteModel("anchored_critic")
    m.step = pyo.Block(range(critic.horizon))
    following = None
    for h in reversed(range(critic.horizon)):
        b, anchor = m.step[h], anchored.anchors[h]
        b.extent, unit = _units(anchored, h, bounds[h])
        b.w = sparse_vector(bounds[h].weights, critic.sparsity, link, unit, critic.steps[h].l1)
        b.T = pyo.Set(initialize=anchor.support.tolist())
        b.centre = pyo.Var(b.T)  # in the weights' units
        b.anchor = pyo.Constraint(b.T)
        for k, j in enumerate(b.T):
            b.centre[j].bounds = (
                bounds[h].centre.lower[k] / unit[j],
                bounds[h].centre.upper[k] / unit[j],
            )
            moved = 0 if following is None else _times(anchor.slope[k] / unit[j], following)
            b.anchor[j] = b.centre[j] == float(anchor.offset[k] / unit[j]) + moved
        ellipsoid(b, critic, h)
        following = b.w
    first = m.step[0].w
    m.start_value = pyo.Objective(expr=_times(critic.start, first))
    m.unit = float(np.abs(critic.start * first.unit)[list(first.J)].max(initial=0.0)) or 1.0
    return m


def plain_ellipsoid(b: pyo.Block, critic: CriticProblem, h: int) -> None:
    """‖u‖² ≤ 1, where α·u = R(w − c) and RᵀR = Σ."""
    _whiten(b, b, critic, h, dict(b.w.x), critic.floor)
    if b.u:
        b.ellipsoid = pyo.Constraint(expr=squared_norm(b.u.values()) <= 1)


def perspective_ellipsoid(b: pyo.Block, critic: CriticProblem, h: int) -> None:
    """The floor·‖w − c‖² part of the distance, term by term as its hull over on and off.

    Off the anchor's support that is w²/on. On it, the centre splits into c_on + c_off, and the
    term is (w − c_on)²/on + c_off²/(1 − on).
    """
    alpha, w = critic.steps[h].alpha, b.w
    if not alpha or not w.J:
        plain_ellipsoid(b, critic, h)
        return
    _whiten(b, b, critic, h, dict(w.x), 0.0)
    scale = (math.sqrt(critic.floor) * w.unit / alpha).tolist()
    c = b.centre
    b.c_off, b.off = pyo.Var(b.T), pyo.Var(b.T, bounds=(0, 1))
    b.off_is = pyo.Constraint(b.T, rule=lambda b, j: b.off[j] == 1 - (w.on[j] if j in w.J else 0))
    b.off_part = shares_of((b.c_off[j], c[j], b.off[j]) for j in b.T)
    b.on_part = shares_of((c[j] - b.c_off[j], c[j], 1 - b.off[j]) for j in b.T)
    b.near, b.far = pyo.Var(w.J), pyo.Var(b.T)
    b.near_is = pyo.Constraint(
        w.J,
        rule=lambda b, j: b.near[j] == scale[j] * (w.x[j] - (c[j] - b.c_off[j] if j in b.T else 0)),
    )
    b.far_is = pyo.Constraint(b.T, rule=lambda b, j: b.far[j] == scale[j] * b.c_off[j])
    b.when_on = perspective(dict(b.near), dict(w.on))
    b.when_off = perspective(dict(b.far), dict(b.off))
    floor_part = sum(b.when_on.square.values()) + sum(b.when_off.square.values())
    b.ellipsoid = pyo.Constraint(expr=squared_norm(b.u.values()) + floor_part <= 1)


def hull_ellipsoid(b: pyo.Block, critic: CriticProblem, h: int) -> None:
    """The convex hull of the ellipsoid's slices: each support has a copy of w and of the centre."""
    plain_ellipsoid(b, critic, h)  # implied, but it stops the slices' tolerances from adding up
    b.hull = by_support(b.w, critic.sparsity)
    cases, centre = list(b.hull.case.values()), b.centre
    for c in cases:
        c.centre = pyo.Var(b.T)
        c.centre_bounded = shares_of((c.centre[j], centre[j], c.share) for j in b.T)
        _whiten(c, b, critic, h, dict(c.x), critic.floor)
        if c.u:
            c.slice = pyo.Constraint(expr=squared_norm(c.u.values()) <= c.share**2)
    b.hull.centre = pyo.Constraint(
        b.T, rule=lambda _, j: centre[j] == sum(c.centre[j] for c in cases)
    )


def read_weights(m: pyo.ConcreteModel) -> Array:
    return np.array([read_vector(b.w) for b in m.step.values()])


def start_from(m: pyo.ConcreteModel, point: CriticPoint) -> None:
    for b, w in zip(m.step.values(), point.weights, strict=True):
        choose(b.w, np.flatnonzero(w))


def _times(row: Array, w: pyo.Block) -> Any:
    return dot((row * w.unit)[list(w.J)], w.x.values())


def _whiten(
    b: pyo.Block, step: pyo.Block, critic: CriticProblem, h: int, x: dict[int, Any], floor: float
) -> None:
    """Give `b` the variables u with α·u = R(x − b.centre), where RᵀR = ZᵀZ/N + floor·I."""
    alpha = critic.steps[h].alpha
    features = np.array(sorted({*x, *step.T}), dtype=np.int64)
    move = [x.get(j, 0) - (b.centre[j] if j in step.T else 0) for j in features.tolist()]
    row_unit = max(alpha, LEAST_ROW_UNIT * step.extent)
    R = covariance_root(critic, h, features, floor) * step.w.unit[features] / row_unit
    b.u = pyo.Var(range(len(R)), bounds=(-1, 1))
    b.u_is = pyo.Constraint(
        range(len(R)), rule=lambda b, k: alpha / row_unit * b.u[k] == dot(R[k], move)
    )


def _units(anchored: AnchoredCritic, h: int, bounds: Bounds) -> tuple[float, Array]:
    """The size of step h's ellipsoid and centre in the norm of Σ, and a unit for each weight."""
    critic, anchor = anchored.critic, anchored.anchors[h]
    n, d = critic.shape
    alphas = sum(step.alpha for step in critic.steps[h:])
    extent = max(critic.distance(h, anchor.fit.weights, np.zeros(d)), alphas) or 1.0
    diagonal = critic.steps[h].Z.squared_norms(np.full(n, 1 / n)) + critic.floor
    reach = bounds.weights.reach
    reach[anchor.support] = math.inf
    return extent, round_unit(np.minimum(extent / np.sqrt(diagonal), reach))
