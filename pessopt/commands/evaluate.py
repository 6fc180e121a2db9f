"""`pessopt evaluate`."""

from __future__ import annotations

from collections.abc import Sequence
from numbers import Integral
from typing import TYPE_CHECKING

from pessopt.clock import Clock
from pessopt.commands.keywords import with_help_from
from pessopt.commands.reading import ReadingKeywords
from pessopt.errors import require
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
    policy: FilePath | Policy | Rule | Array,
    corruption: float,
    sparsity: int | None = None,
    reward_range: Sequence[float] | None = None,
    discount: float | None = None,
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
            (step, states) that returns probabilities, or an (A,), (H, A) or (N, H, A) array.
        corruption: Upper bound on the share of poisoned episodes, below 0.5.
        sparsity: Most nonzero weights in the value model's regression of the rewards (default: 30).
        reward_range: LO,HI of one step's honest reward (default: every logged loss is possible).
        discount: Value the returns discounted by this factor at each step.
        delta: The chance allowed for pessimistic_value to exceed the true value.
        seed: Seed of every random choice.
    """
    import numpy as np

    from pessopt.commands.learned import describe_value
    from pessopt.evaluation.lower_bound import lower_bound
    from pessopt.evaluation.study import study_log
    from pessopt.evaluation.trial import Trial, averaged_choices, judge
    from pessopt.logs.reading import read_log
    from pessopt.policies.matching import rules_for

    clock = Clock()
    require(0 < delta < 1, f"`delta` is {delta}; give a probability between 0 and 1")
    require(seed >= 0, f"`seed` is {seed}; give a whole number, 0 or more")
    require(
        sparsity is None or (isinstance(sparsity, Integral) and sparsity >= 1),
        f"`sparsity` is {sparsity}; give a whole number, 1 or more",
    )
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
    study = study_log(
        episodes, corruption, reward_range, discount=discount, sparsity=sparsity, seed=seed
    )
    everyone = np.ones(episodes.n_episodes, bool)
    trial = None
    if study.folds and isinstance(policy, np.ndarray | list | tuple) and np.ndim(policy) == 3:
        require(start is None, "`policy` covers only the logged states; drop `start`")
        by_row = np.asarray(policy, np.float64)[episodes.alive]
        trial = Trial(study, [(averaged_choices(study, by_row, pooled=False), everyone)])
    elif study.folds:
        trial = judge(study, [(rule, everyone) for rule in rules])
    output = describe_value(study, lower_bound(study, trial, delta), delta, clock.elapsed)
    for warning in output.warnings:
        logger.warning("%s", warning)
    return output
