"""Minari datasets as tables, with each episode's final observation as its last row."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pessopt.errors import InputError, require
from pessopt.logs.tables import Table, is_path, read_table, require_size

_PREFIX = "minari:"
_SPACES = ("observation_space", "action_space")


def is_minari(source: Any) -> bool:
    if is_path(source):
        return str(source).startswith(_PREFIX) or Path(source, "data", "metadata.json").is_file()
    return hasattr(source, "iterate_episodes")


def _open(source: Any) -> Any:
    if not is_path(source):
        return source
    try:
        from minari import MinariDataset
        from minari.storage.datasets_root_dir import get_dataset_path

        folder = Path(source, "data")
        if str(source).startswith(_PREFIX):
            folder = get_dataset_path(str(source).removeprefix(_PREFIX)) / "data"
        metadata = json.loads((folder / "metadata.json").read_bytes())
        # To learn a missing space, Minari would build the environment that the metadata names.
        require(
            isinstance(metadata, dict) and all(isinstance(metadata.get(k), str) for k in _SPACES),
            "its metadata omits a space, so opening it would run code that the metadata names; "
            "if you trust it, open it with Minari and pass the MinariDataset",
        )
        return MinariDataset(folder)
    except InputError as error:
        raise InputError(f"cannot read {source}: {error}") from error
    except ImportError as error:
        raise InputError(
            "Minari datasets need an extra: pip install 'minari[create,hdf5]'"
        ) from error
    except (
        OSError,
        ValueError,
        LookupError,
        TypeError,
        AssertionError,
        NotImplementedError,
    ) as error:
        raise InputError(f"cannot read {source}: {error}; see `minari list local`") from error


def _leaves(name: str, space: Any, values: Any) -> Iterator[tuple[str, Any, Any]]:
    """The parts of a Dict or Tuple space, each with its name and its values."""
    parts = getattr(space, "spaces", None)
    if parts is None:
        yield name, space, values
        return
    for key in parts if isinstance(parts, Mapping) else range(len(parts)):
        yield from _leaves(f"{name}.{key}", parts[key], values[key])


def _is_discrete(space: Any) -> bool:
    return hasattr(space, "n") and space.shape == ()


def minari_table(source: Any) -> Table:
    dataset = _open(source)
    require(
        _is_discrete(dataset.action_space),
        f"the dataset's actions are {dataset.action_space}; give one with Discrete actions",
    )
    width = int(np.prod(dataset.observation_space.shape or ()))
    require_size(dataset.total_steps, width, "the observations", "sample fewer episodes")
    pieces: dict[str, list[NDArray[Any]]] = {}
    spaces = {}
    for episode in dataset.iterate_episodes():
        per_action = {
            "action": episode.actions,
            "reward": episode.rewards,
            "terminated": episode.terminations,
            "truncated": episode.truncations,
        }
        parts = {name: np.append(values, np.nan) for name, values in per_action.items()}
        parts["episode"] = np.full(len(episode.rewards) + 1, episode.id)
        for name, space, values in _leaves(
            "state", dataset.observation_space, episode.observations
        ):
            parts[name], spaces[name] = np.asarray(values), space
        for name, values in parts.items():
            pieces.setdefault(name, []).append(values)
    require(pieces, "the dataset has no episodes; give one that has")
    return _table({name: np.concatenate(chunks) for name, chunks in pieces.items()}, spaces)


def _table(arrays: Mapping[str, NDArray[Any]], spaces: Mapping[str, Any]) -> Table:
    columns: dict[str, NDArray[Any]] = {}
    labelled: list[str] = []
    for name, values in arrays.items():
        parts = {name: values}
        if values.ndim > 1:
            parts = {
                f"{name}[{j}]": part for j, part in enumerate(values.reshape(len(values), -1).T)
            }
        columns |= parts
        space = spaces.get(name)
        if values.dtype.kind == "U" or _is_discrete(space) or hasattr(space, "nvec"):
            labelled += parts
    table = replace(read_table(columns), source="the dataset")
    return table.replacing({name: table.data[name].astype("category") for name in labelled})
