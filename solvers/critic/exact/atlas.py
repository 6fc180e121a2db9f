"""The backward pass: where each step's weights can lie, and which patterns can win there.

A *slice* is a support of one step's weights, in coordinates u where its part of every ellipsoid
is a ball. A *region* is a pattern of the step before, with a box of the slice that holds every
reachable point where that pattern is optimal. No objective is used, so nothing feasible is lost.
"""

from collections.abc import Iterator
from functools import cache
from itertools import combinations
from math import comb

import numpy as np

from pessopt.arrays import Array, Index
from pessopt.models.critic.patterns import pattern_forms, sign_vectors, targets
from pessopt.problems.critic import CriticProblem
from pessopt.solvers.critic.exact.forms import Domain
from pessopt.solvers.critic.exact.regions import Lister, Regions, Slice

ROUNDING = 1e-13  # of a cost or a squared distance, relative to the squares that it came from


class Stage:
    """One step: its regions over the next step's slices, and its own reachable slices."""

    def __init__(
        self, problem: CriticProblem, h: int, following: list[Slice], parts: list[Regions]
    ) -> None:
        self.problem, self.h, self.following = problem, h, following
        self.regions = regions = Regions.joined(parts)
        self.owner: Index = np.repeat(np.arange(len(parts)), [len(part.keys) for part in parts])
        self.covariance = problem.covariance(h, np.arange(problem.shape[1]))
        self.slices: list[Slice] = []
        self._supports = supports = regions.supports
        lower, upper = regions.hulls[:, 0], regions.hulls[:, 1]
        mid = np.column_stack([(upper + lower) / 2, np.ones(len(lower))])
        self._centre = np.einsum("rjk,rk->rj", regions.centres, mid)
        self._moves = regions.centres[:, :, :-1] * (upper - lower)[:, None, :] / 2
        metric = self.covariance[supports[:, :, None], supports[:, None, :]]
        image = np.einsum("rij,rj->ri", metric, self._centre)
        self._norm = np.einsum("ri,ri->r", image, self._centre)
        self._norm_slope = np.einsum("ri,rik->rk", image, self._moves)

    def balls(self, support: Index, lift: Array) -> tuple[Index, Array, Array, Array]:
        """The regions whose ellipsoids can meet this slice, and how.

        Each meets it within a radius of centre + moves·t, for some t in [−1, 1]ˢ.
        """
        project = (self.covariance[:, support] @ lift)[self._supports]
        centre = np.einsum("rji,rj->ri", project, self._centre)
        moves = project.transpose(0, 2, 1) @ self._moves
        # The distance from the centre to the slice is convex in t, so its tangent bounds it.
        away = np.maximum(self._norm - np.einsum("ri,ri->r", centre, centre), 1e-300)
        swing = np.abs(self._norm_slope - np.einsum("ri,rik->rk", centre, moves)).sum(axis=1)
        room = self.problem.steps[self.h].alpha ** 2 + ROUNDING * self._norm
        room -= np.maximum(away - swing, 0) ** 2 / away - 1e-300
        met = np.flatnonzero(room >= 0)
        return met, centre[met], moves[met], np.sqrt(room[met])

    def contest(self, r: int) -> Index:
        """Region r, then the others of its slice that overlap it."""
        first, last = np.searchsorted(self.owner, [self.owner[r], self.owner[r] + 1])
        hulls, (lower, upper) = self.regions.hulls[first:last], self.regions.hulls[r]
        rivals = first + np.flatnonzero(
            ((hulls[:, 0] <= upper) & (lower <= hulls[:, 1])).all(axis=1)
        )
        return np.append(r, rivals[rivals != r])

    def conditions(self, r: int) -> Array:
        """The rows on (u, 1) that can be positive in region r, where its pattern needs them ≤ 0."""
        if self.problem.steps[self.h].l1 == np.inf:
            return np.empty((0, self.problem.sparsity + 1))
        forms = pattern_forms(self.problem, self.h, self.regions.pattern(r))
        rows = forms.conditions @ self.following[self.owner[r]].embedding(self.problem.shape[1])
        rows[:, -1] -= 1e-11
        most = (rows[:, None, :-1] * self.regions.hulls[r]).max(axis=1).sum(axis=1) + rows[:, -1]
        violable: Array = rows[most > 0]
        return violable


def chart(problem: CriticProblem, stages: list[Stage]) -> Iterator[float]:
    """Fill `stages`, first step first, yielding the share done so that the caller can stop."""
    (_, d), s, horizon = problem.shape, problem.sparsity, problem.horizon
    nothing = Domain(np.zeros(s), np.zeros(s), np.empty((0, s + 1)), np.zeros(s), 0.0)
    following = [_with_slack(Slice(np.arange(s), np.zeros((s, s)), nothing), problem, horizon)]
    for h in reversed(range(horizon)):
        lister = Lister(problem, h)
        parts = []
        for k, slice_ in enumerate(following):
            parts.append(lister.regions(slice_))
            yield (horizon - 1 - h + 0.8 * k / len(following)) / horizon
        stage = Stage(problem, h, following, parts)
        future = np.zeros((1, d)) if h == 0 else targets(problem, h - 1)[:, :d]
        for k, support in enumerate(combinations(range(d), s)):
            if (reached := _reach(stage, np.array(support), future)) is not None:
                stage.slices.append(_with_slack(reached, problem, h) if h else reached)
            yield (horizon - 1 - h + 0.8 + 0.2 * k / comb(d, s)) / horizon
        stages.insert(0, stage)
        following = stage.slices


def _reach(stage: Stage, support: Index, future: Array) -> Slice | None:
    """Bound the slice's reachable points, on the axes along which they move the earlier targets."""
    whiten = np.linalg.inv(np.linalg.cholesky(stage.covariance[np.ix_(support, support)])).T
    moved = future[:, support] @ whiten
    pull, axes = np.linalg.eigh(moved.T @ moved / len(moved))
    lift, s, l1 = whiten @ axes, len(support), stage.problem.steps[stage.h].l1
    met, centre, moves, radius = stage.balls(support, lift)
    if len(met) == 0:
        return None
    directions = _directions(s)
    spread = np.abs(np.tensordot(directions, moves, (1, 1))).sum(axis=2) + radius
    along = directions @ centre.T
    limits = np.concatenate([(along + spread).max(axis=1), (spread - along).max(axis=1)])
    directions = np.vstack([directions, -directions])
    limits = np.minimum(limits, l1 * np.abs(directions @ np.linalg.inv(lift)).max(axis=1))
    rows = np.column_stack([directions, -limits])
    if np.isfinite(l1):
        rows = np.vstack([rows, np.column_stack([sign_vectors(s) @ lift, np.full(2**s, -l1)])])
    lower, upper = -limits[s * s :][:s], limits[:s].copy()
    if (lower > upper).any():
        return None
    return Slice(support, lift, Domain(lower, upper, rows, np.maximum(pull, 0), 0.0))


@cache
def _directions(s: int) -> Array:
    """The s axes, then the s² − s diagonals between two of them."""
    axes = np.eye(s)
    pairs = [(a + sign * b) / np.sqrt(2) for a, b in combinations(axes, 2) for sign in (1, -1)]
    return np.array([*axes, *pairs])


def _with_slack(slice_: Slice, problem: CriticProblem, h: int) -> Slice:
    """Set the rounding allowance from the size of the targets that step h − 1 keeps."""
    n, d = problem.shape
    corner = np.append(np.maximum(-slice_.domain.lower, slice_.domain.upper), 1.0)
    sizes = np.sort(np.abs(targets(problem, h - 1) @ slice_.embedding(d)) @ corner)
    slack = ROUNDING * float((sizes[: n - problem.trim] ** 2).sum()) / n
    return Slice(slice_.support, slice_.lift, slice_.domain._replace(slack=slack))
