"""The keywords that choose a back end."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, TypedDict

from pessopt.choices import FormulationName, SolverName
from pessopt.files import FilePath

if TYPE_CHECKING:
    from pessopt.models.formulations import Formulation


class SolverKeywords(TypedDict, total=False):
    """How to solve: the fields of `Options` that several commands share.

    Args:
        solver: auto (the default), search, heuristic, scip, highs, ortools, or any installed Pyomo
            solver.
        formulation: The Pyomo formulation that a MIP back end solves: presolved (the default),
            big-m, tight, sos1, indicator, perspective, hull, conic, sdp, rank-one or enumerated.
        time_limit: Seconds before the best point so far is returned. Compilation is not counted.
        memory_limit: Gigabytes that a native search may hold in open nodes (default: 1).
        seed: Seed of every random choice (default: 0).
        threads: Cores for the native search (default: all). The answer does not depend on it.
        warm_start: Whether a MIP back end starts from pessopt's best point (default: only in the
            presolved formulation). If off, that point is not used as a fallback either.
        solver_options: A MIP back end's own parameters, by its own names.
        solver_log: A file to which a MIP back end's log is added.
    """

    solver: SolverName
    formulation: FormulationName | Formulation | None
    time_limit: float | None
    memory_limit: float
    seed: int
    threads: int | None
    warm_start: bool | None
    solver_options: Mapping[str, Any] | None
    solver_log: FilePath | None
