"""`pessopt export`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, Required, TypedDict, Unpack, overload

from pessopt.choices import BonusName, Coupling, OracleName, SolverName
from pessopt.clock import Clock, interrupted, stoppable
from pessopt.commands.average import AverageKeywords, average_problem
from pessopt.commands.base import Output, text_table
from pessopt.commands.critic_problem import CriticKeywords, critic_problem
from pessopt.commands.keywords import require_keywords, with_help_from
from pessopt.commands.kinds import input_files, modelled_case, split_keywords
from pessopt.commands.regression_problem import RegressionKeywords, regression_problem
from pessopt.commands.solving import SolverKeywords
from pessopt.errors import InputError, require
from pessopt.files import FilePath, check_outputs

if TYPE_CHECKING:
    from numpy.typing import ArrayLike
    from pandas import DataFrame

    from pessopt.logs.log import Log
    from pessopt.solvers.export.preparation import Exportable
    from pessopt.solvers.options import Options
    from pessopt.solvers.oracles import Oracle


@dataclass(frozen=True)
class ExportOutput(Output):
    """What `export` wrote.

    Attributes:
        path: The model's file.
        side_file: The JSON file that explains its names.
        problem: Which problem it holds, in words.
        optimum: What the file's optimum is, in words.
        bound: lower or upper, if the model's optimum only bounds that of the problem.
        coupling: A critic's: anchored or exact.
        formulation: How the model is written.
        presolved: Whether the native search tightened it first.
        negated: Whether the file minimises minus an objective that the model maximises.
        solvers: Those, among the tested ones, that can take the file.
    """

    path: str
    side_file: str
    problem: str
    optimum: str
    bound: str | None
    coupling: str | None
    formulation: str | None
    variables: int
    integers: int
    constraints: int
    presolved: bool
    negated: bool
    solvers: list[str]

    def summary(self) -> str:
        size = (
            f"{self.variables} variables ({self.integers} integer), {self.constraints} constraints"
        )
        solvers = ", ".join(self.solvers)
        if not {"CBC", "GLPK"} & set(self.solvers):
            solvers += "; for CBC or GLPK, write .lp or .mps with `outer=True`"
        facts = [
            ("wrote", f"{self.path}, with its names explained in {self.side_file}"),
            ("problem", self.problem),
            ("formulation", self.formulation),
            ("size", size),
            ("optimum", self.optimum),
            ("solvers", solvers),
        ]
        return text_table([fact for fact in facts if fact[1]])


class ExportKeywords(TypedDict, total=False):
    """Where and how to write.

    Args:
        out: The file to write: .lp, .mps or .nl. FILE.json explains its names.
        outer: Write a linear outer approximation for plain MILP solvers. It gives only a bound.
    """

    out: Required[FilePath]
    outer: bool


class ExportCritic(ExportKeywords, CriticKeywords, SolverKeywords, total=False):
    coupling: Coupling | None


class ExportRegress(ExportKeywords, RegressionKeywords, SolverKeywords, total=False):
    method: OracleName | Oracle


class ExportAverage(ExportKeywords, AverageKeywords, total=False):
    solver: SolverName
    formulation: Literal["cone"] | None
    time_limit: float | None
    seed: int
    threads: int | None


class ExportBonus(ExportKeywords, CriticKeywords, total=False):
    at_step: int
    at_episode: int
    bonus: BonusName


class ExportUniform(ExportKeywords, CriticKeywords, total=False):
    seed: int


@overload
@with_help_from(ExportKeywords, critic_problem, SolverKeywords)
def export(
    kind: Literal["critic"], log: FilePath | DataFrame | Log, **keywords: Unpack[ExportCritic]
) -> ExportOutput:
    """Write the problem that `critic` solves with the same flags.

    Args:
        coupling: anchored or exact (default: the one that `critic` would solve).
    """


@overload
@with_help_from(ExportKeywords, regression_problem, SolverKeywords)
def export(
    kind: Literal["regress"],
    X: FilePath | DataFrame | ArrayLike,
    y: ArrayLike | None = None,
    **keywords: Unpack[ExportRegress],
) -> ExportOutput:
    """Write the problem that `regress` solves with the same flags.

    Args:
        method: srle2; or srle1 or srle3, for the ℓ1-constrained least squares that they descend on.
    """


@overload
@with_help_from(ExportKeywords, AverageKeywords, SolverKeywords)
def export(
    kind: Literal["average"], table: FilePath | DataFrame, **keywords: Unpack[ExportAverage]
) -> ExportOutput:
    """Write the cone model of the fixed point that `average` finds with the same flags.

    Args:
        formulation: There is one: cone.
    """


@overload
@with_help_from(ExportKeywords, critic_problem)
def export(
    kind: Literal["bonus"], log: FilePath | DataFrame | Log, **keywords: Unpack[ExportBonus]
) -> ExportOutput:
    """Write LSVI's bonus (8), a maximum over supports, for one logged state and action.

    Args:
        at_step: The step, counted from 0.
        at_episode: The episode's position in the log, counted from 0.
        bonus: sparse, as the paper prints it, or tight.
    """


@overload
@with_help_from(ExportKeywords, critic_problem)
def export(
    kind: Literal["uniform"], log: FilePath | DataFrame | Log, **keywords: Unpack[ExportUniform]
) -> ExportOutput:
    """Write the uniform-coverage critic (12), a linear program around the oracle's estimates.

    Args:
        seed: Seed of every random choice.
    """


def export(kind: str, *data: Any, **keywords: Any) -> ExportOutput:
    """Write a model to an LP, MPS or NL file for another solver.

    Args:
        kind: critic, regress, average, bonus or uniform. The other arguments are those of
            `pessopt export KIND`, with `out` among them.
    """
    from pessopt.solvers.export.preparation import linearised
    from pessopt.solvers.export.writers import files_for

    require_keywords(
        "export", kind, keywords, {name: known for name, (known, _) in _MODELS.items()}
    )
    out, outer = keywords.pop("out"), keywords.pop("outer", False)
    outputs = {**files_for(out), "`solver_log`": keywords.get("solver_log")}
    check_outputs(outputs, input_files(data, keywords))
    options, rest = split_keywords(keywords)
    with stoppable():
        found = _MODELS[kind][1](data, options, **rest)
        if interrupted():  # a model from searches that were cut short is not the one asked for
            raise KeyboardInterrupt
    return _write(linearised(found) if outer else found, out)


def _write(found: Exportable, out: FilePath) -> ExportOutput:
    from pessopt.solvers.export.writers import must_negate, write_model

    optimum = found.optimum
    if must_negate(found.model, out):
        optimum = f"with its sign changed, since the file minimises: {optimum}"
    about = {"problem": found.title, "optimum": optimum, "bound": found.bound, **found.facts}
    written = write_model(found.model, out, found.meanings, about)
    return ExportOutput(
        path=str(written.files[0]),
        side_file=str(written.files[1]),
        problem=found.title,
        optimum=optimum,
        bound=found.bound,
        coupling=found.facts.get("coupling"),
        formulation=found.facts.get("formulation"),
        variables=written.variables,
        integers=written.integers,
        constraints=written.constraints,
        presolved=found.facts.get("presolved", False),
        negated=written.negated,
        solvers=written.solvers,
    )


def _of_case(kind: str, data: Sequence[Any], options: Options, **keywords: Any) -> Exportable:
    from pessopt.solvers.export.preparation import exportable

    return exportable(modelled_case(kind, data, options, **keywords), options)


def _average(data: Sequence[Any], options: Options, **keywords: Any) -> Exportable:
    from pessopt.solvers.average.cone import build_for_gain
    from pessopt.solvers.export.meanings import average_meanings
    from pessopt.solvers.export.preparation import Exportable

    require(
        options.formulation in (None, "cone"), "the one formulation is cone; drop `formulation`"
    )
    problem, log = average_problem(*data, clock=Clock(), **keywords)
    model = build_for_gain(problem, log.reward_range[0], log.reward_unit)
    title, optimum = "the average-reward fixed point", "the pessimistic_gain of `pessopt average`"
    return Exportable(model, average_meanings(log), title, optimum, {"alpha": problem.alpha})


def _bonus(
    data: Sequence[Any],
    _: Options,
    *,
    at_step: int = 0,
    at_episode: int = 0,
    bonus: str = "sparse",
    **keywords: Any,
) -> Exportable:
    from pessopt.models.bonus import bonus_model
    from pessopt.problems.bonus import BonusProblem
    from pessopt.solvers.export.meanings import bonus_meanings
    from pessopt.solvers.export.preparation import Exportable

    problem = BonusProblem.of(critic_problem(*data, **keywords), at_step, at_episode, bonus)
    title = f"the {bonus} bonus (8) of {problem.labels.row(at_episode)}"
    facts = {"step": at_step, "position": at_episode, "alpha": float(problem.bonus.alpha)}
    meanings = bonus_meanings(problem.labels)
    return Exportable(bonus_model(problem), meanings, title, "the bonus Γ", facts)


def _uniform(
    data: Sequence[Any], options: Options, *, oracle: Any = "srle1", **keywords: Any
) -> Exportable:
    from pessopt.models.critic.uniform import uniform_critic_model
    from pessopt.solvers.critic.uniform import solve_uniform_critic
    from pessopt.solvers.export.meanings import uniform_meanings
    from pessopt.solvers.export.preparation import Exportable

    problem = critic_problem(*data, oracle=oracle, **keywords)
    point = solve_uniform_critic(problem, replace(options, oracle=oracle)).result.point
    if point is None:
        raise InputError("the oracle gave no estimate; try another `oracle`")
    model = uniform_critic_model(point.centres, [step.l1 for step in problem.steps])
    title = "the uniform-coverage critic (12)"
    optimum = "the ℓ1 distance from the estimates to their balls, summed over the steps"
    return Exportable(model, uniform_meanings(problem.labels), title, optimum, {})


_MODELS: dict[str, tuple[Any, Callable[..., Exportable]]] = {
    "critic": (ExportCritic, partial(_of_case, "critic")),
    "regress": (ExportRegress, partial(_of_case, "regress")),
    "average": (ExportAverage, _average),
    "bonus": (ExportBonus, _bonus),
    "uniform": (ExportUniform, _uniform),
}
