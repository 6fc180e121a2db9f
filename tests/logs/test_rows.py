import numpy as np

from pessopt.logs.log import Log
from pessopt.logs.rows import Rows


def test_rows_tell_an_ending_from_a_cut_off():
    features = np.arange(3 * 3 * 2.0).reshape(3, 3, 2, 1)
    rewards = np.arange(9.0).reshape(3, 3)
    log = Log(features, np.ones((3, 3)), rewards, [3, 2, 1], truncated=[False, True, False])
    rows = Rows.of(log)
    assert rows.following.tolist() == [1, 2, -1, 4, -1, -1]
    assert rows.cut_off.tolist() == [False, False, False, False, True, False]
    assert rows.ahead(np.arange(9.0) + 10).tolist() == [11, 12, 0, 14, 0, 0]
    second = rows.take(np.array([False, True, False]))
    assert second.totals(second.reward)[:, 1].tolist() == [0, 0, 0, 3, 4, 0, 0, 0, 0]
