"""Learn a policy, with a cross-fitted lower bound on its value."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pessopt.algorithms.actor_critic import Iterate
from pessopt.evaluation.bound import Bound
from pessopt.learning import calibration, selection
from pessopt.learning.cross_fitting import Verdicts, cross_fit, splits
from pessopt.learning.learners import Learner
from pessopt.learning.study import Study
from pessopt.logs.log import TableFeatures
from pessopt.policies.base import FeaturePolicy
from pessopt.policies.log_linear import LogLinearPolicy, MixturePolicy
from pessopt.progress import progress
from pessopt.solvers.options import Options


@dataclass(frozen=True, eq=False)
class Learned:
    iterates: Sequence[Iterate]
    bounds: Sequence[Bound] = ()  # one for each iterate that has a point
    chosen: int = 0  # the iterate returned or, if the policy is no single iterate, its nearest
    policy: FeaturePolicy | None = None
    bound: Bound | None = None
    origin: str = "iterate"  # or "mixture", or "behaviour"
    supported: bool = False  # held-out episodes put the policy ahead of the logged behaviour
    stopped: bool = False  # by Ctrl-C, the time limit or a critic with no point


def learn_policy(study: Study, learner: Learner, options: Options) -> Learned:
    """Run the learner, judge its iterates and choose among them. Ctrl-C keeps what is done."""
    recipe, planned = learner.recipe, len(learner.step_sizes) + 1
    leaned = recipe.guarded and isinstance(study.log.features, TableFeatures) and not recipe.mixture
    leans = selection.LEANS if leaned else ()
    iterates: list[Iterate] = []
    with progress("Learning", 1 + calibration.FOLDS) as task:
        try:
            for iterate in learner.run(learner.data, study.behaviour, options):
                iterates.append(iterate)
                task.update(len(iterates) / planned)
        except KeyboardInterrupt:
            if not iterates:
                raise
        solved = [iterate for iterate in iterates if iterate.result.point is not None]
        if not solved:
            return Learned(iterates)
        stopped, verdicts = len(solved) < planned, None
        try:
            verdicts = cross_fit(study, learner, solved, leans, options, task)
        except KeyboardInterrupt:
            stopped = True

    values = [it.result.objective for it in solved if it.result.objective is not None]
    policies = [iterate.policy for iterate in solved]
    policies += [selection.leaning(study.behaviour, lean, learner.data.horizon) for lean in leans]

    def bound(positions: Sequence[int], choices: int) -> Bound:
        if verdicts is None:
            return study.evaluator.no_evidence()
        return verdicts.bound(study, positions, recipe.delta / choices)

    bounds = [bound([i], len(policies)) for i in range(len(policies))]
    chosen, supported = _choose(study, verdicts, values, fallback=len(values) if leans else 0)
    if not recipe.guarded or (verdicts is None and splits(study, options.seed)):
        chosen = int(np.argmax(values))
    policy, whole, origin = policies[chosen], bounds[chosen], "iterate"
    if recipe.mixture:
        policy = MixturePolicy([part for part in policies if isinstance(part, LogLinearPolicy)])
        whole, origin, chosen = bound(range(len(values)), 1), "mixture", len(values) - 1
    elif recipe.guarded and not 0 < chosen < len(values):
        origin, chosen = "behaviour", 0
    supported = supported and not study.trails_logger(whole)
    return Learned(
        iterates, bounds[: len(values)], chosen, policy, whole, origin, supported, stopped
    )


def _choose(
    study: Study, verdicts: Verdicts | None, values: Sequence[float], fallback: int
) -> tuple[int, bool]:
    if verdicts is None:
        return 0, False
    honest, first = ~study.screening.suspect, verdicts.held_out[0]
    held_out = [returns.values[honest] for returns in verdicts.held_out]
    # The logger itself never leaves the evidence, though its imitation may.
    return selection.choose(held_out, (first.values + first.forfeited)[honest], values, fallback)
