import numpy as np
import pytest

from pessopt import InputError, read_log
from tests.logs.cases import tidy

LOG = tidy().assign(
    action=["wait", "big dose", "wait"] * 12, Allowed_Big_Dose=["no", "yes", ""] * 12
)


def test_allowed_columns_are_masks_and_not_features():
    log = read_log(LOG.assign(allowed_guests=range(36)))
    assert log.allowed[0].tolist() == [[False, True], [True, True], [True, True]]
    assert [each.column for each in log.encoder.transforms] == ["heat", "zone", "allowed_guests"]
    np.testing.assert_equal(log.states(0).allowed, log.allowed[:, 0])
    np.testing.assert_equal(log.encoder.encode(log.states(0).frame()).allowed, [[False, True]] * 12)
    assert log.with_horizon(4).allowed[:, 3].all()


def test_states_that_differ_only_in_what_they_allow_are_distinct():
    log = read_log(LOG.drop(columns=["heat", "zone"]))
    assert log.features.index[0].tolist() == [0, 1, 1]


def test_new_states_bring_their_own_masks():
    encoder = read_log(LOG).encoder
    states = encoder.encode({"heat": [1, 2], "zone": "east", "allowed_wait": [0, 1]})
    assert states.restricted(np.array([[0.0, 1.0], [0.3, 0.7]])).tolist() == [[1, 0], [0.3, 0.7]]
    assert states.masked(np.array([[0.0, 1.0]] * 2)).argmax(axis=1).tolist() == [0, 1]
    with pytest.raises(InputError, match=r"row 0.* leaves no action allowed"):
        encoder.encode(LOG.assign(allowed_wait=False))
