"""SRLE2's models against enumeration, on data that strain a solver and with side constraints."""

import numpy as np
import pytest

from pessopt.models.formulations import names_for
from pessopt.solvers.mip.solve import solve_model
from pessopt.solvers.options import Options
from pessopt.solvers.regression.mip import formulate
from pessopt.solvers.regression.solve import solve_regression
from tests.solvers.mip.cases import BACK_ENDS, data, regression
from tests.solvers.regression.cases import awkward
from tests.solvers.regression.enumeration import enumerate_regression

WEIGHTS = np.array([1, 0.2, 3, 0, 1, 2, 1.0])
SIDES = {
    "forced": {"include": (3,)},
    "grouped": {"groups": ((0, 2), (1, 3)), "sparsity": 1},
    "forced group": {"include": (2,), "groups": ((2, 3),), "l1": 1.5},
    "weighted": {"row_weights": WEIGHTS, "intercept": True},
    "all": {"include": (3,), "groups": ((0, 2),), "row_weights": WEIGHTS},
}


@pytest.mark.parametrize(("k", "formulation"), list(enumerate(names_for("regress"))))
def test_forced_columns_groups_and_row_weights(k, formulation):
    """The model alone: its optimum, and the point that it maps back."""
    for i, side in list(enumerate(SIDES.values()))[k % 2 :: 2]:
        trim = int(formulation != "hull" and i in (1, 3, 4))
        problem = regression(*data(k, n=7), trim=trim, ridge=0.05, **side)
        best, built = (
            problem.objective(enumerate_regression(problem)),
            formulate(problem, formulation),
        )
        outcome = solve_model(built.model, BACK_ENDS[(i + k) % 3])
        assert [outcome.objective, outcome.bound] == pytest.approx([best] * 2, rel=2e-6), side
        fit = built.read(built.model)
        assert problem.objective(fit) == pytest.approx(best, rel=1e-5)
        assert len(problem.used_groups(fit)) <= problem.sparsity


def strained(kind, size, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(8, 4))
    y = X[:, 1] - 0.5 * X[:, 2] + 0.1 * rng.normal(size=8)
    if kind == "dominant":
        X[:, 0] *= size
        y += X[:, 0]
    else:
        X[:, 1] += size
        y += 3 * size
    return regression(X, y, sparsity=2, trim=seed % 2, intercept=True)


@pytest.mark.parametrize("kind", ["dominant", "offset"])
@pytest.mark.parametrize(("seed", "size"), list(enumerate([1e4, 1e6, 1e8])))
def test_dominant_columns_and_offsets_get_the_optimum_or_no_proof(kind, seed, size):
    """Judged by relative error alone. Without the presolve, a proof may be out of reach."""
    problem = strained(kind, size, seed)
    best = problem.objective(enumerate_regression(problem))
    for k, solver in enumerate(BACK_ENDS[: 1 if problem.trim else None]):
        result = solve_regression(problem, Options(solver))
        assert (result.status, result.objective) == ("optimal", pytest.approx(best, rel=1e-5))
        if k == seed % 3 and not problem.trim:
            result = solve_regression(problem, Options(solver, "sos1", warm_start=False))
            assert result.status in ("optimal", "feasible", "unknown")
            assert result.status != "optimal" or result.objective == pytest.approx(best, rel=1e-5)
            assert result.bound <= best * (1 + 1e-5)


def test_a_bound_is_not_believed_past_the_solvers_range():
    """With one row a million times the others, SCIP has cut off the optimum."""
    X, y = data(2, n=8)
    X[-1] *= 1e7
    result = solve_regression(regression(X, y, trim=0), Options("scip", "sos1"))
    assert (result.status, result.bound) == ("feasible", 0.0)
    assert "tolerances" in result.message


@pytest.mark.parametrize("kind", ["rare", "ties", "zeros"])
def test_screening_and_centring_keep_the_optimum(kind):
    for seed in range(3):
        problem = awkward(seed, kind, 9, 4, 2, 2)
        best = problem.objective(enumerate_regression(problem))
        result = solve_regression(problem, Options(BACK_ENDS[seed]))
        assert result.objective == pytest.approx(best, abs=2 * problem.tolerance(best))
        assert (result.status, result.formulation, result.presolved) == (
            "optimal",
            "presolved",
            True,
        )
