"""Random critics, and their optimum by listing every tuple of supports."""

import itertools
import math

import clarabel
import numpy as np
from scipy import sparse

from pessopt.logs.log import Log
from pessopt.logs.steps import CriticSettings, Regressions, uniform
from pessopt.problems.regression import trim_count


def critic_of(log, sparsity, corruption, ridge=0.01, alpha=0.2, l1=math.inf):
    """The uniform policy's critic. Step h of 1…H has the ℓ1 radius l1·(H + 1 − h)."""
    horizon = log.horizon
    settings = CriticSettings(
        sparsity,
        trim_count(corruption, log.n_episodes),
        ridge,
        ridge + corruption,
        np.broadcast_to(alpha, horizon).tolist(),
        [l1 * (horizon - h) for h in range(horizon)],
    )
    return Regressions(log).critic(uniform, settings)


def random_log(seed, n=16, d=5, horizon=2, actions=2, ragged=False):
    """A constant feature, two that pay, and next states that remember the logged features."""
    rng = np.random.default_rng(seed)
    features = rng.uniform(-1, 1, (n, horizon, actions, d))
    taken = rng.integers(actions, size=(n, horizon))
    rewards = np.zeros((n, horizon))
    for h in range(horizon):
        features[:, h, :, 0] = 1.0
        logged = features[np.arange(n), h, taken[:, h]]
        theta = np.zeros(d)
        theta[:3] = np.array([0.4, *rng.uniform(-0.3, 0.3, 2)])[:d]
        rewards[:, h] = logged @ theta + 0.1 * rng.normal(size=n)
        if h + 1 < horizon:
            features[:, h + 1] += 0.5 * logged[:, None, rng.permutation(d)]
    lengths = rng.integers(1, horizon + 2, n).clip(max=horizon) if ragged else None
    return Log(features, taken, rewards, lengths)


def random_critic(seed, n=16, d=5, horizon=2, sparsity=2, corruption=0.1, ragged=False, **settings):
    log = random_log(seed, n, d, horizon, ragged=ragged)
    return critic_of(log, sparsity, corruption, **settings)


def enumerate_critic(anchored):
    return ranked_values(anchored)[0]


def ranked_values(anchored):
    """The value of each feasible tuple of supports, best first, by one cone program for each."""
    critic = anchored.critic
    subsets = itertools.combinations(range(critic.shape[1]), critic.sparsity)
    tuples = itertools.product(list(map(list, subsets)), repeat=critic.horizon)
    n, d = critic.shape
    roots = [
        np.linalg.qr(
            np.vstack([s.Z.dense() / n**0.5, critic.regulariser**0.5 * np.eye(d)]), mode="r"
        )
        for s in critic.steps
    ]
    return sorted(filter(math.isfinite, (_value_on(anchored, roots, each) for each in tuples)))


def _value_on(anchored, roots, supports):
    critic = anchored.critic
    d, s, horizon = critic.shape[1], critic.sparsity, critic.horizon
    width = 2 * s * horizon  # the weights, then their sizes
    weights = np.zeros((horizon + 1, d, width))
    for h, support in enumerate(supports):
        weights[h, support, h * s + np.arange(s)] = 1.0
    rows, sides, cones = [], [], []
    for h, (step, anchor) in enumerate(zip(critic.steps, anchored.anchors, strict=True)):
        moved, offset = weights[h].copy(), np.zeros(d)
        moved[anchor.support] -= anchor.slope @ weights[h + 1]
        offset[anchor.support] = anchor.offset
        rows += [np.zeros((1, width)), roots[h] @ moved]
        sides += [[step.alpha], roots[h] @ offset]
        cones.append(clarabel.SecondOrderConeT(d + 1))
        if math.isfinite(step.l1):
            w, size = weights[h, supports[h]], np.eye(width)[(horizon + h) * s + np.arange(s)]
            rows += [w - size, -w - size, size.sum(axis=0, keepdims=True)]
            sides += [np.zeros(2 * s), [step.l1]]
            cones.append(clarabel.NonnegativeConeT(2 * s + 1))
    settings = clarabel.DefaultSettings()
    settings.verbose = False
    solution = clarabel.DefaultSolver(
        sparse.csc_array((width, width)),
        critic.start @ weights[0],
        sparse.csc_array(np.vstack(rows)),
        np.concatenate(sides),
        cones,
        settings,
    ).solve()
    return solution.obj_val if "Solved" in str(solution.status) else math.inf
