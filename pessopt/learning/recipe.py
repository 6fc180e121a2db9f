"""What `learn` was asked to do."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral

from pessopt.algorithms.lsvi import BONUSES
from pessopt.errors import require, require_choice
from pessopt.learning.calibration import PRESETS

ALGORITHMS = ("actor-critic", "lsvi")


@dataclass(frozen=True)
class Recipe:
    """None leaves a value to the preset. `pessopt.learn` describes each field."""

    corruption: float
    sparsity: int | None = None
    reward_range: Sequence[float] | None = None
    delta: float = 0.05
    algorithm: str = "actor-critic"
    preset: str = "calibrated"
    screen: bool = True
    ridge: float | None = None
    alpha: float | Sequence[float] | None = None
    l1: float | None = None
    iterations: int | None = None
    step_size: float | None = None
    mixture: bool = False
    coupling: str | None = None
    relaxation: str | None = None
    bonus: str = "none"

    def __post_init__(self) -> None:
        require_choice("`algorithm`", self.algorithm, ALGORITHMS)
        require_choice("`preset`", self.preset, PRESETS)
        require_choice("`bonus`", self.bonus, BONUSES)
        require(0 < self.delta < 1, f"`delta` is {self.delta}; give a probability between 0 and 1")
        for flag, count in (("`sparsity`", self.sparsity), ("`iterations`", self.iterations)):
            valid = count is None or (isinstance(count, Integral) and count >= 1)
            require(valid, f"{flag} is {count}; give a whole number, 1 or more")
        require(
            self.step_size is None or 0 < self.step_size < math.inf,
            f"`step_size` is {self.step_size}; give a number above 0",
        )
        if self.algorithm == "lsvi":
            for name in ("iterations", "step_size", "mixture", "coupling", "relaxation"):
                flag = f"`{name}`"
                require(not getattr(self, name), f"lsvi has no {flag}; drop it or `algorithm`")
        else:
            require(self.bonus == "none", "`bonus` belongs to LSVI; add `algorithm='lsvi'`")

    @property
    def guarded(self) -> bool:
        """Start from the logged behaviour, and leave it only on held-out evidence."""
        return self.preset != "paper" and self.algorithm == "actor-critic"
