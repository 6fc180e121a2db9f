"""What holds at every feasible point: boxes on the centres, and the features that must stay.

Write T for a centre's support and Σ̃ for the Schur complement of Σ_TT. A move e = w − c lives on T
and a few outsiders O, so for any vector v

    |v·e|² ≤ α²·(v_Tᵀ Σ_TT⁻¹ v_T + ṽ_Oᵀ Σ̃_OO⁻¹ ṽ_O),   ṽ = v − Σ_{·T} Σ_TT⁻¹ v_T.

A diagonal δ with Σ̃_OO ⪰ diag(δ_O) for every O bounds the last term without listing any O.
"""

import math
from typing import NamedTuple

import numpy as np

from pessopt.arrays import Array, Index, Mask
from pessopt.problems.critic import AnchoredCritic
from pessopt.solvers.critic.budget import NoProof
from pessopt.solvers.critic.rounding import collinear, rounding_share
from pessopt.solvers.jit import bare_entry, bare_kernel
from pessopt.solvers.kernels import insert_largest

_MAX_WEIGHTS = 400  # over all steps: the search's cone programs are dense
_SMALL_GRAM = 1e6  # products: ZᵀZ whole is then quicker than finding out whether Σ̃ is needed
_SHAPED, _COLLINEAR, _NEEDS_SCHUR = range(3)
_SHARES = (1.0, 0.75, 0.5, 0.25, 0.1, 0.0)  # of Gershgorin's δ, beside the regulariser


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
    schur: Array  # (H, d, d) Σ̃, which holds only for steps with room for two outsiders
    offset: Array  # (H, s)
    slope: Array  # (H, s, d) in the next step's numbering
    middle: Array  # (H, s) of the box that holds the centre
    half: Array  # (H, s) its half-widths


def geometry_of(anchored: AnchoredCritic, max_features: int) -> tuple[Geometry, Array, float]:
    """Also how far each weight, and the value, can be from where the centres' middles put them.

    A step that needs Σ̃ may have at most `max_features` features.
    """
    critic = anchored.critic
    horizon, s, (n, d) = critic.horizon, critic.sparsity, critic.shape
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
        l1=np.array([step.l1 * (1 + 1e-10) for step in critic.steps]),
        factor=np.zeros((horizon, s, d)),
        diagonal=np.zeros((horizon, d)),
        minorant=np.zeros((horizon, d)),
        schur=np.zeros((horizon, side, side)),
        offset=np.zeros((horizon, s)),
        slope=np.zeros((horizon, s, d)),
        middle=np.zeros((horizon, s)),
        half=np.zeros((horizon, s)),
    )
    rounding, regulariser = rounding_share(critic), float(critic.regulariser)
    widths, images, scratch = np.zeros((horizon, d)), np.zeros((2, s + 1)), np.zeros((4, d))
    for h in reversed(range(horizon)):
        anchor, Z, t = anchored.anchors[h], critic.steps[h].Z, len(anchored.anchors[h].support)
        keys = np.arange(d)
        keys[anchor.support] = -1
        order = geometry.order[h] = keys.argsort(kind="stable")
        geometry.offset[h, :t] = anchor.offset
        if h:  # the forms on this step's weights whose ranges the step before needs
            forms = geometry.slope[h - 1]
            forms[: geometry.size[h - 1]] = anchored.anchors[h - 1].slope[:, order]
        else:
            forms = np.array([critic.start[order]], float)
        given = geometry, h, regulariser, rounding, forms, widths[h], images, scratch
        state = _NEEDS_SCHUR
        if n * d * d > _SMALL_GRAM or not side:
            rows = Z.correlate(Z.columns(anchor.support) / n)[order].T if t else scratch
            squares = Z.squared_norms(np.ones(n))[order] / n
            state = _shape_step(*given, np.ascontiguousarray(rows, float), squares, False)
        if state == _NEEDS_SCHUR:
            if not side:
                raise NoProof(
                    f"{d} features are too many for the search at this `alpha`; "
                    "`solver='search'` with a larger `memory_limit` takes more"
                )
            columns = Z.columns(order) / math.sqrt(n)
            gram = np.dot(columns.T, columns, out=geometry.schur[h])
            state = _shape_step(*given, gram, gram.diagonal().copy(), True)
        if state == _COLLINEAR:
            raise NoProof(collinear(h))
    return geometry, widths, float(images[1, 0])


@bare_entry
def _shape_step(
    geometry: Geometry,
    h: int,
    regulariser: float,
    rounding: float,
    forms: Array,
    widths: Array,
    images: Array,
    scratch: Array,
    products: Array,
    squares: Array,
    has_schur: bool,
) -> int:
    """Fill in step h, its weights' half-`widths`, and each form's middle and half-width.

    `products` holds the rows T of ZᵀZ/N and `squares` its diagonal.
    """
    t, s, d = geometry.size[h], geometry.offset.shape[1], len(widths)
    F, diagonal, minorant = geometry.factor[h], geometry.diagonal[h], geometry.minorant[h]
    middle, half, alpha, v = geometry.middle[h], geometry.half[h], geometry.alpha[h], scratch[0]
    for i in range(t):  # `images` still holds the next step's
        middle[i], half[i] = geometry.offset[h, i] + images[0, i], images[1, i]
    for j in range(d):
        variance = squares[j] + regulariser
        diagonal[j], minorant[j] = variance * (1 - rounding), regulariser - 2 * rounding * variance
    for i in range(t):
        if not diagonal[i] > 0:
            return _COLLINEAR
        F[i, i] = math.sqrt(diagonal[i])
        for j in range(i + 1, d):
            entry = products[i, j]
            for k in range(i):
                entry -= F[k, i] * F[k, j]
            F[i, j] = entry / F[i, i]
            diagonal[j] -= F[i, j] ** 2
    moves = alpha > 0 and geometry.l1[h] > 0
    geometry.spare[h] = s - t if moves else 0
    for i in range(t):  # Σ is at least the regulariser
        widths[i] = half[i] + alpha * (1 + 1e-9) / math.sqrt(regulariser)
    room = d
    # Each feature that no move can take to zero leaves less room, which gives a larger δ.
    for attempt in range(4):
        room = geometry.spare[h]
        for i in range(t):
            geometry.droppable[h, i] = moves and abs(middle[i]) <= widths[i]
            room += geometry.droppable[h, i]
        room, definite = min(room, d - t), True
        if attempt == 1 and room > 1:
            if not has_schur:
                return _NEEDS_SCHUR
            _raise_minorant(geometry, h, room, scratch)
        for j in range(t, d if room else t):
            minorant[j] = diagonal[j] if room == 1 else minorant[j]
            definite = definite and minorant[j] > 0 and diagonal[j] > 0
        if attempt and not definite:
            return _COLLINEAR
        for i in range(t if definite else 0):
            for j in range(d):
                v[j] = i == j
            widths[i] = min(widths[i], half[i] + _reach(geometry, h, room, v, scratch[1]))
    for j in range(t, d):  # α² ≥ w_Oᵀ Σ̃_OO w_O ≥ δ_j w_j²
        widths[j] = alpha / math.sqrt(minorant[j]) if room else 0.0
    for k in range(len(forms)):
        for j in range(d):
            v[j] = forms[k, j]
        images[0, k], images[1, k] = 0.0, _reach(geometry, h, room, v, scratch[1])
        for i in range(t):
            images[0, k] += forms[k, i] * middle[i]
            images[1, k] += abs(forms[k, i]) * (half[i] + 1e-14 * abs(middle[i]))
    return _SHAPED


@bare_kernel
def whiten(geometry: Geometry, h: int, v: Array) -> float:
    """Turn v's outside entries into ṽ, and return v_Tᵀ Σ_TT⁻¹ v_T."""
    F, total = geometry.factor[h], 0.0
    for i in range(geometry.size[h]):
        white = v[i] / F[i, i]
        total += white**2
        for j in range(i + 1, F.shape[1]):
            v[j] -= white * F[i, j]
    return total


@bare_kernel
def _reach(geometry: Geometry, h: int, room: int, v: Array, top: Array) -> float:
    """A bound on |v·(w − c)| with `room` outsiders. It spoils v."""
    total = whiten(geometry, h, v)
    for i in range(room):
        top[i] = 0.0
    for j in range(geometry.size[h], len(v) if room else 0):
        insert_largest(top, room, v[j] ** 2 / geometry.minorant[h, j])
    for i in range(room):
        total += top[i]
    return float(geometry.alpha[h] * math.sqrt(total) * (1 + 1e-9))


@bare_kernel
def _raise_minorant(geometry: Geometry, h: int, room: int, scratch: Array) -> None:
    """Turn ZᵀZ/N into Σ̃, and mix δ with Gershgorin's, which alone may not be positive."""
    t, diagonal, least = geometry.size[h], geometry.diagonal[h], geometry.minorant[h]
    top, scales, discs, d = scratch[1], scratch[2], scratch[3], len(least)
    for j in range(t, d):
        scales[j] = 1 / math.sqrt(diagonal[j])
    for j in range(t, d):
        for i in range(room):
            top[i] = 0.0
        for k in range(t):
            for i in range(t, d):
                geometry.schur[h, j, i] -= geometry.factor[h, k, j] * geometry.factor[h, k, i]
        for i in range(t, d):
            overlap = abs(geometry.schur[h, j, i]) * scales[i] * scales[j]
            if overlap > top[room - 2] and i != j:
                insert_largest(top, room - 1, overlap)
        discs[j] = diagonal[j] * (1 - 1e-12)
        for i in range(room - 1):
            discs[j] -= diagonal[j] * top[i]
    best, lowest = 0.0, math.inf
    for share in _SHARES:
        loss = 0.0
        for j in range(t, d):
            loss += diagonal[j] / max(share * discs[j] + (1 - share) * least[j], 0.0)
        if loss < lowest:
            best, lowest = share, loss
    for j in range(t, d):
        least[j] = best * discs[j] + (1 - best) * least[j]
