"""Models that a user has added to: solved, refitted and checked with the additions in place."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Generic

import pyomo.environ as pyo
from pyomo.util.infeasible import find_infeasible_bounds, find_infeasible_constraints

from pessopt.clock import Clock
from pessopt.errors import require
from pessopt.problems.result import Point, Problem, Result
from pessopt.solvers.certify import Claim, certify
from pessopt.solvers.mip.program import Unsupported, compile_model, objective_of
from pessopt.solvers.mip.proof import prove
from pessopt.solvers.mip.solve import polish
from pessopt.solvers.options import Options

TOLERANCE = 1e-6  # on the model's own constraints, the added ones among them


@dataclass(frozen=True)
class _Assignment(Generic[Point]):
    point: Point
    objective: float  # the model's: its constraints may decide which rows are trimmed
    feasible: bool


@dataclass(frozen=True)
class _Adapted(Generic[Point]):
    problem: Problem[Point]

    def objective(self, assignment: _Assignment[Point]) -> float:
        return assignment.objective

    def violation(self, assignment: _Assignment[Point]) -> str | None:
        if not assignment.feasible:
            return "it breaks one of the model's constraints"
        return self.problem.violation(assignment.point)

    def tolerance(self, objective: float) -> float:
        return self.problem.tolerance(objective)


def solve_adapted(
    model: pyo.ConcreteModel,
    problem: Problem[Point],
    read: Callable[[pyo.ConcreteModel], Point],
    options: Options,
    *,
    floor: float = -math.inf,
    ceiling: float = math.inf,
) -> Result[Point]:
    """No objective is below `floor`. The model's bounds may exclude points above `ceiling`."""
    require(
        not options.native,
        f"solver={options.solver!r} cannot see a model's constraints; use scip, highs or ortools",
    )

    def assignment(solved: pyo.ConcreteModel) -> _Assignment[Point]:
        polish(solved, solved.unit)
        return _Assignment(read(solved), float(pyo.value(objective_of(solved))), _holds(solved))

    clock, adapted = Clock(options.time_limit), _Adapted(problem)
    claim: Claim[_Assignment[Point]] = prove(
        model, adapted, assignment, options, clock, warm_start=True, floor=floor
    )
    if ceiling < (math.inf if claim.infeasible else claim.bound or -math.inf):
        message = (
            f"this formulation's big-Ms hold only for fits that cost at most {ceiling:.7g}, and "
            "the constraints allow none; build the model with the default formulation"
        )
        claim = replace(claim, bound=ceiling, infeasible=False, message=message)
    elif claim.infeasible:
        claim = replace(claim, bound=None, message="no point meets the model's constraints")
    result = certify(adapted, claim, clock)
    return Result(**{**vars(result), "point": None if result.point is None else result.point.point})


def _holds(model: pyo.ConcreteModel) -> bool:
    try:
        program = compile_model(model)
    except Unsupported:
        searches = find_infeasible_constraints, find_infeasible_bounds
        return not any(any(search(model, tol=TOLERANCE)) for search in searches)
    return program.violation(program.values()) <= TOLERANCE
