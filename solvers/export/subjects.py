"""A regression or critic as a model to hand out, and the way back from its values to a point."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Generic

import pyomo.environ as pyo
from pyomo.gdp import Disjunct

from pessopt.errors import require
from pessopt.models.formulations import DEFAULT
from pessopt.models.regression.lasso import lasso_model, read_lasso
from pessopt.models.regression.srle2 import read_fit
from pessopt.problems.critic import AnchoredCritic, CriticPoint, CriticProblem
from pessopt.problems.regression import Fit, RegressionProblem
from pessopt.problems.result import Point, Problem
from pessopt.solvers.critic.anchored import mip as critic
from pessopt.solvers.critic.anchored.freeze import Frozen, freeze
from pessopt.solvers.critic.anchored.refit import refit as refit_critic
from pessopt.solvers.critic.coupling import is_bilevel, oracle_options
from pessopt.solvers.critic.exact import mip as bilevel
from pessopt.solvers.critic.exact.check import ExactCritic
from pessopt.solvers.export.meanings import critic_meanings, pattern_facts, regression_meanings
from pessopt.solvers.export.names import Facts, Meanings
from pessopt.solvers.mip.outer import outer_approximation
from pessopt.solvers.mip.program import active, objective_of
from pessopt.solvers.options import Options
from pessopt.solvers.regression import mip as regression
from pessopt.solvers.regression.refit import refit as refit_regression
from pessopt.solvers.relaxations.continuous import drop_nonconvex_cuts

_COST_SIZE = 100.0  # the quadratic cost's row is scaled to this, far above solvers' tolerances
_LEAST_COEFFICIENT = 1e-6  # solvers take a smaller term of the objective for zero


@dataclass(frozen=True, eq=False)
class Subject(Generic[Point]):
    model: pyo.ConcreteModel
    meanings: Meanings
    facts: Facts  # for the side file
    problem: Problem[Point]
    read: Callable[[], Point | None]  # from the model's present values
    refit: Callable[[Point], Point | None] | None = None
    frozen: Frozen | None = None


def regression_subject(problem: RegressionProblem, options: Options) -> Subject[Fit]:
    """SRLE2, or for the other oracles the convex problem (20) that they descend on."""
    d, labels, read = problem.X.shape[1], problem.labels, read_fit
    facts: Facts = {"features": [labels.feature(j) for j in range(d)]}
    if options.oracle == "srle2":
        model = regression.build(problem, options.formulation, options)
        gone = [i for i in range(len(problem.y)) if i not in model.rows]
        facts["formulation"] = options.formulation or DEFAULT
        facts["always_trimmed"] = [labels.position(i) for i in gone]
        _move_cost_to_a_row(model)
    else:
        require(options.formulation is None, "(20) has one model; drop `formulation` or `method`")
        model, read = lasso_model(problem), read_lasso
        problem = replace(problem, sparsity=d, trim=0)
    if problem.intercept:
        model.fitted = pyo.Block(concrete=True)
        model.fitted.intercept = pyo.Var()
        model.fitted.intercept_is = pyo.Constraint(expr=model.fitted.intercept == model.intercept)
    refit = partial(refit_regression, problem)
    return Subject(model, regression_meanings(labels), facts, problem, partial(read, model), refit)


def critic_subject(problem: CriticProblem, options: Options, coupling: str) -> Subject[CriticPoint]:
    critic.require_formulation(options.formulation)
    labels = problem.labels
    facts: Facts = {
        "features": [labels.feature(j) for j in range(problem.shape[1])],
        "formulation": options.formulation or DEFAULT,
        "coupling": coupling,
        "alpha": [float(step.alpha) for step in problem.steps],
    }
    if is_bilevel(problem, coupling):
        exact = bilevel.build(problem, options.formulation)
        return Subject(
            exact,
            critic_meanings(labels),
            facts,
            ExactCritic(problem),
            lambda: bilevel.read_point(problem, exact).point,
        )
    frozen = freeze(problem, oracle_options(options))
    if frozen.interrupted:
        raise KeyboardInterrupt
    anchored: AnchoredCritic = frozen.anchored
    model = critic.build(anchored, options.formulation, options)
    facts["patterns_proved"] = frozen.proved
    facts["patterns"] = [
        pattern_facts(labels, a.support.tolist(), a.trimmed.tolist()) for a in anchored.anchors
    ]
    read, refit = partial(critic.read_point, model, anchored), partial(refit_critic, anchored)
    return Subject(model, critic_meanings(labels), facts, anchored, read, refit, frozen)


def linearised(model: pyo.ConcreteModel) -> pyo.ConcreteModel:
    """A plain MILP whose optimum bounds the model's. It may deactivate parts of `model`."""
    require(
        not active(model, (pyo.SOSConstraint, Disjunct)),
        "this model has SOS1 or indicator constraints, which plain MILP solvers do not read; use "
        "`formulation='tight'`, with `l1` or `ridge` if nothing else bounds the weights",
    )
    drop_nonconvex_cuts(model)
    linear: Any = outer_approximation(model, getattr(model, "unit", 1.0))
    linear.name = f"{model.name}_linear_bound"
    return linear


def _move_cost_to_a_row(model: pyo.ConcreteModel) -> None:
    """A reader holds a quadratic objective to an absolute 1e-6, which a small cost cannot spare."""
    objective, unit = objective_of(model), max(model.unit / _COST_SIZE, _LEAST_COEFFICIENT)
    if objective.polynomial_degree() == 2:
        model.scaled_cost = pyo.Var(domain=pyo.NonNegativeReals)
        model.cost_is = pyo.Constraint(expr=objective.expr / unit <= model.scaled_cost)
        objective.expr = unit * model.scaled_cost
