"""A step's ellipsoid as a quadratic that the binaries can strengthen."""

import numpy as np
import pyomo.environ as pyo

from pessopt.models.links import switched
from pessopt.models.splitting import LimitedQuadratic, Switch, require_small_split
from pessopt.problems.critic import CriticProblem


def split_ellipsoid(b: pyo.Block, critic: CriticProblem, h: int, *, pairs: bool) -> None:
    """‖w − c‖²_Σ ≤ α², in the moves w − c. A weight that is off has the move −c."""
    alpha, features, free = critic.steps[h].alpha, sorted({*b.w.J, *b.T}), set(switched(b.w))
    if not alpha or not free:
        return
    require_small_split(len(features))
    covariance = critic.covariance(h, np.array(features, dtype=np.int64))
    size = np.sqrt(covariance.diagonal())
    moves, switches = [], {}
    for k, (j, scale) in enumerate(zip(features, (size / alpha).tolist(), strict=True)):
        centre, lower, upper = (b.centre[j], *b.centre[j].bounds) if j in b.T else (0, 0, 0)
        moves.append(scale * ((b.w.x[j] if j in b.w.J else 0) - centre))
        if j in free:
            switches[k] = Switch(b.w.on[j], -scale * centre, -scale * upper, -scale * lower, j)
    form = np.pad(covariance / np.outer(size, size), (0, 1))
    b.to_split = LimitedQuadratic(moves, form, (b.alpha / alpha) ** 2, switches, pairs)
