"""The default formulation, presolve included, against textbook big-M. Both run on SCIP.

Both times cover building the model, solving it and checking the answer. A critic's patterns are
frozen beforehand for both. PESSOPT_CASES may name a folder of reference cases with an
`answers.json`; otherwise cases of the same sizes are generated.
"""

import json
import math
import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.harness import Comparison, measure, versus
from pessopt.commands.critic_problem import critic_problem
from pessopt.commands.regression_problem import regression_problem
from pessopt.instances.episodes import sample
from pessopt.instances.sparse import sparse_mdp
from pessopt.problems.regression import RegressionProblem
from pessopt.solvers.critic import solve_anchored
from pessopt.solvers.critic.anchored.freeze import freeze
from pessopt.solvers.options import Options
from pessopt.solvers.regression.solve import solve_regression

REGRESSIONS = (20, 10, 2, 2), (30, 20, 3, 3), (50, 30, 3, 5), (100, 50, 3, 10)  # N, d, s, K
CRITICS = (12, 5, 2, 2, 0.25), (40, 8, 2, 3, 0.2), (100, 15, 3, 3, 0.1), (100, 25, 3, 3, 0.25)


def _frozen(log, **flags):
    return freeze(critic_problem(log, l1=math.inf, **flags), Options("search")).anchored


def _generated(quick: bool, seed: int):
    rng = np.random.default_rng(seed)
    for n, d, s, trim in REGRESSIONS[: 1 if quick else None]:
        X = rng.normal(size=(n, d))
        y = X[:, :s] @ rng.choice([-1.0, 1.0], s) + 0.1 * rng.normal(size=n)
        y[:trim] += 5
        problem = regression_problem(X, y, sparsity=s, trim=trim, ridge=1e-3, intercept=False)
        yield f"SRLE2 N={n} d={d} s={s} K={trim}", problem
    for n, d, s, horizon, alpha in CRITICS[: 1 if quick else None]:
        log = sample(sparse_mdp(features=d, sparsity=s, horizon=horizon, seed=seed), n, seed=seed)
        problem = _frozen(log.log(), sparsity=s, corruption=0.02, ridge=0.01, alpha=alpha)
        yield f"critic N={n} d={d} s={s} H={horizon} α={alpha}", problem


def _reference(folder: Path):
    for name, case in json.loads((folder / "answers.json").read_text(encoding="utf-8")).items():
        flags = {key: case[key] for key in case.keys() - {"objective", "anchored", "exact_at_most"}}
        if "objective" in case:
            yield name, regression_problem(folder / name, target="y", intercept=False, **flags)
        else:
            yield name, _frozen(folder / name, **flags)


def suite(quick: bool, seed: int) -> Iterator[Comparison]:
    limit = 5.0 if quick else 20.0
    folder = os.environ.get("PESSOPT_CASES")
    for name, problem in _reference(Path(folder)) if folder else _generated(quick, seed):
        solve = solve_regression if isinstance(problem, RegressionProblem) else solve_anchored
        solve(problem, Options("scip"))  # imports and compiles
        ours = measure(partial(solve, problem, Options("scip")))
        textbook = measure(partial(solve, problem, Options("scip", "big-m", limit)))
        best, theirs = ours.answer, textbook.answer
        slack = problem.tolerance(best.objective)
        least = -math.inf if theirs.bound is None else theirs.bound
        bracketed = least - slack <= best.objective <= theirs.objective + slack
        yield versus(
            "default formulation on SCIP",
            name,
            ours,
            "textbook big-M on SCIP",
            textbook,
            peer_timed_out=theirs.status != "optimal",
            agree=best.status == "optimal" and bracketed,
            note=f"{best.nodes} nodes against {theirs.nodes}",
        )
