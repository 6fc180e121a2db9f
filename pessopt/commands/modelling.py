"""`pessopt.model` and `pessopt.solve`: take a Pyomo model, add to it, and get a checked answer."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

from pessopt.commands.critic_problem import critic_problem
from pessopt.commands.inspection import CriticOutput, inspect_critic
from pessopt.commands.regress import RegressOutput
from pessopt.commands.regression_problem import regression_problem
from pessopt.errors import require, require_choice

if TYPE_CHECKING:
    from pyomo.environ import ConcreteModel

    from pessopt.problems.critic import CriticProblem
    from pessopt.problems.regression import RegressionProblem
    from pessopt.solvers.critic.anchored.freeze import Frozen
    from pessopt.solvers.options import Options


@dataclass(frozen=True)
class _Origin:
    """How to answer the problem that a model was built for."""

    answer: Callable[[ConcreteModel, Options], RegressOutput | CriticOutput]
    objective: str  # as built, to notice a change


def model(kind: str, *data: Any, formulation: str | None = None, **keywords: Any) -> ConcreteModel:
    """The Pyomo model of a regression or of the anchored critic, ready for more constraints.

    A regression has `weight[feature]`, the binaries `selected[feature]` and `trimmed[row]`, and
    `intercept`. A critic has `weight[step, feature]` and `selected[step, feature]`.

    Args:
        kind: regress or critic. The other arguments are those of that command.
        formulation: The default keeps every feasible point, so it suits any added constraint.
    """
    from pessopt.solvers.mip.program import objective_of

    require_choice("the kind of model", kind, ("regress", "critic"))
    if kind == "regress":
        built, answer = _regression(regression_problem(*data, **keywords), formulation)
    else:
        require(
            keywords.pop("coupling", "anchored") == "anchored"
            and keywords.get("oracle", "srle2") == "srle2",
            "pessopt.model gives the anchored critic over srle2; drop coupling and oracle, or "
            "export the exact critic with pessopt.export",
        )
        built, answer = _critic(critic_problem(*data, **keywords), formulation)
    built.origin = _Origin(answer, _describe(objective_of(built)))
    return built


def solve(
    model: ConcreteModel,
    solver: str = "scip",
    *,
    time_limit: float | None = None,
    threads: int | None = None,
) -> RegressOutput | CriticOutput:
    """Solve a model from `pessopt.model`, with all that was added to it, and check the answer.

    Args:
        solver: scip, highs, ortools, or any installed Pyomo solver.
        time_limit: Seconds before the best point so far is returned.
        threads: For a solver called by its Pyomo name.
    """
    from pessopt.solvers.mip.program import objective_of
    from pessopt.solvers.options import Options

    general = "solve it with pessopt.solvers.mip.solve.solve_model"
    origin = getattr(model, "origin", None)
    require(isinstance(origin, _Origin), f"this model is not from pessopt.model; {general}")
    assert origin is not None
    require(
        _describe(objective_of(model)) == origin.objective,
        f"the model's objective has changed, so its answer cannot be checked; {general}",
    )
    options = Options("scip" if solver == "auto" else solver, None, time_limit, threads=threads)
    output: RegressOutput | CriticOutput = origin.answer(model, options)
    return output


def _describe(objective: Any) -> str:
    return f"{objective.sense} {objective.expr}"


def _regression(problem: RegressionProblem, formulation: str | None) -> tuple[ConcreteModel, Any]:
    import pyomo.environ as pyo

    from pessopt.solvers.regression.mip import build

    m, labels = build(problem, formulation, adaptable=True), problem.labels
    _name_weights(m, {labels.feature(j): (m.w, j) for j in range(problem.X.shape[1])})
    rows = {labels.position(i): _binary(m.shift, i) for i in range(len(problem.y))}
    m.trimmed = pyo.Reference(rows)
    return m, partial(_answer_regression, problem)


def _critic(problem: CriticProblem, formulation: str | None) -> tuple[ConcreteModel, Any]:
    from pessopt.solvers.critic.anchored.freeze import freeze
    from pessopt.solvers.critic.anchored.mip import build, require_formulation

    require_formulation(formulation)
    frozen = freeze(problem)
    m = build(frozen.anchored, formulation, adaptable=True)
    features = list(enumerate(map(problem.labels.feature, range(problem.shape[1]))))
    _name_weights(m, {(h, name): (b.w, j) for h, b in m.step.items() for j, name in features})
    return m, partial(_answer_critic, frozen)


def _name_weights(m: ConcreteModel, places: dict[Any, tuple[Any, int]]) -> None:
    import pyomo.environ as pyo

    m.selected = pyo.Reference({key: _binary(v, j) for key, (v, j) in places.items()})
    entries = {key: v.entry[j] if j in v.J else 0.0 for key, (v, j) in places.items()}
    m.weight = pyo.Expression(list(entries), initialize=entries)


def _binary(vector: Any, j: int) -> Any:
    """An entry that the problem itself holds at zero has no binary, so it gets one that stays 0."""
    import pyomo.environ as pyo

    if j in vector.J:
        return vector.on[j]
    if vector.component("never") is None:
        vector.never = pyo.Var(pyo.Any, dense=False, domain=pyo.Binary, bounds=(0, 0), initialize=0)
    return vector.never[j]


def _answer_regression(
    problem: RegressionProblem, m: ConcreteModel, options: Options
) -> RegressOutput:
    from pessopt.models.regression.srle2 import read_fit
    from pessopt.solvers.mip.adapted import solve_adapted

    result = solve_adapted(m, problem, read_fit, options, floor=0.0, ceiling=m.ceiling)
    output = RegressOutput.of(problem, result)
    if result.point is None:
        return output
    return replace(output, trimmed=[row for row, on in m.trimmed.items() if on.value > 0.5])


def _answer_critic(frozen: Frozen, m: ConcreteModel, options: Options) -> CriticOutput:
    from pessopt.solvers.critic import CriticSolution
    from pessopt.solvers.critic.anchored.freeze import is_consistent
    from pessopt.solvers.critic.anchored.mip import read_point
    from pessopt.solvers.mip.adapted import solve_adapted

    anchored = frozen.anchored
    result = solve_adapted(m, anchored, partial(read_point, anchored=anchored), options)
    if not frozen.proved:
        status = "unknown" if result.point is None else "feasible"
        message = "the regressions behind the centres are not proved, so neither is the critic"
        result = replace(result, status=status, bound=None, message=message)  # type: ignore[arg-type]
    consistent = None
    if result.point is not None and not result.interrupted:
        consistent = is_consistent(anchored.critic, result.point, replace(options, solver="auto"))
    return inspect_critic(anchored.critic, CriticSolution(result, "anchored", consistent, anchored))
