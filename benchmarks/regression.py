"""Proving SRLE2, by regime, against the solvers that each regime's users would reach for.

Our time includes the heuristic and the final check. Everyone has one thread. PEER_PYTHONS may list
other interpreters, as PATH lists folders, in which to look for el0ps, l0bnb and okridge.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks.harness import Comparison, Run, measure, measure_command, versus
from benchmarks.regression_cases import Case, HalfLive, Spaced
from benchmarks.regression_r import fit_in_r, has_r
from pessopt.problems.regression import RegressionProblem
from pessopt.solvers.mip.back_ends import installed
from pessopt.solvers.mip.solve import solve_model
from pessopt.solvers.options import Options
from pessopt.solvers.regression.mip import formulate
from pessopt.solvers.regression.solve import solve_regression

WIDE = {
    "wide": (
        Spaced(500, 1000, 5, 0.5),
        Spaced(500, 1000, 10, 0.5),
        Spaced(500, 1000, 10, 0.9),
        Spaced(1000, 10_000, 10, 0.1),
        Spaced(200, 2000, 5, 0.3),
        Spaced(1000, 3000, 15, 0.7),
    ),
    "wide, weak ridge or signal": (
        Spaced(500, 1000, 5, 0.5, ridge=0.005),
        Spaced(500, 1000, 10, 0.5, ridge=0.02),
        Spaced(500, 1000, 10, 0.5, ridge=0.005),
        Spaced(500, 1000, 10, 0.5, signal_to_noise=1),
    ),
}
TALL = tuple(
    HalfLive(features, features // share, noise)
    for features in (30, 40, 60)
    for share, noise in ((4, 1.0), (2, 5.0))
)
SMALL = (  # enough for Gurobi's free licence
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
    Case(25, 40, 7, 3, noise=0.4, ridge=1.0),
)
CONSTRAINED = (Spaced(500, 1000, 10, 0.5), HalfLive(40, 10, 1.0), Spaced(200, 60, 6, 0.5, ridge=0))


def _ours(problem: RegressionProblem, limit: float) -> Run:
    options = Options("search", time_limit=limit, threads=1)
    solve_regression(problem, replace(options, time_limit=0.2))  # loads the kernels
    return measure(lambda: solve_regression(replace(problem), options))  # a copy caches nothing


def _note(ours: Run) -> str:
    result = ours.answer
    proved = f"we time out with {result.bound / result.objective:.0%} proved"
    return f"{result.nodes:,} nodes" if result.status == "optimal" else proved


def _python_with(module: str) -> str | None:
    script = f"import importlib.util as u; raise SystemExit(not u.find_spec('{module}'))"
    pythons = [sys.executable, *filter(None, os.environ.get("PEER_PYTHONS", "").split(os.pathsep))]
    return next((p for p in pythons if subprocess.run([p, "-c", script]).returncode == 0), None)


def _wide(cases: list[tuple[str, Spaced]], seed: int, limit: float) -> Iterator[Comparison]:
    with tempfile.TemporaryDirectory() as folder:
        files, runs, answers = [Path(folder, f"{i}.npz") for i in range(len(cases))], [], {}
        for file, (_, case) in zip(files, cases, strict=True):
            problem = case.draw(seed)
            runs.append(_ours(problem, limit))
            weights = runs[-1].answer.point.weights
            np.savez(file, problem.X.dense(), problem.y, case.sparsity, case.ridge, weights)
        for peer in ("el0ps", "l0bnb", "okridge"):
            if python := _python_with(peer):
                command = [
                    python,
                    Path(__file__).with_name("regression_peers.py"),
                    peer,
                    str(limit),
                ]
                one_thread = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
                done = subprocess.run(
                    [*command, *files], capture_output=True, check=True, env=one_thread
                )
                answers[peer] = json.loads(done.stdout)
    for i, ((regime, case), ours) in enumerate(zip(cases, runs, strict=True)):
        times = {peer: found[i]["seconds"] for peer, found in answers.items()}
        shown = [f"{peer} {f'{t:.3g} s' if t else 'timed out'}" for peer, t in times.items()]
        beaten = any(found[i]["beaten"] for found in answers.values())
        yield Comparison(
            regime,
            str(case),
            ours.seconds,
            ours.megabytes,
            "the quickest peer",
            min((t or limit for t in times.values()), default=None),
            peer_timed_out=not any(times.values()),
            agree=not (beaten and ours.answer.status == "optimal"),
            note=", ".join([_note(ours), *shown]),
        )


def _tall(case: HalfLive, seed: int, limit: float) -> Iterator[Comparison]:
    problem = case.draw(seed)
    ours = _ours(problem, limit)
    if has_r("leaps"):
        weights, seconds = fit_in_r("leaps", problem, seed, limit)
        same = weights is None or np.array_equal(weights != 0, ours.answer.point.weights != 0)
        theirs = Run(weights, max(seconds, 1e-3), None)  # R's clock counts milliseconds
        facts = {"peer_timed_out": weights is None, "agree": same, "note": _note(ours)}
        yield versus("tall", str(case), ours, "leaps", theirs, **facts)
    if case.features <= 40:  # the most that Gurobi's free licence takes
        yield from _textbook("tall", str(case), problem, ours, ["gurobi"], limit)


def _textbook(
    regime: str, case: str, problem: RegressionProblem, ours: Run, peers: list[str], limit: float
) -> Iterator[Comparison]:
    """The big-M model, built for nothing. Tall cases get a ball of twice the optimum's radius."""
    optimum = ours.answer.objective
    if problem.ridge == 0:
        problem = replace(problem, l1=2 * np.abs(ours.answer.point.weights).sum())
    for peer in filter(installed, peers):
        model = formulate(problem, "big-m").model
        theirs = measure(
            lambda m=model, p=peer: solve_model(m, p, time_limit=limit, threads=1), repeat_under=0
        )
        outcome = theirs.answer
        # Their integrality tolerance lets them pass the optimum by a little.
        below = outcome.objective is not None and outcome.objective < ours.answer.bound * (1 - 1e-3)
        above = outcome.bound is not None and outcome.bound > optimum * (1 + 1e-3)
        facts = {"peer_timed_out": outcome.status != "optimal", "agree": not below and not above}
        yield versus(regime, case, ours, peer, theirs, note=_note(ours), **facts)


def _constrained(case: Spaced | HalfLive, seed: int, limit: float) -> Iterator[Comparison]:
    problem = case.draw(seed)
    plain, (n, d) = _ours(problem, limit), problem.X.shape
    unused = np.flatnonzero(plain.answer.point.weights == 0)
    for name, change in {
        "include": {"include": (int(unused[len(unused) // 2]),), "sparsity": case.sparsity + 1},
        "groups": {"groups": tuple((j, j + 1) for j in range(0, d - 1, 2))},
        "sample_weight": {"row_weights": np.random.default_rng(seed).uniform(0.5, 1.5, n)},
    }.items():
        ours = _ours(replace(problem, **change), limit)
        yield versus(name, str(case), ours, "ourselves without it", plain, note=_note(ours))


def _command(case: Case, seed: int) -> Iterator[Comparison]:
    problem = case.draw(seed)[0]
    flags = f"--target y --sparsity {case.sparsity} --trim {case.trim} --ridge {case.ridge}".split()
    with tempfile.TemporaryDirectory() as folder, patch.dict(os.environ, NUMBA_CACHE_DIR=folder):
        path = Path(folder, "table.csv")
        table = pd.DataFrame(problem.X.dense()).add_prefix("x").assign(y=problem.y)
        table.to_csv(path, index=False)
        for work in ("regress command, compiling", "regress command"):
            run = measure_command(["regress", str(path), *flags])
            proved = run.answer.startswith("optimal")
            yield Comparison(work, str(case), run.seconds, run.megabytes, agree=proved)


def suite(quick: bool, seed: int) -> Iterator[Comparison]:
    limit, few = (2.0, slice(2)) if quick else (4.0, slice(None))
    with threadpool_limits(1):
        wide = [(regime, case) for regime, cases in WIDE.items() for case in cases]
        yield from _wide(wide[few], seed, limit)
        for tall in TALL[few]:
            yield from _tall(tall, seed, limit)
        for small in SMALL[few]:
            problem = small.draw(seed)[0]
            ours = _ours(problem, limit)
            yield from _textbook("small", str(small), problem, ours, ["gurobi", "scip"], limit)
        for case in CONSTRAINED[few]:
            yield from _constrained(case, seed, limit)
    for small in () if quick else SMALL[1:3]:
        yield from _command(small, seed)
