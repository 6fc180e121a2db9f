"""Which critic a command means, for the commands that model it without solving it."""

from dataclasses import replace

from pessopt.errors import require, require_choice
from pessopt.problems.critic import CriticProblem
from pessopt.solvers.critic import COUPLINGS, exact_answer
from pessopt.solvers.options import Options


def chosen_coupling(problem: CriticProblem, options: Options, coupling: str | None) -> str:
    """The coupling that `solve_critic` answers with these options."""
    require(
        options.estimator.exact,
        f"the centres of {options.estimator.name} come from an iteration that no model can state; "
        "use `oracle='srle2'`",
    )
    if coupling is not None:
        require_choice("`coupling`", coupling, COUPLINGS)
        return coupling
    if options.formulation is not None or exact_answer(problem, options.resolved(), False) is None:
        return "anchored"
    return "exact"


def needs_exact_model(problem: CriticProblem, coupling: str) -> bool:
    """One step has nothing to couple, and only a small one has its tied centres listed."""
    if coupling != "exact" or problem.successor(0) is not None:
        return coupling == "exact"
    return exact_answer(problem, Options(), False) is not None


def oracle_options(options: Options) -> Options:
    """The options on a native back end, which finds the patterns whatever solves the model."""
    return replace(options, solver=options.solver if options.native else "auto", formulation=None)
