"""From a log and the critic's flags to its problem."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Required, Unpack

from pessopt.choices import OracleName, PresetName
from pessopt.commands.keywords import with_help_from
from pessopt.commands.reading import ReadingKeywords
from pessopt.errors import require, require_choice
from pessopt.files import FilePath

if TYPE_CHECKING:
    from pandas import DataFrame

    from pessopt.arrays import Array
    from pessopt.logs.log import Log
    from pessopt.policies.base import Policy
    from pessopt.problems.critic import CriticProblem
    from pessopt.solvers.oracles import Oracle


class CriticKeywords(ReadingKeywords, total=False):
    """The keywords of `critic_problem`."""

    sparsity: Required[int]
    corruption: Required[float]
    ridge: float | None
    alpha: float | Sequence[float] | None
    l1: float | None
    policy: FilePath | Policy | Array
    preset: PresetName
    oracle: OracleName | Oracle
    pooled: bool
    discount: float | None


@with_help_from(ReadingKeywords)
def critic_problem(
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
    pooled: bool = False,
    discount: float | None = None,
    **reading: Unpack[ReadingKeywords],
) -> CriticProblem:
    """The pessimistic critic of a policy on a log, whose rewards are used as they are.

    Args:
        sparsity: Most nonzero weights at each step.
        corruption: Upper bound on the share of poisoned episodes, below 0.5.
        ridge: The ridge λ of each step's regression (default: from `preset`).
        alpha: The ellipsoids' radius, or one for each step (default: from `preset`).
        l1: B, so that step h of 1…H has ℓ1 radius B·(H+1−h); inf for none (default: from `preset`).
        policy: The policy to judge: uniform (the default), always:ACTION, or a saved policy. In
            Python, also probabilities of shape (A,), (H, A) or (N, H, A).
        preset: Where values left out come from: calibrated on the data (the default), or paper.
        oracle: The estimator at each centre: srle2 (the default), srle1 or srle3.
        pooled: Fit every step on the transitions of all steps, for dynamics that do not change.
        discount: Judge the policy's first step for ever, with this discount, by one pooled critic.
    """
    from pessopt.learning import calibration
    from pessopt.logs.reading import read_log
    from pessopt.logs.steps import Regressions
    from pessopt.policies.matching import rule_for

    require_choice("`preset`", preset, calibration.PRESETS)
    require(ridge is None or ridge >= 0, f"`ridge` is {ridge}; give a number, 0 or more")
    episodes = read_log(log, **reading)
    rule = rule_for(policy, episodes)
    if pooled or discount is not None:
        from pessopt.learning.pooling import PooledRegressions, pooled_critic

        require(preset != "paper", "the paper's theorems set no pooled critic; drop `preset`")
        transitions = PooledRegressions(episodes, discount)
        return pooled_critic(transitions, rule, sparsity, corruption, ridge, alpha, l1)
    data = Regressions(episodes)
    if preset == "paper":
        settings = calibration.theorem(data, oracle, sparsity, corruption, ridge, l1).settings
    else:
        settings = calibration.plain_settings(data, sparsity, corruption, ridge, l1)
    if alpha is not None:
        settings = calibration.with_radii(settings, alpha, data.horizon)
    elif preset != "paper":
        settings = calibration.calibrate_radii(data, rule, settings, seed=0)
    return data.critic(rule, settings)
