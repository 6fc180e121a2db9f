"""A copy of a model whose variables and constraints are of order one, for files and other tools."""

from dataclasses import dataclass
from typing import Any

import pyomo.environ as pyo
from pyomo.common.collections import ComponentMap

from pessopt.solvers.mip.program import active, compile_model


@dataclass(frozen=True, eq=False)
class Rescaled:
    """`model` has the original's names and objective. Each variable is divided by its unit."""

    model: pyo.ConcreteModel
    _originals: ComponentMap  # by the copy's variable: the original's, and the unit

    def unit(self, variable: Any) -> float:
        return float(self._originals[variable][1]) if variable in self._originals else 1.0

    def map_back(self) -> None:
        """Load the copy's values into the original."""
        for variable, (original, unit) in self._originals.items():
            value = None if variable.value is None else variable.value * unit
            original.set_value(value, skip_validation=True)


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
    pairs = zip(active(copy, pyo.Var), active(model, pyo.Var), strict=True)
    return Rescaled(copy, ComponentMap((v, (original, units[v])) for v, original in pairs))
