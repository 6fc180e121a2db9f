"""`pessopt average`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import TYPE_CHECKING, Any, Literal, TypedDict

from pessopt.choices import SolverName
from pessopt.clock import Clock, stoppable
from pessopt.commands.base import PYTHON_ONLY, Output, listing, plain, text_table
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
    """A stationary policy and its gain, the long-run mean reward, in the log's own units.

    With `cost`, the gains are costs, and `gain_bound` is an upper bound.

    Attributes:
        status: optimal if the values are proved to be within 1/(2N) of the fixed point.
        policy: A dictionary from state to action, which also has `probabilities` and `save`.
        pessimistic_gain: (1 − γ)·min V at the α used. At a small α it is an estimate, not a bound.
        gain_bound: With probability 1 − δ the policy earns at least this, from every start.
        limiting_states: What to log next, the most urgent first.
        error: How much better the exact `pessimistic_gain` can be.
        tolerance: The largest error that counts as optimal.
        forged: How many forged rows `corruption` allows. The bound allows for them all.
        doubted: How many of each action's best rows the choice of the policy doubted.
    """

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
    is_cost: bool
    forged: int
    doubted: int
    formulation: str | None
    presolved: bool | None
    root_bound: float | None

    def as_json(self) -> dict[str, Any]:
        return {"status": self.status, "policy": plain(dict(self.policy))} | super().as_json()

    def summary(self) -> str:
        status: str = self.status
        gain = "cost" if self.is_cost else "gain"
        if status != "optimal":
            status += (
                f": error {self.error:.2g} in the pessimistic gain, above {self.tolerance:.2g}"
            )
        facts = [
            ["status", status],
            [f"{gain} bound", f"{self.gain_bound:.7g}, with probability {1 - self.delta:.10g}"],
            [f"pessimistic {gain}", f"{self.pessimistic_gain:.7g}, at alpha {self.alpha:.3g}"],
            ["log", f"{self.transitions:,} transitions among {len(self.policy):,} states"],
            ["seconds", f"{self.seconds:.3g}"],
        ]
        rules = [(str(s), str(a)) for s, a in islice(self.policy.items(), _MOST_STATES_SHOWN)]
        hidden = len(self.policy) - len(rules)
        more = f"\n... and {hidden:,} more, which --json and `out` give" if hidden else ""
        low, high = self.reward_range
        limit = f"cost is above {high:.7g}" if self.is_cost else f"reward is below {low:.7g}"
        assumed = (
            "The bound holds from any start, provided that there are no other states\n"
            f"and no {limit} (`reward_range`)."
        )
        if self.forged:
            assumed += f"\nIt allows for {self.forged:,} forged rows (`corruption`)."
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
        return [f"To tighten it, log more of:\n{table}{then}"] if shown else []


class AverageKeywords(TypedDict, total=False):
    """The keywords that define the problem.

    Args:
        table: A row for each transition (CSV, TSV, Parquet, a workbook). A column named count says
            how often the row occurred.
        corruption: The share of the rows that may be forged, from 0 to below 0.5.
        alpha: Strength of the pessimism that chooses the policy: a number, or paper
            (default: calibrated).
        delta: The chance that the gain bound may fail.
        reward_range: The lowest and highest possible reward, or cost (default: those in the log).
            With `corruption` it lets the policy bet on rewards that are rare enough to be forged.
        state: The state column.
        action: The action column.
        reward: The reward column.
        cost: A column of costs, in place of rewards: lower is better.
        next_state: The next-state column.
        drop_incomplete: Leave out rows with a blank or infinite value.
        categories: Columns in which labels that differ only in case are distinct.
    """

    corruption: float
    alpha: float | Literal["paper"] | None
    delta: float
    reward_range: Sequence[float] | None
    state: str
    action: str
    reward: str
    cost: str | None
    next_state: str
    drop_incomplete: bool
    categories: Sequence[str]


def average_problem(
    table: FilePath | DataFrame,
    *,
    clock: Clock,
    alpha: float | str | None = None,
    delta: float = 0.05,
    **reading: Any,
) -> tuple[AverageProblem, TransitionLog]:
    """The fixed-point problem of a table, and the labels and units that explain its answer."""
    from pessopt.algorithms.average.corruption import robust_problem
    from pessopt.logs.transitions import read_transitions

    require(1e-100 <= delta < 1, f"`delta` is {delta}; give a chance from 1e-100 to below 1")
    return robust_problem(read_transitions(table, **reading), alpha, delta, clock)


@with_help_from(AverageKeywords, SolverKeywords)
@stoppable()
def average(
    table: FilePath | DataFrame,
    *,
    out: FilePath | None = None,
    corruption: float = 0.0,
    alpha: float | Literal["paper"] | None = None,
    delta: float = 0.05,
    reward_range: Sequence[float] | None = None,
    state: str = "state",
    action: str = "action",
    reward: str = "reward",
    cost: str | None = None,
    next_state: str = "next_state",
    drop_incomplete: bool = False,
    categories: Sequence[str] = (),
    solver: SolverName = "auto",
    formulation: Literal["cone"] | None = None,
    time_limit: float | None = None,
    seed: int = 0,
    threads: int | None = None,
    solver_options: Mapping[str, Any] | None = None,
    solver_log: FilePath | None = None,
) -> AverageOutput:
    """Learn a policy for the long-run mean reward from a table of transitions.

    Args:
        out: Save the policy to this JSON file.
        solver: auto or search (strategy iteration); sweeps (the paper's loop); or scip, highs,
            ortools or any installed Pyomo solver (the cone model, for small logs).
        formulation: The model that a MIP back end solves. There is one: cone.
    """
    from pessopt.algorithms.average.learning import learn_average
    from pessopt.solvers.options import Options

    options = Options(
        solver=solver,
        formulation=formulation,
        time_limit=time_limit,
        seed=seed,
        threads=threads,
        solver_options=solver_options,
        solver_log=solver_log,
    ).as_given()
    clock = Clock(time_limit)
    check_outputs({"`out`": out, "`solver_log`": solver_log}, [table])
    problem, log = average_problem(
        table,
        clock=clock,
        corruption=corruption,
        alpha=alpha,
        delta=delta,
        reward_range=reward_range,
        state=state,
        action=action,
        reward=reward,
        cost=cost,
        next_state=next_state,
        drop_incomplete=drop_incomplete,
        categories=categories,
    )
    if time_limit is not None:
        options = replace(options, time_limit=clock.remaining)
    result, values, policy, gain_bound, bound, visits = learn_average(problem, log, delta, options)
    if out is not None:
        policy.save(out)
    return AverageOutput(
        status=result.status,
        policy=policy,
        pessimistic_gain=log.in_user_units(values.low),
        gain_bound=gain_bound,
        limiting_states=[
            LimitingState(
                log.states[s], policy[log.states[s]], int(visits[s]), float(bound.shares[s])
            )
            for s in bound.limiting.tolist()
        ],
        alpha=problem.alpha,
        delta=delta,
        reward_range=log.stated_range,
        transitions=int(log.rows.repeats.sum()),
        error=abs(log.reward_unit) * values.width,
        tolerance=abs(log.reward_unit) * problem.tolerance(),
        solver=result.solver,
        seconds=clock.elapsed,
        is_cost=log.is_cost,
        forged=log.forged,
        doubted=problem.forged,
        formulation=result.formulation,
        presolved=result.presolved,
        root_bound=result.root_bound,
    )
