"""A bound on the exact critic while the patterns of its first steps are not yet listed.

Each centre is the ridge fit of some support on some kept rows. Letting it be any of those fits
carries a box on the weights from each step to the one before, and at last onto the value.
"""

import math
from itertools import combinations
from typing import NamedTuple

import numpy as np

from pessopt.arrays import Array, Index
from pessopt.models.box import Box
from pessopt.models.critic.patterns import targets
from pessopt.problems.critic import CriticProblem
from pessopt.solvers.critic.exact.forms import Slices, joined, taken

_TRIMMED, _KEPT, _FREE = range(3)
_BATCH = 200_000  # entries of the residuals' forms
_ENTRY_WORK = 50
_ROUNDING = 1e-12  # of a fit, before collinearity magnifies it
_UNBOUNDED = 1e100  # stands for infinity, but may be multiplied by zero


class _Families(NamedTuple):
    """Each is a support with some rows trimmed, some kept, and the others free to be either."""

    supports: Index
    rows: Index
    untrimmed: Array  # (n, 2, outputs): the range of the fit that keeps all the free rows
    ranges: Array  # likewise, of all the family's fits
    worst: Index  # the free row that moves the fit most, or −1 if no choice is left


def unlisted_bound(problem: CriticProblem, h: int, slices: Slices, work: float) -> float:
    """From the slices of step h, or −inf if nothing confines some centre."""
    d = problem.shape[1]
    middles = np.einsum("kij,kj->ki", slices.lifts, slices.boxes.mean(axis=1))
    halves = np.einsum("kij,kj->ki", np.abs(slices.lifts), np.ptp(slices.boxes, axis=1) / 2)
    box = _hull(slices.supports, np.stack([middles - halves, middles + halves], axis=1), d)
    for g in reversed(range(h)):
        step, outputs = problem.steps[g], np.eye(d) if g else problem.start[None]
        sizes, axes = np.linalg.eigh(problem.covariance(g, np.arange(d)))
        sizes = np.maximum(sizes - _ROUNDING * sizes[-1], problem.regulariser)
        reach = step.alpha * np.linalg.norm(outputs @ axes / np.sqrt(sizes), axis=1)
        box = _Fits(problem, g, box).hull(work / h) + np.outer([-1, 1], reach)
        ball = min(step.l1, _UNBOUNDED) * np.abs(outputs).max(axis=1)
        box = np.clip(box, -ball, ball)
        if not np.abs(box).max() < math.sqrt(_UNBOUNDED):
            return -math.inf
    return float(box[0, 0])


def _hull(places: Index, ranges: Array, size: int) -> Array:
    """(2, size): around each place's ranges, and around 0 unless every row has that place."""
    always = np.bincount(places.ravel(), minlength=size) == len(places)
    hull = np.where(always, [[np.inf], [-np.inf]], 0.0)
    np.minimum.at(hull[0], places.ravel(), ranges[:, 0].ravel())
    np.maximum.at(hull[1], places.ravel(), ranges[:, 1].ravel())
    return hull


class _Fits:
    """Step h's fits for next weights in a box: their weights, or at the first step their value."""

    def __init__(self, problem: CriticProblem, h: int, box: Array) -> None:
        n, s = problem.shape[0], problem.sparsity
        self._problem, self._h, self._box = problem, h, Box(*box)
        self._Z, self._Y = problem.steps[h].Z.dense(), targets(problem, h)
        lower, upper = self._ranges(self._Y[None])[0]
        self._sizes, ridge = np.maximum(-lower, upper), n * problem.ridge
        # No centre costs more than zero does. That caps its norm, and rules out gross rows.
        ceiling = (1 + 1e-9) * np.sort(self._sizes**2)[: n - problem.trim].sum()
        self._cap = min(problem.steps[h].l1, math.sqrt(ceiling / ridge) if ridge else _UNBOUNDED)
        self._cap *= 1 if h else float(np.linalg.norm(np.sort(np.abs(problem.start))[-s:]))
        least = np.clip(0, lower, upper) ** 2 * ridge
        self._gross = least > ceiling * (ridge + np.sort(self._Z**2)[:, -s:].sum(axis=1))

    def hull(self, work: float) -> Array:
        """Split the families that widen the hull most, for as long as the work allows."""
        d, s, h = self._problem.shape[1], self._problem.sparsity, self._h
        size, batch = d if h else 1, 2 + _BATCH // self._Y.size
        allowed = work / (_ENTRY_WORK * self._Y.size) - math.comb(d, s)
        if allowed < 0:
            return np.outer([-self._cap, self._cap], np.ones(size))
        supports = np.array(list(combinations(range(d), s)))
        parts = np.array_split(supports, 1 + len(supports) // batch)
        rows = np.where(self._gross, _TRIMMED, _FREE).astype(np.int8)
        found = joined(*(self._bounded(part, np.tile(rows, (len(part), 1))) for part in parts))
        while True:
            places = found.supports if h else 0 * found.supports[:, :1]
            reached = _hull(places, found.untrimmed, size)[:, places]
            below, above = reached[0] - found.ranges[:, 0], found.ranges[:, 1] - reached[1]
            excess = np.maximum(below, above * (h > 0)).max(axis=1) * (found.worst >= 0)
            order, count = np.argsort(-excess), min(batch // 2, int((excess > 0).sum()))
            if (allowed := allowed - batch) < 0 or not count:
                return _hull(places, found.ranges, size)
            split = taken(found, np.tile(order[:count], 2))
            split.rows[np.arange(2 * count), split.worst] = np.repeat([_TRIMMED, _KEPT], count)
            found = joined(taken(found, order[count:]), self._bounded(split.supports, split.rows))

    def _bounded(self, supports: Index, rows: Index) -> _Families:
        """Trimming rows with residuals e moves an output a·y by a·(I − H)⁻¹e, on those rows.

        With leverages h that sum to θ < 1, that is at most Σ|a·e| + Σ√h|a|·Σ√h|e| / (1 − θ).
        """
        problem, (n, _), s = self._problem, self._problem.shape, self._problem.sparsity
        free, more = rows == _FREE, problem.trim - (rows == _TRIMMED).sum(axis=1)
        X = self._Z.T[supports] * (rows != _TRIMMED)[:, None]
        gram = X @ X.transpose(0, 2, 1) + (n * problem.ridge + 1 / _UNBOUNDED) * np.eye(s)
        inverse = np.linalg.inv(gram * (1 + 1e-15 * np.eye(s)))
        error = _ROUNDING * np.abs(np.einsum("kii,kii->k", gram, inverse))[:, None]
        responses = inverse @ X
        fits = responses @ self._Y
        leverages = np.abs((responses * X).sum(axis=1, keepdims=True)) + error[:, None]
        misses = np.abs(self._ranges(self._Y - X.transpose(0, 2, 1) @ fits)).max(1, keepdims=True)
        weights = self._ranges(fits)

        def top(values: Array) -> Array:
            falling = np.sort(values * free[:, None])[..., ::-1]
            return np.asarray((falling * (np.arange(n) < more[:, None, None])).sum(axis=2))

        def shift(a: Array) -> Array:
            roots, room = np.sqrt(leverages), np.maximum(1 - top(leverages), 1 / _UNBOUNDED)
            together = top(roots * a) * top(roots * misses) / room
            return np.asarray(top(a * misses) + together + error * (a @ self._sizes))

        # Where the ℓ1 ball may bind, or rounding rules, the centre need not be near a ridge fit.
        moved = shift(np.abs(responses))
        norms = (np.abs(weights).max(axis=1) + moved).sum(axis=1, keepdims=True)
        doubtful = (norms > problem.steps[self._h].l1) | (error > 1e-3)
        if self._h == 0:
            start = problem.start[supports][:, None]
            weights, moved = self._ranges(start @ fits), shift(np.abs(start @ responses))
        ranges = weights + np.where(doubtful, np.inf, moved)[:, None] * [[-1], [1]]
        worst = np.where(free, (leverages * misses)[:, 0], -1).argmax(axis=1)
        worst[(more <= 0) | ~free.any(axis=1)] = -1
        return _Families(supports, rows, weights, np.clip(ranges, -self._cap, self._cap), worst)

    def _ranges(self, forms: Array) -> Array:
        """(n, 2, m): the least and greatest of (n, m, d + 1) forms on (w, 1), over the box."""
        slopes = forms[..., :-1].reshape(-1, forms.shape[2] - 1)
        image = self._box.image(slopes, self._problem.sparsity)
        ends = [end.reshape(forms.shape[:2]) + forms[..., -1] for end in (image.lower, image.upper)]
        return np.stack(ends, axis=1)
