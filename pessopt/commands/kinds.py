"""The problems that `compare`, `benchmark`, `export`, `verify` and `model` take."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any

from pessopt.commands.critic_problem import critic_problem
from pessopt.commands.inspection import CriticOutput, inspect_critic
from pessopt.commands.keywords import DATA_NAMES
from pessopt.commands.regress import RegressOutput
from pessopt.commands.regression_problem import regression_problem
from pessopt.errors import require

if TYPE_CHECKING:
    from pessopt.problems.critic import CriticProblem
    from pessopt.problems.regression import RegressionProblem
    from pessopt.problems.result import Result
    from pessopt.solvers.cases import Case
    from pessopt.solvers.options import Options


@dataclass(frozen=True)
class Kind:
    read: Callable[..., Any]  # the problem, from the command's data and keywords
    # From variants of one problem, the options and the user's `coupling`.
    cases: Callable[[Sequence[Any], Options, str | None], Sequence[Case[Any]]]
    show: Callable[
        [Any, Result[Any], Options], CriticOutput | RegressOutput
    ]  # as its command would


def _critic_cases(
    problems: Sequence[CriticProblem], options: Options, coupling: str | None
) -> Sequence[Case[Any]]:
    """Variants share one coupling, so that is exact only if `critic`'s is for all of them."""
    from pessopt.solvers.critic.coupling import chosen_coupling, needs_exact_model
    from pessopt.solvers.critic_cases import AnchoredCase, ExactCase

    exact = all(chosen_coupling(p, options, coupling) == "exact" for p in reversed(problems))
    coupling = "exact" if exact else "anchored"
    return [
        ExactCase(p) if needs_exact_model(p, coupling) else AnchoredCase(p, options, coupling)
        for p in problems
    ]


def _regression_cases(
    problems: Sequence[RegressionProblem], options: Options, _: str | None
) -> Sequence[Case[Any]]:
    from pessopt.solvers.regression_cases import RegressionCase

    return [RegressionCase(problem, options.estimator) for problem in problems]


KINDS = {
    "critic": Kind(
        critic_problem,
        _critic_cases,
        lambda case, result, options: inspect_critic(case.source, case.solution(result, options)),
    ),
    "regress": Kind(
        regression_problem,
        _regression_cases,
        lambda case, result, _: RegressOutput.of(case.problem, result),
    ),
}


def input_files(data: Sequence[object], keywords: Mapping[str, Any]) -> list[object]:
    """Everything among a command's arguments that may be a file to read."""
    return [*data, *(keywords.get(name) for name in (*DATA_NAMES, "start", "policy"))]


def split_keywords(keywords: Mapping[str, Any]) -> tuple[Options, dict[str, Any]]:
    """How to solve, and the keywords that say what. The critic's `oracle` is part of both."""
    from pessopt.solvers.options import Options

    rest = dict(keywords)
    how = {field.name: rest.pop(field.name) for field in fields(Options) if field.name in rest}
    if "oracle" in how:
        rest["oracle"] = how["oracle"]
    if "method" in rest:
        how["oracle"] = rest.pop("method")
    return Options(**how), rest


def read_cases(
    kind: str,
    data: Sequence[object],
    options: Options,
    *,
    sweep: str | None = None,
    values: Sequence[float] | None = None,
    coupling: str | None = None,
    **keywords: Any,
) -> dict[Any, Case[Any]]:
    """The problem under the key None, or its variant at each value of a sweep."""
    from pessopt.solvers.relaxations.sweeps import swept

    require(values is None or sweep, "`values` needs `sweep='alpha'`, sparsity or features")
    problem = KINDS[kind].read(*data, **keywords)
    variants: dict[Any, Any] = {None: problem} if sweep is None else swept(problem, sweep, values)
    cases = KINDS[kind].cases([*variants.values()], options, coupling)
    return dict(zip(variants, cases, strict=True))


def modelled_case(
    kind: str, data: Sequence[object], options: Options, **keywords: Any
) -> Case[Any]:
    """What `export` writes and `verify` checks: for another estimator, its convex problem."""
    from pessopt.solvers.oracles import ORACLES
    from pessopt.solvers.regression_cases import LassoCase, RegressionCase

    (case,) = read_cases(kind, data, options, **keywords).values()
    if not isinstance(case, RegressionCase) or case.rival.exact:
        return case
    require(case.rival in ORACLES.values(), f"{case.rival.name} has no model; drop `method`")
    return LassoCase(case.problem, case.rival)
