"""The patterns that can win one step's regression, on each slice of the next step's weights."""

from itertools import combinations

import numpy as np

from pessopt.arrays import Array, Index, Mask
from pessopt.errors import require
from pessopt.models.critic.patterns import Pattern, sign_vectors, targets
from pessopt.problems.critic import Anchor, CriticProblem
from pessopt.solvers.critic.budget import Budget, NoProof
from pessopt.solvers.critic.exact.forms import Regions, Slices, embedding, joined, taken
from pessopt.solvers.critic.exact.locate import locate, narrow
from pessopt.solvers.critic.exact.patterns import (
    IMPRECISE,
    SINGULAR,
    TOO_MANY,
    Listing,
    list_patterns,
)
from pessopt.solvers.critic.huge_targets import huge_targets_message

_MOST_EXAMINED = 40_000_000  # in one call, which keeps it under a second
_MOST_LISTED = 400_000
_HALVINGS = 3  # for each axis
_LEAST_HALVINGS = 10  # in all; with fewer, `narrow` is left thousands of patterns to compare
_SLICE_WORK = 5e5  # of the Python around the kernels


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
        (0,) * s, regions, first, slices, float(l1), chosen, boxes, alive, np.zeros((s + 4, s + 1))
    )
    budget.spend(3 * seen)
    return alive


class Lister:
    """Finds one step's regions on slice after slice. `likely` is a pattern that often wins."""

    def __init__(self, problem: CriticProblem, h: int, likely: Anchor, budget: Budget) -> None:
        (n, d), s = problem.shape, problem.sparsity
        self._problem, self._h, self._likely, self._budget = problem, h, likely, budget
        self._l1, self._faces = float(problem.steps[h].l1), sign_vectors(s)
        self._Z, self._Y = problem.steps[h].Z.dense() / np.sqrt(n), targets(problem, h) / np.sqrt(n)
        sizes = range(s, 0, -1) if np.isfinite(self._l1) else [s]
        supports = np.array(
            [(*support, *[-1] * (s - k)) for k in sizes for support in combinations(range(d), k)]
        )
        shared = np.isin(supports, likely.support).sum(axis=1) - s * (supports < 0).sum(axis=1)
        self._supports = supports[np.argsort(-shared, kind="stable")]
        # Pages that the listing never writes cost no memory.
        row_size = 8 * (2 * s * s + 7 * s + 4 + problem.trim + _HALVINGS * s)
        size = int(min(_MOST_LISTED, max(0.5e9 * budget.gigabytes, 5e6) / row_size))
        choices = [
            np.empty((size, *shape), np.int64) for shape in [(), (s,), (s,), (problem.trim,)]
        ]
        forms = [np.empty((size, *shape)) for shape in [(s, s + 1), (s + 1, s + 1), (2, s)]]
        self._room = Regions._make([*choices, *forms])

    def regions(self, slices: Slices, k: int) -> Regions:
        """A box with too many patterns is halved, since a smaller one lets more be skipped."""
        pending, parts = [(slices.boxes[k], 0)], []
        while pending:
            box, depth = pending.pop()
            if (listed := self.listed(slices, k, box)) is not None:
                parts.append(self._located(listed, slices, k, box))
                continue
            spread = (box[1] - box[0]) ** 2 * slices.pulls[k].diagonal()
            if depth == _HALVINGS * len(spread) or not spread.any():
                raise NoProof(
                    f"at step {self._h + 1} too many patterns nearly tie; use `coupling='anchored'`"
                )
            low, high, axis = box.copy(), box.copy(), spread.argmax()
            low[1, axis] = high[0, axis] = box[:, axis].mean()
            pending += [(low, depth + 1), (high, depth + 1)]
        found = _distinct(joined(*parts))
        found.owners[:] = k
        every, boxes = np.arange(len(found.owners)), found.boxes.copy()
        alive = narrowed(found, slices, self._l1, every, boxes, self._budget)
        return taken(found._replace(boxes=boxes), alive)

    def frozen(self, slices: Slices, k: int) -> Regions:
        """The likely pattern as the only region, with no rival."""
        likely, s = self._likely, self._problem.sparsity
        support, centre = np.full((1, s), -1), np.zeros((1, s, s + 1))
        support[0, : len(likely.support)] = likely.support
        lift = embedding(slices, k, self._problem.shape[1])
        centre[0, : len(likely.support)] = np.column_stack([likely.slope, likely.offset]) @ lift
        rows, cost = likely.trimmed[None], np.zeros((1, s + 1, s + 1))
        return Regions(np.array([k]), support, 0 * support, rows, centre, cost, slices.boxes[[k]])

    def listed(self, slices: Slices, k: int, box: Array) -> Regions | None:
        """Every pattern that may win in the box, with no box of its own yet; None if too many."""
        problem, (n, d), s = self._problem, self._problem.shape, self._problem.sparsity
        mid, lift = box.mean(axis=0), embedding(slices, k, d)
        Y, centre = self._Y @ lift, self._likely.centre(lift[:-1, :-1] @ mid)
        if (norm := np.abs(centre).sum()) > self._l1:
            centre *= self._l1 / norm
        residuals = Y.copy()
        residuals[:, -1] -= self._Z @ centre
        order = np.argsort(-np.abs(residuals @ np.append(mid, 1)), kind="stable")
        kept = residuals[order[problem.trim :]]
        roof = kept.T @ kept
        roof[s, s] += problem.ridge * centre @ centre
        listing = Listing(
            self._Z[order],
            Y[order],
            np.square(np.abs(Y[order]) @ np.append(np.abs(box).max(axis=0), 1)),
            self._supports,
            self._faces,
            float(problem.ridge),
            self._l1,
            mid,
            box[1] - mid,
            slices.pulls[k],
            float(slices.slacks[k]),
            roof,
        )
        m, trim = 2 * s + 1, problem.trim
        count, examined = list_patterns(
            (0,) * s,
            listing,
            self._room,
            _MOST_EXAMINED + n * len(self._supports),
            np.zeros((trim + 1, m, m)),
            np.zeros((n + 6, m + trim)),
            np.zeros((2, trim + 1), np.int64),
        )
        self._budget.spend(_SLICE_WORK + m * m * examined / 3)
        if count == IMPRECISE:
            raise NoProof(huge_targets_message(self._h))
        require(
            count != SINGULAR,
            f"at step {self._h + 1} some features are collinear on the kept episodes, so the "
            "centre is not unique; raise `ridge` or use `coupling='anchored'`",
        )
        if count == TOO_MANY:
            return None
        listed = taken(self._room, slice(count))
        return listed._replace(trimmed=order[listed.trimmed])

    def _located(self, listed: Regions, slices: Slices, k: int, box: Array) -> Regions:
        s, count = box.shape[1], len(listed.owners)
        depth = max(_HALVINGS * s, _LEAST_HALVINGS)
        cells, spans = np.empty((depth + 2, 2, s)), np.zeros((depth + 2, 3), np.int64)
        pool = np.empty(count * (depth + 2) + 1, np.int64)
        cells[0], spans[0, 1], pool[:count] = box, count, np.arange(count)
        listed.boxes[:, 0], listed.boxes[:, 1] = np.inf, -np.inf
        scratch = np.zeros((s + 3, s + 1))
        tests = locate((0,) * s, listed, slices, k, self._l1, cells, spans, pool, scratch)
        self._budget.spend(2 * s * s * tests)
        found = taken(listed, np.flatnonzero(listed.boxes[:, 0, 0] < np.inf))
        found.trimmed.sort(axis=1)
        return found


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
