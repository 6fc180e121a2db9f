"""The anchored critic on fixed supports: a small second-order cone program."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import clarabel
import numpy as np
from scipy import sparse

from pessopt.arrays import Array, Index, Mask
from pessopt.problems.critic import AnchoredCritic, CriticPoint
from pessopt.solvers.clarabel_solver import clarabel_solver
from pessopt.solvers.critic.discounted import as_one_step

_MARGINS = (2e-9, 1e-7, 1e-5)  # shares of each radius given up, in turn, to absorb solver error
_DUST = 1e-6  # of the ℓ1 radius: interior-point methods stop short of a vertex


@dataclass(frozen=True, eq=False)
class Refit:
    point: CriticPoint
    value: float
    supports: Sequence[Index]
    multipliers: Array  # (3, H): of each ½‖w − c‖²_Σ ≤ ½α², each ℓ1 ball, and each step's limits


@dataclass(frozen=True, eq=False)
class _Slice:
    """One step on a support, given x = (1, the next step's weights on their support):

    w = nearest·x + α·spread·u,  and  ‖w − c‖²_Σ = α²‖u‖² + ‖miss·x‖².
    """

    nearest: Array
    spread: Array
    miss: Array


def refit(anchored: AnchoredCritic, point: CriticPoint) -> CriticPoint | None:
    """The best point on the given point's supports, or None if they hold none."""
    found = solve_supports(anchored, [np.flatnonzero(w) for w in point.weights])
    return None if found is None else without_dust(anchored, found.point) or found.point


def without_dust(anchored: AnchoredCritic, point: CriticPoint) -> CriticPoint | None:
    """A point as good without the weights that a tight ℓ1 ball has all but zeroed, if any."""
    if anchored.critic.steps[0].l1 == np.inf:
        return None
    sizes = np.abs(point.weights)
    radii = np.array([[step.l1] for step in anchored.critic.steps])
    tight = sizes.sum(axis=1, keepdims=True) > radii * (1 - _DUST)
    dust = tight & (sizes > 0) & (sizes < _DUST * radii)
    if not dust.any():
        return None
    found = solve_supports(anchored, [np.flatnonzero(row) for row in sizes * ~dust])
    value = anchored.objective(point)
    if found is None or found.value > value + anchored.tolerance(value) / 10:
        return None
    return found.point


def solve_supports(
    anchored: AnchoredCritic, supports: Sequence[Index], limits: Sequence[Array] = ()
) -> Refit | None:
    """The best point on these supports. `limits[h]` has rows that must be ≤ 0 on (w_h, 1)."""
    critic = anchored.critic
    if critic.discounted:
        found = solve_supports(as_one_step(anchored), supports, limits)
        return found and replace(found, point=anchored.point(found.point.weights))
    following = [*supports[1:], np.zeros(0, np.int64)]
    slices = [_slice(anchored, h, S, following[h]) for h, S in enumerate(supports)]
    balls = np.zeros(critic.horizon, bool)  # most never bind, so each enters once it is broken
    radii = np.array([step.l1 for step in critic.steps])
    for margin in _MARGINS:
        while True:
            solution = _solve_cones(anchored, supports, slices, balls, limits, margin)
            if solution is None:
                return None
            moves, multipliers = solution
            weights = _weights(anchored, supports, slices, moves)
            broken = (np.abs(weights).sum(axis=1) > radii * (1 + 1e-10)) & ~balls
            if not broken.any():
                break
            balls |= broken
        point = anchored.point(weights)
        if critic.violation(point) is None:
            return Refit(point, critic.objective(point), supports, multipliers)
    return None


def _slice(anchored: AnchoredCritic, h: int, support: Index, following: Index) -> _Slice:
    critic, anchor = anchored.critic, anchored.anchors[h]
    n, d = critic.shape
    s = len(support)
    centre = np.column_stack([anchor.offset, anchor.slope[:, following]])
    place = np.full(d, -1)
    place[support] = np.arange(s)
    kept = place[anchor.support] >= 0
    nearest = np.zeros((s, centre.shape[1]))
    nearest[place[anchor.support[kept]]] = centre[kept]
    # Only the dropped part of the centre is projected, so a kept centre misses by exactly 0.
    dropped = centre[~kept]
    columns = critic.steps[h].Z.columns(np.concatenate([support, anchor.support[~kept]]))
    stacked = np.zeros((n + columns.shape[1], s + centre.shape[1]))
    stacked[:n, :s], stacked[:n, s:] = columns[:, :s], columns[:, s:] @ dropped
    stacked[:n] /= np.sqrt(n)
    stacked[n : n + s, :s] = np.sqrt(critic.regulariser) * np.eye(s)
    stacked[n + s :, s:] = np.sqrt(critic.regulariser) * dropped
    factor = np.asarray(np.linalg.qr(stacked, mode="r"))
    spread = np.linalg.inv(factor[:s, :s])
    miss = factor[s : s if kept.all() else None, s:]
    return _Slice(nearest + spread @ factor[:s, s:], spread, miss)


def _weights(
    anchored: AnchoredCritic, supports: Sequence[Index], slices: list[_Slice], moves: list[Array]
) -> Array:
    """Rebuild the weights from the last step back, pulling each move inside its ellipsoid."""
    critic = anchored.critic
    weights, x = np.zeros((critic.horizon, critic.shape[1])), np.ones(1)
    for h in reversed(range(critic.horizon)):
        alpha, piece = critic.steps[h].alpha, slices[h]
        move, miss = alpha * moves[h], piece.miss @ x
        room, length = np.sqrt(max(0.0, float(alpha**2 - miss @ miss))), np.linalg.norm(move)
        w = piece.nearest @ x + piece.spread @ move * (room / length if length > room else 1.0)
        weights[h, supports[h]] = w if critic.steps[h].l1 > 0 else 0.0
        x = np.concatenate([[1.0], weights[h, supports[h]]])
    return weights


class _Program:
    """Rows b − Ax in a product of cones, gathered block by block."""

    def __init__(self) -> None:
        self.cones: list[object] = []
        self.height = 0
        self._b: list[Array] = []
        self._entries: list[tuple[Index, Index, Array]] = []

    def add(self, cone: object, b: Array, *blocks: tuple[int, int, Array]) -> int:
        """Each block is (row, column, part of A). Returns the first row."""
        first = self.height
        for row, column, block in blocks:
            i, j = np.nonzero(block)
            self._entries.append((i + first + row, j + column, block[i, j]))
        self.cones.append(cone)
        self._b.append(b)
        self.height += len(b)
        return first

    def solve(self, cost: Array) -> tuple[Array, Array] | None:
        i, j, values = map(np.concatenate, zip(*self._entries, strict=True))
        A = sparse.csc_array((values, (i, j)), shape=(self.height, len(cost)))
        no_curvature = sparse.csc_array((len(cost), len(cost)))
        b = np.concatenate(self._b)
        solution = clarabel_solver(no_curvature, cost, A, b, self.cones, tolerance=1e-10).solve()
        x, z = np.array(solution.x), np.array(solution.z)
        if "Infeasible" in str(solution.status) or not np.isfinite(x).all():
            return None
        return x, z


def _solve_cones(
    anchored: AnchoredCritic,
    supports: Sequence[Index],
    slices: list[_Slice],
    balls: Mask,
    limits: Sequence[Array],
    margin: float,
) -> tuple[list[Array], Array] | None:
    """Each step's u, and the multipliers.

    The variables of a step are u, the change e in its weights from where u = 0 puts them, and with
    a ball, the weights' sizes. Each e is in units of its own range, so tiny radii lose no digits.
    """
    steps, horizon = anchored.critic.steps, len(slices)
    program, first, width = _Program(), np.zeros(horizon, np.int64), 0
    cone_rows, ball_rows, limit_rows = {}, {}, {}
    x, unit, e_next = np.ones(1), np.zeros(0), 0
    for h in reversed(range(horizon)):
        alpha, piece, s = steps[h].alpha, slices[h], len(supports[h])
        u, e, size = width, width + s, width + 2 * s
        first[h], width = u, width + (3 if balls[h] else 2) * s
        one = np.eye(s)
        base, carried = piece.nearest @ x, piece.nearest[:, 1:] * unit
        miss, moved = piece.miss @ x, piece.miss[:, 1:] * unit
        unit = np.linalg.norm(np.hstack([alpha * piece.spread, carried]), axis=1)
        unit[unit == 0] = 1.0
        program.add(
            clarabel.ZeroConeT(s),
            np.zeros(s),
            (0, e, one),
            (0, u, -alpha * piece.spread / unit[:, None]),
            (0, e_next, -carried / unit[:, None]),
        )
        if alpha == 0:
            program.add(clarabel.ZeroConeT(len(miss)), miss, (0, e_next, -moved))
        per_alpha = 1 / alpha if alpha > 0 else 0.0
        cone_rows[h] = program.add(
            clarabel.SecondOrderConeT(1 + s + len(miss)),
            np.concatenate([[1 - margin], np.zeros(s), miss * per_alpha]),
            (1, u, -one),
            (1 + s, e_next, -moved * per_alpha),
        )
        if balls[h]:
            radius = steps[h].l1 or 1.0
            ball_rows[h] = program.add(
                clarabel.NonnegativeConeT(1 + 2 * s),
                np.concatenate([[steps[h].l1 * (1 - margin * (alpha > 0))], -base, base]) / radius,
                (0, size, np.ones((1, s))),
                (1, e, np.vstack([one, -one]) * unit / radius),
                (1, size, -np.vstack([one, one])),
            )
        if limits and len(limits[h]):
            rows = limits[h][:, supports[h]]
            sizes = np.linalg.norm(rows * unit, axis=1) + 1e-300
            room = -(rows @ base + limits[h][:, -1]) / sizes
            cone = clarabel.NonnegativeConeT(len(rows))
            limit_rows[h] = program.add(cone, room, (0, e, rows * unit / sizes[:, None])), sizes
        x, e_next = np.concatenate([[1.0], base]), e
    cost = np.zeros(width + 1)  # a spare variable keeps the program from being empty
    cost[e_next : e_next + len(unit)] = anchored.critic.start[supports[0]] * unit
    scale = float(np.linalg.norm(cost)) or 1.0
    solution = program.solve(cost / scale)
    if solution is None:
        return None
    values, duals = solution[0], solution[1] * scale
    pull, ball, limit = multipliers = np.zeros((3, horizon))
    for h, step in enumerate(steps):
        pull[h] = duals[cone_rows[h]] / step.alpha / step.alpha if step.alpha > 0 else 0.0
        ball[h] = duals[ball_rows[h]] / (step.l1 or 1.0) if balls[h] else 0.0
    for h, (row, sizes) in limit_rows.items():
        shares = duals[row : row + len(sizes)]  # an idle row's is what the method's stop leaves
        limit[h] = (shares / sizes)[shares > _DUST * scale].sum()
    return [values[u : u + len(S)] for u, S in zip(first, supports, strict=True)], multipliers
