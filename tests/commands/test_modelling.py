from itertools import combinations

import numpy as np
import pandas as pd
import pyomo.environ as pyo
import pytest
from ortools.math_opt.python import mathopt
from scipy.optimize import lsq_linear

import pessopt
from pessopt.errors import InputError
from tests.solvers.critic.cases import random_log
from tests.solvers.mip.cases import BACK_ENDS, IPOPT, data, regression
from tests.solvers.regression.enumeration import enumerate_regression

NAMES = ["age", "a b", "x[1]", "st"]
X, y = data(0, n=8)
TABLE = pd.DataFrame(X, columns=NAMES)
FLAGS = {"sparsity": 2, "trim": 1, "intercept": False}
CRITIC = {"sparsity": 2, "corruption": 0.1, "ridge": 0.01, "alpha": 0.5, "l1": np.inf}


def constrained_optimum(allowed=lambda S: True, lower=-np.inf, upper=np.inf, kept=()):
    """By listing supports and rows, with bounds on the weight of `a b`."""
    costs = []
    for S in filter(allowed, [*combinations(range(4), 1), *combinations(range(4), 2)]):
        bounds = [
            [lower if j == 1 else -np.inf for j in S],
            [upper if j == 1 else np.inf for j in S],
        ]
        for out in set(range(len(y))) - set(kept):
            fit = lsq_linear(np.delete(X[:, S], out, 0), np.delete(y, out), bounds, "bvls")
            costs.append(2 * fit.cost / len(y))
    return min(costs)


def test_an_unchanged_model_gives_the_commands_answer():
    result = pessopt.solve(pessopt.model("regress", TABLE, y, sparsity=2, trim=1, ridge=0.01))
    expected = pessopt.regress(TABLE, y, sparsity=2, trim=1, ridge=0.01)
    assert (result.status, result.trimmed) == ("optimal", expected.trimmed)
    assert result.objective == pytest.approx(expected.objective, rel=1e-7)
    assert result.weights == pytest.approx(expected.weights, abs=1e-7)
    assert result.intercept == pytest.approx(expected.intercept, abs=1e-7)


@pytest.mark.parametrize("solver", BACK_ENDS)
def test_added_constraints_hold_and_the_optimum_is_true(solver):
    def solved(add):
        m = pessopt.model("regress", TABLE, y, **FLAGS)
        m.mine = pyo.Constraint(rule=add)
        result = pessopt.solve(m, solver)
        assert result.status == "optimal", result.message
        return result

    forced = solved(lambda m: m.selected["st"] == 1)
    assert forced.objective == pytest.approx(constrained_optimum(lambda S: 3 in S))
    assert forced.weights[3] != 0
    apart = solved(lambda m: m.selected["age"] + m.selected["a b"] <= 1)
    assert apart.objective == pytest.approx(constrained_optimum(lambda S: S != (0, 1)))
    signed = solved(lambda m: m.weight["a b"] >= 0)
    assert signed.objective == pytest.approx(constrained_optimum(lower=0))
    far = solved(lambda m: m.weight["a b"] >= 50)  # costs far more than no fit at all
    assert far.objective == pytest.approx(constrained_optimum(lambda S: 1 in S, lower=50))
    assert far.weights[1] == pytest.approx(50)
    trusted = solved(lambda m: m.trimmed[0] == 0)
    assert trusted.objective == pytest.approx(constrained_optimum(kept=[0]))
    assert 0 not in trusted.trimmed


def test_a_sign_holds_on_a_weight_of_a_millionth():
    m = pessopt.model("regress", TABLE * [1, 1e9, 1, 1], y, **FLAGS)
    m.sign = pyo.Constraint(expr=m.weight["a b"] >= 0)
    assert pessopt.solve(m).objective == pytest.approx(constrained_optimum(lower=0))


def test_big_ms_prove_nothing_past_the_cost_they_came_from():
    m = pessopt.model("regress", TABLE, y, ridge=0.1, formulation="tight", **FLAGS)
    m.selected["age"].fix(0)
    without = regression(X[:, 1:], y, ridge=0.1)
    result = pessopt.solve(m)
    assert result.status == "optimal"
    assert result.objective == pytest.approx(without.objective(enumerate_regression(without)))
    m.far = pyo.Constraint(expr=m.weight["a b"] >= 50)
    result = pessopt.solve(m)
    assert result.status == "unknown"
    assert "default `formulation`" in result.message


def test_contradictions_and_nonlinear_constraints():
    m = pessopt.model("regress", TABLE, y, **FLAGS)
    m.curved = pyo.Constraint(expr=pyo.exp(m.weight["a b"]) >= 1)
    assert pessopt.solve(m).objective == pytest.approx(constrained_optimum(lower=0), rel=1e-5)
    m.curved.deactivate()
    m.three = pyo.Constraint(expr=sum(m.selected.values()) >= 3)
    assert pessopt.solve(m).status == "infeasible"


def test_forbidding_a_critics_feature_gives_the_next_best_in_any_formulation():
    log = random_log(1, n=12, d=4)
    free = pessopt.solve(pessopt.model("critic", log, **CRITIC))
    expected = pessopt.critic(log, coupling="anchored", **CRITIC)
    assert (free.status, free.consistent) == ("optimal", expected.consistent)
    assert free.value == pytest.approx(expected.value, abs=1e-6)
    banned = int(np.flatnonzero(free.stages[0].weights)[-1])
    values = []
    for k, formulation in enumerate(
        ["presolved", "big-m", "sos1", "perspective", "hull", "rank-one"]
    ):
        m = pessopt.model("critic", log, formulation=formulation, **CRITIC)
        m.ban = pyo.Constraint(expr=m.selected[0, f"x{banned}"] == 0)
        m.sign = pyo.Constraint(expr=m.weight[1, "x0"] >= 0.2)
        result = pessopt.solve(m, BACK_ENDS[k % 3])
        assert result.status == "optimal", result.message
        assert result.stages[0].weights[banned] == 0
        assert result.stages[1].weights[0] >= 0.2 - 1e-9
        values.append(result.value)
    assert np.ptp(values) < 1e-6 < values[0] - free.value


def test_misuse_is_refused():
    m = pessopt.model("regress", TABLE, y, **FLAGS)
    with pytest.raises(InputError, match="scip, highs or ortools"):
        pessopt.solve(m, "search")
    with pytest.raises(InputError, match="not from pessopt"):
        pessopt.solve(pyo.ConcreteModel())
    with pytest.raises(InputError, match="regress, critic"):
        pessopt.model("learn", TABLE)


@pytest.mark.parametrize("solver", [IPOPT])
def test_a_solver_without_integers_is_refused_for_that_reason(solver):
    with pytest.raises(InputError, match="ipopt takes no integer variables"):
        pessopt.regress(TABLE, y, solver=solver, **FLAGS)


def test_a_printed_model_shows_the_papers_symbols(capsys):
    pessopt.model("regress", TABLE, y, ridge=0.1, l1=2, **FLAGS).pprint()
    printed = " ".join(capsys.readouterr().out.split())
    for line in "w.count : s :", "shift.count : K :", "w.size[3] : B :", "lam*(w.x[0]**2":
        assert line in printed
    assert " object at " not in printed
    m = pessopt.model("critic", random_log(1, n=12, d=4), **CRITIC)
    assert str(m.step[0].ellipsoid.expr).endswith("<=  step[0].alpha**2")
    solved, b = pessopt.solve(m).stages[0], m.step[0]
    Sigma = np.array([[b.Sigma[i, j] for j in range(4)] for i in range(4)])
    move = solved.weights - solved.centre
    assert move @ Sigma @ move == pytest.approx(b.alpha.value**2)


def test_a_new_objective_in_either_sense():
    """The largest weight of `a b` among the fits that cost at most twice the least."""
    m = pessopt.model("regress", TABLE, y, **FLAGS)
    least = pessopt.solve(m).objective
    m.near = pyo.Constraint(expr=m.cost.expr <= 2 * least)
    m.cost.deactivate()
    m.goal = pyo.Objective(expr=m.weight["a b"], sense=pyo.maximize)
    result = pessopt.solve(m)
    assert (result.status, result.objective) == ("optimal", pytest.approx(result.weights[1]))
    assert result.objective <= result.bound <= result.objective + 1e-5
    assert constrained_optimum(lambda S: 1 in S, lower=result.objective) == pytest.approx(2 * least)
    tight = pessopt.model("regress", TABLE, y, ridge=0.1, formulation="tight", **FLAGS)
    tight.cost.expr += tight.weight["age"]
    with pytest.raises(InputError, match="only for the original objective"):
        pessopt.solve(tight)


def test_parameters_are_honoured_or_refused():
    m = pessopt.model("regress", TABLE, y, **FLAGS).clone()
    m.s, m.K, m.lam = 3, 2, 0.1
    expected = pessopt.regress(TABLE, y, sparsity=3, trim=2, ridge=0.1, intercept=False)
    assert pessopt.solve(m).objective == pytest.approx(expected.objective)
    m.B = 0.5
    with pytest.raises(InputError, match="first B; build a new model"):
        pessopt.solve(m)
    log = random_log(1, n=12, d=4)
    m = pessopt.model("critic", log, **CRITIC)
    m.step[0].alpha = m.step[1].alpha = 0.2
    expected = pessopt.critic(log, coupling="anchored", **CRITIC | {"alpha": 0.2})
    assert pessopt.solve(m).value == pytest.approx(expected.value, abs=1e-6)
    m.step[0].alpha = 0.9
    with pytest.raises(InputError, match=r"step\[0\].alpha"):
        pessopt.solve(m)


def test_duals_price_the_constraints_on_the_chosen_support():
    def solved(least):
        m = pessopt.model("regress", TABLE, y, **FLAGS)
        m.dual = pyo.Suffix(direction=pyo.Suffix.IMPORT)
        m.sign = pyo.Constraint(expr=m.weight["age"] >= least)
        return pessopt.solve(m).objective, m.dual[m.sign]

    (low, price), (high, _) = solved(3.0), solved(3.0001)
    assert price == pytest.approx((high - low) / 1e-4, rel=1e-3)
    assert price > 0.1


@pytest.mark.parametrize("coupling", ["anchored", "exact"])
def test_no_weight_is_screened_and_mathopt_finds_the_same_optimum(coupling):
    flags = CRITIC | {"alpha": 0.02, "sparsity": 1, "coupling": coupling}
    log = random_log(1, n=10, d=3)
    m, expected = pessopt.model("critic", log, **flags), pessopt.critic(log, **flags).value
    assert len(m.weight) == 6
    assert all(w.lb < w.ub for w in m.weight.values())
    result = mathopt.solve(pessopt.to_mathopt(m), mathopt.SolverType.GSCIP)
    assert result.objective_value() == pytest.approx(expected, abs=1e-3)
    values = {v.name: value for v, value in result.variable_values().items()}
    assert values[m.weight[0, "x0"].name] == pytest.approx(
        pessopt.solve(m).stages[0].weights[0], abs=1e-3
    )


@pytest.mark.parametrize("formulation", [None, "enumerated"])
def test_the_exact_critic_can_be_constrained_and_maximised(formulation):
    log, flags = (
        random_log(3, n=10, d=3),
        CRITIC | {"sparsity": 1, "alpha": 0.3, "coupling": "exact"},
    )
    m = pessopt.model("critic", log, formulation=formulation, **flags)
    free = pessopt.solve(m)
    assert (free.status, free.coupling, free.presolved) == ("optimal", "exact", not formulation)
    assert free.value == pytest.approx(pessopt.critic(log, **flags).value, abs=1e-6)
    m.start_value.set_sense(pyo.maximize)
    most = pessopt.solve(m)
    assert (most.status, most.value > free.value + 0.1) == ("optimal", True)
    m.start_value.set_sense(pyo.minimize)
    m.middle = pyo.Constraint(expr=m.start_value.expr >= most.value - 0.01)
    assert pessopt.solve(m).value == pytest.approx(most.value - 0.01, abs=1e-6)
    m.middle.set_value(m.start_value.expr >= most.value + 0.01)
    assert pessopt.solve(m).status == "infeasible"


def test_a_loosened_exact_critic_gets_no_proof():
    m = pessopt.model(
        "critic", random_log(3, n=10, d=3), coupling="exact", **CRITIC | {"sparsity": 1}
    )
    b = m.step[0]
    b.ellipsoid.deactivate()
    with pytest.raises(InputError, match=r"step\[0\].ellipsoid is part of the problem"):
        pessopt.solve(m)
    b.ellipsoid.activate()
    b.u_is[0] = b.u[0] == 0
    result = pessopt.solve(m)
    assert result.status != "optimal"
    if result.value is not None:
        assert result.value == pytest.approx(result.problem.start @ result.stages[0].weights)
