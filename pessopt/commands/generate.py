"""`pessopt generate`: a log whose MDP is known."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from pessopt.choices import AttackName
from pessopt.commands.base import PYTHON_ONLY, Output, listing, text_table
from pessopt.errors import require
from pessopt.files import FilePath, check_outputs

if TYPE_CHECKING:
    from numpy.random import Generator
    from pandas import DataFrame

    from pessopt.arrays import Array, Index
    from pessopt.instances.mdp import MDP
    from pessopt.logs.log import Log

MAX_LOG_ENTRIES = 1_000_000_000
_TABLE_SUFFIXES = (".csv", ".tsv", ".parquet")


@dataclass(frozen=True, eq=False)
class GenerateOutput(Output):
    instance: str
    episodes: int
    horizon: int
    attack: str
    poisoned: Index
    optimal_value: float
    behaviour_value: float
    uniform_value: float
    log_file: str | None
    mdp_file: str | None
    log: Log | DataFrame = field(metadata=PYTHON_ONLY, repr=False)
    mdp: MDP = field(metadata=PYTHON_ONLY, repr=False)

    def summary(self) -> str:
        attacked = f"{len(self.poisoned)} by {self.attack}: {listing(self.poisoned.tolist())}"
        return text_table(
            [
                ("instance", f"{self.instance}, {self.episodes} episodes, horizon {self.horizon}"),
                ("poisoned", attacked if len(self.poisoned) else "none"),
                ("optimal value", self.optimal_value),
                ("behaviour's value", self.behaviour_value),
                ("uniform policy's value", self.uniform_value),
                ("log", self.log_file or "not written; give `out`"),
                ("MDP", self.mdp_file),
            ]
        )


def generate(
    *,
    out: FilePath | None = None,
    instance: str | None = None,
    episodes: int = 300,
    horizon: int | None = None,
    features: int | None = None,
    sparsity: int | None = None,
    actions: int | None = None,
    states: int | None = None,
    expertise: float | None = None,
    attack: AttackName | None = None,
    corruption: float | None = None,
    seed: int = 0,
) -> GenerateOutput:
    """Write a synthetic log, poisoned or clean, with the MDP that it came from.

    Args:
        out: The log, as .npz, .csv, .tsv or .parquet. The MDP goes beside it, as NAME.mdp.npz.
        instance: sparse, correlated or bernoulli for arrays; table, icu-sepsis or a Gymnasium
            toy-text name for a table (default: sparse or table, to suit `out`).
        episodes: How many episodes to log.
        horizon: Steps in an episode (default: 4; 10 for icu-sepsis; 20 for Gymnasium).
        features: Features of a generated MDP, or its state columns (default: 600, or 100).
        sparsity: How many features matter, the constant included (default: 4).
        actions: Actions of a generated MDP.
        states: States of a generated MDP.
        expertise: Share of logged actions that are optimal, the rest being uniform (default: 0;
            for icu-sepsis, the clinicians' policy).
        attack: none, flipped, gross, lure, actions, transitions, thin, leverage or decoy
            (default: gross if `corruption` is given).
        corruption: Share of the episodes to poison (default: 0.1 if `attack` is given).
        seed: Seed of the MDP, the episodes and the attack.
    """
    import numpy as np

    from pessopt.instances.attacks import poison
    from pessopt.instances.episodes import sample
    from pessopt.instances.storage import Instance
    from pessopt.logs.archives import write_archive
    from pessopt.logs.log import Log
    from pessopt.logs.writing import write_table

    require(seed >= 0, f"`seed` is {seed}; give a whole number, 0 or more")
    suffix = None if out is None else Path(out).suffix.lower()
    if out is not None:
        require(
            suffix in (".npz", *_TABLE_SUFFIXES),
            f"`out` is {out}; end it in .npz, {', '.join(_TABLE_SUFFIXES)}",
        )
    mdp_file = None if out is None else str(Path(out).with_suffix(".mdp.npz"))
    check_outputs({"`out`": out, "the MDP's file": mdp_file})
    instance = instance or ("table" if suffix in _TABLE_SUFFIXES else "sparse")
    attack = attack or ("gross" if corruption else "none")
    rng = np.random.default_rng(seed)
    sizes = {"features": features, "sparsity": sparsity, "actions": actions, "states": states}
    mdp, behaviour = _build(
        instance, horizon, {k: v for k, v in sizes.items() if v is not None}, rng
    )
    if behaviour is None or expertise is not None:
        behaviour = mdp.behaviour(expertise or 0.0)
    arrays = isinstance(mdp.features, np.ndarray)
    require(
        suffix is None or arrays == (suffix == ".npz"),
        f"`instance={instance!r}` gives {'arrays' if arrays else 'a table'}; "
        f"end `out` in {'.npz' if arrays else '.csv'}",
    )
    require(
        episodes * mdp.horizon * (mdp.features.size // mdp.n_states + 8) <= MAX_LOG_ENTRIES,
        f"the log is over the limit of {MAX_LOG_ENTRIES:,} entries; lower `episodes`",
    )
    share = 0.1 if corruption is None else corruption
    drawn = poison(sample(mdp, episodes, behaviour, rng), attack, share, rng)
    log = drawn.log() if arrays else drawn.table()
    if out is not None and mdp_file is not None:
        if isinstance(log, Log):
            write_archive(log, out)
        else:
            write_table(log, out)
        Instance(mdp, mdp.tabulate(behaviour), drawn.poisoned).save(mdp_file)
    return GenerateOutput(
        instance=instance,
        episodes=episodes,
        horizon=mdp.horizon,
        attack=attack,
        poisoned=drawn.poisoned,
        optimal_value=mdp.optimal_value,
        behaviour_value=mdp.value(behaviour),
        uniform_value=mdp.uniform_value,
        log_file=None if out is None else str(out),
        mdp_file=mdp_file,
        log=log,
        mdp=mdp,
    )


def _build(
    name: str, horizon: int | None, sizes: dict[str, int], rng: Generator
) -> tuple[MDP, Array | None]:
    """The MDP, and its own logging policy if it has one."""
    from pessopt.instances import public
    from pessopt.instances.sparse import GENERATORS

    if name in GENERATORS:
        return GENERATORS[name](horizon=4 if horizon is None else horizon, seed=rng, **sizes), None
    require(
        name == "icu-sepsis" or name[:1].isupper(),
        f"`instance={name!r}` is unknown; choose from {', '.join(GENERATORS)}, icu-sepsis, "
        "or a Gymnasium toy-text name such as FrozenLake-v1",
    )
    require(not sizes, f"`instance={name!r}` has a fixed size; drop `{'`, `'.join(sizes)}`")
    if name == "icu-sepsis":
        return public.icu_sepsis(10 if horizon is None else horizon)
    return public.from_gymnasium(name, 20 if horizon is None else horizon), None
