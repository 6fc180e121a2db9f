"""Default λ, α and s for the paper's own critic, from the data."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pessopt.algorithms.presets import Preset, paper_preset
from pessopt.arrays import Array
from pessopt.clock import Clock
from pessopt.learning.recipe import radii
from pessopt.logs.log import Log
from pessopt.logs.steps import CriticSettings, Regressions, Rule, uniform
from pessopt.problems.regression import Fit, RegressionProblem, poisoned_count
from pessopt.solvers.backward import Backup, backward_pass, step_oracle
from pessopt.solvers.options import Options
from pessopt.solvers.oracles import Oracle, oracle_of
from pessopt.solvers.regression.solve import solve_regression

PRESETS = ("calibrated", "paper")
_FOLDS = 3
_SPARSITIES = (1, 2, 3, 4, 5, 6, 8, 10, 12, 16, 20, 26, 32, 40)
_RIDGE = 0.01  # only keeps fits unique; a row is a unit entry, or the smallest column if less


def has_constant(log: Log) -> bool:
    """Whether some feature can absorb a shift of the rewards."""
    if not isinstance(log.features, np.ndarray):
        return True
    first = log.features[:, 0].reshape(-1, log.n_features)[:1000]
    return bool(((first == first[0]).mean(axis=0) > 0.5)[first[0] != 0].any())


def plain_settings(
    data: Regressions,
    sparsity: int,
    corruption: float,
    ridge: float | None = None,
    l1: float | None = None,
    ridge_rows: float = _RIDGE,
) -> CriticSettings:
    """The critic with no pessimism. With no `ridge`, it is worth `ridge_rows` rows."""
    n, horizon = data.rewards.shape
    trim = poisoned_count(corruption, n)
    if ridge is None:
        norms = data.Z[-1].squared_norms(np.ones(n))
        ridge = ridge_rows * float(norms.min(where=norms > 0, initial=1.0)) / n
    balls = [(math.inf if l1 is None else l1) * left for left in range(horizon, 0, -1)]
    return CriticSettings(sparsity, trim, ridge, ridge + corruption, (0.0,) * horizon, balls)


def theorem(
    data: Regressions,
    oracle: str | Oracle,
    sparsity: int,
    corruption: float,
    ridge: float | None,
    l1: float | None,
    delta: float = 0.05,
) -> Preset:
    """The paper's settings for this log, with any given λ and B in their place."""
    log = data.log
    preset = paper_preset(
        oracle_of(oracle),
        episodes=log.n_episodes,
        features=log.n_features,
        horizon=data.horizon,
        actions=log.n_actions,
        sparsity=sparsity,
        corruption=corruption,
        delta=delta,
        ridge=ridge,
    )
    balls = [radius * (1.0 if l1 is None else l1) for radius in preset.settings.l1]
    return replace(preset, settings=replace(preset.settings, l1=balls))


def with_radii(
    settings: CriticSettings, alpha: float | Sequence[float], horizon: int
) -> CriticSettings:
    return replace(settings, alpha=tuple(radii(alpha, horizon)))


def _plain_pass(
    data: Regressions, policy: Rule, settings: CriticSettings, seed: int
) -> Sequence[Backup]:
    """The policy's values by the heuristic, with no pessimism."""
    oracle = step_oracle(Options("heuristic", seed=seed))
    return backward_pass(data.horizon, data.critic(policy, settings).regression, oracle)


def calibrate_radii(
    data: Regressions, policy: Rule, settings: CriticSettings, seed: int
) -> CriticSettings:
    """α_h = σ_h/√N, which lowers each step's value by one standard error of its fit."""
    backups = _plain_pass(data, policy, settings, seed)
    residuals = np.column_stack([each.regression.residuals(each.fit) for each in backups])
    n = len(residuals)
    squares = np.sort(residuals**2, axis=0)[: n - settings.trim].sum(axis=0)
    freedom = np.maximum(data.present.sum(axis=0) - settings.trim - settings.sparsity, 1)
    return replace(settings, alpha=np.sqrt(squares / freedom / n).tolist())


def cross_validate_sparsity(data: Regressions, seed: int, clock: Clock) -> int:
    """The sparsity with the least held-out loss, on episodes that are already screened."""
    n, d = len(data.rewards), data.log.n_features
    pilot = plain_settings(data, int(np.clip(n // 40, 2, 12)), 0.0)  # too few features to fit noise
    targets = [backup.regression.y for backup in _plain_pass(data, uniform, pilot, seed)]
    fold, options = (
        np.random.default_rng(seed).permutation(n) % _FOLDS,
        Options("heuristic", seed=seed),
    )
    parts = [data.restricted(fold != k) for k in range(_FOLDS)]
    fits: dict[tuple[int, int], Fit | None] = {}
    losses: dict[int, float] = {}

    def errors(k: int, h: int, sparsity: int) -> Array:
        problem = RegressionProblem(
            parts[k].Z[h], targets[h] * parts[k].kept, sparsity, 0, pilot.ridge
        )
        fit = fits[k, h] = solve_regression(problem, options, fits.get((k, h))).point
        predicted = data.Z[h].times(fit.weights) if fit else np.zeros(n)
        return np.asarray((targets[h] - predicted)[fold == k])

    for sparsity in _SPARSITIES:
        held_out = (errors(k, h, sparsity) for k, h in np.ndindex(_FOLDS, data.horizon))
        losses[sparsity] = sum(float(each @ each) for each in held_out)
        best = min(losses, key=losses.__getitem__)
        if sum(tried > best for tried in losses) >= 3 or sparsity >= d or clock.expired:
            break
    return min(best, d)
