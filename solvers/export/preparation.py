"""A model made ready for other solvers' default settings."""

from dataclasses import dataclass, replace
from typing import Any

import pyomo.environ as pyo
from pyomo.gdp import Disjunct

from pessopt.errors import require
from pessopt.models.critic.exact import drop_nonconvex_cuts
from pessopt.models.scaling import set_unit, unit_of
from pessopt.progress import logger
from pessopt.solvers.cases import Case
from pessopt.solvers.export.names import Facts, Meanings
from pessopt.solvers.mip.compiling import active, objective_of
from pessopt.solvers.mip.outer import outer_approximation
from pessopt.solvers.options import Options

_COST_SIZE = 100.0  # the quadratic cost's row is scaled to this, far above solvers' tolerances
_LEAST_COEFFICIENT = 1e-6  # solvers take a smaller term of the objective for zero
_LEAST_OPTIMUM = 1e-3  # SCIP can stop a few 1e-9 short, which is over 1e-6 of anything smaller


@dataclass(frozen=True, eq=False)
class Exportable:
    model: pyo.ConcreteModel
    meanings: Meanings
    title: str
    optimum: str  # what the model's optimum is, in words
    facts: Facts  # for the side file
    bound: str | None = None  # "lower" or "upper", if the model only bounds the problem


def exportable(case: Case[Any], options: Options) -> Exportable:
    built = case.formulate(options.formulation, options)
    model, (meanings, own) = built.model, case.explain(built)
    if case.has_binaries and objective_of(model).polynomial_degree() == 2:
        _move_cost_to_a_row(model)
    if case.has_binaries and built.lowest == 0 and unit_of(objective_of(model)) < _LEAST_OPTIMUM:
        logger.warning(
            "the optimum is below %g, where solvers' absolute tolerances may stop them early; "
            "scale the target up, or check their answer with `pessopt verify`",
            _LEAST_OPTIMUM,
        )
    if model.component("intercept") is not None and model.b.lb != 0:
        _show_intercept(model)
    facts = {
        "features": [case.labels.feature(j) for j in range(case.shape[1])],
        "formulation": built.formulation or None,
        "presolved": built.presolved,
    }
    title = case.title
    if case.doubt is not None:
        title += f", where {case.doubt} (`solver='search'` proves them)"
    return Exportable(model, meanings, title, case.optimum, facts | own)


def linearised(exact: Exportable) -> Exportable:
    """A plain MILP whose optimum bounds the model's. It may deactivate parts of that model."""
    model = exact.model
    require(
        not active(model, (pyo.SOSConstraint, Disjunct)),
        "this model has SOS1 or indicator constraints, which plain MILP solvers do not read; use "
        "`formulation='tight'`, with `l1` or `ridge` if nothing else bounds the weights",
    )
    drop_nonconvex_cuts(model)
    linear = outer_approximation(model)
    linear.name = f"{model.name}_linear_bound"
    article, bound = ("a", "lower") if objective_of(model).is_minimizing() else ("an", "upper")
    return replace(
        exact,
        model=linear,
        title=f"a linear outer approximation of {exact.title}",
        optimum=f"only {article} {bound} bound on {exact.optimum}",
        bound=bound,
    )


def _move_cost_to_a_row(model: pyo.ConcreteModel) -> None:
    """A reader holds a quadratic objective to an absolute 1e-6, which a small cost cannot spare."""
    objective = objective_of(model)
    unit = max(unit_of(objective) / _COST_SIZE, _LEAST_COEFFICIENT)
    model.scaled_cost = pyo.Var(domain=pyo.NonNegativeReals)
    model.cost_is = pyo.Constraint(expr=objective.expr / unit <= model.scaled_cost)
    set_unit(model.scaled_cost, 1.0)
    set_unit(model.cost_is, 1.0)
    objective.expr = unit * model.scaled_cost


def _show_intercept(model: pyo.ConcreteModel) -> None:
    """The model's own may be that of centred data."""
    model.fitted = pyo.Block(concrete=True)
    model.fitted.intercept = pyo.Var()
    model.fitted.intercept_is = pyo.Constraint(expr=model.fitted.intercept == model.intercept)
    set_unit(model.fitted.intercept, 1.0)
