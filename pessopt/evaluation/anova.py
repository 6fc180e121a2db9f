"""What grouping the rows explains of their outcomes."""

import math

import numpy as np
from scipy.sparse import csr_array

from pessopt.arrays import Array, Index, Mask


def gather(labels: Index, size: int, weights: Array | None = None) -> csr_array:
    """The (size, n) matrix that adds up n entries by their labels."""
    weights = np.ones(len(labels)) if weights is None else weights
    return csr_array((weights, (labels, np.arange(len(labels)))), shape=(size, len(labels)))


def totals(group: Index, values: Array | Mask, size: int = 0) -> Array:
    return np.bincount(group, values, size).astype(np.float64, copy=False)


def group_means(group: Index, values: Array, size: int = 0) -> Array:
    return np.asarray(totals(group, values, size) / np.bincount(group, minlength=size).clip(min=1))


def prior_strength(outcomes: Array, group: Index, parent: Index) -> float:
    """How many rows a parent's mean outcome is worth, in predicting that of one of its groups.

    That is the variance within groups over the variance between them.
    """

    def explained(labels: Index) -> tuple[float, Index]:
        sizes = np.bincount(labels)
        return float(np.bincount(labels, outcomes) ** 2 @ (1 / sizes.clip(min=1))), sizes

    if (n := len(group)) == 0:
        return math.inf
    outcomes = outcomes - outcomes.mean()
    (by_group, sizes), (by_parent, parents) = explained(group), explained(parent)
    groups = int(np.count_nonzero(sizes))
    within = max(float(outcomes @ outcomes) - by_group, 0.0) / max(n - groups, 1)
    excess = by_group - by_parent - (groups - np.count_nonzero(parents)) * within
    spread = n - float((sizes[group] / parents[parent]).sum())
    return within * spread / excess if excess > 1e-9 * by_group and n > groups else math.inf


def likeness(residuals: Array, group: Index) -> tuple[float, float]:
    """The correlation of two rows' residuals within a group, and its size in standard errors."""
    group, residuals = np.unique(group, return_inverse=True)[1], residuals / np.abs(residuals).max()
    sizes, sums, squares, fourths = (np.bincount(group, residuals**k) for k in (0, 1, 2, 4))
    products, noise = float((sums**2 - squares).sum()), float((squares**2 - fourths).sum())
    if noise <= 1e-12 * fourths.sum():
        return 0.0, 0.0
    shared = float((sizes > 1) @ ((sums**2 - squares) / (sizes - 1).clip(min=1)))
    return shared / float(squares[sizes > 1].sum()), products / math.sqrt(2 * noise)
