"""The exact critic as a Pyomo model, whose patterns, cuts and bounds come from the atlas."""

from collections import defaultdict
from dataclasses import replace

import numpy as np
import pyomo.environ as pyo

from pessopt.arrays import Array
from pessopt.clock import Clock
from pessopt.errors import require
from pessopt.models.critic import anchored as critic_model
from pessopt.models.critic.exact import exact_critic
from pessopt.models.critic.exact_bounds import Candidates, Cells
from pessopt.models.formulations import DEFAULT, require_buildable
from pessopt.problems.critic import CriticPoint, CriticProblem
from pessopt.problems.result import Result
from pessopt.solvers.certify import Claim, certify
from pessopt.solvers.critic.anchored.mip import blocks, require_formulation
from pessopt.solvers.critic.exact.atlas import Stage
from pessopt.solvers.critic.exact.check import ExactCritic
from pessopt.solvers.critic.exact.native import require_listable, search
from pessopt.solvers.critic.exact.regions import Slice
from pessopt.solvers.critic.exact.search import Search
from pessopt.solvers.mip.proof import prove
from pessopt.solvers.mip.solve import require_solver
from pessopt.solvers.options import Options

MOST_PATTERNS = 2_000
_START_CHAINS = 500  # the native search's effort towards a start


def build(problem: CriticProblem, formulation: str | None = None) -> pyo.ConcreteModel:
    """The model with all its cuts. It keeps every feasible point, so constraints can be added."""
    stages, claim = _presolve(ExactCritic(problem), formulation, Clock())
    if claim.interrupted:
        raise KeyboardInterrupt
    require(len(stages) == problem.horizon, claim.message)
    return _model(problem, stages, formulation, claim.point)


def read_point(problem: CriticProblem, model: pyo.ConcreteModel) -> Result[CriticPoint]:
    """Check the values loaded in a built model, after refitting them on their supports."""
    exact, clock = ExactCritic(problem), Clock()
    return certify(exact, Claim("file", _refit(exact, model, clock)), clock)


def solve(exact: ExactCritic, options: Options, clock: Clock) -> Claim[CriticPoint]:
    require(
        options.solver != "highs",
        "highs cannot take the exact critic's nonconvex cuts; use `solver='scip'` or search",
    )
    require_solver(options.solver, options.formulation)
    stages, start = _presolve(exact, options.formulation, clock)
    if start.interrupted or clock.expired or len(stages) < exact.critic.horizon:
        return start
    model = _model(exact.critic, stages, options.formulation, start.point)
    if clock.expired:
        return replace(start, message="the time ran out while building the model")

    def read(solved: pyo.ConcreteModel) -> CriticPoint:
        point = _refit(exact, solved, clock) or start.point
        assert point is not None
        return point

    return prove(model, exact, read, options, clock, warm_start=True, known=start.point)


def _presolve(
    exact: ExactCritic, formulation: str | None, clock: Clock
) -> tuple[list[Stage], Claim[CriticPoint]]:
    require_formulation(formulation)
    require(exact.critic.sparsity > 0, "`sparsity=0` leaves nothing to model; give 1 or more")
    require(exact.critic.steps[0].l1 > 0, "`l1=0` leaves nothing to model; give a larger radius")
    require_listable(exact.critic)
    stages: list[Stage] = []
    chains = _START_CHAINS if formulation in (None, DEFAULT) else 0
    return stages, replace(search(exact, stages, clock, chains), bound=None, nodes=None)


def _model(
    problem: CriticProblem, stages: list[Stage], formulation: str | None, start: CriticPoint | None
) -> pyo.ConcreteModel:
    steps = [_candidates(stage) for stage in stages]
    patterns = sum(len(step.patterns) for step in steps)
    require(
        patterns <= MOST_PATTERNS,
        f"the exact model would hold {patterns:,} patterns, over the limit of {MOST_PATTERNS:,}; "
        "use `solver='search'`, a smaller `alpha` or `coupling='anchored'`",
    )
    require_buildable(sum(len(s.patterns) * int(s.following.together.sum()) for s in steps))
    model = exact_critic(problem, steps, *blocks(formulation))
    model.stages = stages
    if start is not None:
        critic_model.start_from(model, start)
    return model


def _candidates(stage: Stage) -> Candidates:
    d, homes = stage.problem.shape[1], defaultdict(list)
    for r, (lower, upper) in enumerate(stage.regions.hulls):
        cell = _cell(stage.following[stage.owner[r]], d, lower, upper)
        homes[stage.regions.pattern(r)].append(cell)
    weights, following = (
        Cells(np.array([_cell(s, d, s.domain.lower, s.domain.upper) for s in slices]))
        for slices in (stage.slices, stage.following)
    )
    return Candidates(weights, following, list(homes), [Cells(np.array(c)) for c in homes.values()])


def _cell(slice_: Slice, d: int, lower: Array, upper: Array) -> Array:
    unit_box = np.diag(np.append((upper - lower) / 2, 1.0))
    unit_box[:-1, -1] = (upper + lower) / 2
    return slice_.embedding(d) @ unit_box


def _refit(exact: ExactCritic, model: pyo.ConcreteModel, clock: Clock) -> CriticPoint | None:
    supports = [set(np.flatnonzero(w).tolist()) for w in critic_model.read_weights(model)]
    tree = Search(exact, model.stages, None, supports)
    for _ in tree.steps():
        if clock.expired and (tree.point is not None or tree.nodes > _START_CHAINS):
            break
    return tree.point
