"""Typical sizes, which let a model stay in the user's units.

Solvers' tolerances are absolute, so the back ends divide each variable, constraint and objective by
its unit, and multiply the answer back. Units are kept in Pyomo's `scaling_factor` suffix. A part
with no declared unit takes one from the constraints that tie it to parts that have one.
"""

from typing import Any

import numpy as np
import pyomo.environ as pyo

from pessopt.arrays import Array

# A row is held to about 1e-7 of its unit, and solvers lose track below 1e-10 of its largest term.
LEAST_ROW_UNIT = 1e-3  # of that term


def set_unit(component: Any, size: float) -> None:
    """Declare the typical size of a variable, constraint or objective, or of all its indices."""
    model = component.model()
    if model.component("scaling_factor") is None:
        model.scaling_factor = pyo.Suffix(doc="1/unit, by which the back ends multiply each part")
    model.scaling_factor.set_value(component, 1 / float(size), expand=False)


def set_units(variables: pyo.Var, sizes: Array) -> None:
    """Declare sizes[j] for variables[j]."""
    for j, variable in variables.items():
        set_unit(variable, sizes[j])


def copy_units(copies: pyo.Var, originals: pyo.Var) -> None:
    """Give copies[j] the unit of originals[j]."""
    for j, variable in copies.items():
        set_unit(variable, unit_of(originals[j]))


def unit_of(component: Any, default: float = 1.0) -> float:
    factors = component.model().component("scaling_factor")
    if factors is None:
        return default
    factor = factors.get(component) or factors.get(component.parent_component())
    return 1 / abs(factor) if factor else default


def round_unit(size: Array | float) -> Array:
    """The nearest power of ten, so that data of order one keep their own units."""
    return np.asarray(10.0 ** np.round(np.log10(np.where(np.asarray(size) > 0, size, 1.0))))
