"""`pessopt.model` and `pessopt.solve`: take a Pyomo model, change it, and get a checked answer."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal, Unpack, overload

from pessopt.choices import Coupling, FormulationName, SolverName
from pessopt.commands.critic_problem import CriticKeywords
from pessopt.commands.inspection import CriticOutput
from pessopt.commands.keywords import require_keywords, with_help_from
from pessopt.commands.kinds import KINDS, read_cases, split_keywords
from pessopt.commands.regress import RegressOutput
from pessopt.commands.regression_problem import RegressionKeywords
from pessopt.commands.solving import SolverKeywords
from pessopt.errors import InputError
from pessopt.files import FilePath

if TYPE_CHECKING:
    from numpy.typing import ArrayLike
    from ortools.math_opt.python import mathopt
    from pandas import DataFrame
    from pyomo.environ import ConcreteModel

    from pessopt.logs.log import Log
    from pessopt.models.built import Built
    from pessopt.models.formulations import Formulation
    from pessopt.problems.result import Status
    from pessopt.solvers.cases import Case


class ModelRegress(RegressionKeywords, total=False):
    formulation: FormulationName | Formulation | None


class ModelCritic(CriticKeywords, total=False):
    formulation: FormulationName | Formulation | None
    coupling: Coupling


_KEYWORDS = {"regress": ModelRegress, "critic": ModelCritic}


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

    from pessopt.models.formulations import formulation_for
    from pessopt.models.scaling import unit_of
    from pessopt.solvers.mip.compiling import objective_of

    require_keywords("model", kind, keywords, _KEYWORDS)
    options, rest = split_keywords(keywords | {"coupling": keywords.get("coupling") or "anchored"})
    (case,) = read_cases(kind, data, options, **rest).values()
    chosen = formulation_for(options.formulation, case.kind)
    built = case.formulate(chosen, replace(options, formulation=None), keep_all=True)
    m, goal = built.model, objective_of(built.model)
    case.name_parts(m)
    m.unit = pyo.Param(initialize=unit_of(goal), doc="the objective's typical size")
    parameters = {p.name: p.value for p in m.component_objects(pyo.Param) if p.mutable}
    rewritten = bool(chosen.regression or chosen.critic)
    m.private_data()["origin"] = _Origin(
        kind, case, built, _describe(goal), parameters, rewritten, _constraints(m)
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
    from pessopt.solvers.cases import require_free
    from pessopt.solvers.mip.adapted import solve_adapted
    from pessopt.solvers.mip.compiling import objective_of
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
    kept = set(map(id, _constraints(model)))
    if gone := [c for c in origin.constraints if id(c) not in kept]:
        raise InputError(
            f"{gone[0].name} is part of the problem and was removed, so no answer can be checked; "
            "restore it, or use pessopt.solvers.mip.solve.solve_model"
        )
    moved = {n for n, value in origin.parameters.items() if model.find_component(n).value != value}
    require_free(moved, set() if origin.rewritten else moved)
    built = replace(origin.built, model=model)
    case = origin.case.with_parameters(built, moved)
    changed = _describe(objective_of(model)) != origin.objective
    result = solve_adapted(built, case.problem, options, new_objective=changed)
    if case.doubt is not None:
        status: Status = "unknown" if result.point is None else "feasible"
        message = f"{case.doubt}, so neither is the critic"
        result = replace(result, status=status, bound=None, message=message)
    output = KINDS[origin.kind].show(case, result, Options())
    if isinstance(output, RegressOutput) and output.weights is not None:
        # A user's constraints may trim other rows than the worst.
        return replace(output, trimmed=[row for row, on in model.trimmed.items() if on.value > 0.5])
    return output


def to_mathopt(model: ConcreteModel) -> mathopt.Model:
    """Convert a linear or quadratic Pyomo model, such as one of ours, to OR-Tools' MathOpt.

    Variables and linear constraints keep their Pyomo names, and the objective its units and sense.
    SOS1 constraints and disjuncts become indicator constraints, which MathOpt's GSCIP solves.
    """
    from pessopt.solvers.mip.mathopt import convert

    return convert(model)


@dataclass(frozen=True)
class _Origin:
    """What a model was built for. It is kept in the place that Pyomo reserves for this module."""

    kind: str
    case: Case[Any]
    built: Built[Any]
    objective: str  # this and the parameters as built, to notice a change
    parameters: dict[str, Any]
    rewritten: bool  # a formulation's rewrite may have used the parameters' values
    constraints: list[Any]


def _constraints(model: ConcreteModel) -> list[Any]:
    import pyomo.environ as pyo

    return list(model.component_data_objects((pyo.Constraint, pyo.SOSConstraint), active=True))


def _describe(objective: Any) -> str:
    return f"{objective.sense} {objective.expr}"
