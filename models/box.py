"""Bounds on a vector, from which every big-M is read."""

from dataclasses import dataclass, replace

import numpy as np

from pessopt.arrays import Array, Index, Mask


@dataclass(frozen=True, eq=False)
class Box:
    """lower ≤ x ≤ upper, possibly infinite. [0, 0] screens an entry; excluding 0 forces it in."""

    lower: Array
    upper: Array
    screens: bool = True  # whether a model leaves out the entries that are held at 0

    @staticmethod
    def around(centre: Array, radius: Array | float) -> "Box":
        return Box(centre - radius, centre + radius)

    def __and__(self, other: "Box") -> "Box":
        return Box(np.maximum(self.lower, other.lower), np.minimum(self.upper, other.upper))

    def __getitem__(self, index: Index) -> "Box":
        return Box(self.lower[index], self.upper[index])

    def only(self, entries: Mask) -> "Box":
        """The same box with all other entries held at 0."""
        return Box(np.where(entries, self.lower, 0.0), np.where(entries, self.upper, 0.0))

    def unscreened(self) -> "Box":
        return replace(self, screens=False)

    @property
    def reach(self) -> Array:
        return np.maximum(np.abs(self.lower), np.abs(self.upper))

    @property
    def live(self) -> Index:
        """The entries that a model holds."""
        return np.flatnonzero((self.reach > 0) | (not self.screens))

    @property
    def forced(self) -> Mask:
        """The entries that cannot be zero."""
        return (self.lower > 0) | (self.upper < 0)

    @property
    def finite(self) -> bool:
        return bool(np.isfinite(self.reach).all())

    def image(self, A: Array, sparsity: int) -> "Box":
        """Bounds on Ax over the x in the box that have at most `sparsity` nonzeros."""
        return Box(-self._most(-A, sparsity), self._most(A, sparsity))

    def _most(self, A: Array, sparsity: int) -> Array:
        gains = A * np.where(A > 0, self.upper, np.where(A < 0, self.lower, 0.0))
        spare = max(0, sparsity - int(self.forced.sum()))
        best = -np.sort(-gains[:, ~self.forced], axis=1)[:, :spare]
        most: Array = gains[:, self.forced].sum(axis=1) + best.sum(axis=1)
        return most
