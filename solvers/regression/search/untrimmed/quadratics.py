"""Two ways to split a cost into a convex quadratic and a ridge, for the perspective bound."""

import math
from typing import Protocol

import numpy as np

from pessopt.arrays import Array, Index
from pessopt.problems.regression import RegressionProblem
from pessopt.solvers.regression.orthogonal import weighted_vectors
from pessopt.solvers.regression.search.untrimmed.gram import ROUNDING, Gram

_STIFFNESS = 100.0  # in ridges; 15 slowed problems of full rank, and 400 those of low rank
_NEWTON_COLUMNS, _NEWTON_STEPS = 200, 12  # on more columns the steps outlast most proofs
_LEAST_FAVOUR = 0.05  # since gains beside all the other columns say little if those are correlated
_MOST_WAYS = 1000  # to omit one column of each circuit, as each starts a branch of the tree


class Quadratic(Protocol):
    """objective = unit·(‖y − Xβ‖² + ‖β‖²) − offset, with ‖β‖₁ ≤ radius, over `groups`."""

    fixed: Index  # the problem's groups that are already projected out
    groups: Index
    starts: Index
    circuits: list[Index]  # sets of groups: it is convex once one of each is excluded
    constant: float  # ‖y‖²
    unit: float
    offset: float
    radius: float
    stiffness: float  # the most curvature that coordinate descent should see

    def clear(self) -> None:
        """Work on no columns."""

    def extend(self, new: Index) -> tuple[Array, Array]:
        """Work on these columns too. Returns their products with all of those, and with y."""

    def price(self, betas: Array) -> tuple[Array, Array, Array]:
        """For each row β and its residual u: at least |Xᵀu|, at most uᵀy, and at least ‖u‖²."""


class RidgeOnly:
    """Takes the ridge as it is, and reads the data only through products with residuals.

    A `ridge` above the problem's own is paid back as the most that it can cost in the ℓ1 ball.
    """

    def __init__(self, problem: RegressionProblem, ridge: float) -> None:
        n = len(problem.y)
        self._problem, self._root = problem, np.sqrt(n * ridge)
        self.fixed, self.groups = np.arange(0), np.arange(problem.group_count)
        self.starts, self._columns = problem.starts_of(self.groups), problem.columns_of(self.groups)
        self.circuits: list[Index] = []
        self.stiffness = _STIFFNESS if ridge == problem.ridge else np.inf
        self.unit, self.radius = 1 / n, float(problem.l1 * self._root)
        self.offset = (ridge - problem.ridge) * problem.l1**2 if ridge > problem.ridge else 0.0
        self._target = self._centred(np.arange(0))[-1]
        self.constant = float(self._target @ self._target)
        self._rounding = n * float(np.finfo(np.float64).eps)  # the worst case of a sum
        self._doubt = self._rounding * np.sqrt(problem.column_norms[self._columns]) / self._root

    def clear(self) -> None:
        self._vectors = np.empty((0, len(self._target)))

    def extend(self, new: Index) -> tuple[Array, Array]:
        vectors = self._centred(self._columns[new])[:-1]
        vectors /= self._root
        rows = np.hstack([vectors @ self._vectors.T, vectors @ vectors.T])
        self._vectors = np.vstack([self._vectors, vectors])
        return rows, vectors @ self._target

    def price(self, betas: Array) -> tuple[Array, Array, Array]:
        residuals = self._without_mean(self._target - betas @ self._vectors)
        lengths = np.einsum("bi,bi->b", residuals, residuals)
        weighted = residuals * (self._problem.row_scale / self._root)
        pulls = np.ascontiguousarray(self._problem.X.correlate(weighted.T).T)
        pulls = np.abs(pulls[:, self._columns] if self._problem.groups else pulls, order="C")
        pulls += np.outer(np.sqrt(lengths), self._doubt)
        overlaps = residuals @ self._target - self._rounding * np.sqrt(lengths * self.constant)
        return pulls, overlaps, lengths * (1 + self._rounding)

    def _centred(self, columns: Index) -> Array:
        return self._without_mean(weighted_vectors(self._problem, columns)[0][1:])

    def _without_mean(self, vectors: Array) -> Array:
        if self._problem.intercept:
            ones = self._problem.row_scale
            vectors -= np.outer(vectors @ ones / (ones @ ones), ones)
        return vectors


class SpareCurvature:
    """Moves a diagonal that the Gram matrix can spare into the ridge."""

    def __init__(self, gram: Gram, definite: Array, spare: Array) -> None:
        self.fixed, self.groups = gram.family
        self.starts, self.radius, self.stiffness = gram.tables.starts, np.inf, np.inf
        self.circuits = [self.starts.searchsorted(circuit) for circuit in gram.circuits]
        self.ridge = float(spare.mean() * (gram.lengths**2).mean())  # roughly, in the data's units
        scale = np.append(spare**-0.5, 1)
        products = gram.tables.products * np.outer(scale, scale)
        self._products, self._linear = products[:-1, :-1] - np.eye(len(spare)), products[-1, :-1]
        # Raised until the quadratic is a sum of squares, which lets the bound scale the residual.
        linear = gram.tables.products[-1, :-1]
        least = products[-1, -1] - linear @ np.linalg.solve(definite - np.diag(spare), linear)
        lift = max(0.0, -1.01 * float(least))
        self.constant = float(products[-1, -1] + lift)
        self.unit, self.offset = gram.unit, gram.unit * lift

    def clear(self) -> None:
        self._working = np.arange(0)

    def extend(self, new: Index) -> tuple[Array, Array]:
        self._working = np.append(self._working, new)
        return self._products[np.ix_(new, self._working)], self._linear[new]

    def price(self, betas: Array) -> tuple[Array, Array, Array]:
        pulls = self._linear - betas @ self._products[self._working]
        overlaps = self.constant - betas @ self._linear[self._working]
        lengths = overlaps - np.einsum("bj,bj->b", betas, pulls[:, self._working])
        return np.abs(pulls), overlaps, lengths + ROUNDING * self.constant


def _definite(gram: Gram) -> Array:
    """A matrix that the Gram matrix exceeds on supports that omit a column of every circuit.

    There, a circuit's null vector v has (v·w)² ≤ (1 − its least vⱼ²)·‖w on the circuit‖².
    """
    products, circuits = gram.tables.products[:-1, :-1].copy(), gram.circuits
    step = np.linalg.eigvalsh(products)[len(circuits)] / 2 if circuits else 0.0
    for circuit in circuits:
        block = np.ix_(circuit, circuit)
        null = np.linalg.eigh(gram.tables.products[block])[1][:, 0]
        products[block] += step * (np.outer(null, null) - (1 - min(null**2)) * np.eye(len(null)))
    return products


def spare_curvature(gram: Gram, keep_ties: bool) -> SpareCurvature | None:
    """Finds a diagonal that leaves the Gram matrix positive definite, if there is one.

    It starts as each column's squared distance from the span of all the others, so that a few
    nearly dependent columns do not spoil it for the rest. The relaxation is exact for columns that
    are surely in or out, so it then favours those whose gain is near that of the last place.
    """
    starts, circuits = gram.tables.starts, gram.circuits
    alone = np.repeat(np.diff(starts) == 1, np.diff(starts))
    ways = math.prod(map(len, circuits))
    if circuits and (keep_ties or ways > _MOST_WAYS or not alone[np.concatenate(circuits)].all()):
        return None
    definite = _definite(gram)
    values, vectors = np.linalg.eigh(definite)
    if not values[0] > 1e-6:
        return None

    def largest_multiple(shape: Array) -> Array:
        shape = np.repeat(np.minimum.reduceat(shape, starts[:-1]), np.diff(starts))  # by group
        return np.asarray(shape * np.linalg.eigvalsh(definite / np.sqrt(np.outer(shape, shape)))[0])

    distances = 1 / (vectors**2 @ (1 / values))
    spare = largest_multiple(distances)
    if len(spare) <= _NEWTON_COLUMNS:
        gains = np.linalg.solve(definite, gram.tables.products[-1, :-1]) ** 2 * distances + 1e-100
        gains /= np.sort(gains)[-len(gram.tables.discs) - 1 :][:2].mean()
        favour = np.minimum(gains, 1 / gains) + _LEAST_FAVOUR
        spare = largest_multiple(_largest_diagonal(definite, favour, spare / 2))
    return SpareCurvature(gram, definite, 0.99 * spare)


def _largest_diagonal(definite: Array, favour: Array, spare: Array) -> Array:
    """Newton's steps from `spare` on Σ favour·log D + μ·log det(definite − D), as μ falls."""
    for mu in favour.mean() * np.geomspace(1, 0.02, _NEWTON_STEPS):
        values, vectors = np.linalg.eigh(definite - np.diag(spare))
        root = vectors / np.sqrt(values)
        inverse = root @ root.T
        hessian = np.diag(favour / spare**2) + mu * inverse**2
        step = np.linalg.solve(hessian, favour / spare - mu * inverse.diagonal())
        to_edge = max(np.linalg.eigvalsh(root.T * step @ root)[-1], (-step / spare).max())
        spare = spare + step / max(1.0, 1.5 * to_edge)
    return spare
