"""Conic rewrites of one step's ellipsoid. Each keeps the optimum and raises the relaxation."""

import math
from typing import Any

import numpy as np
import pyomo.environ as pyo

from pessopt.models.critic.bounds import covariance_root
from pessopt.models.hulls import by_support, perspective, shares_of
from pessopt.models.scaling import copy_units, set_unit, unit_of
from pessopt.models.sparsity import dot, squared_norm
from pessopt.problems.critic import CriticProblem


def perspective_ellipsoid(b: pyo.Block, critic: CriticProblem, h: int) -> None:
    """The (λ + ε)·‖w − c‖² part of the distance, term by term as its hull over on and off.

    Off the centre's support that is w²/on. On it, the centre splits into c_on + c_off, and the
    term is (w − c_on)²/on + c_off²/(1 − on).
    """
    alpha, w, c = critic.steps[h].alpha, b.w, b.centre
    if not alpha or not w.J:
        return
    image = _image(critic, h, dict(w.x), dict(c), 0.0)
    for k, u in b.u.items():  # Z alone may have a lower rank than Σ
        b.u_is[k] = u == (image[k] if k < len(image) else 0)
    b.c_off, b.off = pyo.Var(b.T), pyo.Var(b.T, bounds=(0, 1))
    b.off_is = pyo.Constraint(b.T, rule=lambda b, j: b.off[j] == 1 - (w.on[j] if j in w.J else 0))
    b.off_part = shares_of((b.c_off[j], c[j], b.off[j]) for j in b.T)
    b.on_part = shares_of((c[j] - b.c_off[j], c[j], 1 - b.off[j]) for j in b.T)
    b.near, b.far = pyo.Var(w.J), pyo.Var(b.T)
    b.near_is = pyo.Constraint(
        w.J, rule=lambda b, j: b.near[j] == w.x[j] - (c[j] - b.c_off[j] if j in b.T else 0)
    )
    b.far_is = pyo.Constraint(b.T, rule=lambda b, j: b.far[j] == b.c_off[j])
    for part in b.near, b.near_is, b.far, b.far_is:
        set_unit(part, alpha / math.sqrt(critic.regulariser))
    copy_units(b.c_off, c)
    b.when_on = perspective(dict(b.near), dict(w.on))
    b.when_off = perspective(dict(b.far), dict(b.off))
    squares = sum(b.when_on.square.values()) + sum(b.when_off.square.values())
    b.ellipsoid = squared_norm(b.u.values()) + critic.regulariser * squares <= b.alpha**2


def hull_ellipsoid(b: pyo.Block, critic: CriticProblem, h: int) -> None:
    """The convex hull of the ellipsoid's slices: each support has a copy of w and of the centre.

    The ellipsoid itself is implied, but stays: it stops the slices' tolerances from adding up.
    """
    b.hull = by_support(b.w, critic.sparsity, 4 * critic.sparsity + 1)
    cases = list(b.hull.case.values())
    for c in cases:
        c.centre = pyo.Var(b.T)
        c.centre_bounded = shares_of((c.centre[j], b.centre[j], c.share) for j in b.T)
        image = _image(critic, h, dict(c.x), dict(c.centre), critic.regulariser)
        alpha = critic.steps[h].alpha
        c.u = pyo.Var(range(len(image)), bounds=(-alpha, alpha))
        c.u_is = pyo.Constraint(range(len(image)), rule={k: u == image[k] for k, u in c.u.items()})
        copy_units(c.x, b.w.x)
        copy_units(c.centre, b.centre)
        set_unit(c.u, unit_of(b.u))
        set_unit(c.u_is, unit_of(b.u_is))
        if c.u and alpha:
            c.slice = pyo.Constraint(expr=squared_norm(c.u.values()) <= b.alpha**2 * c.share**2)
    b.hull.centre = pyo.Constraint(
        b.T, rule=lambda _, j: b.centre[j] == sum(c.centre[j] for c in cases)
    )


def _image(
    critic: CriticProblem, h: int, x: dict[int, Any], centre: dict[int, Any], regulariser: float
) -> list[Any]:
    """R(x − centre), where RᵀR = ZᵀZ/N + regulariser·I."""
    features = sorted({*x, *centre})
    move = [x.get(j, 0) - centre.get(j, 0) for j in features]
    R = covariance_root(critic, h, np.array(features, dtype=np.int64), regulariser)
    return [dot(row, move) for row in R]
