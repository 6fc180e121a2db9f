"""N episodes of up to H steps."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from pessopt.arrays import Array, Index, Mask
from pessopt.logs.encoders import ArrayEncoder, Encoder, Label
from pessopt.logs.states import ArrayStates, States, TableStates


@dataclass(frozen=True, eq=False)
class TableFeatures:
    """A table log's states: each distinct one once, and where it occurs."""

    values: Array  # (distinct states, p), as `TableStates` holds them
    index: Index  # (N, H) into `values`; 0 after an episode's end
    encoder: Encoder


class Log:
    """`features[n, h, a]` is φ(state of episode n at step h, action a).

    An episode earns nothing after `lengths[n]` steps, unless `truncated[n]` says that it was cut off.
    """

    def __init__(
        self,
        features: ArrayLike | TableFeatures,
        actions: ArrayLike,
        rewards: ArrayLike,
        lengths: ArrayLike | None = None,
        names: Sequence[str] | None = None,
        truncated: ArrayLike | None = None,
        episodes: Sequence[Label] | None = None,
        start: States | None = None,
    ) -> None:
        self.actions: Index = np.asarray(actions, dtype=np.int64)
        self.rewards: Array = np.asarray(rewards, dtype=np.float64)
        n, horizon = self.rewards.shape
        self.lengths: Index = np.full(n, horizon) if lengths is None else np.asarray(lengths)
        self.truncated: Mask = np.zeros(n, bool) if truncated is None else np.asarray(truncated)
        self.episodes: Sequence[Label] = range(n) if episodes is None else episodes
        self.features: Array | TableFeatures
        self.encoder: Encoder
        if isinstance(features, TableFeatures):
            self.features, self.encoder = features, features.encoder
        else:
            self.features = np.asarray(features)
            _, _, n_actions, d = self.features.shape
            named = tuple(f"x{j}" for j in range(d)) if names is None else tuple(names)
            self.encoder = ArrayEncoder(named, tuple(range(n_actions)))
        self.start = start  # None: the episodes' own first states

    @property
    def n_episodes(self) -> int:
        return len(self.rewards)

    @property
    def horizon(self) -> int:
        return int(self.rewards.shape[1])

    @property
    def n_actions(self) -> int:
        return len(self.encoder.actions)

    @property
    def n_features(self) -> int:
        return len(self.encoder.names)

    @property
    def names(self) -> Sequence[str]:
        return self.encoder.names

    @property
    def alive(self) -> Mask:
        """(N, H): the episode has a row at this step."""
        return np.arange(self.horizon) < self.lengths[:, None]

    @property
    def usable(self) -> Mask:
        """(N, H): alive, and what follows is known. A cut-off before step H hides it."""
        cut_off = self.truncated & (self.lengths < self.horizon)
        usable: Mask = np.arange(self.horizon) < (self.lengths - cut_off)[:, None]
        return usable

    def states(self, h: int) -> States:
        """Every episode's state at step h. Rows that are not alive hold finite filler."""
        if isinstance(self.features, TableFeatures):
            return TableStates(self.features.values[self.features.index[:, h]], self.n_actions)
        return ArrayStates(self.features[:, h])
