"""The backward sweep: where each step's weights can lie, and which patterns can win there.

A *slice* is a support of one step's weights. A *region* is a pattern of the step before, with a box
of a slice that holds every reachable point where that pattern is optimal. Without a cutoff on the
value, nothing feasible is lost.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import combinations

import numpy as np

from pessopt.arrays import Array, Index
from pessopt.models.critic.patterns import pattern_forms, sign_vectors, targets
from pessopt.problems.critic import AnchoredCritic, CriticProblem
from pessopt.solvers.critic.budget import Budget, NoProof
from pessopt.solvers.critic.exact.balls import BATCH, Ellipsoid, enclose
from pessopt.solvers.critic.exact.forms import (
    ROUNDING,
    Regions,
    Slices,
    embedding,
    halved,
    joined,
    size_of,
    taken,
)
from pessopt.solvers.critic.exact.regions import Lister, frozen_region, narrowed, pattern_of
from pessopt.solvers.critic.exact.unlisted import Front, least_means, least_values
from pessopt.solvers.critic.rounding import collinear, rounding_share

_PAIR_WORK = 1e3  # of listing, for each slice, support and row
_LEFT_SHARE = 0.4  # of the supports, after each round
_LEAST_ROUND, _MOST_ROUNDS = 1e8, 4  # a round repeats about a tenth of the work
# Without these halvings, the corners of the boxes widen each earlier step's reach by a fifth.
_HALVINGS = 3  # for each axis
_MARGIN = 0.1  # of α: how far a limit may lie beyond the reachable points


@dataclass(frozen=True, eq=False)
class ListedStep:
    """One step: its regions over the next step's slices, and its own reachable slices."""

    problem: CriticProblem
    h: int
    covariance: Array
    following: Slices
    regions: Regions
    slices: Slices
    l1: float  # the radius that the centres keep to
    floors: Array  # a bound on the value in each region

    @cached_property
    def objective(self) -> Array:
        """(n, s): the start features, in the coordinates of each slice."""
        slopes: Array = np.einsum(
            "ki,kij->kj", self.problem.start[self.slices.supports], self.slices.lifts
        )
        return slopes

    def rivals(self, r: int, box: Array) -> Index:
        """The other regions of r's slice that overlap this box."""
        owners = self.regions.owners
        first, last = np.searchsorted(owners, [owners[r], owners[r] + 1])
        boxes = self.regions.boxes[first:last]
        near = first + np.flatnonzero(((boxes[:, 0] <= box[1]) & (box[0] <= boxes[:, 1])).all(1))
        others: Index = near[near != r]
        return others

    def conditions(self, r: int) -> Array:
        """The rows on (u, 1) that region r's pattern needs to be ≤ 0, to keep to its face."""
        if self.l1 == np.inf:
            return np.empty((0, self.problem.sparsity + 1))
        forms = pattern_forms(self.problem, self.h, pattern_of(self.regions, r))
        lift = embedding(self.following, self.regions.owners[r], self.problem.shape[1])
        rows: Array = forms.conditions @ lift
        rows[:, -1] -= 1e-11
        return rows


def list_steps(
    anchored: AnchoredCritic,
    budget: Budget,
    needed: Sequence[Index] | None = None,
    frozen: bool = False,
    cutoff: Callable[[], float] | None = None,
) -> Iterator[tuple[list[ListedStep], Front]]:
    """List from the last step to the first, yielding often the steps so far, earliest first.

    Unless `frozen`, the anchors only say what to try first. `needed` confines each step to the
    supports that hold the given features. With a `cutoff`, the listing serves a bound: it goes in
    rounds, and the first step's slices hold only the points of lower value.
    """
    problem, listed = anchored.critic, list[ListedStep]()
    (_, d), s = problem.shape, problem.sparsity
    every = np.array(list(combinations(range(d), s)))
    front = Front(problem.horizon - 1, point_slice(problem, problem.horizon - 1, np.zeros(d)))
    for h in reversed(range(problem.horizon)):
        anchor, following, before = anchored.anchors[h], front.following, budget.spent
        count, held = len(following.supports), sum(size_of(step.regions) for step in listed)
        parts = [frozen_region(anchor, following, k) for k in range(count * frozen)]
        if not frozen:
            lister, gradual = Lister(problem, h, anchor.support, budget), not budget.foresees
            rounds = _rounds(problem, front, lister.supports) if cutoff and gradual else None
            for supports, waiting in rounds or [(lister.supports, lister.supports[:0])]:
                known, parts, size = iter(parts), [], held
                for k in range(count):
                    found = lister.regions(
                        following, k, supports, next(known, None), not len(waiting)
                    )
                    parts.append(found)
                    budget.hold(3 * (size := size + size_of(found)))
                    # Earlier steps reach further, so each takes at least what this one does.
                    budget.spend(0, (budget.spent - before) / (k + 1) * (count * (h + 1) - k - 1))
                    yield listed, front
                if len(waiting):
                    front = Front(h, following, waiting, joined(*parts))
        regions, supports, each = joined(*parts), every, (budget.spent - before) / count
        if needed is not None:
            supports = every[np.isin(every, needed[h]).sum(axis=1) == len(needed[h])]
        covariance = problem.covariance(h, np.arange(d)) * (1 - rounding_share(problem) * np.eye(d))
        floors = np.full(len(regions.owners), -np.inf) if h else least_values(problem, regions)
        chosen = np.flatnonzero(floors <= (cutoff() if cutoff else np.inf))
        l1 = np.inf if frozen else float(problem.steps[h].l1)
        slices = _slices(anchored, h, covariance, supports, following, regions, chosen, l1, budget)
        budget.spend(0, each * len(slices.supports) * h)
        listed.insert(0, ListedStep(problem, h, covariance, following, regions, slices, l1, floors))
        front = Front(h - 1, slices) if h else front
        yield listed, front
        if not len(slices.supports):
            return


def _rounds(problem: CriticProblem, front: Front, supports: Index) -> list[tuple[Index, Index]]:
    """Each round's supports, and those left after it. None if one round is soon over.

    The likeliest go first, to rule others out, and the rest in order of their harm to the bound.
    The most harmful fit badly and are quickly ruled out, so each round takes most of what is left.
    """
    work = _PAIR_WORK * len(front.following.supports) * len(supports) * problem.shape[0]
    if (count := min(_MOST_ROUNDS, int(work / _LEAST_ROUND))) < 2:
        return []
    means = least_means(problem, front, supports, _LEAST_ROUND)
    means[: problem.shape[1]] = -np.inf
    left = 1 - means.argsort().argsort() / len(means)
    turns = np.minimum(np.log(left) // np.log(_LEFT_SHARE), count - 1)
    return [(supports[turns == turn], supports[turns > turn]) for turn in np.unique(turns)]


def root_of(blocks: Array, h: int) -> Array:
    """The Cholesky factors of blocks of step h's Σ."""
    try:
        return np.asarray(np.linalg.cholesky(blocks))
    except np.linalg.LinAlgError:
        raise NoProof(collinear(h)) from None


def point_slice(problem: CriticProblem, h: int, w_next: Array) -> Slices:
    """One slice, for step h's regression, that holds these weights and nothing else."""
    s = problem.sparsity
    support = np.sort(np.argsort(w_next == 0, kind="stable")[:s])[None]
    box, lift = np.tile(w_next[support], (1, 2, 1)), np.eye(s)[None]
    slack = _slacks(problem, h, support, lift, box)
    return Slices(support, lift, box, np.empty((1, 0, s + 1)), np.zeros((1, s, s)), slack)


def _slices(
    anchored: AnchoredCritic,
    h: int,
    covariance: Array,
    supports: Index,
    following: Slices,
    regions: Regions,
    chosen: Index,
    centre_l1: float,
    budget: Budget,
) -> Slices:
    """Sweep the ellipsoid over the regions' centres, and enclose what it cuts from each support."""
    problem, s, l1 = anchored.critic, supports.shape[1], anchored.critic.steps[h].l1
    blocks = supports[:, :, None], supports[:, None, :]
    lifts = np.linalg.inv(root_of(covariance[blocks], h)).transpose(0, 2, 1)
    pull, unexplained = _target_moves(anchored, h - 1)
    # A move that the earlier regression can follow changes no pattern, so it gets its own axis.
    lifts = lifts @ np.linalg.eigh(lifts.transpose(0, 2, 1) @ unexplained[blocks] @ lifts)[1]
    at = Ellipsoid.of(covariance, problem.steps[h].alpha, supports, lifts)
    limits = _limits(at, regions, chosen, following, centre_l1, _HALVINGS * s * (h > 0), budget)
    met = limits[:, 0, 0] > -np.inf
    supports, lifts, limits, directions = supports[met], lifts[met], limits[met], _directions(s)
    limits = np.minimum(limits, l1 * np.abs(directions @ np.linalg.inv(lifts)).max(axis=2)[:, None])
    limits += ROUNDING * np.abs(limits).max(axis=(1, 2), keepdims=True)
    boxes = limits[:, :, :s] * [[-1.0], [1.0]]
    normals = np.tile(np.vstack([-directions[s:], directions[s:]]), (len(limits), 1, 1))
    sides = limits[:, :, s:].reshape(normals.shape[:2])
    if np.isfinite(l1):
        normals = np.concatenate([normals, sign_vectors(s) @ lifts], axis=1)
        sides = np.column_stack([sides, np.full((len(sides), 2**s), l1 * (1 + ROUNDING))])
    rows = np.concatenate([normals, -sides[:, :, None]], axis=2)
    pulls = lifts.transpose(0, 2, 1) @ pull[supports[:, :, None], supports[:, None, :]] @ lifts
    slacks = _slacks(problem, max(h - 1, 0), supports, lifts, boxes)
    slices = Slices(supports, lifts, boxes, rows, pulls, slacks)
    return taken(slices, (boxes[:, 0] <= boxes[:, 1]).all(axis=1))


def _target_moves(anchored: AnchoredCritic, h: int) -> tuple[Array, Array]:
    """Mean squares, as forms in w_{h+1}: of step h's targets, and of its anchor's residuals."""
    n, d = anchored.critic.shape
    if h < 0:
        return np.zeros((d, d)), np.outer(anchored.critic.start, anchored.critic.start)
    moved, anchor = targets(anchored.critic, h)[:, :d], anchored.anchors[h]
    left = moved - anchored.critic.steps[h].Z.columns(anchor.support) @ anchor.slope
    return moved.T @ moved / n, left.T @ left / n


def _limits(
    at: Ellipsoid,
    regions: Regions,
    useful: Index,
    following: Slices,
    l1: float,
    halvings: int,
    budget: Budget,
) -> Array:
    """A box's corners overstate its region, so the boxes that set a limit are halved in turn."""
    count, s = at.supports.shape
    limits = np.full((count, 2, s * s), -np.inf)
    for first in range(0, len(useful), size := 1 + BATCH // 4 // count):
        chosen = useful[first : first + size]
        boxes, candidates = regions.boxes[chosen], np.arange(count)
        spans = np.tile([0, count], (len(chosen), 1))
        for margin in [_MARGIN * at.alpha] * halvings + [np.inf]:
            tried = int(np.ptp(spans, axis=1).sum())
            counts, beyond = np.empty(len(chosen), np.int64), np.empty(tried, np.int64)
            given = chosen, boxes, spans, candidates, _directions(s), margin
            enclose(s, at, regions.supports, regions.centres, *given, limits, counts, beyond)
            budget.spend(2e5 + 4 * s**3 * tried)
            if not counts.any():
                break
            spans, candidates = np.cumsum(counts)[:, None] - np.outer(counts, [1, 0]), beyond
            chosen, boxes, spans = chosen[counts > 0], boxes[counts > 0], spans[counts > 0]
            boxes, parents = halved(boxes, np.ones(len(boxes), bool))
            alive = narrowed(regions, following, l1, chosen[parents], boxes, budget)
            chosen, boxes, spans = chosen[parents[alive]], boxes[alive], spans[parents[alive]]
    return limits


@cache
def _directions(s: int) -> Array:
    """The s axes, then the s² − s diagonals between two of them."""
    axes = np.eye(s)
    pairs = [(a + sign * b) / np.sqrt(2) for a, b in combinations(axes, 2) for sign in (1, -1)]
    return np.array([*axes, *pairs])


def _slacks(problem: CriticProblem, h: int, supports: Index, lifts: Array, boxes: Array) -> Array:
    """The rounding allowance on each slice, from the size of the targets that step h keeps."""
    n, forms = problem.shape[0], targets(problem, h)
    slacks, corners = np.empty(len(supports)), np.abs(boxes).max(axis=1)[:, :, None]
    for part in np.array_split(np.arange(len(supports)), 1 + n * len(supports) // BATCH):
        moved = np.abs(forms[:, supports[part]].transpose(1, 0, 2) @ lifts[part]) @ corners[part]
        sizes = np.sort(moved[:, :, 0] + np.abs(forms[:, -1]))[:, : n - problem.trim]
        slacks[part] = ROUNDING * np.square(sizes).sum(axis=1) / n
    return slacks
