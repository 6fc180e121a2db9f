"""The three estimators' errors on a known regression, and the rates that the paper proves."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from pessopt.experiments.engine import Case, Row, run_cases
from pessopt.files import FilePath
from pessopt.problems.matrix import DenseMatrix
from pessopt.problems.regression import RegressionProblem, trim_count
from pessopt.solvers.options import ORACLES, Options
from pessopt.solvers.regression.solve import solve_regression

_SPARSITY = 5  # equal weights, whose ℓ1 norm is 1
_NOISE = 0.1
_DELTA = 0.05


def paper_rate(estimator: str, rows: int, features: int, corruption: float) -> float:
    """Propositions 3.1 to 3.3 with constant 1, for ξ = ‖w*‖₁ = 1 and ‖w*‖₂·√s = 1."""
    log = math.log(features / _DELTA)
    return {
        "srle1": (_NOISE + 1) * _SPARSITY * (log / math.sqrt(rows) + math.sqrt(corruption)),
        "srle2": _NOISE * log / math.sqrt(rows) + _NOISE**2 * corruption,
        "srle3": (1 + _NOISE) * (math.sqrt(log / rows) + math.sqrt(corruption)),
    }[estimator]


def _measure(case: Case) -> Row:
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
        for estimator in sorted(ORACLES)
    ]
    runs = run_cases(_measure, cases, folder)
    if runs.interrupted:
        raise KeyboardInterrupt
    return pd.DataFrame(runs.rows)
