"""Oracles: the robust regressions that a critic can call at each step."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from pessopt.errors import require_choice

if TYPE_CHECKING:
    from pessopt.problems.regression import Fit, RegressionProblem
    from pessopt.solvers.certify import Claim
    from pessopt.solvers.options import Options

    Estimate = Callable[[RegressionProblem, Options, Fit | None], Fit | Claim[Fit]]


@dataclass(frozen=True)
class Oracle:
    """A regression estimator, for `oracle=` and `method=`. Its fits are checked like our own.

    Attributes:
        name: What results call it.
        estimate: A function of the problem, the options and an earlier fit to start from (or
            None), which returns a `Fit`.
        sparse: Its fits have at most `problem.sparsity` nonzero weights.
        exact: It seeks the optimum of SRLE2. Only then can a critic be modelled and proved; over
            any other oracle the critic is a fixed-point iteration on the centres.
    """

    name: str
    estimate: Estimate
    sparse: bool = True
    exact: bool = False


def _on_first_use(function: str) -> Estimate:
    """Each estimator loads its own kernels, so only the one that runs is imported."""
    return lambda *arguments: resolve_name(f"pessopt.solvers.regression.{function}")(*arguments)


SRLE2 = Oracle("srle2", _on_first_use("solve:srle2"), exact=True)
SRLE1 = Oracle("srle1", _on_first_use("mirror_descent:srle1"))
SRLE3 = Oracle("srle3", _on_first_use("mirror_descent:srle3"), sparse=False)
ORACLES = {oracle.name: oracle for oracle in (SRLE2, SRLE1, SRLE3)}


def oracle_of(given: str | Oracle) -> Oracle:
    if isinstance(given, Oracle):
        return given
    require_choice("`oracle` or `method`", given, ORACLES)
    return ORACLES[given]
