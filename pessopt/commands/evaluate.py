"""`pessopt evaluate`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from pessopt.clock import Clock
from pessopt.commands.base import forwards
from pessopt.commands.reading import load_log
from pessopt.commands.solving import solver_options
from pessopt.files import FilePath
from pessopt.progress import logger

if TYPE_CHECKING:
    from pessopt.commands.learned import ValueOutput
    from pessopt.logs.steps import Rule
    from pessopt.policies.base import Policy


@forwards(load_log)
def evaluate(
    log: Any,
    *,
    policy: FilePath | Policy | Rule,
    corruption: float,
    sparsity: int | None = None,
    reward_range: Sequence[float] | None = None,
    delta: float = 0.05,
    seed: int = 0,
    **reading: Any,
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
    from pessopt.policies.matching import rules_for

    clock, options = Clock(), solver_options(seed=seed)
    recipe = Recipe(corruption, sparsity, reward_range, delta)
    episodes = load_log(log, **reading)
    rules = rules_for(policy, episodes)
    study = study_log(episodes, recipe, options.seed)
    bound = judge(study, rules, delta, options.seed)
    output = ValueOutput(**value_fields(study, bound, delta), seconds=clock.elapsed)
    for warning in output.warnings:
        logger.warning("%s", warning)
    return output
