import matplotlib
import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_matrix
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import RobustScaler
from sklearn.utils.estimator_checks import check_estimator

from pessopt import (
    SparseRobustRegressor,
    SparseRobustRegressorCV,
    regress,
    regression_path,
    trimmed_scorer,
)


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(60, 8)), columns=["_a", "$b_$", *"cdefgh"])
    y = 1 + 2 * X["_a"] - X["$b_$"] + 0.1 * rng.normal(size=60)
    y[:6] += 100 * X["h"][:6] + 500
    return X, y


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize(
    "regressor",
    [
        SparseRobustRegressor(sparsity=1, corruption=0.02),
        SparseRobustRegressor(method="srle1"),
        SparseRobustRegressor(method="srle3"),
        SparseRobustRegressorCV((1, 2), corruptions=(0.1,), cv=2, solver="heuristic"),
    ],
    ids=["srle2", "srle1", "srle3", "cv"],
)
def test_scikit_learns_own_checks(regressor):
    checks = check_estimator(regressor, on_fail=None)
    failed = {check["check_name"] for check in checks if check["status"] == "failed"}
    # A weight is no count of copies, since K counts rows. Mirror descent takes no weights.
    excused = "sample_weight_equivalence" if regressor.method == "srle2" else "sample_weight"
    assert len(checks) > 40 and all(excused in name for name in failed), failed


@pytest.mark.parametrize("kind, size", [(SparseRobustRegressor, 2), (SparseRobustRegressorCV, [2])])
def test_a_sparse_matrix_gives_the_dense_fit(data, kind, size):
    X, y = data[0].to_numpy().round(), data[1]
    dense, sparse = (kind(size, solver="heuristic").fit(A, y) for A in (X, csr_matrix(X)))
    np.testing.assert_allclose(sparse.predict(csr_matrix(X)), dense.predict(X))


def test_side_constraints_weights_and_diagnostics_are_those_of_regress(data):
    weights = np.arange(60) % 4
    given = {"include": ["h"], "groups": [["_a", 2]], "best": 3, "solver": "search"}
    fitted = SparseRobustRegressor(3, trim=0, **given).fit(*data, sample_weight=weights)
    same = regress(*data, sparsity=3, sample_weight=weights, **given)
    assert fitted.support_[7] and fitted.support_[0] == fitted.support_[2]
    np.testing.assert_allclose(fitted.coef_, same.weights)
    np.testing.assert_allclose(fitted.residuals_, same.residuals)
    assert (fitted.scale_, list(np.flatnonzero(fitted.outliers_))) == (same.scale, same.outliers)
    assert [value for value, _ in fitted.alternatives_] == [a.objective for a in same.alternatives]


def test_cross_validation_and_the_path_take_constraints_and_weights(data):
    given = {"include": ["h", "g"], "solver": "heuristic"}
    honest = np.arange(60) >= 6
    fitted = SparseRobustRegressorCV(corruptions=[0], **given).fit(*data, sample_weight=honest)
    assert fitted.sparsity_ == 4 and list(np.flatnonzero(fitted.support_)) == [0, 1, 6, 7]
    path = regression_path(*data, trims=[0], sample_weight=honest, **given)
    assert path.sparsities[:3] == [2, 3, 4]
    np.testing.assert_allclose(path.coefs[2, 0], fitted.coef_)


def test_the_fit_is_that_of_regress_with_its_certificate(data):
    fitted = SparseRobustRegressor(2, ridge=1e-3, solver="search").fit(*data)
    same = regress(*data, sparsity=2, corruption=0.1, ridge=1e-3)
    np.testing.assert_allclose(fitted.coef_, same.weights)
    assert fitted.feature_names_in_[fitted.support_].tolist() == ["_a", "$b_$"]
    assert np.flatnonzero(~fitted.inlier_mask_).tolist() == list(range(6))
    assert fitted.certificate_.status == "optimal"
    assert fitted.certificate_.bound == pytest.approx(same.objective, rel=1e-6)


def test_a_grid_search_over_a_pipeline_sees_through_the_poison(data):
    pipeline = make_pipeline(RobustScaler(), SparseRobustRegressor(solver="heuristic"))
    grid = {"sparserobustregressor__sparsity": [1, 2], "sparserobustregressor__trim": [0, 6]}
    search = GridSearchCV(pipeline, grid, scoring=trimmed_scorer(0.3), cv=3).fit(*data)
    assert list(search.best_params_.values()) == [2, 6]


def test_cross_validation_finds_the_coefficients_and_trims_the_poison(data):
    fitted = SparseRobustRegressorCV(solver="heuristic").fit(*data)
    assert fitted.sparsity_ in (2, 3) and not fitted.inlier_mask_[:6].any()
    np.testing.assert_allclose(fitted.coef_, [2, -1, 0, 0, 0, 0, 0, 0], atol=0.07)


def test_the_path_falls_along_both_axes_and_draws(data):
    matplotlib.use("agg")
    path = regression_path(*data, sparsities=[3, 1, 2], trims=[0, 6, 9])
    assert (np.diff(path.objectives, axis=0) <= 0).all() and (np.diff(path.objectives) <= 0).all()
    assert path.objectives[1, 1] == pytest.approx(regress(*data, sparsity=2, trim=6).objective)
    assert path.frame().loc[4, ["sparsity", "trim", "features"]].tolist() == [2, 6, ["_a", "$b_$"]]
    assert path.inlier_masks[1, 1].tolist() == [False] * 6 + [True] * 54
    figure = path.plot(trim=6)
    figure.canvas.draw()
    assert [text.get_text() for text in figure.axes[1].get_legend().get_texts()][:2] == [
        "_a",
        "$b_$",
    ]
