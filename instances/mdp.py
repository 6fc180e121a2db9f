"""A known finite-horizon MDP, and the exact value of any policy in it."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from pessopt.arrays import Array, Mask
from pessopt.errors import require

if TYPE_CHECKING:
    import pandas as pd

Features: TypeAlias = "Array | pd.DataFrame"
MAX_POLICY_ENTRIES = 50_000_000


@dataclass(frozen=True, eq=False)
class MDP:
    """S states and A actions, the same at each of `horizon` steps.

    A step pays `payoffs` plus uniform noise within `noise`, or, if `bernoulli`, 1 with that
    probability. An episode ends on entering a terminal state.
    """

    transitions: Array  # (S, A, S)
    payoffs: Array  # broadcasts to (S, A, S), so a reward may depend on the next state
    start: Array  # (S,)
    horizon: int
    features: Features  # φ as (S, A, d), or a table with a row of columns for each state
    terminal: Mask  # (S,)
    noise: float = 0.0
    bernoulli: bool = False
    reward_range: tuple[float, float] = (0.0, 1.0)

    def __post_init__(self) -> None:
        require(self.horizon >= 1, f"`horizon` is {self.horizon}; give 1 or more")
        states = len(self.start)
        require(
            self.transitions.ndim == self.payoffs.ndim == 3
            and self.transitions.shape[::2] == (states, states)
            and len(self.features) == len(self.terminal) == states,
            f"the MDP's arrays disagree on its {states} states; give (S, A, S) transitions",
        )
        require(
            self.horizon * states * self.n_actions <= MAX_POLICY_ENTRIES,
            f"a policy is over the limit of {MAX_POLICY_ENTRIES:,} entries; lower `horizon`",
        )
        for name, laws in (("start", self.start), ("transitions", self.transitions)):
            require(
                laws.min() >= 0 and np.allclose(laws.sum(axis=-1), 1, rtol=0, atol=1e-9),
                f"the MDP's {name} must be probabilities that sum to 1",
            )
        require(not self.start[self.terminal].any(), "the MDP starts in a terminal state")

    @property
    def n_states(self) -> int:
        return len(self.start)

    @property
    def n_actions(self) -> int:
        return int(self.transitions.shape[1])

    @cached_property
    def rewards(self) -> Array:
        """The mean rewards, (S, A)."""
        payoffs = np.broadcast_to(self.payoffs, self.transitions.shape)
        means: Array = np.einsum("sat,sat->sa", self.transitions, payoffs)
        return means * ~self.terminal[:, None]

    def expect(self, values: Array) -> Array:
        """E[values(x′) | x, a], as (S, A). Nothing follows a terminal state."""
        live = ~self.terminal
        expected: Array = self.transitions @ (values * live) * live[:, None]
        return expected

    def uniform(self) -> Array:
        return np.full((self.horizon, self.n_states, self.n_actions), 1 / self.n_actions)

    @cached_property
    def optimal_q(self) -> Array:
        q = np.empty((self.horizon, self.n_states, self.n_actions))
        following = np.zeros(self.n_states)
        for h in reversed(range(self.horizon)):
            q[h] = self.rewards + self.expect(following)
            following = q[h].max(axis=1)
        return q

    def behaviour(self, expertise: float) -> Array:
        """At each step, an optimal action with this probability, and otherwise a uniform one."""
        require(0 <= expertise <= 1, f"`expertise` is {expertise}; give a share from 0 to 1")
        expert = np.eye(self.n_actions)[self.optimal_q.argmax(axis=2)]
        mixed: Array = expertise * expert + (1 - expertise) * self.uniform()
        return mixed

    def tabulate(self, policy: Any) -> Array:
        """(H, S, A) probabilities, from a policy object or an (S, A) or (H, S, A) array."""
        shape = (self.horizon, self.n_states, self.n_actions)
        if isinstance(policy, np.ndarray):
            require(
                policy.shape in (shape, shape[1:]),
                f"the policy has shape {policy.shape}; give {shape} probabilities",
            )
            return np.broadcast_to(policy, shape)
        # A table log knows only the actions that it saw, in its own order.
        known = {str(action): action for action in range(self.n_actions)}
        require(
            all(str(action) in known for action in policy.actions),
            f"the policy's actions are not among the MDP's, 0 to {self.n_actions - 1}; "
            "give the MDP that its log came from",
        )
        columns = [known[str(action)] for action in policy.actions]
        table = np.zeros(shape)
        for h in range(self.horizon):
            table[h][:, columns] = policy.probabilities(h, self.features)
        return table

    def q_values(self, policy: Any, rewards: Array | None = None) -> Array:
        """Q^π as (H, S, A). `rewards`, of that shape too, replaces the MDP's own."""
        table = self.tabulate(policy)
        q = np.array(np.broadcast_to(self.rewards if rewards is None else rewards, table.shape))
        for h in reversed(range(self.horizon - 1)):
            q[h] += self.expect((table[h + 1] * q[h + 1]).sum(axis=1))
        return q

    def occupancy(self, policy: Any) -> Array:
        """P(x_h = x, a_h = a) as (H, S, A). Episodes that have ended carry no mass."""
        visits = np.array(self.tabulate(policy))
        states = self.start
        for step in visits:
            step *= states[:, None]
            states = np.tensordot(step, self.transitions, 2) * ~self.terminal
        return visits

    def value(self, policy: Any) -> float:
        """The exact expected return. A mixture draws one of its `components` for each episode."""
        if components := getattr(policy, "components", None):
            return float(np.mean([self.value(component) for component in components]))
        return float((self.occupancy(policy) * self.rewards).sum())

    @cached_property
    def optimal_value(self) -> float:
        return float(self.start @ self.optimal_q[0].max(axis=1))

    @cached_property
    def uniform_value(self) -> float:
        return self.value(self.uniform())

    def regret(self, policy: Any) -> float:
        """Lost value, scaled so that 0 is optimal and 1 is the uniform policy."""
        span = self.optimal_value - self.uniform_value
        return (self.optimal_value - self.value(policy)) / span if span > 1e-12 else 0.0
