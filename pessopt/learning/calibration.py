"""Default λ, α and s, from the data."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pessopt.algorithms.presets import Preset, paper_preset
from pessopt.arrays import Index
from pessopt.errors import require
from pessopt.learning.backward import backward_pass, quick_fit
from pessopt.logs.steps import CriticSettings, Regressions, Rule
from pessopt.problems.regression import Fit, RegressionProblem, poisoned_count

PRESETS = ("calibrated", "paper")
FOLDS = 3
_SPARSITIES = (1, 2, 3, 4, 5, 6, 8, 10, 12, 16, 20, 26, 32, 40)
_RIDGE = 0.01  # against the squared norm of the smallest column, or of a single unit entry


def folds(n: int, seed: int) -> Index:
    return np.random.default_rng(seed).permutation(n) % FOLDS


def plain_settings(
    data: Regressions,
    sparsity: int,
    corruption: float,
    ridge: float | None = None,
    l1: float | None = None,
) -> CriticSettings:
    """The critic with no pessimism. The default ridge only keeps the fits unique."""
    n, horizon = data.rewards.shape
    trim = poisoned_count(corruption, n)
    if ridge is None:
        norms = data.Z[-1].squared_norms(np.ones(n))
        ridge = _RIDGE * float(norms.min(where=norms > 0, initial=1.0)) / n
    radii = [(math.inf if l1 is None else l1) * left for left in range(horizon, 0, -1)]
    return CriticSettings(sparsity, trim, ridge, ridge + corruption, (0.0,) * horizon, radii)


def theorem(
    data: Regressions,
    oracle: str,
    sparsity: int,
    corruption: float,
    ridge: float | None,
    l1: float | None,
    delta: float = 0.05,
) -> Preset:
    """The paper's settings for this log, with any given λ and B in their place."""
    log = data.log
    preset = paper_preset(
        oracle,
        episodes=log.n_episodes,
        features=log.n_features,
        horizon=data.horizon,
        actions=log.n_actions,
        sparsity=sparsity,
        corruption=corruption,
        delta=delta,
        ridge=ridge,
    )
    radii = [radius * (1.0 if l1 is None else l1) for radius in preset.settings.l1]
    return replace(preset, settings=replace(preset.settings, l1=radii))


def with_radii(
    settings: CriticSettings, alpha: float | Sequence[float], horizon: int
) -> CriticSettings:
    radii = np.ravel(alpha).astype(float).tolist()
    require(
        len(radii) in (1, horizon),
        f"`alpha` has {len(radii)} values; give one, or one for each of the {horizon} steps",
    )
    return replace(settings, alpha=tuple(radii * (horizon // len(radii))))


def calibrate_radii(
    data: Regressions, policy: Rule, settings: CriticSettings, seed: int
) -> CriticSettings:
    """α_h = σ_h/√N, which lowers each step's value by one standard error of its fit."""
    residuals = backward_pass(data, policy, settings, seed).residuals
    n = len(residuals)
    squares = np.sort(residuals**2, axis=0)[: n - settings.trim].sum(axis=0)
    freedom = np.maximum(data.present.sum(axis=0) - settings.trim - settings.sparsity, 1)
    return replace(settings, alpha=np.sqrt(squares / freedom / n).tolist())


def pilot_sparsity(data: Regressions) -> int:
    """Enough features to screen episodes with, and too few to fit their noise."""
    return int(np.clip(len(data.rewards) // 40, 2, 12))


def cross_validate_sparsity(
    data: Regressions, policy: Rule, settings: CriticSettings, seed: int
) -> int:
    """The sparsity with the least held-out loss, on episodes that are already screened."""
    targets = backward_pass(data, policy, settings, seed).targets
    fold = folds(len(targets), seed)
    parts = [data.restricted(fold != k) for k in range(FOLDS)]
    fits: dict[tuple[int, int], Fit] = {}
    losses: dict[int, float] = {}
    for sparsity in _SPARSITIES:
        squares = np.zeros(len(targets))
        for k, part in enumerate(parts):
            for h, Z in enumerate(part.Z):
                y = targets[:, h] * part.kept
                problem = RegressionProblem(Z, y, sparsity, 0, settings.ridge)
                fits[k, h] = quick_fit(problem, seed, fits.get((k, h)))
                squares += (fold == k) * (targets[:, h] - data.Z[h].times(fits[k, h].weights)) ** 2
        losses[sparsity] = float(squares.sum())
        best = min(losses, key=losses.__getitem__)
        if sum(tried > best for tried in losses) >= 3 or sparsity >= data.log.n_features:
            break
    return best
