"""Small critics, and the exact critic by brute force: clouds of weights under a listed oracle."""

from itertools import combinations, product

import numpy as np

from pessopt.problems.critic import CriticProblem, Step
from pessopt.problems.matrix import DenseMatrix
from pessopt.problems.regression import Fit
from tests.solvers.regression.enumeration import enumerate_regression


def lively_critic(seed, n=8, d=4, sparsity=2, trim=1, horizon=2, alpha=0.25, l1=np.inf, edit=None):
    """Noisy rewards and lively next states, so that patterns compete. `edit` changes the arrays."""
    rng = np.random.default_rng(seed)
    Z, Psi = rng.uniform(-1, 1, (2, horizon, n, d))
    Z[:, :, 0] = Psi[:, :, 0] = 1
    rewards = 0.5 + 0.2 * Z[:, :, 1] + rng.uniform(-0.25, 0.25, (horizon, n))
    start = np.append(1, rng.uniform(-1, 1, d - 1))
    if edit is not None:
        edit(Z, rewards, Psi)
    steps = tuple(
        Step(
            DenseMatrix(Z[h]),
            rewards[h],
            DenseMatrix(Psi[h]) if h + 1 < horizon else None,
            alpha,
            l1 * (horizon - h),
        )
        for h in range(horizon)
    )
    return CriticProblem(steps, start, sparsity, trim, 0.01, 0.01 + trim / n)


def assert_feasible(problem, point):
    assert problem.violation(point) is None
    for h, w_next in enumerate([*point.weights[1:], None]):
        regression, centre = problem.regression(h, w_next), Fit(point.centres[h])
        assert regression.violation(centre) is None
        least = regression.objective(enumerate_regression(regression))
        assert regression.objective(centre) <= least * (1 + 1e-9) + 1e-14


def sampled_optimum(problem, points=2000):
    """The least value over a cloud of feasible points, for sparsity 2: at least the optimum."""
    rng, cloud = np.random.default_rng(0), np.zeros((1, problem.shape[1]))
    for h in reversed(range(1, problem.horizon)):
        centres = _centres(problem, h, cloud)[rng.integers(len(cloud), size=points)]
        angles = rng.uniform(0, 2 * np.pi, points)
        reach = np.minimum(1, np.sqrt(rng.uniform(0, 2, points)))  # half lie on the rim
        offsets = reach[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])
        cloud = np.vstack([_on_slice(problem, h, centres, S, offsets) for S in _supports(problem)])
    centres, values = _centres(problem, 0, cloud), []
    for S in _supports(problem):
        downhill = -np.linalg.solve(np.linalg.cholesky(problem.covariance(0, S)), problem.start[S])
        others = np.linspace(0, 6.28, 40) if problem.steps[0].l1 < np.inf else []
        for angle in np.arctan2(downhill[1], downhill[0]), *others:
            on_rim = _on_slice(problem, 0, centres, S, np.array([np.cos(angle), np.sin(angle)]))
            values.append((on_rim @ problem.start).min(initial=np.inf))
    return min(values)


def _supports(problem):
    return [np.array(S) for S in combinations(range(problem.shape[1]), 2)]


def _on_slice(problem, h, centres, S, offsets):
    """Points of the ellipsoids' slices, given in the unit disc, that lie in the ℓ1 ball."""
    sigma, step = problem.covariance(h, np.arange(problem.shape[1])), problem.steps[h]
    block, w = sigma[np.ix_(S, S)], np.zeros_like(centres)
    w[:, S] = np.linalg.solve(block, sigma[S] @ centres.T).T
    room = step.alpha**2 - np.einsum("mi,ij,mj->m", w - centres, sigma, w - centres)
    w[:, S] += np.sqrt(np.abs(room))[:, None] * (offsets @ np.linalg.inv(np.linalg.cholesky(block)))
    return w[(room >= 0) & (np.abs(w).sum(axis=1) <= step.l1)]


def _centres(problem, h, cloud):
    """The oracle at every point of the cloud, from all supports, sets of rows and edges."""
    (n, d), step = problem.shape, problem.steps[h]
    Y = step.rewards + (0 * cloud[:, :1] if step.Psi is None else cloud @ step.Psi.dense().T)
    best, centres = np.full(len(cloud), np.inf), np.zeros((len(cloud), d))
    for T, rows in product(_supports(problem), combinations(range(n), n - problem.trim)):
        X, y = step.Z.dense()[np.ix_(rows, T)], Y[:, rows]
        gram, moments = X.T @ X + n * problem.ridge * np.eye(2), y @ X
        options = [moments @ np.linalg.inv(gram)]
        for a, b in product((-step.l1, step.l1), repeat=2) if step.l1 < np.inf else ():
            corner, edge = np.array([a, 0]), np.array([-a, b])
            along = (moments - corner @ gram) @ edge / (edge @ gram @ edge)
            options.append(corner + np.clip(along, 0, 1)[:, None] * edge)
        for c in options:
            cost = ((y - c @ X.T) ** 2).sum(axis=1) / n + problem.ridge * (c**2).sum(axis=1)
            better = (cost < best) & (np.abs(c).sum(axis=1) <= step.l1 * (1 + 1e-12))
            best[better], centres[better] = cost[better], 0
            centres[np.ix_(better, T)] = c[better]
    return centres
