"""Minari datasets as tables, with each episode's final observation as its last row."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pessopt.errors import InputError, require
from pessopt.logs.columns import Column, as_text, spread
from pessopt.logs.tables import Table, is_path, require_size

_PREFIX = "minari:"


def is_minari(source: Any) -> bool:
    if is_path(source):
        return str(source).startswith(_PREFIX) or Path(source, "data", "metadata.json").is_file()
    return hasattr(source, "iterate_episodes")


def _open(source: Any) -> Any:
    if not is_path(source):
        return source
    try:
        import minari

        if str(source).startswith(_PREFIX):
            return minari.load_dataset(str(source).removeprefix(_PREFIX), download=False)
        return minari.MinariDataset(Path(source, "data"))
    except ImportError as error:
        raise InputError(
            "Minari datasets need an extra: pip install 'minari[create,hdf5]'"
        ) from error
    except (OSError, ValueError) as error:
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
    columns: dict[str, Column] = {}
    for name, chunks in pieces.items():
        values = np.concatenate(chunks)
        if values.ndim > 1:
            columns.update(spread(name, values))
        elif values.dtype.kind == "U" or _is_discrete(spaces.get(name)):
            columns[name] = as_text(values, categorical=True)
        else:
            columns[name] = values
    return Table(columns, np.arange(len(columns["episode"])), "the dataset")
