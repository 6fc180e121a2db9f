"""Each back end solves what it declares that it takes, and refuses the rest."""

import math

import numpy as np
import pyomo.environ as pyo
import pytest
from pyomo.gdp import Disjunction

from pessopt.errors import InputError
from pessopt.solvers.mip.run import Answer, BackEnd
from pessopt.solvers.mip.solve import solve_model
from tests.solvers.mip.cases import BACK_ENDS, CBC, GLPK, GUROBI, IPOPT, market_split, plane

SHAPES = {  # a constraint, and the most x + y with x continuous and with x whole
    "linear": (lambda m: 2 * m.x + 3 * m.y <= -9.5, 1 / 6, 1 / 6),
    "disc": (lambda m: (m.x - 1) ** 2 + m.y**2 <= 4.5, 4.0, 2 + math.sqrt(3.5)),
    "tilted": (lambda m: m.x**2 + m.x * m.y + m.y**2 <= 3, 2.0, 2.0),
    "cone": (lambda m: m.x**2 + m.y**2 <= m.t**2, math.sqrt(8), 1 + math.sqrt(3)),
    "expanded": (lambda m: (m.x - 1) ** 2 + m.y**2 <= m.t**2, 1 + math.sqrt(8), 2 + math.sqrt(3)),
    "rotated": (lambda m: m.x**2 + m.y**2 <= m.t * m.z, math.sqrt(32), 3 + math.sqrt(7)),
    "parabola": (lambda m: -m.y >= m.x**2, 0.25, 0.0),
}


@pytest.mark.parametrize("solver", [*BACK_ENDS, "clarabel", CBC, GLPK, GUROBI, IPOPT])
def test_convex_models(solver):
    for shape, (constraint, *optima) in SHAPES.items():
        for whole in (False,) if solver in ("clarabel", "ipopt") else (False, True):
            m = plane(whole)
            m.shape = pyo.Constraint(rule=constraint)
            outcome = solve_model(m, solver)
            assert outcome.status == "optimal", (shape, whole)
            found = [outcome.objective, outcome.bound, m.x.value + m.y.value + 7]
            assert found == pytest.approx([optima[whole] + 7] * 3, abs=1e-5), (shape, whole)


@pytest.mark.parametrize("solver", [*BACK_ENDS, CBC, GLPK, GUROBI])
def test_disjunctions_and_sos1_are_not_ignored(solver):
    m = plane()
    m.either = Disjunction(expr=[[m.x + 2 * m.y <= -9], [m.x <= 1, m.y <= 2]])
    assert solve_model(m, solver).objective == pytest.approx(10)
    m = plane()
    m.one = pyo.SOSConstraint(rule=lambda m: [m.x, m.y, m.z], sos=1)
    assert solve_model(m, solver).objective == pytest.approx(17)
    assert solve_model(m, solver, relax=True).objective == pytest.approx(27)


@pytest.mark.parametrize(
    ("add", "best"),
    [
        (lambda m: pyo.Constraint(expr=(m.x + 10) * (m.y + 10) <= 100), 5 + 7),
        (lambda m: pyo.Constraint(expr=pyo.exp(m.x) + pyo.exp(m.y) <= 2), 7),
        (lambda m: pyo.Constraint(expr=abs(m.x) + 2 * abs(m.y) ** 3 <= 0), 7),
        (lambda m: pyo.SOSConstraint(rule=lambda m: [m.x, m.t, m.y], sos=2), 17),
    ],
)
def test_only_scip_takes_anything(add, best):
    m = plane()
    m.odd = add(m)
    assert solve_model(m, "scip").objective == pytest.approx(best, abs=1e-2)
    with pytest.raises(InputError, match=r"highs takes no .*(odd|x); use `solver='scip'`"):
        solve_model(m, "highs")


@pytest.mark.parametrize("solver", ["clarabel", IPOPT])
def test_a_continuous_solver_is_refused_for_the_binaries(solver):
    with pytest.raises(InputError, match=rf"{solver} takes no integer variables, such as x\[0\]"):
        solve_model(market_split(), solver)


@pytest.mark.parametrize("solver", [IPOPT])
def test_a_local_optimum_is_not_called_optimal(solver):
    m = plane()
    m.odd = pyo.Constraint(expr=(m.x + 10) * (m.y + 10) <= 100)
    outcome = solve_model(m, solver)
    assert (outcome.status, outcome.bound) == ("feasible", None)


def test_logical_constraints_are_refused_rather_than_ignored():
    m = plane()
    m.flag = pyo.BooleanVar()
    m.rule_of_logic = pyo.LogicalConstraint(expr=~m.flag)
    with pytest.raises(InputError, match="logical_to_linear"):
        solve_model(m, "scip")


def test_a_back_end_from_outside_is_used_and_checked():
    def corner(claimed):
        return BackEnd("corner", frozenset(), lambda p, *_: Answer("optimal", p.upper, claimed(p)))

    m, honest = plane(), corner(lambda p: p.objective(p.upper))
    assert solve_model(m, honest).status == "optimal"
    assert solve_model(m, corner(lambda p: p.objective(p.upper) - 1)).status == "feasible"
    assert solve_model(m, corner(lambda p: p.objective(p.upper) + 1)).bound is None
    m.cap = pyo.Constraint(expr=m.x <= 3)
    outcome = solve_model(m, honest)
    assert (outcome.status, m.x.value) == ("feasible", pytest.approx(3))
    with pytest.raises(InputError, match="corner takes no integer"):
        solve_model(plane(whole=True), honest)


@pytest.mark.parametrize("solver", [*BACK_ENDS, "clarabel", CBC, GLPK, GUROBI, IPOPT])
def test_duals_are_the_slopes_of_the_optimum(solver):
    def solved(sides, sense):
        m = plane()
        m.goal.set_sense(sense)
        m.goal.expr = -sense * (3 * m.x + m.y + m.t - m.z)
        m.disc = pyo.Constraint(expr=m.x**2 + m.y**2 <= sides[0])
        m.cap = pyo.Constraint(expr=1e-3 * m.x <= sides[1])
        m.sum = pyo.Constraint(expr=2 * m.t + m.y == sides[2])
        m.least = pyo.Constraint(expr=m.z >= sides[3])
        m.slack = pyo.Constraint(expr=m.x + m.z <= sides[4])
        m.dual = pyo.Suffix(direction=pyo.Suffix.IMPORT)
        solve_model(m, solver)
        return [m.dual[c] for c in (m.disc, m.cap, m.sum, m.least, m.slack)]

    # x = 1, y = √(5 − 1) and t = (3 − y)/2, so the objective is 3x + y/2 + 3/2 − z.
    slopes = np.array([1 / 8, 1e3 * (3 - 1 / 4), 1 / 2, -1, 0])
    for sense in pyo.maximize, pyo.minimize:
        assert solved([5, 1e-3, 3, 1, 9], sense) == pytest.approx(-sense * slopes, 1e-4, 1e-5)


def test_duals_of_relaxed_and_of_nonconvex_models():
    m = plane(whole=True)
    m.cap = pyo.Constraint(expr=2 * m.x <= 3)
    m.dual = pyo.Suffix(direction=pyo.Suffix.IMPORT)
    solve_model(m, "scip")
    assert not m.dual
    m.curve = pyo.Constraint(expr=pyo.exp(m.y) <= 4)
    m.product = pyo.Constraint(expr=m.t * m.z >= 4)
    m.goal.expr -= m.z
    solve_model(m, "scip", relax=True)
    duals = [m.dual[c] for c in (m.cap, m.curve, m.product)]
    assert duals == pytest.approx([1 / 2, 1 / 4, -1 / 2], rel=1e-4)
