"""The patterns that can win one step's regression, over one slice of the next step's weights."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from pessopt.arrays import Array, Index
from pessopt.errors import require
from pessopt.models.critic.patterns import Pattern, sign_vectors, targets
from pessopt.problems.critic import CriticProblem
from pessopt.problems.regression import Fit
from pessopt.solvers.critic.exact.forms import Domain
from pessopt.solvers.critic.exact.locate import locate
from pessopt.solvers.critic.exact.patterns import (
    IMPRECISE,
    MOST_PATTERNS,
    SINGULAR,
    TOO_MANY,
    list_patterns,
)
from pessopt.solvers.critic.huge_targets import huge_targets_message
from pessopt.solvers.options import Options
from pessopt.solvers.regression.solve import solve_regression

_HALVINGS = 12


class Imprecise(ArithmeticError):
    """Rounding would decide which patterns are kept, so nothing can be proved."""


@dataclass(frozen=True, eq=False)
class Regions:
    """Parallel arrays, an entry for each region. Forms act on (u, 1)."""

    keys: Index  # as `list_patterns` writes them
    centres: Array  # (R, s, s + 1)
    costs: Array  # (R, s + 1, s + 1)
    hulls: Array  # (R, 2, s)

    def __getitem__(self, index: Index) -> "Regions":
        return Regions(self.keys[index], self.centres[index], self.costs[index], self.hulls[index])

    @staticmethod
    def joined(parts: list["Regions"]) -> "Regions":
        columns = zip(*((p.keys, p.centres, p.costs, p.hulls) for p in parts), strict=True)
        return Regions(*map(np.concatenate, columns))

    @property
    def supports(self) -> Index:
        """(R, s); padding points at feature 0, where its centre adds nothing."""
        return np.maximum(self.keys[:, : self.hulls.shape[2]], 0)

    def pattern(self, r: int) -> Pattern:
        key, s = self.keys[r].tolist(), self.hulls.shape[2]
        support = tuple(j for j in key[:s] if j >= 0)
        return Pattern(support, tuple(key[2 * s :]), tuple(filter(None, key[s : 2 * s])))


@dataclass(frozen=True, eq=False)
class Slice:
    support: Index
    lift: Array  # w[support] = lift·u
    domain: Domain

    def embedding(self, d: int) -> Array:
        """(d + 1, s + 1): takes (u, 1) to (w, 1)."""
        embedding = np.zeros((d + 1, len(self.support) + 1))
        embedding[self.support, :-1], embedding[d, -1] = self.lift, 1.0
        return embedding


class Lister:
    """Finds one step's regions on slice after slice, reusing its buffers."""

    def __init__(self, problem: CriticProblem, h: int) -> None:
        (n, d), s = problem.shape, problem.sparsity
        self._problem, self._h, self._l1 = problem, h, float(problem.steps[h].l1)
        self._Z, self._Y = problem.steps[h].Z.dense() / np.sqrt(n), targets(problem, h) / np.sqrt(n)
        sizes = range(s, 0, -1) if np.isfinite(self._l1) else [s]
        self._supports = np.array(
            [(*support, *[-1] * (s - k)) for k in sizes for support in combinations(range(d), k)]
        )
        self._faces = sign_vectors(s)
        self._guess: Fit | None = None
        self._allocate(1024)

    def _allocate(self, size: int) -> None:
        s = self._problem.sparsity
        self._keys = np.empty((size, 2 * s + self._problem.trim), np.int64)
        self._centres, self._costs = np.empty((size, s, s + 1)), np.empty((size, s + 1, s + 1))

    def regions(self, slice_: Slice) -> Regions:
        problem, domain, s = self._problem, slice_.domain, self._problem.sparsity
        embedding = slice_.embedding(problem.shape[1])
        rows, supports, centre = self._likeliest_first(
            embedding @ np.append((domain.lower + domain.upper) / 2, 1)
        )
        Z, Y = np.ascontiguousarray(self._Z[rows]), self._Y[rows] @ embedding
        residuals = (Y - np.outer(Z @ centre, embedding[-1]))[problem.trim :]
        known = residuals.T @ residuals
        known[s, s] += problem.ridge * centre @ centre
        data = (Z, Y, supports, self._faces, float(problem.ridge), self._l1, domain, known[None])
        count = list_patterns(*data, self._keys, self._centres, self._costs)
        while count == len(self._keys):
            self._allocate(min(8 * count, MOST_PATTERNS + 1))
            count = list_patterns(*data, self._keys, self._centres, self._costs)
        if count == IMPRECISE:
            raise Imprecise(huge_targets_message(self._h))
        require(
            count != SINGULAR,
            f"at step {self._h + 1} some features are collinear on the kept episodes, so the "
            "centre is not unique; raise `ridge` or use `coupling='anchored'`",
        )
        require(
            count != TOO_MANY,
            f"at step {self._h + 1} the exact critic would pass its limit of {MOST_PATTERNS:,} "
            "patterns to a slice; use `coupling='anchored'`",
        )
        hulls = np.empty((count, 2, s))
        hulls[:, 0], hulls[:, 1] = np.inf, -np.inf
        listed = Regions(self._keys[:count], self._centres[:count], self._costs[:count], hulls)
        locate(listed.centres, listed.costs, self._l1, domain, _HALVINGS, hulls)
        found = _distinct(listed[np.flatnonzero(hulls[:, 0, 0] < np.inf)])
        found.keys[:, 2 * s :] = np.sort(rows[found.keys[:, 2 * s :]], axis=1)
        return found

    def _likeliest_first(self, middle: Array) -> tuple[Index, Index, Array]:
        """Rows and supports, ordered by a quick fit at the slice's middle, and that fit."""
        regression = self._problem.regression(self._h, middle[:-1])
        result = solve_regression(regression, Options("heuristic"), self._guess)
        if result.interrupted or result.point is None:
            raise KeyboardInterrupt
        self._guess, supports = result.point, self._supports
        shared = np.append(self._guess.weights != 0, -supports.shape[1])[supports].sum(axis=1)
        rows = np.argsort(-np.abs(regression.residuals(self._guess)), kind="stable")
        centre, norm = self._guess.weights, np.abs(self._guess.weights).sum()
        inside = centre if norm <= self._l1 else centre * self._l1 / norm
        return rows, supports[np.argsort(-shared, kind="stable")], inside


def _distinct(regions: Regions) -> Regions:
    """Keep one of the patterns that repeated rows or empty features make the same."""
    if len(regions.keys) == 0:
        return regions
    s = regions.hulls.shape[2]
    used = np.where(regions.centres.any(axis=2), regions.keys[:, :s], -1)
    forms = np.column_stack([a.reshape(len(used), -1) for a in (regions.centres, regions.costs)])
    forms = np.round(forms / np.maximum(np.abs(forms).max(axis=0), 1e-300), 13) + 0.0
    rows = np.column_stack([used, regions.keys[:, s : 2 * s], forms])
    first = {row.tobytes(): r for r, row in reversed(list(enumerate(rows)))}
    return regions[np.sort(list(first.values()))]
