"""Proofs with trimmed rows: the literature's designs, robustbase's data, and side constraints.

Everything runs on one thread. Our time includes the heuristic and the final check.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from importlib.util import find_spec

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.harness import Comparison, Run, measure, versus
from benchmarks.regression_cases import Case, Spaced
from benchmarks.regression_r import has_r, robustbase_table
from pessopt.problems.matrix import DenseMatrix
from pessopt.problems.regression import RegressionProblem
from pessopt.solvers.options import Options
from pessopt.solvers.regression.solve import solve_regression

ROBUSTBASE = {  # these fit Gurobi's free licence
    "pension": "Reserves ~ .",
    "phosphor": "plant ~ .",
    "salinity": "Y ~ .",
    "wood": "y ~ .",
    "delivery": "delTime ~ .",
    "aircraft": "Y ~ .",
    "coleman": "Y ~ .",
    "steamUse": "Steam ~ .",
    "alcohol": "logSolubility ~ .",
    "education": "Y ~ X1 + X2 + X3",
    "pulpfiber": "Y1 ~ X1 + X2 + X3 + X4",
    "wagnerGrowth": "y ~ PA + GPA + HS + GHS",
}
CONIC_RIDGE, CONIC_SHARES = 0.1, (0.2, 0.4)


def _unit(values: np.ndarray) -> np.ndarray:
    centred = values - values.mean(axis=0)
    return centred / np.linalg.norm(centred, axis=0)


def gross(n: int, d: int, s: int, bad: int, trim: int, seed: int) -> RegressionProblem:
    """The wide design of the regression suite, with some targets moved by 10 times its length."""
    problem = Spaced(n, d, s, 0.5).draw(seed)
    return replace(problem, y=problem.y + 10 * (np.arange(n) < bad), trim=trim)


def shifted(n: int, d: int, trim: int, seed: int) -> RegressionProblem:
    """After Gómez and Neto, "Outlier Detection in Regression: Conic Quadratic Formulations"."""
    rng = np.random.default_rng([seed, n, d])
    X = rng.normal(scale=10, size=(n, d))
    y = 1 + X.sum(axis=1) + rng.normal(scale=np.sqrt(10), size=n)
    y[:trim] += 1000
    return RegressionProblem(DenseMatrix(_unit(X)), _unit(y), d, trim, 0.01 / n, intercept=True)


def leveraged(n: int, d: int, seed: int) -> RegressionProblem:
    """A tenth of the rows are bad leverage points, and there is no ridge.

    After Insolia, Kenney, Chiaromonte and Felici, "Simultaneous Feature Selection and Outlier
    Detection with Optimality Guarantees".
    """
    rng, bad = np.random.default_rng([seed, n, d]), n // 10
    X = rng.normal(size=(n, d))
    y = 2 + X[:, :4] @ np.full(4, 2) + rng.normal(scale=np.sqrt(16 / 5), size=n)
    X[:bad, :4], y[:bad] = X[:bad, :4] + 10, y[:bad] - 10
    return RegressionProblem(DenseMatrix(X), y, 4, bad, intercept=True)


def planted(case: Case, seed: int) -> RegressionProblem:
    return case.draw(seed)[0]


REACH = {
    "gross, 500×1,000, s=10, K=25": partial(gross, 500, 1000, 10, 25, 25),
    "shifted, 60×19, K=24": partial(shifted, 60, 19, 24),
    "shifted, 500×19, K=100": partial(shifted, 500, 19, 100),
    "shifted, 5,000×19, K=500": partial(shifted, 5000, 19, 500),
    "ridge 0.1, 300×600, s=4, K=30": partial(planted, Case(300, 600, 4, 30, 0.3, 0.35, ridge=0.1)),
    "ridge 0.1, 300×600, s=8, K=30": partial(planted, Case(300, 600, 8, 30, 0.1, 0.35, ridge=0.1)),
    "gross, 500×1,000, s=10, 20 of K=25": partial(gross, 500, 1000, 10, 20, 25),
    "ridge 0.001, 150×200, s=5, K=15": partial(planted, Case(150, 200, 5, 15)),
    "leveraged, 150×199, s=4, K=15": partial(leveraged, 150, 199),
}


def _ours(problem: RegressionProblem, limit: float, best: int = 1) -> Run:
    options = Options("search", time_limit=limit, threads=1, best=best)
    solve_regression(problem, replace(options, time_limit=0.1))  # loads the kernels
    return measure(lambda: solve_regression(replace(problem), options))  # a copy caches nothing


def _note(ours: Run) -> str:
    result = ours.answer
    return f"{result.status}, {result.bound / result.objective:.1%}, {result.nodes:,} nodes"


def _conic_model(problem: RegressionProblem, limit: float):
    """Gómez and Neto's formulation, in which each row takes an equal part of the ridge."""
    import gurobipy

    X, y, (n, d) = problem.X.dense(), problem.y, problem.X.shape
    ridge, model = n * problem.ridge, gurobipy.Model(env=gurobipy.Env(params={"OutputFlag": 0}))
    model.Params.Threads, model.Params.TimeLimit, model.Params.MIPGap = 1, limit, 1e-6
    w, shift = model.addMVar(d, lb=-np.inf), model.addMVar(n, lb=-np.inf)
    trimmed, square = model.addMVar(n, vtype="B"), model.addMVar(n)
    spare = 1 / (1 + n / ridge * np.sum(X**2, axis=1))
    model.addConstr(shift * shift <= square * trimmed)
    model.addConstr(trimmed.sum() <= problem.trim)
    residual = y + shift - X @ w
    loss = residual @ residual + ridge * (w @ w)
    model.setObjective(1000 * (loss - shift @ (spare * shift) + spare @ square))  # of order one
    return model


def _against_conic(name: str, share: float, limit: float) -> Comparison:
    table = _unit(robustbase_table(name, ROBUSTBASE[name]))
    n, d = len(table), table.shape[1] - 1
    X, y = DenseMatrix(table[:, :d]), table[:, d]
    problem = RegressionProblem(X, y, d, int(share * n), CONIC_RIDGE / n)
    ours, model = _ours(problem, limit), _conic_model(problem, limit)
    theirs = measure(model.optimize, repeat_under=0)
    optimum = 1000 * n * ours.answer.objective
    agree = model.ObjBound <= optimum * (1 + 1e-3) and model.ObjVal >= optimum * (1 - 1e-2)
    return versus(
        "robustbase data",
        f"{name}, K={problem.trim}",
        ours,
        "the conic model on Gurobi",
        theirs,
        peer_timed_out=model.Runtime >= limit,
        agree=agree and ours.answer.status == "optimal",
    )


def _side_constraints(limit: float) -> Iterator[Comparison]:
    from sklearn.datasets import load_diabetes

    X, y = load_diabetes(return_X_y=True, scaled=False)
    problem = RegressionProblem(DenseMatrix(X), y, 5, 2, intercept=True)
    plain, weights = _ours(problem, limit), np.random.default_rng(0).uniform(0.5, 1.5, len(y))
    for name, changed, best in (
        ("include", replace(problem, include=(0,)), 1),
        ("groups", replace(problem, groups=((0, 1), (4, 5))), 1),
        ("sample_weight", replace(problem, row_weights=weights), 1),
        ("best=5", problem, 5),
    ):
        ours = _ours(changed, limit, best)
        yield versus(name, "diabetes, s=5, K=2", ours, "ourselves without it", plain)


def suite(quick: bool, seed: int) -> Iterator[Comparison]:
    with threadpool_limits(1):
        for name, draw in list(REACH.items())[: 5 if quick else None]:
            ours = _ours(draw(seed), 60.0)
            yield Comparison("trimmed proofs", name, ours.seconds, ours.megabytes, note=_note(ours))
        yield from _side_constraints(60.0)
        if find_spec("gurobipy") and has_r("ltsReg"):
            for name in list(ROBUSTBASE)[: 2 if quick else None]:
                yield from (_against_conic(name, share, 20.0) for share in CONIC_SHARES)
