import numpy as np
import pandas as pd
import pytest
import scipy.sparse

from pessopt import InputError
from pessopt.logs.regressors import read_regression_data

TABLE = pd.DataFrame(
    {
        "day": pd.date_range("1970-01-01", periods=60),
        "site": list("abc") * 20,
        "name": [f"beam {i}" for i in range(60)],
        "y": np.arange(60) / 2,
    }
)


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet"])
def test_a_date_is_a_number_and_an_id_is_left_out(tmp_path, suffix, caplog):
    path = tmp_path / f"table.{suffix}"
    getattr(TABLE, "to_" + suffix.replace("xlsx", "excel"))(path, index=False)
    for source in (TABLE, path):
        data = read_regression_data(source, None, "y")
        assert data.labels.features == ["day", "site=a", "site=b", "site=c"]
        assert data.values[:, 0].tolist() == list(range(60))
        np.testing.assert_equal(data.encoder.encode(source), data.values)
    assert "left out column 'name'" in caplog.text


def test_new_rows_are_encoded_by_name():
    encoder = read_regression_data(TABLE, None, "y").encoder
    assert encoder.sources == ["day", "site", "site", "site"]
    new = {"Site": ["c", "z"], "day": ["1970-01-03", "1970-01-01"]}
    assert encoder.encode(new).tolist() == [[2, 0, 0, 1], [0, 0, 0, 0]]


@pytest.mark.parametrize("kind", [scipy.sparse.csr_matrix, scipy.sparse.coo_array, np.array])
def test_arrays_and_sparse_matrices(kind):
    X = np.diag([1.0, 2, 3])
    data = read_regression_data(kind(X), [1, 2, 3], None)
    np.testing.assert_equal((data.values, data.encoder.encode(kind(X))), (X, X))
    fewer = read_regression_data(kind(X), [1, np.nan, 3], None, drop=["x0"])
    assert (fewer.values.tolist(), fewer.labels.omitted) == ([[0, 0], [0, 3]], [1])
    np.testing.assert_equal(fewer.encoder.encode(kind(X)), X[:, 1:])
    with pytest.raises(InputError, match="X has 1 columns"):
        data.encoder.encode(X[:, :1])


def test_a_huge_sparse_matrix_is_refused_before_it_is_filled():
    with pytest.raises(InputError, match="over the limit"):
        read_regression_data(scipy.sparse.coo_array((10**6, 10**6)), np.zeros(10**6), None)


def test_an_index_is_no_feature_and_a_blank_is_refused():
    frame = pd.DataFrame({"x": [1, None, 3], "y": [1, 2, 3]}).rename_axis("visit")
    with pytest.raises(InputError, match=r"row 1, column 'x' is blank.*`drop_incomplete"):
        read_regression_data(frame, None, "y")
    assert read_regression_data(frame, None, "y", drop_incomplete=True).values.tolist() == [
        [1],
        [3],
    ]
