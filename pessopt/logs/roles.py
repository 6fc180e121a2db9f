"""Which column of a log is its episode, step, action, reward and so on."""

import re
from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace

from pessopt.errors import require
from pessopt.logs.cells import folded
from pessopt.logs.tables import Table
from pessopt.progress import logger

# Each role's usual names, in order of preference.
EPISODE = ("episode", "episode_id", "episode_index", "eps_id", "trajectory_id", "traj_id")
STEP = ("step", "step_id", "step_index")
ACTION = ("action", "actions")
REWARD = ("reward", "rewards")
_TERMINATED = ("terminated", "terminations", "terminal", "terminals")
_TRUNCATED = ("truncated", "truncations", "timeout", "timeouts")
_DONE = ("done", "dones")  # terminated or truncated
_PROPENSITY = (
    "propensity", "propensity_score", "pscore", "action_prob", "action_probability", "probability",
    "prob",
)  # fmt: skip
END_FLAGS = (*_TERMINATED, *_DONE)
OTHER_ROLES = (*END_FLAGS, *_TRUNCATED, *_PROPENSITY)
# Known only once the action has been taken, so a policy cannot be given them.
_FROM_THE_FUTURE = re.compile(
    r"(next[_ .-].*|.*[_ .-]next|(next|new)_?(state|obs|observation)s?|(s|state)(_prime|')"
    r"|returns?_to_go|episode_(return|length)|reward|infos/.*)(\[\d+\])?"
)


@dataclass(frozen=True)
class Named:
    """The columns that the user named."""

    episode: str | None = None
    step: str | None = None
    action: str | None = None
    reward: str | None = None
    cost: str | None = None
    propensity: str | None = None

    @property
    def labels(self) -> list[str]:
        """The names under which the episodes and the actions may stand."""
        return [*filter(None, (self.episode, self.action)), *EPISODE, *ACTION]


@dataclass(frozen=True)
class EndFlags:
    terminated: str | None
    truncated: str | None
    done: str | None

    @classmethod
    def find(cls, table: Table) -> "EndFlags":
        return cls(*(_flag_column(table, names) for names in (_TERMINATED, _TRUNCATED, _DONE)))


@dataclass(frozen=True)
class Roles:
    """The columns that do not describe the state."""

    episode: str | None
    step: str | None
    action: str
    reward: str
    propensity: str | None
    ends: EndFlags

    @classmethod
    def find(cls, table: Table, named: Named) -> "Roles":
        require(named.reward is None or named.cost is None, "give `reward` or `cost`, but not both")
        others = table.without(table.find(name) for name in astuple(named) if name is not None)

        def optional(given: str | None, usual: Sequence[str], keyword: str) -> str | None:
            name = given or others.find_any(usual)
            return None if name is None else table.role(name, keyword)

        def required(given: str | None, usual: Sequence[str], keyword: str) -> str:
            return table.role(given or others.find_any(usual) or usual[0], keyword)

        require(
            named.action or others.find_any(ACTION) or not others.find_any(["actions[0]"]),
            f"{table.source}: each action is a vector; give one label for each step",
        )
        roles = cls(
            optional(named.episode, EPISODE, "`episode`"),
            optional(named.step, STEP, "`step`"),
            required(named.action, ACTION, "`action`"),
            required(named.cost or named.reward, REWARD, "`reward` or `cost`"),
            optional(named.propensity, (), "`propensity`"),
            EndFlags.find(others),
        )
        require(
            len(set(roles.columns)) == len(roles.columns),
            "one column has two roles; give `episode`, `step`, `action` and `reward` their own",
        )
        found = [] if roles.propensity else _probability_columns(others)
        return replace(roles, propensity=found[0]) if found else roles

    @property
    def columns(self) -> list[str]:
        own = (self.episode, self.step, self.action, self.reward, self.propensity)
        return list(filter(None, (*own, *astuple(self.ends))))

    def states(self, table: Table) -> Table:
        table = table.without(self.columns)
        leaks = [name for name in table.names if _FROM_THE_FUTURE.fullmatch(folded(name))]
        if leaks := leaks + _probability_columns(table):
            logger.warning(
                "left out %d column(s) unknown before the action, such as %r; rename to keep",
                *(len(leaks), leaks[0]),
            )
        return table.without(leaks)


def _probability_columns(table: Table) -> list[str]:
    return [name for name in map(table.find, _PROPENSITY) if name and not table.is_text(name)]


def _flag_column(table: Table, names: Sequence[str]) -> str | None:
    """Other libraries' names count only for a column of true and false."""
    for name in filter(None, map(table.find, names)):
        if folded(name) in (_TERMINATED[0], _TRUNCATED[0]):
            return name
        if (table.truths(name) >= 0).all():
            logger.warning("read column %r as marking episodes' ends; rename it if not", name)
            return name
    return None
