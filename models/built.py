"""A model together with the way back from its values to the problem's point."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic

import pyomo.environ as pyo

from pessopt.problems.result import Point


@dataclass(frozen=True, eq=False)
class Built(Generic[Point]):
    model: pyo.ConcreteModel
    read: Callable[[pyo.ConcreteModel], Point]  # the point that the model's values stand for
    vectors: Sequence[pyo.Block]  # the sparse weights: one block, or one for each step
    formulation: str
    presolved: bool = False  # the native search has tightened the model
    incumbent: Point | None = None  # a feasible point, whose choices the binaries hold
    ceiling: float = math.inf  # the model may lack points whose objective is above this
    lowest: float = -math.inf  # no objective is below this, whatever a solver says
