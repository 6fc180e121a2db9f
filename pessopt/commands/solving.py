"""The flags that choose a back end."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from pessopt.commands.base import keywords_of

if TYPE_CHECKING:
    from pessopt.solvers.options import Options


def solver_options(
    *,
    solver: str = "auto",
    formulation: str | None = None,
    time_limit: float | None = None,
    seed: int = 0,
    threads: int | None = None,
) -> Options:
    """How to solve.

    Args:
        solver: auto, search, heuristic, scip, highs, ortools, or any installed Pyomo solver.
        formulation: The Pyomo formulation that a MIP back end solves.
        time_limit: Seconds before the best point so far is returned. Compilation is not counted.
        seed: Seed of every random choice.
        threads: Cores for the native search (default: all). The answer does not depend on it.
    """
    from pessopt.solvers.options import Options

    return Options(solver, formulation, time_limit, seed, threads=threads)


def options_of(keywords: dict[str, Any], oracle: str | None = None) -> Options:
    """Remove the solver's flags from `keywords`. Its oracle stays, as the problem reads it too."""
    options = solver_options(**keywords_of(solver_options, keywords))
    return replace(options, oracle=oracle or keywords.get("oracle", "srle2"))
