"""N episodes of up to H steps."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cache
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pessopt.arrays import Array, Index, Mask
from pessopt.errors import InputError, require
from pessopt.logs.cells import Label, distinct_names
from pessopt.logs.encoders import ArrayEncoder, Encoder
from pessopt.logs.propensities import Decisions, interpret
from pessopt.logs.states import ArrayStates, States, TableStates
from pessopt.logs.tables import Table

MAX_STEPS = 50_000_000
_SHORTEN = "fill it in, or end the episode before it with `lengths` and `truncated`"


@dataclass(frozen=True, eq=False)
class TableFeatures:
    """A table log's states: each distinct one once, and where it occurs."""

    values: Array  # (distinct states, p), as `TableStates` holds them
    index: Index  # (N, H) into `values`; 0 after an episode's end
    encoder: Encoder
    table: Table  # the user's own columns, a row for each of `values`
    allowed: Mask | None = None  # (distinct states, A); states that differ in this are distinct


class Log:
    """`features[n, h, a]` is φ(state of episode n at step h, action a).

    An episode earns nothing after `lengths[n]` steps, unless `truncated[n]` says that it was cut
    off. Where `observed_end[n]`, its last step is only the state in which it was cut off, with no
    action or reward. Whatever lies past an episode's end is ignored. The features are not copied,
    unless that padding is not finite.

    `propensities[n, h]` is what the log gives as the logger's probability of the logged action,
    which `checked_propensities` tests. `allowed[n, h, a]` is false where action a was unavailable.
    `is_cost` says that the rewards are negated costs, and that values are to be shown as costs.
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
        observed_end: ArrayLike | None = None,
        propensities: ArrayLike | None = None,
        allowed: ArrayLike | None = None,
        is_cost: bool = False,
    ) -> None:
        self.rewards: Array = numeric("rewards", rewards).astype(np.float64)
        require(
            self.rewards.ndim == 2 and self.rewards.size,
            f"rewards has shape {self.rewards.shape}; give (episodes, steps), at least 1 by 1",
        )
        n, horizon = self.rewards.shape
        self.episodes: Sequence[Label] = range(n) if episodes is None else episodes
        require(len(self.episodes) == n, f"give one label for each of the {n} episodes")
        self.places: Sequence[str] = ()  # of the rows of a table that labels no episodes
        self.start = start  # None: the episodes' own first states

        steps = np.full(n, horizon) if lengths is None else numeric("lengths", lengths, (n,))
        self._refuse(~_whole(steps, 1, horizon), f"has a length outside 1 to {horizon}; correct it")
        self.lengths: Index = steps.astype(np.int64)
        self.observed_end: Mask = _flags("observed_end", observed_end, n)
        self.truncated: Mask = _flags("truncated", truncated, n) | self.observed_end

        self.features: Array | TableFeatures
        self.encoder: Encoder
        if isinstance(features, TableFeatures):
            self.features, self.encoder = features, features.encoder
        else:
            self.features = self._checked_features(features)
            self.encoder = _array_encoder(self.features, names)

        self.rewards[~self.alive] = 0.0
        self._refuse(~np.isfinite(self.rewards), f"has a reward that is not finite; {_SHORTEN}")
        taken = np.where(self.alive, numeric("actions", actions, (n, horizon)), 0)
        self._refuse(
            ~_whole(taken, 0, self.n_actions - 1),
            f"has an action outside 0 to {self.n_actions - 1}; number actions from 0",
        )
        self.actions: Index = taken.astype(np.int64)

        self.is_cost = bool(numeric("is_cost", is_cost, ()))
        self.propensity_column: str | None = None
        self._checked: dict[int, Array | None] = {}
        self.propensities: Array | None = None
        if propensities is not None:
            given = numeric("propensities", propensities, (n, horizon))
            self.propensities = np.where(self.alive, given, 1.0)
        self.allowed: Mask | None = None
        if allowed is not None:
            given = numeric("allowed", allowed, (n, horizon, self.n_actions))
            self.allowed = (given != 0) | ~self.observed[:, :, None]
            self._refuse(~self.allowed.any(axis=2), "allows no action; allow at least one")

    def checked_propensities(self, corruption: float = 0.0) -> Array | None:
        """(N, H): the logger's probability of each logged action, and 1 where there is none.

        None unless the log gives probabilities that fit its actions, in all but the `corruption`
        share of its episodes. The first call says what they were taken for.
        """
        forged = int(corruption * self.n_episodes + 1e-9)
        if self.propensities is None or forged in self._checked:
            return self._checked.get(forged)
        alive, checked = self.alive, None
        allowed = None if self.allowed is None else self.allowed[alive]
        decisions = Decisions(
            alive.nonzero()[0], self.actions[alive], allowed, self.encoder.actions
        )
        found = interpret(self.propensities[alive], self.propensity_column, decisions, forged)
        if found is not None:
            checked = np.ones(alive.shape)
            checked[alive] = found
        self._checked[forged] = checked
        return checked

    def _checked_features(self, given: ArrayLike) -> Array:
        features = numeric("features", given)
        n, horizon = self.rewards.shape
        require(
            features.ndim == 4 and features.shape[0] == n and features.size,
            f"features has shape {features.shape}; give ({n}, {horizon}, actions, d)",
        )
        require(
            features.shape[1] - horizon in (0, 1),  # the state after the last step earns nothing
            f"features has {features.shape[1]} steps and rewards has {horizon}; give as many",
        )
        features = features[:, :horizon]
        # A sum is finite only if its terms are, and needs no temporary the size of the log.
        with np.errstate(invalid="ignore", over="ignore"):
            broken = ~np.isfinite(features.sum(axis=(2, 3), dtype=np.float64))
        self._refuse(broken & self.observed, f"has a feature that is not finite; {_SHORTEN}")
        if broken.any():
            features = features.copy()
            features[broken] = 0
        return features

    def _refuse(self, faulty: Mask, fault: str) -> None:
        if faulty.any():
            n, *h = np.unravel_index(faulty.argmax(), faulty.shape)
            step = f", step {h[0]}" if h else ""
            raise InputError(f"{self.episode_name(int(n))}{step} {fault}")

    def __repr__(self) -> str:
        return (
            f"Log({self.n_episodes} episodes, {self.horizon} steps, {self.n_actions} actions, "
            f"{self.n_features} features)"
        )

    def episode_name(self, n: int) -> str:
        """For people: "episode a12", or "line 7" in a table of one-step episodes."""
        return self.places[n] if len(self.places) else f"episode {self.episodes[n]}"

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

    def _before(self, ends: Index) -> Mask:
        return np.arange(self.horizon) < ends[:, None]

    @property
    def observed(self) -> Mask:
        """(N, H): the episode has a state at this step."""
        return self._before(self.lengths)

    @property
    def alive(self) -> Mask:
        """(N, H): the episode has a state, an action and a reward at this step."""
        return self._before(self.lengths - self.observed_end)

    @property
    def usable(self) -> Mask:
        """(N, H): alive, and what follows is known. A cut-off before step H hides it."""
        cut_off = self.truncated & (self.lengths < self.horizon)
        return self._before(self.lengths - (cut_off | self.observed_end))

    def action_counts(self, rows: Mask) -> Index:
        """(steps, A): how often each action was taken, among these (N, steps) rows."""
        counts = np.zeros((rows.shape[1], self.n_actions), np.int64)
        episode, step = np.nonzero(rows)
        np.add.at(counts, (step, self.actions[episode, step]), 1)
        return counts

    def states(self, h: int) -> States:
        """Every episode's state at step h. Rows that are not observed hold finite filler."""
        if isinstance(self.features, TableFeatures):
            used, index = np.unique(self.features.index[:, h], return_inverse=True)
            table = self.features.table
            frame = cache(lambda: table.take(used).frame())
            values = np.asfortranarray(self.features.values[used])
            allowed = None if self.features.allowed is None else self.features.allowed[used]
            return TableStates(values, self.n_actions, index, frame, allowed)
        return ArrayStates(
            self.features[:, h], None if self.allowed is None else self.allowed[:, h]
        )

    def with_horizon(self, horizon: int) -> "Log":
        """The first `horizon` steps. A table log can also be padded past its longest episode."""
        require_horizon(horizon)

        def fitted(values: NDArray[Any], filler: int = 0) -> NDArray[Any]:
            widths = [(0, 0), (0, max(0, horizon - self.horizon)), (0, 0)][: values.ndim]
            return np.pad(values[:, :horizon], widths, constant_values=filler)

        log = copy(self)
        if isinstance(self.features, TableFeatures):
            require_steps(self.n_episodes, horizon)
            log.features = replace(self.features, index=fitted(self.features.index))
        else:
            require(
                horizon <= self.horizon,
                f"`horizon` is {horizon}, but the log has {self.horizon} steps; give at most that",
            )
            log.features = self.features[:, :horizon]
        log.actions, log.rewards = fitted(self.actions), fitted(self.rewards)
        log.propensities = None if self.propensities is None else fitted(self.propensities, 1)
        log.allowed = None if self.allowed is None else fitted(self.allowed, 1)
        log._checked = {}
        log.lengths = np.minimum(self.lengths, horizon)
        log.truncated = self.truncated | (self.lengths > horizon)
        log.observed_end = self.observed_end & (self.lengths <= horizon)
        return log


def require_horizon(horizon: int) -> None:
    require(
        isinstance(horizon, Integral) and horizon >= 1,
        f"`horizon` is {horizon}; give a whole number, 1 or more",
    )


def require_steps(n_episodes: int, horizon: int) -> None:
    require(
        n_episodes * horizon <= MAX_STEPS,
        f"{n_episodes:,} episodes padded to {horizon:,} steps are over the limit of "
        f"{MAX_STEPS:,} steps; lower `horizon`",
    )


def numeric(name: str, given: Any, shape: tuple[int, ...] | None = None) -> NDArray[Any]:
    """The array as it is, if it holds real numbers."""
    try:
        values = np.asarray(given)
    except ValueError as error:
        raise InputError(f"{name} is ragged; pad it, and give `lengths`") from error
    require(values.dtype.kind in "biuf", f"{name} holds {values.dtype} values; give real numbers")
    require(shape in (None, values.shape), f"{name} has shape {values.shape}; give {shape}")
    return values


def _whole(values: NDArray[Any], low: int, high: int) -> Mask:
    whole: Mask = (values >= low) & (values <= high) & (values == np.floor(values))
    return whole


def _flags(name: str, given: ArrayLike | None, n: int) -> Mask:
    return np.zeros(n, bool) if given is None else numeric(name, given, (n,)).astype(bool)


def _array_encoder(features: Array, names: Sequence[str] | None) -> ArrayEncoder:
    _, _, n_actions, d = features.shape
    if names is None:
        return ArrayEncoder(tuple(f"x{j}" for j in range(d)), tuple(range(n_actions)))
    require(np.shape(names) == (d,), f"names has shape {np.shape(names)}; give one a feature, {d}")
    written = (str(name).strip() or f"x{j}" for j, name in enumerate(names))
    return ArrayEncoder(tuple(distinct_names(written)), tuple(range(n_actions)))
