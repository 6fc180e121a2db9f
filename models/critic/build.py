"""A critic in a formulation: the model, its units, and the way back."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import pyomo.environ as pyo

from pessopt.arrays import Array
from pessopt.models.built import Built
from pessopt.models.critic.anchored import anchored_critic
from pessopt.models.critic.bounds import Bounds
from pessopt.models.critic.exact import exact_critic
from pessopt.models.critic.exact_bounds import Candidates
from pessopt.models.critic.patterns import Pattern
from pessopt.models.formulations import Formulation
from pessopt.models.limits import require_buildable
from pessopt.models.scaling import LEAST_ROW_UNIT, round_unit, set_unit, set_units
from pessopt.models.sparsity import choose, reach, read_vector
from pessopt.problems.critic import AnchoredCritic, CriticPoint, CriticProblem

_COST_RANGE = 100.0  # the differences between patterns' costs span this many units


def build_anchored(
    anchored: AnchoredCritic,
    formulation: Formulation,
    bounds: Sequence[Bounds],
    start: CriticPoint,
    *,
    presolved: bool = False,
) -> Built[CriticPoint]:
    critic, m = anchored.critic, anchored_critic(anchored, bounds)
    centres = [anchor.fit.weights for anchor in anchored.anchors]
    vectors = _finish(m, critic, formulation, bounds, centres, start)

    def read(solved: pyo.ConcreteModel) -> CriticPoint:
        return anchored.point(read_weights(solved, critic))

    return Built(m, read, vectors, formulation.name, presolved, start)


def build_exact(
    critic: CriticProblem,
    formulation: Formulation,
    steps: Sequence[Candidates],
    start: CriticPoint | None,
    point_on: Callable[[Sequence[Pattern], Array], CriticPoint],
    *,
    presolved: bool = False,
) -> Built[CriticPoint]:
    """`point_on(patterns, weights)` recomputes the centres from the data."""
    require_buildable(sum(len(s.patterns) * int(s.following.together.sum()) for s in steps))
    m = exact_critic(critic, steps)
    for b in m.step.values():
        if b.component("least") is not None:
            for part in b.least, b.attains, *(rival.cut for rival in b.rival.values()):
                set_unit(part, reach(b.least) / _COST_RANGE or 1.0)
    bounds, centres = [step.bounds for step in steps], [step.centre.reach for step in steps]
    vectors = _finish(m, critic, formulation, bounds, centres, start)

    def read(solved: pyo.ConcreteModel) -> CriticPoint:
        patterns = [
            b.pattern[np.argmax([z.value for z in b.chosen.values()])] for b in solved.step.values()
        ]
        return point_on(patterns, read_weights(solved, critic))

    return Built(m, read, vectors, formulation.name, presolved, start)


def read_weights(m: pyo.ConcreteModel, critic: CriticProblem) -> Array:
    return np.array([read_vector(b.w, critic.shape[1]) for b in m.step.values()])


def _finish(
    m: pyo.ConcreteModel,
    critic: CriticProblem,
    formulation: Formulation,
    bounds: Sequence[Bounds],
    centres: Sequence[Array],
    start: CriticPoint | None,
) -> list[pyo.Block]:
    """Declare the units, around typical `centres`; apply the formulation; set the start."""
    n, d = critic.shape
    for h in reversed(range(critic.horizon)):
        b, step = m.step[h], critic.steps[h]
        # The size of this step's ellipsoid and centre, in the norm of Σ.
        alphas = sum(later.alpha for later in critic.steps[h:])
        extent = max(critic.distance(h, centres[h], np.zeros(d)), alphas) or 1.0
        diagonal = step.Z.squared_norms(np.full(n, 1 / n)) + critic.regulariser
        limit = bounds[h].weights.reach
        limit[bounds[h].support] = math.inf
        units = round_unit(np.minimum(extent / np.sqrt(diagonal), limit))
        set_units(b.w.x, units)
        set_units(b.centre, units)
        set_unit(b.u, step.alpha or LEAST_ROW_UNIT * extent)
        set_unit(b.u_is, max(step.alpha, LEAST_ROW_UNIT * extent))
    value = np.abs(critic.start * units)[bounds[0].weights.live].max(initial=0.0)
    set_unit(m.start_value, value or 1.0)
    for h, b in m.step.items():
        formulation.link(b.w)
        if formulation.critic is not None:
            formulation.critic(b, critic, h)
        if start is not None:
            choose(b.w, np.flatnonzero(start.weights[h]))
    return [b.w for b in m.step.values()]
