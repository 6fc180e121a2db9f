"""`pessopt.model` and `pessopt.solve`: take a Pyomo model, change it, and get a checked answer."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, Unpack, overload

from pessopt.choices import Coupling, FormulationName, SolverName
from pessopt.commands.critic_problem import CriticKeywords, critic_problem
from pessopt.commands.inspection import CriticOutput, inspect_critic
from pessopt.commands.keywords import require_keywords, with_help_from
from pessopt.commands.regress import RegressOutput
from pessopt.commands.regression_problem import RegressionKeywords, regression_problem
from pessopt.commands.solving import SolverKeywords
from pessopt.errors import InputError, require, require_choice
from pessopt.files import FilePath

if TYPE_CHECKING:
    from numpy.typing import ArrayLike
    from ortools.math_opt.python import mathopt
    from pandas import DataFrame
    from pyomo.environ import ConcreteModel

    from pessopt.logs.log import Log
    from pessopt.models.built import Built
    from pessopt.models.formulations import Formulation
    from pessopt.problems.critic import CriticProblem
    from pessopt.problems.regression import RegressionProblem
    from pessopt.problems.result import Problem, Result, Status
    from pessopt.solvers.critic.anchored.freeze import Frozen


class ModelRegress(RegressionKeywords, total=False):
    formulation: FormulationName | Formulation | None


class ModelCritic(CriticKeywords, total=False):
    formulation: FormulationName | Formulation | None
    coupling: Coupling


@overload
def model(
    kind: Literal["regress"],
    X: FilePath | DataFrame | ArrayLike,
    y: ArrayLike | None = None,
    /,
    **keywords: Unpack[ModelRegress],
) -> ConcreteModel: ...


@overload
def model(
    kind: Literal["critic"], log: FilePath | Log | DataFrame, /, **keywords: Unpack[ModelCritic]
) -> ConcreteModel: ...


def model(kind: str, /, *data: Any, **keywords: Any) -> ConcreteModel:
    """The Pyomo model of a regression or a critic, ready for more constraints or a new objective.

    A regression has `weight[feature]`, the binaries `selected[feature]` and `trimmed[row]`, and
    `intercept`. A critic has `weight[step, feature]` and `selected[step, feature]`. No weight is
    screened away.

    Args:
        kind: regress or critic.
        *data: The data of that command.
        **keywords: That command's description of the problem, and `formulation`. The default
            formulation keeps every feasible point, so it suits any change. A critic also takes
            `coupling`: anchored (the default), or exact for problem (14) itself.
    """
    import pyomo.environ as pyo

    from pessopt.models.formulations import DEFAULT, FORMULATIONS
    from pessopt.models.scaling import unit_of
    from pessopt.solvers.mip.program import objective_of

    require_choice("the kind of model", kind, _KINDS)
    known, formulate = _KINDS[kind]
    given = {name: value for name, value in keywords.items() if name not in ("X", "y", "log")}
    require_keywords(f"model({kind!r})", given, known)
    built, answer = formulate(*data, **keywords)
    m, goal = built.model, objective_of(built.model)
    m.unit = pyo.Param(initialize=unit_of(goal), doc="the objective's typical size")
    parameters = {p.name: p.value for p in m.component_objects(pyo.Param) if p.mutable}
    chosen = keywords.get("formulation") or DEFAULT
    chosen = FORMULATIONS[chosen] if isinstance(chosen, str) else chosen
    rewritten = bool(chosen.regression or chosen.critic)
    m.private_data()["origin"] = _Origin(
        built, answer, _describe(goal), parameters, rewritten, _constraints(m)
    )
    return m


@with_help_from(SolverKeywords)
def solve(
    model: ConcreteModel,
    solver: SolverName = "scip",
    *,
    time_limit: float | None = None,
    threads: int | None = None,
    warm_start: bool = True,
    solver_options: Mapping[str, Any] | None = None,
    solver_log: FilePath | None = None,
) -> RegressOutput | CriticOutput:
    """Solve a model from `pessopt.model`, with all that was changed in it, and check the answer.

    The result's `objective`, or a critic's `value`, is that of the model's active objective.

    Args:
        model: The model. It is left holding the best point.
        solver: scip, highs, ortools, or any installed Pyomo solver.
        threads: For a solver called by its Pyomo name.
        warm_start: Start from the values of the model's integer variables.
    """
    from pessopt.solvers.mip.adapted import solve_adapted
    from pessopt.solvers.mip.program import objective_of
    from pessopt.solvers.options import Options

    origin: _Origin | None = model.private_data().get("origin")
    if origin is None:
        raise InputError(
            "this model is not from pessopt.model; solve it with "
            "pessopt.solvers.mip.solve.solve_model"
        )
    options = Options(
        "scip" if solver == "auto" else solver,
        time_limit=time_limit,
        threads=threads,
        warm_start=warm_start,
        solver_options=solver_options,
        solver_log=solver_log,
    )
    built, changed = (
        replace(origin.built, model=model),
        _describe(objective_of(model)) != origin.objective,
    )
    kept = set(map(id, _constraints(model)))
    if gone := [c for c in origin.constraints if id(c) not in kept]:
        raise InputError(
            f"{gone[0].name} is part of the problem and was removed, so no answer can be checked; "
            "restore it, or use pessopt.solvers.mip.solve.solve_model"
        )
    moved = {n for n, value in origin.parameters.items() if model.find_component(n).value != value}
    _require_free(moved, set() if origin.rewritten else moved)
    prove = partial(solve_adapted, built, options=options, new_objective=changed)
    return origin.answer(built, moved, prove)


def to_mathopt(model: ConcreteModel) -> mathopt.Model:
    """Convert a linear or quadratic Pyomo model, such as one of ours, to OR-Tools' MathOpt.

    Variables and linear constraints keep their Pyomo names, and the objective its units and sense.
    SOS1 constraints and disjuncts become indicator constraints, which MathOpt's GSCIP solves.
    """
    from pessopt.solvers.mip.mathopt import convert

    return convert(model)


_Prove = Callable[["Problem[Any]"], "Result[Any]"]
_Answer = Callable[["Built[Any]", set[str], _Prove], "RegressOutput | CriticOutput"]


@dataclass(frozen=True)
class _Origin:
    """What a model was built for. It is kept in the place that Pyomo reserves for this module."""

    built: Built[Any]
    answer: _Answer  # from the model, the names of its changed parameters, and a way to solve it
    objective: str  # this and the parameters as built, to notice a change
    parameters: dict[str, Any]
    rewritten: bool  # a formulation's rewrite may have used the parameters' values
    constraints: list[Any]


def _constraints(model: ConcreteModel) -> list[Any]:
    import pyomo.environ as pyo

    return list(model.component_data_objects((pyo.Constraint, pyo.SOSConstraint), active=True))


def _describe(objective: Any) -> str:
    return f"{objective.sense} {objective.expr}"


def _regression(
    *data: Any, formulation: str | Formulation | None = None, **keywords: Any
) -> tuple[Built[Any], _Answer]:
    from pessopt.models.naming import name_regression
    from pessopt.solvers.regression.mip import formulate

    problem = regression_problem(*data, **keywords)
    built = formulate(problem, formulation, keep_all=True)
    name_regression(built.model, problem.labels, len(problem.y))
    return built, partial(_answer_regression, problem)


def _critic(
    *data: Any,
    formulation: str | Formulation | None = None,
    coupling: str | None = None,
    **keywords: Any,
) -> tuple[Built[Any], _Answer]:
    from pessopt.models.naming import name_critic
    from pessopt.solvers.critic.anchored import mip as anchored
    from pessopt.solvers.critic.anchored.freeze import freeze
    from pessopt.solvers.critic.exact import mip as exact
    from pessopt.solvers.oracles import SRLE2, oracle_of

    require_choice("`coupling`", coupling or "anchored", ("anchored", "exact"))
    require(
        oracle_of(keywords.get("oracle", SRLE2)) is SRLE2,
        "only srle2 gives a critic that a model can state; drop `oracle`",
    )
    problem, frozen = critic_problem(*data, **keywords), None
    if coupling == "exact":
        built = exact.formulate(problem, formulation, keep_all=True)
    else:
        frozen = freeze(problem)
        built = anchored.formulate(frozen.anchored, formulation, keep_all=True)
    name_critic(built.model, problem)
    return built, partial(_answer_critic, problem, frozen)


_KINDS: dict[str, tuple[Any, Callable[..., tuple[Built[Any], _Answer]]]] = {
    "regress": (ModelRegress, _regression),
    "critic": (ModelCritic, _critic),
}


def _answer_regression(
    problem: RegressionProblem, built: Built[Any], moved: set[str], prove: _Prove
) -> RegressOutput:
    m, free = built.model, set[str]()
    if built.ceiling == math.inf:  # no bound in the model rests on a cost
        free = {"s", "lam"} | ({"K"} if problem.trim else set())
        free |= {"B"} if len(m.ball) and m.B.value < problem.l1 else set()
    _require_free(moved, free)
    problem = replace(problem, sparsity=m.s.value, trim=m.K.value, ridge=m.lam.value, l1=m.B.value)
    output = RegressOutput.of(problem, prove(problem))
    if output.weights is None:
        return output
    return replace(output, trimmed=[row for row, on in m.trimmed.items() if on.value > 0.5])


def _answer_critic(
    problem: CriticProblem, frozen: Frozen | None, built: Built[Any], moved: set[str], prove: _Prove
) -> CriticOutput:
    from pessopt.solvers.critic import CriticSolution
    from pessopt.solvers.critic.anchored.freeze import is_consistent
    from pessopt.solvers.critic.exact.check import ExactCritic
    from pessopt.solvers.options import Options

    steps = list(zip(built.model.step.values(), problem.steps, strict=True))
    _require_free(moved, {b.alpha.name for b, step in steps if b.alpha.value < step.alpha})
    problem = replace(problem, steps=tuple(replace(s, alpha=b.alpha.value) for b, s in steps))
    if frozen is None:
        result = prove(ExactCritic(problem))
        consistent = None if result.point is None else True
        return inspect_critic(problem, CriticSolution(result, "exact", consistent, None))
    anchored = replace(frozen.anchored, critic=problem)
    result, consistent = prove(anchored), None
    if not frozen.proved:
        message = "the regressions behind the centres are not proved, so neither is the critic"
        status: Status = "unknown" if result.point is None else "feasible"
        result = replace(result, status=status, bound=None, message=message)
    if result.point is not None and not result.interrupted:
        consistent = is_consistent(problem, result.point, Options())
    return inspect_critic(problem, CriticSolution(result, "anchored", consistent, anchored))


def _require_free(moved: set[str], free: set[str]) -> None:
    require(
        moved <= free,
        f"this model's bounds or centres rest on its first {', '.join(sorted(moved - free))}"
        "; build a new model with the value that you want",
    )
