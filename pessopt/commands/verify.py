"""`pessopt verify`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal, Required, Unpack, cast, overload

from pessopt.choices import (
    Coupling,
    OracleName,
)
from pessopt.commands.critic_problem import CriticKeywords, critic_problem
from pessopt.commands.inspection import CriticOutput, inspect_critic
from pessopt.commands.keywords import require_keywords, with_help_from
from pessopt.commands.regress import RegressOutput
from pessopt.commands.regression_problem import RegressionKeywords, regression_problem
from pessopt.commands.solving import SolverKeywords, options_of
from pessopt.errors import require_choice
from pessopt.files import FilePath

if TYPE_CHECKING:
    from numpy.typing import ArrayLike
    from pandas import DataFrame

    from pessopt.logs.log import Log
    from pessopt.problems.critic import CriticPoint
    from pessopt.problems.regression import RegressionProblem
    from pessopt.problems.result import Result
    from pessopt.solvers.options import Options
    from pessopt.solvers.oracles import Oracle

_PROOF_SECONDS = 10.0


class VerifyCritic(CriticKeywords, SolverKeywords, total=False):
    solution: Required[FilePath]
    coupling: Coupling | None


class VerifyRegress(RegressionKeywords, SolverKeywords, total=False):
    solution: Required[FilePath]
    method: OracleName | Oracle


@overload
@with_help_from(critic_problem, SolverKeywords)
def verify(
    kind: Literal["critic"], log: FilePath | DataFrame | Log, **keywords: Unpack[VerifyCritic]
) -> CriticOutput:
    """Refit and check a solution of `export critic`, given the same flags.

    Args:
        solution: The .sol file that SCIP, Gurobi or HiGHS wrote.
        coupling: anchored or exact (default: the one that `critic` would solve).
        time_limit: Seconds for pessopt's own bound on the optimum (default: 10).
    """


@overload
@with_help_from(regression_problem, SolverKeywords)
def verify(
    kind: Literal["regress"],
    X: FilePath | DataFrame | ArrayLike,
    y: ArrayLike | None = None,
    **keywords: Unpack[VerifyRegress],
) -> RegressOutput:
    """Refit and check a solution of `export regress`, given the same flags.

    Args:
        solution: The .sol file that SCIP, Gurobi or HiGHS wrote.
        method: srle2; or srle1 or srle3, for the ℓ1-constrained least squares that they descend on.
        time_limit: Seconds for pessopt's own bound on the optimum (default: 10).
    """


def verify(kind: str, *data: Any, **keywords: Any) -> CriticOutput | RegressOutput:
    """Check another solver's solution of an exported model, and show it like our own.

    Args:
        kind: critic or regress. The other arguments are those that the model was exported with,
            and `solution`, the solver's file.
    """
    kinds: dict[str, tuple[Callable[..., CriticOutput | RegressOutput], Any]] = {
        "critic": (_verify_critic, VerifyCritic),
        "regress": (_verify_regress, VerifyRegress),
    }
    require_choice("the kind of verify", kind, kinds)
    run, known = kinds[kind]
    require_keywords(f"verify({kind!r})", keywords, known)
    return run(*data, **keywords)


def _for_proof(options: Options) -> Options:
    limit = _PROOF_SECONDS if options.time_limit is None else options.time_limit
    return replace(options, formulation=None, time_limit=limit, oracle="srle2")


def _verify_critic(
    log: Any, *, solution: FilePath, coupling: str | None = None, **keywords: Any
) -> CriticOutput:
    from pessopt.solvers.critic import CriticSolution, solve_anchored
    from pessopt.solvers.critic.anchored.freeze import is_consistent
    from pessopt.solvers.critic.coupling import chosen_coupling, oracle_options
    from pessopt.solvers.critic.exact.solve import solve_exact
    from pessopt.solvers.export.checking import check_solution
    from pessopt.solvers.export.solutions import read_solution
    from pessopt.solvers.export.subjects import critic_subject

    answer, options = read_solution(solution), options_of(keywords)
    problem = critic_problem(log, **keywords)
    coupling = chosen_coupling(problem, options, coupling)
    subject, proof = critic_subject(problem, options, coupling), _for_proof(options)
    frozen = subject.frozen

    def own() -> Result[CriticPoint] | None:
        if frozen is None:
            return solve_exact(problem, proof)
        return solve_anchored(frozen.anchored, proof) if frozen.proved else None

    result, consistent = check_solution(subject, answer, own), None
    if result.point is not None and not result.interrupted:
        consistent = frozen is None or is_consistent(problem, result.point, oracle_options(proof))
    anchored = None if frozen is None else frozen.anchored
    return inspect_critic(problem, CriticSolution(result, coupling, consistent, anchored))


def _verify_regress(
    X: Any, y: Any = None, *, solution: FilePath, method: str = "srle2", **keywords: Any
) -> RegressOutput:
    from pessopt.solvers.export.checking import check_solution
    from pessopt.solvers.export.solutions import read_solution
    from pessopt.solvers.export.subjects import regression_subject
    from pessopt.solvers.regression.solve import solve_regression

    answer, options = read_solution(solution), replace(options_of(keywords), oracle=method)
    subject = regression_subject(regression_problem(X, y, **keywords), options)
    problem = cast("RegressionProblem", subject.problem)
    result = check_solution(subject, answer, lambda: solve_regression(problem, _for_proof(options)))
    return RegressOutput.of(problem, result)
