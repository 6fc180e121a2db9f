import numpy as np
import pandas as pd
import pytest

from pessopt import InputError, read_log
from tests.logs.cases import assert_same, tidy

LAST = [False, False, True] * 12


@pytest.mark.parametrize("flag", ["terminated", "terminals", "done"])
@pytest.mark.parametrize("dropped", [["episode"], ["episode", "step"]])
def test_end_flags_split_a_log_with_no_episode_column(flag, dropped):
    log = read_log(tidy().drop(columns=dropped).assign(**{flag: LAST}))
    assert_same(log, read_log(tidy()))
    assert log.episode_name(1) == "the episode from row 3"


def test_a_flat_log_may_be_shuffled_if_one_clock_runs_through_it():
    flat = tidy().drop(columns="episode").assign(step=range(36), done=LAST)
    assert_same(read_log(flat.sample(frac=1, random_state=0)), read_log(tidy()))


def test_a_flat_log_may_hold_final_observations_and_unflagged_restarts():
    rows = [(0, 1, 0, 1.0, 0), (1, 2, 1, 1.0, 1), (2, 3, None, None, 0)]
    rows += [(0, 4, 0, 2.0, 0), (1, 5, 0, 2.0, 0), (0, 6, 1, 3.0, 1)]
    log = read_log(pd.DataFrame(rows, columns=["step", "x", "action", "reward", "terminated"]))
    assert log.rewards.tolist() == [[1, 1], [2, 2], [3, 0]]
    assert log.truncated.tolist() == [False, True, False]


def test_the_arrays_of_d4rl_and_d3rlpy(tmp_path):
    arrays = {
        "observations": np.arange(14.0).reshape(7, 2),
        "next_observations": np.arange(14.0).reshape(7, 2) + 2,
        "actions": np.array([[0], [1], [1], [0], [1], [0], [1]]),
        "rewards": np.arange(7.0),
        "terminals": np.array([0, 0, 1, 0, 0, 0, 0], np.float32),
        "timeouts": np.arange(7) == 4,
    }
    np.savez(tmp_path / "flat.npz", **arrays)
    for source in (arrays, tmp_path / "flat.npz"):
        log = read_log(source)
        assert log.rewards.tolist() == [[0, 1, 2], [3, 4, 0], [5, 6, 0]]
        assert log.truncated.tolist() == [False, True, True]
        assert log.encoder.state_names == ["intercept", "observations[0]", "observations[1]"]
    with pytest.raises(InputError, match="each action is a vector"):
        read_log(arrays | {"actions": np.ones((7, 3))})


def test_usual_names_and_named_indexes(tmp_path):
    indexed = tidy().set_index(["episode", "step"])[::-1]
    indexed.to_parquet(tmp_path / "log.parquet")
    renamed = tidy().rename(columns={"episode": "Episode ID", "reward": "rewards"})
    repeated = tidy().set_index("episode", drop=False)
    for source in (indexed, tmp_path / "log.parquet", renamed, repeated):
        assert_same(read_log(source), read_log(tidy()))


TIMES = pd.date_range("2024-03-01", periods=36, freq="37min")


@pytest.mark.parametrize(
    "steps",
    [
        TIMES,
        TIMES.tz_localize("Europe/Oslo"),
        TIMES.astype(str),
        TIMES - TIMES[0],
        pd.date_range("2024-03-01", periods=72).delete(range(1, 72, 2)).date,
        pd.date_range("2024-03-01", periods=37).delete(4),
        1.7e9 + 60 * np.arange(36),
        [0, 4, 8] * 12,
        [0, 0.5, 2] * 11 + [1, 2, 30],
    ],
)
def test_times_and_uneven_numbers_order_the_steps(steps):
    frame = tidy().assign(step=steps)
    assert_same(read_log(frame.sample(frac=1, random_state=0)), read_log(tidy()))
    with pytest.raises(InputError, match="repeats step"):
        read_log(frame.iloc[[0, 1, 1, 2]])
