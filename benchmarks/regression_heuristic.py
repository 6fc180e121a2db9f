"""The SRLE2 heuristic against sparseLTS, FAST-LTS and abess: time, and planted features found."""

import os
from collections.abc import Iterator
from importlib.util import find_spec

import numpy as np

from benchmarks.harness import Comparison, measure
from benchmarks.regression_cases import Case
from benchmarks.regression_r import fit_in_r, has_r
from pessopt.solvers.options import Options
from pessopt.solvers.regression.solve import solve_regression

PEERS = {
    "abess": (
        Case(500, 1000, 5, 0),
        Case(200, 2000, 10, 0, noise=0.4, correlation=0.7),
        Case(10_000, 200, 10, 0),
        Case(10_000, 2000, 20, 0, noise=0.4, correlation=0.7),
        Case(1000, 20_000, 10, 0),
        Case(500, 20_000, 20, 0, noise=0.4, correlation=0.5),
    ),
    "sparseLTS": (
        Case(100, 200, 4, 10),
        Case(300, 600, 5, 30, noise=0.4, correlation=0.7),
        Case(300, 100, 5, 135, gross=True),
        Case(10_000, 50, 5, 1000),
        Case(200, 20_000, 5, 20, gross=True),
    ),
    "ltsReg": (Case(1000, 5, 5, 250, ridge=0), Case(10_000, 10, 10, 2500, ridge=0)),
}


def _found(weights: np.ndarray, planted: np.ndarray) -> int:
    """How many planted features are among that many of the largest weights."""
    largest = np.argsort(-np.abs(weights))[: np.count_nonzero(planted)]
    return np.count_nonzero(planted[largest] * weights[largest])


def _abess(problem):
    from abess import LinearRegression

    model = LinearRegression(
        support_size=[problem.sparsity], fit_intercept=False, thread=os.cpu_count()
    )
    return measure(lambda: model.fit(problem.X.dense(), problem.y).coef_)


def _compare(peer: str, case: Case, seed: int, limit: float) -> Comparison:
    problem, planted = case.draw(seed)
    ours = measure(lambda: solve_regression(problem, Options("heuristic")))
    if peer == "abess":
        run = _abess(problem)
        weights, seconds, megabytes = run.answer, run.seconds, run.megabytes
    else:
        (weights, seconds), megabytes = fit_in_r(peer, problem, seed, limit), None
    note = f"we find {_found(ours.answer.point.weights, planted)} of {case.sparsity}"
    if weights is not None:
        note += f", it finds {_found(weights, planted)}"
    return Comparison(
        "heuristic SRLE2",
        str(case),
        ours.seconds,
        ours.megabytes,
        peer,
        seconds,
        megabytes,
        peer_timed_out=weights is None,
        note=note,
    )


def suite(quick: bool, seed: int) -> Iterator[Comparison]:
    solve_regression(Case(100, 200, 4, 10).draw(seed)[0], Options("heuristic"))  # loads the kernels
    for peer, cases in PEERS.items():
        if find_spec("abess") if peer == "abess" else has_r(peer):
            for case in cases[:1] if quick else cases:
                yield _compare(peer, case, seed, 10.0 if quick else 60.0)
