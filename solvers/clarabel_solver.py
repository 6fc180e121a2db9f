"""Clarabel's set-up, shared by the native refit and the Pyomo back ends."""

from collections.abc import Sequence
from typing import Any

import clarabel

from pessopt.arrays import Array

LOOSE_TOLERANCE = 1e-7  # what "AlmostSolved" still meets


def clarabel_solver(
    P: Any,
    q: Array,
    A: Any,
    b: Array,
    cones: Sequence[object],
    *,
    tolerance: float,
    regularisation: float = 1e-8,
) -> Any:
    """A silent solver, on one thread, of min ½xᵀPx + q·x with b − Ax in the cones."""
    settings = clarabel.DefaultSettings()
    settings.verbose, settings.max_threads = False, 1
    settings.tol_gap_abs = settings.tol_gap_rel = settings.tol_feas = tolerance
    settings.reduced_tol_gap_abs = settings.reduced_tol_gap_rel = LOOSE_TOLERANCE
    settings.static_regularization_constant = regularisation
    settings.reduced_tol_feas = LOOSE_TOLERANCE
    return clarabel.DefaultSolver(P, q, A, b, cones, settings)
