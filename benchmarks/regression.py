"""Proving SRLE2: against Gurobi and SCIP on the textbook big-M model, against el0ps, and reach.

Our time includes the heuristic and the final check. A peer's model is built for nothing.
"""

import json
import os
import tempfile
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import Comparison, measure, measure_command, versus
from benchmarks.regression_cases import Case
from benchmarks.regression_r import has_r, hbk
from pessopt.problems.matrix import DenseMatrix
from pessopt.problems.regression import Fit, RegressionProblem
from pessopt.solvers.mip.named import installed
from pessopt.solvers.mip.solve import solve_model
from pessopt.solvers.options import Options
from pessopt.solvers.regression.mip import build
from pessopt.solvers.regression.solve import solve_regression

# All are small enough for Gurobi's free licence.
AGAINST_SOLVERS = (
    Case(20, 10, 2, 2),
    Case(30, 20, 3, 3),
    Case(40, 30, 3, 0),
    Case(40, 30, 6, 0, noise=0.4, correlation=0.7),
    Case(40, 25, 6, 2),
    Case(40, 25, 3, 4),
    Case(40, 25, 3, 4, noise=0.4),
    Case(40, 25, 3, 4, correlation=0.7),
    Case(40, 25, 3, 4, gross=True),
    Case(40, 15, 3, 10, noise=0.4),
    Case(30, 10, 2, 13),
    Case(40, 15, 3, 18),
)
WEAK_SPOT = Case(25, 40, 7, 3, noise=0.4, ridge=1.0)  # a large ridge, with d > N
BEST_SUBSET = (Case(500, 1000, 5, 0), Case(500, 1000, 5, 0, noise=0.4))
REACH = Case(150, 200, 5, 15)
HBK_TRIMMED_SQUARES = 2.9473024


def _ours(problem, limit=None):
    return measure(lambda: solve_regression(problem, Options("search", time_limit=limit)))


def _against_solvers(
    case: Case, seed: int, limit: float, work="SRLE2, proved"
) -> Iterator[Comparison]:
    problem, _ = case.draw(seed)
    ours = _ours(problem, limit)
    optimum = ours.answer.objective
    for peer in ["gurobi"] * installed("gurobi") + ["scip"]:
        model = build(problem, "big-m")
        settings = {"time_limit": limit, "unit": model.unit, "threads": os.cpu_count()}
        theirs = measure(lambda m=model, p=peer, s=settings: solve_model(m, p, **s), repeat_under=0)
        outcome = theirs.answer
        # Their integrality tolerance lets them pass the optimum by a little.
        below = outcome.objective is not None and outcome.objective < optimum * (1 - 1e-3)
        above = outcome.bound is not None and outcome.bound > optimum * (1 + 1e-3)
        yield versus(
            work,
            str(case),
            ours,
            peer,
            theirs,
            peer_timed_out=outcome.status != "optimal",
            agree=ours.answer.status == "optimal" and not below and not above,
        )


def _against_el0ps(case: Case, seed: int, limit: float) -> Comparison:
    """el0ps charges for each feature. It is told a charge that gives our size, and a tight M."""
    from el0ps.compilation import compiled_clone
    from el0ps.datafit import Leastsquares
    from el0ps.penalty import BigmL2norm
    from el0ps.solver import BnbSolver, Status

    problem, _ = case.draw(seed)
    ours = _ours(problem, limit)
    X, weights = np.asfortranarray(problem.X.dense()), ours.answer.point.weights
    gains = (weights**2 * np.sum(X**2, axis=0) / 2)[weights != 0]
    datafit = compiled_clone(Leastsquares(problem.y))
    penalty = compiled_clone(BigmL2norm(1.5 * np.abs(weights).max(), case.rows * case.ridge / 2))
    solver = BnbSolver(relative_gap=1e-6, time_limit=limit, verbose=False)

    def solve(share):
        return solver.solve(datafit, penalty, X, share * gains.min())

    def agrees(run):
        return np.isclose(problem.objective(Fit(run.answer.x)), ours.answer.objective, rtol=1e-3)

    solve(0.3)  # compiles
    runs = [measure(lambda share=share: solve(share)) for share in (0.03, 0.1, 0.3)]
    theirs = min(filter(agrees, runs), key=lambda run: run.seconds, default=runs[0])
    return versus(
        "best subset, proved",
        str(case),
        ours,
        "el0ps",
        theirs,
        peer_timed_out=theirs.answer.status != Status.OPTIMAL,
        agree=ours.answer.status == "optimal" and agrees(theirs),
        note="its quickest of three charges",
    )


def _command(case: Case, seed: int) -> Comparison:
    problem, _ = case.draw(seed)
    flags = f"--target y --sparsity {case.sparsity} --trim {case.trim} --ridge {case.ridge} "
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        pd.DataFrame(problem.X.dense()).add_prefix("x").assign(y=problem.y).to_csv(
            path, index=False
        )
        run = measure_command(["regress", str(path), *flags.split(), "--no-intercept", "--json"])
    answer, optimum = json.loads(run.answer), _ours(problem).answer.objective
    agree = answer["status"] == "optimal" and np.isclose(answer["objective"], optimum, rtol=1e-5)
    return Comparison("regress command", str(case), run.seconds, run.megabytes, agree=agree)


def _hbk() -> Comparison:
    table = hbk()
    run = _ours(RegressionProblem(DenseMatrix(table[:, :3]), table[:, 3], 3, 35, intercept=True))
    agree = np.isclose(75 * run.answer.objective, HBK_TRIMMED_SQUARES, rtol=1e-6)
    return Comparison(
        "reach of SRLE2", "hbk", run.seconds, run.megabytes, agree=agree, note=run.answer.status
    )


def suite(quick: bool, seed: int) -> Iterator[Comparison]:
    limit = 3.0 if quick else 30.0
    for case in (Case(100, 50, 3, 10), Case(40, 30, 3, 0)):
        _ours(case.draw(seed)[0])  # loads the kernels
    for case in AGAINST_SOLVERS[:2] if quick else AGAINST_SOLVERS:
        yield from _against_solvers(case, seed, limit)
    if not quick:
        yield from _against_solvers(WEAK_SPOT, seed, limit, "SRLE2, our weak spot")
    for case in (BEST_SUBSET[:1] if quick else BEST_SUBSET) if find_spec("el0ps") else ():
        yield _against_el0ps(case, seed, limit)
    yield _command(AGAINST_SOLVERS[1], seed)
    if has_r():
        yield _hbk()
    for k in range(0 if quick else 3):
        run = _ours(REACH.draw(seed + k)[0], 60.0)
        note = f"{run.answer.status}, {run.answer.nodes:,} nodes"
        yield Comparison("reach of SRLE2", str(REACH), run.seconds, run.megabytes, note=note)
