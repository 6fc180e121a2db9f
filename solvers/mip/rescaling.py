"""A copy of a model whose variables and constraints are of order one, for files and other tools."""

from dataclasses import dataclass
from typing import Any

import pyomo.environ as pyo
from pyomo.common.collections import ComponentMap

from pessopt.solvers.mip.program import compile_model


@dataclass(frozen=True, eq=False)
class Rescaled:
    """`model` has the original's names and objective. Each variable is divided by its unit."""

    model: pyo.ConcreteModel
    _units: ComponentMap

    def unit(self, variable: Any) -> float:
        """What a variable of the copy is multiplied by, to give the original's value."""
        return float(self._units.get(variable, 1.0))


def rescaled(model: pyo.ConcreteModel) -> Rescaled:
    copy = model.clone()
    program = compile_model(copy)
    units = ComponentMap(
        (v, unit)
        for v, unit in zip(program.variables, program.units.tolist(), strict=True)
        if v is not None
    )
    factors = program.row_sources + [(q.source, abs(q.factor)) for q in program.quadratics]
    copy.del_component("scaling_factor")
    copy.scaling_factor = pyo.Suffix()
    copy.scaling_factor.update_values([*factors, *((v, 1 / unit) for v, unit in units.items())])
    pyo.TransformationFactory("core.scale_model").apply_to(copy, rename=False)
    copy.del_component("scaling_factor")
    return Rescaled(copy, units)
