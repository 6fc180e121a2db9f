"""The usual alternatives to a sparse robust learner, each tuned on the log that it is given.

They are told the honest reward range and clip to it, which is the defence that anyone would add.
"""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pessopt.algorithms.lsvi import clipped
from pessopt.arrays import Array
from pessopt.errors import require
from pessopt.evaluation.study import study_log
from pessopt.learning.basis import Basis
from pessopt.logs.encoders import Encoder, Label
from pessopt.logs.log import Log
from pessopt.logs.states import States
from pessopt.logs.steps import Regressions
from pessopt.policies.base import Policy
from pessopt.policies.greedy import among_open

QFunction = Callable[[States], Array]  # to (m, A)

_FOLDS = 3
_LASSO_PENALTIES = np.geomspace(1, 0.01, 12)  # shares of the least one that leaves no weight
_RIDGES = np.geomspace(1e-5, 1e2, 15)  # shares of the mean eigenvalue


@dataclass(frozen=True, eq=False)
class Baseline:
    """Greedy in a Q-function for each step. It acts like a policy, but cannot be saved."""

    encoder: Encoder
    q_functions: Sequence[QFunction]
    value: float  # what it claims to earn

    @property
    def actions(self) -> Sequence[Label]:
        return self.encoder.actions

    def probabilities(self, step: int, states: Any) -> Array:
        q = self.q_functions[step](self.encoder.encode(states))
        best = q == q.max(axis=1, keepdims=True)
        return np.asarray(best / best.sum(axis=1, keepdims=True))


def cloning(log: Log, reward_range: tuple[float, float]) -> Policy:
    """The logger as `learn` imitates it, with no episode left out."""
    study = study_log(log, 0.0)
    return Basis.of(study, ~study.left_out, expand=True, seed=0).imitate(~study.left_out).pruned()


def lasso_fqi(log: Log, reward_range: tuple[float, float]) -> Baseline:
    """Fitted Q-iteration with a lasso whose penalty is cross-validated at each step."""
    return _fitted_q(log, reward_range, _lasso)


def dense_lsvi(log: Log, reward_range: tuple[float, float], bonus: float = 2.0) -> Baseline:
    """LSVI on all the features, less `bonus` times σ·√(φᵀΛ⁻¹φ), the fit's standard error.

    Each step's ridge, and σ, come from its leave-one-out error.
    """
    require(0 <= bonus < np.inf, f"dense-lsvi's bonus is {bonus}; give a number, 0 or more")
    return _fitted_q(log, reward_range, lambda X, y: _pessimistic_ridge(X, y, bonus))


def _fitted_q(
    log: Log, reward_range: tuple[float, float], regress: Callable[[Array, Array], QFunction]
) -> Baseline:
    data = Regressions(log, log.rewards.clip(*reward_range))
    offered, future = data.logged_actions, np.zeros(log.n_episodes)
    q_functions: list[QFunction] = []

    def fit_step(h: int, targets: Array) -> QFunction:
        X, y = data.Z[h].dense()[data.present[:, h]], targets[data.present[:, h]]
        informative = len(y) >= _FOLDS and np.ptp(y) > 0 and np.ptp(X, axis=0).any()
        q = regress(X, y) if informative else _constant(y.mean() if len(y) else reward_range[0])
        return lambda states: among_open(states, q(states), offered[h])

    for h in reversed(range(log.horizon)):
        q_functions.insert(0, fit_step(h, data.rewards[:, h] + future))
        states = data.states[h] if h or log.start is None else log.start
        values = clipped(q_functions[0](states), log.horizon - h, reward_range)
        future = values * data.continues[:, h - 1] if h else values
    return Baseline(log.encoder, q_functions, float(future.mean()))


def _constant(level: float) -> QFunction:
    return lambda states: np.full(states.shape[:2], level)


def _lasso(X: Array, y: Array) -> QFunction:
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LassoCV

    largest = np.abs((y - y.mean()) @ X).max() / len(y)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # at light penalties, seldom chosen
        model = LassoCV(alphas=largest * _LASSO_PENALTIES, cv=_FOLDS, tol=1e-3).fit(X, y)
    return lambda states: states.scores(model.coef_) + float(model.intercept_)


def _spectrum(X: Array) -> tuple[Array, Array, Array]:
    """The thin SVD as (U, squared singular values, V), through the smaller Gram matrix."""
    if len(X) < X.shape[1]:
        right, squares, left = _spectrum(X.T)
        return left, squares, right
    squares, right = np.linalg.eigh(X.T @ X)
    kept = squares > 1e-10 * squares[-1]
    return X @ right[:, kept] / np.sqrt(squares[kept]), squares[kept], right[:, kept]


def _pessimistic_ridge(X: Array, y: Array, bonus: float) -> QFunction:
    n, centre, level = len(y), X.mean(axis=0), float(y.mean())
    left, squares, right = _spectrum(X - centre)
    along = (y - level) @ left
    ridges = _RIDGES * squares.mean()
    shrinkage = squares[:, None] / (squares[:, None] + ridges)
    residuals = (y - level)[:, None] - left @ (shrinkage * along[:, None])
    errors = np.mean((residuals / (1 - 1 / n - left**2 @ shrinkage)) ** 2, axis=0)
    best = errors.argmin()
    weights = right @ (shrinkage[:, best] * along / np.sqrt(squares))

    def variance(rows: Array) -> Array:
        used = rows.any(axis=0)  # a table's action touches two of its blocks
        projected = rows[:, used] @ right[used] - centre @ right
        unexplained = ((rows - centre) ** 2).sum(axis=1) - projected**2 @ shrinkage[:, best]
        return np.asarray(errors[best] * (1 / n + unexplained.clip(min=0) / ridges[best]))

    def q(states: States) -> Array:
        distinct = states.distinct()
        m, n_actions, _ = distinct.shape
        rows = (distinct.chosen(np.full(m, a), np.ones(m, bool)).dense() for a in range(n_actions))
        spread = np.sqrt(np.column_stack([variance(part) for part in rows]))
        estimate = distinct.scores(weights) + level - centre @ weights
        return states.by_row(estimate - bonus * spread)

    return q
