"""The default formulation, presolve included, against textbook big-M. Both run on SCIP.

Both times cover building the model, solving it and checking the answer. A critic's patterns are
frozen beforehand for both. The cases are the reference cases of the tests.
"""

import json
import math
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.harness import Comparison, measure, versus
from pessopt.commands.critic_problem import critic_problem
from pessopt.commands.regression_problem import regression_problem
from pessopt.solvers.critic import solve_anchored
from pessopt.solvers.critic.anchored.freeze import freeze
from pessopt.solvers.options import Options
from pessopt.solvers.regression.solve import solve_regression

CASES = Path(__file__).parents[1] / "tests" / "reference_cases"
QUICK = "regress-20x10-noise0.1.csv", "critic-05-d5.npz"


def _cases(quick: bool):
    for name, case in json.loads((CASES / "answers.json").read_text(encoding="utf-8")).items():
        if quick and name not in QUICK:
            continue
        flags = {key: case[key] for key in case.keys() - {"objective", "anchored", "exact_at_most"}}
        if "objective" in case:
            problem = regression_problem(CASES / name, target="y", intercept=False, **flags)
            yield name, problem, solve_regression
        else:
            critic = critic_problem(CASES / name, l1=math.inf, **flags)
            yield name, freeze(critic, Options("search")).anchored, solve_anchored


def suite(quick: bool, seed: int) -> Iterator[Comparison]:
    limit = 5.0 if quick else 20.0
    for name, problem, solve in _cases(quick):
        default = partial(solve, problem, Options("scip", None, limit, seed))
        default()  # imports and compiles
        ours = measure(default)
        textbook = measure(partial(solve, problem, Options("scip", "big-m", limit, seed)))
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
