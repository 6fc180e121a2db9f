"""Models that a user has changed: solved, refitted and checked with the changes in place."""

import math
from dataclasses import dataclass, replace
from typing import Any, Generic

import numpy as np
import pyomo.environ as pyo

from pessopt.clock import Clock, stoppable
from pessopt.errors import require
from pessopt.models.built import Built
from pessopt.models.scaling import set_unit
from pessopt.problems.result import Point, Problem, Result
from pessopt.solvers.certify import certify
from pessopt.solvers.mip.compiling import compile_model, objective_of
from pessopt.solvers.mip.proof import prove, require_mip
from pessopt.solvers.mip.solve import polish
from pessopt.solvers.options import Options

TOLERANCE = 1e-6  # on the model's own constraints, and relative to an objective of the user's


@dataclass(frozen=True)
class _Assignment(Generic[Point]):
    point: Point
    objective: float  # the model's, signed to be minimised
    feasible: bool


@dataclass(frozen=True)
class _Adapted(Generic[Point]):
    problem: Problem[Point]
    unit: float | None  # the typical size of a new objective

    def objective(self, assignment: _Assignment[Point]) -> float:
        return assignment.objective

    def violation(self, assignment: _Assignment[Point]) -> str | None:
        if not assignment.feasible:
            return "it breaks one of the model's constraints"
        return self.problem.violation(assignment.point)

    def tolerance(self, objective: float) -> float:
        if self.unit is None:
            return self.problem.tolerance(objective)
        return TOLERANCE * max(abs(objective), self.unit)


@stoppable()
def solve_adapted(
    built: Built[Point], problem: Problem[Point], options: Options, *, new_objective: bool
) -> Result[Point]:
    """The result's objective and bounds are the model's, from above if it maximises."""
    require(
        not options.native,
        f"`solver={options.solver!r}` cannot see a model's constraints; use scip, highs or ortools",
    )
    require_mip(options)
    require(
        not new_objective or built.ceiling == math.inf,
        "this formulation's big-Ms hold only for the original objective; build the model with the "
        "default `formulation`",
    )
    clock, goal, unit = Clock(options.time_limit), objective_of(built.model), None
    if new_objective:
        costs = compile_model(built.model).objective
        unit = max(map(abs, [*costs.linear.values(), *costs.products.values()]), default=1.0)
        set_unit(goal, unit)

    def read(solved: pyo.ConcreteModel) -> _Assignment[Point]:
        polish(solved)
        point: Any = built.read(solved)
        # Reading may mend rounding, so the model is judged at the weights that are returned.
        for vector, weights in zip(built.vectors, np.atleast_2d(point.weights), strict=True):
            vector.x.set_values({j: float(weights[j]) for j in vector.J}, skip_validation=True)
        program = compile_model(solved)
        feasible = program.violation(program.values()) <= TOLERANCE
        return _Assignment(point, goal.sense * float(pyo.value(goal)), feasible)

    adapted, lowest = _Adapted(problem, unit), -math.inf if new_objective else built.lowest
    model = Built(
        built.model, read, built.vectors, built.formulation, built.presolved, lowest=lowest
    )
    claim = prove(model, adapted, options, clock)
    if built.ceiling < (math.inf if claim.infeasible else claim.bound or -math.inf):
        message = (
            f"this formulation's big-Ms hold only for fits that cost at most {built.ceiling:.7g}, "
            "and the constraints allow none; build the model with the default `formulation`"
        )
        claim = replace(claim, bound=built.ceiling, infeasible=False, message=message)
    elif claim.infeasible:
        claim = replace(claim, bound=None, message="no point meets the model's constraints")
    result = vars(certify(adapted, claim, clock))
    signed = {
        key: goal.sense * result[key]
        for key in ("objective", "bound", "root_bound")
        if result[key] is not None
    }
    return Result(**result | signed | {"point": result["point"] and result["point"].point})
