"""SRLE2 in a formulation: the data's rewrites, the model, its units, and the way back."""

import math

import numpy as np
import pyomo.environ as pyo

from pessopt.models.built import Built
from pessopt.models.formulations import NO_BOUNDS, Formulation
from pessopt.models.links import NEEDING_NO_BOUNDS, require_bounds
from pessopt.models.regression.bounds import Bounds
from pessopt.models.regression.data import Data, centred, data_of, pooled, screened, spread
from pessopt.models.regression.srle2 import srle2
from pessopt.models.scaling import LEAST_ROW_UNIT, round_unit, set_unit, set_units
from pessopt.models.sparsity import choose, count_groups, read_vector
from pessopt.problems.regression import Fit, RegressionProblem


def build_srle2(
    problem: RegressionProblem,
    formulation: Formulation,
    bounds: Bounds,
    fit: Fit,
    typical_cost: float,
    *,
    presolved: bool = False,
) -> Built[Fit]:
    """The binaries hold the choices of `fit`. `typical_cost` only sets the units."""
    whole = centred(data_of(problem, bounds, fit))
    screen = presolved or (formulation.screen_rows and bounds.weights.screens)
    data = pooled(screened(whole, bounds.residuals) if screen else whole)
    m = srle2(data)
    m.intercept = pyo.Expression(expr=data.intercept(m.b, m.w.x.values()))
    if problem.groups or problem.include:
        count_groups(m.w, problem.group_of, problem.forced_groups)
    _declare_units(m, whole, typical_cost)
    for vector in m.w, m.shift:
        if formulation.bounds != NO_BOUNDS and formulation.link not in NEEDING_NO_BOUNDS:
            require_bounds(vector)
        formulation.link(vector)
    if formulation.regression is not None:
        formulation.regression(m, data)
    start_from(m, problem, fit)

    def read(solved: pyo.ConcreteModel) -> Fit:
        weights = read_vector(solved.w, problem.X.shape[1])
        return Fit(weights, float(pyo.value(solved.intercept)) * problem.intercept)

    return Built(m, read, [m.w], formulation.name, presolved, fit, bounds.ceiling, lowest=0.0)


def start_from(m: pyo.ConcreteModel, problem: RegressionProblem, fit: Fit) -> None:
    choose(m.w, problem.columns_of(problem.used_groups(fit)))
    choose(m.shift, problem.trimmed(fit))


def _declare_units(m: pyo.ConcreteModel, data: Data, cost: float) -> None:
    """A weight's unit lets its column explain the target. Rows are measured in the noise."""
    box, sizes = data.weights[data.weights.live], spread(data.Z)
    signal = max(float(spread(data.y[:, None])[0]) * bool(data.y.any()), math.sqrt(cost)) or 1.0
    units = np.ones(len(data.weights.lower))
    units[data.weights.live] = round_unit(np.minimum(signal / sizes, box.reach))
    moves = sizes * np.minimum(units[data.weights.live], box.upper - box.lower)
    cost = max(cost, (LEAST_ROW_UNIT * min(signal, moves.max(initial=0.0))) ** 2) or signal**2
    set_units(m.w.x, units)
    for part in m.b, m.shift.x, m.residual, m.fit:
        set_unit(part, float(round_unit(math.sqrt(cost))))
    set_unit(m.cost, cost)
