"""Sets that hold every feasible point of the exact critic: the source of its big-Ms."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pessopt.arrays import Array, Mask
from pessopt.models.box import Box
from pessopt.models.critic.bounds import Bounds
from pessopt.models.critic.patterns import Pattern, PatternForms

ROUNDING = 1e-9  # costs that differ by less than this share of their size are tied


@dataclass(frozen=True, eq=False)
class Cells:
    """A union of boxes of sparse weights: cell k holds ŵ = maps[k]·(t, 1) with t in [−1, 1]ˢ."""

    maps: Array  # (cells, d + 1, s + 1)

    def affine(self, rows: Array) -> Box:
        """The range of each row·ŵ."""
        forms = rows @ self.maps
        middle, radius = forms[:, :, -1], np.abs(forms[:, :, :-1]).sum(axis=2)
        return Box((middle - radius).min(axis=0), (middle + radius).max(axis=0))

    def quadratic(self, form: Array) -> tuple[float, float]:
        """The range of ŵᵀ·form·ŵ."""
        forms = self.maps.transpose(0, 2, 1) @ form @ self.maps
        middle = forms[:, -1, -1]
        radius = np.abs(forms).sum(axis=(1, 2)) - np.abs(middle)
        return float((middle - radius).min()), float((middle + radius).max())

    @property
    def box(self) -> Box:
        return self.affine(np.eye(self.maps.shape[1])[:-1])

    @property
    def together(self) -> Mask:
        """(d + 1, d + 1): the pairs of entries of ŵ that can both be nonzero."""
        used = np.asarray(self.maps.any(axis=2))
        pairs: Mask = used.T @ used
        return pairs


@dataclass(frozen=True, eq=False)
class Candidates:
    """One step: where its weights can lie, and the patterns that its regression can choose."""

    weights: Box
    following: Cells  # where the next step's weights can lie
    patterns: Sequence[Pattern]
    forms: Sequence[PatternForms]
    homes: Sequence[Cells]  # for each pattern, the part of `following` where it can be optimal

    @cached_property
    def centres(self) -> list[Box]:
        """For each pattern, the range of its centre over all features."""
        d, boxes = len(self.weights.lower), []
        for pattern, forms, home in zip(self.patterns, self.forms, self.homes, strict=True):
            rows = np.zeros((d, d + 1))
            rows[list(pattern.support)] = forms.centre
            boxes.append(home.affine(rows))
        return boxes

    @cached_property
    def centre(self) -> Box:
        lower = np.min([box.lower for box in self.centres], axis=0)
        return Box(lower, np.max([box.upper for box in self.centres], axis=0))

    @cached_property
    def bounds(self) -> Bounds:
        return Bounds(self.weights, self.centre.live, self.centre[self.centre.live])
