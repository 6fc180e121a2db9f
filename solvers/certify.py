"""The one routine that refits and verifies every back end's answer."""

from collections.abc import Callable
from dataclasses import dataclass
from math import isfinite
from typing import Generic

from pessopt.clock import Clock
from pessopt.problems.result import Point, Problem, Result, Status


@dataclass(frozen=True)
class Claim(Generic[Point]):
    """What a back end says, before anyone has checked it."""

    solver: str
    point: Point | None = None
    bound: float | None = None  # a valid lower bound; heuristics give none
    infeasible: bool = False  # proved to have no point
    nodes: int | None = None
    interrupted: bool = False  # by Ctrl-C, so callers that loop should stop too
    message: str = ""
    formulation: str | None = None
    presolved: bool | None = None
    root_bound: float | None = None
    precise: bool = False  # a refit would add no digits to the point
    alternatives: tuple[Point, ...] = ()  # the best distinct supports, where several were asked for


def certify(
    problem: Problem[Point],
    claim: Claim[Point],
    clock: Clock,
    refit: Callable[[Point], Point | None] | None = None,
) -> Result[Point]:
    """Refit the claimed point, check it, score it, and decide the status from those alone."""
    points = [] if claim.point is None else [claim.point]
    if refit and points and not claim.precise and (refitted := refit(points[0])) is not None:
        points.insert(0, refitted)
    scored = [(problem.objective(p), p) for p in points if problem.violation(p) is None]
    scored = [(value, p) for value, p in scored if isfinite(value)]
    bound = claim.bound if claim.bound is not None and isfinite(claim.bound) else None
    message = claim.message
    status: Status
    objective = point = None
    if scored:
        # The refit comes first and wins near-ties, which a solver earns only by its tolerances.
        objective, point = scored[0]
        if scored[-1][0] < objective - problem.tolerance(objective) / 2:
            objective, point = scored[-1]
        tolerance = problem.tolerance(objective)
        if bound is not None and bound > objective + tolerance:
            bound, message = None, f"{claim.solver}'s bound exceeds a checked point; dropped it"
        status = "optimal" if bound is not None and objective - bound <= tolerance else "feasible"
        bound = None if bound is None else min(bound, objective)
        if status == "feasible" and bound is not None and not message:
            cause = "was stopped by Ctrl-C" if claim.interrupted else "ended"
            message = (
                f"best point found: {claim.solver} {cause} with a gap of {objective - bound:.2g}"
                + ("" if claim.interrupted else "; another `solver` may close it")
            )
    elif points:
        status = "unknown"
        message = f"{claim.solver}'s point failed the check: {problem.violation(points[0])}"
    else:
        status = "infeasible" if claim.infeasible else "unknown"
    return Result(
        status=status,
        point=point,
        objective=objective,
        bound=bound,
        seconds=clock.elapsed,
        solver=claim.solver,
        nodes=claim.nodes,
        interrupted=claim.interrupted,
        message=message,
        formulation=claim.formulation,
        presolved=claim.presolved,
        root_bound=claim.root_bound,
        alternatives=tuple(
            (problem.objective(p), p) for p in claim.alternatives if problem.violation(p) is None
        ),
    )
