"""The patterns that can win one step's regression, on each slice of the next step's weights."""

from itertools import combinations
from math import comb

import numpy as np

from pessopt.arrays import Array, Index, Mask
from pessopt.errors import require
from pessopt.models.critic.patterns import Pattern, sign_vectors, targets
from pessopt.problems.critic import Anchor, CriticProblem
from pessopt.solvers.critic.budget import Budget, NoProof
from pessopt.solvers.critic.exact.forms import Regions, Slices, embedding, size_of, taken
from pessopt.solvers.critic.exact.locate import Cells, locate, narrow
from pessopt.solvers.critic.exact.patterns import DONE, IMPRECISE, SINGULAR, Listing, list_patterns
from pessopt.solvers.critic.huge_targets import huge_targets_message

_MOST_LISTED = 100_000
_BATCH = 64  # patterns listed in one turn, unless more are held
_DEPTH = 12  # halvings of a slice
_ROUGHER = 8  # times fewer cells serve as well while the listing goes on
_CALL_WORK = 1e5  # of the Python around the kernels


def pattern_of(regions: Regions, r: int) -> Pattern:
    support = tuple(j for j in regions.supports[r].tolist() if j >= 0)
    signs = tuple(filter(None, regions.signs[r].tolist()))
    return Pattern(support, tuple(regions.trimmed[r].tolist()), signs)


def narrowed(
    regions: Regions, slices: Slices, l1: float, chosen: Index, boxes: Array, budget: Budget
) -> Mask:
    """Shrink these boxes of the chosen regions in place, and say which are not left empty."""
    s, alive = boxes.shape[2], np.empty(len(chosen), bool)
    first = np.searchsorted(regions.owners, np.arange(len(slices.supports) + 1))
    seen = narrow(
        s, regions, first, slices, float(l1), chosen, boxes, alive, np.zeros((s + 4, s + 1))
    )
    budget.spend(3 * seen)
    return alive


class Lister:
    """Finds one step's regions on slice after slice. Supports like `likely` often win."""

    def __init__(self, problem: CriticProblem, h: int, likely: Index, budget: Budget) -> None:
        (n, d), s = problem.shape, problem.sparsity
        self._problem, self._h, self._budget = problem, h, budget
        self._l1, self._faces = float(problem.steps[h].l1), sign_vectors(s)
        self._Z = np.ascontiguousarray(problem.steps[h].Z.dense().T / np.sqrt(n))
        self._Y = targets(problem, h).T / np.sqrt(n)
        sizes = range(s, 0, -1) if np.isfinite(self._l1) else [s]
        supports = np.array(
            [(*support, *[-1] * (s - k)) for k in sizes for support in combinations(range(d), k)]
        )
        shared = np.isin(supports, likely).sum(axis=1) - s * (supports < 0).sum(axis=1)
        ranked = supports[np.argsort(-shared, kind="stable")]
        self.supports, self._short = np.split(ranked, [comb(d, s)])
        # Pages that the listing never writes cost no memory.
        size = _MOST_LISTED + len(self._faces)
        choices = [
            np.empty((size, *shape), np.int64) for shape in [(), (s,), (s,), (problem.trim,)]
        ]
        forms = [np.empty((size, *shape)) for shape in [(s, s + 1), (s + 1, s + 1), (2, s)]]
        self._room, self._cells = Regions._make([*choices, *forms]), Cells.room(_DEPTH, s)

    def regions(
        self, slices: Slices, k: int, supports: Index, known: Regions | None, last: bool = True
    ) -> Regions:
        """What is left of the `known` regions and these supports' patterns; roughly unless `last`.

        Listing and locating take turns, so that the patterns found so far rule out the rest.
        """
        s, room, cells = self._problem.sparsity, self._room, self._cells
        listing, found, state = self._listing(slices, k, supports), known, None
        rough = cells._replace(kinds=cells.kinds[: len(cells.kinds) // _ROUGHER])
        smallest = listing.data[: s + 1, np.argsort(-listing.sizes)[self._problem.trim :]]
        cells.roofs[0] = smallest @ smallest.T  # a centre of zero costs no more
        count = self._hold(found)
        while True:
            cells.boxes[1], pool = slices.boxes[k], np.empty(count * (_DEPTH + 2) + 1, np.int64)
            tree = cells if last and state == DONE else rough
            tests = locate(s, room, count, slices, k, self._l1, tree, pool)
            found = taken(room, np.flatnonzero(room.boxes[:count, 0, 0] < np.inf))
            self._budget.spend(_CALL_WORK + 2 * s * s * tests)
            self._budget.hold(3 * size_of(found))
            if state == DONE:
                break
            count = self._hold(found)
            listing.path[1], most = 1, count + max(_BATCH, count)
            state, count, examined = list_patterns(
                s, listing, cells, room, count, most, slices.slacks[k]
            )
            self._budget.spend((s + 6) * examined)
            if state == IMPRECISE:
                raise NoProof(huge_targets_message(self._h))
            require(
                state != SINGULAR,
                f"at step {self._h + 1} some features are collinear on the kept episodes, so the "
                "centre is not unique; raise `ridge` or use `coupling='anchored'`",
            )
            if state == DONE and count == len(found.owners) and not last:
                break
        found.owners[:] = k
        if not last:
            return found
        found = _distinct(found._replace(trimmed=np.sort(found.trimmed)))
        every, boxes = np.arange(len(found.owners)), found.boxes.copy()
        alive = narrowed(found, slices, self._l1, every, boxes, self._budget)
        return taken(found._replace(boxes=boxes), alive)

    def _hold(self, found: Regions | None) -> int:
        if found is None:
            return 0
        if (count := len(found.owners)) > _MOST_LISTED / 2:
            raise NoProof(
                f"at step {self._h + 1} too many patterns nearly tie; use `coupling='anchored'`"
            )
        for column, kept in zip(self._room, found, strict=True):
            column[:count] = kept
        return count

    def _listing(self, slices: Slices, k: int, supports: Index) -> Listing:
        (n, d), s, trim = self._problem.shape, self._problem.sparsity, self._problem.trim
        Y = embedding(slices, k, d).T @ self._Y
        return Listing(
            self._Z,
            np.concatenate([supports, self._short]),
            self._faces,
            float(self._problem.ridge),
            self._l1,
            sizes=np.square(np.append(np.abs(slices.boxes[k]).max(axis=0), 1) @ np.abs(Y)),
            data=np.vstack([Y, np.zeros((s + 1, n))]),
            tables=np.zeros((trim + 1, 2 * s + 1, 2 * s + 1)),
            rows=np.zeros((trim + 1, s + 2, n)),
            scratch=np.zeros((7, n + 2 * s + 1)),
            path=np.zeros((2, trim + 1), np.int64),
            place=np.array([-1, -1, 0]),
        )


def frozen_region(anchor: Anchor, slices: Slices, k: int) -> Regions:
    """The anchor's pattern as the only region, with no rival."""
    (t, d), s = anchor.slope.shape, slices.supports.shape[1]
    support, centre = np.full((1, s), -1), np.zeros((1, s, s + 1))
    support[0, :t] = anchor.support
    centre[0, :t] = np.column_stack([anchor.slope, anchor.offset]) @ embedding(slices, k, d)
    rows, cost = anchor.trimmed[None], np.zeros((1, s + 1, s + 1))
    return Regions(np.array([k]), support, 0 * support, rows, centre, cost, slices.boxes[[k]])


def _distinct(regions: Regions) -> Regions:
    """Merge the patterns that repeated rows or empty features make the same."""
    if not (count := len(regions.owners)):
        return regions
    used = np.where(regions.centres.any(axis=2), regions.supports, -1)
    forms = np.column_stack([a.reshape(count, -1) for a in (regions.centres, regions.costs)])
    forms = np.round(forms / np.maximum(np.abs(forms).max(axis=0), 1e-300), 13) + 0.0
    rows = np.ascontiguousarray(np.column_stack([used, regions.signs, forms]))
    keys = rows.view(f"V{rows.strides[0]}").ravel()
    _, first, kind = np.unique(keys, return_index=True, return_inverse=True)
    merged = taken(regions, first)
    np.minimum.at(merged.boxes[:, 0], kind, regions.boxes[:, 0])
    np.maximum.at(merged.boxes[:, 1], kind, regions.boxes[:, 1])
    return merged
