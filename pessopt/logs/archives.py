"""Logs and states as NPZ files, which are never unpickled."""

import zipfile
import zlib
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pessopt.errors import InputError, require
from pessopt.files import FilePath, replacing
from pessopt.logs.cells import as_label
from pessopt.logs.encoders import ArrayEncoder
from pessopt.logs.log import Log, TableFeatures, numeric
from pessopt.logs.roles import ACTION, EPISODE, OTHER_ROLES, REWARD, STEP
from pessopt.logs.states import States
from pessopt.logs.tables import Table, is_path, read_table, require_size, unreadable

MAX_ARRAY_BYTES = 16 << 30
_REQUIRED = ("features", "actions", "rewards")
_OPTIONAL = (
    "lengths",
    "names",
    "terminated",
    "truncated",
    "observed_end",
    "propensities",
    "allowed",
    "is_cost",
)
_LABELS = ("episode_labels", "action_labels")


def is_archive(source: Any) -> bool:
    return is_path(source) and Path(source).suffix.lower() == ".npz"


def read_arrays(
    path: FilePath, required: Collection[str], optional: Collection[str] = ()
) -> dict[str, NDArray[Any]]:
    """Only the arrays asked for are read."""
    try:
        with zipfile.ZipFile(path) as archive:
            members = {m.filename.removesuffix(".npy"): m for m in archive.infolist()}
            for name in required:
                require(
                    name in members, f"{path} has no array {name!r}, only {list(members)}; add it"
                )
            wanted = {name: members[name] for name in (*required, *optional) if name in members}
            require(
                sum(member.file_size for member in wanted.values()) <= MAX_ARRAY_BYTES,
                f"{path} is over the limit of {MAX_ARRAY_BYTES >> 30} GiB; sample its episodes",
            )
            return {name: _read_array(archive, member) for name, member in wanted.items()}
    except OSError as error:
        raise unreadable(path, error) from error
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise InputError(f"{path} is not a whole NPZ file; write it with numpy.savez") from error


def _read_array(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> NDArray[Any]:
    try:
        with archive.open(member) as stream:
            return np.lib.format.read_array(stream, allow_pickle=False)
    except ValueError as error:
        raise InputError(
            f"{archive.filename}: cannot read {member.filename} ({error}); "
            "save it as a plain array of numbers or of str"
        ) from error


def is_flat(path: FilePath) -> bool:
    """Whether the arrays have a row for each step, as D4RL and d3rlpy keep them."""
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        names = archive.namelist()
    return "observations.npy" in names and "features.npy" not in names


def read_flat(path: FilePath) -> Table:
    arrays = read_arrays(path, ["observations"], [*EPISODE, *STEP, *ACTION, *REWARD, *OTHER_ROLES])
    return replace(read_table(arrays), source=str(path))


def read_archive(path: FilePath) -> Log:
    arrays: dict[str, Any] = read_arrays(path, _REQUIRED, (*_OPTIONAL, *_LABELS, "start_features"))
    for name in {"names", *_LABELS} & set(arrays):
        if arrays[name].dtype.kind == "S":
            arrays[name] = np.strings.decode(arrays[name], "utf-8", "replace")
    episodes, actions = (_labels(arrays.pop(name, None)) for name in _LABELS)
    start = arrays.pop("start_features", None)
    try:
        _settle_endings(arrays)
        log = Log(**arrays, episodes=episodes)
        if actions is not None:
            named = len(actions) == len(set(actions) - {None}) == log.n_actions
            require(named, "action_labels must hold a different label for each action")
            log.encoder = ArrayEncoder(log.names, actions)
        log.start = None if start is None else log.encoder.encode(start)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    return log


def _labels(values: NDArray[Any] | None) -> list[Any] | None:
    return None if values is None else [as_label(value) for value in values.ravel().tolist()]


def _settle_endings(arrays: dict[str, Any]) -> None:
    """Turn flags for every step, as Gymnasium gives them, into a length and a flag an episode."""
    shape = arrays["rewards"].shape
    terminated = arrays.pop("terminated", None)
    if len(shape) != 2 or 0 in shape:
        return
    n, horizon = shape
    lengths = numeric("lengths", arrays.get("lengths", np.full(n, horizon)), (n,))
    raised = {}
    for name, flags in (("terminated", terminated), ("truncated", arrays.get("truncated"))):
        if flags is not None and flags.shape == shape:
            marked = numeric(name, flags) != 0
            raised[name] = np.where(marked.any(axis=1), marked.argmax(axis=1) + 1, horizon + 1)
            lengths = np.minimum(lengths, raised[name])
        elif flags is not None:
            raised[name] = np.where(numeric(name, flags, (n,)), 0, horizon + 1)
    cut = np.zeros(n, bool)
    if "terminated" in raised:
        cut = raised["terminated"] > lengths
    elif "truncated" in raised:
        cut = raised["truncated"] <= lengths
    features = arrays["features"]
    if features.ndim == 4 and features.shape[:2] == (n, horizon + 1):
        # With one more observation than actions, a cut-off episode has a successor.
        arrays["observed_end"] = cut & (lengths < horizon)
        lengths = lengths + arrays["observed_end"]
    if features.ndim == 4 and len(features) == n:
        features[np.arange(features.shape[1]) >= lengths[:, None]] = 0  # spares `Log` a copy
    arrays.update(lengths=lengths, truncated=cut)


def _plain(labels: Sequence[Any]) -> NDArray[Any]:
    """NumPy would pickle whole numbers past 64 bits."""
    values = np.array(labels)
    return values.astype(str) if values.dtype == object else values


def _expanded(states: States) -> NDArray[Any]:
    m, n_actions, _ = states.shape
    everyone = np.ones(m, bool)
    return np.stack([states.chosen(np.full(m, a), everyone).dense() for a in range(n_actions)], 1)


def write_archive(log: Log, path: FilePath, **extra: Any) -> None:
    """Write a log that `read_log` restores, beside any `extra` arrays."""
    features = log.features
    if isinstance(features, TableFeatures):
        width = log.n_actions * log.n_features
        require_size(log.rewards.size, width, "the expanded features", "keep the log as a table")
        features = np.stack([_expanded(log.states(h)) for h in range(log.horizon)], axis=1)
    arrays: dict[str, Any] = {
        "features": features,
        "actions": log.actions,
        "rewards": log.rewards,
        "lengths": log.lengths,
        "truncated": log.truncated,
        "observed_end": log.observed_end,
        "names": np.array(log.names),
        "episode_labels": _plain(log.episodes),
        "action_labels": _plain(log.encoder.actions),
    }
    optional = {
        "propensities": log.propensities,
        "allowed": log.allowed,
        "is_cost": log.is_cost or None,
    }
    arrays |= {name: values for name, values in optional.items() if values is not None}
    if log.start is not None:
        arrays["start_features"] = _expanded(log.start)
    with replacing(path) as scratch, scratch.open("wb") as file:
        np.savez(file, **arrays, **extra)
