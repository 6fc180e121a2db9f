"""The settings that the first paper's theorems name, with every hidden constant set to 1."""

import math
from dataclasses import dataclass

from pessopt.errors import require
from pessopt.logs.steps import CriticSettings
from pessopt.problems.regression import poisoned_count
from pessopt.solvers.oracles import SRLE1, SRLE2, SRLE3, Oracle


@dataclass(frozen=True)
class Preset:
    theorem: str
    settings: CriticSettings  # λ, α, and the ℓ1 radii H+1−h
    step_size: float  # η
    iterations: int  # T
    uniform_coverage: bool  # the theorem's critic is (12), which has no α, and not (14)


@dataclass(frozen=True)
class _Theorem:
    number: str
    ridge: bool  # its regression has one; problem (20) does not
    dense: bool = False  # the error of its estimator grows with ε^¼, and not with s^¼
    uniform_coverage: bool = False


_THEOREMS = {
    SRLE1: _Theorem("5.1", ridge=False, uniform_coverage=True),
    SRLE2: _Theorem("5.3", ridge=True),
    SRLE3: _Theorem("5.4", ridge=False, dense=True),
}


def paper_preset(
    oracle: Oracle,
    *,
    episodes: int,
    features: int,
    horizon: int,
    actions: int,
    sparsity: int,
    corruption: float,
    delta: float = 0.05,
    ridge: float | None = None,
) -> Preset:
    """Theorem 5.1 for SRLE1, 5.3 for SRLE2 and 5.4 for SRLE3. Rewards are taken to lie in [0, 1].

    A given `ridge` replaces the theorem's λ, in α too. Theorem 5.1 names neither, so SRLE1 borrows
    those of Theorem 5.3 for uses that need an ellipsoid. A user's own oracle borrows all of 5.3.
    """
    theorem = _THEOREMS.get(oracle, _THEOREMS[SRLE2])
    require(0 < delta < 1, f"`delta` is {delta}; give a probability between 0 and 1")
    trim = poisoned_count(corruption, episodes)
    require(sparsity >= 1, f"`sparsity` is {sparsity}; the paper's settings need 1 or more")
    require(ridge is None or ridge >= 0, f"`ridge` is {ridge}; give a number, 0 or more")
    n, s = episodes, min(sparsity, features)
    regulariser = s / n * math.log(features / (s * delta)) if ridge is None else ridge
    sampling = math.sqrt(math.log(features * horizon * n / delta)) / n**0.25
    estimation = sampling + corruption**0.25 if theorem.dense else s**0.25 * sampling
    rate = estimation + math.sqrt(regulariser) + math.sqrt(corruption)
    steps_left = range(horizon, 0, -1)  # H−h+1: the printed H−h would leave the last step no room
    return Preset(
        theorem=theorem.number,
        settings=CriticSettings(
            sparsity=s,
            trim=trim,
            ridge=regulariser if theorem.ridge else ridge or 0.0,
            regulariser=regulariser + corruption,
            alpha=tuple(rate * left for left in steps_left),
            l1=tuple(map(float, steps_left)),
        ),
        step_size=math.sqrt(math.log(actions) / n) / (1 if theorem.uniform_coverage else horizon),
        iterations=n,
        uniform_coverage=theorem.uniform_coverage,
    )
