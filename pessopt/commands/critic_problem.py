"""From a log and the critic's flags to its problem."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from pessopt.commands.base import forwards
from pessopt.commands.reading import load_log
from pessopt.errors import require, require_choice
from pessopt.files import FilePath

if TYPE_CHECKING:
    from pessopt.policies.base import Policy
    from pessopt.problems.critic import CriticProblem


@forwards(load_log)
def critic_problem(
    log: Any,
    *,
    sparsity: int,
    corruption: float,
    ridge: float | None = None,
    alpha: float | Sequence[float] | None = None,
    l1: float | None = None,
    policy: FilePath | Policy = "uniform",
    preset: str = "calibrated",
    oracle: str = "srle2",
    **reading: Any,
) -> CriticProblem:
    """The pessimistic critic of a policy on a log, whose rewards are used as they are.

    Args:
        log: The log: an NPZ of arrays, or a table with a row for each step.
        sparsity: Most nonzero weights at each step.
        corruption: Upper bound on the share of poisoned episodes, below 0.5.
        ridge: The ridge λ of each step's regression (default: from `preset`).
        alpha: The ellipsoids' radius, or one for each step (default: from `preset`).
        l1: B, so that step h of 1…H has ℓ1 radius B·(H+1−h); inf for none (default: from `preset`).
        policy: The policy to judge: uniform, or a saved policy.
        preset: Where values left out come from: calibrated on the data, or paper.
        oracle: The estimator at each centre: srle2, srle1 or srle3.
    """
    from pessopt.learning import calibration
    from pessopt.logs.steps import Regressions
    from pessopt.policies.matching import rule_for

    require_choice("`preset`", preset, calibration.PRESETS)
    data = Regressions(load_log(log, **reading))
    rule = rule_for(policy, data.log)
    require(ridge is None or ridge >= 0, f"`ridge` is {ridge}; give a number, 0 or more")
    if preset == "paper":
        settings = calibration.theorem(data, oracle, sparsity, corruption, ridge, l1).settings
    else:
        settings = calibration.plain_settings(data, sparsity, corruption, ridge, l1)
    if alpha is not None:
        settings = calibration.with_radii(settings, alpha, data.horizon)
    elif preset != "paper":
        settings = calibration.calibrate_radii(data, rule, settings, seed=0)
    return data.critic(rule, settings)
