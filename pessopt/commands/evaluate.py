"""`pessopt evaluate`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from pessopt.clock import Clock
from pessopt.commands.keywords import with_help_from
from pessopt.commands.reading import ReadingKeywords
from pessopt.files import FilePath
from pessopt.progress import logger

if TYPE_CHECKING:
    from pandas import DataFrame

    from pessopt.arrays import Array
    from pessopt.commands.learned import ValueOutput
    from pessopt.logs.encoders import FeatureFunction
    from pessopt.logs.log import Log
    from pessopt.logs.steps import Rule
    from pessopt.policies.base import Policy


@with_help_from(ReadingKeywords)
def evaluate(
    log: FilePath | DataFrame | Log,
    *,
    policy: FilePath | Policy | Rule,
    corruption: float,
    sparsity: int | None = None,
    reward_range: Sequence[float] | None = None,
    delta: float = 0.05,
    seed: int = 0,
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
) -> ValueOutput:
    """Give the pessimistic value of a policy on a log.

    The bound assumes that the policy was not fitted to this log. For one that was, use the value
    that `learn` reported.

    Args:
        policy: A saved policy, uniform, or always:ACTION. In Python, also a function of
            (step, states) that returns probabilities.
        corruption: Upper bound on the share of poisoned episodes, below 0.5.
        sparsity: Most nonzero weights in the model of the values (default: by cross-validation).
        reward_range: LO,HI of one step's honest reward (default: estimated from the log).
        delta: The chance allowed for pessimistic_value to exceed the true value.
        seed: Seed of every random choice.
    """
    from pessopt.commands.learned import ValueOutput, value_fields
    from pessopt.learning.cross_fitting import judge
    from pessopt.learning.recipe import Recipe
    from pessopt.learning.study import study_log
    from pessopt.logs.reading import read_log
    from pessopt.policies.matching import rules_for
    from pessopt.solvers.options import Options

    clock, options = Clock(), Options(seed=seed)
    recipe = Recipe(corruption, sparsity, reward_range, delta)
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
    rules = rules_for(policy, episodes)
    study = study_log(episodes, recipe, options.seed)
    bound = judge(study, rules, delta, options.seed)
    output = ValueOutput(**value_fields(study, bound, delta), seconds=clock.elapsed)
    for warning in output.warnings:
        logger.warning("%s", warning)
    return output
