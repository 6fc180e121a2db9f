"""An outside solver's answer, refitted and checked like our own."""

import re
from collections.abc import Callable
from dataclasses import replace

import pyomo.environ as pyo

from pessopt.clock import Clock
from pessopt.errors import InputError
from pessopt.problems.result import Point, Result
from pessopt.solvers.certify import Claim, certify
from pessopt.solvers.export.names import Meanings, entries_of
from pessopt.solvers.export.solutions import SolutionFile
from pessopt.solvers.export.subjects import Subject

WEIGHT = re.compile(r"(step_\d+_)?weight_\d")
_LEAK = 1e-4  # a weight, in its own unit, that no solver's tolerance explains


def check_solution(
    subject: Subject[Point], solution: SolutionFile, solve: Callable[[], Result[Point] | None]
) -> Result[Point]:
    """A file holds no proof, so the bound is that of `solve`, our own answer to the problem."""
    clock, problem, name = Clock(), subject.problem, solution.path.name
    load_solution(subject.model, subject.meanings, solution)
    claim = Claim(name, subject.read())
    result = certify(problem, claim, clock, subject.refit)
    if result.objective is None:
        return replace(result, message=result.message or f"no feasible point has {name}'s features")

    notes = [] if solution.objective is None else [f"the file states {solution.objective:.9g}"]
    if leaks := _leaks(solution):
        notes.append(f"its {leaks[0]} is nonzero but switched off, and was read as 0")
    own = solve()
    if own is not None:
        claim = Claim(name, result.point, own.bound, interrupted=own.interrupted)
        result = certify(problem, claim, clock)
    if result.status == "optimal":
        notes.append("refitted, its point meets pessopt's own bound")
    elif own and own.objective is not None and _beats(own.objective, result, subject):
        notes.append(f"its point is feasible, but pessopt finds a better one, {own.objective:.9g}")
    else:
        notes.append("its point is feasible; `solver='search'` with more time may prove it optimal")
    return replace(result, message="; ".join(notes))


def _beats(objective: float, result: Result[Point], subject: Subject[Point]) -> bool:
    assert result.objective is not None
    return objective < result.objective - subject.problem.tolerance(objective)


def _leaks(solution: SolutionFile) -> list[str]:
    """Weights that slipped through a big-M. A model with no binaries has none."""
    values = solution.values
    if not any("use_" in name for name in values):
        return []
    return [
        name
        for name, value in values.items()
        if WEIGHT.match(name)
        and abs(value) > _LEAK
        and values.get(name.replace("weight_", "use_", 1), 0.0) < 0.5
    ]


def load_solution(model: pyo.ConcreteModel, meanings: Meanings, solution: SolutionFile) -> None:
    """Set every variable from the file. Those that only solvers or cuts add are passed over."""
    variables = {e.name: v for v, e in entries_of(model, meanings).items() if v.ctype is pyo.Var}
    unknown = [name for name in solution.values if name not in variables]
    foreign = [name for name in unknown if solution.values[name] and WEIGHT.match(name)]
    if foreign or len(unknown) == len(solution.values) > 0:
        raise InputError(
            f"{solution.path} sets {(foreign or unknown)[0]}, which this model does not have; "
            "give the data and flags that the model was exported with"
        )
    for name, variable in variables.items():
        variable.set_value(solution.values.get(name, 0.0), skip_validation=True)
