"""A known MDP as a versioned NPZ file of plain arrays, with the policy that logged in it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pessopt.arrays import Array, Index
from pessopt.errors import InputError, require
from pessopt.files import FilePath, replacing
from pessopt.instances.mdp import MDP
from pessopt.logs.archives import is_archive, read_arrays

FORMAT = "pessopt-mdp"
VERSION = 1
_ARRAYS = ("transitions", "payoffs", "start", "terminal")
_SETTINGS = ("horizon", "noise", "bernoulli", "reward_range")


@dataclass(frozen=True, eq=False)
class Instance:
    mdp: MDP
    behaviour: Array  # (H, S, A)
    poisoned: Index  # the episodes of its log that were rewritten

    def save(self, path: FilePath) -> None:
        arrays: dict[str, Any] = {name: getattr(self.mdp, name) for name in (*_ARRAYS, *_SETTINGS)}
        features = self.mdp.features
        if isinstance(features, np.ndarray):
            arrays["features"] = features
        else:  # a record array keeps each column's name and type without pickling
            columns = [np.array(features[name].tolist()) for name in features]
            arrays["features"] = np.rec.fromarrays(columns, names=list(features))  # type: ignore[call-overload]
        arrays.update(behaviour=self.behaviour, poisoned=self.poisoned)
        with replacing(path) as scratch, scratch.open("wb") as file:
            np.savez_compressed(file, format=FORMAT, version=VERSION, **arrays)


def is_instance_file(source: Any) -> bool:
    return is_archive(source) and str(read_arrays(source, (), ["format"]).get("format")) == FORMAT


def load_instance(path: FilePath) -> Instance:
    remedy = "give the .mdp.npz file that `pessopt generate` wrote"
    require(is_instance_file(path), f"{path} is not a saved MDP; {remedy}")
    version = read_arrays(path, ["version"])["version"].tolist()
    require(version == VERSION, f"{path} has format version {version}; upgrade pessopt")
    saved = read_arrays(path, (*_ARRAYS, *_SETTINGS, "features", "behaviour", "poisoned"))
    features = saved["features"]
    try:
        low, high = saved["reward_range"].tolist()
        mdp = MDP(
            transitions=saved["transitions"],
            payoffs=saved["payoffs"],
            start=saved["start"],
            horizon=int(saved["horizon"]),
            features=pd.DataFrame(features) if features.dtype.names else features,
            terminal=saved["terminal"].astype(bool),
            noise=float(saved["noise"]),
            bernoulli=bool(saved["bernoulli"]),
            reward_range=(low, high),
        )
        return Instance(mdp, mdp.tabulate(saved["behaviour"]), saved["poisoned"])
    except (TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged ({error}); {remedy}") from error


def load_mdp(path: FilePath) -> MDP:
    """Restore the MDP that `generate` wrote, whose `value` and `regret` score a policy exactly."""
    return load_instance(path).mdp
