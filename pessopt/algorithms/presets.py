"""The settings that the first paper's theorems name, with every hidden constant set to 1."""

import math
from dataclasses import dataclass

from pessopt.errors import require, require_choice
from pessopt.logs.steps import CriticSettings
from pessopt.problems.regression import poisoned_count
from pessopt.solvers.options import ORACLES


@dataclass(frozen=True)
class Preset:
    theorem: str
    settings: CriticSettings  # λ, α, and the ℓ1 radii H+1−h
    step_size: float  # η
    iterations: int  # T
    uniform_coverage: bool  # the theorem's critic is (12), which has no α, and not (14)


def paper_preset(
    oracle: str,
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
    those of Theorem 5.3 for uses that need an ellipsoid.
    """
    require_choice("`oracle`", oracle, ORACLES)
    require(0 < delta < 1, f"`delta` is {delta}; give a probability between 0 and 1")
    trim = poisoned_count(corruption, episodes)
    require(sparsity >= 1, f"`sparsity` is {sparsity}; the paper's settings need 1 or more")
    require(ridge is None or ridge >= 0, f"`ridge` is {ridge}; give a number, 0 or more")
    n, s = episodes, min(sparsity, features)
    regulariser = s / n * math.log(features / (s * delta)) if ridge is None else ridge
    sampling = math.sqrt(math.log(features * horizon * n / delta)) / n**0.25
    estimation = sampling + corruption**0.25 if oracle == "srle3" else s**0.25 * sampling
    rate = estimation + math.sqrt(regulariser) + math.sqrt(corruption)
    steps_left = range(horizon, 0, -1)  # H−h+1: the printed H−h would leave the last step no room
    return Preset(
        theorem={"srle1": "5.1", "srle2": "5.3", "srle3": "5.4"}[oracle],
        settings=CriticSettings(
            sparsity=s,
            trim=trim,
            ridge=regulariser if oracle == "srle2" else ridge or 0.0,  # problem (20) has no ridge
            floor=regulariser + corruption,
            alpha=tuple(rate * left for left in steps_left),
            l1=tuple(map(float, steps_left)),
        ),
        step_size=math.sqrt(math.log(actions) / n) / (1 if oracle == "srle1" else horizon),
        iterations=n,
        uniform_coverage=oracle == "srle1",
    )
