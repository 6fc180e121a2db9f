"""Arranging a table's rows into episodes, and deciding how each one ended."""

import re
from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace

import numpy as np

from pessopt.arrays import Array, Index, Mask
from pessopt.errors import InputError, require
from pessopt.logs.cells import Label, folded
from pessopt.logs.features import incomplete
from pessopt.logs.tables import DROP_INCOMPLETE, Table
from pessopt.progress import logger

_TERMINATED = ("terminated", "terminations", "terminal", "terminals")
_TRUNCATED = ("truncated", "truncations", "timeout", "timeouts")
_DONE = ("done", "dones")  # terminated or truncated
_PROPENSITY = (
    "propensity", "propensity_score", "pscore", "action_prob", "action_probability", "probability",
    "prob",
)  # fmt: skip
# Known only once the action has been taken, so a policy cannot be given them.
_FROM_THE_FUTURE = re.compile(
    r"(next[_ .-].*|.*[_ .-]next|(next|new)_?(state|obs|observation)s?|(s|state)(_prime|')"
    r"|returns?_to_go|episode_(return|length)|reward)(\[\d+\])?"
)


@dataclass(frozen=True)
class Roles:
    """The columns that do not describe the state."""

    episode: str | None
    step: str | None
    action: str
    reward: str
    terminated: str | None
    truncated: str | None
    done: str | None
    propensity: str | None

    @classmethod
    def find(
        cls,
        table: Table,
        episode: str | None,
        step: str | None,
        action: str,
        reward: str,
        cost: str | None,
        propensity: str | None,
    ) -> "Roles":
        def optional(wanted: str | None, default: str) -> str | None:
            absent = wanted is None and table.find(default) is None
            return None if absent else table.role(wanted or default, f"`{default}`")

        roles = cls(
            optional(episode, "episode"),
            optional(step, "step"),
            table.role(action, "`action`"),
            table.role(reward, "`reward`") if cost is None else table.role(cost, "`cost`"),
            *(_flag_column(table, names) for names in (_TERMINATED, _TRUNCATED, _DONE)),
            None if propensity is None else table.role(propensity, "`propensity`"),
        )
        named = [name for name in astuple(roles) if name is not None]
        require(
            len(set(named)) == len(named),
            "one column has two roles; give `episode`, `step`, `action` and `reward` their own",
        )
        if propensity is None:
            found = _probability_columns(table.without(named))
            return replace(roles, propensity=found[0] if found else None)
        return roles

    def states(self, table: Table) -> Table:
        table = table.without(astuple(self))
        leaks = [name for name in table.names if _FROM_THE_FUTURE.fullmatch(folded(name))]
        if leaks := leaks + _probability_columns(table):
            logger.warning(
                "left out %d column(s) unknown before the action, such as %r; rename to keep",
                *(len(leaks), leaks[0]),
            )
        return table.without(leaks)


def _probability_columns(table: Table) -> list[str]:
    return [name for name in map(table.find, _PROPENSITY) if name and not table.is_text(name)]


@dataclass(frozen=True, eq=False)
class Episodes:
    """As `Log` holds them. Episode n's rows are `order[first[n] : first[n] + lengths[n]]`."""

    order: Index
    first: Index
    lengths: Index
    truncated: Mask
    observed_end: Mask
    labels: Sequence[Label]
    horizon: int

    def rows(self) -> Index:
        """The table's row for each step that happened, episode by episode."""
        before = np.cumsum(self.lengths) - self.lengths
        offsets = np.repeat(self.first - before, self.lengths)
        rows: Index = self.order[offsets + np.arange(len(offsets))]
        return rows


class _Sorted:
    """The rows by episode and step."""

    def __init__(self, table: Table, roles: Roles) -> None:
        self.table = table
        self.labels: Sequence[Label] = range(len(table))
        codes = np.arange(len(table))
        if roles.episode is not None:
            (codes,), self.labels = table.labels(roles.episode)
        steps = None
        if roles.step is not None and roles.episode is not None:
            steps = whole_steps(table, roles.step)
        self.order = (
            np.argsort(codes, kind="stable") if steps is None else np.lexsort((steps, codes))
        )
        self.episode = codes[self.order]
        self.counts = np.bincount(codes)
        self.first = np.cumsum(self.counts) - self.counts
        self.step = np.arange(len(table)) - self.first[self.episode]
        if steps is not None:
            self._require_consecutive(steps[self.order])

    def _require_consecutive(self, steps: Array) -> None:
        # Steps that never repeat count through the whole log, not from each episode's start.
        running = len(np.unique(steps)) == len(steps)
        expected = self.step + (steps[self.first][self.episode] if running else steps.min())
        if (wrong := steps != expected).any():
            i = int(wrong.argmax())
            if steps[i] < expected[i]:
                earlier = self.table.where(self.order[i - 1])
                raise self.error(i, f"repeats step {steps[i]:.0f} of {earlier}; remove one")
            raise self.error(
                i,
                f"has no step {expected[i]:.0f} before step {steps[i]:.0f}; add the row, remove "
                "the episode, or follow the file's order by naming the step column in `drop`",
            )

    def error(self, i: int, fault: str) -> InputError:
        place = f"{self.table.source}, {self.table.where(self.order[i])}"
        return InputError(f"{place}: episode {self.labels[self.episode[i]]} {fault}")

    def first_step(self, marked: Mask) -> Index:
        """Each episode's first marked step, or its row count."""
        steps: Index = np.where(marked, self.step, self.counts[self.episode])
        return np.minimum.reduceat(steps, self.first)

    def unsorted(self, marked: Mask) -> Mask:
        original = np.empty_like(marked)
        original[self.order] = marked
        return original


def whole_steps(table: Table, name: str) -> Array:
    steps = table.finite(name)
    table.refuse(steps % 1 != 0, name, "is not a whole number; number the steps 0, 1, 2, ...")
    return steps


def _flag_column(table: Table, names: Sequence[str]) -> str | None:
    """Other libraries' names count only for a column of true and false."""
    for name in filter(None, map(table.find, names)):
        if folded(name) in (_TERMINATED[0], _TRUNCATED[0]):
            return name
        if (table.truths(name) >= 0).all():
            logger.warning("read column %r as marking episodes' ends; rename it if not", name)
            return name
    return None


def _flag(table: Table, name: str | None) -> Mask:
    return np.zeros(len(table), bool) if name is None else table.flags(name)


def arrange(
    table: Table, roles: Roles, states: Table, horizon: int | None, drop_incomplete: bool
) -> Episodes:
    rows = _Sorted(table, roles)
    rewards = table.numbers(roles.reward)
    no_action, no_reward = table.blank(roles.action), ~np.isfinite(rewards)
    acted, cut = _endings(rows, roles, no_action[rows.order], rewards[rows.order])

    limit = acted if horizon is None else np.minimum(acted, horizon)
    needed = rows.step < limit[rows.episode]
    refuse = None if drop_incomplete else rows.unsorted(needed)
    if refuse is not None:
        table.refuse(refuse & no_action, roles.action, f"is blank; {DROP_INCOMPLETE}")
        table.refuse(refuse & no_reward, roles.reward, f"is blank or not finite; {DROP_INCOMPLETE}")
    no_state = incomplete(states, refuse)[rows.order]
    whole = rows.first_step(needed & (no_state | (no_action | no_reward)[rows.order]))
    if (broken := whole < limit).any():
        logger.warning("cut %d episode(s) off at their first incomplete row", broken.sum())
    lengths = np.minimum(whole, limit)
    kept = np.flatnonzero(lengths)
    require(
        len(kept), f"{table.source}: every episode starts with a blank; fill or `drop` its column"
    )

    horizon = int(lengths.max()) if horizon is None else horizon
    cut |= lengths < acted
    following = np.minimum(rows.first + lengths, len(table) - 1)
    observed = cut & (lengths < np.minimum(rows.counts, horizon)) & ~no_state[following]
    labels = rows.labels if len(kept) == len(lengths) else [rows.labels[n] for n in kept.tolist()]
    return Episodes(
        rows.order,
        rows.first[kept],
        (lengths + observed)[kept],
        cut[kept],
        observed[kept],
        labels,
        horizon,
    )


def _endings(rows: _Sorted, roles: Roles, no_action: Mask, rewards: Array) -> tuple[Index, Mask]:
    """How many actions each episode took, and whether it was then cut off."""
    terminated, truncated, done = (
        _flag(rows.table, name)[rows.order]
        for name in (roles.terminated, roles.truncated, roles.done)
    )
    if roles.terminated is None:
        terminated = done & ~truncated
    says_when_over = roles.terminated is not None or roles.done is not None
    flagged = terminated | truncated | done
    unpaid = np.isnan(rewards) | (rewards == 0)
    last = rows.step == rows.counts[rows.episode] - 1

    # After its end, an episode may hold its final observation, or padding.
    end = rows.first_step(flagged)
    past = rows.step - end[rows.episode]
    stray = (past > 0) & ~(unpaid & (no_action | flagged | (last & (past == 1))))
    if stray.any():
        raise rows.error(
            int(stray.argmax()), "goes on after its end; give these rows a new episode"
        )

    pending = np.isnan(rewards) & ~terminated & says_when_over
    only_state = last & (rows.step > 0) & ((no_action & unpaid) | pending)
    acted = np.minimum(end + 1, rows.first_step(only_state))
    over = rows.first_step(terminated) < np.minimum(acted + 1, rows.counts)
    return acted, ~over & (says_when_over | (end < rows.counts))
