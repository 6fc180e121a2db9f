import json

import numpy as np
import pytest

from pessopt import InputError, read_log

minari = pytest.importorskip("minari")
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture
def dataset(tmp_path, monkeypatch):
    from gymnasium import spaces
    from minari.data_collector import EpisodeBuffer

    def episode(cells, actions, rewards, terminated):
        last = np.arange(len(actions)) == len(actions) - 1
        gears = np.column_stack([np.array(cells) % 3, np.array(cells) % 2])
        wind = np.outer(cells, [1, -1]) / 10
        return EpisodeBuffer(
            observations={"cell": np.array(cells), "gears": gears, "wind": wind},
            actions=np.array(actions),
            rewards=rewards,
            terminations=last & terminated,
            truncations=last & (not terminated),
        )

    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    return minari.create_dataset_from_buffers(
        "toy-v0",
        [episode([0, 1, 2, 3], [1, 0, 1], [0, 0, 1.0], True), episode([0, 5], [0], [0.5], False)],
        action_space=spaces.Discrete(2),
        observation_space=spaces.Dict(
            cell=spaces.Discrete(6),
            gears=spaces.MultiDiscrete([3, 2]),
            wind=spaces.Box(-1, 1, (2,)),
        ),
    )


def test_a_dataset_by_object_name_or_folder(dataset, tmp_path):
    for source in (dataset, "minari:toy-v0", tmp_path / "toy-v0"):
        log = read_log(source)
        assert log.rewards.tolist() == [[0, 0, 1], [0.5, 0, 0]]
        assert (log.usable.sum(axis=1).tolist(), log.lengths.tolist()) == ([3, 1], [3, 2])
        assert log.encoder.state_names[4:] == [
            "state.cell=5",
            *("state.gears[0]=0", "state.gears[0]=1", "state.gears[0]=2", "state.gears[1]=1"),
            *("state.wind[0]", "state.wind[1]"),
        ]
    with pytest.raises(InputError, match="cannot read minari:absent-v0"):
        read_log("minari:absent-v0")


@pytest.mark.parametrize("omitted", ["observation_space", "action_space"])
def test_code_that_the_metadata_names_is_never_run(dataset, tmp_path, monkeypatch, omitted):
    from gymnasium.envs.registration import EnvSpec

    marker, module = tmp_path / "ran", f"marks_{omitted}"
    (tmp_path / f"{module}.py").write_text(f"open({str(marker)!r}, 'w').close()\n")
    monkeypatch.syspath_prepend(tmp_path)
    file = tmp_path / "toy-v0" / "data" / "metadata.json"
    metadata = json.loads(file.read_text())
    metadata["env_spec"] = EnvSpec("Toy-v0", f"{module}:Toy").to_json()
    file.write_text(json.dumps(metadata))
    assert read_log(tmp_path / "toy-v0").n_episodes == 2

    del metadata[omitted]
    file.write_text(json.dumps(metadata))
    for source in ("minari:toy-v0", tmp_path / "toy-v0"):
        with pytest.raises(InputError, match="would run code"):
            read_log(source)
    assert not marker.exists()
    with pytest.raises(AttributeError):  # the marker does work: Minari itself imports the module
        minari.MinariDataset(file.parent)
    assert marker.exists()
