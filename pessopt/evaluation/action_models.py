"""Models of the logger's choice of action. Each is fitted to some rows, and predicts any others."""

import math
from collections.abc import Callable

import numpy as np
from scipy.special import softmax

from pessopt.arrays import Array, Index, Mask
from pessopt.evaluation.states import columns, pick, telling_columns
from pessopt.logs.rows import Rows
from pessopt.logs.states import States

Predictor = Callable[[Index], Array]  # positions of rows to (m, A) shares, in any scale
Path = Callable[[float], Predictor]  # a complexity of 1, 2, 4, … to the fit at that complexity

LEAST = 1e-6  # probability of an available action, so that no single surprise outweighs a log
_ITERATIONS = 30
_SETTLED = 0.05  # nats: an iteration that promises less ends a fit
_SCALING_ROWS = 500
_BOOSTED_COLUMNS = 16
_MOST_TREES = 128  # over all actions
_PRODUCTS = 3
_PRODUCT_WORK = 300_000_000  # multiplications


def normalised(shares: Array, allowed: Mask | None) -> Array:
    shares = shares + LEAST if allowed is None else (shares + LEAST) * allowed
    return np.asarray(shares / shares.sum(axis=1, keepdims=True))


def constant_shares(rows: Rows, training: Index) -> Array:
    """(A,) shares; by iterative scaling, where some actions are not always available."""
    counts = np.bincount(rows.action[training], minlength=rows.states.shape[1])
    shares = frequencies = counts / max(len(training), 1)
    if rows.states.allowed is not None and len(training):
        allowed = rows.states.allowed[rows.state[training]]
        for _ in range(_ITERATIONS):
            expected = normalised(shares[None], allowed).mean(axis=0)
            shares = shares * frequencies / expected.clip(min=LEAST)
    return shares


class _Logit:
    """A conditional logit on the features, added to the constant model."""

    def __init__(self, rows: Rows, training: Index) -> None:
        self._rows, self._offset = rows, np.log(constant_shares(rows, training) + LEAST)
        self._states = pick(rows.states, rows.state[training])
        self._taken = np.eye(len(self._offset))[rows.action[training]]
        self._weights, self._curvature = np.zeros(rows.states.shape[2]), float(len(training))
        self._unit = self._units(pick(self._states, np.arange(len(training))[:_SCALING_ROWS]))

    def _units(self, states: States) -> Array:
        """The weights that give each feature an information of 1 a row, or 0 if it sways none."""
        m, n_actions, _ = states.shape
        usual, every = softmax(states.masked(np.tile(self._offset, (m, 1))), axis=1), np.ones(m)
        square = sum(
            states.chosen(np.full(m, a), every > 0).squared_norms(usual[:, a])
            for a in range(n_actions)
        )
        spread = square - states.averaged(usual).squared_norms(every)
        return np.asarray(np.where(spread > 1e-9 * square, spread / m, np.inf) ** -0.5)

    def _at(self, states: States, weights: Array) -> Array:
        return softmax(states.masked(states.scores(weights * self._unit) + self._offset), axis=1)

    def _loss(self, probabilities: Array) -> float:
        return -float(np.log(np.einsum("ia,ia->i", probabilities, self._taken) + 1e-300).sum())

    def fit(self, ridge: float, lasso: float) -> Predictor:
        """Accelerated proximal gradient steps with backtracking, starting from the last fit."""
        weights = ahead = self._weights
        for count in range(_ITERATIONS):
            fitted = self._at(self._states, ahead)
            gradient = self._states.total(fitted - self._taken) * self._unit
            loss, curvature = self._loss(fitted), self._curvature * 0.7
            while True:
                moved = curvature * ahead - gradient
                new = np.sign(moved) * (np.abs(moved) - lasso).clip(min=0) / (curvature + ridge)
                move = new - ahead
                promise = curvature / 2 * (move @ move)
                reached = self._loss(self._at(self._states, new))
                if not reached > loss + gradient @ move + promise + 1e-6:
                    break
                curvature *= 2
            ahead, weights = new + count / (count + 3) * (new - weights), new
            self._curvature = curvature
            if promise < _SETTLED:
                break
        self._weights, rows = weights, self._rows
        return lambda at: self._at(pick(rows.states, rows.state[at]), weights)


def ridge_logit(rows: Rows, training: Index) -> Path:
    """For a logger that looks a little at many features."""
    model, d = _Logit(rows, training), rows.states.shape[2]
    return lambda complexity: model.fit(max(len(training), d) * 8 / complexity**2, 0.0)


def lasso_logit(rows: Rows, training: Index) -> Path:
    """For a logger that looks at a few. It starts where the best idle feature would enter."""
    model, d = _Logit(rows, training), rows.states.shape[2]
    idle = math.sqrt(2 * math.log(d + 1) * len(training))
    return lambda complexity: model.fit(0.0, idle / math.sqrt(complexity))


def _telling_products(centred: Array, taken: Array) -> tuple[Index, Index]:
    """The products of two columns that best predict the commonest action. Trees often miss them."""
    used = telling_columns(centred, taken, math.isqrt(_PRODUCT_WORK // len(centred)))
    standard = (centred[:, used] / centred[:, used].std(axis=0)).astype(np.float32)
    commonest = taken[:, taken.sum(axis=0).argmax()]
    surprise = (commonest - commonest.mean()).astype(np.float32)
    strength = np.abs(np.triu((standard.T * surprise) @ standard))
    strength[np.diag_indices(len(used))] /= (standard**2).std(axis=0).clip(min=1)
    best = np.argsort(-strength.max(axis=1, initial=0))[:_PRODUCTS]
    return used[best], used[[strength[j].argmax() for j in best]]


def boosting(rows: Rows, training: Index) -> Path:
    """For a logger that follows rules, or changes with the step."""
    from sklearn.ensemble import HistGradientBoostingClassifier

    values, action, n_actions = columns(rows.states), rows.action[training], rows.states.shape[1]
    seen = values[rows.state[training]]
    taken, centre = np.eye(n_actions)[action], seen.mean(axis=0)
    used = telling_columns(seen, taken, _BOOSTED_COLUMNS)
    pairs = _telling_products(seen - centre, taken)

    def inputs(at: Index) -> Array:
        state = rows.state[at]
        first, second = (values[np.ix_(state, side)] - centre[side] for side in pairs)
        return np.column_stack([values[np.ix_(state, used)], first * second, rows.step[at]])

    def fit(complexity: float) -> Predictor:
        model = HistGradientBoostingClassifier(
            learning_rate=0.3,
            max_iter=min(int(2 * complexity), _MOST_TREES // n_actions + 1),
            max_leaf_nodes=8,
            l2_regularization=5.0,
            early_stopping=False,
            random_state=0,
        ).fit(inputs(training), action)

        def predict(at: Index) -> Array:
            shares = np.zeros((len(at), n_actions))
            shares[:, model.classes_] = model.predict_proba(inputs(at))[:, : len(model.classes_)]
            return shares

        return predict

    return fit
