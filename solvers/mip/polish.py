"""What is left once a model's discrete choices are made: a precise point, and its multipliers."""

import math
from dataclasses import replace

import numpy as np
import pyomo.environ as pyo
from scipy import sparse

from pessopt.arrays import Array
from pessopt.solvers.clarabel_solver import LOOSE_TOLERANCE
from pessopt.solvers.mip.cones import nonconvex_parts
from pessopt.solvers.mip.conic import Conic, settled
from pessopt.solvers.mip.expressions import Quadratic, matrix_of
from pessopt.solvers.mip.program import Program

# Newton's steps on the parts that are not convex. A solver's point is within about the root of its
# tolerance of the optimum, and each step leaves an error of about the square of its own length.
_STEPS = 1e-3, 1e-5
_LAST_STEP = 1e-6
_DIFFERENCE = 1e-6  # about the cube root of the machine's precision


def polished(program: Program, x: Array) -> Array | None:
    """The best point with the choices of x; if the program is not convex, the best one near x."""
    nonconvex = nonconvex_parts(program)
    if not (nonconvex or program.nonlinear):
        return Conic(program).complete(x).x
    point: Array | None = x
    for step in _STEPS:
        if point is None or (tangent := _linearised(program, nonconvex, point, step)) is None:
            return None
        point = Conic(tangent).complete(point).x
    return None if point is None else _refined(program, point)


def _refined(program: Program, x: Array) -> Array:
    """A last step, with every curve linearised and the move magnified: iterative refinement.

    An exact critic's optimum often lies on a tie, which must hold to more digits than Clarabel has.
    """
    tangent = _linearised(program, [*program.quadratics, program.objective], x, _LAST_STEP)
    if tangent is None or (bounds := settled(tangent, x)) is None:
        return x
    near = replace(tangent.relaxed(), lower=bounds[0], upper=bounds[1])
    near = near.substituted(x, np.full(len(x), _LAST_STEP))
    # Rows that oppose each other need some room between them, for an interior-point method.
    room = LOOSE_TOLERANCE * (near.row_lower < near.row_upper)
    magnified = replace(
        near,
        A=sparse.csr_array(near.A / _LAST_STEP),
        row_lower=near.row_lower / _LAST_STEP - room,
        row_upper=near.row_upper / _LAST_STEP + room,
        objective=near.objective.scaled(1 / _LAST_STEP),
    )
    move = Conic(magnified).relaxation().x
    return x if move is None else np.clip(x + _LAST_STEP * move, *bounds)


def fill_duals(model: pyo.Block, program: Program, x: Array) -> None:
    """Fill an imported `dual` suffix with the optimum's slope in each constraint's side."""
    suffix = model.component("dual")
    if not isinstance(suffix, pyo.Suffix) or not suffix.import_enabled():
        return
    suffix.clear_all_values()
    tangent = _linearised(program, nonconvex_parts(program), x, _STEPS[0])
    if tangent is None or (found := Conic(tangent).multipliers(x)) is None:
        return
    sources = tangent.row_sources + [(q.source, q.factor) for q in tangent.quadratics]
    for (source, factor), slope in zip(sources, np.concatenate(found).tolist(), strict=True):
        if source is not None:
            suffix[source] = suffix.get(source, 0.0) + slope * factor / program.factor


def _linearised(program: Program, parts: list[Quadratic], x: Array, step: float) -> Program | None:
    """Tangents at x in place of these parts and the nonlinear ones, whose columns stay near x."""
    curved = np.zeros(len(x), bool)
    curved[[j for q in parts for pair in q.products for j in pair]] = True
    curved[[j for part in program.nonlinear for j in part.columns.values()]] = True
    if np.isnan(x[curved]).any():
        return None
    x, room = np.nan_to_num(x), np.where(curved, step, math.inf)
    try:
        equations = _tangent_equations(program, x)
    except (ValueError, ArithmeticError):  # at the edge of a function's domain
        return None
    goal = program.objective
    rows = [_tangent(q, x) for q in parts if q is not goal] + equations
    A = matrix_of([row.linear for row in rows], len(x))
    sides = -np.array([row.constant for row in rows])
    is_equation = np.arange(len(rows)) >= len(rows) - len(equations)
    return replace(
        program.with_rows(A, np.where(is_equation, sides, -math.inf), sides),
        lower=np.maximum(program.lower, x - room),
        upper=np.minimum(program.upper, x + room),
        row_sources=program.row_sources + [(row.source, row.factor) for row in rows],
        quadratics=[q for q in program.quadratics if q not in parts],
        nonlinear=[],
        objective=_tangent(goal, x) if goal in parts else goal,
    )


def _tangent(q: Quadratic, x: Array) -> Quadratic:
    slopes = q.gradient(x)
    return replace(q, products={}, linear=slopes, constant=q(x) - Quadratic({}, slopes)(x))


def _tangent_equations(program: Program, x: Array) -> list[Quadratic]:
    """By central differences."""
    rows, own = [], x * program.units
    for part, value in zip(program.nonlinear, program.equations(x.tolist()), strict=True):
        slopes = {part.result: -1.0}
        for j in part.columns.values():
            move = _DIFFERENCE * program.units[j] * (np.arange(len(x)) == j)
            change = part((own + move).tolist()) - part((own - move).tolist())
            slopes[j] = change / (2 * _DIFFERENCE * program.units[part.result])
        rows.append(Quadratic({}, slopes, value - Quadratic({}, slopes)(x)))
    return rows
