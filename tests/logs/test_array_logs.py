import tracemalloc

import numpy as np
import pytest

from pessopt import InputError, Log, read_log, write_archive
from pessopt.logs.steps import Regressions


def arrays(n=4, horizon=3, d=5):
    rng = np.random.default_rng(0)
    return {
        "features": rng.normal(size=(n, horizon, 2, d)),
        "actions": rng.integers(2, size=(n, horizon)),
        "rewards": rng.random((n, horizon)),
    }


def spoiled(name, place, value):
    values = arrays()[name].astype(float)
    values[place] = value
    return {name: values}


@pytest.fixture
def saved(tmp_path):
    def saved(**changes):
        np.savez(tmp_path / "log.npz", **(arrays() | changes))
        return tmp_path / "log.npz"

    return saved


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_checking_neither_copies_nor_shadows_the_features(dtype):
    given = arrays(n=100, d=5000)
    given["features"] = given["features"].astype(dtype)
    tracemalloc.start()
    log = Log(**given)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert np.shares_memory(log.features, given["features"])
    assert peak < given["features"].size / 2  # not even a mask


def test_padding_is_ignored_and_the_callers_arrays_are_untouched():
    given = spoiled("features", (1, 2), np.nan) | spoiled("actions", (1, 2), -1)
    given |= spoiled("rewards", (1, 2), np.nan)
    log = Log(**given, lengths=[3, 2, 3, 3], names=["a", "a", "", "b", "c"])
    assert (log.features[1, 2].sum(), log.actions[1, 2], log.rewards[1, 2]) == (0, 0, 0)
    assert np.isnan(given["features"][1, 2]).all() and np.isnan(given["rewards"][1, 2])
    assert log.names == ("a", "a.2", "x2", "b", "c")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (spoiled("features", (2, 1, 0, 3), np.inf), "episode 2, step 1 has a feature"),
        (spoiled("rewards", (3, 0), np.nan), "episode 3, step 0 has a reward"),
        (spoiled("actions", (1, 1), 2), "episode 1, step 1 has an action outside 0 to 1"),
        (spoiled("actions", (1, 1), 0.5), "has an action outside"),
        ({"features": np.ones((4, 3, 5))}, r"features has shape \(4, 3, 5\)"),
        ({"features": np.ones((4, 2, 2, 5))}, "features has 2 steps"),
        ({"rewards": np.ones(4)}, "rewards has shape"),
        ({"actions": np.full((4, 3), "left")}, "give real numbers"),
        ({"lengths": [3, 4, 1, 1]}, "episode 1 has a length outside 1 to 3"),
        ({"names": ["a"]}, "names has shape"),
        ({"names": np.array(list("abcde"), object)}, "cannot read names"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_faults_name_their_place(saved, changes, message):
    with pytest.raises(InputError, match=message):
        read_log(saved(**changes))


def test_other_arrays_are_never_loaded(saved):
    log = read_log(saved(notes=np.array([{"needs": "pickle"}], object)), horizon=2)
    np.testing.assert_equal(log.features, arrays()["features"][:, :2])


def test_files_and_flags_that_cannot_work_are_refused(saved, tmp_path):
    with pytest.raises(InputError, match="tables only"):
        read_log(saved(), drop=["x0"])
    with pytest.raises(InputError, match="`horizon` is 4"):
        read_log(saved(), horizon=4)
    np.savez(tmp_path / "part.npz", features=[1])
    with pytest.raises(InputError, match="no array 'actions'"):
        read_log(tmp_path / "part.npz")
    (tmp_path / "cut.npz").write_bytes(saved().read_bytes()[:300])
    with pytest.raises(InputError, match="not a whole NPZ file"):
        read_log(tmp_path / "cut.npz")


@pytest.mark.parametrize(("observations", "usable"), [(3, [2, 1, 2, 3]), (4, [2, 2, 2, 3])])
def test_flags_for_every_step_end_the_episodes(saved, observations, usable):
    terminated, truncated = np.zeros((2, 4, 3), bool)
    terminated[[0, 2], 1] = truncated[[1, 2], 1] = True
    features = arrays(horizon=observations)["features"]
    log = read_log(saved(features=features, terminated=terminated, truncated=truncated))
    assert log.alive.sum(axis=1).tolist() == [2, 2, 2, 3]
    assert log.usable.sum(axis=1).tolist() == usable


def test_a_table_log_survives_being_written_as_arrays(tmp_path):
    table = {
        "episode": list("aaabb"),
        "x": [0.1, 0.2, 0.7, 0.3, 0.4],
        "action": ["up", "down", "up", "up", None],
        "reward": [1, 2, 3, 4, None],
        "truncated": [0, 0, 0, 1, 0],
    }
    log = read_log(table, start={"x": [0.25]})
    write_archive(log, tmp_path / "log.npz")
    again = read_log(tmp_path / "log.npz")
    assert (again.episodes, again.encoder.actions) == (["a", "b"], ["down", "up"])
    np.testing.assert_equal((again.usable, again.observed), (log.usable, log.observed))
    for Z, same in zip(Regressions(log).Z, Regressions(again).Z, strict=True):
        np.testing.assert_equal(Z.dense(), same.dense())
    w = np.arange(6.0)
    np.testing.assert_allclose(again.start.scores(w), log.start.scores(w))


def test_labels_past_64_bits_are_written_without_a_pickle(tmp_path):
    log = Log(np.ones((2, 1, 2, 1)), [[0], [1]], [[0], [1]], episodes=[3, 10**20])
    write_archive(log, tmp_path / "log.npz")
    assert read_log(tmp_path / "log.npz").episodes == ["3", str(10**20)]


@pytest.mark.parametrize(
    "faulty", [{"action_labels": ["a", "a"]}, {"action_labels": [np.nan, 1]}, {"is_cost": [1, 0]}]
)
def test_an_archive_with_faulty_labels_or_flags_is_refused(tmp_path, faulty):
    arrays = {"features": np.ones((2, 1, 2, 1)), "actions": [[0], [1]], "rewards": [[0], [1]]}
    np.savez(tmp_path / "log.npz", **arrays, **faulty)
    with pytest.raises(InputError, match=next(iter(faulty))):
        read_log(tmp_path / "log.npz")
