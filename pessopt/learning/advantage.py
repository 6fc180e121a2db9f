"""One regression of the default critic:  Q(x, a) = b(x) + (φ(x, a) − φ̄(x))·w.

The baseline b takes up the state's value, which no action changes, so that w is spent on the
advantage alone. φ̄ is the mean of φ under the logger, which makes the two parts uncorrelated.
"""

import math
from dataclasses import replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from scipy import sparse
from scipy.linalg import cho_factor, cho_solve

from pessopt.arrays import Array, Index
from pessopt.learning.basis import Basis
from pessopt.learning.centred import Centred, centred_scores, cross, mixed, taken
from pessopt.learning.recipe import Recipe
from pessopt.logs.rows import Rows
from pessopt.policies.dictionary import INTERACTION, TermStates
from pessopt.policies.log_linear import LogLinearPolicy
from pessopt.policies.weights import softmax
from pessopt.problems.matrix import DenseMatrix, Matrix, SparseMatrix
from pessopt.solvers.regression.forward import feature_price, forward_fit, forward_selection

_ROWS_A_WEIGHT = 10  # with which a dense baseline adds only a tenth to the noise's variance
_MOST_INDICATORS = 1500  # whose Gram matrix is factored in a few hundredths of a second
_MOST_PREDICTORS = 20
_RIDGE = 0.01  # of a row: keeps the baseline unique


class NotSparse(Exception):
    """The advantage needs a weight for every other state. Planning on counts does that better."""


class AdvantageFit(Protocol):
    @property
    def support(self) -> Index: ...

    @property
    def weights(self) -> Array: ...

    @property
    def noise(self) -> float: ...

    def solve(self, vector: Array) -> Array: ...


class Advantage:
    """The regression of any targets on some rows. Arrays by state cover `states` alone."""

    def __init__(
        self,
        basis: Basis,
        actor: LogLinearPolicy,
        recipe: Recipe,
        rows: Rows,
        states: Index,
        outcomes: Array,
    ) -> None:
        """`outcomes` has columns like the targets to come, which choose the baseline's terms."""
        self.basis, self.states, self.actor, self.recipe = basis, states, actor, recipe
        self.features = taken(basis.features, states)
        self.listed = None if basis.listed is None else basis.listed[states]
        self.rows = replace(rows, states=self.features, state=states.searchsorted(rows.state))
        self.logger = actor.logger(self.features, self.listed)
        self.Z = Centred(self.features, self._centre(), self.rows.totals(), recipe.ridge)
        self.visits = self.Z.visits.sum(axis=1)
        self.B = self._baseline_terms(basis, outcomes)
        self._priors: dict[int, Array] = {}

    def _centre(self) -> Array:
        return self.logger

    def _baseline_terms(self, basis: Basis, outcomes: Array) -> Any:
        """Errors in b add up along an episode, so over several steps it is as flexible as can be.

        That is a weight for each state that recurs, or else every column and bump: thresholds and
        products extrapolate badly. With too few rows, it has the terms that predict the outcomes.
        """
        features, n = self.features, len(self.rows)
        room = n / _ROWS_A_WEIGHT * (basis.study.log.horizon > 1)
        common = np.argsort(-self.visits, kind="stable")[:_MOST_INDICATORS]
        common = common[basis.recurring[self.states[common]]]
        parts: list[Any] = [np.ones((len(self.states), 1))]
        if 0 < len(common) <= room:
            parts.append(sparse.eye_array(len(self.states), format="csc")[:, common])
        terms: Matrix
        if isinstance(features, TermStates) and basis.dictionary is not None:
            smooth = np.flatnonzero(basis.dictionary.kinds != INTERACTION)
            if len(parts) == 1 and len(smooth) <= room:
                return features.terms[:, smooth]
            terms = SparseMatrix(features.by_column)
        else:
            terms = DenseMatrix(features.averaged(self.logger).dense())
        every = np.ones(n, bool)
        fits = [forward_fit(terms, y, every, _MOST_PREDICTORS, self.rows.state) for y in outcomes.T]
        columns = terms.columns(np.unique(np.concatenate([fit.support for fit in fits])))
        parts.append(columns / np.sqrt(self.visits @ columns**2 / max(n, 1)))  # of unit size
        return sparse.hstack(list(map(sparse.csc_array, parts)), format="csr")

    @cached_property
    def gram(self) -> Array:
        """Of the baseline's terms."""
        weighted = sparse.diags_array(self.visits) @ self.B
        return cross(self.B, weighted) + _RIDGE * np.eye(self.B.shape[1])

    @cached_property
    def _factor(self) -> Any:
        return cho_factor(self.gram)

    def fit(self, targets: Array) -> tuple[Array, AdvantageFit]:
        """b at each state, and the centre of w's ellipsoid."""
        totals = self.B.T @ self.rows.totals(targets).sum(axis=1)
        b = self.B @ cho_solve(self._factor, totals, check_finite=False)
        return b, self.fit_residuals(targets - b[self.rows.state])

    def fit_residuals(self, y: Array) -> AdvantageFit:
        Z, freedom = self.Z, len(y) - self.B.shape[1]
        pull = Z.correlate(self.rows.totals(y))
        given, listable = self.recipe.sparsity, self.basis.listable
        crowd = None if given or listable is None else len(listable) // 2 + self.features.shape[1]
        fit = forward_selection(
            Z.gram_column, Z.norms, pull, float(y @ y), freedom, given or crowd, self.basis.kinds
        )
        if len(fit.support) == crowd:
            raise NotSparse
        return fit

    def policy(self, step: int, v: Array) -> Array:
        """The actor's probabilities at these states."""
        step %= len(self.actor.offered)
        if step not in self._priors:
            self._priors[step] = self.actor.prior(step, self.features, self.logger, self.listed)
        return softmax(self._priors[step] + self.features.scores(v))

    def alpha(self, fit: AdvantageFit) -> float:
        """The default radius: as many standard errors as the luckiest of the weights is off by."""
        return fit.noise * math.sqrt(feature_price(len(fit.support)) / max(len(self.rows), 1))

    def pessimistic(self, fit: AdvantageFit, policy: Array, alpha: float | None) -> Array:
        """The w on the fit's support, within α of it, that gives the policy the least advantage.

        With p the policy's mean centred features, that is c − α·Σ⁻¹p/‖p‖.
        """
        p = self._total(self.visits[:, None] * (policy - self.logger), fit.support)
        direction = fit.solve(p)
        length = math.sqrt(max(float(p @ direction), 0.0))
        radius = (self.alpha(fit) if alpha is None else alpha) * math.sqrt(len(self.rows))
        w = np.zeros(self.features.shape[2])
        w[fit.support] = fit.weights - (radius / length if length > 1e-9 else 0.0) * direction
        return w

    def _total(self, weights: Array, support: Index) -> Array:
        return np.asarray(mixed(self.features, support, weights).sum(axis=0))

    def gain(self, w: Array, policy: Array) -> Array:
        """The policy's advantage over the logger at each state."""
        return np.asarray(np.einsum("xa,xa->x", policy - self.logger, self.features.scores(w)))

    def spread(self, w: Array) -> float:
        """The root mean square of the logged actions' advantages."""
        squares = centred_scores(self.features, self.logger, w) ** 2
        return math.sqrt(np.sum(self.Z.visits * squares) / max(len(self.rows), 1))


class LinearValues(Advantage):
    """The paper's own Q(x, a) = φ(x, a)·w, for features that the user made.

    Where that holds, differences between states teach w too, and a logger that seldom explores
    leaves little else to learn from.
    """

    def _centre(self) -> Array:
        return np.zeros_like(self.logger)

    def _baseline_terms(self, basis: Basis, outcomes: Array) -> Any:
        return sparse.csr_array(np.ones((len(self.states), 1)))

    def fit(self, targets: Array) -> tuple[Array, AdvantageFit]:
        level, fit = super().fit(targets)
        w = np.zeros(self.features.shape[2])
        w[fit.support] = fit.weights
        return level + np.einsum("xa,xa->x", self.logger, self.features.scores(w)), fit
