"""The backward pass: where each step's weights can lie, and which patterns can win there.

A *slice* is a support of one step's weights, in coordinates u where its part of every ellipsoid
is a ball. A *region* is a pattern of the step before, with a box of the slice that holds every
reachable point where that pattern is optimal. No objective is used, so nothing feasible is lost.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import combinations
from math import comb

import numpy as np

from pessopt.arrays import Array, Index
from pessopt.errors import require
from pessopt.models.bilevel_patterns import Pattern, pattern_forms, sign_vectors, targets
from pessopt.problems.critic import CriticProblem
from pessopt.solvers.bilevel.patterns import SINGULAR, Domain, list_patterns, locate

_HALVINGS = 12
_ROUNDING = 1e-13  # of a cost or a squared distance, relative to the squares that it came from


@dataclass(frozen=True, eq=False)
class Regions:
    """Parallel arrays, an entry for each region. Forms act on (u, 1)."""

    keys: Index  # as `list_patterns` writes them
    centres: Array  # (R, s, s + 1)
    costs: Array  # (R, s + 1, s + 1)
    hulls: Array  # (R, 2, s)

    def __getitem__(self, index: Index) -> "Regions":
        return Regions(self.keys[index], self.centres[index], self.costs[index], self.hulls[index])

    @staticmethod
    def joined(parts: list["Regions"]) -> "Regions":
        columns = zip(*((p.keys, p.centres, p.costs, p.hulls) for p in parts), strict=True)
        return Regions(*map(np.concatenate, columns))

    @property
    def supports(self) -> Index:
        """(R, s); padding points at feature 0, where its centre adds nothing."""
        return np.maximum(self.keys[:, : self.hulls.shape[2]], 0)

    def pattern(self, r: int) -> Pattern:
        key, s = self.keys[r].tolist(), self.hulls.shape[2]
        support = tuple(j for j in key[:s] if j >= 0)
        return Pattern(support, tuple(key[2 * s :]), tuple(filter(None, key[s : 2 * s])))


@dataclass(frozen=True, eq=False)
class Slice:
    support: Index
    lift: Array  # w[support] = lift·u
    domain: Domain

    def embedding(self, d: int) -> Array:
        """(d + 1, s + 1): takes (u, 1) to (w, 1)."""
        embedding = np.zeros((d + 1, len(self.support) + 1))
        embedding[self.support, :-1], embedding[d, -1] = self.lift, 1.0
        return embedding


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
        room = self.problem.steps[self.h].alpha ** 2 + _ROUNDING * self._norm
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
        lister = _Lister(problem, h)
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
    slack = _ROUNDING * float((sizes[: n - problem.trim] ** 2).sum()) / n
    return Slice(slice_.support, slice_.lift, slice_.domain._replace(slack=slack))


class _Lister:
    """Finds one step's regions on slice after slice, reusing its buffers."""

    def __init__(self, problem: CriticProblem, h: int) -> None:
        (n, d), s = problem.shape, problem.sparsity
        self._problem, self._h, self._l1 = problem, h, float(problem.steps[h].l1)
        self._Z = np.ascontiguousarray(problem.steps[h].Z.dense() / np.sqrt(n))
        self._Y = targets(problem, h) / np.sqrt(n)
        sizes = range(s, 0, -1) if np.isfinite(self._l1) else [s]
        self._supports = np.array(
            [(*support, *[-1] * (s - k)) for k in sizes for support in combinations(range(d), k)]
        )
        self._faces = sign_vectors(s)
        self._allocate(1024)

    def _allocate(self, size: int) -> None:
        s = self._problem.sparsity
        self._keys = np.empty((size, 2 * s + self._problem.trim), np.int64)
        self._centres, self._costs = np.empty((size, s, s + 1)), np.empty((size, s + 1, s + 1))

    def regions(self, slice_: Slice) -> Regions:
        problem, domain = self._problem, slice_.domain
        Y = self._Y @ slice_.embedding(problem.shape[1])
        data = (self._Z, Y, self._supports, self._faces, float(problem.ridge), self._l1, domain)
        while (count := list_patterns(*data, self._keys, self._centres, self._costs)) == len(
            self._keys
        ):
            self._allocate(8 * count)
        require(
            count != SINGULAR,
            f"at step {self._h + 1} some features are collinear on the kept episodes, so the "
            "centre is not unique; raise --ridge or use --coupling anchored",
        )
        hulls = np.empty((count, 2, problem.sparsity))
        hulls[:, 0], hulls[:, 1] = np.inf, -np.inf
        listed = Regions(self._keys[:count], self._centres[:count], self._costs[:count], hulls)
        locate(listed.centres, listed.costs, self._l1, domain, _HALVINGS, hulls)
        return _distinct(listed[np.flatnonzero(hulls[:, 0, 0] < np.inf)])


def _distinct(regions: Regions) -> Regions:
    """Keep one of the patterns that repeated rows or empty features make the same."""
    if len(regions.keys) == 0:
        return regions
    s = regions.hulls.shape[2]
    used = np.where(regions.centres.any(axis=2), regions.keys[:, :s], -1)
    forms = np.column_stack([a.reshape(len(used), -1) for a in (regions.centres, regions.costs)])
    forms = np.round(forms / np.maximum(np.abs(forms).max(axis=0), 1e-300), 13) + 0.0
    rows = np.column_stack([used, regions.keys[:, s : 2 * s], forms])
    first = {row.tobytes(): r for r, row in reversed(list(enumerate(rows)))}
    return regions[np.sort(list(first.values()))]
