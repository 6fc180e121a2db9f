import json
import math
from pathlib import Path
from typing import get_args

import numpy as np
import pandas as pd
import pyomo.environ as pyo
import pytest

import pessopt
from pessopt.choices import FormulationName
from pessopt.errors import InputError
from pessopt.models.formulations import FORMULATIONS, names_for
from pessopt.models.links import big_m
from pessopt.models.regression.bounds import textbook_bounds, tight_bounds
from pessopt.models.sparsity import reach
from pessopt.solvers.critic import solve_anchored
from pessopt.solvers.critic.anchored import mip as mip_critic
from pessopt.solvers.critic.anchored.freeze import freeze
from pessopt.solvers.export.writers import rescaled
from pessopt.solvers.mip.compiling import active, compile_model
from pessopt.solvers.mip.outer import outer_approximation
from pessopt.solvers.mip.solve import solve_model
from pessopt.solvers.options import Options
from pessopt.solvers.regression import mip as mip_regression
from pessopt.solvers.regression.solve import solve_regression
from tests.solvers.critic.cases import critic_of, enumerate_critic
from tests.solvers.mip.cases import BACK_ENDS, CBC, GLPK, anchored, assert_proves, data, regression
from tests.solvers.regression.enumeration import enumerate_regression

CASES = Path(__file__).parents[1] / "reference_cases"
SETTINGS = {
    "ridge": {"ridge": 0.05},
    "ball": {"l1": 1.5},
    "intercept": {"ridge": 0.05, "l1": 1.0, "intercept": True},
    "bare": {"intercept": True},
}


def optimum(problem):
    return problem.objective(enumerate_regression(problem))


@pytest.mark.parametrize("solver", BACK_ENDS)
@pytest.mark.parametrize(("seed", "kind"), list(enumerate(SETTINGS)))
def test_default_regression_matches_enumeration(solver, seed, kind):
    problem = regression(*data(seed), trim=2, **SETTINGS[kind])
    result = solve_regression(problem, Options(solver))
    assert_proves(result, problem, optimum(problem))
    if "l1" in SETTINGS[kind]:
        assert np.abs(result.point.weights).sum() == pytest.approx(problem.l1)


@pytest.mark.parametrize("kind", ["ridge", "intercept"])
@pytest.mark.parametrize(("seed", "formulation"), list(enumerate(names_for("regress"))))
def test_each_regression_model_has_the_true_optimum(seed, formulation, kind):
    """The model alone, with no start, and no heuristic point to fall back on."""
    problem = regression(*data(seed, n=7, d=3), **SETTINGS[kind])
    model = mip_regression.formulate(problem, formulation).model
    outcome = solve_model(model, BACK_ENDS[(seed + len(kind)) % 3], time_limit=30)
    assert outcome.status == "optimal"
    assert [outcome.objective, outcome.bound] == pytest.approx([optimum(problem)] * 2, rel=2e-6)


@pytest.mark.parametrize("solver", BACK_ENDS)
def test_zero_ridge_needs_no_big_m(solver):
    problem = regression(*data(5, n=6, d=7), sparsity=1, intercept=True)
    assert_proves(solve_regression(problem, Options(solver, "sos1")), problem, optimum(problem))
    with pytest.raises(InputError, match="`l1`"):
        solve_regression(problem, Options(solver, "big-m"))


@pytest.mark.parametrize("l1", [math.inf, 0.1])
@pytest.mark.parametrize(("seed", "formulation"), list(enumerate(names_for("anchored"))))
def test_each_critic_formulation_matches_enumeration(seed, formulation, l1):
    problem = anchored(seed, l1=l1, alpha=0.2 if l1 == math.inf else 0.6)
    best = enumerate_critic(problem)
    result = solve_anchored(problem, Options(BACK_ENDS[(seed + (l1 < 1)) % 3], formulation))
    assert_proves(result, problem, best)
    if l1 < math.inf:
        assert np.isclose(np.abs(result.point.weights).sum(axis=1), [2 * l1, l1]).any()


@pytest.mark.parametrize(("formulation", "trim"), [(None, 3), ("sos1", 0)])
def test_pooled_rows_keep_the_optimum(formulation, trim):
    problem = regression(*data(7, n=300), trim=trim, intercept=True)
    model = mip_regression.formulate(problem, formulation).model
    assert len(model.residual) < 100
    outcome = solve_model(model, "scip")
    best = solve_regression(problem, Options("search")).objective
    assert [outcome.objective, outcome.bound] == pytest.approx([best] * 2, rel=2e-6)


def relaxed(model):
    return solve_model(model, "clarabel", relax=True).bound


@pytest.mark.parametrize("seed", range(2))
def test_stronger_formulations_have_higher_relaxations(seed):
    critic = anchored(seed, d=5, alpha=0.3)
    fitted = regression(*data(seed, n=8, d=5), sparsity=1, trim=0, ridge=0.05)
    for module, problem, best in (
        (mip_critic, critic, enumerate_critic(critic)),
        (mip_regression, fitted, optimum(fitted)),
    ):
        names = "sos1", "big-m", "tight", "perspective", "hull"
        bounds = [relaxed(module.formulate(problem, name).model) for name in names]
        assert (np.diff([*bounds, best]) > -1e-7).all()
        assert bounds[-1] > bounds[1] + 1e-4


def test_conic_trimming_raises_the_relaxation():
    problem = regression(*data(0, n=12), sparsity=4, trim=2, ridge=0.2)
    plain, conic = (
        relaxed(mip_regression.formulate(problem, f).model) for f in ("perspective", "conic")
    )
    assert 1.5 * plain < conic < optimum(problem)


@pytest.mark.parametrize("seed", range(12))
def test_derived_bounds_hold_the_optimum(seed):
    settings = list(SETTINGS.values())[seed % 4]
    problem = regression(*data(seed, n=12, d=3), trim=seed % 3, **settings)
    best = enumerate_regression(problem)
    for bounds in textbook_bounds(problem, best), tight_bounds(problem, best):
        for box, values in (
            (bounds.weights, best.weights),
            (bounds.residuals, problem.residuals(best)),
        ):
            assert (box.lower <= values).all()
            assert (values <= box.upper + 1e-12).all()
        assert bounds.weights.finite or problem.trim == 2


def test_the_outer_approximation_is_linear_and_a_close_bound():
    problem, critic = regression(*data(1), ridge=0.05), anchored(1)
    for model, best in (
        (mip_regression.formulate(problem).model, optimum(problem)),
        (mip_critic.formulate(critic, "tight").model, enumerate_critic(critic)),
    ):
        linear = outer_approximation(model)
        program = compile_model(linear)
        assert not program.quadratics
        assert not program.objective.products
        bound = solve_model(linear, "highs").objective
        assert best - 0.05 * abs(best) < bound < best + 1e-7


def test_refusals_name_what_works():
    wide = regression(*data(0, n=30, d=60), sparsity=4, ridge=0.1)
    huge = regression(np.zeros((2100, 1000)), np.zeros(2100))
    for problem, options, remedy in (
        (wide, Options("scip", "hull"), "formulation='perspective'"),
        (wide, Options("scip", "round"), "presolved, big-m"),
        (wide, Options("no-such-solver"), "scip, highs, ortools"),
        (wide, Options("clarabel"), "solver='scip'"),
        (huge, Options("highs"), "2,000,000; use `solver='search'`"),
    ):
        with pytest.raises(InputError, match=remedy):
            solve_regression(problem, options)
    with pytest.raises(InputError, match="for the anchored critic choose from"):
        solve_anchored(anchored(0), Options("scip", "conic"))


def test_gurobi_by_name():
    pytest.importorskip("gurobipy")
    problem, critic = regression(*data(2), ridge=0.05, intercept=True), anchored(2)
    for formulation in None, "perspective", "indicator":
        options = Options("gurobi", formulation, threads=1)
        assert_proves(solve_regression(problem, options), problem, optimum(problem))
        assert_proves(solve_anchored(critic, options), critic, enumerate_critic(critic))


@pytest.mark.parametrize(
    "name", ["regress-20x10-noise0.1.csv", "critic-00-d8.npz", "critic-04-d60.npz"]
)
def test_reference_cases(name):
    case = json.loads((CASES / "answers.json").read_text())[name]
    if "objective" in case:
        table, best = pd.read_csv(CASES / name), case.pop("objective")
        problem = regression(table.drop(columns="y").to_numpy(), table["y"].to_numpy(), **case)
        module, solve = mip_regression, solve_regression
    else:
        best = case.pop("anchored")
        problem = freeze(critic_of(pessopt.read_log(CASES / name), **case)).anchored
        module, solve = mip_critic, solve_anchored
    for solver in BACK_ENDS:
        assert_proves(solve(problem, Options(solver)), problem, best)
    assert len(active(module.formulate(problem).model, pyo.Var)) < 200


@pytest.mark.parametrize("solver", [CBC, GLPK])
def test_linear_solvers_prove_both_problems_by_outer_approximation(solver):
    problem, critic = regression(*data(2, n=7, d=3), ridge=0.05, intercept=True), anchored(2)
    for formulation in None, "tight":
        options = Options(solver, formulation)
        assert_proves(solve_regression(problem, options), problem, optimum(problem))
        assert_proves(solve_anchored(critic, options), critic, enumerate_critic(critic))
    unbounded = regression(*data(2, n=7, d=3), sparsity=1, trim=0)
    assert_proves(
        solve_regression(unbounded, Options(solver, "sos1")), unbounded, optimum(unbounded)
    )


def test_a_formulation_from_outside_the_package():
    def halves(v):
        """Big-M on the positive and negative parts."""
        v.plus, v.minus = (pyo.Var(v.J, domain=pyo.NonNegativeReals) for _ in range(2))
        v.split = pyo.Constraint(v.J, rule=lambda v, j: v.x[j] == v.plus[j] - v.minus[j])
        v.switch = pyo.Constraint(
            v.J, rule=lambda v, j: v.plus[j] + v.minus[j] <= reach(v.x[j]) * v.on[j]
        )

    seen = []
    mine = pessopt.Formulation("halves", halves, critic=lambda b, _, h: seen.append(h))
    X, y = data(1)
    for size in 1, 1e-6:  # the new variables get their units from the constraints
        flags = {"sparsity": 2, "trim": 1, "ridge": 0.05}
        result = pessopt.regress(X, size * y, formulation=mine, warm_start=False, **flags)
        assert (result.status, result.formulation, result.presolved) == ("optimal", "halves", False)
        assert result.objective == pytest.approx(pessopt.regress(X, size * y, **flags).objective)
    critic = anchored(1)
    assert_proves(solve_anchored(critic, Options("highs", mine)), critic, enumerate_critic(critic))
    assert seen == [0, 1]


def test_every_typed_name_is_in_the_table():
    assert set(get_args(FormulationName)) <= set(FORMULATIONS)


def test_a_rescaled_copy_has_the_same_optimum_and_maps_back():
    X, y = data(0)
    problem = regression(X * [1e3, 1e-3, 1, 1], 1e2 * y, ridge=1e-6, intercept=True)
    built = mip_regression.formulate(problem, "sos1")
    copy, units = rescaled(built.model)
    best = optimum(problem)
    assert solve_model(copy, "scip", unit=best).objective == pytest.approx(best, rel=1e-6)
    assert 0.1 < abs(copy.w.x[0].value) < 10
    weights = [units[x] * x.value for x in copy.w.x.values()]
    assert weights == pytest.approx(enumerate_regression(problem).weights, rel=1e-2, abs=1e-6)


def test_a_faulty_formulation_is_told_its_fault():
    def solved(link, **flags):
        mine = pessopt.Formulation("mine", link)
        return pessopt.regress(*data(1), sparsity=2, formulation=mine, **flags)

    def without_the_first(v):
        big_m(v)
        v.never = pyo.Constraint(v.J & [0], rule=lambda v, j: v.on[j] == 0)

    loose, tight = solved(lambda v: None, ridge=0.05), solved(without_the_first, ridge=0.05, trim=1)
    assert loose.status == tight.status == "feasible"
    assert "allows a point that the problem does not" in loose.message
    assert "cuts off a known point" in tight.message
    with pytest.raises(InputError, match="needs bounds"):
        solved(lambda v: None, trim=4)
    with pytest.raises(InputError, match="regress, anchored, exact"):
        pessopt.Formulation("mine", problems=("critic",))
