"""`pessopt critic`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from pessopt.choices import (
    Coupling,
    FormulationName,
    OracleName,
    PresetName,
    SolverName,
)
from pessopt.commands.critic_problem import critic_problem
from pessopt.commands.inspection import CriticOutput, inspect_critic
from pessopt.commands.keywords import with_help_from
from pessopt.commands.solving import SolverKeywords
from pessopt.files import FilePath

if TYPE_CHECKING:
    from pandas import DataFrame

    from pessopt.arrays import Array
    from pessopt.logs.encoders import FeatureFunction
    from pessopt.logs.log import Log
    from pessopt.policies.base import Policy
    from pessopt.solvers.oracles import Oracle


@with_help_from(critic_problem, SolverKeywords)
def critic(
    log: FilePath | DataFrame | Log,
    *,
    sparsity: int,
    corruption: float,
    ridge: float | None = None,
    alpha: float | Sequence[float] | None = None,
    l1: float | None = None,
    policy: FilePath | Policy | Array = "uniform",
    preset: PresetName = "calibrated",
    oracle: OracleName | Oracle = "srle2",
    coupling: Coupling | None = None,
    solver: SolverName = "auto",
    formulation: FormulationName | None = None,
    time_limit: float | None = None,
    memory_limit: float = 1.0,
    seed: int = 0,
    threads: int | None = None,
    episode: str | None = None,
    step: str | None = None,
    action: str | None = None,
    reward: str | None = None,
    cost: str | None = None,
    propensity: str | None = None,
    horizon: int | None = None,
    start: FilePath | DataFrame | Array | None = None,
    drop: Sequence[str] = (),
    drop_incomplete: bool = False,
    categories: Sequence[str] = (),
    features: FeatureFunction | None = None,
) -> CriticOutput:
    """Find a policy's most pessimistic sparse critic, and show it step by step.

    Args:
        coupling: exact lets each regression answer to the next step's weights; anchored freezes
            its features and trimmed episodes. The default is exact where that is quick.
    """
    from pessopt.clock import Clock
    from pessopt.solvers.critic import solve_critic
    from pessopt.solvers.options import Options

    options = Options(
        solver=solver,
        formulation=formulation,
        time_limit=time_limit,
        memory_limit=memory_limit,
        seed=seed,
        threads=threads,
        oracle=oracle,
    )
    problem = critic_problem(
        log,
        sparsity=sparsity,
        corruption=corruption,
        ridge=ridge,
        alpha=alpha,
        l1=l1,
        policy=policy,
        preset=preset,
        oracle=oracle,
        episode=episode,
        step=step,
        action=action,
        reward=reward,
        cost=cost,
        propensity=propensity,
        horizon=horizon,
        start=start,
        drop=drop,
        drop_incomplete=drop_incomplete,
        categories=categories,
        features=features,
    )
    clock = Clock(options.time_limit)
    solution = solve_critic(problem, options, coupling)
    stopped = solution.result.interrupted or clock.expired
    if solution.coupling != "exact" or solution.anchored or not options.estimator.exact or stopped:
        return inspect_critic(problem, solution)
    remaining = None if options.time_limit is None else clock.remaining
    native = replace(options, solver="auto", formulation=None, time_limit=remaining)
    frozen = solve_critic(problem, native, "anchored")
    solution = replace(solution, anchored=frozen.anchored)
    return inspect_critic(problem, solution, frozen.result.objective)
