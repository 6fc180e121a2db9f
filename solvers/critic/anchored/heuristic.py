"""Local search on the anchored critic's supports. Each round reads every Z_h once."""

from dataclasses import dataclass

import numpy as np

from pessopt.arrays import Array, Index
from pessopt.clock import Clock
from pessopt.problems.critic import AnchoredCritic, CriticProblem
from pessopt.solvers.critic.anchored.refit import Refit, solve_supports

_ROUNDS = 6


def local_search(anchored: AnchoredCritic, best: Refit, clock: Clock) -> Refit:
    """Swap features while that lowers the value. Every point kept has passed the check."""
    diagonals: dict[int, Array] = {}
    for _ in range(_ROUNDS):
        proposed = None if clock.expired else _propose(anchored, best, diagonals)
        found = proposed and solve_supports(anchored, proposed)
        if not found or found.value >= best.value:
            break
        best = found
    return best


def directions(anchored: AnchoredCritic, at: Refit) -> list[Array]:
    """The rate q_h at which the value changes with w_h, through the centres before it."""
    critic, rates, pull = anchored.critic, [anchored.critic.start], at.multipliers[0]
    for h, (step, anchor) in enumerate(zip(critic.steps[:-1], anchored.anchors, strict=False)):
        on_centre = rates[h][anchor.support]
        if step.alpha > 0:
            move = at.point.centres[h] - at.point.weights[h]
            image = step.Z.times(move) @ step.Z.columns(anchor.support) / critic.shape[0]
            on_centre = pull[h] * (image + critic.regulariser * move[anchor.support])
        rates.append(on_centre @ anchor.slope)
    return rates


def _propose(
    anchored: AnchoredCritic, at: Refit, diagonals: dict[int, Array]
) -> list[Index] | None:
    """From the last step back, a support for each step's direction. None if none would change."""
    critic, rates = anchored.critic, directions(anchored, at)
    n, (pull, ball, _) = critic.shape[0], at.multipliers
    supports, changed = list(at.supports), False
    w_next = None
    for h in reversed(range(critic.horizon)):
        step, support = critic.steps[h], supports[h]
        centre = anchored.anchors[h].centre(w_next)
        w_next = at.point.weights[h] + centre - at.point.centres[h]
        # Σ ⪰ regulariser·I, so dropping a weight costs at least √regulariser times its size.
        pinned = np.sqrt(critic.regulariser) * np.abs(centre[support]) > step.alpha
        if step.alpha == 0 or pinned.sum() == critic.sparsity:
            continue
        if h not in diagonals:
            diagonals[h] = step.Z.squared_norms(np.full(n, 1 / n)) + critic.regulariser
        move = at.point.centres[h] - at.point.weights[h]
        images = np.column_stack(
            [step.Z.columns(support), step.Z.times(centre), step.Z.times(move)]
        )
        products = step.Z.correlate(images / n)
        products[support, np.arange(len(support))] += critic.regulariser
        # The ℓ1 ball takes up to its price out of each rate's excess over the ellipsoid's pull.
        excess = rates[h] - pull[h] * (products[:, -1] + critic.regulariser * move)
        q = rates[h] - np.clip(excess, -ball[h], ball[h])
        b = products[:, -2] + critic.regulariser * centre
        ellipsoid = _Ellipsoid(q, b, diagonals[h], float(step.alpha**2 - b @ centre))
        found = _improve(critic, h, ellipsoid, support, products[:, :-2])
        if found is not None:
            (supports[h], w), changed = found, True
            if ball[h] == 0:
                w_next = np.zeros_like(centre)
                w_next[supports[h]] = w
    return supports if changed else None


@dataclass(frozen=True, eq=False)
class _Ellipsoid:
    """min q·w over one ellipsoid with its centre c held. With K = Σ_SS⁻¹, a support S is worth

    qᵀKb − √(qᵀKq · (room + bᵀKb)),  where b = Σc and room = α² − cᵀΣc.
    """

    q: Array
    b: Array
    diagonal: Array
    room: float

    def on(self, pool: Index) -> "_Ellipsoid":
        return _Ellipsoid(self.q[pool], self.b[pool], self.diagonal[pool], self.room)

    def worth(self, qq: Array, qb: Array, bb: Array) -> Array:
        left = self.room + bb
        return np.where(left >= 0, qb - np.sqrt(np.abs(qq * left)), np.inf)

    def solve(self, support: Index, covariance: Array) -> tuple[float, Array]:
        """The support's worth and its weights."""
        q, b = self.q[support], self.b[support]
        Kq, Kb = np.linalg.lstsq(covariance, np.column_stack([q, b]))[0].T
        qq, bb = q @ Kq, b @ Kb
        reach = np.sqrt(max(0.0, self.room + bb) / qq) if qq > 0 else 0.0
        return float(self.worth(qq, q @ Kb, bb)), Kb - reach * Kq

    def swaps(self, support: Index, cross: Array, full: bool) -> Array:
        """Entry (j, i): the worth with j in place of support[i]; one column if j is only added."""
        K = np.linalg.pinv(cross[support], hermitian=True)
        q, b, Y = self.q[support], self.b[support], cross @ K
        Kq, Kb = K @ q, K @ b
        qq, qb, bb = q @ Kq, q @ Kb, b @ Kb
        new_q, new_b = (self.q - Y @ q)[:, None], (self.b - Y @ b)[:, None]
        left = (self.diagonal - np.einsum("ji,ji->j", Y, cross))[:, None]
        with np.errstate(all="ignore"):
            if full:
                pivot = np.diag(K)
                qq, qb, bb = qq - Kq**2 / pivot, qb - Kq * Kb / pivot, bb - Kb**2 / pivot
                new_q, new_b = new_q + Y * (Kq / pivot), new_b + Y * (Kb / pivot)
                left = left + Y**2 / pivot
            worth = self.worth(
                qq + new_q**2 / left, qb + new_q * new_b / left, bb + new_b**2 / left
            )
        worth[support] = np.inf
        return np.where((left > 1e-10 * self.diagonal[:, None]) & ~np.isnan(worth), worth, np.inf)


def _improve(
    critic: CriticProblem, h: int, ellipsoid: _Ellipsoid, support: Index, cross: Array
) -> tuple[Index, Array] | None:
    """A better support and its weights, by best swaps among the likeliest features."""
    s = critic.sparsity
    worth = ellipsoid.solve(support, cross[support])[0]
    promise = ellipsoid.swaps(support, cross, len(support) == s).min(axis=1)
    slack = 1e-9 * abs(worth) if np.isfinite(worth) else 0.0
    if not promise.min() < worth - slack:
        return None
    likeliest = np.argsort(promise, kind="stable")[: 2 * s + 16]
    pool = np.concatenate([support, likeliest[np.isfinite(promise[likeliest])]])
    covariance, ellipsoid = critic.covariance(h, pool), ellipsoid.on(pool)
    chosen = np.arange(len(support))
    for _ in range(2 * s):
        swaps = ellipsoid.swaps(chosen, covariance[:, chosen], len(chosen) == s)
        j, i = np.unravel_index(np.argmin(swaps), swaps.shape)
        if not swaps[j, i] < worth - slack:
            break
        worth = float(swaps[j, i])
        chosen = np.append(np.delete(chosen, i) if len(chosen) == s else chosen, j)
    return pool[chosen], ellipsoid.solve(chosen, covariance[np.ix_(chosen, chosen)])[1]
