"""The robust scale and the flagged rows, against robustbase's ltsReg."""

import numpy as np
import pandas as pd
import pytest

from pessopt import regress
from pessopt.problems.regression import Fit
from pessopt.solvers.regression.outliers import reweighted
from tests.solvers.regression.cases import planted, regression


def contaminated(d):
    X, y, _ = planted(d, 20, d, d, noise=0.3)
    y[:3] += [1, 2, -9]
    return X, y


# From robustbase 0.95, with nsamp="exact" and the alpha that gives this many trimmed rows.
@pytest.mark.parametrize(
    ("d", "trim", "intercept", "scale", "flagged"),
    [
        (1, 9, True, 0.46394572, [0, 1, 2]),
        (1, 4, False, 0.45141263, [0, 1, 2]),
        (2, 8, True, 0.48260457, [1, 2]),
        (3, 2, True, 0.5973922, [2]),
        (3, 5, False, 0.46253686, [0, 1, 2]),
        (2, 0, True, 1.2211223, [2]),
    ],
)
def test_scale_and_outliers_are_those_of_ltsreg(d, trim, intercept, scale, flagged):
    output = regress(*contaminated(d), sparsity=d, trim=trim, intercept=intercept)
    assert (output.scale, output.outliers) == (pytest.approx(scale, rel=1e-5), flagged)


def test_published_outliers(shared):
    for case in pd.read_csv(shared / "data/lts_answers.csv").itertuples():
        table = pd.read_csv(shared / f"data/{case.dataset}.csv")
        output = regress(table, target=case.response, sparsity=9, trim=case.n - case.h)
        assert [i + 1 for i in output.outliers] == list(map(int, case.flagged_rows.split()))


def test_an_exact_fit_flags_only_the_rows_off_it():
    X, y, _ = planted(0, 20, 3, 2, noise=0)
    y[4] += 1e-6
    output = regress(X, y, sparsity=2, trim=5)
    assert (output.scale, output.outliers) == (0, [4])


def test_too_few_rows_give_no_scale():
    scale, outliers = reweighted(regression(np.eye(3), [1, 2, 3], 3), Fit(np.ones(3)))
    assert scale == np.inf and not outliers.any()
