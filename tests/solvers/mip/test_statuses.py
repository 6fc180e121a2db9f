"""Every way in which a solver can end, and the numbers that it cannot take."""

import contextlib

import pyomo.environ as pyo
import pyscipopt
import pytest
from pyomo.opt import SolverResults

import pessopt
from pessopt.errors import InputError
from pessopt.solvers.mip import highs, scip
from pessopt.solvers.mip.solve import solve_model
from pessopt.solvers.options import Options
from pessopt.solvers.regression.solve import solve_regression
from tests.solvers.mip.cases import (
    BACK_ENDS,
    CBC,
    CPLEX,
    GLPK,
    GUROBI,
    data,
    market_split,
    plane,
    regression,
)

MIP_SOLVERS = [*BACK_ENDS, CBC, GLPK, GUROBI, CPLEX]


def assert_splits(m):
    assert all(abs(row.body() - row.upper) < 1e-5 for row in m.split.values())


@pytest.mark.parametrize("solver", [*MIP_SOLVERS, "clarabel"])
def test_infeasible_models(solver):
    for whole in (False,) if solver == "clarabel" else (False, True):
        m = plane(whole)
        m.disc = pyo.Constraint(expr=m.x**2 + m.y**2 <= 1)
        m.far = pyo.Constraint(expr=m.x + m.y >= 1.5)
        outcome = solve_model(m, solver)
        assert (outcome.status, outcome.objective, outcome.bound) == ("infeasible", None, None)


@pytest.mark.parametrize("solver", [*MIP_SOLVERS, "clarabel"])
def test_unbounded_models_get_no_bound_and_no_proof(solver):
    for whole in (False,) if solver == "clarabel" else (False, True):
        m = plane(whole)
        m.y.setub(None)
        m.row = pyo.Constraint(expr=m.x - m.y <= 1)
        outcome = solve_model(m, solver)
        assert outcome.status in ("unbounded", "unknown")
        assert outcome.bound is None
        assert outcome.status == "unbounded" or "unbounded" in outcome.message.lower()


@pytest.mark.parametrize("solver", MIP_SOLVERS)
def test_a_time_limit_keeps_the_best_point(solver):
    for limit, warm in (0.0, True), (0.3, False):
        m = market_split(squared=warm)
        outcome = solve_model(m, solver, time_limit=limit, warm_start=warm)
        assert outcome.status == "feasible" or (not warm and outcome.status == "unknown")
        assert outcome.bound is None or outcome.bound <= 1e-6
        if outcome.objective is not None:
            assert_splits(m)


@pytest.mark.parametrize(
    ("solver", "options"),
    [
        ("scip", {"limits/totalnodes": 20}),
        ("scip", {"limits/solutions": 1}),
        ("scip", {"limits/stallnodes": 5}),
        ("scip", {"limits/absgap": 1e9}),
        ("scip", {"limits/memory": 1}),
        ("ortools", {"limits/totalnodes": 20}),
        ("ortools", {"limits/absgap": 1000000000}),
        ("highs", {"mip_max_nodes": 20}),
        ("highs", {"mip_max_improving_sols": 1}),
        ("highs", {"mip_abs_gap": 1e9}),
        ("highs", {"objective_target": 1e9}),
        pytest.param("gurobi", {"NodeLimit": 20}, marks=GUROBI.marks),
        pytest.param("cbc", {"maxNodes": 20}, marks=CBC.marks),
        pytest.param("cbc", {"allowableGap": 1e9}, marks=CBC.marks),
        pytest.param("glpk", {"mipgap": 10}, marks=GLPK.marks),
    ],
)
def test_a_solvers_own_limit_is_passed_on_and_is_no_proof(solver, options, tmp_path, capfd):
    m, log = market_split(squared=False), tmp_path / "solver.log"
    outcome = solve_model(m, solver, warm_start=True, solver_options=options, solver_log=log)
    assert outcome.status == "feasible"
    assert_splits(m)
    assert outcome.bound is None or outcome.bound <= 1e-6
    assert solver.replace("ortools", "scip") in log.read_text().lower()
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("solver", [*BACK_ENDS, GUROBI])
def test_a_misspelt_option_is_refused(solver, capfd):
    with pytest.raises(InputError, match=r"no .* colour that takes 3; correct `solver_options`"):
        solve_model(plane(), solver, solver_options={"colour": 3})
    assert capfd.readouterr().out == ""


@pytest.mark.parametrize("solver", BACK_ENDS)
def test_the_root_bound_is_the_solvers_own(solver):
    problem = regression(*data(1, n=12), trim=2, ridge=0.05)
    result = solve_regression(problem, Options(solver, "big-m", warm_start=False))
    assert (result.status, result.formulation, result.presolved) == ("optimal", "big-m", False)
    assert result.nodes > 1
    assert (
        0 <= result.root_bound < result.bound * (0.99 if solver != "ortools" else 1.01)
    )  # it may restart


def test_running_out_of_memory_keeps_the_best_point(monkeypatch):
    class Exhausted(pyscipopt.Model):
        def optimize(self):
            self.setParam("limits/totalnodes", 20)
            super().optimize()
            raise MemoryError

    def exhaust(*_):
        raise MemoryError

    monkeypatch.setattr(scip.pyscipopt, "Model", Exhausted)
    monkeypatch.setattr(highs.Highs, "solve", exhaust)
    for solver, warm in ("scip", False), ("highs", True):
        m = market_split(squared=False)
        outcome = solve_model(m, solver, warm_start=warm)
        assert (outcome.status, outcome.message) == ("feasible", "out of memory")
        assert_splits(m)
    result = solve_regression(regression(*data(1), ridge=0.05), Options("highs", "big-m"))
    assert (result.status, result.message) == ("feasible", "highs stopped: out of memory")


def extreme(kind, size):
    """A model with one number of this size, and its optimum."""
    m = pyo.ConcreteModel()
    m.x, m.on = pyo.Var(bounds=(0, 10)), pyo.Var(domain=pyo.Binary)
    m.far = pyo.Var(bounds=(0, 5 / size if size < 1 else None))
    m.cap = pyo.Constraint(expr=m.x <= 3)
    row, goal, best = {
        "big-m": (m.x <= size * m.on, m.x - m.on, max(0, min(3, size) - 1)),
        "whole row": (size * m.x <= 2 * size, m.x, 2),
        "one term": (m.x <= size * m.far, m.x, 3),
        "cost": (m.far >= 0, size * m.x, 3 * size),
        "one cost": (m.far <= 1 / size, m.x + size * m.far, 4),
        "side": (m.far <= size, m.far, size),
        "square": (size * m.x**2 <= 4 * size, m.x, 2),
    }[kind]
    m.row, m.goal = pyo.Constraint(expr=row), pyo.Objective(expr=goal, sense=pyo.maximize)
    return m, best


@pytest.mark.parametrize("solver", [*BACK_ENDS, CBC, GLPK, GUROBI])
@pytest.mark.parametrize("size", [1e-20, 1e-10, 1e9, 1e15, 1e21])
def test_extreme_numbers_are_right_or_refused(solver, size):
    for kind in "big-m", "whole row", "one term", "cost", "one cost", "side", "square":
        m, best = extreme(kind, size)
        with contextlib.suppress(InputError):
            outcome = solve_model(m, solver)
            near = pytest.approx(best, rel=1e-5, abs=0 if kind == "cost" else 1e-6)
            assert outcome.status in ("optimal", "feasible", "unknown"), kind
            assert outcome.status != "optimal" or outcome.objective == near, kind
            assert outcome.bound is None or outcome.bound > best or outcome.bound == near, kind


def test_the_refusal_names_the_constraint_and_small_rows_are_solved():
    with pytest.raises(InputError, match=r"row has a coefficient of 1e\+15 .* highs"):
        solve_model(extreme("big-m", 1e15)[0], "highs")
    with pytest.raises(InputError, match=r"row has a coefficient of 1e-10 .* ortools"):
        solve_model(extreme("one term", 1e-10)[0], "ortools")
    assert solve_model(extreme("whole row", 1e-10)[0], "scip").objective == pytest.approx(2)


def test_a_direct_interface_gets_the_time_limit_or_is_refused(monkeypatch):
    """Pyomo's direct interfaces drop its `timelimit`, so it goes by the solver's own name."""
    given = []

    class Direct:
        def available(self, exception_flag):
            return True

        def solve(self, model, options, **_):
            given.append(options)
            return SolverResults()

    for name in "cplex_stand_in", "other_stand_in":
        monkeypatch.setitem(pyo.SolverFactory._cls, name, Direct)
    assert solve_model(plane(), "cplex_stand_in", time_limit=3).status == "unknown"
    assert 0 <= given[0]["timelimit"] <= 3
    with pytest.raises(InputError, match="no `time_limit` to other_stand_in"):
        solve_model(plane(), "other_stand_in", time_limit=3)


def test_keywords_for_the_other_kind_of_solver_are_refused():
    X, y = data(0)
    with pytest.raises(InputError, match="`solver_options` is for a MIP back end"):
        pessopt.regress(X, y, sparsity=2, solver_options={"limits/gap": 0.1})
    with pytest.raises(InputError, match="`best` needs the native search"):
        pessopt.regress(X, y, sparsity=2, solver="scip", best=2)
