"""The logger's probabilities, each from a model that did not see the row's episode."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy.special import logit

from pessopt.arrays import Array, Index, Mask
from pessopt.clock import Clock
from pessopt.evaluation import action_models
from pessopt.evaluation.action_models import Path, Predictor, constant_shares, normalised
from pessopt.evaluation.states import sample, states_recur
from pessopt.logs.rows import Rows

CONSTANT = "constant shares"
_FAMILIES: dict[str, Callable[[Rows, Index], Path]] = {
    "a ridge logit": action_models.ridge_logit,
    "a lasso logit": action_models.lasso_logit,
    "boosted trees": action_models.boosting,
}
_COMPLEXITIES = (1, 2, 4, 8, 16, 32)
_STRENGTHS = (1000.0, 300.0, 100.0, 30.0, 10.0, 3.0, 1.0, 0.3, 0.1)  # of a prior, in rows
_CONVINCING = 2.0  # nats of held-out likelihood: an idle model gains e² with chance below 1 in 7
_TUNING_ENTRIES = 20_000  # rows times actions, that a model is chosen on
_FITTING_ENTRIES = 100_000  # and that the chosen one is fitted to
_PLENTY = 20  # rows for each state, with which counts show all that a smooth model would
_FULL_DOUBT = 20.0  # when time ran out before every model was tried: propensities are raised to 1
_SURE = 0.02  # nearer than this to 0 or 1, log-odds are unstable and no longer matter


@dataclass(frozen=True, eq=False)
class Logger:
    probabilities: Array  # (n, A) at each row, always fitted
    taken: Array  # (n,): those of the logged actions
    model: str  # in words
    doubt: float  # root mean square gap between the log-odds of fits to two halves of the log
    unfinished: bool


class _Contest:
    """The best model so far, by the likelihood of held-out rows. It has one fit for each fold."""

    def __init__(self, rows: Rows, trusted: Mask, fold: Index) -> None:
        self.rows, self.trusted, self.fold = rows, trusted, fold
        self.folds = range(int(fold.max()) + 1)
        self.judged = sample(trusted)
        shares = [constant_shares(rows, np.flatnonzero(self.training(k))) for k in self.folds]
        self.name, self.unfinished = CONSTANT, False
        self.fits: Sequence[Predictor] = [
            lambda at, each=each: np.tile(each, (len(at), 1)) for each in shares
        ]
        self.best = self.loss(self.fits)

    def training(self, k: int) -> Mask:
        return self.trusted & np.not_equal(self.fold, k)

    def predict(self, fit: Predictor, at: Index) -> Array:
        allowed = self.rows.states.allowed
        return normalised(fit(at), None if allowed is None else allowed[self.rows.state[at]])

    def held_out(self, fits: Sequence[Predictor], at: Index) -> Array:
        probabilities = np.empty((len(at), self.rows.states.shape[1]))
        for k, fit in enumerate(fits):
            if (here := self.fold[at] == k).any():
                probabilities[here] = self.predict(fit, at[here])
        return probabilities

    def taken(self, probabilities: Array) -> Array:
        return probabilities[np.arange(len(self.judged)), self.rows.action[self.judged]]

    def loss(self, fits: Sequence[Predictor]) -> float:
        taken = self.taken(self.held_out(fits, self.judged))
        return -float(np.log(taken.clip(min=action_models.LEAST)).sum())

    def enter(self, name: str, fits: Sequence[Predictor], loss: float) -> bool:
        if won := loss < self.best - _CONVINCING * (self.name == CONSTANT):
            self.name, self.fits, self.best = name, fits, loss
        return won

    def try_smooth_models(self, clock: Clock) -> None:
        n_actions, winner = self.rows.states.shape[1], None

        def paths(name: str, entries: int) -> list[Path]:
            parts = (sample(self.training(k), entries // n_actions) for k in self.folds)
            return [_FAMILIES[name](self.rows, part) for part in parts]

        for name in _FAMILIES:
            by_fold, last = paths(name, _TUNING_ENTRIES), math.inf
            for complexity in _COMPLEXITIES:
                if clock.expired:
                    self.unfinished = True
                    return
                fits = [path(complexity) for path in by_fold]
                if self.enter(name, fits, loss := self.loss(fits)):
                    winner = complexity
                if loss >= last:
                    break
                last = loss
        if winner and self.training(0).sum() * n_actions > _TUNING_ENTRIES:
            fits = [path(winner) for path in paths(self.name, _FITTING_ENTRIES)]
            self.enter(self.name, fits, self.loss(fits))

    def try_counts(self, group: Index, what: str) -> None:
        """Blend the counts within each group of rows with the best model so far, as their prior."""
        n_actions, judged = self.rows.states.shape[1], self.judged
        pair, size = group * n_actions + self.rows.action, (int(group.max()) + 1) * n_actions
        counts = [
            np.bincount(pair[self.training(k)], minlength=size).reshape(-1, n_actions)
            for k in self.folds
        ]
        seen = np.array(counts, np.float64)[self.fold[judged], group[judged]]
        same, total = self.taken(seen), seen.sum(axis=1)
        prior = self.taken(self.held_out(self.fits, judged)).clip(min=action_models.LEAST)
        loss, strength = min(
            (-float(np.log((same + s * prior) / (total + s)).sum()), s) for s in _STRENGTHS
        )

        def blended(fit: Predictor, own: Index) -> Predictor:
            return lambda at: own[group[at]] + strength * self.predict(fit, at)

        name = f"counts by {what}" if self.name == CONSTANT else f"{self.name} and counts by {what}"
        if loss < self.best - 3 * _CONVINCING:  # cross-validation counts each repeat twice
            self.enter(name, list(map(blended, self.fits, counts)), loss)

    def doubt(self) -> float:
        """Fits that each leave out one of F folds differ 2(F−1)²/F times less, in mean square."""
        if self.unfinished:
            return _FULL_DOUBT
        if self.name == CONSTANT:
            return 0.0
        taken = (self.taken(self.predict(fit, self.judged)) for fit in self.fits)
        odds = [logit(each.clip(_SURE, 1 - _SURE)) for each in taken]
        square = np.mean([(first - second) ** 2 for first, second in combinations(odds, 2)])
        return math.sqrt(square * 2 * (len(odds) - 1) ** 2 / len(odds))


def fit_logger(rows: Rows, trusted: Mask, fold: Index, clock: Clock) -> Logger:
    """Choose among constant shares, logits, boosted trees and counts. The masks are by row."""
    contest, recur = _Contest(rows, trusted, fold), states_recur(rows)
    if recur:
        contest.try_counts(rows.state, "state")
    plenty = recur and len(rows) >= _PLENTY * rows.states.shape[0]
    splits = all(contest.training(k).any() for k in contest.folds)
    if contest.name == CONSTANT and splits and not plenty:
        contest.try_smooth_models(clock)
    if rows.step.any():
        contest.try_counts(rows.step, "step")
    if recur and rows.step.any():
        both = np.unique(rows.step * rows.states.shape[0] + rows.state, return_inverse=True)[1]
        contest.try_counts(both, "state and step")
    everywhere = contest.held_out(contest.fits, np.arange(len(rows)))
    return Logger(
        everywhere,
        everywhere[np.arange(len(rows)), rows.action],
        contest.name,
        contest.doubt(),
        contest.unfinished,
    )
