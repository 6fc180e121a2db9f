"""A bound on the exact critic while the patterns of its first steps are not all listed.

Each centre is the fit of some support on some kept rows. Letting it be any of those fits that are
not yet ruled out carries an enclosure of the weights from each step to the one before, and at last
onto the value.
"""

import math
from itertools import combinations
from typing import NamedTuple

import numpy as np

from pessopt.arrays import Array, Index, Mask
from pessopt.models.critic.patterns import targets
from pessopt.problems.critic import CriticProblem
from pessopt.solvers.critic.exact.enclosure import SIDES, Enclosure, Pieces, ellipsoid_axes
from pessopt.solvers.critic.exact.forms import Regions, Slices, joined, taken

_TRIMMED, _KEPT, _FREE = range(3)
_BATCH = 100_000  # entries of the residuals' forms
_ENTRY_WORK = 20
_FIRST_LOOK = 10  # times the work may go to bounding each support once, which gains the most
# The hat matrix is worth forming below this 1 − θ, while it is at most this many times the targets.
_LITTLE_ROOM, _LARGEST_HAT = 0.4, 10
_ROUNDING = 1e-12  # of a fit, before collinearity magnifies it
_UNBOUNDED = 1e100  # stands for infinity, but may be multiplied by zero


class Front(NamedTuple):
    """Where the listing stands: at step h, on these slices of the next step's weights."""

    h: int
    following: Slices
    waiting: Index | None = None  # the supports that are not yet listed; None for all
    regions: Regions | None = None  # what the other supports left


class _Families(NamedTuple):
    """Each is a support with some rows trimmed, some kept, and the others free to be either."""

    supports: Index
    rows: Index
    untrimmed: Array  # (n, 2, outputs): the range of the fit that keeps all the free rows
    ranges: Array  # likewise, of all the family's fits
    worst: Index  # the free row that moves the fit most, or −1 if no choice is left


def unlisted_bound(problem: CriticProblem, front: Front, work: float) -> float:
    """A bound on the value, or −inf if nothing confines some centre."""
    d, s, work = problem.shape[1], problem.sparsity, work / (front.h + 1)
    following, waiting, regions = _on_slices(problem, front.following), *front[2:]
    for h in range(front.h, 0, -1):
        fits = _Fits(problem, h, following, work)
        box, pieces = SIDES * np.full(d, fits.cap), None
        if (found := fits.split(waiting)) is not None:
            pieces = fits.pieces(found.supports, found.ranges)
            pieces = pieces if regions is None else joined(pieces, _centres(regions))
            box = np.clip(pieces.hull(d), *box)
        if not np.abs(box).max() < math.sqrt(_UNBOUNDED):
            return -math.inf
        following = Enclosure(box, pieces, ellipsoid_axes(problem, h), s, problem.steps[h].l1)
        waiting = regions = None
    fits, sizes = _Fits(problem, 0, following, work), np.sort(np.abs(problem.start))[-s:]
    found, least = fits.split(waiting), -fits.cap * float(np.linalg.norm(sizes))
    least = least if found is None else found.ranges[:, 0].min()
    least -= np.linalg.norm(problem.start @ ellipsoid_axes(problem, 0))
    if regions is not None:
        least = min(least, least_values(problem, regions).min(initial=math.inf))
    least = max(least, -problem.steps[0].l1 * (sizes[-1] or 1.0))
    return float(least) if least > -math.sqrt(_UNBOUNDED) else -math.inf


def least_values(problem: CriticProblem, regions: Regions) -> Array:
    """A bound on the value in each region of the first step."""
    reach = np.linalg.norm(problem.start @ ellipsoid_axes(problem, 0))
    return np.asarray(_centres(regions).least(problem.start) - reach)


def least_means(problem: CriticProblem, front: Front, supports: Index, work: float) -> Array:
    """How low each support's fits can bring the value, or the earlier step's targets."""
    fits = _Fits(problem, front.h, _on_slices(problem, front.following), work)
    ranges = fits.families(supports).ranges
    if not front.h:
        return ranges[:, 0, 0]
    return fits.pieces(supports, ranges).least(targets(problem, front.h - 1)[:, :-1].mean(axis=0))


def _centres(regions: Regions) -> Pieces:
    return Pieces.of(regions.supports, regions.centres, regions.boxes)


def _on_slices(problem: CriticProblem, slices: Slices) -> Enclosure:
    d, pieces = problem.shape[1], Pieces.of(slices.supports, slices.lifts, slices.boxes)
    return Enclosure(pieces.hull(d), pieces, np.zeros((d, 0)), problem.sparsity, math.inf)


class _Fits:
    """Step h's fits. Their *outputs* are the whitened weights, or at the first step the value."""

    def __init__(self, problem: CriticProblem, h: int, following: Enclosure, work: float) -> None:
        (n, d), s = problem.shape, problem.sparsity
        self._problem, self._h, self._following = problem, h, following
        self._Z, self._Y = problem.steps[h].Z.dense(), targets(problem, h)
        self._covariance = problem.covariance(h, np.arange(d)) * (1 + 1e-9 * np.eye(d))
        rough, fine = _ENTRY_WORK * self._Y.size, following.work * (s if h else 1)
        self._finely = fine * math.comb(d, s) < work * _FIRST_LOOK / 2
        self._allowed = work / (rough + fine if self._finely else rough)  # families
        self._batch = 2 + _BATCH // self._Y.size
        lower, upper = following.ranges(self._Y[None], self._finely)[0]
        self._sizes, ridge = np.maximum(-lower, upper), n * problem.ridge
        # Shrinking a centre cannot lower its cost. That caps its norm, and rules out gross rows.
        ceiling = (1 + 1e-9) * np.sort(self._sizes**2)[: n - problem.trim].sum()
        square = min(ceiling, (1 + 1e-9) * self._sizes @ self._sizes / 4)
        self.cap = min(problem.steps[h].l1, math.sqrt(square / ridge) if ridge else _UNBOUNDED)
        least = np.clip(0, lower, upper) ** 2 * ridge
        self._gross = least > ceiling * (ridge + np.sort(self._Z**2)[:, -s:].sum(axis=1))

    def families(self, supports: Index) -> _Families:
        parts = np.array_split(supports, 1 + len(supports) // self._batch)
        rows = np.where(self._gross, _TRIMMED, _FREE).astype(np.int8)
        return joined(*(self._bounded(part, np.tile(rows, (len(part), 1))) for part in parts))

    def pieces(self, supports: Index, ranges: Array) -> Pieces:
        return Pieces.of(supports, np.asarray(np.linalg.inv(self._outputs(supports))), ranges)

    def split(self, supports: Index | None) -> _Families | None:
        """Split the families that reach furthest while the work allows; None if it allows none."""
        d, s = self._problem.shape[1], self._problem.sparsity
        count = math.comb(d, s) if supports is None else len(supports)
        if count > _FIRST_LOOK * self._allowed:
            return None
        allowed = self._allowed - count
        supports = np.array([*combinations(range(d), s)]) if supports is None else supports
        found = self.families(supports)
        while (allowed := allowed - self._batch) >= 0:
            beyond = SIDES * found.ranges - (SIDES * found.untrimmed).max(axis=0)
            excess = beyond[:, : 2 if self._h else 1].max(axis=(1, 2)) * (found.worst >= 0)
            order, count = np.argsort(-excess), min(self._batch // 2, int((excess > 0).sum()))
            if not count:
                break
            split = taken(found, np.tile(order[:count], 2))
            split.rows[np.arange(2 * count), split.worst] = np.repeat([_TRIMMED, _KEPT], count)
            found = joined(taken(found, order[count:]), self._bounded(split.supports, split.rows))
        return found

    def _outputs(self, supports: Index) -> Array:
        if not self._h:
            return self._problem.start[supports][:, None]
        blocks = self._covariance[supports[:, :, None], supports[:, None, :]]
        return np.asarray(np.linalg.cholesky(blocks)).transpose(0, 2, 1)

    def _bounded(self, supports: Index, rows: Index) -> _Families:
        """Trimming rows with residuals e moves an output a·y by a·(I − H)⁻¹e, on those rows.

        With leverages h, that is at most Σ|a·e| + Σ√h|a|·Σ√h|e| / (1 − θ), where θ < 1 bounds the
        norm of H on those rows: by its trace, or by Gershgorin's discs.
        """
        problem, (n, _), s = self._problem, self._problem.shape, self._problem.sparsity
        free, more = rows == _FREE, problem.trim - (rows == _TRIMMED).sum(axis=1)
        X, l1 = self._Z.T[supports] * (rows != _TRIMMED)[:, None], problem.steps[self._h].l1
        gram = X @ X.transpose(0, 2, 1) + (n * problem.ridge + 1 / _UNBOUNDED) * np.eye(s)
        inverse = np.linalg.inv(gram * (1 + 1e-15 * np.eye(s)))
        error = _ROUNDING * np.abs(np.einsum("kii,kii->k", gram, inverse))[:, None]
        responses = inverse @ X
        fits = responses @ self._Y
        leverages = np.abs((responses * X).sum(axis=1, keepdims=True)) + error[:, None]
        misses = self._following.ranges(self._Y - X.transpose(0, 2, 1) @ fits, False)
        misses = np.abs(misses).max(axis=1, keepdims=True)

        def top(values: Array, some: Mask | slice = slice(None)) -> Array:
            falling = np.sort(values * free[some, None])[..., : -problem.trim - 1 : -1]
            return np.asarray((falling * (np.arange(problem.trim) < more[some, None, None])).sum(2))

        def spread(outputs: Array) -> tuple[Array, Array]:
            a = np.abs(outputs @ responses)
            untrimmed = self._following.ranges(outputs @ fits, self._finely)
            moved = top(a * misses) + top(roots * a) * top(roots * misses) / room
            return untrimmed, untrimmed + (moved + error * (a @ self._sizes))[:, None] * SIDES

        roots, room = np.sqrt(leverages), 1 - top(leverages)
        if (tight := room[:, 0] < _LITTLE_ROOM).any() and n * n <= _LARGEST_HAT * self._Y.size:
            hat = np.abs(X[tight].transpose(0, 2, 1) @ responses[tight]) + error[tight, None]
            discs = top(hat, tight)
            room[tight] = np.maximum(room[tight], 1 - (discs * free[tight]).max(1, keepdims=True))
        room = np.maximum(room, 1 / _UNBOUNDED)
        untrimmed, ranges = spread(outputs := self._outputs(supports))
        if l1 < math.inf:
            # The centre is the ball's nearest point to the fit f, and the ball holds t·f. So in the
            # Gram matrix's norm it lies in the sphere whose diameter joins those two; ‖f‖ ≤ ‖y‖.
            norms = np.abs(spread(np.eye(s))[1]).max(axis=1).sum(axis=1)
            shrink = (1 - l1 / np.maximum(norms, l1))[:, None, None] / 2
            lengths = np.abs((outputs @ inverse * outputs).sum(axis=2)) * (1 + error) / room
            sizes = np.sqrt(lengths * ((rows != _TRIMMED) @ self._sizes**2)[:, None])
            ranges += shrink * SIDES * np.maximum(sizes[:, None] - SIDES * ranges, 0.0)
        ranges[error[:, 0] > 1e-3] = SIDES * np.inf  # rounding rules
        caps = self.cap * np.linalg.norm(outputs, axis=2)[:, None]
        worst = np.where(free, (leverages * misses)[:, 0], -1).argmax(axis=1)
        worst[(more <= 0) | ~free.any(axis=1)] = -1
        return _Families(supports, rows, untrimmed, np.clip(ranges, -caps, caps), worst)
