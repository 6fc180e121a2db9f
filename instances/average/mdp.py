"""A finite MDP whose dynamics are known, and logs drawn from it."""

from bisect import bisect
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse

from pessopt.arrays import Array, Index
from pessopt.errors import require

Seed = int | np.random.Generator


class Transitions(NamedTuple):
    state: Index
    action: Index
    reward: Array
    next_state: Index

    def table(self) -> pd.DataFrame:
        return pd.DataFrame(self._asdict())


@dataclass(frozen=True, eq=False)
class TabularMDP:
    """A policy for it is S action numbers, or (S, A) probabilities."""

    transitions: sparse.csr_array  # (S·A, S); row s·A + a is P(· | s, a)
    rewards: Array  # (S, A)

    def __post_init__(self) -> None:
        require(
            self.rewards.ndim == 2 and self.transitions.shape == (self.rewards.size, self.n_states),
            "give transitions of shape (S, A, S) and rewards of shape (S, A)",
        )
        require(np.isfinite(self.rewards).all(), "a reward is not finite; give numbers")
        require(_are_laws(self.transitions), "each P(· | s, a) must be nonnegative and sum to 1")

    @classmethod
    def from_dense(cls, transitions: ArrayLike, rewards: ArrayLike) -> "TabularMDP":
        """From `transitions[s, a, s']` and `rewards[s, a]`."""
        p, r = np.asarray(transitions, np.float64), np.asarray(rewards, np.float64)
        require(
            r.ndim == 2 and r.size and p.shape == (*r.shape, len(r)),
            f"transitions have shape {p.shape} and rewards {r.shape}; give (S, A, S) and (S, A), "
            "after transitions.transpose(1, 0, 2) if they are (A, S, S)",
        )
        return cls(sparse.csr_array(_normalised(p.reshape(-1, len(r)))), r)

    @property
    def n_states(self) -> int:
        return len(self.rewards)

    @property
    def n_actions(self) -> int:
        return int(self.rewards.shape[1])

    def probabilities(self, policy: ArrayLike) -> Array:
        given = np.asarray(policy)
        if given.shape == (self.n_states,):
            given = given[:, None] == np.arange(self.n_actions)
        if given.shape == self.rewards.shape:
            given = _normalised(given.astype(np.float64))
        require(
            given.shape == self.rewards.shape and _are_laws(given),
            f"give a policy as {self.n_states} actions below {self.n_actions}, or as"
            f" {self.rewards.shape} probabilities",
        )
        return np.asarray(given, np.float64)

    def under(self, policy: ArrayLike) -> tuple[sparse.csr_array, Array]:
        """The policy's transition matrix and rewards."""
        weights = self.probabilities(policy)
        rows = np.flatnonzero(weights)
        shape = self.n_states, weights.size
        mixing = sparse.csr_array((weights.flat[rows], (rows // self.n_actions, rows)), shape)
        return mixing @ self.transitions, (weights * self.rewards).sum(axis=1)

    def sample(self, visits: ArrayLike, seed: Seed = 0) -> Transitions:
        """`visits[s, a]` independent successors of each pair, as the paper assumes."""
        rows = np.repeat(
            np.arange(self.rewards.size), np.broadcast_to(visits, self.rewards.shape).ravel()
        )
        p = self.transitions
        # Rows sum to 1, so row i fills the interval from i to i + 1 of the running total.
        draws = rows + np.random.default_rng(seed).random(len(rows))
        entries = np.searchsorted(p.data.cumsum(), draws).clip(
            p.indptr[rows], p.indptr[rows + 1] - 1
        )
        return self._logged(rows, p.indices[entries])

    def walk(self, policy: ArrayLike, steps: int, start: int = 0, seed: Seed = 0) -> Transitions:
        """One trajectory."""
        actions = self.probabilities(policy).cumsum(axis=1)[:, :-1].tolist()
        p = self.transitions
        ends = [part.cumsum()[:-1].tolist() for part in np.split(p.data, p.indptr[1:-1])]
        targets = [part.tolist() for part in np.split(p.indices, p.indptr[1:-1])]
        rows, states, n_actions = [], [start], self.n_actions
        for u, v in np.random.default_rng(seed).random((steps, 2)).tolist():
            row = states[-1] * n_actions + bisect(actions[states[-1]], u)
            rows.append(row)
            states.append(targets[row][bisect(ends[row], v)])
        return self._logged(np.array(rows), states[1:])

    def _logged(self, rows: Index, successors: ArrayLike) -> Transitions:
        state, action = np.divmod(rows, self.n_actions)
        return Transitions(state, action, self.rewards.flat[rows], np.asarray(successors, np.int64))


def _normalised(rows: Array) -> Array:
    """Rows that miss a sum of 1 only by single precision's rounding, made to meet it."""
    totals = rows.sum(axis=1, keepdims=True)
    rounding = np.count_nonzero(rows, axis=1, keepdims=True) * np.finfo(np.float32).eps
    return rows / np.where(abs(totals - 1) <= rounding, totals, 1.0)


def _are_laws(rows: Any) -> bool:
    return bool(rows.min() >= 0 and np.allclose(rows.sum(axis=1), 1, rtol=0, atol=1e-9))
