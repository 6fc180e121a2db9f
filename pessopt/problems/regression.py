"""SRLE2: best subset with trimming, a ridge and an ℓ1 ball."""

import math
from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Integral
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from pessopt.arrays import Array, Index, Mask
from pessopt.errors import InputError, require
from pessopt.problems.labels import Labels
from pessopt.problems.matrix import Matrix

FEASIBILITY = 1e-8  # relative slack that a checked point may take in a norm constraint
RELATIVE_GAP = 1e-6
_RANGE = 1e145  # leaves squares some room inside double precision's 1e±308
_ROUNDING = 8 * float(np.finfo(np.float64).eps)  # of a residual, as a share of its target


def trim_count(corruption: float, n: int) -> int:
    """K = ⌊εN⌋, with 0.29 × 100 counting as 29."""
    return math.floor(round(corruption * n, 9))


def poisoned_count(corruption: float, n: int) -> int:
    """K for a log."""
    require(
        0 <= corruption < 0.5,
        f"`corruption` is {corruption}; give a share from 0 to below 0.5, "
        "so that most episodes are honest",
    )
    return trim_count(corruption, n)


def row_weights_of(given: ArrayLike, n: int) -> Array:
    try:
        weights = np.asarray(given, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"`sample_weight` must hold numbers ({error}); convert it") from error
    require(
        weights.shape in ((), (n,)),
        f"`sample_weight` has shape {weights.shape}; give one weight for each row, {n}",
    )
    return np.full(n, weights)


def norm_violation(weights: Array, sparsity: int, l1: float) -> str | None:
    used = weights[weights.nonzero()].tolist()
    if not all(map(math.isfinite, used)):
        return "a weight is not finite"
    if len(used) > sparsity:
        return f"{len(used)} weights are nonzero, but the sparsity is {sparsity}"
    if (norm := sum(map(abs, used))) > l1 * (1 + FEASIBILITY):
        return f"the ℓ1 norm {norm:.9g} exceeds {l1:.9g}"
    return None


@dataclass(frozen=True, eq=False)
class Fit:
    weights: Array  # (d,)
    intercept: float = 0.0

    @property
    def support(self) -> Index:
        return self.weights.nonzero()[0]


@dataclass(frozen=True, eq=False)
class RegressionProblem:
    """Problem (22) of "Sparse Offline Reinforcement Learning with Corruption Robustness":

    min (1/N)·(sum of the N − trim smallest vᵢ·(yᵢ − b − xᵢ·w)²) + ridge·‖w‖²
    s.t. ‖w‖₀ ≤ sparsity, ‖w‖₁ ≤ l1, and b = 0 unless `intercept`.

    The sparsity counts groups of columns; by default each column is a group. A column in `include`
    takes up a place for its group, whatever its weight. v is `row_weights`, or ones.
    """

    X: Matrix
    y: Array
    sparsity: int
    trim: int = 0
    ridge: float = 0.0
    l1: float = math.inf
    intercept: bool = False
    labels: Labels = field(default_factory=Labels)
    include: tuple[int, ...] = ()
    groups: tuple[tuple[int, ...], ...] = ()  # disjoint; a column in none stands alone
    row_weights: Array | None = None

    def __post_init__(self) -> None:
        n = self.X.shape[0]
        require(n > 0, "there are no rows to fit; give at least one")
        require(self.y.shape == (n,), f"y has shape {self.y.shape}; give one target per row, {n}")
        require(np.isfinite(self.y).all(), "a target is not finite; remove that row")
        require(
            isinstance(self.sparsity, Integral) and self.sparsity >= 0,
            f"`sparsity` is {self.sparsity}; give a whole number, 0 or more",
        )
        require(
            isinstance(self.trim, Integral) and 0 <= self.trim < n,
            f"`trim` is {self.trim}; give a whole number from 0 to {n - 1}, so that a row is left",
        )
        require(0 <= self.ridge < math.inf, f"`ridge` is {self.ridge}; give a number, 0 or more")
        require(self.l1 >= 0, f"`l1` is {self.l1}; give a radius, 0 or more, or inf")
        if self.include or self.groups:
            self._check_groups()
        if (v := self.row_weights) is not None:
            require(v.shape == (n,), f"`sample_weight` has shape {v.shape}; give one per row, {n}")
            require(
                np.isfinite(v).all() and v.min() >= 0 and v.max() > 0,
                "`sample_weight` is negative, not finite or all zero; give weights of 0 or more",
            )
        object.__setattr__(self, "sparsity", min(int(self.sparsity), self.group_count))

    def _check_groups(self) -> None:
        grouped, d = [j for group in self.groups for j in group], self.X.shape[1]
        require(
            all(0 <= j < d for j in (*self.include, *grouped)),
            f"`include` or `groups` names a column that is not there; give positions below {d}",
        )
        repeated = [self.labels.feature(j) for j, count in Counter(grouped).items() if count > 1]
        require(not repeated, f"`groups` repeats {', '.join(repeated)}; give each column once")
        require(
            len(self.forced_groups) <= self.sparsity,
            f"`include` takes {len(self.forced_groups)} places, but `sparsity` is {self.sparsity}; "
            "raise it, since included columns count towards it",
        )

    def checked_range(self) -> Self:
        """Refuse a user's data if their squares would overflow or vanish."""
        with np.errstate(over="ignore"):
            squares = np.append(self.column_norms, np.sum((self.y * self.row_scale) ** 2))
        d = len(squares) - 1
        filled = squares != 0
        if not filled.all():  # zeros, or so small that their squares are
            probe = np.random.default_rng(0).uniform(1, 2, len(self.y)) * self.row_scale
            filled |= np.append(self.X.correlate(probe), self.y @ probe) != 0
        for j in np.flatnonzero(filled & ~((squares > _RANGE**-2) & (squares < _RANGE**2))):
            raise InputError(
                f"{'the target' if j == d else self.labels.feature(int(j))} is of a size outside "
                f"{1 / _RANGE:g} to {_RANGE:g}; rescale it, or remove the rows that are so large"
            )
        return self

    @cached_property
    def group_of(self) -> Index:
        """Each column's group. Groups are numbered from 0, in the order of their first columns."""
        first = np.arange(self.X.shape[1])
        if not self.groups:
            return first
        for group in filter(None, self.groups):
            first[list(group)] = min(group)
        return np.unique(first, return_inverse=True)[1]

    @cached_property
    def group_sizes(self) -> Index:
        return np.bincount(self.group_of)

    @property
    def group_count(self) -> int:
        return len(self.group_sizes) if self.groups else self.X.shape[1]

    @cached_property
    def _by_group(self) -> Index:
        return np.argsort(self.group_of, kind="stable")

    @cached_property
    def forced_groups(self) -> Index:
        return np.array(sorted({self.group_of[j] for j in self.include}), np.int64)

    @cached_property
    def row_scale(self) -> Array:
        """√v. With each row multiplied by it, the intercept's 1 too, the weights are gone."""
        return np.ones(len(self.y)) if self.row_weights is None else np.sqrt(self.row_weights)

    @cached_property
    def column_norms(self) -> Array:
        """Σᵢ vᵢ·X[i, j]² for every column j."""
        return self.X.squared_norms(self.row_scale**2)

    def by_group(self, values: Array) -> Array:
        """The sum of one value for each column, over each group."""
        return np.asarray(np.bincount(self.group_of, values), float) if self.groups else values

    def used_groups(self, fit: Fit) -> Index:
        """The groups that take up a place: the forced ones, and those with a nonzero weight."""
        used = np.zeros(self.group_count, bool)
        used[self.forced_groups] = used[self.group_of[fit.support]] = True
        return used.nonzero()[0]

    def columns_of(self, groups: Index) -> Index:
        """Their columns, group after group."""
        if not self.groups:
            return groups
        sizes, ends = self.group_sizes[groups], np.cumsum(self.group_sizes)[groups]
        places: Index = np.arange(sizes.sum()) + np.repeat(ends - np.cumsum(sizes), sizes)
        return self._by_group[places]

    def starts_of(self, groups: Index) -> Index:
        """Where each group begins in `columns_of(groups)`, and then where the last one ends."""
        starts = np.zeros(len(groups) + 1, np.int64)
        np.cumsum(self.group_sizes[groups], out=starts[1:])
        return starts

    def residuals(self, fit: Fit) -> Array:
        """Summed in extended precision, since large offsets in the columns cancel here."""
        support = fit.support
        fitted = self.X.columns(support).dot(fit.weights[support].astype(np.longdouble))
        return np.asarray(self.y - (fitted + fit.intercept), np.float64)

    def weighted_residuals(self, fit: Fit) -> Array:
        """The residuals whose squares the objective sums."""
        residuals = self.residuals(fit)
        return residuals if self.row_weights is None else residuals * self.row_scale

    def kept(self, fit: Fit) -> Mask:
        kept = np.ones(len(self.y), bool)
        kept[self.trimmed(fit)] = False
        return kept

    def trimmed(self, fit: Fit) -> Index:
        """The rows that the fit leaves out; among equal residuals, the later rows."""
        if not self.trim:
            return np.zeros(0, np.int64)
        rows = np.abs(self.weighted_residuals(fit)).argsort(kind="stable")[-self.trim :]
        return np.sort(rows)

    def objective(self, fit: Fit) -> float:
        kept = self._smallest(self.weighted_residuals(fit))
        return float(kept.dot(kept)) / len(self.y) + self.ridge * float(
            fit.weights.dot(fit.weights)
        )

    def violation(self, fit: Fit) -> str | None:
        if fit.intercept != 0 and not self.intercept:
            return "the fit has an intercept, but the problem has none"
        if not (self.include or self.groups):
            return norm_violation(fit.weights, self.sparsity, self.l1)
        if (used := len(self.used_groups(fit))) > self.sparsity:
            return f"{used} groups are used or included, but the sparsity is {self.sparsity}"
        return norm_violation(fit.weights, len(fit.weights), self.l1)

    @cached_property
    def rounding(self) -> float:
        """How far rounding can move the root of the objective.

        It is taken from the smallest targets that can be kept, so no outlier widens it.
        """
        kept = self._smallest(self.y if self.row_weights is None else self.y * self.row_scale)
        return _ROUNDING * math.sqrt(kept.dot(kept) / len(self.y))

    def tolerance(self, objective: float) -> float:
        """A relative gap, plus what rounding the kept residuals can explain."""
        size = abs(objective)
        return RELATIVE_GAP * size + self.rounding * (2 * math.sqrt(size) + self.rounding)

    def _smallest(self, values: Array) -> Array:
        if self.trim:
            (values := np.abs(values)).sort()
        return values[: len(values) - self.trim]
