"""A dictionary of terms over a table's columns: themselves, products, thresholds and bumps."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from pessopt.arrays import Array, Index, Mask
from pessopt.errors import require
from pessopt.logs.encoders import TableEncoder
from pessopt.logs.features import Scaled
from pessopt.logs.states import States, TableStates
from pessopt.policies.weights import softmax
from pessopt.problems.matrix import Matrix, ProductMatrix

COLUMN, INTERACTION, BUMP = range(3)
_OVERLAP = 6  # bumps that a state belongs to
_BLOCK_ROWS = 2048  # expanded at a time, so that no dense array has a row for every state


@dataclass(frozen=True, eq=False)
class TermStates(States):
    """φ(x, a) holds the state's D terms in the a-th of A blocks, and zeros in the others."""

    terms: sparse.csr_array  # (m, D)
    n_actions: int
    available: Mask | None = None

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.terms.shape[0], self.n_actions, self.n_actions * self.terms.shape[1]

    @property
    def allowed(self) -> Mask | None:
        return self.available

    @cached_property
    def by_column(self) -> sparse.csc_array:
        return self.terms.tocsc()

    def take(self, positions: Index) -> "TermStates":
        available = None if self.available is None else self.available[positions]
        return TermStates(self.terms[positions], self.n_actions, available)

    def scores(self, w: Array) -> Array:
        blocks = w.reshape(self.n_actions, self.terms.shape[1])
        used = np.flatnonzero(blocks.any(axis=0))
        return np.asarray(self.by_column[:, used] @ blocks[:, used].T)

    def total(self, weights: Array) -> Array:
        return np.asarray(self.terms.T @ weights).T.ravel()

    def averaged(self, weights: Array) -> Matrix:
        return ProductMatrix(self.terms.toarray(), weights)


@dataclass(frozen=True, eq=False)
class Bumps:
    """Each state shares a weight of 1 among its nearest centres, the nearer getting more."""

    columns: Index = field(default_factory=lambda: np.zeros(0, np.int64))
    units: Array = field(default_factory=lambda: np.zeros(0))  # of distance, along each column
    centres: Array = field(default_factory=lambda: np.zeros((0, 0)))  # (C, columns), in those units

    def at(self, values: Array) -> sparse.csr_array:
        if not len(self.centres):
            return sparse.csr_array((len(values), 0))
        points, count = values[:, self.columns] / self.units, min(_OVERLAP, len(self.centres))
        squares = points @ (-2 * self.centres.T)
        squares += (self.centres**2).sum(axis=1)
        near = np.sort(np.argpartition(squares, count - 1, axis=1)[:, :count], axis=1)
        squares = np.take_along_axis(squares, near, 1) + (points**2).sum(axis=1, keepdims=True)
        shares = softmax(-2 * squares / squares.mean(axis=1, keepdims=True).clip(1e-12))
        starts = np.arange(0, near.size + 1, count)
        shape = (len(values), len(self.centres))
        return sparse.csr_array((shares.ravel(), near.ravel(), starts), shape=shape)


@dataclass(frozen=True, eq=False)
class Dictionary:
    """Term t is v[left[t]]·v[right[t]], or the indicator of that being above cuts[t] if not NaN.

    v is the encoder's values, whose first is the constant 1. The bumps come after these terms.
    """

    left: Index
    right: Index
    cuts: Array
    bumps: Bumps = field(default_factory=Bumps)

    @classmethod
    def linear(cls, columns: Index) -> "Dictionary":
        """Just these columns."""
        return cls(columns, np.zeros_like(columns), np.full(len(columns), np.nan))

    @property
    def kinds(self) -> Index:
        """For each term: COLUMN, INTERACTION (a product or a threshold) or BUMP."""
        plain = np.where((self.right == 0) & np.isnan(self.cuts), COLUMN, INTERACTION)
        return np.append(plain, np.full(len(self.bumps.centres), BUMP))

    def __len__(self) -> int:
        return len(self.left) + len(self.bumps.centres)

    def expand(self, states: TableStates) -> TermStates:
        """The terms of each distinct state."""
        starts = range(0, max(len(states.values), 1), _BLOCK_ROWS)
        blocks = [self._terms(states.values[start : start + _BLOCK_ROWS]) for start in starts]
        terms = sparse.csr_array(sparse.vstack(blocks, format="csr"))
        return TermStates(terms, states.n_actions, states.available)

    def _terms(self, values: Array) -> Any:
        terms = values[:, self.left] * values[:, self.right]
        cut = ~np.isnan(self.cuts)
        terms[:, cut] = terms[:, cut] > self.cuts[cut]
        return sparse.hstack([sparse.csr_array(terms), self.bumps.at(values)], format="csr")

    def keeping(self, used: Mask) -> tuple["Dictionary", Index]:
        """Only the used terms, and their positions. Bumps overlap, so all or none stay."""
        plain, bumped = used[: len(self.left)], bool(used[len(self.left) :].any())
        bumps = self.bumps if bumped else Bumps()
        kept = Dictionary(self.left[plain], self.right[plain], self.cuts[plain], bumps)
        return kept, np.flatnonzero(np.r_[plain, np.full(len(self.bumps.centres), bumped)])

    @property
    def columns(self) -> Index:
        """The positions of the encoder's values that some term reads."""
        return np.unique(np.r_[self.left, self.right, self.bumps.columns])

    def renumbered(self, kept: Index) -> "Dictionary":
        """For an encoder that has only the `kept` values."""
        left, right, columns = map(kept.searchsorted, (self.left, self.right, self.bumps.columns))
        return Dictionary(left, right, self.cuts, replace(self.bumps, columns=columns))

    def names(self, encoder: TableEncoder) -> list[str]:
        """Each term in the user's column names and units. The constant's name is empty."""
        names = ["", *encoder.state_names[1:]]
        scales: Sequence[Any] = [None, *(t for t in encoder.transforms for _ in t.names)]

        def shown(j: int, value: float) -> str:
            scale = scales[j]
            return (
                f"{scale.centre + value * scale.scale if isinstance(scale, Scaled) else value:.4g}"
            )

        def term(i: int, j: int, cut: float) -> str:
            if not np.isnan(cut):
                return f"{names[i]} > {shown(i, cut)}"
            return names[i] if j == 0 else f"{names[i]}²" if i == j else f"{names[i]} × {names[j]}"

        def bump(centre: Array) -> str:
            telling = np.sort(np.argsort(-np.abs(centre - middle))[:2])
            places = zip(
                self.bumps.columns[telling], (centre * self.bumps.units)[telling], strict=True
            )
            where = ", ".join(f"{names[j]}={shown(j, value)}" for j, value in places)
            return f"near ({where}{', …' if len(centre) > len(telling) else ''})"

        middle = self.bumps.centres.sum(axis=0) / max(len(self.bumps.centres), 1)
        return [*map(term, self.left, self.right, self.cuts), *map(bump, self.bumps.centres)]

    def as_json(self) -> dict[str, Any]:
        return {
            "left": self.left.tolist(),
            "right": self.right.tolist(),
            "cuts": [None if np.isnan(cut) else cut for cut in self.cuts.tolist()],
            "bumps": {key: value.tolist() for key, value in vars(self.bumps).items()},
        }

    @classmethod
    def from_json(cls, saved: dict[str, Any], n_values: int) -> "Dictionary":
        left, right, columns = (
            np.array(each, np.int64)
            for each in (saved["left"], saved["right"], saved["bumps"]["columns"])
        )
        units = np.array(saved["bumps"]["units"], float).reshape(len(columns))
        centres = np.array(saved["bumps"]["centres"], float)
        bumps = Bumps(columns, units, centres.reshape(len(centres), len(columns)))
        cuts = np.array(saved["cuts"], float).reshape(len(left))
        found = cls(left, right.reshape(len(left)), cuts, bumps)
        require(np.isin(found.columns, range(n_values)).all(), "a term has no column")
        require((units > 0).all() and np.isfinite(centres).all(), "a bump has no place")
        return found
