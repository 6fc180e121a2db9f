"""Bounds on a vector, from which every big-M is read."""

from dataclasses import dataclass

import numpy as np

from pessopt.arrays import Array, Index, Mask


@dataclass(frozen=True, eq=False)
class Box:
    """lower ≤ x ≤ upper, possibly infinite. [0, 0] screens an entry; excluding 0 forces it in."""

    lower: Array
    upper: Array

    @staticmethod
    def around(centre: Array, radius: Array | float) -> "Box":
        return Box(centre - radius, centre + radius)

    def __and__(self, other: "Box") -> "Box":
        return Box(np.maximum(self.lower, other.lower), np.minimum(self.upper, other.upper))

    def __getitem__(self, index: Index) -> "Box":
        return Box(self.lower[index], self.upper[index])

    @property
    def reach(self) -> Array:
        return np.maximum(np.abs(self.lower), np.abs(self.upper))

    @property
    def live(self) -> Index:
        """The entries that may be nonzero."""
        return np.flatnonzero(self.reach > 0)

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
