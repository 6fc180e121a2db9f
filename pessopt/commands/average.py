"""`pessopt average`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import TYPE_CHECKING, Any, Literal, TypedDict

from pessopt.choices import (
    SolverName,
)
from pessopt.commands.base import (
    PYTHON_ONLY,
    Output,
    listing,
    plain,
    text_table,
)
from pessopt.commands.keywords import with_help_from
from pessopt.commands.solving import SolverKeywords
from pessopt.errors import require
from pessopt.files import FilePath, check_outputs

if TYPE_CHECKING:
    from pandas import DataFrame

    from pessopt.logs.cells import Label
    from pessopt.logs.transitions import TransitionLog
    from pessopt.policies.stationary import StationaryPolicy
    from pessopt.problems.average import AverageProblem
    from pessopt.problems.result import Status

_MOST_STATES_SHOWN = 20
_MOST_LIMITS_SHOWN = 5


@dataclass(frozen=True)
class LimitingState:
    state: Label
    action: Label
    visits: int
    share: float  # of the distance from the logged averages down to the bound


@dataclass(frozen=True, eq=False)
class AverageOutput(Output):
    """Gains are in the log's own units. The exact `pessimistic_gain` is at most `error` higher."""

    status: Status
    policy: StationaryPolicy = field(metadata=PYTHON_ONLY)
    pessimistic_gain: float
    gain_bound: float
    limiting_states: list[LimitingState]
    alpha: float
    delta: float
    reward_range: tuple[float, float]
    transitions: int
    error: float
    tolerance: float
    solver: str
    seconds: float

    def as_json(self) -> dict[str, Any]:
        return {"status": self.status, "policy": plain(dict(self.policy))} | super().as_json()

    def summary(self) -> str:
        status: str = self.status
        if status != "optimal":
            status += (
                f": error {self.error:.2g} in the pessimistic gain, above {self.tolerance:.2g}"
            )
        facts = [
            ["status", status],
            ["gain bound", f"{self.gain_bound:.7g}, with probability {1 - self.delta:.10g}"],
            ["pessimistic gain", f"{self.pessimistic_gain:.7g}, at alpha {self.alpha:.3g}"],
            ["log", f"{self.transitions:,} transitions among {len(self.policy):,} states"],
            ["seconds", f"{self.seconds:.3g}"],
        ]
        rules = [(str(s), str(a)) for s, a in islice(self.policy.items(), _MOST_STATES_SHOWN)]
        hidden = len(self.policy) - len(rules)
        more = f"\n... and {hidden:,} more, which --json and `out` give" if hidden else ""
        assumed = (
            "The bound holds from any start, provided that there are no other states\n"
            f"and no reward is below {self.reward_range[0]:.7g} (`reward_range`)."
        )
        policy = text_table([("state", "action"), *rules]) + more
        return "\n\n".join([text_table(facts), policy, assumed, *self._advice()])

    def _advice(self) -> list[str]:
        shown, rest = (
            self.limiting_states[:_MOST_LIMITS_SHOWN],
            self.limiting_states[_MOST_LIMITS_SHOWN:],
        )
        rows = [(str(s.state), str(s.action), s.visits, f"{s.share:.0%}") for s in shown]
        table = text_table([("state", "action", "visits", "share of the slack"), *rows])
        then = f"\nthen {listing([s.state for s in rest])}" if rest else ""
        return [f"To raise it, log more of:\n{table}{then}"] if shown else []


class AverageKeywords(TypedDict, total=False):
    """The keywords of `average_problem`."""

    alpha: float | Literal["paper"] | None
    delta: float
    reward_range: Sequence[float] | None
    state: str
    action: str
    reward: str
    next_state: str
    drop_incomplete: bool
    categories: Sequence[str]


def average_problem(
    table: FilePath | DataFrame,
    *,
    alpha: float | Literal["paper"] | None = None,
    delta: float = 0.05,
    reward_range: Sequence[float] | None = None,
    state: str = "state",
    action: str = "action",
    reward: str = "reward",
    next_state: str = "next_state",
    drop_incomplete: bool = False,
    categories: Sequence[str] = (),
) -> tuple[AverageProblem, TransitionLog]:
    """The fixed-point problem of a table, and the labels and units that explain its answer.

    Args:
        table: A row for each transition (CSV, TSV, Parquet).
        alpha: Strength of the pessimism that chooses the policy: a number, or paper
            (default: calibrated).
        delta: The chance that the gain bound may fail.
        reward_range: The lowest and highest possible reward (default: those in the log).
        state: The state column.
        action: The action column.
        reward: The reward column.
        next_state: The next-state column.
        drop_incomplete: Leave out rows with a blank or infinite value.
        categories: Columns in which labels that differ only in case are distinct.
    """
    from pessopt.algorithms.average.alpha import problem_at
    from pessopt.logs.tables import read_table
    from pessopt.logs.transitions import read_transitions

    require(1e-100 <= delta < 1, f"`delta` is {delta}; give a chance from 1e-100 to below 1")
    columns = state, action, reward, next_state
    log = read_transitions(read_table(table), columns, reward_range, drop_incomplete, categories)
    return problem_at(alpha, log.counts, delta), log


@with_help_from(average_problem, SolverKeywords)
def average(
    table: FilePath | DataFrame,
    *,
    out: FilePath | None = None,
    alpha: float | Literal["paper"] | None = None,
    delta: float = 0.05,
    reward_range: Sequence[float] | None = None,
    state: str = "state",
    action: str = "action",
    reward: str = "reward",
    next_state: str = "next_state",
    drop_incomplete: bool = False,
    categories: Sequence[str] = (),
    solver: SolverName = "auto",
    formulation: Literal["cone"] | None = None,
    time_limit: float | None = None,
    seed: int = 0,
    threads: int | None = None,
) -> AverageOutput:
    """Learn a policy for the long-run mean reward from a table of transitions.

    Args:
        out: Save the policy to this JSON file.
        solver: auto or search (strategy iteration); sweeps (the paper's loop); or scip, highs,
            ortools or any installed Pyomo solver (the cone model, for small logs).
        formulation: The model that a MIP back end solves. There is one: cone.
    """
    from pessopt.algorithms.average.learning import learn_average
    from pessopt.clock import Clock
    from pessopt.solvers.options import Options

    clock = Clock()
    options = Options(
        solver=solver, formulation=formulation, time_limit=time_limit, seed=seed, threads=threads
    )
    check_outputs({"`out`": out}, [table])
    problem, log = average_problem(
        table,
        alpha=alpha,
        delta=delta,
        reward_range=reward_range,
        state=state,
        action=action,
        reward=reward,
        next_state=next_state,
        drop_incomplete=drop_incomplete,
        categories=categories,
    )
    result, values, bound, policy = learn_average(problem, log, delta, options)
    visits = log.counts.visits[values.choice]
    if out is not None:
        policy.save(out)
    return AverageOutput(
        status=result.status,
        policy=policy,
        pessimistic_gain=log.in_user_units(values.low),
        gain_bound=log.in_user_units(bound.gain),
        limiting_states=[
            LimitingState(
                log.states[s], policy[log.states[s]], int(visits[s]), float(bound.shares[s])
            )
            for s in bound.limiting.tolist()
        ],
        alpha=problem.alpha,
        delta=delta,
        reward_range=log.reward_range,
        transitions=log.counts.total,
        error=log.reward_unit * values.width,
        tolerance=log.reward_unit * problem.tolerance(),
        solver=result.solver,
        seconds=clock.elapsed,
    )
