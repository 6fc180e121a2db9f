"""Which critic a command means, for the commands that model it without solving it."""

from dataclasses import replace

from pessopt.errors import require, require_choice
from pessopt.problems.critic import CriticProblem
from pessopt.solvers.critic import COUPLINGS, solve_critic
from pessopt.solvers.critic.exact.solve import within_reach
from pessopt.solvers.options import Options


def chosen_coupling(problem: CriticProblem, options: Options, coupling: str | None) -> str:
    """The coupling that `solve_critic` answers with these options."""
    require(
        options.oracle == "srle2",
        f"the centres of {options.oracle} come from an iteration that no model can state; "
        "use `oracle='srle2'`",
    )
    if coupling is not None:
        require_choice("`coupling`", coupling, COUPLINGS)
        return coupling
    if options.formulation is not None or not within_reach(problem, options):
        return "anchored"
    return solve_critic(problem, options, check_consistency=False).coupling


def needs_exact_model(problem: CriticProblem, coupling: str) -> bool:
    """One step has nothing to couple, and only a small one has its tied centres listed."""
    return coupling == "exact" and (problem.horizon > 1 or within_reach(problem, Options()))


is_bilevel = needs_exact_model


def oracle_options(options: Options) -> Options:
    """The options on a native back end, which finds the patterns whatever solves the model."""
    return replace(options, solver=options.solver if options.native else "auto", formulation=None)
