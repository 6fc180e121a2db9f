"""`pessopt critic`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from pessopt.choices import Coupling, FormulationName, OracleName, PresetName, SolverName
from pessopt.clock import Clock, stoppable
from pessopt.commands.critic_problem import critic_problem
from pessopt.commands.inspection import CriticOutput, inspect_critic
from pessopt.commands.keywords import with_help_from
from pessopt.commands.solving import SolverKeywords
from pessopt.files import FilePath, check_outputs

if TYPE_CHECKING:
    from pandas import DataFrame

    from pessopt.arrays import Array
    from pessopt.logs.encoders import FeatureFunction
    from pessopt.logs.log import Log
    from pessopt.models.formulations import Formulation
    from pessopt.policies.base import Policy
    from pessopt.problems.critic import CriticProblem
    from pessopt.solvers.options import Options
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
    pooled: bool = False,
    discount: float | None = None,
    oracle: OracleName | Oracle = "srle2",
    coupling: Coupling | None = None,
    best: int = 1,
    solver: SolverName = "auto",
    formulation: FormulationName | Formulation | None = None,
    time_limit: float | None = None,
    memory_limit: float = 1.0,
    seed: int = 0,
    threads: int | None = None,
    warm_start: bool | None = None,
    solver_options: Mapping[str, Any] | None = None,
    solver_log: FilePath | None = None,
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
            its features and trimmed episodes. The default is exact if that is quickly proved.
        best: Also list this many of the best choices of supports, as `alternatives`.
    """
    from pessopt.solvers.options import Options

    options = Options(
        solver=solver,
        formulation=formulation,
        time_limit=time_limit,
        memory_limit=memory_limit,
        seed=seed,
        threads=threads,
        oracle=oracle,
        best=best,
        warm_start=warm_start,
        solver_options=solver_options,
        solver_log=solver_log,
    ).as_given()
    check_outputs({"`solver_log`": solver_log}, [log, policy, start])
    problem = critic_problem(
        log,
        sparsity=sparsity,
        corruption=corruption,
        ridge=ridge,
        alpha=alpha,
        l1=l1,
        policy=policy,
        preset=preset,
        pooled=pooled,
        discount=discount,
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
    return _solved(problem, options, coupling)


@stoppable()
def _solved(problem: CriticProblem, options: Options, coupling: str | None) -> CriticOutput:
    """Also price the constraints, and set the anchored critic beside an exact one."""
    from pessopt.solvers.critic import solve_anchored, solve_critic
    from pessopt.solvers.critic.anchored.freeze import freeze
    from pessopt.solvers.critic.budget import within
    from pessopt.solvers.critic.coupling import oracle_options
    from pessopt.solvers.critic.prices import prices

    clock = Clock(options.time_limit)
    solution = solve_critic(problem, options, coupling)
    point, priced, anchored_value = solution.result.point, None, None
    if point is not None and options.estimator.exact and not clock.expired:
        priced = prices(problem, point, solution.anchored)
        if solution.anchored is None:
            from pessopt.solvers.critic.exact.solve import frozen_optimum

            native = replace(oracle_options(within(options, clock)), solver="auto", best=1)
            anchored = freeze(problem, native).anchored
            solution = replace(solution, anchored=anchored)
            anchored_value = frozen_optimum(anchored, clock)
            if anchored_value is None:
                anchored_value = solve_anchored(anchored, native).objective
    stood_in = coupling is None and solution.coupling == "anchored"
    message, found = solution.result.message, len(solution.result.alternatives)
    if options.best > 1 and found < options.best and not message:
        message = f"the ellipsoids reach only {found} of the choices of supports"
    return replace(
        inspect_critic(problem, solution, priced),
        message=message,
        approximate=stood_in and problem.successor(0) is not None,
        anchored_value=anchored_value,
    )
