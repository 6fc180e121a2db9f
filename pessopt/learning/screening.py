"""Find poisoned episodes by pooling each one's evidence over its steps.

Trimming each step alone can keep a lure and discard the few honest rows that contradict it. But
honest surprises fall on different episodes at different steps, and poison on the same ones, so one
set of K episodes, trimmed from every step, separates the two.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from pessopt.arrays import Array, Mask
from pessopt.learning.backward import backward_pass, quick_fit
from pessopt.logs.steps import CriticSettings, Regressions, uniform
from pessopt.problems.regression import Fit, RegressionProblem

_ROUNDS = 4
_OVER_BULK = 3.5  # a suspect's score over the (2K+1)-th largest, which poison cannot inflate much
_OVER_TAIL = 1.5  # and over the (K+1)-th, so that honest rare outcomes that look alike all stay
_LEAST_NOISE = 1e-3  # of the reward range: smaller residuals are no evidence
_FAR_FEATURES = 3.0
_ATTACK_SHARE = 0.2  # of K: so many suspects are likely the tip of poison that hides better


@dataclass(frozen=True, eq=False)
class Screening:
    scores: Array  # (N,): misfit; above 1, it stands apart; ∞ if forged
    residuals: Array  # (N, H): of the scaled rewards, from the fit without the trimmed episodes
    suspect: Mask  # (N,): at most K episodes, which stand apart from all the others
    left_out: Mask  # the suspects, or all K worst where the suspects show an attack


@dataclass(frozen=True, eq=False)
class _Explanation:
    cost: float
    scores: Array
    residuals: Array


def without_largest(scores: Array, count: int) -> Mask:
    kept = np.ones(len(scores), bool)
    kept[np.argsort(-scores, kind="stable")[:count]] = False
    return kept


def _standardise(data: Regressions, residuals: Array, kept: Mask) -> tuple[Array, float]:
    """Each episode's score, and the Gaussian cost of the kept rows."""
    rows = data.present[kept].sum(axis=0)
    variance = (residuals[kept] ** 2).sum(axis=0) / np.maximum(rows, 1)
    # A step that is nearly always exact must not make its rare honest outcomes look like poison.
    variance = np.maximum(variance, max(variance @ rows / rows.sum() / 2, _LEAST_NOISE**2))
    squares = residuals**2 / variance
    return squares.sum(axis=1), float(data.present.sum(axis=0) @ np.log(variance))


def _concentrate(
    data: Regressions, settings: CriticSettings, kept: Mask, seed: int
) -> _Explanation:
    """Alternate between fitting the rewards of the kept episodes and keeping the best fitted."""
    starts: Sequence[Fit | None] = [None] * data.horizon
    for _ in range(_ROUNDS):
        part = data.restricted(kept)
        starts = fits = [
            quick_fit(RegressionProblem(Z, y, settings.sparsity, 0, settings.ridge), seed, start)
            for Z, y, start in zip(part.Z, part.rewards.T.copy(), starts, strict=True)
        ]
        fitted = [Z.times(fit.weights) for Z, fit in zip(data.Z, fits, strict=True)]
        residuals = data.rewards - np.column_stack(fitted)
        before = kept
        kept = without_largest(_standardise(data, residuals, kept)[0], settings.trim)
        if np.array_equal(kept, before):
            break
    scores, cost = _standardise(data, residuals, kept)
    return _Explanation(cost, scores, residuals)


def _excess(scores: Array, trim: int) -> Array:
    """Above 1 for the at most `trim` scores that stand apart."""
    ordered = np.sort(scores)[::-1]
    bulk = ordered[min(2 * trim, len(scores) * 3 // 4)]
    return scores / max(_OVER_BULK * bulk, _OVER_TAIL * ordered[trim], 1.0)


def _far_features(data: Regressions, trim: int) -> Mask:
    """Episodes with features far beyond those of all but `trim`. A table's are already bounded."""
    features = data.log.features
    if not trim or not isinstance(features, np.ndarray):
        return np.zeros(len(data.rewards), bool)
    sizes = np.maximum(features.max(axis=(2, 3)), -features.min(axis=(2, 3)))
    size = (sizes * data.log.observed).max(axis=1)
    far: Mask = size > _FAR_FEATURES * np.sort(size)[-1 - trim]
    return far


def screen(data: Regressions, settings: CriticSettings, possible: Mask, seed: int) -> Screening:
    """`possible` is false for at most K episodes that are known to be poisoned."""
    trim = settings.trim
    forged = ~possible | _far_features(data, trim - int((~possible).sum()))
    barred = np.where(forged, np.inf, 0.0)
    returns = data.rewards.sum(axis=1)
    # Poison that pays too much, too little, or both.
    guesses = [
        returns,
        -returns,
        np.abs(data.rewards - np.median(data.rewards, axis=0)).sum(axis=1),
    ]
    explanations = [
        _concentrate(data, settings, without_largest(guess + barred, trim), seed)
        for guess in guesses[: 3 if trim else 1]
    ]
    best = min(explanations, key=lambda explanation: explanation.cost)
    excess = _excess(best.scores, trim) + barred
    if data.horizon > 1 and (left := trim - int((excess > 1).sum())) > 0:
        # Forged transitions leave the rewards consistent, and show only in the values.
        part = data.restricted(excess <= 1)
        residuals = backward_pass(part, uniform, replace(settings, trim=left), seed).residuals
        kept = without_largest((residuals**2).sum(axis=1), left) & part.kept
        excess = np.maximum(excess, _excess(_standardise(data, residuals, kept)[0], trim))
    worst = ~without_largest(excess, trim)
    suspect = worst & (excess > 1)
    attacked = suspect.sum() >= max(_ATTACK_SHARE * trim, 3)
    return Screening(excess, best.residuals, suspect, worst if attacked else suspect)
