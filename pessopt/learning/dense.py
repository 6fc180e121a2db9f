"""The advantage on every term at once, for logs in which many terms each matter a little."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from pessopt.arrays import Array, Index
from pessopt.learning.advantage import Advantage, AdvantageFit
from pessopt.learning.centred import cross
from pessopt.policies.dictionary import TermStates

_RIDGES = np.geomspace(1e-2, 1e5, 22)  # in rows, as each kind of term has a total variance of 1
_CONSTANT = 10.0  # its size beside those: an action's mean is hardly shrunk


@dataclass(frozen=True, eq=False)
class DenseFit:
    """A ridge regression for each action, on the terms less `means`, times `sizes`."""

    means: Array
    sizes: Array
    spectra: list[tuple[Array, Array]]  # each action's Gram matrix, as eigenvalues and vectors
    ridge: float
    pull: Array
    noise: float

    @property
    def support(self) -> Index:
        return np.arange(len(self.pull))

    @property
    def weights(self) -> Array:
        return self.solve(self.pull)

    def solve(self, vector: Array) -> Array:
        blocks = _standardised(vector.reshape(len(self.spectra), -1), self.means, self.sizes)
        for block, (values, vectors) in zip(blocks, self.spectra, strict=True):
            block -= vectors @ (values / (values + self.ridge) * (block @ vectors))
        blocks *= self.sizes / self.ridge
        blocks[:, 0] -= blocks @ self.means
        return blocks.ravel()


def _standardised(terms: Array, means: Array, sizes: Array) -> Array:
    """Rows of terms, or sums of such rows. The first term is the constant."""
    return np.asarray((terms - terms[:, :1] * means) * sizes)


class DenseAdvantage(Advantage):
    def alpha(self, fit: AdvantageFit) -> float:
        """One standard error, as the ridge has already taken the luck out of the weights."""
        return fit.noise / math.sqrt(max(len(self.rows), 1))

    def _total(self, weights: Array, support: Index) -> Array:
        return self.features.total(weights)

    def fit_residuals(self, y: Array) -> DenseFit:
        """The ridge is the one under which the residuals are likeliest."""
        assert isinstance(self.features, TermStates) and self.basis.dictionary is not None
        terms, kinds, n = self.features.terms, self.basis.dictionary.kinds, len(y)
        means = np.r_[0.0, (terms.T @ self.visits)[1:] / n]
        variances = np.r_[0.0, (terms.power(2).T @ self.visits / n - means**2)[1:]]
        sizes = np.bincount(kinds, variances).clip(1e-6)[kinds] ** -0.5
        sizes[0] = _CONSTANT

        def spectrum(visits: Array) -> tuple[Array, Array]:
            rows = (sparse.diags_array(np.sqrt(visits)) @ terms)[visits > 0]
            if rows.shape[0] < rows.shape[1]:
                X = _standardised(rows.toarray(), means, sizes)
                _, singular, vectors = np.linalg.svd(X, full_matrices=False)
                return singular**2, vectors.T
            half = _standardised(cross(rows, rows), means, sizes)
            values, vectors = np.linalg.eigh(_standardised(half.T, means, sizes))
            return values.clip(0), vectors

        spectra = [spectrum(visits) for visits in self.Z.visits.T]
        pull = self.features.total(self.rows.totals(y))
        blocks = _standardised(pull.reshape(len(spectra), -1), means, sizes)
        values = np.concatenate([each for each, _ in spectra])[:, None]
        along = np.concatenate(
            [b @ vectors for b, (_, vectors) in zip(blocks, spectra, strict=True)]
        )
        left = (y @ y - along**2 @ (1 / (values + _RIDGES))).clip(1e-300)
        best = int(np.argmin(n * np.log(left) + np.log1p(values / _RIDGES).sum(axis=0)))
        return DenseFit(means, sizes, spectra, _RIDGES[best], pull, math.sqrt(left[best] / n))
