"""An outside solver's answer, refitted and checked like our own.

Only the file's discrete choices are read, from its names. So no model is rebuilt, and it does not
matter which formulation, presolve or release made the file that was solved.
"""

import re
from dataclasses import replace
from typing import Any

import numpy as np

from pessopt.clock import Clock
from pessopt.errors import require
from pessopt.problems.result import Point, Result
from pessopt.solvers.cases import Case, Choices
from pessopt.solvers.certify import Claim, certify
from pessopt.solvers.export.names import safe_name
from pessopt.solvers.export.solutions import SolutionFile
from pessopt.solvers.options import Options

_WEIGHT = re.compile(r"(?:step_(\d+)_)?weight_(\d+)")
_TRIM = re.compile(r"trim_(\d+)")
_BINARY = re.compile(r"(step_\d+_)?(use|trim|pattern)_\d")
_SLACK = 1e-4  # of a variable of order one: more than any solver's tolerance explains


def check_solution(case: Case[Point], solution: SolutionFile, options: Options) -> Result[Point]:
    """A file holds no proof, so the bound is that of our own answer, found with `options`."""
    clock, name = Clock(), solution.path.name
    point = case.complete(
        _choices(case, solution), Options(time_limit=options.time_limit, threads=1)
    )
    result = certify(case.problem, Claim(name, point), clock)
    if result.objective is None:
        cause = result.message or f"no feasible point has {name}'s features"
        return replace(result, message="; ".join([cause, *_remarks(case, solution)]))

    own = None if case.doubt else case.solve(options)
    if own is not None:
        claim = Claim(name, result.point, own.bound, interrupted=own.interrupted)
        value, result = result.objective, certify(case.problem, claim, clock)
    if result.status == "optimal":
        verdict = "refitted, its point meets pessopt's own bound"
    elif (
        own and own.objective is not None and own.objective < value - case.problem.tolerance(value)
    ):
        verdict = f"its point is feasible, but pessopt finds a better one, {own.objective:.9g}"
    else:
        verdict = "its point is feasible; `solver='search'` with more time may prove it optimal"
    return replace(result, message="; ".join([*_remarks(case, solution), verdict]))


def _choices(case: Case[Any], solution: SolutionFile) -> Choices:
    values, (vectors, features) = solution.values, case.shape

    def require_ours(condition: object, name: str) -> None:
        require(
            condition,
            f"{solution.path} sets {name}, which this model does not have; give the data and "
            "flags that the model was exported with",
        )

    if values:  # even with no feature in use, some name has the form of ours
        ours = (name for name in values if "_" in name)
        fitting = any(name.startswith("step_") == case.has_steps for name in ours)
        require_ours(fitting, next(iter(values)))
    used = np.zeros(case.shape, bool)
    for name, value in values.items():
        if value and (match := _WEIGHT.match(name)):
            h, j = int(match[1] or 0), int(match[2])
            require_ours(h < vectors and j < features, name)
            words = [*("step", h) * case.has_steps, "weight", j, case.labels.feature(j)]
            require_ours(name == safe_name(words), name)
            used[h, j] = not case.has_binaries or _is_on(name, values)
    trimmed = [int(m[1]) for name, x in values.items() if x > 0.5 and (m := _TRIM.match(name))]
    return Choices([np.flatnonzero(row) for row in used], trimmed)


def _is_on(weight: str, values: dict[str, float]) -> bool:
    return values.get(weight.replace("weight_", "use_", 1), 0.0) > 0.5


def _remarks(case: Case[Any], solution: SolutionFile) -> list[str]:
    values = solution.values
    remarks = [] if solution.objective is None else [f"the file states {solution.objective:.9g}"]
    fractional = [n for n, x in values.items() if _BINARY.match(n) and _SLACK < x < 1 - _SLACK]
    leaks = [n for n, x in values.items() if _WEIGHT.match(n) and abs(x) > _SLACK]
    leaks = [name for name in leaks if case.has_binaries and not _is_on(name, values)]
    if fractional:
        name = fractional[0]
        remarks.append(
            f"its {name} is {values[name]:.3g}, not 0 or 1, so its binaries were rounded"
        )
    elif leaks:
        remarks.append(f"its {leaks[0]} is nonzero but switched off, and was read as 0")
    return remarks
