"""The three estimators' errors on a known regression, and the rates that the paper proves."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from pessopt.experiments.engine import Record, Run, Settings, run_all
from pessopt.files import FilePath
from pessopt.problems.matrix import DenseMatrix
from pessopt.problems.regression import RegressionProblem, trim_count
from pessopt.solvers.options import Options
from pessopt.solvers.regression.solve import solve_regression

_SPARSITY = 5  # equal weights, whose ℓ1 norm is 1
_NOISE = 0.1
_DELTA = 0.05
_AXES = {"rows": "rows N", "features": "features d", "corruption": "poisoned share ε"}
_NORMS = {"srle1": "SRLE1  ‖ŵ−w*‖₁", "srle2": "SRLE2  ‖ŵ−w*‖²", "srle3": "SRLE3  ‖ŵ−w*‖²"}


def paper_rate(estimator: str, rows: int, features: int, corruption: float) -> float:
    """Propositions 3.1 to 3.3 with constant 1, for ξ = ‖w*‖₁ = 1 and ‖w*‖₂·√s = 1."""
    log = math.log(features / _DELTA)
    return {
        "srle1": (_NOISE + 1) * _SPARSITY * (log / math.sqrt(rows) + math.sqrt(corruption)),
        "srle2": _NOISE * log / math.sqrt(rows) + _NOISE**2 * corruption,
        "srle3": (1 + _NOISE) * (math.sqrt(log / rows) + math.sqrt(corruption)),
    }[estimator]


def _measure(case: Settings) -> Record:
    """The error in each proposition's own norm, under the worse of two attacks. Here Σ = I.

    One attack is gross. The other tilts the targets by twice the noise, where trimming is blind.
    """
    estimator, n, d = case["estimator"], case["rows"], case["features"]
    rng = np.random.default_rng(case["seed"])
    X = rng.choice([-1.0, 1.0], (n, d))
    truth = (np.arange(d) < _SPARSITY) / _SPARSITY
    mean, noise = X @ truth, rng.normal(0, _NOISE, n)
    trim = trim_count(case["corruption"], n)
    # SRLE3 as published is dense, and knows the ℓ1 norm.
    sparsity, l1 = (d, 1.0) if estimator == "srle3" else (_SPARSITY, math.inf)
    options = Options("heuristic", seed=case["seed"], oracle=estimator, threads=1)
    errors = []
    for forged in (-50 * mean, mean + 2 * _NOISE * X[:, 0]):
        y = np.where(np.arange(n) < trim, forged, mean + noise)
        problem = RegressionProblem(DenseMatrix(X), y, sparsity, trim, l1=l1)
        fit = solve_regression(problem, options).point
        miss = truth if fit is None else fit.weights - truth
        errors.append(float(np.abs(miss).sum() if estimator == "srle1" else miss @ miss))
    return {"loss": max(errors), "rate": paper_rate(estimator, n, d, case["corruption"])}


def estimator_errors(
    centre: Mapping[str, float],
    axes: Mapping[str, Sequence[float]],
    seeds: Sequence[int],
    folder: FilePath,
) -> pd.DataFrame:
    """Move `rows`, `features` or `corruption` along its axis, with the others at the centre."""
    cases = [
        {**centre, axis: value, "axis": axis, "estimator": estimator, "seed": seed}
        for seed in seeds
        for axis, values in axes.items()
        for value in values
        for estimator in _NORMS
    ]
    return pd.DataFrame(run_all([Run(case, _measure) for case in cases], folder).records)


def _means(errors: pd.DataFrame, axis: str, estimator: str) -> pd.DataFrame:
    part = errors[(errors["axis"] == axis) & (errors["estimator"] == estimator)]
    return part.groupby(axis)[["loss", "rate"]].mean()


def slopes(errors: pd.DataFrame) -> pd.DataFrame:
    """The power of each axis that the error, and the rate, follow on a log-log fit."""
    rows = []
    for axis in errors["axis"].unique():
        for estimator in _NORMS:
            means = _means(errors, axis, estimator)
            measured, proved = np.polyfit(np.log(means.index), np.log(means), 1)[0]
            rows.append((axis, estimator, measured, proved, (means["loss"] / means["rate"]).max()))
    return pd.DataFrame(rows, columns=["axis", "estimator", "slope", "paper", "largest_ratio"])


def plot_rates(errors: pd.DataFrame) -> Figure:
    names = errors["axis"].unique()
    figure = Figure((2.2 + 2.9 * len(names), 3.6), layout="constrained")
    panels = figure.subplots(1, len(names), sharey=True, squeeze=False)[0]
    for axes, axis in zip(panels, names, strict=True):
        for k, (estimator, label) in enumerate(_NORMS.items()):
            means = _means(errors, axis, estimator)
            axes.loglog(means["loss"], "o-", color=f"C{k}", markersize=4, label=label)
            axes.loglog(means["rate"], "--", color=f"C{k}", linewidth=1, label="its rate")
        axes.minorticks_off()
        axes.set_xticks(means.index, [f"{value:g}" for value in means.index])
        axes.set_xlabel(_AXES[axis])
        axes.spines[["top", "right"]].set_visible(False)
    panels[0].set_ylabel("error")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right upper", frameon=False)
    return figure
