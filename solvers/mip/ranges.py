"""Refuse numbers that a solver would silently take for zero or for infinity."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from pessopt.arrays import Array
from pessopt.errors import InputError
from pessopt.solvers.mip.program import Program
from pessopt.solvers.mip.run import FEASIBILITY, BackEnd, allowed_gap

LARGEST = 1e15  # HiGHS rejects a coefficient from here on, and SCIP no longer sums it
INFINITE = 1e20  # every back end takes a bound from here on for no bound
FAR = 1e10  # some solvers do so from here on


def require_in_range(solver: BackEnd, program: Program) -> None:
    """A coefficient may be too small only if its whole term stays within the solver's tolerance.

    A column that has a unit is of order one, whatever its bounds.
    """
    reach = np.maximum(np.abs(program.lower), np.abs(program.upper))
    reach[program.measured] = np.minimum(reach[program.measured], 1.0)
    for sources, a, size, smallest in _coefficients(solver, program, reach):
        lost = (a > 0) & (a <= smallest)
        lost[lost] = a[lost] * size[lost] > FEASIBILITY
        if (wrong := np.flatnonzero(lost | ~(a < LARGEST))).size:
            raise InputError(
                f"{sources[wrong[0]].name} has a coefficient of {a[wrong[0]]:.3g} after scaling, "
                f"outside the range of {solver.name}, {smallest:.0e} to {LARGEST:.0e}; "
                "rescale its variables"
            )
    lower = np.concatenate([program.lower, program.row_lower])
    upper = np.concatenate([program.upper, program.row_upper])
    constants = [q.constant for q in program.quadratics] + [abs(program.objective.constant)]
    if not np.concatenate([lower, -upper, constants]).max() < INFINITE:
        raise _too_far(solver, INFINITE)
    sides = np.abs(np.concatenate([lower, upper]))
    cost = np.abs(np.array([*program.objective.linear.values()])).max(initial=0.0)
    lost = sides[sides <= solver.smallest].max(initial=0.0)
    if lost * cost > allowed_gap(0.0) and not program.measured.any():
        raise InputError(
            f"the model has a bound of {lost:.3g} beside a cost that makes it matter, and "
            f"{solver.name} takes it for zero; rescale its variables"
        )


def require_truly_unbounded(solver: BackEnd, program: Program) -> None:
    """A far bound is harmless unless the model seems unbounded without it."""
    constants = [q.constant for q in program.quadratics]
    ends = program.lower, program.upper, program.row_lower, program.row_upper, constants
    sizes = np.abs(np.concatenate(ends))
    if ((sizes >= FAR) & np.isfinite(sizes)).any():
        raise _too_far(solver, FAR)


def _coefficients(
    solver: BackEnd, program: Program, reach: Array
) -> Iterator[tuple[list[Any], Array, Array, float]]:
    """Batches of: each one's component, its size, its variables' reach, and the least allowed."""
    A, sources = program.A.tocoo(), [source for source, _ in program.row_sources]
    yield [sources[i] for i in A.row.tolist()], np.abs(A.data), reach[A.col], solver.smallest
    for q in *program.quadratics, program.objective:
        linear = product = solver.smallest
        if q is program.objective:
            linear = FEASIBILITY  # a cost below the tolerance on reduced costs moves no variable
            product **= 1 + all(i == j for i, j in q.products)  # squares are passed by their roots
        sizes = np.array([reach[i] and reach[j] and reach[i] * reach[j] for i, j in q.products])
        yield [q.source] * len(sizes), np.abs(np.array([*q.products.values()])), sizes, product
        a = np.abs(np.array([*q.linear.values()]))
        yield [q.source] * len(a), a, reach[list(q.linear)], linear


def _too_far(solver: BackEnd, size: float) -> InputError:
    return InputError(
        f"the model has a bound or constant of {size:.0e} or more, which {solver.name} may take "
        "for infinite; rescale its variables"
    )
