"""What holds at every feasible point: boxes on the centres, and the features that must stay.

Write T for a centre's support and Σ̃ for the Schur complement of Σ_TT. A move e = w − c lives on T
and a few outsiders O, so for any vector v

    |v·e|² ≤ α²·(v_Tᵀ Σ_TT⁻¹ v_T + ṽ_Oᵀ Σ̃_OO⁻¹ ṽ_O),   ṽ = v − Σ_{·T} Σ_TT⁻¹ v_T.

A diagonal δ with Σ̃_OO ⪰ diag(δ_O) for every O bounds the last term without listing any O.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg.blas import dtrsm

from pessopt.arrays import Array, Index, Mask
from pessopt.problems.critic import AnchoredCritic, CriticProblem
from pessopt.solvers.critic.budget import NoProof

_FEW_FEATURES = 64
_MAX_WEIGHTS = 400  # over all steps: the search's cone programs are dense


class Geometry(NamedTuple):
    """Each step's arrays, padded to s rows, with its features renumbered so that T comes first."""

    order: Index  # (H, d) the feature behind each number
    size: Index  # (H,) t = |T|
    spare: Index  # (H,) outsiders that fit when all of T stays
    droppable: Mask  # (H, s)
    alpha: Array  # (H,)
    l1: Array  # (H,)
    factor: Array  # (H, s, d) F = Cholesky(Σ_TT)⁻¹ Σ_{T·}, so Σ = FᵀF + Σ̃
    diagonal: Array  # (H, d) of Σ̃
    minorant: Array  # (H, d) δ
    schur: Array  # (H, d, d) Σ̃, filled only for steps with room for two outsiders
    offset: Array  # (H, s)
    slope: Array  # (H, s, d) in the next step's numbering
    middle: Array  # (H, s) of the box that holds the centre
    half: Array  # (H, s) its half-widths

    def outsiders(self, h: int) -> int:
        """The most features outside T that a support can hold."""
        room = self.spare[h] + np.count_nonzero(self.droppable[h])
        return int(min(room, self.order.shape[1] - self.size[h]))

    def reach(self, h: int, V: Array) -> Array:
        """For each row v of V, a bound on |v·(w − c)| at step h."""
        t, room = self.size[h], self.outsiders(h)
        inside = _whiten(self.factor[h, :t, :t], V[:, :t].T)
        total = np.square(inside).sum(axis=0)
        if room:
            gains = np.square(V[:, t:] - inside.T @ self.factor[h, :t, t:]) / self.minorant[h, t:]
            total += np.partition(gains, -room, axis=1)[:, -room:].sum(axis=1)
        bound: Array = self.alpha[h] * np.sqrt(total) * (1 + 1e-9)
        return bound


def _whiten(upper: Array, B: Array) -> Array:
    """Solve upperᵀX = B."""
    return np.asarray(dtrsm(1.0, upper, B, trans_a=1)) if B.size else B


def geometry_of(anchored: AnchoredCritic, max_features: int) -> Geometry:
    """From the last step back. A step that needs Σ̃ may have at most `max_features` features."""
    critic = anchored.critic
    horizon, s, d = critic.horizon, critic.sparsity, critic.shape[1]
    if horizon * s > _MAX_WEIGHTS:
        raise NoProof(f"the search takes at most {_MAX_WEIGHTS} for `sparsity` times `horizon`")
    side = d if d <= max_features else 0
    geometry = Geometry(
        order=np.zeros((horizon, d), np.int64),
        size=np.array([len(anchor.support) for anchor in anchored.anchors]),
        spare=np.zeros(horizon, np.int64),
        droppable=np.zeros((horizon, s), bool),
        alpha=np.array([step.alpha for step in critic.steps], float),
        # A centre on a face of the ball must not fall outside it by rounding.
        l1=np.array([step.l1 for step in critic.steps]) * (1 + 1e-10),
        factor=np.zeros((horizon, s, d)),
        diagonal=np.zeros((horizon, d)),
        minorant=np.zeros((horizon, d)),
        schur=np.zeros((horizon, side, side)),
        offset=np.zeros((horizon, s)),
        slope=np.zeros((horizon, s, d)),
        middle=np.zeros((horizon, s)),
        half=np.zeros((horizon, s)),
    )
    for h in reversed(range(horizon)):
        anchor, t = anchored.anchors[h], geometry.size[h]
        outside = np.ones(d, bool)
        outside[anchor.support] = False
        geometry.order[h] = np.concatenate([anchor.support, np.flatnonzero(outside)])
        geometry.offset[h, :t] = geometry.middle[h, :t] = anchor.offset
        if h + 1 < horizon:
            geometry.slope[h, :t] = anchor.slope[:, geometry.order[h + 1]]
            _box_centre(geometry, h)
        _shape_step(geometry, critic, h)
    return geometry


def _box_centre(geometry: Geometry, h: int) -> None:
    slope, s = geometry.slope[h], geometry.slope.shape[1]
    middle, half = geometry.middle[h + 1], geometry.half[h + 1]
    geometry.middle[h] += slope[:, :s] @ middle
    spread = np.abs(slope[:, :s]) @ (half + 1e-14 * np.abs(middle))
    geometry.half[h] = spread + geometry.reach(h + 1, slope)


def _shape_step(geometry: Geometry, critic: CriticProblem, h: int) -> None:
    step, n, s = critic.steps[h], critic.shape[0], critic.sparsity
    t, order = geometry.size[h], geometry.order[h]
    clearance = (np.abs(geometry.middle[h]) - geometry.half[h])[:t]
    if step.alpha > 0 and step.l1 > 0:
        geometry.spare[h] = s - t
        geometry.droppable[h, :t] = clearance * np.sqrt(critic.regulariser) <= step.alpha * (
            1 + 1e-9
        )
    # Rounding in Σ and its factors moves entry (i, j) by at most this share of √(Σ_ii Σ_jj) / 2s.
    # Taking it off the diagonal can only enlarge the ellipsoid, so every bound stays valid.
    rounding = s * (n + 8 * s) * np.finfo(float).eps
    inside = step.Z.columns(order[:t])
    covariance = inside.T @ inside / n + critic.regulariser * np.eye(t)
    try:
        lower = np.linalg.cholesky(covariance * (1 - rounding * np.eye(t)))
    except np.linalg.LinAlgError:
        raise NoProof(collinear(h)) from None
    geometry.factor[h, :t, :t] = lower.T
    if geometry.outsiders(h):
        _shape_outside(geometry, critic, h, inside, clearance, rounding)


def _shape_outside(
    geometry: Geometry,
    critic: CriticProblem,
    h: int,
    inside: Array,
    clearance: Array,
    rounding: float,
) -> None:
    Z, (n, d), t = critic.steps[h].Z, critic.shape, geometry.size[h]
    rest = geometry.order[h, t:]
    cross = Z.correlate(inside / n)[rest].T if t else np.zeros((0, d))
    factor = _whiten(geometry.factor[h, :t, :t], cross)
    variance = Z.squared_norms(np.full(n, 1 / n))[rest] + critic.regulariser
    diagonal = variance * (1 - rounding) - np.square(factor).sum(axis=0)
    if not diagonal.min() > 0:
        raise NoProof(collinear(h))
    geometry.factor[h, :t, t:], geometry.diagonal[h, t:] = factor, diagonal
    least = critic.regulariser - 2 * rounding * variance
    if d > _FEW_FEATURES and least.min() > 0:  # may spare the step its Σ̃
        _force(geometry, h, clearance, least)
    if geometry.outsiders(h) > 1:
        if not geometry.schur.size:
            raise NoProof(
                f"{d} features are too many for the search at this `alpha`; "
                "`solver='search'` with a larger `memory_limit` takes more"
            )
        columns = Z.columns(rest)
        schur = geometry.schur[h, t:, t:]
        schur[:] = columns.T @ columns / n
        schur -= factor.T @ factor
        np.fill_diagonal(schur, diagonal)
        minorant = _minorant(schur, least, geometry.outsiders(h))
        if minorant is None:
            raise NoProof(collinear(h))
        _force(geometry, h, clearance, minorant)
    if geometry.outsiders(h) == 1:
        _force(geometry, h, clearance, diagonal)


def _force(geometry: Geometry, h: int, clearance: Array, minorant: Array) -> None:
    """Adopt δ. A feature stays if no move can then take its weight to zero."""
    t = len(clearance)
    geometry.minorant[h, t:] = minorant
    geometry.droppable[h, :t] &= clearance <= geometry.reach(h, np.eye(t, geometry.order.shape[1]))


def _minorant(schur: Array, least: Array, room: int) -> Array | None:
    """Gershgorin's δ for `room` features at a time, mixed with `least` to make it positive."""
    diagonal = np.diag(schur)
    scale = 1 / np.sqrt(diagonal)
    overlap = np.abs(schur) * scale
    np.fill_diagonal(overlap, 0.0)
    overlap.partition(1 - room, axis=1)
    circles = diagonal * (1 - overlap[:, 1 - room :].sum(axis=1) * scale - 1e-12)
    if (2 * circles > diagonal).all():
        return np.asarray(circles)
    shares = np.array([1, 0.75, 0.5, 0.25, 0.1, 0])[:, None]
    mixes = shares * circles + (1 - shares) * least
    mixes = mixes[mixes.min(axis=1) > 0]
    return mixes[np.argmin((diagonal / mixes).sum(axis=1))] if len(mixes) else None


def collinear(h: int) -> str:
    return (
        f"the features of step {h + 1} are collinear to rounding error; "
        "raise `ridge`, or remove rows with huge feature values"
    )
