"""`pessopt critic`."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from pessopt.commands.base import forwards
from pessopt.commands.critic_problem import critic_problem
from pessopt.commands.inspection import CriticOutput, inspect_critic
from pessopt.commands.solving import options_of, solver_options
from pessopt.files import FilePath

if TYPE_CHECKING:
    from pandas import DataFrame

    from pessopt.logs.log import Log


@forwards(critic_problem, solver_options)
def critic(
    log: FilePath | Log | DataFrame,
    *,
    coupling: str | None = None,
    **keywords: Any,
) -> CriticOutput:
    """Find a policy's most pessimistic sparse critic, and show it step by step.

    Args:
        log: The logged episodes: a table, or an NPZ file of arrays.
        coupling: exact lets each regression answer to the next step's weights; anchored freezes
            its features and trimmed episodes. The default is exact where that is quick.
    """
    from pessopt.clock import Clock
    from pessopt.solvers.critic import solve_critic

    oracle = keywords.get("oracle", "srle2")
    options = options_of(keywords, oracle)
    problem = critic_problem(log, **keywords)
    clock = Clock(options.time_limit)
    solution = solve_critic(problem, options, coupling)
    stopped = solution.result.interrupted or clock.expired
    if solution.coupling != "exact" or solution.anchored or oracle != "srle2" or stopped:
        return inspect_critic(problem, solution)
    remaining = None if options.time_limit is None else clock.remaining
    native = replace(options, solver="auto", formulation=None, time_limit=remaining)
    frozen = solve_critic(problem, native, "anchored")
    solution = replace(solution, anchored=frozen.anchored)
    return inspect_critic(problem, solution, frozen.result.objective)
