"""A set that holds one step's weights, and the ranges of linear forms on it."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from pessopt.arrays import Array, Index
from pessopt.problems.critic import CriticProblem

SIDES = np.array([[-1.0], [1.0]])


class Pieces(NamedTuple):
    """Images of cubes: w[support] = map·(δ, 1), for any δ with entries in [−1, 1]."""

    supports: Index  # (n, s); a place that holds −1 has a row of zeros
    maps: Array  # (n, s, s + 1)

    @staticmethod
    def of(supports: Index, maps: Array, boxes: Array) -> "Pieces":
        """From maps that act on u, or on (u, 1), for u in the boxes."""
        linear, s = maps[..., : boxes.shape[2]], boxes.shape[2]
        middles = linear @ boxes.mean(axis=1)[..., None] + maps[..., s:].sum(2, keepdims=True)
        return Pieces(supports, np.dstack([linear * np.ptp(boxes, axis=1)[:, None] / 2, middles]))

    def least(self, slope: Array) -> Array:
        """Of slope·w, on each piece."""
        forms = np.einsum("ki,kij->kj", slope[self.supports], self.maps)
        return np.asarray(forms[:, -1] - np.abs(forms[:, :-1]).sum(axis=1))

    def hull(self, d: int) -> Array:
        """(2, d): a box around them all."""
        places, halves = self.supports.ravel() % d, np.abs(self.maps[..., :-1]).sum(axis=2)
        always = np.bincount(places, minlength=d) == len(self.supports)
        box = np.where(always, -SIDES * np.inf, 0.0)
        np.minimum.at(box[0], places, (self.maps[..., -1] - halves).ravel())
        np.maximum.at(box[1], places, (self.maps[..., -1] + halves).ravel())
        return box


def ellipsoid_axes(problem: CriticProblem, h: int) -> Array:
    """(d, d): step h's ellipsoid moves slope·w by at most the norm of slope·axes."""
    sizes, axes = np.linalg.eigh(problem.covariance(h, np.arange(problem.shape[1])))
    sizes = np.maximum(sizes - 1e-12 * sizes[-1], problem.regulariser)
    return np.asarray(axes / np.sqrt(sizes) * problem.steps[h].alpha * (1 + 1e-8))


class Enclosure:
    """The sparse weights within the ℓ1 radius that the `axes` reach from a box and some pieces."""

    def __init__(
        self, box: Array, pieces: Pieces | None, axes: Array, sparsity: int, l1: float
    ) -> None:
        self.box = np.clip(box + SIDES * np.linalg.norm(axes, axis=1), -l1, l1)
        self._pieces, self._axes, self._sparsity, self._l1 = pieces, axes, sparsity, l1
        self.work = np.inf if pieces is None else pieces.maps[:, 0].size * (2 + len(axes) / 10)

    @cached_property
    def _dense(self) -> Array:
        """(s + 1, d, n): the pieces' maps."""
        assert self._pieces is not None
        (n, s), maps = self._pieces.supports.shape, self._pieces.maps
        dense = np.zeros((s + 1, len(self._axes) + 1, n))
        dense[:, self._pieces.supports, np.arange(n)[:, None]] = maps.transpose(2, 0, 1)
        return dense[:, :-1]

    def ranges(self, forms: Array, finely: bool) -> Array:
        """(n, 2, m): of (n, m, d + 1) forms on (w, 1). Each takes `work` to bound `finely`."""
        slopes, box = forms[..., :-1].reshape(-1, forms.shape[2] - 1), self.box
        forced, sizes = box[0] * box[1] > 0, np.abs(slopes)
        gains = np.sort(sizes * (np.abs(box).max(axis=0) * ~forced))[:, ::-1]
        halves = sizes @ (np.ptp(box, axis=0) / 2 * forced)
        halves += gains[:, : self._sparsity - forced.sum()].sum(axis=1)
        ends = halves + SIDES * (slopes @ (box.mean(axis=0) * forced))  # of −slope and slope
        if self._l1 < np.inf:
            ends = np.minimum(ends, self._l1 * sizes.max(axis=1))
        for first in range(0, len(slopes) * finely, size := 1 + int(2e5 / self.work)):
            part, tighter = slopes[first : first + size], ends[:, first : first + size]
            middles, halves = part @ self._dense[-1], sum(abs(part @ m) for m in self._dense[:-1])
            reached = np.array([(halves - middles).max(axis=1), (halves + middles).max(axis=1)])
            np.minimum(tighter, reached + np.linalg.norm(part @ self._axes, axis=1), out=tighter)
        signed = (SIDES * ends).reshape(2, *forms.shape[:2]) + forms[..., -1]
        return np.asarray(signed.transpose(1, 0, 2))
