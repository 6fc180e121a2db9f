"""The fixed point by a MIP back end, for small logs."""

import numpy as np
import pyomo.environ as pyo

from pessopt.clock import Clock
from pessopt.errors import require
from pessopt.models.average.fixed_point import fixed_point_model
from pessopt.problems.average import AverageProblem, Values
from pessopt.solvers.average.double_double import extended
from pessopt.solvers.average.greedy import Bellman
from pessopt.solvers.average.strategy import evaluate
from pessopt.solvers.certify import Claim
from pessopt.solvers.mip.proof import run_model
from pessopt.solvers.mip.solve import require_solver
from pessopt.solvers.options import Options

MOST_SUCCESSORS = 20_000  # each has a binary


def build(problem: AverageProblem) -> pyo.ConcreteModel:
    size = len(problem.counts.successor)
    require(
        size <= MOST_SUCCESSORS,
        f"the log has {size:,} distinct transitions, over the cone model's limit of "
        f"{MOST_SUCCESSORS:,}; use `solver='search'`",
    )
    return fixed_point_model(problem)


def build_for_gain(problem: AverageProblem, worst: float, unit: float) -> pyo.ConcreteModel:
    """The model whose optimum is (1 − γ)·min V in a log's units. For costs `unit` is negative."""
    model = build(problem)
    model.objective.expr = worst + unit * model.gain
    model.objective.sense = pyo.minimize if unit < 0 else pyo.maximize
    return model


def solve(problem: AverageProblem, options: Options, clock: Clock) -> Claim[Values]:
    require_solver(options.solver)
    model = build(problem)
    outcome = run_model(model, options, clock)
    h = np.array([h.value or 0.0 for h in model.h.values()])
    bellman = Bellman(problem)
    # A solver's tolerances are far above 1/(2N²), so refit on the strategy that its point implies.
    strategy = bellman.greedy(extended(h - h.min()))
    values = bellman.bracket(bellman.greedy(evaluate(bellman, strategy, Clock())))
    return Claim(
        options.solver,
        values,
        -values.high,
        nodes=outcome.nodes,
        interrupted=outcome.interrupted,
        formulation="cone",
        presolved=False,
    )
