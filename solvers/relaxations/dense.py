"""The anchored critic with ℓ0 dropped, solved in the ellipsoids' own axes.

Without the ℓ1 balls the optimum has a closed form. Pricing the balls keeps that form, which gives a
bound for any prices; where a ball binds, ADMM finds the prices and the point.
"""

import math
from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from pessopt.arrays import Array
from pessopt.clock import Clock
from pessopt.problems.critic import AnchoredCritic, CriticProblem
from pessopt.problems.matrix import Matrix
from pessopt.solvers.critic.anchored.freeze import plain_point

_ROUNDS, _ITERATIONS_PER_ROUND = 200, 20
_OVERSHOOT = 1.7  # ADMM's over-relaxation

# The logged features are the same at every actor step, so each is decomposed once.
_decomposed: WeakKeyDictionary[Matrix, tuple[Array, Array]] = WeakKeyDictionary()


class Ellipsoid:
    """The moves v of one step with vᵀΣv ≤ α². Across its `axes`, Σ is regulariser·I."""

    def __init__(self, critic: CriticProblem, h: int) -> None:
        Z = critic.steps[h].Z
        if Z not in _decomposed:
            _, singular, axes = np.linalg.svd(Z.dense(), full_matrices=False)
            _decomposed[Z] = singular**2 / Z.shape[0], axes
        variances, self.axes = _decomposed[Z]
        self.curvature = np.append(variances, 0.0) + critic.regulariser
        self.alpha = critic.steps[h].alpha

    def lowest(self, q: Array) -> Array:
        """The move with the least q·v."""
        along, across = self._split(q)
        move = (along / self.curvature[:-1]) @ self.axes + across / self.curvature[-1]
        length = math.sqrt(max(0.0, q @ move))
        return -self.alpha / length * move if length else np.zeros_like(q)

    def nearest(self, v: Array) -> Array:
        """The projection (I + tΣ)⁻¹v. Newton's method on 1/‖·‖_Σ rises to the root t."""
        if not self.alpha:
            return np.zeros_like(v)
        along, across = self._split(v)
        mass, t = self.curvature * np.append(along**2, across @ across), 0.0
        for _ in range(50):
            shrink = 1 / (1 + t * self.curvature)
            square = mass @ shrink**2
            if square <= self.alpha**2 * (1 + 1e-10):
                break
            t += square * (math.sqrt(square) / self.alpha - 1) / (mass * self.curvature @ shrink**3)
        projected: Array = (along * shrink[:-1]) @ self.axes + across * shrink[-1]
        return projected

    def _split(self, v: Array) -> tuple[Array, Array]:
        along = self.axes @ v
        return along, v - along @ self.axes if len(along) < len(v) else np.zeros_like(v)


def closed_form(anchored: AnchoredCritic, prices: Array | None = None) -> tuple[Array, float]:
    """The best weights when each ℓ1 ball is replaced by the term prices[h]·w_h, and their bound.

    Step h moves against a direction q, and its centre passes slopeᵀq on to step h + 1.
    """
    critic, moves = anchored.critic, []
    q, bound = critic.start, 0.0
    for h, anchor in enumerate(anchored.anchors):
        if prices is not None and critic.steps[h].l1 < math.inf:
            q = q + prices[h]
            bound -= critic.steps[h].l1 * float(np.abs(prices[h]).max())
        moves.append(Ellipsoid(critic, h).lowest(q))
        bound += float(q @ moves[h] + q[anchor.support] @ anchor.offset)
        q = q[anchor.support] @ anchor.slope
    weights = np.zeros((critic.horizon + 1, critic.shape[1]))
    for h in reversed(range(critic.horizon)):
        weights[h] = anchored.anchors[h].centre(weights[h + 1]) + moves[h]
    return weights[:-1], bound


def by_admm(anchored: AnchoredCritic, gap: float, clock: Clock) -> tuple[Array, float]:
    """Feasible weights and a bound, within the relative `gap` unless time or patience runs out.

    The iterate is the weights' change from the plain backward pass, stacked on the moves from the
    centres. ADMM alternates between the equations that tie the two, and the sets that hold them.
    """
    critic = anchored.critic
    horizon, d = critic.horizon, critic.shape[1]
    plain, radii = plain_point(anchored).weights, [step.l1 for step in critic.steps]
    ellipsoids = [Ellipsoid(critic, h) for h in range(horizon)]
    D, one = _moves_of_changes(anchored), sparse.eye_array(horizon * d)
    ties = splu(sparse.block_array([[one, D.T], [D, -one]], format="csc"))
    cost = np.pad(critic.start, (0, (2 * horizon - 1) * d))

    unbounded, bound = closed_form(anchored)
    best = plain
    stride = min(float(np.linalg.norm(unbounded - plain)), 2 * min(radii))
    penalty = float(np.linalg.norm(cost)) / (stride or 1.0) or 1.0
    held, dual = np.zeros((2, 2, horizon, d))
    for _ in range(_ROUNDS):
        for _ in range(_ITERATIONS_PER_ROUND):
            change = ties.solve((held - dual).ravel() - cost / penalty)[: horizon * d]
            tied, before = np.reshape([change, D @ change], held.shape), held.copy()
            dual += _OVERSHOOT * tied + (1 - _OVERSHOOT) * held
            for h in range(horizon):
                held[0, h] = _into_l1_ball(plain[h] + dual[0, h], radii[h]) - plain[h]
                held[1, h] = ellipsoids[h].nearest(dual[1, h])
            dual -= held
        bound = max(bound, closed_form(anchored, penalty * dual[0])[1])
        best = min(best, inside(anchored, plain + held[0]), key=lambda w: critic.start @ w[0])
        if critic.start @ best[0] - bound <= gap * max(1.0, abs(bound)) or clock.expired:
            break
        apart = np.linalg.norm(tied - held) * np.linalg.norm(dual)
        drift = np.linalg.norm(held - before) * np.linalg.norm(held)
        if apart and drift and not 0.2 < apart / drift < 5:
            factor = float(np.clip(math.sqrt(apart / drift), 0.1, 10))
            penalty *= factor
            dual /= factor
    return best, bound


def inside(anchored: AnchoredCritic, weights: Array) -> Array:
    """Weights in the ℓ1 balls, drawn towards the plain backward pass to fit the ellipsoids."""
    critic, weights, share = anchored.critic, weights.copy(), 1.0
    for h in reversed(range(critic.horizon)):
        centre = anchored.anchors[h].centre(critic.following(weights)[h])
        if not (alpha := critic.steps[h].alpha):
            weights[h] = centre
        elif (distance := critic.distance(h, weights[h], centre)) > alpha:
            share = min(share, alpha / distance)
    return share * weights + (1 - share) * plain_point(anchored).weights


def _moves_of_changes(anchored: AnchoredCritic) -> sparse.csr_array:
    """The matrix that takes changes in the weights to changes in w_h − c_h."""
    horizon, d = anchored.critic.horizon, anchored.critic.shape[1]
    D = sparse.lil_array(sparse.eye_array(horizon * d))
    for h, anchor in enumerate(anchored.anchors[:-1]):
        D[h * d + anchor.support, (h + 1) * d : (h + 2) * d] = -anchor.slope
    return sparse.csr_array(D)


def _into_l1_ball(v: Array, radius: float) -> Array:
    sizes = np.abs(v)
    if sizes.sum() <= radius:
        return v
    levels = (np.sort(sizes)[::-1].cumsum() - radius) / np.arange(1, len(v) + 1)
    shrunk: Array = np.sign(v) * np.maximum(sizes - levels.max(), 0.0)
    return shrunk
