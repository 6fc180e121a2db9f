"""`pessopt verify`."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal, Required, Unpack, overload

from pessopt.choices import Coupling, OracleName
from pessopt.clock import stoppable
from pessopt.commands.base import Output
from pessopt.commands.critic_problem import CriticKeywords, critic_problem
from pessopt.commands.inspection import CriticOutput
from pessopt.commands.keywords import require_keywords, with_help_from
from pessopt.commands.kinds import KINDS, input_files, modelled_case, split_keywords
from pessopt.commands.regress import RegressOutput
from pessopt.commands.regression_problem import RegressionKeywords, regression_problem
from pessopt.commands.solving import SolverKeywords
from pessopt.files import FilePath, check_outputs

if TYPE_CHECKING:
    from numpy.typing import ArrayLike
    from pandas import DataFrame

    from pessopt.logs.log import Log
    from pessopt.solvers.oracles import Oracle

_PROOF_SECONDS = 10.0


class VerifyKeywords(SolverKeywords, total=False):
    """The file to check.

    Args:
        solution: What SCIP, Gurobi, HiGHS, CBC, GLPK or an AMPL solver wrote.
        model_file: The exported file, for a solution that lists values without names (default: the
            one beside it with the same stem).
        time_limit: Seconds for pessopt's own bound on the optimum (default: 10).
    """

    solution: Required[FilePath]
    model_file: FilePath | None


class VerifyCritic(VerifyKeywords, CriticKeywords, total=False):
    coupling: Coupling | None


class VerifyRegress(VerifyKeywords, RegressionKeywords, total=False):
    method: OracleName | Oracle


_KEYWORDS = {"critic": VerifyCritic, "regress": VerifyRegress}


@overload
@with_help_from(VerifyKeywords, critic_problem, SolverKeywords)
def verify(
    kind: Literal["critic"], log: FilePath | DataFrame | Log, **keywords: Unpack[VerifyCritic]
) -> CriticOutput:
    """Refit and check a solution of `export critic`, given the same flags.

    Args:
        coupling: anchored or exact (default: the one that `critic` would solve).
    """


@overload
@with_help_from(VerifyKeywords, regression_problem, SolverKeywords)
def verify(
    kind: Literal["regress"],
    X: FilePath | DataFrame | ArrayLike,
    y: ArrayLike | None = None,
    **keywords: Unpack[VerifyRegress],
) -> RegressOutput:
    """Refit and check a solution of `export regress`, given the same flags.

    Args:
        method: srle2; or srle1 or srle3, for the ℓ1-constrained least squares that they descend on.
    """


def verify(kind: str, *data: Any, **keywords: Any) -> Output:
    """Check another solver's solution of an exported model, and show it like our own.

    Args:
        kind: critic or regress. The other arguments are those that the model was exported with,
            and `solution`, the solver's file.
    """
    from pessopt.solvers.export.checking import check_solution
    from pessopt.solvers.export.solutions import read_solution
    from pessopt.solvers.oracles import SRLE2

    require_keywords("verify", kind, keywords, _KEYWORDS)
    solution, model_file = keywords.pop("solution"), keywords.pop("model_file", None)
    inputs = [solution, model_file, *input_files(data, keywords)]
    check_outputs({"`solver_log`": keywords.get("solver_log")}, inputs)
    answer, (options, rest) = read_solution(solution, model_file), split_keywords(keywords)
    limit = _PROOF_SECONDS if options.time_limit is None else options.time_limit
    proof = replace(options, formulation=None, time_limit=limit, oracle=SRLE2).as_given()
    with stoppable():
        case = modelled_case(kind, data, options, **rest)
        return KINDS[kind].show(case, check_solution(case, answer, proof), proof)
