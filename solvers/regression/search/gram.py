"""The Gram matrix of a problem that trims no rows, lowered so that its costs are lower bounds."""

from typing import NamedTuple

import numpy as np

from pessopt.arrays import Array
from pessopt.solvers.jit import inner_kernel, kernel
from pessopt.solvers.regression.search.design import Design

_MAX_FEATURES = 5000
_MAX_PRODUCTS = 3e10
# Elimination is backward stable, so its result is exact for a matrix within rounding of the one
# given. Lowering the diagonal by more than that rounding makes every cost a lower bound.
_ROUNDING = 1e-12


class Gram(NamedTuple):
    products: Array  # (d + 1, d + 1), the target last; the intercept is projected out
    discs: Array  # (sparsity, d): row r − 1 holds D for r-sparse vectors
    rank: int


def gram_of(design: Design, incumbent: Array) -> Gram:
    d, n = len(design.columns) - 2, design.columns.shape[1]
    columns = np.delete(design.columns, d, axis=0)
    if design.intercept:
        columns -= columns.mean(axis=1, keepdims=True)
    products = columns @ columns.T
    diagonal = np.einsum("ii->i", products)
    diagonal[:d] += design.ridge[:d]
    price = design.price[:d]
    if np.abs(incumbent) @ price > 1 - 1e-6:
        # In the ℓ1 ball g·w ≤ μ whenever |g| ≤ μ·price, so adding 2(g·w − μ) only lowers a cost.
        used = np.flatnonzero(incumbent)
        pull = products[d, :d] - incumbent[used] @ products[used, :d]
        mu = np.abs(pull[used] / price[used]).min()
        products[d, :d] = products[:d, d] = products[d, :d] - pull.clip(-mu * price, mu * price)
        diagonal[d] -= 2 * mu + _ROUNDING * diagonal[d]
    diagonal -= _ROUNDING * np.abs(diagonal)
    return Gram(products, _discs(products, design.sparsity), n if design.ridge[0] == 0 else 2 * n)


def worth_forming(design: Design) -> bool:
    d, n = len(design.columns) - 2, design.columns.shape[1]
    return d <= _MAX_FEATURES and n * d * d <= _MAX_PRODUCTS


@kernel
def _discs(products: Array, sparsity: int) -> Array:
    d = len(products) - 1
    discs, unit, largest = np.empty((sparsity, d)), np.empty(d), np.empty(sparsity)
    for j in range(d):
        unit[j] = 1 / np.sqrt(products[j, j])
    for j in range(d):
        for r in range(sparsity):
            largest[r] = 0.0
        for i in range(d):
            if i != j and abs(products[j, i]) * unit[i] > largest[sparsity - 1]:
                insert_largest(largest, sparsity, abs(products[j, i]) * unit[i])
        left = products[j, j]
        for r in range(sparsity):
            discs[r, j] = left
            left -= largest[r] / unit[j]
    return discs


@inner_kernel
def insert_largest(largest: Array, count: int, value: float) -> None:
    """Put a value among the `count` largest, which are kept in falling order."""
    for r in range(count):
        if value > largest[r]:
            largest[r], value = value, largest[r]
