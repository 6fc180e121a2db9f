"""The Gram matrix of a family of supports, lowered so that its costs are lower bounds."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pessopt.arrays import Array, Index, Mask
from pessopt.problems.regression import Fit, RegressionProblem
from pessopt.solvers.regression.orthogonal import noise_of, orthonormalise, weighted_vectors
from pessopt.solvers.regression.search.untrimmed.walk import SINGULAR, Tables, fill_discs

# Elimination is backward stable, so its result is exact for a matrix within rounding of the one
# given. Lowering the diagonal by more than that rounding makes every cost a lower bound.
ROUNDING = 1e-12
_MAX_SUPERSET = 200  # columns; eliminating more is not covered by that allowance


class Family(NamedTuple):
    """The supports that hold the `fixed` groups and fill their other places from `candidates`."""

    fixed: Index
    candidates: Index


@dataclass(frozen=True, eq=False)
class Gram:
    """The fixed groups and the intercept are projected out, and each candidate is orthonormal."""

    family: Family
    tables: Tables
    unit: float  # the objective for a cost of 1
    lengths: Array  # of the columns before that, ridge included

    @property
    def circuits(self) -> list[Index]:
        return [marks[:-1].nonzero()[0] for marks in self.tables.circuits if marks[:-1].any()]


def ball_binds(problem: RegressionProblem, fit: Fit) -> bool:
    return bool(np.abs(fit.weights).sum() > problem.l1 * (1 - 1e-6))


def gram_of(problem: RegressionProblem, family: Family, fit: Fit, keep_ties: bool) -> Gram:
    """Unless `keep_ties` is set, a column that repeats an earlier one is no longer a candidate."""
    places, starts = problem.sparsity - len(family.fixed), problem.starts_of(family.candidates)
    vectors, noise, tilt, constant = _projected(problem, family, fit)
    lengths, lost = _whiten(problem, vectors[:-1], noise, tilt, starts)
    constant -= lost
    size = float(vectors[-1] @ vectors[-1]) or 1.0
    vectors[-1] /= np.sqrt(size)
    products = vectors @ vectors.T
    for a, b in _blocks(starts):
        products[a:b, a:b] = 0
    products[-1, :-1] = products[:-1, -1] = products[-1, :-1] - tilt / np.sqrt(size)
    last = products[-1, -1] + constant / size - ROUNDING * (1 + abs(constant) / size)
    np.fill_diagonal(products, 1 - ROUNDING)
    products[-1, -1] = last
    m, rows = len(tilt), vectors.shape[1] - len(problem.columns_of(family.fixed)) * 2
    discs, circuits = _discs(products, starts, places), np.zeros((0, m + 1), np.int64)
    if problem.ridge == 0 and not tilt.any():
        if places > 1 and problem.l1 == np.inf and not keep_ties:
            repeats = _repeats(products, vectors, noise, starts, discs[1] < SINGULAR)
            if repeats and len(starts) - len(repeats) > places + 1:
                distinct = Family(family.fixed, np.delete(family.candidates, repeats))
                return gram_of(problem, distinct, fit, keep_ties=True)
        if m <= min(rows, 5 * _MAX_SUPERSET):
            circuits = _circuits(products[:-1, :-1], vectors, noise)
    # Past that many columns a superset fits exactly, or under a ridge nearly so.
    widest = min(_MAX_SUPERSET, rows * (2 if problem.ridge else 1))
    tables = Tables(products, starts, discs, circuits, widest)
    return Gram(family, tables, size / len(problem.y), lengths)


def _projected(
    problem: RegressionProblem, family: Family, fit: Fit
) -> tuple[Array, Array, Array, float]:
    """The candidates' columns and the target, less their projections on the fixed columns.

    A cost is then ‖target − Σ wⱼ·columnⱼ‖² + the ridge + 2·tilt·w + constant. The last two stand
    for the ℓ1 ball: in it g·w ≤ μ·l1 whenever |g| ≤ μ, so adding 2(g·w − μ·l1) only lowers a cost.
    Returns the vectors, their noise, the tilt and the constant.
    """
    fixed, rows = problem.columns_of(family.fixed), problem.row_scale > 0
    columns = np.append(fixed, problem.columns_of(family.candidates))
    f, ridge = len(fixed) + 1, len(rows) * problem.ridge
    vectors, origin = weighted_vectors(problem, columns, rows, spare=2 * f)
    noise = noise_of(vectors, origin)
    n, constant = vectors.shape[1] - f - 1, 0.0  # after the ridge's rows: coefficients, then g
    basis, rest = vectors[:f], vectors[f:]
    np.fill_diagonal(basis[1:, n - f + 1 :], np.sqrt(ridge))
    if ball_binds(problem, fit):
        weighted = problem.weighted_residuals(fit) * problem.row_scale
        pull = problem.X.correlate(weighted) - ridge * fit.weights
        mu = np.abs(pull[fit.support]).min()
        vectors[1:-1, -1], constant = pull[columns].clip(-mu, mu), -2 * mu * problem.l1
    if problem.intercept or f > 1:
        dependent = orthonormalise(basis, noise, n) == 0
        for _ in range(min(f, 2)):
            rest -= (rest[:, :n] @ basis[:, :n].T) @ basis
        noise[f:] += np.abs(rest[:, n:-1]) @ noise[:f]
        constant -= 2 * rest[-1, -1] + basis[~dependent, -1] @ basis[~dependent, -1]
        constant -= _worst_tilt(problem, basis[dependent, -1])
    return rest[:, :n], noise[f:], rest[:-1, -1], float(constant)


def _worst_tilt(problem: RegressionProblem, tilt: Array) -> float:
    """The most that the tilt can gain along directions that change no prediction."""
    return float(2 * problem.l1 * np.abs(tilt).sum()) if tilt.any() else 0.0


def _blocks(starts: Index) -> list[tuple[int, int]]:
    """The groups of several columns."""
    return [(starts[g], starts[g + 1]) for g in np.flatnonzero(np.diff(starts) > 1)]


def _whiten(
    problem: RegressionProblem, vectors: Array, noise: Array, tilt: Array, starts: Index
) -> tuple[Array, float]:
    """Make each group orthonormal, ridge included, and zero the columns that add nothing to it.

    Returns their lengths, and what the tilt on the zeroed ones could have gained.
    """
    n, ridge = vectors.shape[1], len(problem.y) * problem.ridge
    lengths = np.sqrt(np.einsum("ji,ji->j", vectors, vectors) + ridge)
    lengths[lengths <= noise[:-1]] = 0
    scale = 1 / np.where(lengths > 0, lengths, np.inf)
    for a, b in _blocks(starts):
        q = b - a
        block = np.hstack([vectors[a:b], np.sqrt(ridge) * np.eye(q), np.zeros((q, q + 1))])
        block[:, -1] = tilt[a:b]
        lengths[a:b] = orthonormalise(block, noise[a:b], n + q)
        vectors[a:b], tilt[a:b], scale[a:b] = block[:, :n], block[:, -1], lengths[a:b] > 0
        noise[a:b] = np.abs(block[:, n + q : -1]) @ noise[a:b]
    lost = _worst_tilt(problem, tilt[lengths == 0])
    vectors *= scale[:, None]
    tilt *= scale
    noise[:-1] *= scale
    return lengths, lost


def _discs(products: Array, starts: Index, places: int) -> Array:
    """Two groups are coupled by the Frobenius norm of their block."""
    coupling, count = np.abs(products[:-1, :-1]), len(starts) - 1
    if count < len(coupling):
        squares = np.add.reduceat(coupling**2, starts[:-1], axis=0)
        coupling = np.sqrt(np.add.reduceat(squares, starts[:-1], axis=1), order="C")
    discs = np.full((places, count), 1 - 10 * ROUNDING)
    fill_discs(coupling, np.ones(count), np.arange(count), np.empty(places), discs)
    return discs


def _is_dependent(vectors: Array, noise: Array, columns: Index) -> bool:
    """Whether the last of these columns lies in the span of the others, judged from the data."""
    block = np.hstack([vectors[columns], np.zeros((len(columns), len(columns)))])
    return bool(orthonormalise(block, noise[columns], vectors.shape[1])[-1] == 0)


def _repeats(
    products: Array, vectors: Array, noise: Array, starts: Index, suspect: Mask
) -> list[int]:
    """The groups of one column that are multiples of an earlier such group."""
    groups = np.flatnonzero(suspect & (np.diff(starts) == 1))
    columns, repeats = starts[groups], []
    for at in range(1, len(groups)):
        closest = columns[np.abs(products[columns[at], columns[:at]]).argmax()]
        parallel = abs(products[closest, columns[at]]) > 1 - SINGULAR
        if parallel and _is_dependent(vectors, noise, np.array([closest, columns[at]])):
            repeats.append(groups[at])
    return repeats


def _circuits(products: Array, vectors: Array, noise: Array) -> Index:
    """Sets of columns of which each is in the span of the others, such as a text column's.

    The Gram matrix proposes them, but cannot tell dependent from nearly dependent.
    """
    pivots = np.linalg.cholesky(products + 100 * ROUNDING * np.eye(len(products))).diagonal()
    spanned, free = np.flatnonzero(pivots**2 < SINGULAR), np.flatnonzero(pivots**2 >= SINGULAR)
    circuits = np.zeros((len(spanned), len(products) + 1), np.int64)
    if len(spanned):
        weights = np.linalg.lstsq(products[np.ix_(free, free)], products[np.ix_(free, spanned)])[0]
        for circuit, j, used in zip(circuits, spanned, np.abs(weights.T) > SINGULAR, strict=True):
            columns = np.append(free[used], j)
            circuit[columns] = _is_dependent(vectors, noise, columns)
            circuit[-1] = len(columns)
    return circuits
