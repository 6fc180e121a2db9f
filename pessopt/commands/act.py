"""`pessopt act`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from pessopt.commands.base import PYTHON_ONLY, Output, text_table
from pessopt.errors import require
from pessopt.files import FilePath, check_outputs

if TYPE_CHECKING:
    from pandas import DataFrame

    from pessopt.arrays import Array, Index
    from pessopt.logs.cells import Label
    from pessopt.logs.tables import Table
    from pessopt.policies.base import Policy


@dataclass(frozen=True, eq=False)
class ActOutput(Output):
    """`chosen` has an action for each state, and `probabilities` a column for each of `actions`."""

    chosen: list[Label]
    actions: Sequence[Label]
    probabilities: Array
    steps: Index
    components: Index | None  # the one that a mixture follows in each state
    out: str | None
    states: Table = field(metadata=PYTHON_ONLY, repr=False)
    measured: Sequence[str] = field(metadata=PYTHON_ONLY, repr=False)  # columns read as numbers

    def frame(self) -> DataFrame:
        """The states' own columns, then `chosen_action` and each action's probability."""
        from pessopt.logs.writing import with_numbers

        return self._beside(with_numbers(self.states, self.measured))

    def _beside(self, states: Table) -> DataFrame:
        import pandas as pd

        from pessopt.logs.cells import distinct_names

        added: dict[str, Any] = {"chosen_action": self.chosen}
        if self.components is not None:
            added["component"] = self.components
        shares = pd.DataFrame(self.probabilities, columns=[f"p({a})" for a in self.actions])
        frame = pd.concat([states.data.reset_index(drop=True), pd.DataFrame(added), shares], axis=1)
        return frame.set_axis(distinct_names(frame.columns), axis=1)

    def summary(self) -> str:
        if self.out is not None:
            return f"wrote an action for each of {len(self.chosen)} states to {self.out}"
        header = [self.states.unit, "action", *(f"p({action})" for action in self.actions)]
        rows = zip(self.states.places, self.chosen, self.probabilities.tolist(), strict=True)
        return text_table([header, *([at, a, *(f"{p:.3f}" for p in ps)] for at, a, ps in rows)])


def act(
    policy: FilePath | Policy,
    states: FilePath | DataFrame | Array,
    *,
    step: int | str | None = None,
    episode: str | None = None,
    sample: bool = False,
    seed: int = 0,
    out: FilePath | None = None,
) -> ActOutput:
    """Apply a saved policy to a table of states.

    Args:
        policy: A file that learn or average wrote.
        states: A table with the log's state columns, or an NPZ file with (m, A, d) `features`.
        step: A step for every state, counted from 0, or the column that holds each state's step
            (default: the log's step column).
        episode: The column of episodes, for each of which a mixture draws a component
            (default: episode).
        sample: Draw each action from the policy, in place of taking its most likely one.
        seed: Seed of the draws.
        out: Write the states with their actions to a .csv, .tsv or .parquet file.
    """
    from pessopt.logs.reading import read_states
    from pessopt.logs.writing import require_table_path, write_table
    from pessopt.policies import acting
    from pessopt.policies.base import Policy
    from pessopt.policies.log_linear import MixturePolicy
    from pessopt.policies.storage import load_policy

    require(seed >= 0, f"`seed` is {seed}; give a whole number, 0 or more")
    if out is not None:
        require_table_path(out)
    check_outputs({"`out`": out}, [policy, states])
    policy = policy if isinstance(policy, Policy) else load_policy(policy)
    given, table = read_states(states)
    steps = acting.steps_of(policy, table, step, episode)
    components = None
    if isinstance(policy, MixturePolicy):
        components = acting.components_of(policy, table, episode, seed)
    probabilities = acting.probabilities_at(policy, given, steps, components)
    picks = acting.drawn_actions(probabilities, seed) if sample else probabilities.argmax(axis=1)
    actions = list(policy.actions)
    chosen = [actions[a] for a in picks.tolist()]
    written = None if out is None else str(out)
    measured = acting.measured_columns(policy)
    output = ActOutput(chosen, actions, probabilities, steps, components, written, table, measured)
    if out is not None:
        is_parquet = str(out).lower().endswith(".parquet")
        write_table(output.frame() if is_parquet else output._beside(table), out)
    return output
