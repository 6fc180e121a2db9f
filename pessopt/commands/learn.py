"""`pessopt learn`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

from pessopt.choices import (
    Algorithm,
    BonusName,
    Coupling,
    FormulationName,
    OracleName,
    PresetName,
    RelaxationName,
    SolverName,
)
from pessopt.clock import Clock, stoppable
from pessopt.commands.keywords import with_help_from
from pessopt.commands.reading import ReadingKeywords
from pessopt.commands.solving import SolverKeywords
from pessopt.files import FilePath, check_outputs, write_text
from pessopt.progress import logger

if TYPE_CHECKING:
    from pandas import DataFrame

    from pessopt.arrays import Array
    from pessopt.commands.learned import LearnOutput
    from pessopt.logs.encoders import FeatureFunction
    from pessopt.logs.log import Log
    from pessopt.models.formulations import Formulation
    from pessopt.solvers.oracles import Oracle


@with_help_from(SolverKeywords, ReadingKeywords)
def learn(
    log: FilePath | DataFrame | Log,
    *,
    corruption: float,
    sparsity: int | None = None,
    out: FilePath | None = None,
    report: FilePath | None = None,
    reward_range: Sequence[float] | None = None,
    discount: float | None = None,
    delta: float = 0.05,
    algorithm: Algorithm = "actor-critic",
    oracle: OracleName | Oracle = "srle2",
    preset: PresetName = "calibrated",
    screen: bool = True,
    ridge: float | None = None,
    alpha: float | Sequence[float] | None = None,
    l1: float | None = None,
    iterations: int | None = None,
    step_size: float | None = None,
    mixture: bool = False,
    coupling: Coupling | None = None,
    relaxation: RelaxationName | None = None,
    bonus: Literal["none"] | BonusName = "none",
    solver: SolverName = "auto",
    formulation: FormulationName | Formulation | None = None,
    warm_start: bool | None = None,
    solver_options: Mapping[str, Any] | None = None,
    solver_log: FilePath | None = None,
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
) -> LearnOutput:
    """Learn a policy from a log in which some episodes may be poisoned.

    Only the log and `corruption` are needed. Rewards are scaled to a range of width 1, and `ridge`,
    `alpha`, `l1` and `step_size` act on that scale. Values are reported in the log's own units.

    The default critic fits a sparse advantage on a dictionary of terms. These ask instead for the
    paper's critic, on the log's own features: `preset='paper'`, `screen=False`, `algorithm='lsvi'`,
    `mixture`, `coupling`, `relaxation`, `l1`, `formulation`, another `oracle`, or a `solver` that
    proves.

    Args:
        corruption: Upper bound on the share of poisoned episodes, below 0.5.
        sparsity: Most nonzero weights at each step (default: as many as the log supports).
        out: Save the policy to this JSON file.
        report: Write a self-contained HTML report to this file.
        reward_range: LO,HI of one step's honest reward (default: every logged loss is possible).
        discount: Learn a stationary policy for returns discounted by this factor at each step.
        delta: The chance allowed for pessimistic_value to exceed the true value.
        algorithm: actor-critic or lsvi.
        oracle: The regression at each step: srle2, srle1 or srle3.
        preset: Where values left out come from: calibrated on the data, or paper.
        screen: Remove suspect episodes once; `screen=False` trims each regression, as in the paper.
        ridge: The ridge λ (default: from `preset`).
        alpha: The critic's radius, or one for each step (default: from `preset`).
        l1: B, so that step h of 1…H has ℓ1 radius B·(H+1−h) (default: from `preset`).
        iterations: Policies that the critic judges, the first included (default: from `preset`).
        step_size: A constant actor step η (default: scaled to the advantages).
        mixture: Return the paper's mixture of all iterates instead of the best one.
        coupling: The critic's coupling: anchored (the default) or exact.
        relaxation: Use this relaxed critic, as named by `compare`, instead of the ℓ0 one.
        bonus: LSVI's bonus: none, sparse or tight.
    """
    from pessopt.commands.learned import describe
    from pessopt.evaluation.study import study_log
    from pessopt.learning.learning import learn_policy
    from pessopt.learning.recipe import Recipe
    from pessopt.logs.reading import read_log
    from pessopt.solvers.options import Options

    options = Options(
        solver=solver,
        formulation=formulation,
        time_limit=time_limit,
        memory_limit=memory_limit,
        seed=seed,
        threads=threads,
        oracle=oracle,
        warm_start=warm_start,
        solver_options=solver_options,
        solver_log=solver_log,
    ).as_given()
    recipe = Recipe(
        sparsity=sparsity,
        discount=discount,
        delta=delta,
        algorithm=algorithm,
        preset=preset,
        screen=screen,
        ridge=ridge,
        alpha=alpha,
        l1=l1,
        iterations=iterations,
        step_size=step_size,
        mixture=mixture,
        coupling=coupling,
        relaxation=relaxation,
        bonus=bonus,
        options=options,
    )
    check_outputs({"`out`": out, "`report`": report, "`solver_log`": solver_log}, [log, start])
    clock = Clock(options.time_limit)
    episodes = read_log(
        log,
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
    with stoppable():
        study = study_log(
            episodes, corruption, reward_range, discount=discount, seed=seed, clock=clock
        )
        learned = learn_policy(study, recipe, clock)
    output = describe(study, learned, clock.elapsed)
    for warning in output.warnings:
        logger.warning("%s", warning)
    if out is not None and output.policy is not None:
        output.policy.save(out)
    if report is not None and output.policy is not None:
        from pessopt.report.page import render

        write_text(report, render(output, study, learned))
    return output
