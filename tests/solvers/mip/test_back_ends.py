import math

import numpy as np
import pyomo.environ as pyo
import pytest
from pyomo.gdp import Disjunction

from pessopt.errors import InputError
from pessopt.solvers.mip.solve import solve_model
from tests.solvers.mip.cases import BACK_ENDS


def plane(whole=False):
    m = pyo.ConcreteModel()
    m.x = pyo.Var(bounds=(-10, 10), domain=pyo.Integers if whole else pyo.Reals)
    m.y = pyo.Var(bounds=(-10, 10))
    m.t = pyo.Var(bounds=(0, 2))
    m.z = pyo.Var(bounds=(0, 8))
    m.goal = pyo.Objective(expr=m.x + m.y + 7, sense=pyo.maximize)
    return m


SHAPES = {  # a constraint, and the most x + y with x continuous and with x whole
    "linear": (lambda m: 2 * m.x + 3 * m.y <= -9.5, 1 / 6, 1 / 6),
    "disc": (lambda m: (m.x - 1) ** 2 + m.y**2 <= 4.5, 4.0, 2 + math.sqrt(3.5)),
    "tilted": (lambda m: m.x**2 + m.x * m.y + m.y**2 <= 3, 2.0, 2.0),
    "cone": (lambda m: m.x**2 + m.y**2 <= m.t**2, math.sqrt(8), 1 + math.sqrt(3)),
    "expanded": (lambda m: (m.x - 1) ** 2 + m.y**2 <= m.t**2, 1 + math.sqrt(8), 2 + math.sqrt(3)),
    "rotated": (lambda m: m.x**2 + m.y**2 <= m.t * m.z, math.sqrt(32), 3 + math.sqrt(7)),
    "parabola": (lambda m: -m.y >= m.x**2, 0.25, 0.0),
}


@pytest.mark.parametrize("solver", [*BACK_ENDS, "clarabel"])
@pytest.mark.parametrize("shape", SHAPES)
def test_convex_models(solver, shape):
    constraint, *optima = SHAPES[shape]
    for whole in (False,) if solver == "clarabel" else (False, True):
        m = plane(whole)
        m.shape = pyo.Constraint(rule=constraint)
        outcome = solve_model(m, solver)
        assert outcome.status == "optimal"
        found = [outcome.objective, outcome.bound, m.x.value + m.y.value + 7]
        assert found == pytest.approx([optima[whole] + 7] * 3, abs=1e-5)


@pytest.mark.parametrize("solver", BACK_ENDS)
def test_disjunctions_and_sos1_are_not_ignored(solver):
    m = plane()
    m.either = Disjunction(expr=[[m.x + 2 * m.y <= -9], [m.x <= 1, m.y <= 2]])
    assert solve_model(m, solver).objective == pytest.approx(10)
    m = plane()
    m.one = pyo.SOSConstraint(rule=lambda m: [m.x, m.y, m.z], sos=1)
    assert solve_model(m, solver).objective == pytest.approx(17)
    assert solve_model(m, solver, relax=True).objective == pytest.approx(27)


@pytest.mark.parametrize("solver", [*BACK_ENDS, "clarabel"])
def test_infeasible_models(solver):
    m = plane()
    m.disc = pyo.Constraint(expr=m.x**2 + m.y**2 <= 1)
    m.far = pyo.Constraint(expr=m.x + m.y >= 1.5)
    outcome = solve_model(m, solver)
    assert (outcome.status, outcome.objective, outcome.bound) == ("infeasible", None, None)


@pytest.mark.parametrize(
    ("constraint", "best"),
    [
        (lambda m: (m.x + 10) * (m.y + 10) <= 100, 5 + 7),
        (lambda m: pyo.exp(m.x) + pyo.exp(m.y) <= 2, 7),
    ],
)
def test_only_scip_takes_anything(constraint, best):
    m = plane()
    m.odd = pyo.Constraint(rule=constraint)
    assert solve_model(m, "scip").objective == pytest.approx(best, abs=1e-5)
    with pytest.raises(InputError, match=r"such as odd; use `solver='scip'`"):
        solve_model(m, "highs")


def test_logical_constraints_are_refused_rather_than_ignored():
    m = plane()
    m.flag = pyo.BooleanVar()
    m.rule_of_logic = pyo.LogicalConstraint(expr=~m.flag)
    with pytest.raises(InputError, match="logical_to_linear"):
        solve_model(m, "scip")


def market_split(squared=True):
    """Far too hard to finish. Choosing nothing is feasible, and the relaxation is worth 0."""
    weights = np.random.default_rng(0).integers(100, size=(5, 40)).tolist()
    m = pyo.ConcreteModel()
    m.x = pyo.Var(range(40), domain=pyo.Binary, initialize=0)
    m.miss = pyo.Var(range(5), domain=pyo.NonNegativeReals)
    m.split = pyo.Constraint(
        range(5),
        rule=lambda m, i: (
            sum(a * m.x[j] for j, a in enumerate(weights[i])) + m.miss[i] == sum(weights[i]) // 2
        ),
    )
    m.goal = pyo.Objective(expr=sum(miss ** (1 + squared) for miss in m.miss.values()))
    return m


@pytest.mark.parametrize("solver", BACK_ENDS)
def test_a_time_limit_keeps_the_start(solver):
    m = market_split()
    outcome = solve_model(m, solver, time_limit=0.0, warm_start=True, unit=1e6)
    assert outcome.status == "feasible"
    assert all(abs(row.body() - row.upper) < 1e-5 for row in m.split.values())
