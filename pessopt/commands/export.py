"""`pessopt export`."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal, Required, TypedDict, Unpack, overload

from pessopt.choices import (
    BonusName,
    Coupling,
    OracleName,
    SolverName,
)
from pessopt.commands.average import AverageKeywords, average_problem
from pessopt.commands.base import Output, text_table
from pessopt.commands.critic_problem import CriticKeywords, critic_problem
from pessopt.commands.keywords import require_keywords, with_help_from
from pessopt.commands.regression_problem import RegressionKeywords, regression_problem
from pessopt.commands.solving import SolverKeywords, keywords_of, options_of
from pessopt.errors import require, require_choice
from pessopt.files import FilePath, check_outputs
from pessopt.progress import logger

if TYPE_CHECKING:
    from numpy.typing import ArrayLike
    from pandas import DataFrame
    from pyomo.environ import ConcreteModel

    from pessopt.logs.log import Log
    from pessopt.solvers.export.names import Meanings
    from pessopt.solvers.oracles import Oracle

_LEAST_OPTIMUM = 1e-3  # SCIP can stop a few 1e-9 short, which is over 1e-6 of anything smaller


@dataclass(frozen=True)
class ExportOutput(Output):
    path: str
    side_file: str
    problem: str
    optimum: str  # what the file's optimum is
    bound: str | None  # "lower" or "upper", if the file only bounds the problem
    coupling: str | None
    formulation: str | None
    variables: int
    integers: int
    constraints: int

    def summary(self) -> str:
        size = (
            f"{self.variables} variables ({self.integers} integer), {self.constraints} constraints"
        )
        facts = [
            ("wrote", f"{self.path}, with its names explained in {self.side_file}"),
            ("problem", self.problem),
            ("formulation", self.formulation),
            ("size", size),
            ("optimum", self.optimum),
        ]
        return text_table([fact for fact in facts if fact[1]])


@dataclass(frozen=True)
class _Destination:
    out: FilePath
    outer: bool

    def write(
        self,
        model: ConcreteModel,
        meanings: Meanings,
        problem: str,
        optimum: str,
        facts: Mapping[str, Any],
    ) -> ExportOutput:
        from pessopt.solvers.export.subjects import linearised
        from pessopt.solvers.export.writers import write_model
        from pessopt.solvers.mip.program import objective_of

        bound = None
        if self.outer:
            bound = "lower" if objective_of(model).is_minimizing() else "upper"
            model, problem = linearised(model), f"a linear outer approximation of {problem}"
            optimum = f"only {'a' if bound == 'lower' else 'an'} {bound} bound on {optimum}"
        about = {"problem": problem, "optimum": optimum, "bound": bound, **facts}
        written = write_model(model, self.out, meanings, about)
        return ExportOutput(
            path=str(written.files[0]),
            side_file=str(written.files[1]),
            problem=problem,
            optimum=optimum,
            bound=bound,
            coupling=facts.get("coupling"),
            formulation=facts.get("formulation"),
            variables=written.variables,
            integers=written.integers,
            constraints=written.constraints,
        )


def _destination(*, out: FilePath, outer: bool = False) -> _Destination:
    """Where and how to write.

    Args:
        out: The file to write: .lp, .mps or .nl. FILE.json explains its names.
        outer: Write a linear outer approximation for plain MILP solvers. It gives only a bound.
    """
    return _Destination(out, outer)


def _destination_of(keywords: dict[str, Any]) -> _Destination:
    return _destination(**keywords_of(_destination, keywords))


class ExportKeywords(TypedDict, total=False):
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
@with_help_from(_destination, critic_problem, SolverKeywords)
def export(
    kind: Literal["critic"], log: FilePath | DataFrame | Log, **keywords: Unpack[ExportCritic]
) -> ExportOutput:
    """Write the problem that `critic` solves with the same flags.

    Args:
        coupling: anchored or exact (default: the one that `critic` would solve).
    """


@overload
@with_help_from(_destination, regression_problem, SolverKeywords)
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
@with_help_from(_destination, average_problem, SolverKeywords)
def export(
    kind: Literal["average"], table: FilePath | DataFrame, **keywords: Unpack[ExportAverage]
) -> ExportOutput:
    """Write the cone model of the fixed point that `average` finds with the same flags.

    Args:
        formulation: There is one: cone.
    """


@overload
@with_help_from(_destination, critic_problem)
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
@with_help_from(_destination, critic_problem)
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
    kinds: dict[str, tuple[Callable[..., ExportOutput], Any]] = {
        "critic": (_export_critic, ExportCritic),
        "regress": (_export_regress, ExportRegress),
        "average": (_export_average, ExportAverage),
        "bonus": (_export_bonus, ExportBonus),
        "uniform": (_export_uniform, ExportUniform),
    }
    require_choice("the kind of export", kind, kinds)
    run, known = kinds[kind]
    require_keywords(f"export({kind!r})", keywords, known)
    from pessopt.solvers.export.writers import files_for

    check_outputs(
        files_for(keywords["out"]), [*data, keywords.get("start"), keywords.get("policy")]
    )
    return run(*data, **keywords)


def _export_critic(log: Any, *, coupling: str | None = None, **keywords: Any) -> ExportOutput:
    from pessopt.solvers.critic.coupling import chosen_coupling
    from pessopt.solvers.export.subjects import critic_subject

    destination, options = _destination_of(keywords), options_of(keywords)
    problem = critic_problem(log, **keywords)
    coupling = chosen_coupling(problem, options, coupling)
    subject = critic_subject(problem, options, coupling)
    title = f"the {coupling} critic"
    if subject.frozen is not None and not subject.frozen.proved:
        title += ", on patterns that are not proved (`solver='search'` proves them)"
    optimum = f"the value of the {coupling} critic"
    return destination.write(subject.model, subject.meanings, title, optimum, subject.facts)


def _export_regress(
    X: Any, y: Any = None, *, method: str = "srle2", **keywords: Any
) -> ExportOutput:
    from pessopt.solvers.export.subjects import regression_subject

    destination = _destination_of(keywords)
    options = replace(options_of(keywords), oracle=method)
    subject = regression_subject(regression_problem(X, y, **keywords), options)
    title, optimum = "SRLE2", "the objective of `pessopt regress`"
    if method == "srle2" and subject.model.unit < _LEAST_OPTIMUM:
        logger.warning(
            "the optimum is below %g, where solvers' absolute tolerances may stop them early; "
            "scale the target up, or check their answer with `pessopt verify`",
            _LEAST_OPTIMUM,
        )
    if method != "srle2":
        title = f"the ℓ1-constrained least squares (20) that {method} descends on"
        optimum = "the least cost over all rows and features, with no trimming or sparsity"
    return destination.write(subject.model, subject.meanings, title, optimum, subject.facts)


def _export_average(table: Any, **keywords: Any) -> ExportOutput:
    from pessopt.solvers.average.cone import build_for_gain
    from pessopt.solvers.export.meanings import average_meanings

    destination, options = _destination_of(keywords), options_of(keywords)
    require(
        options.formulation in (None, "cone"), "the one formulation is cone; drop `formulation`"
    )
    problem, log = average_problem(table, **keywords)
    model = build_for_gain(problem, log.reward_range[0], log.reward_unit)
    title, optimum = "the average-reward fixed point", "the pessimistic_gain of `pessopt average`"
    return destination.write(model, average_meanings(log), title, optimum, {"alpha": problem.alpha})


def _export_bonus(
    log: Any, *, at_step: int = 0, at_episode: int = 0, bonus: str = "sparse", **keywords: Any
) -> ExportOutput:
    from pessopt.models.bonus import bonus_model
    from pessopt.problems.bonus import BonusProblem
    from pessopt.solvers.export.meanings import bonus_meanings

    destination = _destination_of(keywords)
    problem = BonusProblem.of(critic_problem(log, **keywords), at_step, at_episode, bonus)
    title = f"the {bonus} bonus (8) of {problem.labels.row(at_episode)}"
    facts = {"step": at_step, "position": at_episode, "alpha": float(problem.bonus.alpha)}
    meanings = bonus_meanings(problem.labels)
    return destination.write(bonus_model(problem), meanings, title, "the bonus Γ", facts)


def _export_uniform(
    log: Any, *, oracle: OracleName = "srle1", seed: int = 0, **keywords: Any
) -> ExportOutput:
    from pessopt.models.critic.uniform import uniform_critic_model
    from pessopt.solvers.critic.uniform import solve_uniform_critic
    from pessopt.solvers.export.meanings import uniform_meanings
    from pessopt.solvers.options import Options

    destination = _destination_of(keywords)
    problem = critic_problem(log, oracle=oracle, **keywords)
    point = solve_uniform_critic(problem, Options(seed=seed, oracle=oracle)).result.point
    if point is None:  # with no time limit, only Ctrl-C leaves the oracle without an estimate
        raise KeyboardInterrupt
    model = uniform_critic_model(point.centres, [step.l1 for step in problem.steps])
    title = "the uniform-coverage critic (12)"
    optimum = "the ℓ1 distance from the estimates to their balls, summed over the steps"
    return destination.write(model, uniform_meanings(problem.labels), title, optimum, {})
