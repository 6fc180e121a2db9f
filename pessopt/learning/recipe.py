"""What `learn` was asked to do."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import get_args

import numpy as np

from pessopt.choices import Algorithm, PresetName
from pessopt.errors import require, require_choice
from pessopt.problems.bonus import READINGS
from pessopt.solvers.options import Options
from pessopt.solvers.oracles import SRLE2


@dataclass(frozen=True)
class Recipe:
    """None leaves a value to the preset. `pessopt.learn` describes each field."""

    sparsity: int | None = None
    discount: float | None = None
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
    options: Options = Options()  # noqa: RUF009 (it is frozen)

    def __post_init__(self) -> None:
        require_choice("`algorithm`", self.algorithm, get_args(Algorithm))
        require_choice("`preset`", self.preset, get_args(PresetName))
        require_choice("`bonus`", self.bonus, ("none", *READINGS))
        require(0 < self.delta < 1, f"`delta` is {self.delta}; give a probability between 0 and 1")
        for name, count in (("`sparsity`", self.sparsity), ("`iterations`", self.iterations)):
            valid = count is None or (isinstance(count, Integral) and count >= 1)
            require(valid, f"{name} is {count}; give a whole number, 1 or more")
        for name, given in (("`ridge`", self.ridge), ("`alpha`", self.alpha)):
            valid = given is None or all(0 <= each < math.inf for each in np.ravel(given))
            require(valid, f"{name} is {given}; give 0 or more")
        require(
            self.step_size is None or 0 < self.step_size < math.inf,
            f"`step_size` is {self.step_size}; give a number above 0",
        )
        if self.algorithm == "lsvi":
            for name in ("iterations", "step_size", "mixture", "coupling", "relaxation"):
                require(not getattr(self, name), f"lsvi has no `{name}`; drop it or `algorithm`")
        else:
            require(self.bonus == "none", "`bonus` belongs to LSVI; add `algorithm='lsvi'`")
        require(
            self.discount is None or not self.as_published,
            f"`{self.as_published}` asks for the paper's critic, which has a horizon and no "
            "discount; drop it or `discount`",
        )

    @property
    def as_published(self) -> str | None:
        """The first keyword that asks for the paper's own problems, on the log's own features."""
        asked = {
            "algorithm": self.algorithm == "lsvi",
            "preset": self.preset == "paper",
            "screen": not self.screen,
            "mixture": self.mixture,
            "coupling": self.coupling is not None,
            "relaxation": self.relaxation is not None,
            "l1": self.l1 is not None,
            "oracle": self.options.estimator is not SRLE2,
            "formulation": self.options.formulation is not None,
            "solver": self.options.solver not in ("auto", "heuristic"),
        }
        return next((name for name, given in asked.items() if given), None)

    @property
    def guarded(self) -> bool:
        """Start from the logger, and leave it only on held-out evidence."""
        return self.preset != "paper" and self.algorithm == "actor-critic"

    def radii(self, horizon: int) -> Sequence[float | None]:
        return [None] * horizon if self.alpha is None else radii(self.alpha, horizon)


def radii(alpha: float | Sequence[float], horizon: int) -> list[float]:
    given: list[float] = np.ravel(alpha).astype(float).tolist()
    require(
        len(given) in (1, horizon),
        f"`alpha` has {len(given)} values; give one, or one for each of the {horizon} steps",
    )
    return given * (horizon // len(given))
